"""The steps of features/cluster_autoscaling.feature."""

from pytest_bdd import given, then, when

from aiconform.checks.scheduling import node_autoscaling
from aiconform.checks.scheduling.node_autoscaling import NodeGroup
from aiconform.probes.pods import Probes
from aiconform.runner.leases import Accelerators


@given("an accelerator node pool that the config allows to grow", target_fixture="group")
def a_pool(accelerators: Accelerators, probes: Probes) -> NodeGroup:
    settings = node_autoscaling.settings_of(probes.workspace.config, node_autoscaling.pools_hint(probes.workspace))
    # This counts the devices before the pool grows, which also keeps other scenarios off its new nodes.
    accelerators.lease_all(lambda pool: pool.node_labels.get(settings.label) == settings.pool)
    in_use = (pool.node for inventory in accelerators.inventories() for pool in inventory.with_fractions)
    return NodeGroup(probes, in_use).start()


@when("pods request the pool's accelerators until one cannot be scheduled")
def overfill(group: NodeGroup) -> None:
    group.overfill()


@then("a new node joins the pool, and the pending pod is scheduled on it")
def grows(group: NodeGroup) -> None:
    group.require_growth()


@then("that pod can open its accelerator")
def opens(group: NodeGroup) -> None:
    group.require_device()


@then("the node stays while that pod uses it")
def stays(group: NodeGroup) -> None:
    group.require_node_kept()


@when("those pods are deleted")
def empty(group: NodeGroup) -> None:
    group.empty()


@then("the pool shrinks to its original size")
def shrinks(group: NodeGroup) -> None:
    group.require_shrinking()


@then("the pool did not add many more nodes than the pods needed")
def no_excess(group: NodeGroup) -> None:
    group.require_no_excess()


@then("no other accelerator node pool has grown")
def others_stay(group: NodeGroup) -> None:
    group.require_no_other_growth()
