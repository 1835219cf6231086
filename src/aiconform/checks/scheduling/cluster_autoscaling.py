"""cluster_autoscaling: a pending pod makes an accelerator node pool grow, and the pool shrinks afterwards."""

import contextlib
from collections.abc import Iterator

from aiconform.checks import advice
from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.requirement import ACCELERATOR_PERMISSIONS, Requirement, Start
from aiconform.checks.scheduling import node_autoscaling, pool_names
from aiconform.config import ClusterAutoscaling, Config
from aiconform.inventory import nodes
from aiconform.kube.client import ApiError, Cluster
from aiconform.probes.pods import Probes
from aiconform.providers import node_autoscalers


def _suggest_pool(preflight: Preflight) -> advice.Advice:
    own_pool = None
    for found in node_autoscalers.installed(preflight.cluster, preflight.config):
        with contextlib.suppress(ApiError):  # the check itself reports a missing permission
            own_pool = found.make(preflight.workspace).accelerator_pool()
    return advice.node_pool(preflight.inventories(), list(nodes.list_nodes(preflight.cluster)), own_pool)


def _empty_pool_warnings(preflight: Preflight, settings: ClusterAutoscaling) -> Iterator[str]:
    """Warn of a pool that no node is in. It is no problem, since the pool may be scaled to zero."""
    every_node = list(nodes.list_nodes(preflight.cluster))
    values = {node["metadata"].get("labels", {}).get(settings.label) for node in every_node}
    if settings.pool in values:
        return
    yield (
        f"No node has the label {settings.label}={settings.pool} that clusterAutoscaling names. "
        "That is right only if the pool is scaled to zero."
    )
    if meant := pool_names.likely_meant(preflight.cluster, preflight.config, settings, every_node):
        yield f"Did you mean {meant}?"
    elif others := sorted(filter(None, values)):
        yield f"On the present nodes, {settings.label} has the values {', '.join(others[:8])}."
    else:
        yield f"No node has the label {settings.label} with any value."


def _preflight(preflight: Preflight, result: Readiness) -> None:
    def check() -> None:
        node_autoscaling.settings_of(preflight.config, node_autoscaling.pools_hint(preflight.workspace))
        node_autoscaling.NodeGroup(Probes(preflight.workspace)).start()

    settings = preflight.config.cluster_autoscaling
    detected = node_autoscalers.installed(preflight.cluster, preflight.config)
    is_detected = any(found.key != node_autoscalers.Autoscaler.KEY for found in detected)
    if not settings:
        result.advice.append(_suggest_pool(preflight))
        if not is_detected:
            result.advice.append(advice.NO_AUTOSCALER)
    preflight.require_any_product(result, node_autoscalers.installed, check)
    if result.found == [node_autoscalers.Autoscaler.NAME]:
        result.found = ["no known autoscaler; a run shows whether there is one"]
    if settings:
        result.warnings += _empty_pool_warnings(preflight, settings)


def _not_applicable_warnings(cluster: Cluster) -> Iterator[str]:
    for found in node_autoscalers.installed(cluster, Config()):
        yield (
            f"The config has notApplicable.cluster_autoscaling, but {found.name} is installed. The requirement "
            "applies to a platform that provides an autoscaler: remove that key, and set clusterAutoscaling."
        )


def _costs(config: Config) -> Iterator[str]:
    if settings := config.cluster_autoscaling:
        yield f"fill the node pool {settings.pool} with pods and so add a node to it, until its autoscaler removes it"


REQUIREMENT = Requirement(
    id="cluster_autoscaling",
    preflight=_preflight,
    permissions=ACCELERATOR_PERMISSIONS,
    providers=node_autoscalers.PROVIDERS,
    installed=node_autoscalers.installed,
    not_applicable_warnings=_not_applicable_warnings,
    costs=_costs,
    start=Start.FIRST,
    seconds=900,
)
