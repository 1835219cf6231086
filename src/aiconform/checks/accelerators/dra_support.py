"""dra_support: a pod can claim a device through Dynamic Resource Allocation (DRA)."""

from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.requirement import ACCELERATOR_PERMISSIONS, Requirement
from aiconform.errors import Inconclusive
from aiconform.inventory.pools import AllocationMode
from aiconform.kube import dra


def _preflight(preflight: Preflight, result: Readiness) -> None:
    version = dra.served_version(preflight.cluster)
    if not version:
        raise Inconclusive(f"the API group {dra.GROUP} is not served. Turn on Dynamic Resource Allocation")
    result.found.append(f"{dra.GROUP}/{version}")
    result.found += sorted({pool.request for pool in preflight.usable_pools(result, AllocationMode.DRA)})


REQUIREMENT = Requirement(
    id="dra_support",
    preflight=_preflight,
    permissions=ACCELERATOR_PERMISSIONS,
    holds_accelerators=True,
)
