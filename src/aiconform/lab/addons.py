"""The objects that the lab's cluster starts with."""

import json
from typing import Any

from aiconform.kube.client import Cluster
from aiconform.kube.wait import NotYet, wait_for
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


def _definition(kind: str, plural: str) -> dict[str, Any]:
    """Has no schema, because the real definitions are on no package registry."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}", "annotations": {"api-approved.kubernetes.io": "unapproved, lab"}},
        "spec": {
            "group": GROUP,
            "names": {"kind": kind, "plural": plural},
            "scope": "Cluster" if kind == "GatewayClass" else "Namespaced",
            "versions": [
                {"name": name, "served": True, "storage": name == "v1", "schema": schema}
                | {"subresources": {"status": {}}}
                for name in ("v1", "v1beta1")
            ],
        },
    }


def await_api(cluster: Cluster) -> None:
    wait_for("the API server", lambda: cluster.text("/readyz"), 90, tolerate_api_errors=True)


def install(lab: Lab) -> None:
    await_api(Cluster.connect(lab.inner_kubeconfig, patience=0))
    definitions = {"apiVersion": "v1", "kind": "List", "items": [_definition(*pair) for pair in KINDS.items()]}
    run("kubectl", "create", "--validate=false", "-f", "-", input=json.dumps(definitions))

    def apply() -> None:
        files = [f"--filename={MANIFESTS / name}" for name in ("addons.yaml", "gateway-class.yaml")]
        try:
            run("kubectl", "apply", "--validate=false", *files)
        except LabError as error:
            raise NotYet(str(error)) from error

    wait_for("the add-ons to be accepted", apply, 30)
