"""gpu_sharing: several pods can share one accelerator."""

from aiconform.checks.accelerators import sharing
from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.requirement import ACCELERATOR_PERMISSIONS, Requirement


def _preflight(preflight: Preflight, result: Readiness) -> None:
    preflight.stop_if_no_node_yet()
    result.found += sorted({pool.request for pool in sharing.strategies(preflight.inventories())})


REQUIREMENT = Requirement(
    id="gpu_sharing",
    preflight=_preflight,
    permissions=ACCELERATOR_PERMISSIONS,
    holds_accelerators=True,
)
