"""secure_accelerator_access: a container can open only the accelerators that were allocated to it."""

from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.requirement import ACCELERATOR_PERMISSIONS, Requirement
from aiconform.checks.security import leak_warnings
from aiconform.inventory.nodes import Cause
from aiconform.inventory.pools import AllocationMode
from aiconform.providers import nvidia


def _preflight(preflight: Preflight, result: Readiness) -> None:
    """Report the likely leaks, and the allocation modes in which there are usable accelerators."""
    inventories = {mode: preflight.inventory(mode) for mode in AllocationMode}
    result.leaks += leak_warnings.likely_leaks(preflight.cluster, preflight.config, inventories)
    pools = preflight.usable_pools(result, *AllocationMode, everywhere=True)
    result.found += sorted({str(pool.mode) for pool in pools})
    preflight.review_identities(result, pools)
    result.problems += [
        str(entry)
        for inventory in inventories.values()
        for entry in inventory.unusable_nodes
        if entry.cause is Cause.NO_DEVICE_CLASS and not inventory.pools
    ]


REQUIREMENT = Requirement(
    id="secure_accelerator_access",
    preflight=_preflight,
    permissions=(*ACCELERATOR_PERMISSIONS, *nvidia.PERMISSIONS),
    holds_accelerators=True,
    scenario_seconds={
        "A pod with one device cannot get another": 70,
        "One holder too many": 60,
        "Concurrent holders": 60,  # the same, so that the two start together and share their pods
        "No device is handed out by both": 60,
        "Access stays the same": 60,
    },
)
