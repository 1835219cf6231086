"""Finds or creates a Gateway, and finds the addresses at which pods can reach it."""

import time
from dataclasses import replace

from aiconform.checks.networking import gateway_classes, gateway_manifest, gateway_proxy
from aiconform.checks.networking.gateway_classes import API, GROUP, GatewayClass
from aiconform.checks.networking.gateway_under_test import (
    ControllerSilent,
    Gateway,
    GatewayUnusable,
    routes_from,
    takes_http_routes,
)
from aiconform.errors import Inconclusive
from aiconform.framework.namespace import AdmissionDenied
from aiconform.framework.workspace import Workspace
from aiconform.kube.objects import Json, condition, describe_condition, host_port, name_of
from aiconform.kube.permissions import LIST, MANAGE, MANAGE_AND_PATCH, READ, cluster_wide, in_namespace
from aiconform.kube.wait import NotYet, Timeout
from aiconform.providers import gateway_controllers

PERMISSIONS = (
    *in_namespace(GROUP, "gateways", MANAGE),
    *in_namespace(GROUP, "httproutes", MANAGE_AND_PATCH),
    *cluster_wide(GROUP, "gatewayclasses gateways", READ),
    *cluster_wide("discovery.k8s.io", "endpointslices", LIST),
    *gateway_controllers.permissions(),
)
COST = "create a Gateway, which may create a load balancer; set gateway.existing to use one of your own"
FALLBACK_COST = (
    "delete a Gateway that carries no traffic and try the next GatewayClass, if there is one; "
    "that may be a cloud's public load balancer, so set gateway.className to try only one"
)


def _existing(workspace: Workspace, reference: str) -> Gateway:
    """Return the user-provided Gateway whose `namespace/name` is `reference`, with its most promising listener."""
    classes = gateway_classes.list_classes(workspace)
    namespace, name = reference.split("/")
    found = workspace.cluster.find(f"{API}/namespaces/{namespace}/gateways/{name}")
    if not found:
        raise Inconclusive(f"Gateway {reference} does not exist. Correct gateway.existing in the config")
    port = workspace.config.gateway.port
    listeners = [each for each in found["spec"].get("listeners", []) if port in (None, each["port"])]
    if not (listeners := list(filter(takes_http_routes, listeners))):
        on_port = "" if port is None else f" on port {port} (gateway.port)"
        raise Inconclusive(
            f"Gateway {reference} has no listener with protocol HTTP or HTTPS{on_port} that takes HTTPRoutes. "
            "Add one, or name another Gateway in gateway.existing"
        )
    if namespace != workspace.namespace:
        listeners = [each for each in listeners if routes_from(each) != "Same"]
    if not listeners:
        raise Inconclusive(
            f"Gateway {reference} does not allow routes from other namespaces. "
            "Allow them in its listener's allowedRoutes, or name another Gateway in gateway.existing"
        )
    class_name = found["spec"]["gatewayClassName"]
    controller = next((entry["spec"]["controllerName"] for entry in classes if name_of(entry) == class_name), "")

    def rank(gateway: Gateway) -> tuple[bool, bool, bool]:
        has_problems = bool(gateway.listener_problems(found))
        return has_problems, routes_from(gateway.listener) == "Selector", gateway.is_https

    choices = (
        Gateway(namespace, name, controller, each, False, [], class_name, cluster=workspace.cluster)
        for each in listeners
    )
    return min(choices, key=rank)


def candidates(workspace: Workspace) -> list[str]:
    """Return the Gateway that a run would use, or the GatewayClasses that it would try, in order. Create nothing."""
    if existing := workspace.config.gateway.existing:
        return [f"{existing} ({_existing(workspace, existing).controller or 'its GatewayClass does not exist'})"]
    return [each.name for each in gateway_classes.rank(workspace).classes]


def base_name(workspace: Workspace) -> str:
    """Return the name of the Gateway for the first class. Requirements with the same settings share Gateways."""
    return "pools" if workspace.config.gateway == workspace.config.inference_ingress.gateway else "inference"


def create(workspace: Workspace, chosen: GatewayClass, place: int = 0) -> Gateway:
    """Create a Gateway that the run's scenarios share. `place` is the class's index in the ranking."""
    name = f"{base_name(workspace)}-{place + 1}" if place else base_name(workspace)
    wanted = gateway_manifest.build(workspace, chosen, name)
    load_balancer = f"creates a cloud load balancer ({chosen.traits.cloud} by default)"
    workspace.journal.announce(
        f"Creating a Gateway of class {chosen.name}, "
        f"which {load_balancer if chosen.traits.cloud else 'may create a load balancer'}. "
        "To use one that exists, set gateway.existing."
    )
    workspace.run_namespace.ensure()  # first, so that a denial below is about the Gateway
    try:
        created = workspace.create(wanted, shared=True)
    except AdmissionDenied as denial:
        raise GatewayUnusable(f"{denial}. Check gateway.overlay, or name a Gateway in gateway.existing") from denial
    listener = created["spec"]["listeners"][0]
    return Gateway(
        workspace.namespace,
        name_of(created),
        chosen.controller,
        listener,
        True,
        [],
        chosen.name,
        cluster=workspace.cluster,
    )


def check_not_invalid(workspace: Workspace, gateway: Gateway, current: Json, began: float) -> None:
    """On a trial, raise NotYet with an early end if the controller reports the Gateway as Invalid.

    A cloud may say so while it provisions, so it counts only once the wait that `began` has outlasted a first attempt.
    """
    if gateway.on_trial and gateway.is_invalid(current) and time.monotonic() > began + workspace.timeouts.controller:
        what = f"Gateway {gateway.reference} is invalid and has no address"
        raise NotYet(what, gateway.unusable(what, "Fix what it reports"))


def _advice_for_refusal(workspace: Workspace, gateway: Gateway, current: Json) -> str:
    """Return which setting to check when the controller refuses the Gateway or its listener."""
    reasons = {entry.get("reason") for entry in gateway.listener_problems(current)}
    if gateway.ours and reasons & {"InvalidCertificateRef", "RefNotPermitted"}:
        key = "certificate" if workspace.config.gateway.certificate else "overlay"
        return f"Check gateway.{key}. To have a TLS Secret copied here, set gateway.certificate to its namespace/name"
    if gateway.traits.annotations:
        return f"Check {' and '.join(gateway.traits.annotations)} in gateway.overlay.metadata.annotations"
    return "Check gateway.port, or name a working Gateway in gateway.existing"


def await_accepted(workspace: Workspace, gateway: Gateway) -> Gateway:
    """Wait until the controller has accepted the Gateway, and return it."""
    # A cloud's controller may report nothing until its load balancer is there.
    is_impatient = gateway.on_trial and not gateway.traits.cloud
    no_reaction = "no controller has set its Accepted condition to True or False"
    began = time.monotonic()

    def check_accepted() -> None:
        current = workspace.cluster.get(gateway.path)
        accepted = condition(current.get("status", {}), "Accepted", current["metadata"]["generation"]) or {}
        is_decided = accepted.get("status") in ("True", "False") and accepted.get("reason") != "Pending"
        if (is_decided and accepted["status"] == "False") or (gateway.ours and gateway.listener_problems(current)):
            advice = _advice_for_refusal(workspace, gateway, current)
            refusal = gateway.unusable(f"Gateway {gateway.reference} was not accepted", advice)
            raise NotYet(str(refusal), refusal)
        if is_decided:
            return
        check_not_invalid(workspace, gateway, current, began)
        if "observedGeneration" in accepted:  # the CRD's default condition has none
            raise NotYet(describe_condition(accepted))
        if is_impatient and time.monotonic() > began + workspace.timeouts.controller:
            silent = ControllerSilent(
                f"{gateway.controller} did not act on Gateway {gateway.reference}: {no_reaction}. "
                "If it runs and is only slow, raise timeouts.controller"
            )
            raise NotYet(no_reaction, silent)
        raise NotYet(no_reaction, reason="NoController")

    try:
        workspace.wait(f"Gateway {gateway.reference} to be accepted", check_accepted, workspace.timeouts.gateway)
    except Timeout as error:
        what = f"the gateway controller {gateway.controller} did not reconcile the Gateway: {error}"
        if gateway.on_trial and error.reason == "NoController":
            raise ControllerSilent(what) from error
        raise gateway.failure_if_ready(what, "gateway") from error
    workspace.observe(f"Gateway {gateway.reference} is accepted by {gateway.controller}")
    return gateway


def obtain(workspace: Workspace) -> Gateway:
    """Return the Gateway that the config names, or else one of the first class, once it is accepted."""
    if existing := workspace.config.gateway.existing:
        return await_accepted(workspace, _existing(workspace, existing))
    ranking = gateway_classes.rank(workspace)
    gateway = create(workspace, ranking.classes[0])
    return await_accepted(workspace, replace(gateway, untried_classes=ranking.untried_after(0)))


def find_addresses(workspace: Workspace, gateway: Gateway) -> tuple[list[str], list[str]]:
    """Wait until the Gateway has an address. Return the addresses of its Services, and any others that may lead to it.

    A wrong address cannot cause a pass, since only this run's model servers can reply with the run's ID.
    """
    if workspace.config.gateway.address:
        return [], [workspace.config.gateway.address]
    began = time.monotonic()
    port = gateway.listener["port"]
    no_proxy = f"Gateway {gateway.reference} cannot carry traffic"
    repair_proxy = "Check the events of the proxy's Deployment and pods"

    def find() -> tuple[list[str], list[str]]:
        current = workspace.cluster.get(gateway.path)
        services = gateway_proxy.services(workspace.cluster, current, gateway.traits, port)
        ready = [service.address for service in services if service.is_ready]
        # A proxy behind a Service or a hostPort is published on the Service's port, and not on the listener's.
        ports = dict.fromkeys([port, *(service.port for service in services)])
        hosts = [entry["value"] for entry in current.get("status", {}).get("addresses") or []]
        published = [host_port(host, each) for host in hosts for each in ports]
        down = [service for service in services if service.is_own or not published]
        if down and not ready:
            outage = gateway_proxy.outage(workspace.cluster, down[0])
            is_overdue = not outage.has_pods and time.monotonic() > began + workspace.timeouts.controller
            is_dead = outage.is_stuck or is_overdue
            then = gateway.unusable(f"{no_proxy}: {outage.text}", repair_proxy) if is_dead else None
            raise NotYet(outage.text, then, reason="NoEndpoints")
        if not ready and not published:
            check_not_invalid(workspace, gateway, current, began)
            raise NotYet("its status lists no address, and no Service was found for it")
        return list(dict.fromkeys(ready)), [address for address in published if address not in ready]

    try:
        return workspace.wait(f"Gateway {gateway.reference} to get an address", find, workspace.timeouts.gateway)
    except Timeout as error:
        advice = "If it works and only its address is unknown, set gateway.address"
        if error.reason == "NoEndpoints":
            advice = repair_proxy
        elif gateway.traits.cloud:
            advice = "Check the Gateway's events, and the cloud's quotas and subnets"
        raise gateway.unusable(str(error), advice) from error


def addresses(workspace: Workspace, gateway: Gateway) -> list[str]:
    """Wait until the Gateway has an address, and return every address at which it may be reachable."""
    of_services, others = find_addresses(workspace, gateway)
    return of_services + others
