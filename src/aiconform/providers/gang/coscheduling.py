"""The coscheduling plugin of scheduler-plugins."""

import re

from aiconform.documents import overlay
from aiconform.framework.events import events_of
from aiconform.kube.conditions import is_scheduled, unschedulable_message
from aiconform.kube.objects import Json, name_of
from aiconform.kube.permissions import MANAGE, in_namespace
from aiconform.kube.wait import NotYet
from aiconform.providers.gang.base import SIZE, GangScheduler, SchedulerNameSettings
from aiconform.suite import manifest

DEFAULT = "default-scheduler"
# The plugin also adds "gets rejected" when it tried no node, as for an incomplete gang. Only a try counts the nodes.
NO_CAPACITY = re.compile(r"nodes are available: \d+ .*gets rejected due to Pod|optimistic rejection|resource gap")


class Coscheduling(GangScheduler):
    """Coscheduling: a label puts a pod in a PodGroup, and the pod's events report why it is pending."""

    KEY = "coscheduling"
    NAME = "coscheduling"
    POD_SELECTOR = "app=scheduler-plugins-controller"
    API = ("scheduling.x-k8s.io", "PodGroup", ("v1alpha1",))
    Settings = SchedulerNameSettings
    PERMISSIONS = in_namespace("scheduling.x-k8s.io", "podgroups", MANAGE)

    def prepare(self) -> None:
        """Find the scheduler that has the plugin, which is a second scheduler or the default one.

        Each candidate gets one pod of a gang of two. A scheduler with the plugin keeps that pod pending.
        """
        workspace = self.workspace
        configured = self.Settings.read(workspace.config, self.KEY).scheduler_name
        candidates = [configured] if configured else ["scheduler-plugins-scheduler", DEFAULT]
        canaries = {}
        for number, scheduler in enumerate(candidates):
            name = f"canary-{number}"
            canaries[scheduler] = self._canary(self._pod_patch(name, SIZE, scheduler), name)

        def scheduler_to_test() -> str:
            for scheduler, pod in canaries.items():
                current = workspace.read(pod)
                should_have_plugin = configured or scheduler != DEFAULT
                if should_have_plugin and is_scheduled(current):  # it lacks the plugin, so it is tested and fails
                    return scheduler
                if "sibling pods" in (unschedulable_message(current) or ""):
                    return scheduler
            raise NotYet(
                "no scheduler did so. If the one with the coscheduling plugin has another name, "
                "set products.coscheduling.schedulerName in the config"
            )

        what = f"{' or '.join(canaries)} to mark a pod Unschedulable because its PodGroup is incomplete"
        self._scheduler = self.await_controller(what, scheduler_to_test)
        workspace.observe(f"the gangs will use the scheduler {self._scheduler}")
        for pod in canaries.values():
            workspace.cluster.delete(workspace.path(pod))

    def create_pod_group(self, name: str, size: int | None) -> Json:
        return self._pod_patch(name, size, self._scheduler)

    def _pod_patch(self, name: str, size: int | None, scheduler: str) -> Json:
        """Create a PodGroup if there is a size, and return the patch that gives a pod to it and to the scheduler."""
        pod_patch = {"spec": {"schedulerName": scheduler}}
        if not size:
            return pod_patch
        group = self.workspace.create(manifest("coscheduling/pod-group", name=name, size=size))
        return dict(overlay(pod_patch, {"metadata": {"labels": {"scheduling.x-k8s.io/pod-group": name_of(group)}}}))

    def why_waiting(self, name: str, pods: list[Json]) -> str | None:
        events = (event for pod in pods for event in events_of(self.workspace, name_of(pod)))
        return next(filter(NO_CAPACITY.search, events), None)
