"""Chooses an accelerator node for pods that request no device, and so need no lease."""

from collections.abc import Sequence

from aiconform.inventory.pools import NodeDevices
from aiconform.probes.accelerator_pods import AcceleratorPods
from aiconform.runner.leases import Accelerators


def on_one_of(accelerators: Accelerators, pools: Sequence[NodeDevices]) -> AcceleratorPods:
    """Return the means to start such pods on the node of one of these pools. Its `leased` is 0."""
    probes = accelerators.probes
    could_preempt = probes.nodes_to_avoid()
    pool = min(pools, key=lambda pool: (pool.node in could_preempt, accelerators.is_autoscaled(pool)))
    probes.workspace.journal.scenario.simulated |= pool.accelerator.simulated
    probes.workspace.journal.note_nodes([pool.node])
    probes.workspace.observe(f"reserved no accelerator, since this scenario's pods on {pool.node} request none")
    return AcceleratorPods(probes, pool, 0)
