"""Steps about the partitions of one DRA device. dra_partitionable_devices and gpu_sharing use them."""

from pytest_bdd import given, then, when

from aiconform.checks.accelerators import partitions
from aiconform.checks.accelerators.partitions import PartitionPod, Partitions
from aiconform.errors import Inconclusive, ObservedViolation
from aiconform.framework.workspace import Workspace
from aiconform.inventory.pools import AllocationMode
from aiconform.kube.dra_counters import Partition
from aiconform.runner.leases import Accelerators

Holding = list[tuple[PartitionPod, Partition]]


@given("an unused partitionable device", target_fixture="device")
def unused_device(workspace: Workspace, accelerators: Accelerators) -> Partitions:
    places = [
        (pool.node, device.driver)
        for pool in accelerators.inventory(AllocationMode.DRA).with_fractions
        for device in pool.devices[:1]
        if device.counter_sets
    ]
    if not places:
        drivers = sorted({table.driver for table in partitions.published(workspace.cluster)})
        why = (
            "; ".join(accelerators.inventory(AllocationMode.DRA).all_unusable[:3])
            or "Free one, or describe it under accelerators in the config"
        )
        raise Inconclusive(f"no partitionable device of {', '.join(drivers)} can be used. {why}")
    place = places[int(workspace.prefix[1:], 16) % len(places)]  # so that scenarios spread over the nodes
    return Partitions(
        accelerators.lease_all(lambda pool: bool(pool.offer and (pool.node, pool.offer.driver) == place))
    ).start()


@given("a pod that holds one of its partitions", target_fixture="holding")
def holds_one(device: Partitions) -> Holding:
    part = device.wait_allocated(taker := device.ask_for(device.family.first(), "holder"))
    taker.holders.require_working(taker.holder)
    return [(taker, part)]


@when("a pod asks for a partition beside it", target_fixture="holding")
def asks_beside(device: Partitions, holding: Holding) -> Holding:
    if not (wanted := device.family.beside([part for _, part in holding])):
        raise Inconclusive("no two partitions of the device fit together")
    return [*holding, (taker := device.ask_for(wanted, "beside"), device.wait_allocated(taker))]


@then("both run, and each opens only its own partition")
def each_its_own(device: Partitions, holding: Holding) -> None:
    one, other = (device.opens(taker) for taker, _ in holding)
    first = holding[0][0]
    first.holders.probes.require_running(*(taker.holder.pod for taker, _ in holding))
    if both := one & other:
        raise ObservedViolation(f"two partitions both open {first.holders.device_access(first.holder).display(both)}")


@when("a pod asks for the whole device", target_fixture="latecomer")
def asks_whole(device: Partitions, holding: Holding) -> PartitionPod:
    if device.family.fits(device.family.whole, [part for _, part in holding]):
        raise Inconclusive("no device that its profile describes takes up the whole of its counters")
    return device.ask_for(device.family.whole, "waiter")


def require_within_counters(device: Partitions, takers: list[PartitionPod]) -> None:
    parts = list(map(device.allocated, takers))
    takers[0].holders.probes.require_running(*(taker.holder.pod for taker in takers))
    if over := device.family.table.overdrawn(parts):
        raise ObservedViolation(
            f"{' and '.join(part.device.name for part in parts)} were allocated together, overdrawing {over[0]}"
        )


@then("the scheduler says that it cannot allocate it")
def has_to_wait(device: Partitions, holding: Holding, latecomer: PartitionPod) -> None:
    if not latecomer.holders.wait_unschedulable(latecomer.holder, hold=device.workspace.timeouts.quiet):
        latecomer.holders.require_working(latecomer.holder)
        require_within_counters(device, [*(taker for taker, _ in holding), latecomer])
        raise Inconclusive("the device's counters changed during the scenario; run again")
