"""Steps that fill a node, shared by secure_accelerator_access, gpu_sharing and virtualized_accelerator.

The fixtures are `accelerator_pods`, which starts pods on the leased devices; `running_pods`, with what each opened;
and `pending_pod`, the one pod more than the node has devices for.
"""

from pytest_bdd import then, when

from aiconform.checks.accelerators import sharing
from aiconform.checks.security import duplicates
from aiconform.errors import Inconclusive, Skip, SkipWithFinding, require
from aiconform.inventory.offers import Form
from aiconform.probes.accelerator_pods import MAX_PODS_TO_FILL, AcceleratorPod, AcceleratorPods, PodsWithAccess


@when("all of them are allocated to running pods at once", target_fixture="running_pods")
def allocate_all(accelerator_pods: AcceleratorPods) -> PodsWithAccess:
    pool = accelerator_pods.pool
    if pool.shared and (pool.dra_version or pool.free > MAX_PODS_TO_FILL):
        raise Skip(f"{pool} has too many shared slots for the suite to occupy them all")
    if Form.ON_DEMAND_PARTITION in pool.forms:
        raise SkipWithFinding(
            f"partitions of {pool} are created on demand, so there is no fixed number of them to allocate. "
            "The dra_partitionable_devices requirement tests their limit"
        )
    return [(pod, accelerator_pods.require_working(pod)) for pod in accelerator_pods.fill()]


@then("no two of those pods have the same device")
def all_distinct(accelerator_pods: AcceleratorPods, running_pods: PodsWithAccess) -> None:
    accelerator_pods.probes.require_running(*(running.pod for running, _ in running_pods))
    duplicates.require_distinct(accelerator_pods.pool, [access for _, access in running_pods])


@when("one more pod requests an accelerator on that node", target_fixture="pending_pod")
def one_more(accelerator_pods: AcceleratorPods) -> AcceleratorPod:
    return accelerator_pods.start("one-too-many")


def _require_not_overcommitted(
    accelerator_pods: AcceleratorPods, running_pods: PodsWithAccess, extra: AcceleratorPod
) -> None:
    """Fail if the extra pod, which should not have been scheduled, opened a device that another pod is using."""
    access = accelerator_pods.require_working(extra)
    if not accelerator_pods.pool.shared:
        accelerator_pods.probes.require_running(*(running.pod for running, _ in running_pods))
        taken = {identity for _, other in running_pods for identity in access.in_common(other)}
        message = (
            f"one pod too many was started after every device of {accelerator_pods.pool} was allocated, "
            f"and it opened {access.display(taken)}, which another pod is using"
        )
        if (
            taken and accelerator_pods.pool.free < accelerator_pods.pool.total
        ):  # another workload may have freed a time-sliced slot
            duplicates.rule_out_sharing(accelerator_pods.pool, message)
        require(not taken, message, remedy="Make the driver advertise each device once, even while pods are Pending.")


@then("that pod stays unscheduled because no device is free")
def extra_waits(accelerator_pods: AcceleratorPods, running_pods: PodsWithAccess, pending_pod: AcceleratorPod) -> None:
    # A driver may advertise an allocated device again once it sees a Pending pod, so keep watching for a while.
    if not accelerator_pods.wait_unschedulable(pending_pod, hold=accelerator_pods.workspace.timeouts.quiet):
        _require_not_overcommitted(accelerator_pods, running_pods, pending_pod)
        raise Inconclusive(
            f"more devices of {accelerator_pods.pool} became free during the scenario, "
            "so a pod that should have stayed Pending "
            "was scheduled. Run again when no other workload is starting or stopping on the node"
        )
    accelerator_pods.confirm_refusal(running_pods[-1][0], pending_pod)


@when("one of the running pods is deleted")
def one_ends(accelerator_pods: AcceleratorPods, running_pods: PodsWithAccess, pending_pod: AcceleratorPod) -> None:
    accelerator_pods.release_to(running_pods[-1][0], pending_pod)


@then("the waiting pod starts and can open a device")
def pending_pod_opens_a_device(
    accelerator_pods: AcceleratorPods, running_pods: PodsWithAccess, pending_pod: AcceleratorPod
) -> None:
    access = accelerator_pods.require_working(pending_pod)
    others = [other for _, other in running_pods[:-1]]
    # The waiting pod may have been scheduled just before the deletion, onto a device that is still in use.
    # If the running pods already had a device in common, another scenario reports that.
    if not accelerator_pods.pool.shared and not duplicates.any_in_common([other for _, other in running_pods]):
        accelerator_pods.probes.require_running(*(running.pod for running, _ in running_pods[:-1]))
        duplicates.require_distinct(accelerator_pods.pool, [*others, access])


@when("each is allocated to a pod, which can open only what it was allocated", target_fixture="running_pods")
def each_opens_its_own(accelerator_pods: AcceleratorPods) -> PodsWithAccess:
    return fill_with_exact_access(accelerator_pods, "with-device")


def fill_with_exact_access(accelerator_pods: AcceleratorPods, name: str) -> PodsWithAccess:
    """Give every leased device to a pod. Each pod must open only its own, and that must be of the advertised kind."""
    started = accelerator_pods.fill(name)
    for pod in started:
        accelerator_pods.require_exact_access(pod)
    running_pods = [(pod, accelerator_pods.require_working(pod)) for pod in started]
    for _, access in running_pods:
        sharing.require_fraction(accelerator_pods.pool, access)
    return running_pods
