"""Chooses and leases two nodes with the same kind of accelerator, for a workload that spans nodes."""

from collections import defaultdict

from aiconform.errors import Skip, SkipWithFinding
from aiconform.inventory.pools import NodeDevices
from aiconform.probes.accelerator_pods import AcceleratorPods
from aiconform.runner.leases import Accelerators
from aiconform.runner.other_nodes import InPool


def _kind(pool: NodeDevices) -> tuple[object, ...]:
    """Return what two pools must have in common for one pod template to fit both."""
    selected = [pool.node_labels.get(key) for key in pool.accelerator.selector_labels]
    return pool.mode, pool.request, pool.match, pool.unit, *selected


def choose(accelerators: Accelerators) -> tuple[NodeDevices, NodeDevices]:
    """Return a free pool on each of two nodes. The second is the better one to fill."""
    could_preempt = accelerators.probes.nodes_to_avoid()

    def drawbacks(pool: NodeDevices) -> tuple[bool, ...]:
        return pool.node in could_preempt, accelerators.is_autoscaled(pool), pool.shared, pool.free < pool.total

    by_kind: dict[tuple[object, ...], dict[str, NodeDevices]] = defaultdict(dict)
    for pool in accelerators.every_pool():
        by_kind[_kind(pool)].setdefault(pool.node, pool)
    kinds = [list(by_node.values()) for by_node in by_kind.values() if len(by_node) > 1]
    if not kinds:
        raise Skip("this scenario needs two usable nodes with the same kind of accelerator, and the suite found one")
    # Small leases take nodes from the front and whole-node leases from the back, as in the other scenarios.
    free = [sorted((pool for pool in reversed(pools) if pool.free), key=drawbacks) for pools in kinds]
    pairs = [(pools[1], pools[0]) for pools in free if len(pools) > 1]
    if not pairs:
        raise SkipWithFinding(
            f"not tested: this scenario needs a free {kinds[0][0].request} on each of two nodes, "
            "but other workloads are using them. Free one on two nodes"
        )
    return min(pairs, key=lambda pair: drawbacks(pair[0]))


def lease_two(accelerators: Accelerators, *, all_of_second: bool) -> tuple[AcceleratorPods, AcceleratorPods]:
    """Lease one device on each of two nodes, or all of the second's free ones."""
    first, second = choose(accelerators)
    on_first, on_second = accelerators.acquire_all([InPool(first, 1), InPool(second, None if all_of_second else 1)])
    return on_first, on_second
