"""Apache YuniKorn. It holds a gang's room with placeholder pods, and places the workers once it has all of it."""

import json

from aiconform.documents import overlay
from aiconform.errors import Inconclusive
from aiconform.inventory.pools import AllocationMode, NodeDevices
from aiconform.kube import limits
from aiconform.kube.client import Cluster
from aiconform.kube.conditions import unschedulable_message
from aiconform.kube.objects import Json, name_of
from aiconform.providers.gang.base import (
    GangScheduler,
    QueueAndSchedulerNameSettings,
)

PREFIX = "yunikorn.apache.org"


class YuniKorn(GangScheduler):
    KEY = "yunikorn"
    NAME = "YuniKorn"
    Settings = QueueAndSchedulerNameSettings

    @classmethod
    def is_installed(cls, cluster: Cluster) -> bool:
        """It has no CRD."""
        return bool(cluster.list("/api/v1/pods", labelSelector="component=yunikorn-scheduler"))

    @property
    def existing_queue(self) -> str | None:
        return self.Settings.read(self.workspace.config, self.KEY).queue

    @property
    def _scheduler(self) -> str:
        return self.Settings.read(self.workspace.config, self.KEY).scheduler_name or "yunikorn"

    def prepare(self) -> None:
        self._require_placement(self.create_pod_group("canary", None), self._scheduler)

    def workers_with_accelerator(self, pool: NodeDevices, leased: int) -> int:
        if pool.mode is AllocationMode.DRA:
            raise Inconclusive(
                "YuniKorn's placeholders cannot hold a claim, so it needs a device plugin's accelerators"
            )
        return super().workers_with_accelerator(pool, leased)

    def _application(self, name: str) -> str:
        return f"{self.workspace.nonce}-{name}"

    def create_pod_group(self, name: str, size: int | None) -> Json:
        labels = {f"{PREFIX}/app-id": self._application(name)}
        labels |= {f"{PREFIX}/queue": self.existing_queue} if self.existing_queue else {}
        # The default style, Soft, drops the gang rule after a while.
        style = {f"{PREFIX}/schedulingPolicyParameters": "gangSchedulingStyle=Hard"} if size else {}
        return {"metadata": {"labels": labels, "annotations": style}, "spec": {"schedulerName": self._scheduler}}

    def adapt(self, pods: list[Json]) -> list[Json]:
        groups = []
        for rank, pod in enumerate(pods):
            sized = limits.fit_to_namespace(self.workspace.cluster, self.workspace.namespace, pod)
            resources = sized["spec"]["containers"][0]["resources"]
            placement = {
                key: pod["spec"][key] for key in ("nodeSelector", "tolerations", "affinity") if key in pod["spec"]
            }
            asked = resources["limits"] | resources["requests"]
            groups.append({"name": f"rank-{rank}", "minMember": 1, "minResource": asked} | placement)
        pod_patch = (
            {f"{PREFIX}/task-group-name": g["name"], f"{PREFIX}/task-groups": json.dumps(groups)} for g in groups
        )
        return [overlay(pod, {"metadata": {"annotations": own}}) for pod, own in zip(pods, pod_patch, strict=True)]

    def why_waiting(self, name: str, pods: list[Json]) -> str | None:
        workers = set(map(name_of, pods))
        for pod in self.workspace.pods(f"{PREFIX}/app-id={self._application(name)}"):
            if name_of(pod) not in workers and (refusal := unschedulable_message(pod)) is not None:
                return f"placeholder {name_of(pod)} has no room: {refusal}"
        return None
