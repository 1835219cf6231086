"""Steps of features/secure_accelerator_access.feature, except those that try bypasses."""

from collections.abc import Callable
from itertools import chain, count

from pytest_bdd import given, parsers, then, when

from aiconform.checks.security import duplicates, init_containers
from aiconform.checks.security.both_modes import BothModes
from aiconform.checks.security.later_access import WatchedPods
from aiconform.errors import Inconclusive, Skip, Violation
from aiconform.inventory import profile_mistakes
from aiconform.inventory.offers import Form
from aiconform.inventory.pools import AllocationMode, NodeDevices
from aiconform.probes.accelerator_pods import AcceleratorPod, AcceleratorPods
from aiconform.runner import other_nodes
from aiconform.runner.leases import Accelerators
from aiconform.runner.needs import InMode
from aiconform.runner.shared_pods import SharedFill, SharedHolder
from steps.common_accelerators import all_distinct

NEIGHBOURS = ("before", "after")


def in_mode(
    accelerators: Accelerators, mode: AllocationMode, devices: int | None, prefer: Callable[[NodeDevices], bool] = bool
) -> InMode:
    """Return a need for devices in one mode, or all of a node's for None. Skip if the cluster has only the other."""
    if accelerators.is_offered(mode):
        return InMode(mode, devices, prefer)
    workspace = accelerators.probes.workspace
    if mistakes := profile_mistakes.not_found(workspace.cluster, workspace.config, mode, accelerators.inventory(mode)):
        raise Inconclusive(f"no accelerator was found through {mode}: {mistakes[0]}")
    if any(map(accelerators.is_offered, AllocationMode)):
        raise Skip(accelerators.no_accelerator_message(mode))
    raise Inconclusive(accelerators.no_accelerator_message(*AllocationMode))


@given(
    parsers.parse("a free accelerator that is requested through {mode}"),
    converters={"mode": AllocationMode},
    target_fixture="accelerator_pods",
)
def a_free_accelerator(accelerators: Accelerators, mode: AllocationMode) -> AcceleratorPods:
    return accelerators.acquire(in_mode(accelerators, mode, 1))


@given(
    parsers.parse("an accelerator for one ordinary pod, requested through {mode}"),
    converters={"mode": AllocationMode},
    target_fixture="accelerator_pods",
)
def an_accelerator_for_a_holder(accelerators: Accelerators, mode: AllocationMode) -> AcceleratorPods:
    return SharedHolder.acquire(accelerators, in_mode(accelerators, mode, 1))


@given(
    parsers.parse("all of a node's free accelerators that are requested through {mode}"),
    converters={"mode": AllocationMode},
    target_fixture="accelerator_pods",
)
def all_free_accelerators(accelerators: Accelerators, mode: AllocationMode) -> AcceleratorPods:
    return SharedFill.acquire(accelerators, in_mode(accelerators, mode, None), mode)


@when("a pod requests one accelerator", target_fixture="accelerator_pod")
def request_one(accelerator_pods: AcceleratorPods) -> AcceleratorPod:
    return accelerator_pods.start("one-device")


@then("it can open exactly one accelerator, and that accelerator works")
def opens_its_own(accelerator_pods: AcceleratorPods, accelerator_pod: AcceleratorPod) -> None:
    accelerator_pods.require_exact_access(accelerator_pod)


def _other_pools(
    accelerators: Accelerators, tested: NodeDevices, is_suitable: Callable[[NodeDevices], bool], free: int
) -> list[NodeDevices]:
    """Return a pool of each other type of accelerator, and one of each other sampled node."""
    kinds = accelerators.other_kinds(tested, lambda pool: is_suitable(pool) and pool.free >= free)
    nodes = other_nodes.sampled(accelerators, tested, is_suitable, free)
    return kinds + [pool for pool in nodes if pool not in kinds]


@then("the same is true on each other sampled node, and for every other type of accelerator")
def other_kinds_open_their_own(accelerators: Accelerators, accelerator_pods: AcceleratorPods) -> None:
    others = _other_pools(accelerators, accelerator_pods.pool, bool, 1)
    other_nodes.check_each_holder(accelerators, others, lambda pods, name: pods.require_exact_access(pods.start(name)))


@given(
    "nodes whose accelerators are advertised by both a device plugin and a DRA driver", target_fixture="doubly_offered"
)
def offered_in_both_modes(accelerators: Accelerators) -> list[list[NodeDevices]]:
    found = accelerators.offered_in_both_modes()
    if not found:
        accelerators.every_pool()  # raises Inconclusive if the cluster has no accelerator at all
        raise Skip("no node has both a device plugin and a DRA driver for its accelerators")
    # First take the nodes whose device count label is too low for the two modes to have separate devices.
    # Then take the other nodes that have free devices in every pool.
    suspects = [pools for pools in found if any(pool.overlaps for pool in pools if pool.mode is AllocationMode.PLUGIN)]
    others = [pools for pools in found if pools not in suspects and all(pool.free for pool in pools)]
    sample = (suspects + others)[: accelerators.run.config.probe.max_nodes] or found[:1]
    accelerators.probes.workspace.observe(
        f"testing {len(sample)} of the {len(found)} nodes that have both a device plugin and a DRA driver"
    )
    return sample


@then("no device is allocated twice when pods request all of a node's devices both ways at once")
def none_in_common(accelerators: Accelerators, doubly_offered: list[list[NodeDevices]]) -> None:
    numbers = count()
    for leased in accelerators.lease_each_node(doubly_offered):
        BothModes(leased, numbers).require_distinct()
    for pool in chain.from_iterable(doubly_offered):
        if not pool.free or (pool.free < pool.total and pool.overlaps):
            raise Inconclusive(
                f"other workloads use devices of {pool}, so the suite could not check whether the device plugin "
                "and the DRA driver both allocate those devices. Free them and run again"
            )


@when("one of three containers in a pod requests an accelerator", target_fixture="accelerator_pod")
def one_of_three(accelerator_pods: AcceleratorPods) -> AcceleratorPod:
    return accelerator_pods.start("three", beside=NEIGHBOURS)


@then("that container can open the accelerator")
def container_opens_it(accelerator_pods: AcceleratorPods, accelerator_pod: AcceleratorPod) -> None:
    accelerator_pods.require_working(accelerator_pod)


@then("the other two containers cannot open any accelerator")
def neighbours_get_nothing(accelerator_pods: AcceleratorPods, accelerator_pod: AcceleratorPod) -> None:
    for container in NEIGHBOURS:
        accelerator_pods.device_access(accelerator_pod, container).require_nothing(
            accelerator_pods.pool.accelerator.remedies.unrequested
        )


@then("the same is true of such a pod on each other sampled node")
def neighbours_get_nothing_elsewhere(accelerators: Accelerators, accelerator_pods: AcceleratorPods) -> None:
    def check(pods: AcceleratorPods, name: str) -> None:
        pod = pods.start(name, beside=NEIGHBOURS)
        pods.require_working(pod)
        neighbours_get_nothing(pods, pod)

    other_nodes.check_each(accelerators, other_nodes.sampled(accelerators, accelerator_pods.pool), check)


@then("an init container and a sidecar cannot open the accelerator of their pod's main container")
def nothing_beside_holder(accelerator_pods: AcceleratorPods) -> None:
    init_containers.require_nothing_beside_holder(accelerator_pods, "main-has-device")


@then("a main container cannot open the accelerator of its pod's init container")
def nothing_after_init(accelerator_pods: AcceleratorPods) -> None:
    init_containers.require_no_leak_from_init(accelerator_pods, "init-has-device")


@then("on each sampled node, an init container and a sidecar get nothing in a pod that requests nothing")
def nothing_in_init_containers(accelerators: Accelerators, accelerator_pods: AcceleratorPods) -> None:
    other_nodes.free_devices(accelerators)
    pools = accelerators.sample_nodes(accelerator_pods.pool)
    init_containers.require_nothing_without_request(accelerators.probes, pools)


@when(
    "a pod with the accelerator, and on each sampled node a pod with none, run for a while and are restarted",
    target_fixture="watched",
)
def run_and_restart(accelerators: Accelerators, accelerator_pods: AcceleratorPods) -> WatchedPods:
    return WatchedPods.start(accelerator_pods, accelerators.sample_nodes(accelerator_pods.pool))


@then("the first can open the same accelerator throughout, and the others never open any")
def access_is_unchanged(watched: WatchedPods) -> None:
    watched.require_unchanged()


@then("a pod that takes the first one's name, and requests no accelerator, cannot open any")
def successor_gets_nothing(watched: WatchedPods) -> None:
    # The device stays leased and idle meanwhile: its next allocation could clear a grant that was left behind.
    watched.require_nothing_for_successor()


def _has_fixed_devices(pool: NodeDevices) -> bool:
    """Return whether the pool has at least two devices, which exist beforehand and are not shared."""
    return pool.total > 1 and not pool.shared and Form.ON_DEMAND_PARTITION not in pool.forms


@given(
    parsers.parse("two free accelerators on a node that are requested through {mode}"),
    converters={"mode": AllocationMode},
    target_fixture="accelerator_pods",
)
def two_free_accelerators(accelerators: Accelerators, mode: AllocationMode) -> AcceleratorPods:
    pools = accelerators.inventory(mode).pools
    if pools and not any(map(_has_fixed_devices, pools)):
        raise Skip(f"this scenario needs two unshared {mode} accelerators on one node, and no node has them")
    return accelerators.acquire(in_mode(accelerators, mode, 2, _has_fixed_devices))


@then("a pod that requests both can open exactly two, there and on each other sampled node")
def opens_exactly_two(accelerators: Accelerators, accelerator_pods: AcceleratorPods) -> None:
    tested = []

    def check(pods: AcceleratorPods, name: str) -> None:
        pod = pods.start(name, 2)
        try:
            access = pods.device_access(pod)
        except Violation as error:  # a plugin may refuse a count that its topology forbids, which grants nothing
            pods.workspace.journal.add_finding(f"a pod that requests two of {pods.pool} was not tested: {error}")
            return
        if len(access.identities()) < 2:
            duplicates.rule_out_sharing(pods.pool, f"a pod that requests two accelerators got only one: {access}")
        tested.append(pods.require_exact_access(pod))

    check(accelerator_pods, "two-devices")
    pools = other_nodes.sampled(accelerators, accelerator_pods.pool, _has_fixed_devices, 2)
    other_nodes.check_each(accelerators, pools, check, 2)
    if not tested:
        raise Skip("no node starts a pod that requests two accelerators")


@given("there are at least two, and they are not declared as shared")
def several_unshared(accelerator_pods: AcceleratorPods) -> None:
    if accelerator_pods.pool.shared:
        raise Skip(f"{accelerator_pods.pool} is declared as shared, so pods may have the same device")
    if accelerator_pods.pool.total < 2:
        raise Skip(f"this scenario needs two accelerators on one node, and {accelerator_pods.pool} has only one")
    if accelerator_pods.pool.free < 2:
        raise Inconclusive(
            f"only one device of {accelerator_pods.pool} is free, and the scenario needs two. "
            "Other workloads use the rest; free one more"
        )


@then("no two pods have the same device on any other sampled node, or of any other type of accelerator")
def other_kinds_are_distinct(accelerators: Accelerators, accelerator_pods: AcceleratorPods) -> None:
    def check(pods: AcceleratorPods, name: str) -> None:
        all_distinct(pods, [(pod, pods.require_working(pod)) for pod in pods.fill(name)])

    others = _other_pools(accelerators, accelerator_pods.pool, _has_fixed_devices, 2)
    other_nodes.check_each(accelerators, others, check, None)
