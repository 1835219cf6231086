"""Volcano."""

import re

from aiconform.documents import overlay
from aiconform.errors import Inconclusive
from aiconform.framework.workspace import Workspace
from aiconform.kube.objects import Json, condition, name_of
from aiconform.kube.permissions import (
    MANAGE,
    cluster_wide,
    in_namespace,
)
from aiconform.kube.wait import NotYet
from aiconform.providers.gang.base import (
    SIZE,
    GangScheduler,
    QueueAndSchedulerNameSettings,
)
from aiconform.suite import manifest

GROUP = "scheduling.volcano.sh"

WHOLE_GANG_UNSCHEDULABLE = re.compile(
    rf"tasks in gang unschedulable.* {SIZE} Pending, {SIZE} minAvailable.* Unschedulable"
)


class Volcano(GangScheduler):
    KEY = "volcano"
    NAME = "Volcano"
    API = (GROUP, "PodGroup", ("v1beta1",))
    Settings = QueueAndSchedulerNameSettings
    PERMISSIONS = (
        *in_namespace(GROUP, "podgroups", MANAGE),
        *cluster_wide(GROUP, "queues", MANAGE),
    )
    CLUSTER_KINDS = ((GROUP, "Queue"),)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.settings = self.Settings.read(workspace.config, self.KEY)
        self._scheduler = self.settings.scheduler_name or "volcano"
        self._groups: dict[str, Json] = {}

    @property
    def existing_queue(self) -> str | None:
        return self.settings.queue

    def prepare(self) -> None:
        def is_open() -> None:
            if not (queue := self.workspace.cluster.find(f"/apis/{self.api_version}/queues/{self._queue}")):
                raise Inconclusive(f"there is no Queue {self._queue}; check products.volcano.queue in the config")
            if not (state := queue.get("status", {}).get("state")):
                raise NotYet("it has no state")
            if state != "Open":
                raise Inconclusive(f"Queue {self._queue} is {state}; name an open one in products.volcano.queue")

        with self.no_controller_if_webhook_down():
            self._queue = self.existing_queue or name_of(self.workspace.create(manifest("volcano/queue")))
            self.await_controller(f"Queue {self._queue} to open", is_open)
            self._require_placement(self.create_pod_group("canary", None), self._scheduler)

    def create_pod_group(self, name: str, size: int | None) -> Json:
        group = manifest("volcano/pod-group", name=name, size=size or 1, queue=self._queue)
        self._groups[name] = self.workspace.create(group)
        pod_patch = {"metadata": {"annotations": {"scheduling.k8s.io/group-name": name_of(self._groups[name])}}}
        return dict(overlay(pod_patch, {"spec": {"schedulerName": self._scheduler}}))

    def why_waiting(self, name: str, pods: list[Json]) -> str | None:
        entry = condition(self.workspace.read(self._groups[name]).get("status", {}), "Unschedulable") or {}
        # It gives the same reason while the gang is incomplete.
        return said if WHOLE_GANG_UNSCHEDULABLE.search(said := entry.get("message", "")) else None
