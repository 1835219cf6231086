"""Detects other workloads on a shared device before the suite puts load on it."""

from aiconform.framework.labels import RUN_LABEL
from aiconform.framework.workspace import Workspace
from aiconform.inventory import detection
from aiconform.inventory.pools import NodeDevices
from aiconform.kube import dra


def is_used_by_others(workspace: Workspace, pool: NodeDevices) -> bool:
    """Return whether a workload from outside this run is allocated a share of any of the pool's devices.

    The whole pool is checked because a device plugin does not report which device a share is on.
    """
    cluster = workspace.cluster
    not_this_run = f"{RUN_LABEL}!={workspace.run_id}"
    current = detection.recount(cluster, workspace.config, pool, not_this_run)
    if current.free < current.total:
        return True
    if not pool.dra_version:
        return False
    # A shareable DRA device counts as free while it has capacity left, so check the allocations too.
    drivers = {offer.driver for offer in pool.accelerator.dra}
    allocated = dra.allocations(cluster, pool.dra_version, not_this_run)
    devices = dra.published(cluster, pool.dra_version, pool.node)
    return any(device.key in allocated for device in devices if device.node == pool.node and device.driver in drivers)
