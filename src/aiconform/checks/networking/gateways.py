"""Finds or creates a Gateway, and finds the addresses at which pods can reach it."""

from dataclasses import dataclass

from aiconform.errors import Inconclusive, Violation
from aiconform.framework.labels import RUN_LABEL
from aiconform.framework.workspace import Workspace
from aiconform.kube.objects import Json, condition, describe_condition, host_port, is_true, name_of
from aiconform.kube.permissions import (
    LIST,
    MANAGE,
    MANAGE_AND_PATCH,
    READ,
    cluster_wide,
    in_namespace,
)
from aiconform.kube.wait import NotYet, Timeout
from aiconform.suite import manifest

GROUP = "gateway.networking.k8s.io"
API = f"/apis/{GROUP}/v1"
PERMISSIONS = (
    *in_namespace(GROUP, "gateways", MANAGE),
    *in_namespace(GROUP, "httproutes", MANAGE_AND_PATCH),
    *cluster_wide(GROUP, "gatewayclasses gateways", READ),
    *cluster_wide("discovery.k8s.io", "endpointslices", LIST),
)
COST = "create a Gateway, which may create a load balancer; set gateway.existing to use one of your own"
NOT_FOR_INGRESS = ("istio.io/mesh-controller", "istio.io/unmanaged-gateway")
TRAEFIK = "traefik.io/gateway-controller"
# Traefik accepts a listener only on the port of one of its entry points. This is the default of its Helm chart.
DEFAULT_PORTS = {TRAEFIK: 8000}


@dataclass(frozen=True)
class Gateway:
    """The Gateway under test, and the HTTP listener that routes attach to."""

    namespace: str
    name: str
    controller: str
    listener: Json
    ours: bool  # whether this run created it
    untried_classes: list[str]  # the other GatewayClasses that could have been chosen

    @property
    def reference(self) -> str:
        """The Gateway's `namespace/name`."""
        return f"{self.namespace}/{self.name}"

    @property
    def path(self) -> str:
        return f"{API}/namespaces/{self.namespace}/gateways/{self.name}"

    def host(self, label: str) -> str:
        """Return a host name that the listener accepts, with `label` in place of its wildcard if it has one."""
        return str(self.listener.get("hostname", "*.aiconform.example")).replace("*", label)

    def failure(self, what: str) -> Exception:
        """Return the error to raise when this Gateway misbehaves.

        The requirement asks for one working implementation, so the result is inconclusive if other classes are untried.
        """
        if self.untried_classes:
            others = ", ".join(self.untried_classes)
            return Inconclusive(
                f"{what}. Other GatewayClasses were not tested ({others}). To test one, set gateway.className"
            )
        return Violation(what)


def _http_listeners(gateway: Json) -> list[Json]:
    return [listener for listener in gateway["spec"].get("listeners", []) if listener["protocol"] == "HTTP"]


def _existing(workspace: Workspace, reference: str, classes: list[Json]) -> Gateway:
    """Return the user-provided Gateway whose `namespace/name` is `reference`."""
    namespace, name = reference.split("/")
    found = workspace.cluster.find(f"{API}/namespaces/{namespace}/gateways/{name}")
    if not found:
        raise Inconclusive(f"Gateway {reference} does not exist. Correct gateway.existing in the config")
    port = workspace.config.gateway.port
    listeners = [listener for listener in _http_listeners(found) if port in (None, listener["port"])]
    if not listeners:
        on_port = "" if port is None else f" on port {port} (gateway.port)"
        raise Inconclusive(
            f"Gateway {reference} has no listener with protocol HTTP{on_port}. "
            "Add one, or name another Gateway in gateway.existing"
        )
    controllers = {name_of(entry): entry["spec"]["controllerName"] for entry in classes}
    controller = controllers.get(found["spec"]["gatewayClassName"], "")
    return Gateway(namespace, name, controller, listeners[0], ours=False, untried_classes=[])


def _usable_classes(workspace: Workspace, classes: list[Json]) -> list[Json]:
    """Return the accepted GatewayClasses: the one that the config names, or else all that can serve ingress."""
    configured = workspace.config.gateway.class_name
    accepted = [entry for entry in classes if is_true(entry.get("status", {}), "Accepted")]
    if configured:
        usable = [entry for entry in accepted if name_of(entry) == configured]
    else:
        usable = [entry for entry in accepted if entry["spec"]["controllerName"] not in NOT_FOR_INGRESS]
    if not usable:
        wanted = f"GatewayClass {configured}" if configured else "a GatewayClass"
        raise Inconclusive(
            f"the Gateway API is installed, but no controller has accepted {wanted} "
            f"(GatewayClasses found: {', '.join(map(name_of, classes)) or 'none'}). Install a gateway implementation"
        )
    return usable


def _list_classes(workspace: Workspace) -> list[Json]:
    if not workspace.cluster.find(API):
        raise Inconclusive("the Gateway API (v1) is not installed. Install its CRDs and a gateway implementation")
    return workspace.cluster.list(f"{API}/gatewayclasses")


def candidates(workspace: Workspace) -> list[str]:
    """Return the Gateway that a run would use, or the GatewayClasses that it would choose from. Create nothing."""
    classes = _list_classes(workspace)
    existing = workspace.config.gateway.existing
    if existing:
        controller = _existing(workspace, existing, classes).controller
        return [f"{existing} ({controller or 'its GatewayClass does not exist'})"]
    return list(map(name_of, _usable_classes(workspace, classes)))


def _create(workspace: Workspace, classes: list[Json]) -> Gateway:
    """Choose a GatewayClass and a port, and create a Gateway that the run's scenarios share."""
    settings = workspace.config.gateway
    usable = _usable_classes(workspace, classes)
    # A class that the platform already uses is the most likely to work, on the port that it already uses.
    ports_in_use = {
        gateway["spec"]["gatewayClassName"]: listener["port"]
        for gateway in workspace.cluster.list(f"{API}/gateways", labelSelector=f"!{RUN_LABEL}")
        if is_true(gateway.get("status", {}), "Programmed")
        for listener in _http_listeners(gateway)
    }
    chosen, *others = sorted(usable, key=lambda entry: name_of(entry) not in ports_in_use)
    class_name = name_of(chosen)
    controller = chosen["spec"]["controllerName"]
    port = settings.port or ports_in_use.get(class_name) or DEFAULT_PORTS.get(controller, 80)
    name = "pools" if settings == workspace.config.inference_ingress.gateway else "inference"
    workspace.journal.announce(
        f"Creating a Gateway of class {class_name}, which may create a load balancer. "
        "To use one that exists, set gateway.existing."
    )
    created = workspace.create(manifest("gateway", name=name, class_name=class_name, port=port), shared=True)
    listener = _http_listeners(created)[0]
    untried = list(map(name_of, others))
    return Gateway(workspace.namespace, name_of(created), controller, listener, ours=True, untried_classes=untried)


def obtain(workspace: Workspace) -> Gateway:
    """Return the Gateway that the config names, or else a new one, once its controller has accepted it."""
    classes = _list_classes(workspace)
    existing = workspace.config.gateway.existing
    gateway = _existing(workspace, existing, classes) if existing else _create(workspace, classes)

    def check_accepted() -> None:
        current = workspace.cluster.get(gateway.path)
        status = current.get("status", {})
        accepted = condition(status, "Accepted", current["metadata"]["generation"])
        if not accepted or accepted["status"] == "Unknown" or accepted.get("reason") == "Pending":
            raise NotYet("no controller has set its Accepted condition to True or False")
        if accepted["status"] != "True":
            listener_conditions = [
                entry
                for listener in status.get("listeners") or []
                for entry in listener["conditions"]
                if entry["type"] == "Accepted"
            ]
            reasons = "; ".join(map(describe_condition, [accepted, *listener_conditions]))
            advice = "Set gateway.port or gateway.className, or name a working Gateway in gateway.existing"
            raise NotYet(reasons, Inconclusive(f"Gateway {gateway.reference} was not accepted: {reasons}. {advice}"))

    try:
        workspace.wait(f"Gateway {gateway.reference} to be accepted", check_accepted, workspace.timeouts.gateway)
    except Timeout as error:
        raise gateway.failure(
            f"the gateway controller {gateway.controller} did not reconcile the Gateway: {error}"
        ) from error
    workspace.observe(f"Gateway {gateway.reference} is accepted by {gateway.controller}")
    return gateway


def _service_addresses(workspace: Workspace, gateway: Gateway) -> list[str]:
    """Return the ClusterIP and port of each Service in front of the Gateway's listener."""
    envoy = "gateway.envoyproxy.io/owning-gateway"
    searches = [
        (f"namespaces/{gateway.namespace}/services", f"gateway.networking.k8s.io/gateway-name={gateway.name}"),
        ("services", f"{envoy}-name={gateway.name},{envoy}-namespace={gateway.namespace}"),
    ]
    if gateway.controller == TRAEFIK:
        searches.append(("services", "app.kubernetes.io/name=traefik"))
    found = []
    for collection, selector in searches:
        for service in workspace.cluster.list(f"/api/v1/{collection}", labelSelector=selector):
            slices = workspace.cluster.list(
                f"/apis/discovery.k8s.io/v1/namespaces/{service['metadata']['namespace']}/endpointslices",
                labelSelector=f"kubernetes.io/service-name={name_of(service)}",
            )
            target_ports = {
                port.get("name", ""): port.get("port") for entry in slices for port in entry.get("ports") or []
            }
            cluster_ip = service["spec"].get("clusterIP", "None")
            if cluster_ip == "None":
                continue
            for port in service["spec"].get("ports", []):
                if gateway.listener["port"] in (port["port"], target_ports.get(port.get("name", ""))):
                    found.append(host_port(cluster_ip, port["port"]))
    return found


def addresses(workspace: Workspace, gateway: Gateway) -> list[str]:
    """Wait until the Gateway has an address, and return every address at which it may be reachable.

    A wrong address cannot cause a pass, since only this run's model servers can reply with the run's ID.
    """
    if workspace.config.gateway.address:
        return [workspace.config.gateway.address]

    def find_addresses() -> list[str]:
        published = workspace.cluster.get(gateway.path).get("status", {}).get("addresses") or []
        found = _service_addresses(workspace, gateway)
        found += [host_port(entry["value"], gateway.listener["port"]) for entry in published]
        if not found:
            raise NotYet("its status lists no address, and no Service was found for it. Set gateway.address")
        return found

    return workspace.wait(f"Gateway {gateway.reference} to get an address", find_addresses, workspace.timeouts.gateway)
