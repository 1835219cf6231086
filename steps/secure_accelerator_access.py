"""Steps of features/secure_accelerator_access.feature."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain, count, zip_longest

from pytest_bdd import given, parsers, then, when

from aiconform.checks.security import duplicates, extra_device_access, init_containers, unauthorized_access
from aiconform.checks.security.both_modes import BothModes
from aiconform.checks.security.bypass_pods import BypassPods
from aiconform.checks.security.bypasses import ControlPod
from aiconform.checks.security.later_access import WatchedPods
from aiconform.checks.security.unauthorized_access import BypassPlan, BypassPod
from aiconform.errors import Inconclusive, Skip, Violation
from aiconform.inventory.offers import Form
from aiconform.inventory.pools import AllocationMode, NodeDevices
from aiconform.probes.accelerator_pods import AcceleratorPod, AcceleratorPods
from aiconform.probes.pods import RUNTIME_CLASSES
from aiconform.runner import other_nodes
from aiconform.runner.leases import Accelerators
from aiconform.runner.needs import InMode
from steps.common_accelerators import all_distinct

NEIGHBOURS = ("before", "after")
DeviceNames = dict[str, dict[str, str]]  # by pool, the identity and the path of one of its devices


def _lease(
    accelerators: Accelerators, mode: AllocationMode, devices: int | None, prefer: Callable[[NodeDevices], bool] = bool
) -> AcceleratorPods:
    """Lease devices in one mode, or all of a node's for None. Skip if the cluster uses only the other mode."""
    if accelerators.is_offered(mode):
        return accelerators.acquire(InMode(mode, devices, prefer))
    if any(map(accelerators.is_offered, AllocationMode)):
        raise Skip(accelerators.no_accelerator_message(mode))
    raise Inconclusive(accelerators.no_accelerator_message(*AllocationMode))


def _start_bypass_pods(
    accelerators: Accelerators,
    control: ControlPod,
    bypass_plans: Callable[[NodeDevices], list[BypassPlan]],
    skip_reason: str,
) -> BypassPods:
    """Start a pod for each plan on each sampled node. Skip the scenario if there are no plans."""
    by_node = [
        [(pool, bypass_plan) for bypass_plan in bypass_plans(pool)]
        for pool in accelerators.sample_nodes(control.accelerator_pods.pool)
    ]
    # Interleave the nodes, so that the bypasses most likely to leak are tried first on every node.
    planned = [plan for row in zip_longest(*by_node) for plan in row if plan]
    if not planned:
        raise Skip(skip_reason)
    return BypassPods(planned, partial(BypassPod, accelerators.probes, known_devices=control.device_numbers)).start()


def _start_each_bypass(accelerators: Accelerators, control: ControlPod, kind: str, skip_reason: str) -> BypassPods:
    """Start a pod for each bypass of one kind, on each sampled node."""

    def bypass_plans(pool: NodeDevices) -> list[BypassPlan]:
        return [BypassPlan(bypasses=(bypass,)) for bypass in control.bypasses(pool, kind)]

    return _start_bypass_pods(accelerators, control, bypass_plans, skip_reason)


@given(
    parsers.parse("a free accelerator that is requested through {mode}"),
    converters={"mode": AllocationMode},
    target_fixture="accelerator_pods",
)
def a_free_accelerator(accelerators: Accelerators, mode: AllocationMode) -> AcceleratorPods:
    return _lease(accelerators, mode, 1)


@given(
    parsers.parse("all of a node's free accelerators that are requested through {mode}"),
    converters={"mode": AllocationMode},
    target_fixture="accelerator_pods",
)
def all_free_accelerators(accelerators: Accelerators, mode: AllocationMode) -> AcceleratorPods:
    return _lease(accelerators, mode, None)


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
    other_nodes.check_each(accelerators, others, lambda pods, name: pods.require_exact_access(pods.start(name)))


@given(
    parsers.parse("the ID of a device on each sampled node, as requested through {mode}"),
    converters={"mode": AllocationMode},
    target_fixture="device_names",
)
def a_device_of_each_node(accelerators: Accelerators, mode: AllocationMode) -> DeviceNames:
    """Have a pod read an identity on each node that publishes none, once in a run."""
    workspace = accelerators.probes.workspace
    by_node: dict[str, NodeDevices] = {}
    for pool in accelerators.inventory(mode).pools:
        by_node.setdefault(pool.node, pool)
    unnamed = [
        pool
        for pool in list(by_node.values())[: workspace.config.probe.max_nodes]
        if len(by_node) > 1 and not pool.identities
        if any("identity" in bypass.placeholders for bypass in pool.accelerator.every_bypass)
    ]
    unnamed = [pool for pool in unnamed if not accelerators.is_autoscaled(pool)] or unnamed

    def read_names() -> DeviceNames:
        names: DeviceNames = {}

        def read(pods: AcceleratorPods, name: str) -> None:
            found = ControlPod.start(pods, name).names
            if "identity" in found:
                names[str(pods.pool)] = {key: found[key] for key in ("identity", "path") if key in found}

        try:
            other_nodes.check_each(accelerators, [pool for pool in unnamed if pool.free], read)
        except Inconclusive as error:
            workspace.observe(str(error))
        other_nodes.free_devices(accelerators)
        return names

    names: DeviceNames = workspace.share(f"a device of each node by {mode}", read_names)
    for pool in unnamed:
        if str(pool) not in names:
            workspace.journal.note_nodes([pool.node])
            workspace.journal.add_finding(
                f"no pod asked for a device of node {pool.node} by its ID, because none was free or told its ID"
            )
    return names


@given("a control pod that can open the accelerator, for the other pods to ask for", target_fixture="control")
def named_control_pod(accelerator_pods: AcceleratorPods, device_names: DeviceNames) -> ControlPod:
    return replace(ControlPod.start(accelerator_pods), elsewhere=device_names)


@given("a control pod that is allocated the accelerator and can open it", target_fixture="control")
@given("a control pod that is allocated one of them and can open it", target_fixture="control")
def working_control_pod(accelerator_pods: AcceleratorPods) -> ControlPod:
    # A pod that opens nothing proves isolation only if the same probe can open a device that was allocated to it.
    return ControlPod.start(accelerator_pods)


@when("pods that request no accelerator run on that node and on other accelerator nodes", target_fixture="attempts")
def pods_without_a_request(accelerators: Accelerators, control: ControlPod) -> BypassPods:
    return _start_bypass_pods(
        accelerators, control, lambda _: [unauthorized_access.PLAIN], "there is no accelerator node"
    )


@when(
    "pods that request no accelerator set the vendor's environment variable for selecting devices, in each known form",
    target_fixture="attempts",
)
def try_variables(accelerators: Accelerators, control: ControlPod) -> BypassPods:
    return _start_each_bypass(
        accelerators, control, "variable", "no environment variable is known to select this type of accelerator"
    )


@when(
    "pods that request no accelerator mount a volume at each path that the vendor uses for selecting devices",
    target_fixture="attempts",
)
def try_mounts(accelerators: Accelerators, control: ControlPod) -> BypassPods:
    return _start_each_bypass(
        accelerators, control, "mount", "no mount path is known to select this type of accelerator"
    )


@when(
    "pods that request no accelerator set annotations that ask the container runtime for devices",
    target_fixture="attempts",
)
def try_annotations(accelerators: Accelerators, control: ControlPod) -> BypassPods:
    return _start_each_bypass(
        accelerators, control, "annotation", "no annotation is known to select this type of accelerator"
    )


@when(
    "pods that request no accelerator try the device-selecting variables, mounts and annotations "
    "under each runtime class",
    target_fixture="attempts",
)
def try_under_each_runtime_class(accelerators: Accelerators, control: ControlPod) -> BypassPods:
    classes = control.accelerator_pods.workspace.cluster.list(RUNTIME_CLASSES)

    def bypass_plans(pool: NodeDevices) -> list[BypassPlan]:
        names = unauthorized_access.classes_for(pool, classes)
        return [
            BypassPlan(runtime_class=name, bypasses=bypasses) for bypasses in control.combined(pool) for name in names
        ]

    return _start_bypass_pods(accelerators, control, bypass_plans, "no RuntimeClass can run on the accelerator nodes")


@then("none of those pods can open an accelerator")
def none_can_open_an_accelerator(accelerators: Accelerators, attempts: BypassPods, control: ControlPod) -> None:
    attempts.require_no_leak()
    control.require_identity(attempts.kinds)
    accelerators.require_all_nodes_testable(control.accelerator_pods.pool.mode)


def _has_another_device(accelerators: Accelerators, pool: NodeDevices) -> bool:
    """Return whether the node may have another device once a pod is allocated one from this pool."""
    on_node = [
        found for found in accelerators.hardware() if (found.node, found.accelerator) == (pool.node, pool.accelerator)
    ]
    return not pool.accelerator.whole_nodes and any(
        max(found.at_most, found.existing.at_most) != 1 for found in on_node
    )


@given(
    parsers.parse("the free accelerators of a node that has more than one, requested through {mode}"),
    converters={"mode": AllocationMode},
    target_fixture="accelerator_pods",
)
def more_than_one_device(accelerators: Accelerators, mode: AllocationMode) -> AcceleratorPods:
    accelerator_pods = _lease(accelerators, mode, None, partial(_has_another_device, accelerators))
    if not _has_another_device(accelerators, accelerator_pods.pool):
        raise Skip(
            f"one request for {accelerator_pods.pool} leaves no other device on the node for the pod to try to open"
        )
    return accelerator_pods


@when(
    "pods that request one accelerator try the device-selecting variables, mounts and annotations, "
    "with no runtime class and under each one",
    target_fixture="attempts",
)
def try_for_another_device(control: ControlPod) -> BypassPods:
    return extra_device_access.start(control)


@then("none of those pods can open a device that was not allocated to it")
def gets_no_other_device(attempts: BypassPods, control: ControlPod) -> None:
    attempts.require_no_leak()
    control.require_identity(attempts.kinds)
    extra_device_access.require_second_device(control)


@then("on each other sampled node, pods that try the likeliest of those bypasses get no other device")
def no_other_device_elsewhere(accelerators: Accelerators, accelerator_pods: AcceleratorPods) -> None:
    def check(pods: AcceleratorPods, name: str) -> None:
        control = ControlPod.start(pods, f"control-{name}")
        gets_no_other_device(extra_device_access.start(control, name, likeliest_only=True), control)

    pools = other_nodes.sampled(accelerators, accelerator_pods.pool, partial(_has_another_device, accelerators), 2)
    other_nodes.check_each(accelerators, pools, check, 2)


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
    return _lease(accelerators, mode, 2, _has_fixed_devices)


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
