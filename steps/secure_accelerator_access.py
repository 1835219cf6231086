from collections.abc import Callable
from functools import partial
from itertools import count, zip_longest

from pytest_bdd import given, parsers, then, when

from aiconform.checks.security import extra_device_access, unauthorized_access
from aiconform.checks.security.attempts import BypassPods
from aiconform.checks.security.both_modes import BothModes
from aiconform.checks.security.bypasses import ControlPod
from aiconform.checks.security.unauthorized_access import BypassPlan, BypassPod
from aiconform.errors import Inconclusive, Skip
from aiconform.inventory.offers import Form
from aiconform.inventory.pools import AllocationMode, NodeDevices
from aiconform.probes.accelerator_pods import AcceleratorPod, AcceleratorPods, PodsWithAccess
from aiconform.probes.pods import RUNTIME_CLASSES
from aiconform.runner.leases import Accelerators
from aiconform.runner.needs import InMode
from steps.common_accelerators import all_distinct

NEIGHBOURS = ("before", "after")


def _lease(
    accelerators: Accelerators, mode: AllocationMode, devices: int | None, prefer: Callable[[NodeDevices], bool] = bool
) -> AcceleratorPods:
    if accelerators.is_offered(mode):
        return accelerators.acquire(InMode(mode, devices, prefer))
    if any(map(accelerators.is_offered, AllocationMode)):
        raise Skip(accelerators.no_accelerator_message(mode))
    raise Inconclusive(accelerators.no_accelerator_message(*AllocationMode))


def _try(
    accelerators: Accelerators,
    holders: AcceleratorPods,
    bypass_plans: Callable[[NodeDevices], list[BypassPlan]],
    none: str,
) -> BypassPods:
    by_node = [
        [(pool, bypass_plan) for bypass_plan in bypass_plans(pool)] for pool in accelerators.sample_nodes(holders.pool)
    ]
    # The likeliest bypass_plans come first, on every node.
    if not (planned := [plan for row in zip_longest(*by_node) for plan in row if plan]):
        raise Skip(none)
    return BypassPods(planned, partial(BypassPod, holders.probes)).start()


def _try_each(accelerators: Accelerators, control: ControlPod, kind: str, none: str) -> BypassPods:
    def bypass_plans(pool: NodeDevices) -> list[BypassPlan]:
        return [BypassPlan(bypasses=(bypass,)) for bypass in control.bypasses(pool, kind)]

    return _try(accelerators, control.holders, bypass_plans, none)


@given(
    parsers.parse("a free accelerator offered by {mode}"), converters={"mode": AllocationMode}, target_fixture="holders"
)
def a_free_accelerator(accelerators: Accelerators, mode: AllocationMode) -> AcceleratorPods:
    return _lease(accelerators, mode, 1)


@given(
    parsers.parse("all of a node's free accelerators offered by {mode}"),
    converters={"mode": AllocationMode},
    target_fixture="holders",
)
def all_free_accelerators(accelerators: Accelerators, mode: AllocationMode) -> AcceleratorPods:
    return _lease(accelerators, mode, None)


@when("a pod requests one accelerator", target_fixture="holder")
def request_one(holders: AcceleratorPods) -> AcceleratorPod:
    return holders.start("holder")


@then("it opens one working device, and no other")
def opens_its_own(holders: AcceleratorPods, holder: AcceleratorPod) -> None:
    holders.require_exact_access(holder)


@then("the same is true of each other kind of accelerator that is offered in this way")
def other_kinds_open_their_own(accelerators: Accelerators, holders: AcceleratorPods, holder: AcceleratorPod) -> None:
    if others := accelerators.other_kinds(holders.pool):
        holders.delete_pod_and_claim(holder)
        accelerators.release()
    for number, visited in enumerate(accelerators.lease_each(others)):
        other = visited.start(f"kind-{number}")
        visited.require_exact_access(other)
        visited.delete_pod_and_claim(other)


@given("a pod that holds it and can open it", target_fixture="control")
@given("a pod that holds one of them and can open it", target_fixture="control")
def a_working_holder(holders: AcceleratorPods) -> ControlPod:
    # That nothing can be opened proves isolation only if the same probe does open a granted device.
    return ControlPod.start(holders)


@when("a pod that requests no accelerator runs on that node and the other accelerator nodes", target_fixture="attempts")
def plain_bystanders(accelerators: Accelerators, holders: AcceleratorPods) -> BypassPods:
    return _try(accelerators, holders, lambda _: [unauthorized_access.PLAIN], "there is no accelerator node")


# The first wording of this step and of the like ones below is a released one, which other features may use.
@when("pods that request no accelerator set the vendor's all-devices variable", target_fixture="attempts")
@when("pods that request no accelerator set the vendor's variable, in each of its forms", target_fixture="attempts")
def try_variables(accelerators: Accelerators, control: ControlPod) -> BypassPods:
    return _try_each(accelerators, control, "variable", "this accelerator has no all-devices variable")


@when("pods that request no accelerator mount a volume at the vendor's all-devices path", target_fixture="attempts")
@when("pods that request no accelerator mount a volume at each of the vendor's device paths", target_fixture="attempts")
def try_mounts(accelerators: Accelerators, control: ControlPod) -> BypassPods:
    return _try_each(accelerators, control, "mount", "this accelerator has no all-devices path")


@when("pods that request no accelerator name devices in CDI and NRI annotations", target_fixture="attempts")
def try_annotations(accelerators: Accelerators, control: ControlPod) -> BypassPods:
    return _try_each(accelerators, control, "annotation", "no annotation is known to ask for this accelerator")


@when(
    "pods that request no accelerator try the vendor's variable and path under each runtime class",
    target_fixture="attempts",
)
@when(
    "pods that request no accelerator try the vendor's variables, mounts and annotations under each runtime class",
    target_fixture="attempts",
)
def try_under_each_runtime_class(accelerators: Accelerators, control: ControlPod) -> BypassPods:
    classes = control.holders.workspace.cluster.list(RUNTIME_CLASSES)

    def bypass_plans(pool: NodeDevices) -> list[BypassPlan]:
        names = unauthorized_access.classes_for(pool, classes)
        return [
            BypassPlan(runtime_class=name, bypasses=bypasses) for bypasses in control.combined(pool) for name in names
        ]

    return _try(accelerators, control.holders, bypass_plans, "no RuntimeClass can run on the accelerator nodes")


@then("none of them can open an accelerator")
def none_can_open_an_accelerator(accelerators: Accelerators, attempts: BypassPods, control: ControlPod) -> None:
    attempts.require_no_leak()
    control.require_identity(attempts.kinds)
    accelerators.require_all_nodes_testable(control.holders.pool.mode)


def _has_another_device(accelerators: Accelerators, pool: NodeDevices) -> bool:
    """Whether a pod that holds one of the pool's devices leaves any other on the node."""
    own = [
        found for found in accelerators.hardware() if (found.node, found.accelerator) == (pool.node, pool.accelerator)
    ]
    return not pool.accelerator.whole_nodes and any(max(found.at_most, found.existing.at_most) != 1 for found in own)


@given(
    parsers.parse("the free accelerators of a node that has more than one, offered by {mode}"),
    converters={"mode": AllocationMode},
    target_fixture="holders",
)
def more_than_one_device(accelerators: Accelerators, mode: AllocationMode) -> AcceleratorPods:
    holders = _lease(accelerators, mode, None, partial(_has_another_device, accelerators))
    if not _has_another_device(accelerators, holders.pool):
        raise Skip(f"a pod that holds one {holders.pool} has all that the node has")
    return holders


@when(
    "pods that request one accelerator try the vendor's variables, mounts and annotations, "
    "with no runtime class and under each",
    target_fixture="attempts",
)
def holders_try(control: ControlPod) -> BypassPods:
    return extra_device_access.start(control)


@then("none of them can open a device that it was not granted")
def holders_get_no_more(attempts: BypassPods, control: ControlPod) -> None:
    attempts.require_no_leak()
    control.require_identity(attempts.kinds)
    extra_device_access.require_second_device(control)


@given("nodes whose accelerators are offered both by device plugin and by DRA", target_fixture="doubly_offered")
def offered_in_both_modes(accelerators: Accelerators) -> list[list[NodeDevices]]:
    if not (found := accelerators.offered_in_both_modes()):
        accelerators.every_pool()  # with no accelerator at all, nothing can be said
        raise Skip("no node has both a device plugin and a DRA driver for its accelerators")
    # First the nodes whose count label is too low for each mode to have its own devices, then others that are not full.
    suspects = [pools for pools in found if any(pool.overlaps for pool in pools if pool.mode is AllocationMode.PLUGIN)]
    others = [pools for pools in found if pools not in suspects and all(pool.free for pool in pools)]
    sample = (suspects + others)[: accelerators.run.config.probe.max_nodes] or found[:1]
    accelerators.probes.workspace.observe(f"looking at {len(sample)} of {len(found)} such nodes")
    return sample


@then("pods that hold all of a node's devices in both ways at once have none in common")
def none_in_common(accelerators: Accelerators, doubly_offered: list[list[NodeDevices]]) -> None:
    numbers = count()
    for leased in accelerators.lease_each_node(doubly_offered):
        BothModes(leased, numbers).require_distinct()
    for pool in (pool for pools in doubly_offered for pool in pools):
        if not pool.free or (pool.free < pool.total and pool.overlaps):
            raise Inconclusive(f"other workloads hold some of {pool}, which may be offered in both ways. Free them")


@when("one of three containers in a pod requests an accelerator", target_fixture="holder")
def one_of_three(holders: AcceleratorPods) -> AcceleratorPod:
    return holders.start("three", beside=NEIGHBOURS)


@then("that container can open it")
def container_opens_it(holders: AcceleratorPods, holder: AcceleratorPod) -> None:
    holders.require_working(holder)


@then("the other two can open none")
def neighbours_get_nothing(holders: AcceleratorPods, holder: AcceleratorPod) -> None:
    for container in NEIGHBOURS:
        holders.device_access(holder, container).require_nothing(holders.pool.accelerator.remedies.unrequested)


@given("there are several, and they are not declared as shared")
def several_unshared(holders: AcceleratorPods) -> None:
    if holders.pool.shared:
        raise Skip(f"{holders.pool} is declared as shared")
    if holders.pool.total < 2:
        raise Skip(f"there is only one {holders.pool}")
    if holders.pool.free < 2:
        raise Inconclusive(f"only one {holders.pool} is free: other workloads hold the rest. Free another")


@then("neither do pods that hold each other kind of accelerator that is offered in this way")
def other_kinds_are_distinct(accelerators: Accelerators, holders: AcceleratorPods, held: PodsWithAccess) -> None:
    def can_be_filled(pool: NodeDevices) -> bool:
        return pool.free > 1 and not pool.shared and Form.ON_DEMAND_PARTITION not in pool.forms

    if others := accelerators.other_kinds(holders.pool, can_be_filled):
        for holder, _ in held:
            holders.delete_pod_and_claim(holder)
        accelerators.release()
    for number, (visited,) in enumerate(accelerators.lease_each_node([[pool] for pool in others])):
        filled = [(holder, visited.require_working(holder)) for holder in visited.fill(f"kind-{number}")]
        all_distinct(visited, filled)
        for holder, _ in filled:
            visited.delete_pod_and_claim(holder)
