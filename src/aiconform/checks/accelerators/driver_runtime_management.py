"""driver_runtime_management: nodes advertise the driver and runtime versions that containers really get."""

from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.requirement import ACCELERATOR_PERMISSIONS, Requirement
from aiconform.inventory import driver_versions
from aiconform.inventory.pools import AllocationMode


def _preflight(preflight: Preflight, result: Readiness) -> None:
    preflight.stop_if_no_node_yet()
    sources: set[str] = set()  # such as "label nvidia.com/cuda.driver-version.full=580.95.05"
    for advertised in driver_versions.advertised(preflight.cluster, preflight.config):
        for by_source in advertised.parts.values():
            sources.update(by_source)
    result.found += sorted(sources)[:4]
    preflight.usable_pools(result, *AllocationMode, everywhere=True)


REQUIREMENT = Requirement(
    id="driver_runtime_management",
    preflight=_preflight,
    permissions=ACCELERATOR_PERMISSIONS,
    holds_accelerators=True,
)
