"""The KAI scheduler."""

import re

from aiconform.errors import Inconclusive
from aiconform.framework.workspace import Workspace
from aiconform.inventory.nodes import NOT_FINISHED
from aiconform.inventory.pools import NodeDevices
from aiconform.kube.objects import Json, name_of
from aiconform.kube.permissions import MANAGE, cluster_wide, in_namespace
from aiconform.probes.pods import NO_HANDLER
from aiconform.providers.gang.base import GangScheduler, QueueAndSchedulerNameSettings
from aiconform.suite import manifest

GROUP = "scheduling.run.ai"
QUEUE_LABEL = "kai.scheduler/queue"
FRACTION_ANNOTATIONS = {"gpu-fraction", "gpu-memory"}  # such a pod uses a GPU, but has no request for one
NO_CLASS = re.compile(r'RuntimeClass "[^"]*" not found')


class Kai(GangScheduler):
    """KAI: an annotation puts a pod in a PodGroup, whose status reports why it is pending."""

    KEY = "kai"
    NAME = "KAI"
    POD_SELECTOR = "app=kai-scheduler-default"
    API = (GROUP, "PodGroup", ("v2alpha2",))
    Settings = QueueAndSchedulerNameSettings
    PERMISSIONS = (
        *in_namespace(GROUP, "podgroups", MANAGE),
        *cluster_wide(GROUP, "queues", MANAGE),
    )
    CLUSTER_KINDS = ((GROUP, "Queue"),)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.settings = self.Settings.read(workspace.config, self.KEY)
        self._scheduler = self.settings.scheduler_name or "kai-scheduler"
        self._groups: dict[str, Json] = {}

    @property
    def existing_queue(self) -> str | None:
        return self.settings.queue

    def prepare(self) -> None:
        """Create a Queue unless the config names one, and check that KAI schedules a pod from it."""
        with self.no_controller_if_webhook_down():
            queue = self.existing_queue
            if not queue:
                for name in ("parent", "queue"):  # older releases schedule only from a queue that has a parent
                    queue = name_of(self.workspace.create(manifest("kai/queue", name=name, parent=queue)))
            elif not self.workspace.cluster.find(f"/apis/scheduling.run.ai/v2/queues/{queue}"):
                raise Inconclusive(f"there is no KAI Queue {queue}; check products.kai.queue in the config")
            else:
                self._require_queue_unused(queue)
            self._queue = queue
            self._require_canary_scheduled(self.create_pod_group("canary", None), self._scheduler)

    def _require_queue_unused(self, queue: str) -> None:
        """Raise Inconclusive if other workloads run in the queue. At its limit, KAI evicts them from any node."""
        selectors = {"labelSelector": f"{QUEUE_LABEL}={queue}", "fieldSelector": NOT_FINISHED}
        for pod in filter(self._is_tenant, self.workspace.cluster.each("/api/v1/pods", **selectors)):
            raise Inconclusive(
                f"the test was not run, because KAI could evict pod {name_of(pod)} to make room in Queue {queue} for "
                "the suite's gang. Set products.kai.queue to an unused Queue, or leave it out"
            )

    def may_evict(self, pod: Json) -> bool:
        """Return whether KAI scheduled the pod. It ignores preemptionPolicy when it reclaims or consolidates."""
        return bool(pod["spec"].get("schedulerName") == self._scheduler)

    def _uses_accelerator(self, pod: Json, pool: NodeDevices) -> bool:
        has_fraction = bool(FRACTION_ANNOTATIONS & pod["metadata"].get("annotations", {}).keys())
        return has_fraction or super()._uses_accelerator(pod, pool)

    def create_pod_group(self, name: str, size: int | None) -> Json:
        self._groups[name] = self.workspace.create(
            manifest("kai/pod-group", name=name, size=size or 1, queue=self._queue)
        )
        return {
            "metadata": {
                "labels": {QUEUE_LABEL: self._queue},
                "annotations": {"pod-group-name": name_of(self._groups[name])},
            },
            "spec": {"schedulerName": self._scheduler},
        }

    def remedy_for(self, cluster_message: str) -> str:
        if not (NO_CLASS.search(cluster_message) or NO_HANDLER.search(cluster_message)):
            return ""
        return (
            "Before 0.16, KAI's webhook gives each GPU pod a RuntimeClass, nvidia by default. Upgrade KAI, or set "
            'admission.gpuPodRuntimeClassName in its Helm chart to a RuntimeClass that works, or to "" (from 0.13).'
        )

    def why_waiting(self, name: str, pods: list[Json]) -> str | None:
        conditions = self.workspace.read(self._groups[name]).get("status", {}).get("schedulingConditions", [])
        for entry in conditions:
            details = [reason["message"] for reason in entry.get("reasons", [])]
            for message in (entry.get("message", ""), *details):
                if "required for gang scheduling" in message:
                    return str(message)
        return None
