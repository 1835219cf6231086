"""The Apache YuniKorn scheduler."""

import json

from aiconform.documents import overlay
from aiconform.errors import Inconclusive
from aiconform.framework import pod_settings
from aiconform.inventory.pools import AllocationMode, NodeDevices
from aiconform.kube import limits
from aiconform.kube.client import Cluster
from aiconform.kube.conditions import unschedulable_message
from aiconform.kube.objects import Json, name_of
from aiconform.providers.gang.base import GangScheduler, QueueAndSchedulerNameSettings

PREFIX = "yunikorn.apache.org"


class YuniKorn(GangScheduler):
    """YuniKorn: it reserves a gang's capacity with placeholder pods, and schedules the workers once it has all."""

    KEY = "yunikorn"
    NAME = "YuniKorn"
    POD_SELECTOR = "component=yunikorn-scheduler"
    Settings = QueueAndSchedulerNameSettings

    @classmethod
    def is_installed(cls, cluster: Cluster) -> bool:
        """Look for the scheduler's pod, since YuniKorn has no CRD."""
        return bool(cluster.list("/api/v1/pods", labelSelector=cls.POD_SELECTOR))

    @property
    def existing_queue(self) -> str | None:
        return self.Settings.read(self.workspace.config, self.KEY).queue

    @property
    def _scheduler(self) -> str:
        return self.Settings.read(self.workspace.config, self.KEY).scheduler_name or "yunikorn"

    def prepare(self) -> None:
        self._require_canary_scheduled(self.create_pod_group("canary", None), self._scheduler)

    def workers_with_accelerator(self, pool: NodeDevices, leased: int) -> int:
        if pool.mode is AllocationMode.DRA:
            raise Inconclusive(
                "YuniKorn's placeholder pods cannot reserve a device by DRA, so its gang scheduling can be tested only "
                "with accelerators that a device plugin advertises"
            )
        return super().workers_with_accelerator(pool, leased)

    def _application(self, name: str) -> str:
        return f"{self.workspace.nonce}-{name}"

    def create_pod_group(self, name: str, size: int | None) -> Json:
        labels = {f"{PREFIX}/app-id": self._application(name)}
        if self.existing_queue:
            labels[f"{PREFIX}/queue"] = self.existing_queue
        # With the default style, Soft, YuniKorn schedules the pods one by one after a timeout.
        style = {f"{PREFIX}/schedulingPolicyParameters": "gangSchedulingStyle=Hard"} if size else {}
        return {"metadata": {"labels": labels, "annotations": style}, "spec": {"schedulerName": self._scheduler}}

    def adapt(self, pods: list[Json]) -> list[Json]:
        """Annotate each pod with the gang's task groups, from which YuniKorn sizes its placeholder pods."""
        settings = self.workspace.config.probe
        metadata = {"labels": settings.labels, "annotations": pod_settings.annotations(settings)}
        task_groups = []
        for rank, pod in enumerate(pods):
            sized = limits.fit_to_namespace(self.workspace.cluster, self.workspace.namespace, pod)
            resources = sized["spec"]["containers"][0]["resources"]
            placement = {
                key: pod["spec"][key] for key in ("nodeSelector", "tolerations", "affinity") if key in pod["spec"]
            }
            requests = resources["limits"] | resources["requests"]
            task_groups.append({"name": f"rank-{rank}", "minMember": 1, "minResource": requests} | placement | metadata)
        annotated = []
        for pod, group in zip(pods, task_groups, strict=True):
            annotations = {f"{PREFIX}/task-group-name": group["name"], f"{PREFIX}/task-groups": json.dumps(task_groups)}
            annotated.append(overlay(pod, {"metadata": {"annotations": annotations}}))
        return annotated

    def why_waiting(self, name: str, pods: list[Json]) -> str | None:
        workers = set(map(name_of, pods))
        for pod in self.workspace.pods(f"{PREFIX}/app-id={self._application(name)}"):
            if name_of(pod) not in workers and (message := unschedulable_message(pod)) is not None:
                return f"placeholder pod {name_of(pod)} is Unschedulable: {message}"
        return None
