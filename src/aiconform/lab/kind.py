"""Installs the simulated accelerator and the stand-ins on a disposable cluster, such as one made by kind."""

import tempfile
from pathlib import Path

import yaml

from aiconform import yaml_output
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
    """Return the lab's config as YAML, without the sections for what only the lab has."""
    config = yaml.safe_load((MANIFESTS / "aiconform.yaml").read_text())
    for key in ("clusterAutoscaling", "networking", "inferenceIngress", "disaggregatedInference", "composable"):
        del config[key]
    return yaml_output.dump(
        config | {"notApplicable": {"cluster_autoscaling": "kind cannot add nodes."}}, sort_keys=False
    )


def _check(cluster: Cluster) -> None:
    """Raise NotYet until the add-ons are ready, or LabError if one cannot start."""
    for pod in cluster.list(f"{SYSTEM}/pods"):
        for status in pod["status"].get("containerStatuses", []):
            if "Image" in (reason := status["state"].get("waiting", {}).get("reason", "")):
                raise NotYet(reason, LabError(f"the image {status['image']} will not pull; load it into the cluster"))
            if reason == "CrashLoopBackOff" and status["restartCount"] > 2:
                raise LabError(f"pod {name_of(pod)} keeps crashing; see `kubectl logs -n lab-system {name_of(pod)}`")
    nodes = [pod["spec"].get("nodeName") for pod in cluster.list(f"{SYSTEM}/pods", labelSelector="app=driver")]
    if not nodes or not all(nodes):
        raise NotYet("the simulated accelerator driver has no pods yet, or one of them is not scheduled")
    for node in (cluster.get(f"/api/v1/nodes/{name}") for name in nodes):
        has_slice = cluster.find(f"/apis/resource.k8s.io/v1/resourceslices/{name_of(node)}")
        if not has_slice or not quantity(node["status"]["allocatable"].get(RESOURCE, "0")):
            raise NotYet(f"node {name_of(node)} does not advertise its accelerators")
    if not health.is_ready(cluster, "prometheus"):
        raise NotYet("Prometheus is not ready")
    health.check_add_ons(cluster, len(nodes))


def install(cluster: Cluster, image: str) -> None:
    """Install the add-ons, and wait until they are ready. `image` is the aiconform image that runs the driver."""
    if not cluster.find("/apis/resource.k8s.io/v1"):
        raise LabError("the simulated accelerator needs Kubernetes 1.34 or later; see deploy/kind/cluster.yaml")
    with tempfile.TemporaryDirectory() as folder:
        pki.for_stand_ins(Path(folder))
        objects = addons.portable(Path(folder))
    is_repeat = cluster.find(f"{SYSTEM}/secrets/tls")
    scraping = yaml_output.dump({"scrape_configs": [prometheus.job(None, set())]})
    addons.apply(cluster, objects + deployment("kind/addons", image=image, scraping=scraping))
    if is_repeat:  # these pods still use the certificate that was just replaced
        for pod in cluster.list(f"{SYSTEM}/pods", labelSelector="app in (adapter,operator)"):
            cluster.delete(f"{SYSTEM}/pods/{name_of(pod)}", at_once=True)
    try:
        wait_for("the add-ons to be ready", lambda: _check(cluster), 600, grace=45, tolerate_api_errors=True)
    except Timeout as error:
        raise LabError(f"{error}. See `kubectl get pods -n lab-system`") from error
