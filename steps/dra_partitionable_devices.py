from pytest_bdd import given, then, when

from aiconform.errors import Inconclusive, NotNeeded, Seen
from aiconform.providers import partitions
from aiconform.providers.counters import Part
from aiconform.providers.partitions import Partitions, Taker
from aiconform.providers.pools import Mode
from aiconform.providers.profiles import offers_of, profiles
from aiconform.providers.workspace import Workspace
from fixtures.accelerators import Accelerators

Holding = list[tuple[Taker, Part]]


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


@given("an unused partitionable device", target_fixture="device")
def unused_device(workspace: Workspace, accelerators: Accelerators) -> Partitions:
    places = [
        (pool.node, device.driver)
        for pool in accelerators.inventory(Mode.DRA).with_fractions
        for device in pool.devices[:1]
        if device.counter_sets
    ]
    if not places:
        drivers = sorted({table.driver for table in partitions.published(workspace.cluster)})
        why = (
            "; ".join(accelerators.inventory(Mode.DRA).every_obstacle[:3])
            or "Free one, or describe it under accelerators in the config"
        )
        raise Inconclusive(f"no partitionable device of {', '.join(drivers)} can be used. {why}")
    place = places[int(workspace.prefix[1:], 16) % len(places)]  # so that scenarios spread over the nodes
    return Partitions(
        accelerators.lease_all(lambda pool: bool(pool.offer and (pool.node, pool.offer.driver) == place))
    ).start()


@given("a pod that holds one of its partitions", target_fixture="holding")
def holds_one(device: Partitions) -> Holding:
    part = device.placed(taker := device.ask_for(device.family.first(), "holder"))
    taker.holders.control(taker.holder)
    return [(taker, part)]


@when("a pod asks for a partition beside it", target_fixture="holding")
def asks_beside(device: Partitions, holding: Holding) -> Holding:
    if not (wanted := device.family.beside([part for _, part in holding])):
        raise Inconclusive("no two partitions of the device fit together")
    return [*holding, (taker := device.ask_for(wanted, "beside"), device.placed(taker))]


@then("both run, and each opens only its own partition")
def each_its_own(device: Partitions, holding: Holding) -> None:
    one, other = (device.opens(taker) for taker, _ in holding)
    first = holding[0][0]
    first.holders.probes.require_running(*(taker.holder.pod for taker, _ in holding))
    if both := one & other:
        raise Seen(f"two partitions both open {first.holders.sighting(first.holder).display(both)}")


@when("a pod asks for an overlapping partition", target_fixture="latecomer")
def asks_overlapping(device: Partitions, holding: Holding) -> Taker:
    if not (wanted := device.family.overlapping([part for _, part in holding])):
        raise NotNeeded("no two partitions of the device overlap")
    return device.ask_for(wanted, "waiter")


@when("a pod asks for the whole device", target_fixture="latecomer")
def asks_whole(device: Partitions, holding: Holding) -> Taker:
    if device.family.fits(device.family.whole, [part for _, part in holding]):
        raise Inconclusive("no device that its profile describes takes up the whole of its counters")
    return device.ask_for(device.family.whole, "waiter")


def _require_within_counters(device: Partitions, takers: list[Taker]) -> None:
    parts = list(map(device.allocated, takers))
    takers[0].holders.probes.require_running(*(taker.holder.pod for taker in takers))
    if over := device.family.table.overdrawn(parts):
        raise Seen(f"{' and '.join(part.device.name for part in parts)} were allocated together, overdrawing {over[0]}")


@then("the scheduler says that it cannot allocate it")
def has_to_wait(device: Partitions, holding: Holding, latecomer: Taker) -> None:
    if not latecomer.holders.refusal(latecomer.holder, hold=device.workspace.timeouts.quiet):
        latecomer.holders.control(latecomer.holder)
        _require_within_counters(device, [*(taker for taker, _ in holding), latecomer])
        raise Inconclusive("the device's counters changed during the scenario; run again")


@when("the pod that holds the partition ends")
def holder_ends(holding: Holding, latecomer: Taker) -> None:
    holding[0][0].holders.hand_over(holding[0][0].holder, latecomer.holder)


@then("the pod that waited opens what it asked for")
def latecomer_opens(device: Partitions, latecomer: Taker) -> None:
    device.opens(latecomer)


@when("pods ask at once for more of it than there is", target_fixture="crowd")
def crowd_asks(device: Partitions) -> list[Taker]:
    return [device.ask_for(part, f"crowd-{number}") for number, part in enumerate(device.family.crowd())]


@then("some are placed, and together they stay within its counters")
def stays_within(device: Partitions, crowd: list[Taker]) -> None:
    for taker in crowd:
        taker.holders.refusal(taker.holder, hold=device.workspace.timeouts.quiet)
    if not (placed := [taker for taker in crowd if not taker.holders.refusal(taker.holder)]):
        raise crowd[0].holders.blame("no partition of an unused device is allocated")
    for taker in placed:
        taker.holders.control(taker.holder)
    _require_within_counters(device, placed)
    if placed == crowd:
        raise Inconclusive("the scheduler found room for all of them, so no counter was put to the test")
