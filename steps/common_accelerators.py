"""Steps that fill a node, shared by secure_accelerator_access, gpu_sharing and virtualized_accelerator.

The fixtures are `holders`, which starts pods on the leased devices; `held`, the running pods and what each opened;
and `waiter`, the one pod more than the node has devices for.
"""

from pytest_bdd import then, when

from aiconform.checks.accelerators import sharing
from aiconform.checks.security import duplicates
from aiconform.errors import Inconclusive, Skip, SkipWithFinding, require
from aiconform.inventory.offers import Form
from aiconform.probes.accelerator_pods import MAX_PODS_TO_FILL, AcceleratorPod, AcceleratorPods, PodsWithAccess


@when("all of them are allocated to running pods at once", target_fixture="held")
def hold_all(holders: AcceleratorPods) -> PodsWithAccess:
    pool = holders.pool
    if pool.shared and (pool.dra_version or pool.free > MAX_PODS_TO_FILL):
        raise Skip(f"{pool} has too many shared slots for the suite to occupy them all")
    if Form.ON_DEMAND_PARTITION in pool.forms:
        raise SkipWithFinding(
            f"partitions of {pool} are created on demand, so there is no fixed number of them to allocate. "
            "The dra_partitionable_devices requirement tests their limit"
        )
    return [(pod, holders.require_working(pod)) for pod in holders.fill("with-device")]


@then("no two of those pods have the same device")
def all_distinct(holders: AcceleratorPods, held: PodsWithAccess) -> None:
    holders.probes.require_running(*(running.pod for running, _ in held))
    duplicates.require_distinct(holders.pool, [access for _, access in held])


@when("one more pod requests an accelerator on that node", target_fixture="waiter")
def one_more(holders: AcceleratorPods) -> AcceleratorPod:
    return holders.start("one-too-many")


def _require_not_overcommitted(holders: AcceleratorPods, held: PodsWithAccess, extra: AcceleratorPod) -> None:
    """Fail if the extra pod, which should not have been scheduled, opened a device that another pod is using."""
    access = holders.require_working(extra)
    if not holders.pool.shared:
        holders.probes.require_running(*(running.pod for running, _ in held))
        taken = access.identities() & {identity for _, other in held for identity in other.identities()}
        message = (
            f"one pod too many was started after every device of {holders.pool} was allocated, "
            f"and it opened {access.display(taken)}, which another pod is using"
        )
        if taken and holders.pool.free < holders.pool.total:  # another workload may have freed a time-sliced slot
            duplicates.rule_out_sharing(holders.pool, message)
        require(not taken, message, remedy="Make the driver advertise each device once, even while pods are Pending.")


@then("that pod stays unscheduled because no device is free")
def extra_waits(holders: AcceleratorPods, held: PodsWithAccess, waiter: AcceleratorPod) -> None:
    # A driver may advertise an allocated device again once it sees a Pending pod, so keep watching for a while.
    if not holders.wait_unschedulable(waiter, hold=holders.workspace.timeouts.quiet):
        _require_not_overcommitted(holders, held, waiter)
        raise Inconclusive(
            f"more devices of {holders.pool} became free during the scenario, "
            "so a pod that should have stayed Pending "
            "was scheduled. Run again when no other workload is starting or stopping on the node"
        )


@when("one of the running pods is deleted")
def one_ends(holders: AcceleratorPods, held: PodsWithAccess, waiter: AcceleratorPod) -> None:
    holders.release_to(held[-1][0], waiter)


@then("the waiting pod starts and can open a device")
def waiter_opens_a_device(holders: AcceleratorPods, held: PodsWithAccess, waiter: AcceleratorPod) -> None:
    access = holders.require_working(waiter)
    others = [other for _, other in held[:-1]]
    # The waiting pod may have been scheduled just before the deletion, onto a device that is still in use.
    # If the running pods already had a device in common, another scenario reports that.
    if not holders.pool.shared and not duplicates.any_in_common([other for _, other in held]):
        holders.probes.require_running(*(running.pod for running, _ in held[:-1]))
        duplicates.require_distinct(holders.pool, [*others, access])


@when("each is allocated to a pod, which can open only what it was allocated", target_fixture="held")
def each_opens_its_own(holders: AcceleratorPods) -> PodsWithAccess:
    started = holders.fill("with-device")
    for pod in started:
        holders.require_exact_access(pod)
    held = [(pod, holders.require_working(pod)) for pod in started]
    for _, access in held:
        sharing.require_fraction(holders.pool, access)
    return held
