"""Steps of features/virtualized_accelerator.feature."""

from pytest_bdd import given, then

from aiconform.checks.accelerators import sharing
from aiconform.checks.security import unauthorized_access
from aiconform.errors import Inconclusive
from aiconform.probes.accelerator_pods import AcceleratorPods
from aiconform.runner import other_nodes
from aiconform.runner.leases import Accelerators
from aiconform.runner.needs import AllOfOne
from steps.common_accelerators import all_distinct, fill_with_exact_access


@given("all of a node's free virtual accelerators", target_fixture="accelerator_pods")
def virtual_accelerators(accelerators: Accelerators) -> AcceleratorPods:
    unshared = [pool for pool in sharing.virtual(accelerators.inventories()) if not pool.shared]
    if not unshared:
        raise Inconclusive("every virtual accelerator is also time-shared, so isolation between pods cannot be tested")
    return accelerators.acquire(AllOfOne(unshared))


@then("a pod on that node that requests no accelerator cannot open any")
def pod_without_a_request_gets_none(accelerator_pods: AcceleratorPods) -> None:
    _require_nothing_without_request(accelerator_pods, "unauthorized")


def _require_nothing_without_request(pods: AcceleratorPods, name: str) -> None:
    pod = unauthorized_access.BypassPod(pods.probes, pods.pool, unauthorized_access.PLAIN, name)
    unauthorized_access.require_nothing([pod.start()])


@then("all of that is true on each other sampled node with virtual accelerators")
def isolated_on_other_nodes(accelerators: Accelerators, accelerator_pods: AcceleratorPods) -> None:
    def check(pods: AcceleratorPods, name: str) -> None:
        all_distinct(pods, fill_with_exact_access(pods, name))
        _require_nothing_without_request(pods, f"unauthorized-{name}")

    unshared = [pool for pool in sharing.virtual(accelerators.inventories()) if not pool.shared]
    pools = other_nodes.with_other_kinds(accelerators, accelerator_pods.pool, unshared)
    other_nodes.check_each(accelerators, pools, check, None)
