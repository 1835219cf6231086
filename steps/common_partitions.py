"""Steps about the partitions of one DRA device. dra_partitionable_devices and gpu_sharing use them."""

from pytest_bdd import given, then, when

from aiconform.checks.accelerators import partitions
from aiconform.checks.accelerators.partitions import PartitionPod, Partitions
from aiconform.errors import Inconclusive, ObservedViolation
from aiconform.framework.workspace import Workspace
from aiconform.inventory.pools import AllocationMode
from aiconform.kube.dra_counters import Partition
from aiconform.runner.leases import Accelerators

Holding = list[tuple[PartitionPod, Partition]]  # pods, each with the partition that it was allocated


@given("an unused partitionable device", target_fixture="device")
def unused_device(workspace: Workspace, accelerators: Accelerators) -> Partitions:
    inventory = accelerators.inventory(AllocationMode.DRA)
    candidates = [
        (pool.node, pool.devices[0].driver)
        for pool in inventory.with_fractions
        if pool.devices and pool.devices[0].counter_sets
    ]
    if not candidates:
        drivers = sorted({counter_pool.driver for counter_pool in partitions.published(workspace.cluster)})
        detail = "; ".join(inventory.all_unusable[:3]) or "Free one, or describe it under accelerators in the config"
        raise Inconclusive(
            f"the DRA driver {', '.join(drivers)} publishes partitionable devices, "
            f"but none is available for testing. {detail}"
        )
    # Choose by the scenario's name prefix, so that scenarios spread over the nodes.
    node_and_driver = candidates[int(workspace.prefix[1:], 16) % len(candidates)]
    leased = accelerators.lease_all(lambda pool: bool(pool.offer and (pool.node, pool.offer.driver) == node_and_driver))
    return Partitions(leased).start()


@given("a pod that is using one of its partitions", target_fixture="allocations")
def holds_one(device: Partitions) -> Holding:
    return start_first(device, "first")


def start_first(device: Partitions, name: str) -> Holding:
    """Start a pod on a partition that leaves capacity for another."""
    pod = device.ask_for(device.family.first(), name)
    part = device.wait_allocated(pod)
    pod.require_working()
    return [(pod, part)]


@when("a second pod claims a partition that does not overlap the first", target_fixture="allocations")
def asks_beside(device: Partitions, allocations: Holding) -> Holding:
    return start_beside(device, allocations, "beside")


def start_beside(device: Partitions, allocations: Holding, name: str) -> Holding:
    """Start a pod on a partition that overlaps none of the allocated ones."""
    wanted = device.family.beside([part for _, part in allocations])
    if not wanted:
        raise Inconclusive(
            "no two partitions of the device fit within its shared counters, so running two at once was not tested"
        )
    pod = device.ask_for(wanted, name)
    return [*allocations, (pod, device.wait_allocated(pod))]


@then("both pods run, and each can open only its own partition")
def each_its_own(device: Partitions, allocations: Holding) -> None:
    first, second = (pod for pod, _ in allocations)
    opened_by_first = device.opens(first)
    opened_by_second = device.opens(second)
    first.accelerator_pods.probes.require_running(first.accelerator_pod.pod, second.accelerator_pod.pod)
    if opened_by_both := opened_by_first & opened_by_second:
        names = first.device_access().display(opened_by_both)
        raise ObservedViolation(f"two pods were allocated different partitions, but both can open {names}")


@when("another pod claims the whole device", target_fixture="pending_pod")
def asks_whole(device: Partitions, allocations: Holding) -> PartitionPod:
    if device.family.fits(device.family.whole, [part for _, part in allocations]):
        raise Inconclusive(
            "a claim for the whole device was not tested: the largest DRA device that the accelerator profile "
            "describes fits beside the allocated partitions, so it is not the whole device"
        )
    return device.ask_for(device.family.whole, "pending")


def require_within_counters(device: Partitions, partition_pods: list[PartitionPod]) -> None:
    """Require that these pods are running, and that their partitions together exceed no shared counter."""
    parts = [device.allocated(pod) for pod in partition_pods]
    partition_pods[0].accelerator_pods.probes.require_running(*(pod.accelerator_pod.pod for pod in partition_pods))
    if exceeded := device.family.table.overdrawn(parts):
        names = " and ".join(part.device.name for part in parts)
        raise ObservedViolation(
            f"the DRA devices {names} were allocated together, which exceeds the shared counter {exceeded[0]}"
        )


@then("the scheduler reports that it cannot allocate that pod's claim")
def has_to_wait(device: Partitions, allocations: Holding, pending_pod: PartitionPod) -> None:
    if not pending_pod.wait_unschedulable(hold=device.workspace.timeouts.quiet):
        pending_pod.require_working()
        require_within_counters(device, [*(pod for pod, _ in allocations), pending_pod])
        raise Inconclusive(
            "a pod whose partition should not have fitted was scheduled without exceeding a shared counter. "
            "The device's counters may have changed during the scenario. Run again"
        )
