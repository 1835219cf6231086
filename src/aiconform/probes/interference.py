"""Detects other workloads that changed a scenario's free capacity, so that the platform is not blamed for it."""

from aiconform.framework.labels import RUN_LABEL
from aiconform.framework.workspace import Workspace
from aiconform.inventory import detection, device_taints
from aiconform.inventory.nodes import NOT_FINISHED
from aiconform.inventory.pools import NodeDevices


def other_run(workspace: Workspace) -> str | None:
    """Describe another run of the suite that has pods in the cluster, or return None.

    Its pods come and go within seconds, so no count of free devices can be trusted while it lasts.
    """
    selector = f"{RUN_LABEL},{RUN_LABEL}!={workspace.run_id}"
    for pod in workspace.cluster.each("/api/v1/pods", labelSelector=selector, fieldSelector=NOT_FINISHED):
        if "deletionTimestamp" not in pod["metadata"]:
            return f"aiconform run {pod['metadata']['labels'][RUN_LABEL]} is using the cluster too"
    return None


def interference(workspace: Workspace, pool: NodeDevices) -> str | None:
    """Return why the pool's free capacity may differ from the count at the start of the run, or None."""
    if pool.node:
        now = detection.recount(workspace.cluster, workspace.config, pool, f"{RUN_LABEL}!={workspace.run_id}")
        if now.free < pool.free:
            return f"other workloads took {pool}"
        if now.free > pool.free:
            return f"more devices of {pool} became free"
    if pool.dra_version and device_taints.selectors(workspace.cluster) is None:
        return "a DeviceTaintRule may apply to the devices (the suite has no RBAC permission to list them)"
    return other_run(workspace)
