"""The steps of features/cluster_autoscaling.feature."""

from pytest_bdd import given, then, when

from aiconform.checks.scheduling import node_autoscaling
from aiconform.checks.scheduling.node_autoscaling import NodeGroup
from aiconform.errors import Inconclusive, Violation
from aiconform.probes.pods import Probes
from aiconform.runner.leases import Accelerators


@given("an accelerator node pool that the config allows to grow", target_fixture="group")
def a_pool(accelerators: Accelerators, probes: Probes) -> NodeGroup:
    settings = node_autoscaling.settings_of(probes.workspace.config, node_autoscaling.pools_hint(probes.workspace))
    if accelerators.first_node.is_missing():
        accelerators.afterwards.enter_context(accelerators.first_node.others_waiting())
        return NodeGroup(probes).start()
    if accelerators.first_node.has_failed():
        return NodeGroup(probes).start()
    # This counts the devices before the pool grows, which also keeps other scenarios off its new nodes.
    accelerators.lease_all(lambda pool: pool.node_labels.get(settings.label) == settings.pool)
    in_use = (pool.node for inventory in accelerators.inventories() for pool in inventory.with_fractions)
    return NodeGroup(probes, in_use).start()


@when("pods request the pool's accelerators until one cannot be scheduled")
def overfill(group: NodeGroup) -> None:
    group.overfill()


@then("a new node joins the pool, and the pending pod is scheduled on it")
def grows(group: NodeGroup, accelerators: Accelerators) -> None:
    try:
        group.require_growth()
    except (Inconclusive, Violation) as error:
        if accelerators.first_node.is_missing() and not group.has_scheduled_pod:
            accelerators.first_node.record_failure(error)  # or the next scenario would wait just as long again
        raise


@then("that pod can open its accelerator")
def opens(group: NodeGroup) -> None:
    group.require_device()


@when("the pods on the old nodes are deleted")
def free_old_nodes(group: NodeGroup, accelerators: Accelerators) -> None:
    group.free_old_nodes()
    if not accelerators.first_node.is_missing():
        accelerators.release()


@then("the new node stays while its pod uses it")
def stays(group: NodeGroup) -> None:
    group.require_node_kept()


@when("that pod is deleted, and no other scenario needs the new node")
def empty(group: NodeGroup, accelerators: Accelerators) -> None:
    if not accelerators.first_node.is_missing() or not accelerators.run.broker.runs_others_meanwhile:
        group.empty()
        return
    accelerators.first_node.record_ready(group.hand_over_new_node())
    accelerators.release()
    accelerators.wait_for_other_scenarios(group.watch_nodes)
    group.take_back_new_node()


@then("the pool shrinks to its original size")
def shrinks(group: NodeGroup, accelerators: Accelerators) -> None:
    with accelerators.run.broker.idle():
        group.require_shrinking()


@then("the pool did not add many more nodes than the pods needed")
def no_excess(group: NodeGroup) -> None:
    group.require_no_excess()


@then("no other accelerator node pool has grown")
def others_stay(group: NodeGroup) -> None:
    group.require_no_other_growth()
