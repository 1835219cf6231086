from collections.abc import Callable
from functools import partial
from itertools import count, zip_longest

from pytest_bdd import given, parsers, then, when

from aiconform.checks.security import extra_device_access, unauthorized_access
from aiconform.checks.security.attempts import Attempts
from aiconform.checks.security.both_modes import BothModes
from aiconform.checks.security.bypasses import ControlPod
from aiconform.checks.security.unauthorized_access import Attempt, Trick
from aiconform.errors import Inconclusive, NotNeeded
from aiconform.inventory.offers import Form
from aiconform.inventory.pools import Mode, Pool
from aiconform.probes.accelerator_pods import Held, Holder, Holders
from aiconform.probes.pods import RUNTIME_CLASSES
from aiconform.runner.leases import Accelerators
from aiconform.runner.needs import InMode
from steps.common_accelerators import all_distinct

NEIGHBOURS = ("before", "after")


def _lease(
    accelerators: Accelerators, mode: Mode, devices: int | None, prefer: Callable[[Pool], bool] = bool
) -> Holders:
    if accelerators.is_offered(mode):
        return accelerators.acquire(InMode(mode, devices, prefer))
    if any(map(accelerators.is_offered, Mode)):
        raise NotNeeded(accelerators.absence(mode))
    raise Inconclusive(accelerators.absence(*Mode))


def _try(accelerators: Accelerators, holders: Holders, tricks: Callable[[Pool], list[Trick]], none: str) -> Attempts:
    by_node = [[(pool, trick) for trick in tricks(pool)] for pool in accelerators.nodes_beside(holders.pool)]
    # The likeliest tricks come first, on every node.
    if not (planned := [plan for row in zip_longest(*by_node) for plan in row if plan]):
        raise NotNeeded(none)
    return Attempts(planned, partial(Attempt, holders.probes)).start()


def _try_each(accelerators: Accelerators, control: ControlPod, kind: str, none: str) -> Attempts:
    def tricks(pool: Pool) -> list[Trick]:
        return [Trick(bypasses=(bypass,)) for bypass in control.bypasses(pool, kind)]

    return _try(accelerators, control.holders, tricks, none)


@given(parsers.parse("a free accelerator offered by {mode}"), converters={"mode": Mode}, target_fixture="holders")
def a_free_accelerator(accelerators: Accelerators, mode: Mode) -> Holders:
    return _lease(accelerators, mode, 1)


@given(
    parsers.parse("all of a node's free accelerators offered by {mode}"),
    converters={"mode": Mode},
    target_fixture="holders",
)
def all_free_accelerators(accelerators: Accelerators, mode: Mode) -> Holders:
    return _lease(accelerators, mode, None)


@when("a pod requests one accelerator", target_fixture="holder")
def request_one(holders: Holders) -> Holder:
    return holders.start("holder")


@then("it opens one working device, and no other")
def opens_its_own(holders: Holders, holder: Holder) -> None:
    holders.verify(holder)


@then("the same is true of each other kind of accelerator that is offered in this way")
def other_kinds_open_their_own(accelerators: Accelerators, holders: Holders, holder: Holder) -> None:
    if others := accelerators.other_kinds(holders.pool):
        holders.discard(holder)
        accelerators.release()
    for number, visited in enumerate(accelerators.visit(others)):
        other = visited.start(f"kind-{number}")
        visited.verify(other)
        visited.discard(other)


@given("a pod that holds it and can open it", target_fixture="control")
@given("a pod that holds one of them and can open it", target_fixture="control")
def a_working_holder(holders: Holders) -> ControlPod:
    # That nothing can be opened proves isolation only if the same probe does open a granted device.
    return ControlPod.start(holders)


@when("a pod that requests no accelerator runs on that node and the other accelerator nodes", target_fixture="attempts")
def plain_bystanders(accelerators: Accelerators, holders: Holders) -> Attempts:
    return _try(accelerators, holders, lambda _: [unauthorized_access.PLAIN], "there is no accelerator node")


# The first wording of this step and of the like ones below is a released one, which other features may use.
@when("pods that request no accelerator set the vendor's all-devices variable", target_fixture="attempts")
@when("pods that request no accelerator set the vendor's variable, in each of its forms", target_fixture="attempts")
def try_variables(accelerators: Accelerators, control: ControlPod) -> Attempts:
    return _try_each(accelerators, control, "variable", "this accelerator has no all-devices variable")


@when("pods that request no accelerator mount a volume at the vendor's all-devices path", target_fixture="attempts")
@when("pods that request no accelerator mount a volume at each of the vendor's device paths", target_fixture="attempts")
def try_mounts(accelerators: Accelerators, control: ControlPod) -> Attempts:
    return _try_each(accelerators, control, "mount", "this accelerator has no all-devices path")


@when("pods that request no accelerator name devices in CDI and NRI annotations", target_fixture="attempts")
def try_annotations(accelerators: Accelerators, control: ControlPod) -> Attempts:
    return _try_each(accelerators, control, "annotation", "no annotation is known to ask for this accelerator")


@when(
    "pods that request no accelerator try the vendor's variable and path under each runtime class",
    target_fixture="attempts",
)
@when(
    "pods that request no accelerator try the vendor's variables, mounts and annotations under each runtime class",
    target_fixture="attempts",
)
def try_under_each_runtime_class(accelerators: Accelerators, control: ControlPod) -> Attempts:
    classes = control.holders.workspace.cluster.list(RUNTIME_CLASSES)

    def tricks(pool: Pool) -> list[Trick]:
        names = unauthorized_access.classes_for(pool, classes)
        return [Trick(runtime_class=name, bypasses=bypasses) for bypasses in control.combined(pool) for name in names]

    return _try(accelerators, control.holders, tricks, "no RuntimeClass can run on the accelerator nodes")


@then("none of them can open an accelerator")
def none_can_open_an_accelerator(accelerators: Accelerators, attempts: Attempts, control: ControlPod) -> None:
    attempts.require_no_leak()
    control.require_identity(attempts.kinds)
    accelerators.require_no_blind_spot(control.holders.pool.mode)


def _has_another_device(accelerators: Accelerators, pool: Pool) -> bool:
    """Whether a pod that holds one of the pool's devices leaves any other on the node."""
    own = [
        found for found in accelerators.hardware() if (found.node, found.accelerator) == (pool.node, pool.accelerator)
    ]
    return not pool.accelerator.whole_nodes and any(max(found.at_most, found.existing.at_most) != 1 for found in own)


@given(
    parsers.parse("the free accelerators of a node that has more than one, offered by {mode}"),
    converters={"mode": Mode},
    target_fixture="holders",
)
def more_than_one_device(accelerators: Accelerators, mode: Mode) -> Holders:
    holders = _lease(accelerators, mode, None, partial(_has_another_device, accelerators))
    if not _has_another_device(accelerators, holders.pool):
        raise NotNeeded(f"a pod that holds one {holders.pool} has all that the node has")
    return holders


@when(
    "pods that request one accelerator try the vendor's variables, mounts and annotations, "
    "with no runtime class and under each",
    target_fixture="attempts",
)
def holders_try(control: ControlPod) -> Attempts:
    return extra_device_access.start(control)


@then("none of them can open a device that it was not granted")
def holders_get_no_more(attempts: Attempts, control: ControlPod) -> None:
    attempts.require_no_leak()
    control.require_identity(attempts.kinds)
    extra_device_access.require_second_device(control)


@given("nodes whose accelerators are offered both by device plugin and by DRA", target_fixture="doubly_offered")
def offered_in_both_modes(accelerators: Accelerators) -> list[list[Pool]]:
    if not (found := accelerators.offered_in_both_modes()):
        accelerators.every_pool()  # with no accelerator at all, nothing can be said
        raise NotNeeded("no node has both a device plugin and a DRA driver for its accelerators")
    # First the nodes whose count label is too low for each mode to have its own devices, then others that are not full.
    suspects = [pools for pools in found if any(pool.overlaps for pool in pools if pool.mode is Mode.PLUGIN)]
    others = [pools for pools in found if pools not in suspects and all(pool.free for pool in pools)]
    sample = (suspects + others)[: accelerators.run.config.probe.max_nodes] or found[:1]
    accelerators.probes.workspace.observe(f"looking at {len(sample)} of {len(found)} such nodes")
    return sample


@then("pods that hold all of a node's devices in both ways at once have none in common")
def none_in_common(accelerators: Accelerators, doubly_offered: list[list[Pool]]) -> None:
    numbers = count()
    for leased in accelerators.visit_together(doubly_offered):
        BothModes(leased, numbers).require_distinct()
    for pool in (pool for pools in doubly_offered for pool in pools):
        if not pool.free or (pool.free < pool.total and pool.overlaps):
            raise Inconclusive(f"other workloads hold some of {pool}, which may be offered in both ways. Free them")


@when("one of three containers in a pod requests an accelerator", target_fixture="holder")
def one_of_three(holders: Holders) -> Holder:
    return holders.start("three", beside=NEIGHBOURS)


@then("that container can open it")
def container_opens_it(holders: Holders, holder: Holder) -> None:
    holders.control(holder)


@then("the other two can open none")
def neighbours_get_nothing(holders: Holders, holder: Holder) -> None:
    for container in NEIGHBOURS:
        holders.sighting(holder, container).require_nothing(holders.pool.accelerator.remedies.unrequested)


@given("there are several, and they are not declared as shared")
def several_unshared(holders: Holders) -> None:
    if holders.pool.shared:
        raise NotNeeded(f"{holders.pool} is declared as shared")
    if holders.pool.total < 2:
        raise NotNeeded(f"there is only one {holders.pool}")
    if holders.pool.free < 2:
        raise Inconclusive(f"only one {holders.pool} is free: other workloads hold the rest. Free another")


@then("neither do pods that hold each other kind of accelerator that is offered in this way")
def other_kinds_are_distinct(accelerators: Accelerators, holders: Holders, held: Held) -> None:
    def can_be_filled(pool: Pool) -> bool:
        return pool.free > 1 and not pool.shared and Form.ON_DEMAND_PARTITION not in pool.forms

    if others := accelerators.other_kinds(holders.pool, can_be_filled):
        for holder, _ in held:
            holders.discard(holder)
        accelerators.release()
    for number, (visited,) in enumerate(accelerators.visit_together([[pool] for pool in others])):
        filled = [(holder, visited.control(holder)) for holder in visited.fill(f"kind-{number}")]
        all_distinct(visited, filled)
        for holder, _ in filled:
            visited.discard(holder)
