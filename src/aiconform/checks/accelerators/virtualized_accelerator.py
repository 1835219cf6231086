"""virtualized_accelerator: pods can be given isolated virtual accelerators."""

from aiconform.checks.accelerators import sharing
from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.requirement import ACCELERATOR_PERMISSIONS, Requirement


def _preflight(preflight: Preflight, result: Readiness) -> None:
    preflight.stop_if_no_node_yet()
    result.found += sorted({pool.request for pool in sharing.virtual(preflight.inventories())})


REQUIREMENT = Requirement(
    id="virtualized_accelerator",
    preflight=_preflight,
    permissions=ACCELERATOR_PERMISSIONS,
    holds_accelerators=True,
)
