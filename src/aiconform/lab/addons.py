"""The objects that the lab's cluster starts with."""

import functools
import json
from pathlib import Path
from typing import Any

import yaml

from aiconform.config import DEFAULT_IMAGE
from aiconform.documents import fill
from aiconform.kube.client import Cluster
from aiconform.kube.wait import NotYet, wait_for
from aiconform.lab import pki
from aiconform.lab.layout import MANIFESTS, Lab
from aiconform.lab.shell import LabError, run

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


def _definition(group: str, kind: str, plural: str) -> dict[str, Any]:
    """Has no schema: the Gateway API's real definitions are on no package registry."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", "annotations": {"api-approved.kubernetes.io": "unapproved, lab"}},
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": plural},
            "scope": "Cluster" if kind == "GatewayClass" else "Namespaced",
            "versions": [
                {"name": name, "served": True, "storage": name == "v1", "schema": schema}
                | ({"subresources": {"status": {}}} if group == GROUP else {})
                for name in (("v1", "v1beta1") if group == GROUP else ("v1",))
            ],
        },
    }


def await_api(cluster: Cluster) -> None:
    wait_for("the API server", lambda: cluster.text("/readyz"), 90, tolerate_api_errors=True)


def load(lab: Lab, file: str, **values: Any) -> list[dict[str, Any]]:
    values |= {"ca": pki.encoded(lab.pki / "ca.crt"), "image": DEFAULT_IMAGE}
    values["timing"] = "stock" if lab.has("stock-timing") else "quick"
    return [fill(document, values) for document in yaml.safe_load_all((MANIFESTS / f"{file}.yaml").read_text())]


def _objects(lab: Lab) -> list[dict[str, Any]]:
    files = {path.name: path.read_text() for path in Path(__file__).with_name("standins").glob("*.py")}
    tls = {"certificate": pki.encoded(lab.pki / "stand-ins.crt"), "key": pki.encoded(lab.pki / "stand-ins.key")}
    objects = load(lab, "addons") + load(lab, "standins", files=files, **tls)
    ready = {"httpGet": {"scheme": "HTTPS", "port": 8443, "path": "/ready"}, "periodSeconds": 1, "timeoutSeconds": 10}
    for name in STAND_INS:
        objects += load(
            lab, "standin", name=name, module=f"standins.{name}", readiness=ready if name == "operator" else None
        )
    return objects + load(lab, "operator-webhook") + load(lab, "gateway-class")


def install(lab: Lab) -> None:
    await_api(Cluster.connect(lab.inner_kubeconfig, patience=0))

    def apply(objects: list[dict[str, Any]]) -> None:
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        try:
            run("kubectl", "apply", "--server-side", "--force-conflicts", "--validate=false", "-f", "-", input=listed)
        except LabError as error:
            raise NotYet(str(error)) from error

    definitions = [_definition(*kind) for kind in (*((GROUP, *pair) for pair in KINDS.items()), *STAND_IN_KINDS)]
    for objects in (definitions, _objects(lab)):
        wait_for("the add-ons to be accepted", functools.partial(apply, objects), 60)
