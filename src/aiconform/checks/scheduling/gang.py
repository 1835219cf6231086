"""Submits gangs to leased nodes, limits their capacity, and checks how they are scheduled."""

import contextlib
import time
from collections.abc import Iterator
from typing import Self

from aiconform.checks.scheduling import gang_blockers, gang_workloads
from aiconform.checks.scheduling.gang_workloads import Gang
from aiconform.errors import ClusterRefusal, Inconclusive, Skip, Violation
from aiconform.framework.network_policies import inconclusive_if_blocked
from aiconform.inventory.nodes import requested
from aiconform.inventory.pools import NodeDevices
from aiconform.kube.conditions import unschedulable_message
from aiconform.kube.objects import Json, name_of
from aiconform.kube.wait import NotYet, Timeout, quiet_window
from aiconform.probes.accelerator_pods import AcceleratorPod, AcceleratorPods
from aiconform.providers.gang.base import SIZE, GangScheduler

QUIET_PERIODS = 2  # how long a gang must stay pending, in timeouts.quiet. By default, as long as in the upstream test
NOT_A_GANG = (
    "Check that the scheduler has gang scheduling turned on, and that it waits for the gang's full size. If the "
    "config describes it, check that gang.member and gang.group are what makes a pod a member of a gang."
)


def count_with_accelerator(scheduler: GangScheduler, pool: NodeDevices, devices: int, size: int = SIZE) -> int:
    """Return how many workers of a gang request an accelerator, if this many of the pool's kind are leased.

    With too few, the first workers go without. The gang can then still be scheduled in part.
    """
    count = scheduler.workers_with_accelerator(pool, devices)
    if not scheduler.takes_jobs or size == SIZE:
        return count
    if not scheduler.has_quota:
        raise Skip("this gang scheduler takes only Jobs and has no quota, so a larger gang cannot be limited")
    return 0  # a Job's pods are all alike, so all go without


class GangCheck:
    """One gang scheduling scenario: the capacity that it leaves for its gangs, and what it requires of them."""

    workers_with_accelerator: int
    need: int  # how much of `_resource` one gang needs
    _resource: str

    def __init__(
        self,
        accelerator_pods: AcceleratorPods,
        scheduler: GangScheduler,
        size: int = SIZE,
        first_node: AcceleratorPods | None = None,
    ) -> None:
        """With `first_node`, the first worker runs there. Capacity is limited only on the other node."""
        self.accelerator_pods = accelerator_pods
        self.size = size
        self._first_node = first_node
        self._nodes = [first_node, accelerator_pods] if first_node else [accelerator_pods]
        self.scheduler = scheduler
        self.workspace = accelerator_pods.workspace
        self._quota_is_short = False
        self._ran_on: dict[str, list[str]] = {}  # by gang, the nodes of its workers
        self._blockers = gang_blockers.Blockers(accelerator_pods)
        self._scheduling_delay = 0.0  # seconds that the scheduler took to schedule a control pod

    def start(self) -> Self:
        """Ask the gang scheduler how many workers can have an accelerator on the leased nodes."""
        pool = self.accelerator_pods.pool
        leased = sum(node.leased for node in self._nodes)
        self.workers_with_accelerator = count_with_accelerator(self.scheduler, pool, leased, self.size)
        for node in self._nodes:
            self.scheduler.require_no_eviction(node.pool)
        if self.workers_with_accelerator:
            self.need = self.workers_with_accelerator
            self._resource = pool.request
        else:  # the quota has to count pods instead
            self.need = self.size
            self._resource = "pods"
        return self

    def leave_free(self, devices: int) -> None:
        """Occupy the node's accelerators with blocker pods, so that only this many stay free."""
        self._blockers.leave_free(devices)

    def set_capacity(self, devices: int) -> None:
        """Give the gangs this much capacity: by the scheduler's quota, or else by occupying the other accelerators."""
        if not self.scheduler.has_quota:
            self._blockers.leave_free(devices, to_free_later=self.need - devices)
            return
        self._quota_is_short = devices < self.need
        quota = devices * self.accelerator_pods.pool.unit if self.workers_with_accelerator else devices
        self.scheduler.set_quota(self._resource, quota)
        self.workspace.observe(f"the quota available to the gang is {quota} of {self._resource}")

    def submit(self, *names: str, together: bool = True) -> list[Gang]:
        """Create one gang for each name. With `together=False`, its workers are ordinary, independent pods."""
        with self._scheduler_remedy():
            return gang_workloads.submit(
                self.accelerator_pods,
                self.scheduler,
                self.workers_with_accelerator,
                names,
                together,
                self.size,
                self._first_node,
            )

    @contextlib.contextmanager
    def _scheduler_remedy(self) -> Iterator[None]:
        """Add the remedy for a worker that is refused because of what the gang scheduler's webhook added to it."""
        try:
            yield
        except ClusterRefusal as error:
            if not (self.accelerator_pods.runtime_class or self.workspace.config.probe.default_runtime_class):
                error.remedy = error.remedy or self.scheduler.remedy_for(error.cluster_message)
            raise

    def require_partly_scheduled(self, group: Gang) -> None:
        """Require that all but one of a gang's workers are scheduled when they are independent, and then delete them.

        This is the control. Without it, a gang that stays pending might only mean that no worker fits.
        """
        fitting = self.size - 1

        def all_but_one() -> list[Json]:
            scheduled = group.scheduled_pods(latest=False)
            if len(scheduled) >= fitting:
                return scheduled
            state = f"{len(scheduled)} of {self.size} are scheduled"
            raise NotYet(f"{state}, although there is capacity for {fitting}. Is the scheduler running?")

        began = time.monotonic()
        what = f"{fitting} of {self.size} control pods, which are not a gang, to be scheduled"
        running = self.workspace.wait(what, all_but_one, self.workspace.timeouts.gang)
        self._scheduling_delay = time.monotonic() - began
        with self._scheduler_remedy():
            for pod in running:
                self.accelerator_pods.probes.wait_for_result(pod)
        if len(group.scheduled_pods()) == self.size:
            raise Inconclusive(
                f"all control pods were scheduled, so the suite could not limit capacity to {fitting} pod(s), which "
                "it needs to test that a gang waits. Check the gang section of the config"
            )
        names = ", ".join(map(name_of, running))
        self.workspace.observe(f"only {fitting} pod(s) fit: one control pod is pending, and these run: {names}")
        group.end(*running)

    def watch_pending(self, group: Gang) -> list[Json]:
        """Watch a gang that does not fit. Return its scheduled workers as soon as it has any.

        Return none if it stays pending for a while after the scheduler has reported a lack of capacity.
        """
        timeouts = self.workspace.timeouts
        cluster = self.workspace.cluster
        seconds = QUIET_PERIODS * timeouts.quiet
        windows = [quiet_window(cluster, self._scheduling_delay + timeouts.quiet)]

        def decided() -> list[Json]:
            is_final_check = len(windows) > 1 and all(has_ended() for has_ended in windows)
            reason = self.scheduler.why_waiting(group.name, group.pods(latest=False))
            if scheduled := group.scheduled_pods(latest=is_final_check):
                return scheduled
            if not reason:
                raise NotYet(f"no worker is scheduled, but {self.scheduler.name} has not reported a lack of capacity")
            if len(windows) == 1:  # a scheduler may refuse a gang at first, and give way later
                windows.append(quiet_window(cluster, seconds))
            if not (is_final_check and all(has_ended() for has_ended in windows)):
                raise NotYet(reason)
            self.workspace.observe(f"no worker is scheduled, and the gang scheduler reports: {reason}")
            return []

        what = "the gang scheduler to report why it keeps the gang pending"
        return self.workspace.wait(what, decided, timeouts.gang + seconds)

    def require_none_scheduled(self, group: Gang) -> None:
        """Require that no worker is scheduled for a while, and that the scheduler reports a lack of capacity."""
        if scheduled := self.watch_pending(group):
            raise self.error_for_scheduled_workers(scheduled)

    def require_blockers_running(self) -> None:
        """Raise Inconclusive if a blocker pod has stopped, which gives the gang more capacity than intended."""
        self._blockers.require_running()

    def _failure_unless_contended(self, what: str, remedy: str = "") -> Exception:
        """Return a Violation, or Inconclusive if something else may have changed the capacity of a leased node."""
        errors = [node.failure_unless_contended(what, remedy) for node in self._nodes]
        return next((error for error in errors if isinstance(error, Inconclusive)), errors[0])

    def error_for_scheduled_workers(self, scheduled: list[Json], detail: str = "", remedy: str = "") -> Exception:
        """Return the error to raise when workers were scheduled although their gang does not fit."""
        self.require_blockers_running()
        if self._quota_is_short and (queue := self.scheduler.existing_queue):
            return Inconclusive(
                f"the gang was admitted when it should have waited, but other workloads may have released quota in "
                f"queue {queue}. Run again"
            )
        fitting = "one" if self.size == SIZE else self.size - 1
        message = (
            f"at least {len(scheduled)} of {self.size} workers were scheduled although there is capacity for only "
            f"{fitting}; the whole gang should have stayed pending, but pod {name_of(scheduled[0])} got a node{detail}"
        )
        if self._quota_is_short:
            return Violation(message, remedy=NOT_A_GANG)
        return self._failure_unless_contended(message, remedy or NOT_A_GANG)

    def _next_scheduled(self, groups: list[Gang]) -> Gang:
        """Wait until every worker of one of these gangs is scheduled, and return that gang."""
        is_scheduler_at_fault = False  # whether nothing else explained the wait, at the latest check

        def scheduled_whole() -> Gang:
            nonlocal is_scheduler_at_fault
            is_scheduler_at_fault = False
            counts = {group.name: len(group.scheduled_pods(latest=False)) for group in groups}
            if whole := [group for group in groups if counts[group.name] == self.size]:
                return whole[0]
            state = ", ".join(
                f"gang {name!r} has {count} of {self.size} workers scheduled" for name, count in counts.items()
            )
            if partial := [group for group in groups if counts[group.name]]:
                raise NotYet(state, self._error_for_partial_gang(partial[0], state))
            reasons = [self.scheduler.why_waiting(group.name, group.pods()) for group in groups]
            is_scheduler_at_fault = True
            raise NotYet("; ".join([state, *filter(None, reasons)]))

        try:
            return self.workspace.wait(
                "every worker pod to be scheduled", scheduled_whole, self.workspace.timeouts.gang
            )
        except Violation as error:
            raise self._failure_unless_contended(str(error)) from error
        except Timeout as error:
            if is_scheduler_at_fault:
                raise self._error_for_stalled_gang(error) from error
            raise

    def _error_for_partial_gang(self, group: Gang, state: str) -> Exception:
        """Return the error to raise if a gang stays scheduled in part."""
        # A quota admits a whole gang even if another tenant has taken one of its devices.
        if self.scheduler.has_quota:
            for pod in group.pods():
                if message := unschedulable_message(pod):
                    return Inconclusive(
                        f"the gang was admitted by quota, but a worker is Unschedulable ({message}). "
                        "Another workload may have taken its accelerator. Run again"
                    )
        return Violation(f"a gang stays scheduled in part, and must be scheduled whole or not at all: {state}")

    def _error_for_stalled_gang(self, timeout: Timeout) -> Exception:
        """Return the error to raise when a gang was not scheduled at all, although it should fit."""
        for node in self._nodes:
            if node.recount().free < self.workers_with_accelerator // len(self._nodes):
                return Inconclusive(
                    f"other workloads took {node.pool}, so the gang no longer fits. Run again ({timeout})"
                )
        if queue := self.scheduler.existing_queue:
            return Inconclusive(
                f"the gang did not start, but the existing queue {queue} may have no quota left. Name another queue "
                f"in the config, or none, so that the suite creates its own ({timeout})"
            )
        return self._failure_unless_contended(f"a gang that has enough capacity does not start: {timeout}")

    def require_finished(self, *groups: Gang) -> None:
        """Require that every worker is scheduled, opens its accelerator, reaches the rest of its gang, and ends."""
        remaining = list(groups)
        with self._scheduler_remedy():
            while remaining:
                group = self._next_scheduled(remaining)
                self._require_workers_connect(group)
                group.finish()
                remaining.remove(group)
        self.require_blockers_running()
        self.workspace.observe(f"all {self.size * len(groups)} workers reached the rest of their gang over the network")

    def require_on_both_nodes(self, group: Gang) -> None:
        """Require that the workers ran where they were sent. Otherwise the gang did not span nodes."""
        wanted = sorted(node.pool.node for node in self._nodes)
        found = sorted(self._ran_on[group.name])
        if found != wanted:
            raise Inconclusive(
                f"the workers should have run on {' and '.join(wanted)}, but ran on {' and '.join(found)}, so a gang "
                "that spans those nodes was not tested. Check whether admission changes a pod's affinity"
            )
        self.workspace.observe(f"the workers ran on {' and '.join(found)}")

    def _node_of(self, pod: Json) -> AcceleratorPods:
        on_node = (node for node in self._nodes if node.pool.node == pod["spec"].get("nodeName"))
        return next(on_node, self.accelerator_pods)

    def _as_accelerator_pod(self, pod: Json) -> AcceleratorPod:
        count = len(pod["spec"].get("resourceClaims", [])) or requested(pod, self.accelerator_pods.pool.request)
        return AcceleratorPod(pod, count, None)

    def _require_workers_connect(self, group: Gang) -> None:
        """Require that each worker runs, and receives the gang's nonce from the other over the network."""
        pods = group.scheduled_pods(latest=False)
        self._ran_on[group.name] = [pod["spec"]["nodeName"] for pod in pods]
        workers = list(map(self._as_accelerator_pod, pods))
        if len(workers) != self.size:
            raise Inconclusive(gang_workloads.WORKER_LOST)
        for worker in workers:
            if worker.count:
                self._node_of(worker.pod).require_working(worker)
            else:
                self.accelerator_pods.probes.wait_for_result(worker.pod)

        def connected() -> None:
            for worker in workers:
                if not self.accelerator_pods.probes.latest_result(worker.pod, "probe")["met"]:
                    raise NotYet(f"pod {name_of(worker.pod)} runs, but has received nothing from the other worker")

        with inconclusive_if_blocked(self.workspace, *group.connections()):
            what = "the gang's workers to reach each other over the network"
            self.workspace.wait(what, connected, self.workspace.timeouts.gang)
