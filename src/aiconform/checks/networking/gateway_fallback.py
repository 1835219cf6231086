"""Chooses the one GatewayClass on which all of a requirement's scenarios run: the first that works.

Each class but the last gets a trial, with a Gateway that is deleted if it fails. Running every scenario on every
class, as for other products, would create all of a cloud's load balancers at once.
A trial shows only that requests arrive. It never looks at how they are split, so it cannot select a lucky sample.
"""

from collections.abc import Callable
from dataclasses import asdict, replace

from aiconform.checks.networking import gateway_classes, gateways, inference_pool, pickers
from aiconform.checks.networking.gateway_classes import GatewayClass, Ranking
from aiconform.checks.networking.gateway_under_test import ControllerSilent, Gateway, GatewayUnusable, PassedOver
from aiconform.checks.networking.inference_pool import InferencePoolRoute
from aiconform.checks.networking.traffic_split import SERVERS, WeightedRoute
from aiconform.config.gateway import GatewayMetadata, GatewayOverlay
from aiconform.errors import CapabilityAbsent, Inconclusive, Violation
from aiconform.framework import diagnostics
from aiconform.framework.workspace import Workspace
from aiconform.kube.objects import Json
from aiconform.probes.pods import Probes

Trial = Callable[[Probes, Gateway], None]


def _carries_traffic(probes: Probes, gateway: Gateway) -> None:
    route = WeightedRoute(probes).start(gateway)
    route.weigh(dict.fromkeys(SERVERS, 1))
    route.send()


def _accepts_pools(probes: Probes, gateway: Gateway) -> None:
    InferencePoolRoute(probes, {"model": ["server"]}).start(gateway)


def _ranking(workspace: Workspace) -> Ranking:
    """Return the ranking, which is made once so that every scenario of the run has the same."""
    key = f"the GatewayClasses for {gateways.base_name(workspace)}"
    shared = workspace.share(key, lambda: asdict(gateway_classes.rank(workspace)))
    return Ranking(**shared | {"classes": [GatewayClass(**fields) for fields in shared["classes"]]})


def _setback(workspace: Workspace, chosen: GatewayClass, error: Exception) -> PassedOver:
    if isinstance(error, Violation):
        error = diagnostics.inconclusive_if_disrupted(workspace, error)
    if isinstance(error, ControllerSilent | CapabilityAbsent):
        return PassedOver(chosen.name, "absent", str(error))
    return PassedOver(chosen.name, "broken" if isinstance(error, Violation) else "unknown", str(error))


def _delete_gateways(workspace: Workspace) -> None:
    """Delete a trial's Gateway, so that its load balancer is gone before the next is created."""
    for gateway in [obj for obj in workspace.shared.values() if obj["kind"] == "Gateway"]:
        try:
            workspace.remove(gateway)
        except Inconclusive as error:
            workspace.journal.announce(f"A Gateway that did not work is left for the cleanup of the run: {error}")


def _try(
    workspace: Workspace, chosen: GatewayClass, place: int, trial: Trial, *, keep: bool = False
) -> PassedOver | None:
    """Return why a class fails a trial, or None. The trial runs once in a run. `keep` spares a Gateway that fails."""
    kind = "p" if trial is _accepts_pools else "t"

    def run() -> Json | None:
        prefix = f"{workspace.prefix}-{kind}{place + 1}"
        own = Workspace(
            workspace.cluster, workspace.config, workspace.run_id, prefix, workspace.journal, workspace.share
        )
        workspace.observe(f"trying GatewayClass {chosen.name}")
        setback = None
        try:
            gateway = replace(gateways.create(own, chosen, place), on_trial=True)
            trial(Probes(own), gateways.await_accepted(own, gateway))
        except (GatewayUnusable, Violation) as error:
            setback = _setback(own, chosen, error)
        except Inconclusive as error:  # another class would not help, and the scenarios will report it if it lasts
            workspace.observe(f"the trial was cut short, so GatewayClass {chosen.name} is kept: {error}")
        finally:
            own.close()
        if setback and not keep:
            _delete_gateways(own)
        return asdict(setback) if setback else None

    with workspace.journal.waiting(f"the trial of GatewayClass {chosen.name}"):
        shared = workspace.share(f"trial {kind} of {chosen.name} for {gateways.base_name(workspace)}", run)
    return PassedOver(**shared) if shared else None


def _choose(workspace: Workspace, *, needs_pools: bool = False, is_shared: bool = False) -> Gateway:
    """`is_shared` says that ai_inference uses the same Gateways, and so needs the first that carries traffic."""
    if workspace.config.gateway.existing:
        return gateways.obtain(workspace)
    ranking = _ranking(workspace)
    for sentence in ranking.unrelated:
        workspace.observe(sentence)
    for sentence in ranking.unfit:
        workspace.journal.add_finding(sentence)
    passed_over: list[PassedOver] = []
    keep = is_shared
    for place, candidate in enumerate(ranking.classes[:-1]):
        setback = _try(workspace, candidate, place, _carries_traffic)
        if needs_pools and setback and setback.cause == "broken":
            setback = replace(setback, cause="absent")  # it was never seen to offer pools, which are optional
        elif needs_pools and not setback:
            setback = _try(workspace, candidate, place, _accepts_pools, keep=keep)
            keep = False
        if not setback:
            break
        passed_over.append(setback)
        workspace.journal.add_finding(str(setback))
    chosen = ranking.classes[len(passed_over)]
    untried = ranking.untried_after(len(passed_over))
    not_needed = f"; not tried: {', '.join(untried)}" if untried else ""
    workspace.observe(f"every scenario uses GatewayClass {chosen.name}{not_needed}")
    gateway = gateways.create(workspace, chosen, len(passed_over))
    return gateways.await_accepted(workspace, replace(gateway, untried_classes=untried, passed_over=passed_over))


def for_services(workspace: Workspace) -> Gateway:
    """Return an accepted Gateway: the config's, or one of the first class that carries traffic."""
    return _choose(workspace)


def adopt_class(workspace: Workspace, class_name: str, labels: dict[str, str]) -> bool:
    """Switch the workspace to Gateways of this class, with these labels, unless the config says which gateway to use.

    Return whether it did.
    """
    config = workspace.config
    settings = config.gateway
    if settings.class_name or settings.existing or settings.address:
        return False
    overlay = settings.overlay or GatewayOverlay(metadata=GatewayMetadata(labels=labels))
    settings = settings.model_copy(update={"class_name": class_name, "overlay": overlay})
    ingress = config.inference_ingress.model_copy(update={"gateway": settings})
    workspace.config = config.model_copy(update={"gateway": settings, "inference_ingress": ingress})
    return True


def for_pools(workspace: Workspace) -> Gateway:
    """Return an accepted Gateway: the config's, or one of the class that the platform's own pools use.

    Failing those, it is one of the first class that accepts an InferencePool.
    """
    is_shared = workspace.config.inference_ingress.gateway in (None, workspace.config.gateway)
    inference_pool.prepare(workspace)
    copy, _ = pickers.to_copy(workspace)
    if not (copy and copy.class_names and adopt_class(workspace, copy.class_names[0], copy.gateway_labels)):
        return _choose(workspace, needs_pools=True, is_shared=is_shared)
    chosen = _ranking(workspace).classes[0]
    workspace.observe(f"every scenario uses GatewayClass {chosen.name}, which routes to the platform's own pool")
    gateway = gateways.create(workspace, chosen)
    return gateways.await_accepted(
        workspace, replace(gateway, untried_classes=copy.class_names[1:], doubts=copy.gateway_doubts)
    )
