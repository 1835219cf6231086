"""dra_support: a pod can claim a device through Dynamic Resource Allocation (DRA)."""

from aiconform.checks.accelerators import dra_api
from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.requirement import ACCELERATOR_PERMISSIONS, Requirement
from aiconform.inventory import dra_drivers
from aiconform.inventory.pools import AllocationMode
from aiconform.kube import dra


def _preflight(preflight: Preflight, result: Readiness) -> None:
    result.found.append(f"{dra.GROUP}/{dra_api.required_version(preflight.cluster)}")
    preflight.stop_if_no_node_yet()
    if dra_drivers.has_none(preflight.cluster, preflight.config, preflight.inventory(AllocationMode.DRA)):
        result.found.append("no DRA driver for accelerators, so only the API is tested")
    else:
        pools = preflight.usable_pools(result, AllocationMode.DRA)
        result.found += sorted({pool.request for pool in pools})
        preflight.review_identities(result, pools)


REQUIREMENT = Requirement(
    id="dra_support",
    preflight=_preflight,
    permissions=ACCELERATOR_PERMISSIONS,
    holds_accelerators=True,
)
