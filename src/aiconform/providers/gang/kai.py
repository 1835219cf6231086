"""The KAI scheduler."""

import re

from aiconform.errors import Inconclusive
from aiconform.framework.workspace import Workspace
from aiconform.inventory.nodes import live_pods, requested
from aiconform.inventory.pools import NodeDevices
from aiconform.kube.objects import Json, name_of
from aiconform.kube.permissions import MANAGE, cluster_wide, in_namespace
from aiconform.probes.pods import NO_HANDLER
from aiconform.providers.gang.base import GangScheduler, QueueAndSchedulerNameSettings
from aiconform.suite import manifest

GROUP = "scheduling.run.ai"
NO_CLASS = re.compile(r'RuntimeClass "[^"]*" not found')


class Kai(GangScheduler):
    """KAI: an annotation puts a pod in a PodGroup, whose status reports why it is pending."""

    KEY = "kai"
    NAME = "KAI"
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
            self._queue = queue
            self._require_canary_scheduled(self.create_pod_group("canary", None), self._scheduler)

    def workers_with_accelerator(self, pool: NodeDevices, leased: int) -> int:
        """Return the usual number, or raise Inconclusive if the test could disturb other workloads.

        KAI frees capacity for a gang by moving or evicting pods that it scheduled earlier.
        """
        for pod in live_pods(self.workspace.cluster, pool.node):
            has_accelerator = pod["spec"].get("resourceClaims") or requested(pod, pool.request)
            if has_accelerator and pod["spec"].get("schedulerName") == self._scheduler:
                raise Inconclusive(
                    f"the test was not run, because KAI could evict pod {name_of(pod)} from node {pool.node} to free "
                    "accelerators for the suite's gang. Run again when an accelerator node is idle"
                )
        return super().workers_with_accelerator(pool, leased)

    def create_pod_group(self, name: str, size: int | None) -> Json:
        self._groups[name] = self.workspace.create(
            manifest("kai/pod-group", name=name, size=size or 1, queue=self._queue)
        )
        return {
            "metadata": {
                "labels": {"kai.scheduler/queue": self._queue},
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
