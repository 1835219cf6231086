"""Finds or creates a Gateway, and the ways of reaching it from inside the cluster."""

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
COST = "create a Gateway, which may create a load balancer; gateway.existing avoids that"
NOT_FOR_INGRESS = ("istio.io/mesh-controller", "istio.io/unmanaged-gateway")
TRAEFIK = "traefik.io/gateway-controller"
# Traefik serves only its own entry points' ports; this is its chart's default.
DEFAULT_PORTS = {TRAEFIK: 8000}


@dataclass(frozen=True)
class Gateway:
    namespace: str
    name: str
    controller: str
    listener: Json
    ours: bool
    untried_classes: list[str]

    @property
    def path(self) -> str:
        return f"{API}/namespaces/{self.namespace}/gateways/{self.name}"

    def host(self, label: str) -> str:
        """A host name that the listener admits, unique to the route where the listener allows it."""
        return str(self.listener.get("hostname", "*.aiconform.example")).replace("*", label)

    def failure(self, what: str) -> Exception:
        """The requirement asks for one working implementation, so one broken class among several decides nothing."""
        if self.untried_classes:
            others = ", ".join(self.untried_classes)
            return Inconclusive(f"{what}. Other classes were not tried ({others}): choose with gateway.className")
        return Violation(what)


def _http_listeners(gateway: Json) -> list[Json]:
    return [listener for listener in gateway["spec"].get("listeners", []) if listener["protocol"] == "HTTP"]


def _existing(workspace: Workspace, reference: str, classes: list[Json]) -> Gateway:
    namespace, name = reference.split("/")
    if not (found := workspace.cluster.find(f"{API}/namespaces/{namespace}/gateways/{name}")):
        raise Inconclusive(f"gateway.existing names {reference}, and there is no such Gateway")
    listeners = [entry for entry in _http_listeners(found) if workspace.config.gateway.port in (None, entry["port"])]
    if not listeners:
        raise Inconclusive(f"the Gateway {reference} has no HTTP listener that the suite can use")
    controllers = {name_of(entry): entry["spec"]["controllerName"] for entry in classes}
    return Gateway(namespace, name, controllers.get(found["spec"]["gatewayClassName"], ""), listeners[0], False, [])


def _usable(workspace: Workspace, classes: list[Json]) -> list[Json]:
    settings = workspace.config.gateway
    usable = [
        entry
        for entry in classes
        if is_true(entry.get("status", {}), "Accepted")
        and (
            name_of(entry) == settings.class_name
            if settings.class_name
            else entry["spec"]["controllerName"] not in NOT_FOR_INGRESS
        )
    ]
    if not usable:
        raise Inconclusive(
            f"the Gateway API is installed, but no controller has accepted {settings.class_name or 'a GatewayClass'} "
            f"(classes: {', '.join(map(name_of, classes)) or 'none'}). Install a gateway implementation"
        )
    return usable


def _classes(workspace: Workspace) -> list[Json]:
    if not workspace.cluster.find(API):
        raise Inconclusive("the Gateway API (v1) is not installed. Install its CRDs and a gateway implementation")
    return workspace.cluster.list(f"{API}/gatewayclasses")


def candidates(workspace: Workspace) -> list[str]:
    """The Gateway that a run would use, or the classes that it would choose among. It creates nothing."""
    classes, existing = _classes(workspace), workspace.config.gateway.existing
    if existing:
        return [f"{existing} ({_existing(workspace, existing, classes).controller or 'no class'})"]
    return list(map(name_of, _usable(workspace, classes)))


def _create(workspace: Workspace, classes: list[Json]) -> Gateway:
    settings, usable = workspace.config.gateway, _usable(workspace, classes)
    # A class that the platform already uses is the likeliest to work, on the port that it uses.
    in_use = {
        gateway["spec"]["gatewayClassName"]: listener["port"]
        for gateway in workspace.cluster.list(f"{API}/gateways", labelSelector=f"!{RUN_LABEL}")
        if is_true(gateway.get("status", {}), "Programmed")
        for listener in _http_listeners(gateway)
    }
    chosen, *others = sorted(usable, key=lambda entry: name_of(entry) not in in_use)
    class_name, controller = name_of(chosen), chosen["spec"]["controllerName"]
    port = settings.port or in_use.get(class_name) or DEFAULT_PORTS.get(controller, 80)
    name = "pools" if settings == workspace.config.inference_ingress.gateway else "inference"
    workspace.journal.announce(
        f"Creating a Gateway of class {class_name}, which may create a load balancer. "
        "To use one that exists, set gateway.existing."
    )
    created = workspace.create(manifest("gateway", name=name, class_name=class_name, port=port), shared=True)
    listener = _http_listeners(created)[0]
    return Gateway(workspace.namespace, name_of(created), controller, listener, True, list(map(name_of, others)))


def obtain(workspace: Workspace) -> Gateway:
    classes, existing = _classes(workspace), workspace.config.gateway.existing
    gateway = _existing(workspace, existing, classes) if existing else _create(workspace, classes)

    def accepted() -> None:
        now = workspace.cluster.get(gateway.path)
        status = now.get("status", {})
        verdict = condition(status, "Accepted", now["metadata"]["generation"])
        if not verdict or verdict["status"] == "Unknown" or verdict.get("reason") == "Pending":
            raise NotYet("no controller has written its status")
        if verdict["status"] != "True":
            details = [
                c
                for listener in status.get("listeners") or []
                for c in listener["conditions"]
                if c["type"] == "Accepted"
            ]
            said = "; ".join(map(describe_condition, [verdict, *details]))
            advice = "Set gateway.port or gateway.className, or name a working one in gateway.existing"
            raise NotYet(said, Inconclusive(f"the Gateway was not accepted: {said}. {advice}"))

    try:
        workspace.wait("the Gateway to be accepted", accepted, workspace.timeouts.gateway)
    except Timeout as error:
        raise gateway.failure(f"the gateway controller {gateway.controller} does not act: {error}") from error
    workspace.observe(f"Gateway {gateway.namespace}/{gateway.name} is accepted by {gateway.controller}")
    return gateway


def _service_addresses(workspace: Workspace, gateway: Gateway) -> list[str]:
    """The cluster addresses of the Services in front of the gateway's listener."""
    envoy = "gateway.envoyproxy.io/owning-gateway"
    searches = [
        (f"namespaces/{gateway.namespace}/services", f"gateway.networking.k8s.io/gateway-name={gateway.name}"),
        ("services", f"{envoy}-name={gateway.name},{envoy}-namespace={gateway.namespace}"),
        *([("services", "app.kubernetes.io/name=traefik")] if gateway.controller == TRAEFIK else []),
    ]
    found = []
    for collection, selector in searches:
        for service in workspace.cluster.list(f"/api/v1/{collection}", labelSelector=selector):
            slices = workspace.cluster.list(
                f"/apis/discovery.k8s.io/v1/namespaces/{service['metadata']['namespace']}/endpointslices",
                labelSelector=f"kubernetes.io/service-name={name_of(service)}",
            )
            targets = {port.get("name", ""): port.get("port") for entry in slices for port in entry.get("ports") or []}
            if (ip := service["spec"].get("clusterIP", "None")) != "None":
                for port in service["spec"].get("ports", []):
                    if gateway.listener["port"] in (port["port"], targets.get(port.get("name", ""))):
                        found.append(host_port(ip, port["port"]))
    return found


def addresses(workspace: Workspace, gateway: Gateway) -> list[str]:
    """Every address worth trying. A wrong one cannot give a pass: only this run's servers know its id."""
    if workspace.config.gateway.address:
        return [workspace.config.gateway.address]

    def known() -> list[str]:
        published = workspace.cluster.get(gateway.path).get("status", {}).get("addresses") or []
        found = _service_addresses(workspace, gateway)
        found += [host_port(entry["value"], gateway.listener["port"]) for entry in published]
        if not found:
            raise NotYet("it has no address and no Service; give one as gateway.address in the config")
        return found

    return workspace.wait("an address of the Gateway", known, workspace.timeouts.gateway)
