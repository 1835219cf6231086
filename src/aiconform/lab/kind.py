"""Puts the simulated accelerator and the stand-ins on a throwaway cluster that the lab did not make."""

import tempfile
from pathlib import Path

import yaml

from aiconform.kube.client import Cluster
from aiconform.kube.objects import name_of, quantity
from aiconform.kube.wait import NotYet, Timeout, wait_for
from aiconform.lab import addons, health, pki, prometheus
from aiconform.lab.layout import MANIFESTS
from aiconform.lab.shell import LabError
from aiconform.lab.sim.devices import RESOURCE
from aiconform.suite import deployment

SYSTEM = "/api/v1/namespaces/lab-system"


def settings() -> str:
    """The lab's config, but for what runs beside the lab's API server or on its own nodes."""
    config = yaml.safe_load((MANIFESTS / "aiconform.yaml").read_text())
    for key in ("clusterAutoscaling", "networking", "inferenceIngress", "composable"):
        del config[key]
    return yaml.safe_dump(
        config | {"notApplicable": {"cluster_autoscaling": "kind cannot add nodes."}}, sort_keys=False
    )


def _check(cluster: Cluster) -> None:
    for pod in cluster.list(f"{SYSTEM}/pods"):
        for status in pod["status"].get("containerStatuses", []):
            if "Image" in (reason := status["state"].get("waiting", {}).get("reason", "")):
                raise NotYet(reason, LabError(f"the image {status['image']} will not pull; load it into the cluster"))
            if reason == "CrashLoopBackOff" and status["restartCount"] > 2:
                raise LabError(f"{name_of(pod)} keeps crashing; see `kubectl logs -n lab-system {name_of(pod)}`")
    nodes = [pod["spec"].get("nodeName") for pod in cluster.list(f"{SYSTEM}/pods", labelSelector="app=driver")]
    if not nodes or not all(nodes):
        raise NotYet("the driver has no pod on some node")
    for node in (cluster.get(f"/api/v1/nodes/{name}") for name in nodes):
        has_slice = cluster.find(f"/apis/resource.k8s.io/v1/resourceslices/{name_of(node)}")
        if not has_slice or not quantity(node["status"]["allocatable"].get(RESOURCE, "0")):
            raise NotYet(f"{name_of(node)} does not offer its accelerators")
    if not health.is_ready(cluster, "prometheus"):
        raise NotYet("Prometheus is not ready")
    health.check_add_ons(cluster, len(nodes))


def install(cluster: Cluster, image: str) -> None:
    if not cluster.find("/apis/resource.k8s.io/v1"):
        raise LabError("the simulated accelerator needs Kubernetes 1.34 or later; see deploy/kind/cluster.yaml")
    with tempfile.TemporaryDirectory() as folder:
        pki.for_stand_ins(Path(folder))
        objects = addons.portable(Path(folder))
    is_repeat = cluster.find(f"{SYSTEM}/secrets/tls")
    scraping = yaml.safe_dump({"scrape_configs": [prometheus.job(None, set())]})
    addons.apply(cluster, objects + deployment("kind/addons", image=image, scraping=scraping))
    if is_repeat:  # they hold the certificate that was just replaced
        for pod in cluster.list(f"{SYSTEM}/pods", labelSelector="app in (adapter,operator)"):
            cluster.delete(f"{SYSTEM}/pods/{name_of(pod)}", at_once=True)
    try:
        wait_for("the add-ons", lambda: _check(cluster), 600, grace=45, tolerate_api_errors=True)
    except Timeout as error:
        raise LabError(f"{error}. See `kubectl get pods -n lab-system`") from error
