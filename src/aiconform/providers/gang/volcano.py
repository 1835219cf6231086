"""The Volcano scheduler."""

import re

from aiconform.documents import overlay
from aiconform.errors import Inconclusive
from aiconform.framework.workspace import Workspace
from aiconform.kube.objects import Json, condition, name_of
from aiconform.kube.permissions import MANAGE, cluster_wide, in_namespace
from aiconform.kube.wait import NotYet
from aiconform.providers.gang.base import GangScheduler, QueueAndSchedulerNameSettings
from aiconform.suite import manifest

GROUP = "scheduling.volcano.sh"

WHOLE_GANG_UNSCHEDULABLE = re.compile(r"tasks in gang unschedulable.* (\d+) Pending, \1 minAvailable.* Unschedulable")
PREEMPTABLE = "volcano.sh/preemptable"


class Volcano(GangScheduler):
    """Volcano: an annotation puts a pod in a PodGroup, whose status reports why it is pending."""

    KEY = "volcano"
    NAME = "Volcano"
    POD_SELECTOR = "app=volcano-scheduler"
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
        """Create a Queue unless the config names one, and check that Volcano schedules a pod from it."""

        def is_open() -> None:
            queue = self.workspace.cluster.find(f"/apis/{self.api_version}/queues/{self._queue}")
            if not queue:
                raise Inconclusive(
                    f"there is no Volcano Queue {self._queue}; check products.volcano.queue in the config"
                )
            state = queue.get("status", {}).get("state")
            if not state:
                raise NotYet("the Queue has no status.state")
            if state != "Open":
                raise Inconclusive(
                    f"Volcano Queue {self._queue} is {state}; set products.volcano.queue to one that is Open"
                )

        with self.no_controller_if_webhook_down():
            self._queue = self.existing_queue or name_of(self.workspace.create(manifest("volcano/queue")))
            self.await_controller(f"Volcano Queue {self._queue} to be Open", is_open)
            self._require_canary_scheduled(self.create_pod_group("canary", None), self._scheduler)

    def may_evict(self, pod: Json) -> bool:
        """Return whether Volcano scheduled the pod, and the pod has not opted out of preemption.

        Its gangpreempt and gangreclaim actions ignore preemptionPolicy, as do preempt and reclaim in old releases.
        """
        marks = pod["metadata"].get("labels", {}) | pod["metadata"].get("annotations", {})
        return bool(pod["spec"].get("schedulerName") == self._scheduler and marks.get(PREEMPTABLE) != "false")

    def create_pod_group(self, name: str, size: int | None) -> Json:
        group = manifest("volcano/pod-group", name=name, size=size or 1, queue=self._queue)
        self._groups[name] = self.workspace.create(group)
        pod_patch = {"metadata": {"annotations": {"scheduling.k8s.io/group-name": name_of(self._groups[name])}}}
        return dict(overlay(pod_patch, {"spec": {"schedulerName": self._scheduler}}))

    def why_waiting(self, name: str, pods: list[Json]) -> str | None:
        entry = condition(self.workspace.read(self._groups[name]).get("status", {}), "Unschedulable") or {}
        # Volcano sets this condition on an incomplete gang too, so the message has to count every worker.
        message = entry.get("message", "")
        return message if WHOLE_GANG_UNSCHEDULABLE.search(message) else None
