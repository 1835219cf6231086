"""Steps of features/virtualized_accelerator.feature."""

from pytest_bdd import given, then

from aiconform.checks.accelerators import sharing
from aiconform.checks.security import unauthorized_access
from aiconform.errors import Inconclusive
from aiconform.probes.accelerator_pods import AcceleratorPods
from aiconform.runner.leases import Accelerators
from aiconform.runner.needs import AllOfOne


@given("all of a node's free virtual accelerators", target_fixture="holders")
def virtual_accelerators(accelerators: Accelerators) -> AcceleratorPods:
    unshared = [pool for pool in sharing.virtual(accelerators.inventories()) if not pool.shared]
    if not unshared:
        raise Inconclusive("every virtual accelerator is also time-shared, so isolation between pods cannot be tested")
    return accelerators.acquire(AllOfOne(unshared))


@then("a pod on that node that requests no accelerator cannot open any")
def bystander_gets_none(holders: AcceleratorPods) -> None:
    pod = unauthorized_access.BypassPod(holders.probes, holders.pool, unauthorized_access.PLAIN, "unauthorized")
    unauthorized_access.require_nothing([pod.start()])
