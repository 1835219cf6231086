"""The steps of dra_partitionable_devices.feature. Those that gpu_sharing also uses are in common_partitions.py."""

from itertools import combinations

from pytest_bdd import then, when

from aiconform.checks.accelerators import partitions
from aiconform.checks.accelerators.partitions import PartitionPod, Partitions
from aiconform.errors import Inconclusive, ObservedViolation, Skip
from aiconform.framework.workspace import Workspace
from aiconform.inventory.pools import AllocationMode
from aiconform.inventory.profiles import offers_of, profiles
from aiconform.kube.dra_counters import CounterPool
from aiconform.runner import other_nodes
from aiconform.runner.leases import Accelerators
from steps.common_partitions import Holding, each_its_own, require_within_counters, start_beside, start_first


def _first_problem(counter_pools: list[CounterPool]) -> str | None:
    return next((problem for pool in counter_pools for problem in pool.problems()), None)


@then("every pool of partitionable devices is fully published, with every counter that its partitions consume")
def slices_are_whole(workspace: Workspace) -> None:
    # A driver publishes slice by slice, so a pool may be incomplete for a moment.
    counter_pools = workspace.expect(
        "every DRA pool of partitionable devices to have all its ResourceSlices and counters",
        lambda: partitions.published(workspace.cluster),
        _first_problem,
        workspace.timeouts.grace,
    )
    simulated_drivers = {
        offer.driver for profile in profiles(workspace.config) if profile.simulated for offer in offers_of(profile)
    }
    workspace.journal.scenario.simulated |= any(pool.driver in simulated_drivers for pool in counter_pools)
    slices = sum(pool.slices for pool in counter_pools)
    devices = sum(len(pool.parts) for pool in counter_pools)
    workspace.observe(
        f"found {len(counter_pools)} pool(s) in {slices} slice(s), with {devices} devices that consume shared counters"
    )
    for pool in counter_pools[: workspace.config.probe.max_nodes]:
        workspace.observe(str(pool))


@then("the same is true of a partitionable device on each other sampled node")
def disjoint_on_other_nodes(accelerators: Accelerators, device: Partitions) -> None:
    tested = device.leased[0].pool
    every = accelerators.inventory(AllocationMode.DRA).with_fractions
    partitionable = [pool for pool in every if pool.has_counters and pool.offer]
    for number, chosen in enumerate(other_nodes.choose(accelerators, tested, partitionable), 2):
        other_nodes.free_devices(accelerators)
        of_driver = [pool for pool in partitionable if pool.node == chosen.node and pool.free]
        of_driver = [pool for pool in of_driver if pool.devices[0].driver == chosen.devices[0].driver]
        try:
            there = Partitions(accelerators.lease_together(of_driver)).start()
        except Inconclusive as error:
            device.workspace.journal.add_finding(f"partitions were not tested on node {chosen.node}: {error}")
            continue
        each_its_own(there, start_beside(there, start_first(there, f"first-{number}"), f"beside-{number}"))


@when("another pod claims an overlapping partition", target_fixture="pending_pod")
def asks_overlapping(device: Partitions, allocations: Holding) -> PartitionPod:
    wanted = device.family.overlapping([part for _, part in allocations])
    if not wanted:
        raise Skip("no other partition of the device overlaps the allocated one, so there is no overlap to test")
    return device.ask_for(wanted, "pending")


@when("the pod that is using the partition is deleted")
def first_pod_ends(allocations: Holding, pending_pod: PartitionPod) -> None:
    first_pod, _ = allocations[0]
    first_pod.accelerator_pods.release_to(first_pod.accelerator_pod, pending_pod.accelerator_pod)


@then("the pending pod starts, and can open only what it claimed")
def latecomer_opens(device: Partitions, pending_pod: PartitionPod) -> None:
    device.opens(pending_pod)


@when("several pods at once claim partitions that add up to more than the device", target_fixture="competing_pods")
def crowd_asks(device: Partitions) -> list[PartitionPod]:
    return [device.ask_for(part, f"crowd-{number}") for number, part in enumerate(device.family.one_too_many())]


@then("only some of the pods are scheduled, and their partitions together fit in the device")
def stays_within(device: Partitions, competing_pods: list[PartitionPod]) -> None:
    for pod in competing_pods:  # give the scheduler time to make a wrong allocation
        pod.wait_unschedulable(hold=device.workspace.timeouts.quiet)
    scheduled = [pod for pod in competing_pods if not pod.wait_unschedulable()]
    if not scheduled:
        raise competing_pods[0].failure_to_schedule(
            "none of the pods that claim partitions of an unused device was scheduled"
        )
    for pod in scheduled:
        pod.require_working()
    require_within_counters(device, scheduled)
    if scheduled == competing_pods:
        raise Inconclusive(
            "the pods were meant to claim more than the device has, but all their partitions fit, "
            "so the limits of its shared counters were not tested"
        )


@then("each of those can open only its own partition")
def crowd_is_isolated(device: Partitions, competing_pods: list[PartitionPod]) -> None:
    opened = [(pod, device.opens(pod)) for pod in competing_pods if not pod.wait_unschedulable()]
    for (pod, by_one), (_, by_other) in combinations(opened, 2):
        if both := by_one & by_other:
            names = pod.device_access().display(both)
            raise ObservedViolation(f"two pods were allocated different partitions, but both can open {names}")
