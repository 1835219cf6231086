"""dra_partitionable_devices: DRA never allocates overlapping partitions of a device."""

from aiconform.checks.accelerators import partitions
from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.requirement import ACCELERATOR_PERMISSIONS, Requirement
from aiconform.errors import Inconclusive
from aiconform.inventory.pools import AllocationMode


def _preflight(preflight: Preflight, result: Readiness) -> None:
    preflight.stop_if_no_node_yet()
    result.found += sorted({counter_pool.driver for counter_pool in partitions.published(preflight.cluster)})
    if not any(pool.has_counters and pool.free for pool in preflight.inventory(AllocationMode.DRA).with_fractions):
        raise Inconclusive(
            "a DRA driver publishes partitionable devices, but none is both free and known to aiconform. "
            "Free one, or describe it under accelerators in the config"
        )


REQUIREMENT = Requirement(
    id="dra_partitionable_devices",
    preflight=_preflight,
    permissions=ACCELERATOR_PERMISSIONS,
    holds_accelerators=True,
)
