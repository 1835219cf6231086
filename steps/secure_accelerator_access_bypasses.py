"""Steps of features/secure_accelerator_access.feature in which pods try for devices that they did not request."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import zip_longest

from pytest_bdd import given, parsers, then, when

from aiconform.checks.security import extra_device_access, unauthorized_access
from aiconform.checks.security.bypass_pods import BypassPods
from aiconform.checks.security.bypasses import ControlPod, remember_names, remembered_names
from aiconform.checks.security.unauthorized_access import BypassPlan, BypassPod
from aiconform.errors import Inconclusive, Skip
from aiconform.inventory.pools import AllocationMode, NodeDevices
from aiconform.probes.accelerator_pods import AcceleratorPods
from aiconform.probes.pods import RUNTIME_CLASSES
from aiconform.runner import other_nodes
from aiconform.runner.leases import Accelerators
from aiconform.runner.shared_pods import SharedHolder
from steps.secure_accelerator_access import in_mode

DeviceNames = dict[str, dict[str, str]]  # by pool, the identity and the path of one of its devices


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


def _device_of(accelerators: Accelerators, pool: NodeDevices) -> dict[str, str] | None:
    """Return the names of one of a pool's devices. A pod reads them, unless a control pod of this run already has."""
    workspace = accelerators.probes.workspace
    if pool.free and remembered_names(workspace, pool) is None:
        try:
            pods = SharedHolder.acquire(accelerators, other_nodes.InPool(pool, 1))
            if remembered_names(workspace, pool) is None:  # one may have done so meanwhile
                ControlPod.start(pods)
        except Inconclusive as error:
            workspace.observe(str(error))
        remember_names(workspace, pool, {})  # so that no other scenario tries again
        accelerators.release()
    return remembered_names(workspace, pool)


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

    names: DeviceNames = {}
    for pool in unnamed:
        if found := _device_of(accelerators, pool):
            names[str(pool)] = found
            workspace.observe(f"a pod of this run that was allocated {pool} read the ID {found['identity']}")
        else:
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
    accelerators.probes.require_running(control.accelerator_pod.pod)
    control.require_identity(attempts.kinds)
    accelerators.require_all_nodes_testable(control.accelerator_pods.pool.mode)
    accelerators.release()  # the pods that are left have no device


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
    need = in_mode(accelerators, mode, None, partial(_has_another_device, accelerators))
    pool = need.candidates(accelerators.inventory).pools[-1]  # if any has another device, they all have
    if not _has_another_device(accelerators, pool):
        raise Skip(f"one request for {pool} leaves no other device on the node for the pod to try to open")
    return accelerators.acquire(need)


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
    devices = extra_device_access.devices_for_likeliest(accelerator_pods.workspace)
    other_nodes.check_each(accelerators, pools, check, devices)
