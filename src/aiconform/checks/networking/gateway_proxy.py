"""Finds the Services in front of a Gateway's proxy, and says why one has no endpoints."""

from collections.abc import Iterator
from dataclasses import dataclass

from aiconform.documents import fill
from aiconform.framework.network_policies import Peer
from aiconform.kube.client import Cluster
from aiconform.kube.conditions import unschedulable_message
from aiconform.kube.objects import Json, container_statuses, host_port, label_selector, name_of
from aiconform.probes.pods import PULL_FAILURES, START_FAILURES
from aiconform.providers.gateway_controllers import GatewayController

NAME_LABEL = "gateway.networking.k8s.io/gateway-name"
LABEL_LENGTH = 63
PROXY = "the Gateway's proxy"
CRASHES = 3  # a proxy that has restarted this often is crashing, even at a moment when it runs


@dataclass(frozen=True)
class ProxyService:
    """A Service port that leads to a Gateway's listener."""

    reference: str  # namespace/name
    address: str
    port: int
    target_port: int | None  # None while it is unknown
    is_own: bool  # it is labelled as this Gateway's, and not merely as its product's
    is_ready: bool
    selector: dict[str, str]

    @property
    def namespace(self) -> str:
        return self.reference.partition("/")[0]

    @property
    def peer(self) -> Peer:
        """The proxy, as network policies see it. Without a selector it may be anywhere."""
        return Peer(PROXY, self.namespace, self.selector) if self.selector else Peer(PROXY)


@dataclass(frozen=True)
class Outage:
    """Why a proxy's Service has no ready endpoints."""

    text: str
    has_pods: bool
    is_stuck: bool  # it has pods, and waiting will not help any of them


def _searches(gateway: Json, traits: GatewayController) -> Iterator[tuple[str, str, bool]]:
    """Yield where to list Services, by which selector, and whether a Service found there must be the Gateway's."""
    name = name_of(gateway)
    namespace = gateway["metadata"]["namespace"]
    values = {"name": name, "namespace": namespace, "class_name": gateway["spec"]["gatewayClassName"]}
    places = [(f"namespaces/{namespace}/services", {NAME_LABEL: name})]
    places += [("services", labels) for labels in fill(traits.proxy_services, values)]
    for collection, labels in places:
        if max(map(len, labels.values())) <= LABEL_LENGTH:  # the API server rejects a longer value in a selector
            yield collection, label_selector(labels), True
    if traits.shared_services:
        yield "services", traits.shared_services, False


def _ports_for(cluster: Cluster, service: Json, listener_port: int, *, is_own: bool) -> Iterator[ProxyService]:
    namespace = service["metadata"]["namespace"]
    reference = f"{namespace}/{name_of(service)}"
    cluster_ip = service["spec"].get("clusterIP", "None")
    if cluster_ip == "None":
        return
    slices = cluster.list(
        f"/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices",
        labelSelector=f"kubernetes.io/service-name={name_of(service)}",
    )
    target_ports = {port.get("name", ""): port.get("port") for entry in slices for port in entry.get("ports") or []}
    endpoints = [endpoint for entry in slices for endpoint in entry.get("endpoints") or []]
    selector = service["spec"].get("selector") or {}
    # A Service with no selector may work without endpoints, where the network plugin itself is the proxy.
    is_ready = not selector or any(each.get("conditions", {}).get("ready") is not False for each in endpoints)
    for port in service["spec"].get("ports", []):
        target = target_ports.get(port.get("name", ""))
        if listener_port in (port["port"], port.get("targetPort"), target):
            address = host_port(cluster_ip, port["port"])
            yield ProxyService(reference, address, port["port"], target, is_own, is_ready, selector)


def services(cluster: Cluster, gateway: Json, traits: GatewayController, listener_port: int) -> list[ProxyService]:
    """Return each Service port in front of the listener."""
    return [
        port
        for collection, selector, is_own in _searches(gateway, traits)
        for service in cluster.list(f"/api/v1/{collection}", labelSelector=selector)
        for port in _ports_for(cluster, service, listener_port, is_own=is_own)
    ]


def _why_stuck(pod: Json) -> str:
    """Return the state that keeps a pod from ever becoming Ready by itself, or ""."""
    status = pod.get("status", {})
    for container in container_statuses(status):
        waiting = container.get("state", {}).get("waiting", {})
        if waiting.get("reason") in (*PULL_FAILURES, *START_FAILURES, "CrashLoopBackOff"):
            return f"is in {waiting['reason']} ({waiting.get('message') or 'no message'})"
        if container.get("restartCount", 0) >= CRASHES and not container.get("ready"):
            return f"has restarted {container['restartCount']} times"
    return ""


def outage(cluster: Cluster, service: ProxyService) -> Outage:
    """Describe a Service that has no ready endpoints, by the pods that it selects."""
    pods = cluster.list(f"/api/v1/namespaces/{service.namespace}/pods", labelSelector=label_selector(service.selector))
    text = f"its proxy's Service {service.reference} has no ready endpoints"
    if not pods:
        return Outage(f"{text}, and selects no pod", has_pods=False, is_stuck=False)
    state = _why_stuck(pods[0]) or "is not Ready"
    if (message := unschedulable_message(pods[0])) is not None:
        state = f"is Unschedulable ({message})"
    return Outage(f"{text}, and pod {name_of(pods[0])} {state}", has_pods=True, is_stuck=all(map(_why_stuck, pods)))
