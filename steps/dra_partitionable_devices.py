from pytest_bdd import then, when

from aiconform.checks.accelerators import partitions
from aiconform.checks.accelerators.partitions import PartitionPod, Partitions
from aiconform.errors import Inconclusive, Skip
from aiconform.framework.workspace import Workspace
from aiconform.inventory.profiles import offers_of, profiles
from steps.common_partitions import Holding, require_within_counters


@then("every pool of partitionable devices has all its slices, and every counter that is consumed")
def slices_are_whole(workspace: Workspace) -> None:
    # A driver publishes slice by slice, so a pool may be incomplete for a moment.
    tables = workspace.expect(
        "the pools to be complete",
        lambda: partitions.published(workspace.cluster),
        lambda found: next((problem for table in found for problem in table.problems()), None),
        workspace.timeouts.grace,
    )
    simulated = {offer.driver for a in profiles(workspace.config) if a.simulated for offer in offers_of(a)}
    workspace.journal.scenario.simulated = any(table.driver in simulated for table in tables)
    sizes = sum(table.slices for table in tables), sum(len(table.parts) for table in tables)
    workspace.observe(f"{len(tables)} pool(s) in {sizes[0]} slice(s), with {sizes[1]} devices that draw on counters")
    for table in tables[: workspace.config.probe.max_nodes]:
        workspace.observe(str(table))


@when("a pod asks for an overlapping partition", target_fixture="latecomer")
def asks_overlapping(device: Partitions, holding: Holding) -> PartitionPod:
    if not (wanted := device.family.overlapping([part for _, part in holding])):
        raise Skip("no two partitions of the device overlap")
    return device.ask_for(wanted, "waiter")


@when("the pod that holds the partition ends")
def holder_ends(holding: Holding, latecomer: PartitionPod) -> None:
    holding[0][0].holders.release_to(holding[0][0].holder, latecomer.holder)


@then("the pod that waited opens what it asked for")
def latecomer_opens(device: Partitions, latecomer: PartitionPod) -> None:
    device.opens(latecomer)


@when("pods ask at once for more of it than there is", target_fixture="crowd")
def crowd_asks(device: Partitions) -> list[PartitionPod]:
    return [device.ask_for(part, f"crowd-{number}") for number, part in enumerate(device.family.one_too_many())]


@then("some are placed, and together they stay within its counters")
def stays_within(device: Partitions, crowd: list[PartitionPod]) -> None:
    for taker in crowd:
        taker.holders.wait_unschedulable(taker.holder, hold=device.workspace.timeouts.quiet)
    if not (placed := [taker for taker in crowd if not taker.holders.wait_unschedulable(taker.holder)]):
        raise crowd[0].holders.failure_unless_contended("no partition of an unused device is allocated")
    for taker in placed:
        taker.holders.require_working(taker.holder)
    require_within_counters(device, placed)
    if placed == crowd:
        raise Inconclusive("the scheduler found room for all of them, so no counter was put to the test")
