"""Lists the GatewayClasses that could carry a weighted HTTPRoute, in the order in which to try them."""

from dataclasses import dataclass

from aiconform.errors import Inconclusive
from aiconform.framework.labels import RUN_LABEL
from aiconform.framework.workspace import Workspace
from aiconform.kube.client import ApiError
from aiconform.kube.objects import Json, is_true, name_of
from aiconform.providers import gateway_controllers
from aiconform.providers.gateway_controllers import GatewayController

GROUP = "gateway.networking.k8s.io"
API = f"/apis/{GROUP}/v1"
# A proxy in the cluster starts soonest and costs least. A public load balancer exposes the model servers.
CLOUD_ORDER = (None, "internal", "public")


@dataclass(frozen=True)
class GatewayClass:
    """An accepted GatewayClass, and what the platform's own Gateways of that class show."""

    name: str
    controller: str
    is_in_use: bool  # one of them is Programmed
    ports: dict[str, int]  # by protocol, a port that they listen on
    annotations: dict[str, str]  # those that the controller needs, copied from one of them

    @property
    def traits(self) -> GatewayController:
        return gateway_controllers.lookup(self.controller, self.name)


@dataclass(frozen=True)
class Ranking:
    """The classes to try, best first, and a sentence on each accepted class that is left out."""

    classes: list[GatewayClass]
    unfit: list[str]  # meant for HTTP traffic, but unable to pass as it is
    unrelated: list[str]  # meant for something else
    unconfigured: list[str]  # the names of the unfit classes that might pass with more config

    def untried_after(self, place: int) -> list[str]:
        """Return the names of the classes that might still pass, if the one at this index is the last to be tried."""
        return [*(each.name for each in self.classes[place + 1 :]), *self.unconfigured]


def list_classes(workspace: Workspace) -> list[Json]:
    if not workspace.cluster.find(API):
        raise Inconclusive("the Gateway API (v1) is not installed. Install its CRDs and a gateway implementation")
    return workspace.cluster.list(f"{API}/gatewayclasses")


def _platform_gateways(workspace: Workspace) -> list[Json]:
    """Return the Gateways that no run created and that a controller has taken on, the Programmed ones last."""
    try:
        found = workspace.cluster.list(f"{API}/gateways", labelSelector=f"!{RUN_LABEL}")
    except ApiError as error:
        if error.status != 403:  # they only improve the defaults
            raise
        return []
    accepted = [gateway for gateway in found if is_true(gateway.get("status", {}), "Accepted")]
    return accepted + [gateway for gateway in found if is_true(gateway.get("status", {}), "Programmed")]


def _describe(entry: Json, gateways: list[Json]) -> GatewayClass:
    name = name_of(entry)
    controller = entry["spec"]["controllerName"]
    own = [gateway for gateway in gateways if gateway["spec"]["gatewayClassName"] == name]
    needed = gateway_controllers.lookup(controller, name).annotations
    annotations = {}
    for gateway in own:
        present = gateway["metadata"].get("annotations", {})
        if present.keys() >= set(needed):
            annotations = {key: present[key] for key in needed}
    return GatewayClass(
        name,
        controller,
        is_in_use=any(is_true(gateway["status"], "Programmed") for gateway in own),
        ports={each["protocol"]: each["port"] for gateway in own for each in gateway["spec"].get("listeners", [])},
        annotations=annotations,
    )


def _lacks_http_routes(entry: Json) -> bool:
    """Return whether a class publishes its features, and none is about HTTPRoutes. Weights are a core feature."""
    published = entry["status"].get("supportedFeatures") or []
    names = [feature["name"] if isinstance(feature, dict) else feature for feature in published]  # strings before 1.2
    return bool(names) and not any(name.startswith("HTTPRoute") for name in names)


def _missing_annotations(workspace: Workspace, candidate: GatewayClass) -> str:
    """Return what to do if the class needs annotations that neither the config nor another Gateway supplies."""
    overlay = workspace.config.gateway.overlay
    needed = candidate.traits.annotations
    if not needed or candidate.annotations or (overlay and overlay.metadata.annotations):
        return ""
    return f"its Gateways need annotations, such as {' and '.join(needed)}, in gateway.overlay.metadata.annotations"


def _order(candidate: GatewayClass) -> tuple[int, bool, bool, str]:
    """Return a sort key, best first. A class named for ClusterIP Services is meant to create no load balancer."""
    may_be_billed = "clusterip" not in candidate.name
    return CLOUD_ORDER.index(candidate.traits.cloud), not candidate.is_in_use, may_be_billed, candidate.name


def rank(workspace: Workspace) -> Ranking:
    """Return the class that the config names, or else all that could pass. Raise Inconclusive if there is none."""
    configured = workspace.config.gateway.class_name
    classes = list_classes(workspace)
    accepted = [
        entry
        for entry in classes
        if is_true(entry.get("status", {}), "Accepted") and configured in (None, name_of(entry))
    ]
    if not accepted:
        wanted = f"GatewayClass {configured}" if configured else "a GatewayClass"
        advice = "Install a gateway implementation"
        if not classes:  # some products leave that to the user
            advice += ", or create a GatewayClass for the one that the platform has"
        elif configured and configured not in map(name_of, classes):
            advice = "Correct gateway.className in the config"
        raise Inconclusive(
            f"the Gateway API is installed, but no controller has accepted {wanted} "
            f"(GatewayClasses found: {', '.join(map(name_of, classes)) or 'none'}). {advice}"
        )
    gateways = _platform_gateways(workspace)
    if configured:
        return Ranking([_describe(accepted[0], gateways)], [], [], [])
    ranking = Ranking([], [], [], [])
    for entry in accepted:
        candidate = _describe(entry, gateways)
        left_out = f"GatewayClass {candidate.name} is left out, since"
        if purpose := candidate.traits.not_for_ingress:
            ranking.unrelated.append(f"{left_out} {purpose}")
        elif _lacks_http_routes(entry):
            ranking.unfit.append(f"{left_out} its status.supportedFeatures does not list HTTPRoute")
        elif limitation := candidate.traits.limitation:
            ranking.unfit.append(f"{left_out} {limitation}")
        elif missing := _missing_annotations(workspace, candidate):
            ranking.unfit.append(f"{left_out} {missing}")
            ranking.unconfigured.append(candidate.name)
        else:
            ranking.classes.append(candidate)
    if not ranking.classes:
        raise Inconclusive(
            f"no accepted GatewayClass can be tested: {'; '.join([*ranking.unfit, *ranking.unrelated])}. "
            "Install a gateway implementation, or set gateway.className to test one of these anyway"
        )
    ranking.classes.sort(key=_order)
    return ranking
