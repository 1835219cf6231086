"""Tells what other workloads did to a scenario's room from what the platform did."""

from aiconform.framework.labels import RUN_LABEL
from aiconform.framework.workspace import Workspace
from aiconform.inventory import device_taints, pools
from aiconform.inventory.nodes import NOT_FINISHED
from aiconform.inventory.pools import NodeDevices


def other_run(workspace: Workspace) -> str | None:
    """Its pods come and go by the second, so no count of free devices can be trusted while it is there."""
    selector = f"{RUN_LABEL},{RUN_LABEL}!={workspace.run_id}"
    for pod in workspace.cluster.each("/api/v1/pods", labelSelector=selector, fieldSelector=NOT_FINISHED):
        if "deletionTimestamp" not in pod["metadata"]:
            return f"run {pod['metadata']['labels'][RUN_LABEL]} is using the cluster too"
    return None


def interference(workspace: Workspace, pool: NodeDevices) -> str | None:
    """Why the pool may not have had the room that was counted when the run began."""
    if pool.node:
        now = pools.recount(workspace.cluster, workspace.config, pool, f"{RUN_LABEL}!={workspace.run_id}")
        if now.free != pool.free:
            return f"other workloads took {pool}" if now.free < pool.free else f"more of {pool} came free"
    if pool.dra_version and device_taints.selectors(workspace.cluster) is None:
        return "a DeviceTaintRule may apply (the suite has no RBAC permission to list them)"
    return other_run(workspace)
