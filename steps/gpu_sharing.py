"""The steps of gpu_sharing.feature. It also uses those in common_accelerators.py and common_partitions.py."""

from collections import Counter
from collections.abc import Callable
from itertools import pairwise

from pytest_bdd import given, then, when

from aiconform.checks.accelerators import sharing
from aiconform.errors import Inconclusive, ObservedViolation, Skip, SkipWithFinding, require
from aiconform.inventory.pools import NodeDevices
from aiconform.kube import dra
from aiconform.kube.objects import flow_yaml
from aiconform.probes.accelerator_pods import MAX_PODS_TO_FILL, AcceleratorPod, AcceleratorPods, PodsWithAccess
from aiconform.runner import other_nodes
from aiconform.runner.leases import Accelerators
from aiconform.runner.needs import AllOfOne
from steps.common_accelerators import all_distinct, fill_with_exact_access


def _pools_or_skip(
    accelerators: Accelerators, is_wanted: Callable[[NodeDevices], bool], what: str
) -> list[NodeDevices]:
    """Return the pools that use one way of sharing, which `what` names. Skip if the cluster uses only others."""
    found = [pool for pool in sharing.strategies(accelerators.inventories()) if is_wanted(pool)]
    if not found:
        raise Skip(f"this scenario tests {what}, and the cluster shares its accelerators in another way")
    return found


def _is_shared(pool: NodeDevices) -> bool:
    return pool.shared and not pool.backed_by_dra  # only a claim can request a share of a DRA device


@given("all of a node's free fixed partitions", target_fixture="accelerator_pods")
def fixed_partitions(accelerators: Accelerators) -> AcceleratorPods:
    return accelerators.acquire(AllOfOne(_pools_or_skip(accelerators, sharing.is_fixed, "fixed partitions")))


@then("pods open only their own partitions on each other sampled node, and of each other size")
def other_partitions(accelerators: Accelerators, accelerator_pods: AcceleratorPods) -> None:
    def check(pods: AcceleratorPods, name: str) -> None:
        all_distinct(pods, fill_with_exact_access(pods, name))

    fixed = _pools_or_skip(accelerators, sharing.is_fixed, "fixed partitions")
    other_nodes.check_each(
        accelerators, other_nodes.with_other_kinds(accelerators, accelerator_pods.pool, fixed), check, None
    )


@given("the cluster creates partitions on demand")
def on_demand(accelerators: Accelerators) -> None:
    _pools_or_skip(accelerators, sharing.is_on_demand, "partitions that are created on demand")


@given("all the free shares of a node's shared accelerators", target_fixture="accelerator_pods")
def shares(accelerators: Accelerators) -> AcceleratorPods:
    return accelerators.acquire(AllOfOne(_pools_or_skip(accelerators, _is_shared, "time-slicing or similar sharing")))


@given("there are few enough shares for the test to start a pod for each")
def few_enough(accelerator_pods: AcceleratorPods) -> None:
    pool = accelerator_pods.pool
    if pool.dra_version or pool.free > MAX_PODS_TO_FILL:
        raise SkipWithFinding(
            f"the limit on sharing was not tested: {pool} can be shared by more pods than aiconform starts"
        )


@when("several pods each request one share", target_fixture="running_pods")
def each_a_share(accelerator_pods: AcceleratorPods) -> PodsWithAccess:
    return _start_sharers(accelerator_pods, "sharer", MAX_PODS_TO_FILL)


def _start_sharers(accelerator_pods: AcceleratorPods, name: str, most: int) -> PodsWithAccess:
    """Start pods that each request one share, and return what they can open."""
    pool = accelerator_pods.pool
    shareable = next((device for device in pool.devices if device.shareable), None)
    if shareable:  # DRA can put two claims on one chosen device
        count = 2
        selector = dra.all_of(shareable.driver, shareable.attributes)
    else:  # a device plugin chooses the device, so take as many shares as possible
        count = min(pool.free, most)
        selector = None
    started = [accelerator_pods.start(f"{name}-{number}", selector=selector) for number in range(count)]
    if shareable and any(
        accelerator_pods.wait_unschedulable(pod, hold=accelerator_pods.workspace.timeouts.grace) for pod in started
    ):
        raise Inconclusive(
            f"sharing was not tested: two ResourceClaims for {flow_yaml(pool.small_share or 'the default capacity')} "
            f"do not both fit on the device {shareable.key}"
        )
    return [(pod, accelerator_pods.device_access(pod)) for pod in started]


@then("at least two of the pods run on the same device at once")
def two_on_one(accelerator_pods: AcceleratorPods, running_pods: PodsWithAccess) -> None:
    for (_, one), (_, other) in pairwise(running_pods):
        one.in_common(other)  # raises if the profile's IDs do not tell devices apart
    pods_per_device = Counter(identity for _, access in running_pods for identity in access.identities())
    busiest, pod_count = pods_per_device.most_common(1)[0]
    accelerator_pods.probes.require_running(*(pod.pod for pod, _ in running_pods))
    access_to_busiest = next(access for _, access in running_pods if busiest in access.identities())
    accelerator_pods.workspace.observe(
        f"{pod_count} of {len(running_pods)} pods run on {access_to_busiest.display([busiest])}"
    )
    if pod_count == 1 and len(running_pods) < accelerator_pods.pool.total:
        raise Inconclusive(
            f"each of {len(running_pods)} pod(s) got a different device, but they took only some of the shares of "
            f"{accelerator_pods.pool}, so sharing was not shown. Free more shares"
        )
    if pod_count == 1:
        raise ObservedViolation(
            f"{accelerator_pods.pool} is declared as shared, by the cluster or the config, "
            "but no two pods got the same device: "
            f"each of the {len(running_pods)} pods that requested a share opened a separate device"
        )


@then("each can open only one device, and the shares are spread over all the devices that the node advertises")
def one_device_each(accelerator_pods: AcceleratorPods, running_pods: PodsWithAccess) -> None:
    pool = accelerator_pods.pool
    for _, access in running_pods:
        if len(access.identities()) > pool.unit:
            raise access.violation(
                f"a pod was allocated one share of {pool}, but can open {len(access.identities())} devices: {access}",
                pool.accelerator.remedies.unrequested,
            )
    used = {identity for _, access in running_pods for identity in access.identities()}
    if pool.hardware and not pool.dra_version and len(running_pods) == pool.total:
        require(
            len(used) >= pool.hardware.devices.at_least,
            f"{pool} has {pool.total} shares of {pool.hardware.devices.at_least} devices, but the pods that took "
            f"all the shares run on only {len(used)}, so a device has more pods than advertised",
            remedy="Make the device plugin give each share the device that it belongs to.",
        )


@then("pods share a device in the same way on each other sampled node")
def shared_on_other_nodes(accelerators: Accelerators, accelerator_pods: AcceleratorPods) -> None:
    def check(pods: AcceleratorPods, name: str) -> None:
        devices = pods.pool.hardware.devices.at_most if pods.pool.hardware else MAX_PODS_TO_FILL
        running = _start_sharers(pods, name, min(devices + 1, MAX_PODS_TO_FILL))  # enough that two must share
        one_device_each(pods, running)
        if len(running) > devices or pods.pool.free == pods.pool.total:
            two_on_one(pods, running)

    shared = _pools_or_skip(accelerators, _is_shared, "time-slicing or similar sharing")
    other_nodes.check_each(accelerators, other_nodes.choose(accelerators, accelerator_pods.pool, shared), check, None)


@then("that pod stays pending, because all the advertised shares are allocated")
def limit_holds(accelerator_pods: AcceleratorPods, running_pods: PodsWithAccess, pending_pod: AcceleratorPod) -> None:
    for _, access in running_pods:
        access.identities()  # raises unless the pod got a device, without which its share does not count
    if not accelerator_pods.wait_unschedulable(pending_pod, hold=accelerator_pods.workspace.timeouts.quiet):
        accelerator_pods.require_working(pending_pod)
        accelerator_pods.probes.require_running(*(pod.pod for pod, _ in running_pods))
        if len(running_pods) < accelerator_pods.pool.total:
            raise Inconclusive(
                f"more devices of {accelerator_pods.pool} became free during the scenario, "
                "probably because another workload ended. "
                "Run again when the node is idle"
            )
        raise ObservedViolation(
            f"{accelerator_pods.pool} is overcommitted: it advertises {accelerator_pods.pool.total} shares, "
            f"but {len(running_pods) + 1} pods are running with one each"
        )
    accelerator_pods.confirm_refusal(running_pods[-1][0], pending_pod)
