"""Creates the objects that the lab's cluster starts with: CRDs, stand-ins and other add-ons."""

import functools
from pathlib import Path
from typing import Any

import yaml

from aiconform.config import DEFAULT_IMAGE
from aiconform.documents import fill
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, name_of, path_of
from aiconform.kube.wait import wait_for
from aiconform.lab import pki
from aiconform.lab.layout import GROUP_LABEL, MANIFESTS, NODES, Lab
from aiconform.lab.sim import devices

GROUP = "gateway.networking.k8s.io"
# Traefik starts only when it can watch all of these.
KINDS = {
    "GatewayClass": "gatewayclasses",
    "Gateway": "gateways",
    "HTTPRoute": "httproutes",
    "GRPCRoute": "grpcroutes",
    "TLSRoute": "tlsroutes",
    "BackendTLSPolicy": "backendtlspolicies",
    "ReferenceGrant": "referencegrants",
}
STAND_IN_KINDS = (
    ("gang.aiconform.example", "Gang", "gangs"),
    ("gang.aiconform.example", "Queue", "queues"),
    ("operator.aiconform.example", "Training", "trainings"),
)
STAND_INS = ("gang", "adapter", "operator")
PHASES = ("prefill", "decode")  # the Deployments of the stand-in inference engine
LAB_KINDS = (
    ("inference.networking.k8s.io", "InferencePool", "inferencepools"),
    ("cro.hpsys.ibm.ie.com", "ComposabilityRequest", "composabilityrequests"),
)
VERSIONS = {GROUP: ("v1", "v1beta1"), "cro.hpsys.ibm.ie.com": ("v1alpha1",)}


def _definition(group: str, kind: str, plural: str) -> dict[str, Any]:
    """Return a CRD that accepts any fields, since the real CRDs are not available from a package registry."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", "annotations": {"api-approved.kubernetes.io": "unapproved, lab"}},
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": plural},
            "scope": "Cluster" if kind in ("GatewayClass", "ComposabilityRequest") else "Namespaced",
            "versions": [
                {"name": name, "served": True, "storage": not number, "schema": schema}
                | ({"subresources": {"status": {}}} if group in VERSIONS else {})
                for number, name in enumerate(VERSIONS.get(group, ("v1",)))
            ],
        },
    }


def await_api(cluster: Cluster) -> None:
    """Wait until the API server is ready."""
    wait_for("the lab's API server to be ready", lambda: cluster.text("/readyz"), 90, tolerate_api_errors=True)


def _load(pki_folder: Path, stock_timing: bool, file: str, **values: Any) -> list[Json]:
    values |= {"ca": pki.encoded(pki_folder / "ca.crt"), "image": DEFAULT_IMAGE}
    values["timing"] = "stock" if stock_timing else "quick"
    return [fill(document, values) for document in yaml.safe_load_all((MANIFESTS / f"{file}.yaml").read_text())]


def _placed(lab: Lab, objects: list[Json]) -> list[Json]:
    """If only the autoscaled pool has accelerators, put the exporter there, and everything else outside it."""
    outside = {GROUP_LABEL: NODES[0].group}
    for obj in objects if lab.is_pooled else []:
        if obj["kind"] == "Deployment":
            obj["spec"]["template"]["spec"]["nodeSelector"] = outside
        elif obj["kind"] == "DaemonSet":
            obj["spec"]["template"]["spec"]["nodeSelector"] = {devices.COUNT_LABEL: str(2 * devices.PER_MODE)}
        elif obj["kind"] == "RuntimeClass" and "scheduling" in obj:
            obj["scheduling"]["nodeSelector"] = outside
    return objects


def load(lab: Lab, file: str, **values: Any) -> list[Json]:
    """Return the objects in one of the lab's manifests, with its placeholders filled in."""
    return _placed(lab, _load(lab.pki, lab.has("stock-timing"), file, **values))


def portable(pki_folder: Path, *, stock_timing: bool = False) -> list[Json]:
    """Return the objects that work on any cluster: the CRDs, the DeviceClass and the stand-in pods."""
    read = functools.partial(_load, pki_folder, stock_timing)
    files = {path.name: path.read_text() for path in Path(__file__).with_name("standins").glob("*.py")}
    tls = {"certificate": pki.encoded(pki_folder / "stand-ins.crt"), "key": pki.encoded(pki_folder / "stand-ins.key")}
    objects = [_definition(*kind) for kind in (*((GROUP, *pair) for pair in KINDS.items()), *STAND_IN_KINDS)]
    objects += read("standins", files=files, **tls)
    ready = {"httpGet": {"scheme": "HTTPS", "port": 8443, "path": "/ready"}, "periodSeconds": 1, "timeoutSeconds": 10}
    for name in STAND_INS:
        objects += read(
            "standin", name=name, module=f"standins.{name}", readiness=ready if name == "operator" else None
        )
    return objects + read("operator-webhook") + read("gateway-class")


def _engine(lab: Lab) -> list[Json]:
    """Return the stand-in inference engine. Its pods keep off the autoscaled nodes, which may go at any time."""
    ready = {"tcpSocket": {"port": 8443}, "periodSeconds": 1}
    objects: list[Json] = []
    for name in PHASES:
        deployment, service = load(lab, "standin", name=name, module="standins.engine", readiness=ready)
        deployment["spec"]["template"]["spec"]["nodeSelector"] = {GROUP_LABEL: NODES[0].group}
        objects += [deployment, service]
    return objects


def apply(cluster: Cluster, objects: list[Json]) -> None:
    """Apply each object, and retry until the API server accepts it."""
    for obj in objects:  # a new CRD takes a moment to be served
        accept = functools.partial(cluster.apply, path_of(obj), obj)
        wait_for(f"the {obj['kind']} {name_of(obj)} to be accepted", accept, 60, tolerate_api_errors=True)


def install(lab: Lab) -> None:
    """Wait for the API server, and then install the add-ons unless the lab is bare."""
    cluster = Cluster.connect(lab.inner_kubeconfig, retry_seconds=0)
    await_api(cluster)
    if not lab.has("bare"):
        own = [_definition(*kind) for kind in LAB_KINDS] + load(lab, "addons") + _engine(lab)
        if lab.has_gvisor:
            own += load(lab, "gvisor")
        apply(cluster, _placed(lab, portable(lab.pki, stock_timing=lab.has("stock-timing"))) + own)
