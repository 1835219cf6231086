"""driver_runtime_management: nodes advertise the driver and runtime versions that containers really get."""

from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.requirement import ACCELERATOR_PERMISSIONS, Requirement
from aiconform.inventory import driver_versions
from aiconform.inventory.pools import AllocationMode


def _preflight(preflight: Preflight, result: Readiness) -> None:
    adverts = driver_versions.advertised(preflight.cluster, preflight.config)
    result.found += sorted({where for advert in adverts for said in advert.parts.values() for where in said})[:4]
    preflight.usable_pools(result, *AllocationMode, everywhere=True)


REQUIREMENT = Requirement(
    id="driver_runtime_management",
    preflight=_preflight,
    permissions=ACCELERATOR_PERMISSIONS,
    holds_accelerators=True,
)
