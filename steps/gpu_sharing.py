from collections import Counter
from collections.abc import Callable

from pytest_bdd import given, then, when

from aiconform.checks.accelerators import sharing
from aiconform.errors import Inconclusive, ObservedViolation, Skip, SkipWithFinding
from aiconform.inventory.pools import NodeDevices
from aiconform.kube import dra
from aiconform.probes.accelerator_pods import MAX_PODS_TO_FILL, AcceleratorPod, AcceleratorPods, PodsWithAccess
from aiconform.runner.leases import Accelerators
from aiconform.runner.needs import AllOfOne


def _offered(accelerators: Accelerators, is_wanted: Callable[[NodeDevices], bool], what: str) -> list[NodeDevices]:
    if not (found := list(filter(is_wanted, sharing.strategies(accelerators.inventories())))):
        raise Skip(f"the cluster shares accelerators in another way than by {what}")
    return found


def _is_shared(pool: NodeDevices) -> bool:
    return pool.shared and not pool.backed_by_dra  # only a claim can ask for a share of a DRA device


@given("all of a node's free fixed partitions", target_fixture="holders")
def fixed_partitions(accelerators: Accelerators) -> AcceleratorPods:
    return accelerators.acquire(AllOfOne(_offered(accelerators, sharing.is_fixed, "fixed partitions")))


@given("partitions that are made on demand")
def on_demand(accelerators: Accelerators) -> None:
    _offered(accelerators, sharing.is_on_demand, "partitions that are made on demand")


@given("all of a node's free shares of an accelerator", target_fixture="holders")
def shares(accelerators: Accelerators) -> AcceleratorPods:
    return accelerators.acquire(AllOfOne(_offered(accelerators, _is_shared, "time-slicing or the like")))


@given("there are few enough shares to take them all")
def few_enough(holders: AcceleratorPods) -> None:
    if holders.pool.dra_version or holders.pool.free > MAX_PODS_TO_FILL:
        raise SkipWithFinding(f"{holders.pool} can be shared by more pods than the suite starts")


@when("pods each ask for a share of their own", target_fixture="held")
def each_a_share(holders: AcceleratorPods) -> PodsWithAccess:
    pool = holders.pool
    count, selector = min(pool.free, MAX_PODS_TO_FILL), None
    if shareable := next((device for device in pool.devices if device.shareable), None):
        count, selector = 2, dra.all_of(shareable.driver, shareable.attributes)
    started = [holders.start(f"sharer-{number}", selector=selector) for number in range(count)]
    if shareable and any(
        holders.wait_unschedulable(holder, hold=holders.workspace.timeouts.grace) for holder in started
    ):
        raise Inconclusive(
            f"two claims for {pool.small_share or 'the default share'} do not both fit on {shareable.key}"
        )
    return [(holder, holders.device_access(holder)) for holder in started]


@then("two of them run on the same device at once")
def two_on_one(holders: AcceleratorPods, held: PodsWithAccess) -> None:
    identity, pods = Counter(name for _, access in held for name in access.identities()).most_common(1)[0]
    holders.probes.require_running(*(holder.pod for holder, _ in held))
    sharer = next(access for _, access in held if identity in access.identities())
    holders.workspace.observe(f"{pods} of {len(held)} pods run on {sharer.display([identity])}")
    if pods == 1 and len(held) < holders.pool.total:
        raise Inconclusive(f"{len(held)} pods were too few to meet on one device of {holders.pool}. Free more shares")
    if pods == 1:
        raise ObservedViolation(
            f"{holders.pool} is declared as shared, but each of its {len(held)} shares is a device of its own"
        )


@then("it waits, since the advertised shares are taken")
def limit_holds(holders: AcceleratorPods, held: PodsWithAccess, waiter: AcceleratorPod) -> None:
    for _, access in held:
        access.identities()  # a share counts only if its pod got a device
    if not holders.wait_unschedulable(waiter, hold=holders.workspace.timeouts.quiet):
        holders.require_working(waiter)
        holders.probes.require_running(*(holder.pod for holder, _ in held))
        if len(held) < holders.pool.total:
            raise Inconclusive(
                f"more of {holders.pool} came free during the scenario; run again when the node is quiet"
            )
        raise ObservedViolation(
            f"{holders.pool} advertised {holders.pool.total} shares, and {len(held) + 1} pods hold one"
        )
