"""Steps of features/virtualized_accelerator.feature."""

from pytest_bdd import given, then

from aiconform.checks.accelerators import sharing
from aiconform.checks.security import unauthorized_access
from aiconform.errors import Inconclusive
from aiconform.probes.accelerator_pods import AcceleratorPods
from aiconform.runner.leases import Accelerators
from aiconform.runner.needs import AllOfOne


@given("all of a node's free virtual accelerators", target_fixture="accelerator_pods")
def virtual_accelerators(accelerators: Accelerators) -> AcceleratorPods:
    unshared = [pool for pool in sharing.virtual(accelerators.inventories()) if not pool.shared]
    if not unshared:
        raise Inconclusive("every virtual accelerator is also time-shared, so isolation between pods cannot be tested")
    return accelerators.acquire(AllOfOne(unshared))


@then("a pod on that node that requests no accelerator cannot open any")
def pod_without_a_request_gets_none(accelerator_pods: AcceleratorPods) -> None:
    pod = unauthorized_access.BypassPod(
        accelerator_pods.probes, accelerator_pods.pool, unauthorized_access.PLAIN, "unauthorized"
    )
    unauthorized_access.require_nothing([pod.start()])
