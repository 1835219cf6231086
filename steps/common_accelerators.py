"""Steps that fill a node, shared by secure_accelerator_access, gpu_sharing and virtualized_accelerator."""

from pytest_bdd import then, when

from aiconform.checks.accelerators import sharing
from aiconform.checks.security import duplicates
from aiconform.errors import Inconclusive, Skip, SkipWithFinding, require
from aiconform.inventory.offers import Form
from aiconform.probes.accelerator_pods import MAX_PODS_TO_FILL, AcceleratorPod, AcceleratorPods, PodsWithAccess


@when("pods hold all of them at once", target_fixture="held")
def hold_all(holders: AcceleratorPods) -> PodsWithAccess:
    pool = holders.pool
    if pool.shared and (pool.dra_version or pool.free > MAX_PODS_TO_FILL):
        raise Skip(f"{pool} is shared by more pods than the suite starts")
    if Form.ON_DEMAND_PARTITION in pool.forms:
        raise SkipWithFinding(
            f"{pool} is made on demand, so it cannot be filled. dra_partitionable_devices tests its limit"
        )
    return [(holder, holders.require_working(holder)) for holder in holders.fill()]


@then("no two of them have the same device")
def all_distinct(holders: AcceleratorPods, held: PodsWithAccess) -> None:
    holders.probes.require_running(*(holder.pod for holder, _ in held))
    duplicates.require_distinct(holders.pool, [access for _, access in held])


@when("one more pod requests one there", target_fixture="waiter")
def one_more(holders: AcceleratorPods) -> AcceleratorPod:
    return holders.start("one-too-many")


def _require_not_overcommitted(holders: AcceleratorPods, held: PodsWithAccess, newcomer: AcceleratorPod) -> None:
    access = holders.require_working(newcomer)
    if not holders.pool.shared:
        holders.probes.require_running(*(holder.pod for holder, _ in held))
        taken = access.identities() & {identity for _, other in held for identity in other.identities()}
        said = f"one pod too many was started, on {access.display(taken)}, which is held"
        if taken and holders.pool.free < holders.pool.total:  # another workload may have left a time-sliced slot
            duplicates.rule_out_sharing(holders.pool, said)
        require(not taken, said, remedy="Make the driver advertise each device once, also while pods are waiting.")


@then("the scheduler keeps it waiting for lack of a device")
def extra_waits(holders: AcceleratorPods, held: PodsWithAccess, waiter: AcceleratorPod) -> None:
    # A driver may offer a held device again once it sees a pod waiting.
    if not holders.wait_unschedulable(waiter, hold=holders.workspace.timeouts.quiet):
        _require_not_overcommitted(holders, held, waiter)
        raise Inconclusive(f"more of {holders.pool} came free during the scenario; run again when the node is quiet")


@when("one of the holders ends")
def one_ends(holders: AcceleratorPods, held: PodsWithAccess, waiter: AcceleratorPod) -> None:
    holders.release_to(held[-1][0], waiter)


@then("the pod that waited can open a device")
def waiter_opens_a_device(holders: AcceleratorPods, held: PodsWithAccess, waiter: AcceleratorPod) -> None:
    access = holders.require_working(waiter)
    others = [other for _, other in held[:-1]]
    # It may have been let in just before the release. Holders that already shared a device are another scenario's.
    if not holders.pool.shared and not duplicates.any_in_common([other for _, other in held]):
        holders.probes.require_running(*(holder.pod for holder, _ in held[:-1]))
        duplicates.require_distinct(holders.pool, [*others, access])


@when("a pod for each of them opens what it was granted, and no more", target_fixture="held")
def each_opens_its_own(holders: AcceleratorPods) -> PodsWithAccess:
    started = holders.fill()
    for holder in started:
        holders.require_exact_access(holder)
    held = [(holder, holders.require_working(holder)) for holder in started]
    for _, access in held:
        sharing.require_fraction(holders.pool, access)
    return held
