"""Whether the lab is fit to be tested."""

from aiconform.kube.client import Cluster
from aiconform.kube.objects import is_true
from aiconform.kube.wait import NotYet
from aiconform.lab.layout import NODES
from aiconform.lab.sim.devices import DRIVER, PER_MODE, RESOURCE

GATEWAY_CLASS = "/apis/gateway.networking.k8s.io/v1/gatewayclasses/traefik"


def check(cluster: Cluster) -> None:
    for name in (node.name for node in NODES):
        node = cluster.get(f"/api/v1/nodes/{name}")
        if not is_true(node.get("status", {}), "Ready") or node["spec"].get("taints"):
            raise NotYet(f"{name} is not ready")
        if node["status"]["allocatable"].get(RESOURCE) != str(PER_MODE):
            raise NotYet(f"{name} does not offer {PER_MODE} of {RESOURCE}")
        if len(cluster.get(f"/apis/resource.k8s.io/v1/resourceslices/{name}")["spec"]["devices"]) != PER_MODE:
            raise NotYet(f"{name} does not offer {PER_MODE} devices of {DRIVER}")
    if not is_true(cluster.get(GATEWAY_CLASS).get("status", {}), "Accepted"):
        raise NotYet("Traefik has not accepted its GatewayClass")
    cluster.get("/api/v1/namespaces/default/serviceaccounts/default")
