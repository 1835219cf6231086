"""What the suite needs of a gang scheduler."""

from abc import ABC, abstractmethod

from aiconform.config.base import Name
from aiconform.errors import Inconclusive
from aiconform.framework.events import events_of
from aiconform.inventory.pools import NodeDevices
from aiconform.kube.conditions import unschedulable_message
from aiconform.kube.objects import Json, condition, name_of
from aiconform.kube.wait import NotYet, Timeout
from aiconform.probes.pods import Probes
from aiconform.providers.base import Provider, ProviderSettings

SIZE = 2


class QueueSettings(ProviderSettings):
    queue: Name | None = None
    """An existing queue to use."""


class SchedulerNameSettings(ProviderSettings):
    scheduler_name: Name | None = None
    """The scheduler's name, if it is not the usual one."""


class QueueAndSchedulerNameSettings(QueueSettings, SchedulerNameSettings):
    pass


class GangScheduler(Provider, ABC):
    has_quota = False  # whether its room is a quota; if not, room is the free devices of a node
    takes_jobs = False  # whether a gang is one Job, and not pods that the suite creates

    @property
    def existing_queue(self) -> str | None:
        """A queue that was there before. Other tenants may fill it, so waiting in it is no failure."""
        return None

    def prepare(self) -> None:
        """Sees that the product runs, before any accelerator is leased."""

    def workers_with_accelerator(self, pool: NodeDevices, leased: int) -> int:
        """How many workers of a gang get an accelerator."""
        return min(SIZE, leased)

    def set_quota(self, resource: str, devices: int) -> None:
        raise NotImplementedError

    @abstractmethod
    def create_pod_group(self, name: str, size: int | None) -> Json:
        """Declares a gang, and returns what to merge into its pods or Job. With no size, they are not a gang."""

    def adapt(self, pods: list[Json]) -> list[Json]:
        """For a scheduler that must be told what each worker of a gang asks for."""
        return pods

    @abstractmethod
    def why_waiting(self, name: str, pods: list[Json]) -> str | None:
        """Its own words, once it has looked at the whole gang and found no room."""

    def _canary(self, pod_patch: Json, name: str = "canary") -> Json:
        probes = Probes(self.workspace)
        return probes.start(name, [probes.container("probe", "inspect", {})], extra=pod_patch)

    def _require_placement(self, pod_patch: Json, scheduler: str) -> None:
        """Runs one pod that needs no accelerator. What keeps it back would keep any gang back too."""
        workspace, pod = self.workspace, self._canary(pod_patch)

        def noticed() -> None:
            if not condition(workspace.read(pod)["status"], "PodScheduled") and not events_of(workspace, name_of(pod)):
                raise NotYet(f"nothing looked at it. If it has another name, set products.{self.KEY}.schedulerName")

        def placed() -> None:
            if not (now := workspace.read(pod))["spec"].get("nodeName"):
                raise NotYet(unschedulable_message(now) or "it is pending")

        self.await_controller(f"a scheduler named {scheduler} to take a pod", noticed)
        try:
            workspace.wait(f"{self.name} to place a pod that needs no accelerator", placed, workspace.timeouts.gang)
        except Timeout as error:
            raise Inconclusive(f"{error}. Check the queue that it uses") from error
        workspace.observe(f"{scheduler} placed a pod")
        workspace.cluster.delete(workspace.path(pod))
