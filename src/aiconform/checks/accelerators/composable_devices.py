"""composable_devices: an operator attaches devices to nodes on request."""

from collections.abc import Iterator

from aiconform.checks.accelerators import composability_request
from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.requirement import ACCELERATOR_PERMISSIONS, Requirement, Start
from aiconform.config import Config
from aiconform.kube.permissions import LIST, MANAGE_AND_PATCH, cluster_wide


def _preflight(preflight: Preflight, result: Readiness) -> None:
    operator = composability_request.ComposabilityOperator(preflight.workspace).start()
    suffix = " (stand-in)" if operator.settings.stand_in else ""
    result.found.append(composability_request.KIND + suffix)
    operator.require_opt_in()
    operator.nodes()  # raises if there is no node to attach devices to


def _costs(config: Config) -> Iterator[str]:
    if config.composable.attach:
        yield "attach up to two composable devices at a time, and detach them"


REQUIREMENT = Requirement(
    id="composable_devices",
    preflight=_preflight,
    permissions=(
        *ACCELERATOR_PERMISSIONS,
        *cluster_wide(composability_request.GROUP, "composabilityrequests", MANAGE_AND_PATCH),
        *cluster_wide(composability_request.GROUP, composability_request.DEVICES, LIST, optional=True),
    ),
    cluster_kinds=[(composability_request.GROUP, composability_request.KIND)],
    costs=_costs,
    config_needs_accelerators=lambda config: config.composable.attach,
    start=Start.LAST,
    seconds=120,
)
