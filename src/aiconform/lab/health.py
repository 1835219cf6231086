"""Checks whether the lab is ready to be tested. Each check raises NotYet with what is still missing."""

from aiconform.kube.client import Cluster
from aiconform.kube.objects import is_true, name_of
from aiconform.kube.wait import NotYet
from aiconform.lab.addons import PHASES, STAND_INS
from aiconform.lab.layout import Lab
from aiconform.lab.sim import devices, fractions, partitions

SLICES = "/apis/resource.k8s.io/v1/resourceslices"
GATEWAY_CLASS = "/apis/gateway.networking.k8s.io/v1/gatewayclasses/traefik"


def is_ready(cluster: Cluster, app: str, count: int = 1) -> bool:
    """Return whether the app has exactly `count` pods in lab-system, and all of them are Ready."""
    pods = cluster.list("/api/v1/namespaces/lab-system/pods", labelSelector=f"app={app}")
    return sum(is_true(pod["status"], "Ready") for pod in pods) == len(pods) == count


def _check_nodes(lab: Lab, cluster: Cluster) -> None:
    """Check that the autoscaled pool has its first size, and that each node is Ready and advertises its devices."""
    found = {name_of(node): node for node in cluster.list("/api/v1/nodes")}
    wanted = lab.wanted_nodes()
    count = len(lab.permanent_nodes) + lab.smallest_pool
    if len(wanted) != count or found.keys() != {node.name for node in wanted}:
        raise NotYet(f"it should have {count} nodes, and has: {', '.join(found) or 'none'}")
    for node in wanted:
        status = found[node.name]["status"]
        if not is_true(status, "Ready") or any(
            "not-ready" in t["key"] for t in found[node.name]["spec"].get("taints", [])
        ):
            raise NotYet(f"node {node.name} is not ready")
        if not lab.has_accelerators(node):
            continue
        published = cluster.get(f"{SLICES}/{node.name}")["spec"].get("devices") or []
        offers = len(published), int(status["allocatable"].get(devices.RESOURCE, 0))
        if offers != (len(devices.for_dra(lab, node)), len(devices.for_plugin(lab, node))):
            raise NotYet(f"node {node.name} does not advertise all its accelerators")
        if not (lab.has("one-accelerator") or lab.is_pooled):
            slices = cluster.list(SLICES, fieldSelector=f"spec.nodeName={node.name},spec.driver={partitions.DRIVER}")
            counts = [spec["pool"]["resourceSliceCount"] for spec in (entry["spec"] for entry in slices)]
            offers_all = all(status["allocatable"].get(r) == str(fractions.SLOTS) for r in fractions.RESOURCES.values())
            if counts != [partitions.DEVICES] * partitions.DEVICES or not offers_all:
                raise NotYet(f"node {node.name} does not advertise all its partitions")


def check(lab: Lab, cluster: Cluster) -> None:
    """Check the nodes, and the add-ons unless the lab is bare."""
    _check_nodes(lab, cluster)
    if not lab.has("bare"):
        check_add_ons(cluster, sum(map(lab.has_accelerators, lab.wanted_nodes())))
    if lab.has_engine and not all(is_ready(cluster, phase) for phase in PHASES):
        raise NotYet("the stand-in inference engine does not have one Ready prefill pod and one Ready decode pod")


def check_add_ons(cluster: Cluster, nodes: int) -> None:
    """Check that the gateway, the stand-ins and the metrics APIs are up."""
    if not is_true(cluster.get(GATEWAY_CLASS).get("status", {}), "Accepted"):
        raise NotYet("Traefik has not accepted its GatewayClass")
    for app, count in {**dict.fromkeys(STAND_INS, 1), "exporter": nodes}.items():
        if not is_ready(cluster, app, count):
            raise NotYet(f"the stand-in {app} is not ready")
    for api in cluster.list("/apis/apiregistration.k8s.io/v1/apiservices"):
        if (api["spec"].get("service") or {}).get("namespace") == "lab-system":  # a real adapter may have taken over
            cluster.get(f"/apis/{api['spec']['group']}/{api['spec']['version']}")
