"""Kubernetes' own gang API: a Workload in 1.35, and a PodGroup from 1.36."""

from aiconform.errors import NoController
from aiconform.framework.workspace import Workspace
from aiconform.kube import discovery
from aiconform.kube.client import Cluster
from aiconform.kube.conditions import unschedulable_message
from aiconform.kube.objects import Json, condition, describe_condition, name_of
from aiconform.kube.permissions import (
    MANAGE,
    in_namespace,
)
from aiconform.kube.wait import NotYet
from aiconform.providers.gang.base import SIZE, GangScheduler
from aiconform.suite import manifest

GROUP = "scheduling.k8s.io"


class Kubernetes(GangScheduler):
    KEY = "kubernetes"
    NAME = "Kubernetes' gang scheduling"
    PERMISSIONS = in_namespace(GROUP, "podgroups workloads", MANAGE)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._groups: dict[str, Json] = {}

    @classmethod
    def is_installed(cls, cluster: Cluster) -> bool:
        return any(discovery.served(cluster, GROUP, kind) for kind in ("PodGroup", "Workload"))

    def prepare(self) -> None:
        """The API can be served while the scheduler's gate is off. Then half a gang is placed at once."""
        workspace, pod = self.workspace, self._canary(self.create_pod_group("canary", SIZE))
        control = self._canary({}, "control")

        def passed_over() -> None:
            is_control_placed = workspace.read(control)["spec"].get("nodeName")
            if workspace.read(pod)["spec"].get("nodeName"):
                raise NoController(self.name, "half a gang was placed. Turn on the scheduler's gang feature gates")
            if not is_control_placed:
                raise NotYet("it is pending")

        workspace.wait("a later pod to be placed before half a gang", passed_over, workspace.timeouts.gang)
        for created in (pod, control):
            workspace.cluster.delete(workspace.path(created))

    def create_pod_group(self, name: str, size: int | None) -> Json:
        if not size:
            return {}
        if version := discovery.served(self.workspace.cluster, GROUP, "PodGroup"):
            group = manifest("kubernetes/pod-group", version=version, name=name, size=size)
            self._groups[name] = self.workspace.create(group)
            return {"spec": {"schedulingGroup": {"podGroupName": name_of(self._groups[name])}}}
        workload = self.workspace.create(manifest("kubernetes/workload", name=name, size=size))
        return {"spec": {"workloadRef": {"name": name_of(workload), "podGroup": "workers"}}}

    def why_waiting(self, name: str, pods: list[Json]) -> str | None:
        if name not in self._groups:  # a Workload has no status: one worker waits for its peer, which has no room
            is_waiting = any(pod["status"].get("nominatedNodeName") for pod in pods)
            return next(filter(None, map(unschedulable_message, pods)), None) if is_waiting else None
        status = self.workspace.read(self._groups[name]).get("status", {})
        entry = condition(status, "PodGroupScheduled") or condition(status, "PodGroupInitiallyScheduled") or {}
        return describe_condition(entry) if entry.get("reason") == "Unschedulable" else None
