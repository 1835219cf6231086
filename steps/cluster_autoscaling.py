from pytest_bdd import given, then, when

from aiconform.checks.scheduling import node_autoscaling
from aiconform.checks.scheduling.node_autoscaling import NodeGroup
from aiconform.probes.pods import Probes
from aiconform.runner.leases import Accelerators


@given("a node pool that the suite may grow", target_fixture="group")
def a_pool(accelerators: Accelerators, probes: Probes) -> NodeGroup:
    settings = node_autoscaling.settings_of(probes.workspace.config, node_autoscaling.pools_hint(probes.workspace))
    # Counting the devices now also keeps other scenarios off the nodes that the pool gains.
    accelerators.lease_all(lambda pool: pool.node_labels.get(settings.label) == settings.pool)
    in_use = (pool.node for inventory in accelerators.inventories() for pool in inventory.with_fractions)
    return NodeGroup(probes, in_use).start()


@when("pods ask for its accelerator type until one has to wait")
def overfill(group: NodeGroup) -> None:
    group.overfill()


@then("a new node of that pool takes the pod")
def grows(group: NodeGroup) -> None:
    group.require_growth()


@then("the pod opens an accelerator there")
def opens(group: NodeGroup) -> None:
    group.require_device()


@when("those pods end")
def empty(group: NodeGroup) -> None:
    group.empty()


@then("the pool shrinks to its size before")
def shrinks(group: NodeGroup) -> None:
    group.require_shrinking()


@then("no other accelerator pool grew")
def others_stay(group: NodeGroup) -> None:
    group.require_no_other_growth()
