from pytest_bdd import given, then

from aiconform.errors import Inconclusive
from aiconform.providers import bystanders, sharing
from aiconform.providers.holders import Holders
from fixtures.accelerators import Accelerators


@given("all of a node's free virtual accelerators", target_fixture="holders")
def virtual_accelerators(accelerators: Accelerators) -> Holders:
    if not (unshared := [pool for pool in sharing.virtual(accelerators.inventories()) if not pool.shared]):
        raise Inconclusive("every virtual accelerator is also time-shared, so its isolation cannot be shown")
    return accelerators.lease_whole(unshared)


@then("a pod there that asks for none can open none")
def bystander_gets_none(holders: Holders) -> None:
    bystanders.require_nothing(
        [bystanders.Attempt(holders.probes, holders.pool, bystanders.PLAIN, "bystander").start()]
    )
