"""Submits gangs of two workers to a leased node, limits their capacity, and checks how they are scheduled."""

import contextlib
import time
from collections.abc import Iterator
from itertools import chain
from typing import Self

from aiconform.checks.scheduling import gang_workloads
from aiconform.checks.scheduling.gang_workloads import Gang
from aiconform.errors import ClusterRefusal, Inconclusive, Violation
from aiconform.framework.network_policies import Connection, inconclusive_if_blocked
from aiconform.inventory.nodes import requested
from aiconform.kube.conditions import unschedulable_message
from aiconform.kube.objects import Json, lingering_sidecars, name_of
from aiconform.kube.wait import NotYet, Timeout, quiet_window
from aiconform.probes.accelerator_pods import MAX_PODS_TO_FILL, AcceleratorPod, AcceleratorPods
from aiconform.providers.gang.base import SIZE, GangScheduler


class GangCheck:
    """One gang scheduling scenario: the capacity that it leaves for its gangs, and what it requires of them."""

    workers_with_accelerator: int
    need: int  # how much of `_resource` one gang needs
    _resource: str

    def __init__(self, accelerator_pods: AcceleratorPods, scheduler: GangScheduler) -> None:
        self.accelerator_pods = accelerator_pods
        self.scheduler = scheduler
        self.workspace = accelerator_pods.workspace
        self._quota_is_short = False
        self._blockers: list[AcceleratorPod] = []  # pods that only occupy accelerators
        self._scheduling_delay = 0.0  # seconds that the scheduler took to schedule a control pod

    def start(self) -> Self:
        """Ask the gang scheduler how many workers can have an accelerator on the leased node."""
        # With one accelerator, the first worker goes without. The gang can then still be scheduled in part.
        self.workers_with_accelerator = self.scheduler.workers_with_accelerator(
            self.accelerator_pods.pool, self.accelerator_pods.leased
        )
        if self.workers_with_accelerator:
            self.need = self.workers_with_accelerator
            self._resource = self.accelerator_pods.pool.request
        else:  # the quota has to count pods instead
            self.need = SIZE
            self._resource = "pods"
        return self

    def leave_free(self, devices: int) -> None:
        """Occupy the node's accelerators with blocker pods, so that only this many stay free."""
        pool = self.accelerator_pods.pool
        if pool.shared and (pool.dra_version or pool.free > MAX_PODS_TO_FILL):
            raise Inconclusive(
                f"{pool} has too many shared slots for the suite to occupy them all, so it cannot limit the gang's "
                "capacity. Run on a node whose accelerators are not shared. If the config describes your scheduler, "
                "gang.queue can limit the gang by a quota instead"
            )
        while len(self._blockers) > pool.free - devices:
            self.accelerator_pods.delete_pod(self._blockers.pop())
        added = [self.accelerator_pods.start(f"blocker-{n}") for n in range(len(self._blockers), pool.free - devices)]
        self._blockers += added
        for blocker in added:
            self.accelerator_pods.require_working(blocker)
        self.workspace.observe(f"{devices} device(s) of {pool} left free for the gang")

    def set_capacity(self, devices: int) -> None:
        """Give the gangs this much capacity: by the scheduler's quota, or else by occupying the other accelerators."""
        if not self.scheduler.has_quota:
            self.leave_free(devices)
            return
        self._quota_is_short = devices < self.need
        quota = devices * self.accelerator_pods.pool.unit if self.workers_with_accelerator else devices
        self.scheduler.set_quota(self._resource, quota)
        self.workspace.observe(f"the quota available to the gang is {quota} of {self._resource}")

    def submit(self, *names: str, together: bool = True) -> list[Gang]:
        """Create one gang for each name. With `together=False`, its workers are ordinary, independent pods."""
        with self._scheduler_remedy():
            return gang_workloads.submit(
                self.accelerator_pods, self.scheduler, self.workers_with_accelerator, names, together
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
        """Require that exactly one of two independent workers is scheduled, and then delete both.

        This is the control. Without it, a gang that stays pending might only mean that no worker fits.
        """

        def some_scheduled() -> list[Json]:
            if scheduled := group.scheduled_pods(latest=False):
                return scheduled
            raise NotYet("neither is scheduled, although there is capacity for one. Is the scheduler running?")

        began = time.monotonic()
        what = "one of two control pods, which are not a gang, to be scheduled"
        first = self.workspace.wait(what, some_scheduled, self.workspace.timeouts.gang)[0]
        self._scheduling_delay = time.monotonic() - began
        with self._scheduler_remedy():
            self.accelerator_pods.probes.wait_for_result(first)
        if len(group.scheduled_pods()) == SIZE:
            raise Inconclusive(
                "both control pods were scheduled, so the suite could not limit capacity to one pod, which it needs "
                "to test that a gang waits. Check the gang section of the config"
            )
        self.workspace.observe(f"control pod {name_of(first)} runs and the other is pending, so only one pod fits")
        group.end(first)

    def require_none_scheduled(self, group: Gang) -> None:
        """Require that no worker is scheduled for a while, and that the scheduler reports a lack of capacity."""
        has_window_ended = quiet_window(self.workspace.cluster, self._scheduling_delay + self.workspace.timeouts.quiet)

        def pending_reason() -> str:
            is_final_check = has_window_ended()
            reason = self.scheduler.why_waiting(group.name, group.pods(latest=False))
            if scheduled := group.scheduled_pods(latest=is_final_check):
                raise self._error_for_scheduled_workers(scheduled)
            if not reason:
                raise NotYet(f"no worker is scheduled, but {self.scheduler.name} has not reported a lack of capacity")
            if not (is_final_check and has_window_ended()):  # the reason may be older than the last worker
                raise NotYet(reason)
            return reason

        what = "the gang scheduler to report why it keeps the gang pending"
        reason = self.workspace.wait(what, pending_reason, self.workspace.timeouts.gang)
        self.workspace.observe(f"no worker is scheduled, and the gang scheduler reports: {reason}")

    def _error_for_scheduled_workers(self, scheduled: list[Json]) -> Exception:
        """Return the error to raise when workers were scheduled although their gang does not fit."""
        self.accelerator_pods.probes.require_running(*(blocker.pod for blocker in self._blockers))
        if self.scheduler.has_quota and (queue := self.scheduler.existing_queue):
            return Inconclusive(
                f"the gang was admitted when it should have waited, but other workloads may have released quota in "
                f"queue {queue}. Run again"
            )
        message = (
            f"{len(scheduled)} of {SIZE} workers were scheduled although there is capacity for only one; "
            f"the whole gang should have stayed pending, but pod {name_of(scheduled[0])} got a node"
        )
        return Violation(message) if self._quota_is_short else self.accelerator_pods.failure_unless_contended(message)

    def _wait_until_scheduled(self, groups: list[Gang]) -> None:
        """Wait until every worker of every gang is scheduled.

        A gang whose sidecars keep it from ending is checked and deleted here, and removed from `groups`.
        """
        is_scheduler_at_fault = False  # whether nothing else explained the wait, at the latest check

        def all_scheduled() -> None:
            nonlocal is_scheduler_at_fault
            scheduled = {group.name: group.scheduled_pods(latest=False) for group in groups}
            if all(len(pods) == SIZE for pods in scheduled.values()):
                return
            for group in groups:
                pods = scheduled[group.name]
                # An injected sidecar outlives its worker, and would keep the devices from the next gang.
                if len(pods) == SIZE and all(lingering_sidecars(pod, "probe") for pod in pods):
                    self._require_workers_connect([group])
                    group.end(pods[0])
                    groups.remove(group)
                    is_scheduler_at_fault = False
                    raise NotYet(f"gang {group.name!r} has only just ended, and the next has not been scheduled yet")
            state = ", ".join(
                f"gang {name!r} has {len(pods)} of {SIZE} workers scheduled" for name, pods in scheduled.items()
            )
            is_scheduler_at_fault = False
            if partial := [group for group in groups if 0 < len(scheduled[group.name]) < SIZE]:
                raise NotYet(state, self._error_for_partial_gang(partial[0], state))
            # A gang may rightly wait behind one that is slow to start, or that cannot end.
            for pod in chain.from_iterable(scheduled.values()):
                self.accelerator_pods.probes.latest_result(pod, "probe")
                if pod["status"]["phase"] != "Succeeded":
                    raise NotYet(
                        f"{state}; pod {name_of(pod)} has not ended, so its capacity is not free for the next gang"
                    )
            pending = [group for group in groups if not scheduled[group.name]]
            reasons = [self.scheduler.why_waiting(group.name, group.pods()) for group in pending]
            is_scheduler_at_fault = True
            raise NotYet("; ".join([state, *filter(None, reasons)]))

        seconds = self.workspace.timeouts.gang * len(groups)
        try:
            self.workspace.wait("every worker pod to be scheduled", all_scheduled, seconds)
        except Violation as error:
            raise self.accelerator_pods.failure_unless_contended(str(error)) from error
        except Timeout as error:
            if is_scheduler_at_fault:
                raise self._error_for_stalled_gang(error) from error
            # Workers end only once they have met, and until then they keep the next gang waiting.
            with inconclusive_if_blocked(self.workspace, *self._missed_connections(groups)):
                raise

    def _missed_connections(self, groups: list[Gang]) -> list[Connection]:
        """Return the connection of each gang whose workers all run, but have not met."""
        missed = []
        for group in groups:
            pods = group.scheduled_pods()
            with contextlib.suppress(NotYet):
                answers = [self.accelerator_pods.probes.latest_result(pod, "probe") for pod in pods]
                if len(pods) == SIZE and not all(answer.get("met") for answer in answers):
                    missed.append(group.connection())
        return missed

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
        if self.accelerator_pods.recount().free < self.workers_with_accelerator:
            return Inconclusive(
                f"other workloads took {self.accelerator_pods.pool}, so the gang no longer fits. Run again ({timeout})"
            )
        if queue := self.scheduler.existing_queue:
            return Inconclusive(
                f"the gang did not start, but the existing queue {queue} may have no quota left. Name another queue "
                f"in the config, or none, so that the suite creates its own ({timeout})"
            )
        return self.accelerator_pods.failure_unless_contended(
            f"a gang that has enough capacity does not start: {timeout}"
        )

    def require_finished(self, *groups: Gang) -> None:
        """Require that every worker is scheduled, opens its accelerator and reaches the other worker of its gang."""
        remaining = list(groups)
        with self._scheduler_remedy():
            self._wait_until_scheduled(remaining)
            self._require_workers_connect(remaining)

    def _as_accelerator_pod(self, pod: Json) -> AcceleratorPod:
        count = len(pod["spec"].get("resourceClaims", [])) or requested(pod, self.accelerator_pods.pool.request)
        return AcceleratorPod(pod, count, None)

    def _require_workers_connect(self, groups: list[Gang]) -> None:
        """Require that each worker runs, and receives the gang's nonce from the other over the network."""
        workers = [self._as_accelerator_pod(pod) for group in groups for pod in group.pods(latest=False)]
        if len(workers) != SIZE * len(groups):
            raise Inconclusive(gang_workloads.WORKER_LOST)
        for worker in workers:
            if worker.count:
                self.accelerator_pods.require_working(worker)
            else:
                self.accelerator_pods.probes.wait_for_result(worker.pod)

        def connected() -> None:
            for worker in workers:
                if not self.accelerator_pods.probes.latest_result(worker.pod, "probe")["met"]:
                    raise NotYet(f"pod {name_of(worker.pod)} runs, but has received nothing from the other worker")

        with inconclusive_if_blocked(self.workspace, *(group.connection() for group in groups)):
            what = "the gang's workers to reach each other over the network"
            self.workspace.wait(what, connected, self.workspace.timeouts.gang)
        self.workspace.observe(f"all {len(workers)} workers reached the other worker of their gang over the network")
