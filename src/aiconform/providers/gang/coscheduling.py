"""The coscheduling plugin of scheduler-plugins."""

import re

from aiconform.documents import overlay
from aiconform.framework.events import events_of
from aiconform.kube.conditions import unschedulable_message
from aiconform.kube.objects import Json, name_of
from aiconform.kube.permissions import (
    MANAGE,
    in_namespace,
)
from aiconform.kube.wait import NotYet
from aiconform.providers.gang.base import (
    SIZE,
    GangScheduler,
    SchedulerNameSettings,
)
from aiconform.suite import manifest

DEFAULT = "default-scheduler"
NO_CAPACITY = re.compile(r"gets rejected due to Pod|optimistic rejection|resource gap")


class Coscheduling(GangScheduler):
    KEY = "coscheduling"
    NAME = "coscheduling"
    API = ("scheduling.x-k8s.io", "PodGroup", ("v1alpha1",))
    Settings = SchedulerNameSettings
    PERMISSIONS = in_namespace("scheduling.x-k8s.io", "podgroups", MANAGE)

    def prepare(self) -> None:
        """It runs as a second scheduler, or inside the default one. Half a gang shows which."""
        workspace = self.workspace
        given = self.Settings.read(workspace.config, self.KEY).scheduler_name
        canaries = {}
        for number, scheduler in enumerate([given] if given else ["scheduler-plugins-scheduler", DEFAULT]):
            name = f"canary-{number}"
            canaries[scheduler] = self._canary(self._pod_patch(name, SIZE, scheduler), name)

        def answered() -> str:
            for scheduler, pod in canaries.items():
                now = workspace.read(pod)
                # A scheduler that is meant to have the plugin and lacks it is judged, and fails.
                is_meant = now["spec"].get("nodeName") and (given or scheduler != DEFAULT)
                if is_meant or "sibling pods" in (unschedulable_message(now) or ""):
                    return scheduler
            raise NotYet("none did. If it has another name, set products.coscheduling.schedulerName")

        self._scheduler = self.await_controller(f"{' or '.join(canaries)} to hold back half a gang", answered)
        workspace.observe(f"the scheduler is {self._scheduler}")
        for pod in canaries.values():
            workspace.cluster.delete(workspace.path(pod))

    def create_pod_group(self, name: str, size: int | None) -> Json:
        return self._pod_patch(name, size, self._scheduler)

    def _pod_patch(self, name: str, size: int | None, scheduler: str) -> Json:
        pod_patch = {"spec": {"schedulerName": scheduler}}
        if not size:
            return pod_patch
        group = self.workspace.create(manifest("coscheduling/pod-group", name=name, size=size))
        return dict(overlay(pod_patch, {"metadata": {"labels": {"scheduling.x-k8s.io/pod-group": name_of(group)}}}))

    def why_waiting(self, name: str, pods: list[Json]) -> str | None:
        return next(
            filter(NO_CAPACITY.search, (event for pod in pods for event in events_of(self.workspace, name_of(pod)))),
            None,
        )
