"""Tells whether another workload may be on the shared device that the suite would load."""

from aiconform.framework.labels import RUN_LABEL
from aiconform.framework.workspace import Workspace
from aiconform.inventory import pools
from aiconform.inventory.pools import NodeDevices
from aiconform.kube import dra


def has_any(workspace: Workspace, pool: NodeDevices) -> bool:
    """Return whether anyone else holds a share of the pool. A plugin does not say which device a slot is on."""
    cluster, others = workspace.cluster, f"{RUN_LABEL}!={workspace.run_id}"
    now = pools.recount(cluster, workspace.config, pool, others)
    if now.free < now.total:
        return True
    if not pool.dra_version:
        return False
    # A shareable DRA device counts as free for as long as it has room.
    drivers = {offer.driver for offer in pool.accelerator.dra}
    held = dra.allocations(cluster, pool.dra_version, others)
    devices = dra.published(cluster, pool.dra_version, pool.node)
    return any(device.key in held for device in devices if device.node == pool.node and device.driver in drivers)
