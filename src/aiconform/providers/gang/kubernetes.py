"""Kubernetes' own gang API: a Workload in 1.35, and a PodGroup from 1.36."""

import copy

from aiconform.documents import overlay
from aiconform.errors import NoController
from aiconform.framework.workspace import Workspace
from aiconform.kube import discovery
from aiconform.kube.client import Cluster
from aiconform.kube.conditions import is_scheduled, unschedulable_message
from aiconform.kube.objects import Json, condition, describe_condition, name_of
from aiconform.kube.permissions import MANAGE, in_namespace
from aiconform.kube.wait import NotYet
from aiconform.probes.pods import Probes
from aiconform.providers.gang.base import SIZE, GangScheduler
from aiconform.suite import manifest

GROUP = "scheduling.k8s.io"


class Kubernetes(GangScheduler):
    """The gang scheduling that is built into kube-scheduler, behind feature gates."""

    KEY = "kubernetes"
    NAME = "Kubernetes' gang scheduling"
    POD_SELECTOR = "component=kube-scheduler"
    PERMISSIONS = in_namespace(GROUP, "podgroups workloads", MANAGE)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._groups: dict[str, Json] = {}
        self._priority_class: str | None = None  # that of the suite's pods

    @classmethod
    def is_installed(cls, cluster: Cluster) -> bool:
        return any(discovery.served(cluster, GROUP, kind) for kind in ("PodGroup", "Workload"))

    def prepare(self) -> None:
        """Check that kube-scheduler keeps an incomplete gang pending, while it schedules a later, ordinary pod.

        The API can be served while the scheduler's own feature gates are off.
        """
        workspace = self.workspace
        self._priority_class = workspace.dry_run(Probes(workspace).plain_pod("dry-run", ["true"]))["spec"].get(
            "priorityClassName"
        )
        pod = self._canary(self.create_pod_group("canary", SIZE))
        control = self._canary({}, "control")

        def only_control_scheduled() -> None:
            is_control_scheduled = is_scheduled(workspace.read(control))
            if is_scheduled(workspace.read(pod)):
                raise NoController(
                    self.name,
                    "one pod of a gang of two was scheduled before the other existed. "
                    "Turn on kube-scheduler's gang scheduling feature gates",
                )
            if not is_control_scheduled:
                raise NotYet("the pod is Pending")

        what = f"control pod {name_of(control)}, which is in no gang, to be scheduled"
        workspace.wait(what, only_control_scheduled, workspace.timeouts.gang)
        for created in (pod, control):
            workspace.cluster.delete(workspace.path(created))

    def _with_priority_class(self, group: Json) -> Json:
        """Return a PodGroup with its pods' PriorityClass, if the API server keeps that field.

        The group's preemptionPolicy can take the place of its pods', and it comes from the group's own class.
        """
        if not self._priority_class:
            return group
        wanted = dict(overlay(copy.deepcopy(group), {"spec": {"priorityClassName": self._priority_class}}))
        return wanted if self.workspace.dry_run(wanted)["spec"].get("priorityClassName") else group

    def create_pod_group(self, name: str, size: int | None) -> Json:
        if not size:
            return {}
        if version := discovery.served(self.workspace.cluster, GROUP, "PodGroup"):
            group = manifest("kubernetes/pod-group", version=version, name=name, size=size)
            self._groups[name] = self.workspace.create(self._with_priority_class(group))
            return {"spec": {"schedulingGroup": {"podGroupName": name_of(self._groups[name])}}}
        workload = self.workspace.create(manifest("kubernetes/workload", name=name, size=size))
        return {"spec": {"workloadRef": {"name": name_of(workload), "podGroup": "workers"}}}

    def why_waiting(self, name: str, pods: list[Json]) -> str | None:
        if name not in self._groups:
            # A Workload has no status. Instead, one worker is nominated for a node and the other is Unschedulable.
            if not any(pod["status"].get("nominatedNodeName") for pod in pods):
                return None
            return next(filter(None, map(unschedulable_message, pods)), None)
        status = self.workspace.read(self._groups[name]).get("status", {})
        entry = condition(status, "PodGroupScheduled") or condition(status, "PodGroupInitiallyScheduled") or {}
        return describe_condition(entry) if entry.get("reason") == "Unschedulable" else None
