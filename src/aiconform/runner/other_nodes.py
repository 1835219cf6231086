"""Repeats a scenario's check on the other sampled nodes, leasing the devices of one node at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from aiconform.errors import Inconclusive
from aiconform.inventory.pools import NodeDevices
from aiconform.probes.accelerator_pod_factory import remove_together
from aiconform.probes.accelerator_pods import AcceleratorPods
from aiconform.runner.leases import Accelerators
from aiconform.runner.needs import Candidates, ReadInventory
from aiconform.runner.shared_pods import SharedHolder

# It is given the leased devices, and a word to put in its pods' names. Events are found by name, so none is reused.
Check = Callable[[AcceleratorPods, str], object]


@dataclass(frozen=True)
class InPool:
    """A need for `count` devices of exactly this pool, or with None for all its free ones."""

    pool: NodeDevices
    count: int | None

    def candidates(self, inventory: ReadInventory) -> Candidates:
        return Candidates([self.pool], self.count)


def choose(
    accelerators: Accelerators, tested: NodeDevices, pools: Sequence[NodeDevices], free: int = 1
) -> list[NodeDevices]:
    """Return one of the pools for each node but the tested one, up to probe.maxNodes in all.

    A node that has fewer than `free` devices free gives a finding.
    """
    workspace = accelerators.probes.workspace
    by_node: dict[str, list[NodeDevices]] = {}
    for pool in pools:
        if pool.node != tested.node and (accelerators.is_autoscaled(tested) or not accelerators.is_autoscaled(pool)):
            by_node.setdefault(pool.node, []).append(pool)
    chosen = []
    for node, of_node in list(by_node.items())[: workspace.config.probe.max_nodes - 1]:
        if usable := [pool for pool in of_node if pool.free >= free]:
            chosen.append(next((pool for pool in usable if pool.request == tested.request), usable[0]))
        else:
            workspace.journal.note_nodes([node])
            workspace.journal.add_finding(
                f"pods with an accelerator were not tested on node {node}, because other workloads use {of_node[0]}"
            )
    return chosen


def sampled(
    accelerators: Accelerators,
    tested: NodeDevices,
    is_suitable: Callable[[NodeDevices], bool] = bool,
    free: int = 1,
) -> list[NodeDevices]:
    """Return a suitable pool in the tested pool's allocation mode for each other sampled node."""
    nodes = {pool.node for pool in accelerators.sample_nodes(tested)}
    pools = [pool for pool in accelerators.inventory(tested.mode).pools if pool.node in nodes and is_suitable(pool)]
    return choose(accelerators, tested, pools, free)


def with_other_kinds(
    accelerators: Accelerators, tested: NodeDevices, pools: Sequence[NodeDevices]
) -> list[NodeDevices]:
    """Return what `choose` does, and a free pool of each resource or DeviceClass that it leaves out."""
    chosen = choose(accelerators, tested, pools)
    for pool in pools:
        if pool.free and all(pool.request != other.request for other in [tested, *chosen]):
            chosen.append(pool)
    return chosen


def free_devices(accelerators: Accelerators) -> None:
    """Delete the scenario's pods and claims, and release its leases."""
    workspace = accelerators.probes.workspace
    created = [obj for obj in workspace.own.values() if "uid" in obj["metadata"]]
    remove_together(workspace, [obj for obj in created if obj["kind"] in ("Pod", "ResourceClaim")])
    accelerators.release()


def check_each(accelerators: Accelerators, pools: Sequence[NodeDevices], check: Check, count: int | None = 1) -> None:
    """Lease `count` devices of each pool in turn, or as many as are free, and run the check."""

    def lease(pool: NodeDevices) -> AcceleratorPods:
        return accelerators.acquire(InPool(pool, count and min(count, pool.free)))

    _check_in_turn(accelerators, pools, check, lease)


def check_each_holder(accelerators: Accelerators, pools: Sequence[NodeDevices], check: Check) -> None:
    """Do the same for a check that only reads an ordinary pod with one device, which scenarios can share."""
    _check_in_turn(accelerators, pools, check, lambda pool: SharedHolder.acquire(accelerators, InPool(pool, 1)))


def _check_in_turn(
    accelerators: Accelerators,
    pools: Sequence[NodeDevices],
    check: Check,
    lease: Callable[[NodeDevices], AcceleratorPods],
) -> None:
    """Run the check on each pool. A failure outweighs an inconclusive pool."""
    inconclusive = []
    for number, pool in enumerate(pools, 2):
        free_devices(accelerators)
        try:
            check(lease(pool), f"pool-{number}")
        except Inconclusive as error:
            inconclusive.append(error)
    if inconclusive:
        raise inconclusive[0]
