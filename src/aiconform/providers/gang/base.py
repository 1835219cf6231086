"""The interface that each gang scheduler's adapter implements."""

from abc import ABC, abstractmethod

from aiconform.config.base import Name
from aiconform.errors import Inconclusive
from aiconform.framework.events import events_of
from aiconform.framework.labels import RUN_LABEL
from aiconform.inventory.nodes import live_pods, requested
from aiconform.inventory.pools import NodeDevices
from aiconform.kube.conditions import is_scheduled, unschedulable_message
from aiconform.kube.objects import Json, condition, name_of
from aiconform.kube.wait import NotYet, Timeout
from aiconform.probes.pods import Probes
from aiconform.providers.base import Provider, ProviderSettings

SIZE = 2  # the number of workers in a gang, unless its scenario says otherwise


class QueueSettings(ProviderSettings):
    """The settings of a gang scheduler that has queues."""

    queue: Name | None = None
    """An existing queue to use."""


class SchedulerNameSettings(ProviderSettings):
    """The settings of a gang scheduler that pods select by `schedulerName`."""

    scheduler_name: Name | None = None
    """The scheduler's name, if it is not the usual one."""


class QueueAndSchedulerNameSettings(QueueSettings, SchedulerNameSettings):
    """The settings of a gang scheduler that has queues, and that pods select by `schedulerName`."""


class GangScheduler(Provider, ABC):
    """An adapter for one gang scheduler: how to set quota, put pods in a gang, and read why a gang is pending."""

    has_quota = False  # whether a quota limits a gang; if not, the free devices of a node do
    is_quota_only = False  # whether it admits a gang by its quota alone, by design, whatever the nodes have free
    takes_jobs = False  # whether a gang is one Job; if not, it is pods that the suite creates

    @property
    def existing_queue(self) -> str | None:
        """The user-provided queue, if any. Other tenants may fill it, so a gang that waits in it is no failure."""
        return None

    def prepare(self) -> None:
        """Create what every gang needs, and check that the product runs. No accelerator is leased yet."""

    def workers_with_accelerator(self, pool: NodeDevices, leased: int) -> int:
        """Return how many workers of a gang get an accelerator."""
        return min(SIZE, leased)

    def may_evict(self, pod: Json) -> bool:
        """Return whether the product could evict this pod for a gang whose preemptionPolicy is Never."""
        return False

    def _uses_accelerator(self, pod: Json, pool: NodeDevices) -> bool:
        return bool(pod["spec"].get("resourceClaims") or requested(pod, pool.request))

    def _is_tenant(self, pod: Json) -> bool:
        return bool(pod["metadata"].get("labels", {}).get(RUN_LABEL) != self.workspace.run_id)

    def require_no_eviction(self, pool: NodeDevices) -> None:
        """Raise Inconclusive if the product could evict another workload to give its accelerator to a gang."""
        for pod in filter(self._is_tenant, live_pods(self.workspace.cluster, pool.node)):
            if self._uses_accelerator(pod, pool) and self.may_evict(pod):
                raise Inconclusive(
                    f"the test was not run, because {self.name} could evict pod {name_of(pod)} from node {pool.node} "
                    "to free accelerators for the suite's gang. Run again when an accelerator node is idle"
                )

    def set_quota(self, resource: str, devices: int) -> None:
        """Make this much of a resource available to the scenario's gangs. Implement it if `has_quota` is true."""
        raise NotImplementedError

    @abstractmethod
    def create_pod_group(self, name: str, size: int | None) -> Json:
        """Declare a gang, and return the patch for its pods or Job. With no size, the pods are not a gang."""

    def adapt(self, pods: list[Json]) -> list[Json]:
        """Return the gang's pods or Jobs as they should be created. Override this to inspect or change them."""
        return pods

    @abstractmethod
    def why_waiting(self, name: str, pods: list[Json]) -> str | None:
        """Return the scheduler's own message, once it has considered the whole gang and found too little capacity."""

    def eviction_note(self, name: str) -> str:
        """Return sentences on whether the product will evict this gang, which is scheduled in part, or else ""."""
        return ""

    def remedy_for(self, cluster_message: str) -> str:
        """Return the setting to change, if the product causes this refusal of a worker that names no RuntimeClass."""
        return ""

    def _canary(self, pod_patch: Json, name: str = "canary") -> Json:
        """Create a pod that needs no accelerator, to see how the scheduler treats it."""
        probes = Probes(self.workspace)
        return probes.start(name, [probes.container("probe", "inspect", {})], extra=pod_patch)

    def _require_canary_scheduled(self, pod_patch: Json, scheduler: str) -> None:
        """Require that a pod with no accelerator is scheduled. Whatever blocks it would block any gang too."""
        workspace = self.workspace
        pod = self._canary(pod_patch)
        assigned = pod["spec"].get("schedulerName")
        if assigned != scheduler:
            raise Inconclusive(
                f"admission changed the schedulerName of pod {name_of(pod)} from {scheduler} to {assigned}, so "
                f"{self.name} cannot be tested. Exempt namespace {self.workspace.namespace} from that webhook"
            )

        def noticed() -> None:
            if not condition(workspace.read(pod)["status"], "PodScheduled") and not events_of(workspace, name_of(pod)):
                raise NotYet(
                    "the pod has no PodScheduled condition and no events. "
                    f"If the scheduler has another name, set products.{self.KEY}.schedulerName in the config"
                )

        def scheduled() -> None:
            current = workspace.read(pod)
            if not is_scheduled(current):
                raise NotYet(unschedulable_message(current) or "the pod is Pending")

        self.await_controller(f"a scheduler named {scheduler} to process pod {name_of(pod)}", noticed)
        try:
            what = f"{self.name} to schedule pod {name_of(pod)}, which needs no accelerator"
            workspace.wait(what, scheduled, workspace.timeouts.gang)
        except Timeout as error:
            raise Inconclusive(f"{error}. Check that the pod's queue is open and has quota") from error
        workspace.observe(f"the scheduler {scheduler} is running: it scheduled a test pod")
        workspace.cluster.delete(workspace.path(pod))
