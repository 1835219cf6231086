"""Gangs of two workers on a leased node, and the room that they have there."""

import time
from typing import Self

from aiconform.checks.scheduling import gang_workloads
from aiconform.checks.scheduling.gang_workloads import Gang
from aiconform.errors import Inconclusive, Violation
from aiconform.inventory.nodes import requested
from aiconform.kube.conditions import unschedulable_message
from aiconform.kube.objects import Json, lingering_sidecars, name_of
from aiconform.kube.wait import NotYet, Timeout, quiet_window
from aiconform.probes.accelerator_pods import MAX_PODS_TO_FILL, AcceleratorPod, AcceleratorPods
from aiconform.providers.gang.base import SIZE, GangScheduler


class GangCheck:
    workers_with_accelerator: int
    need: int
    _resource: str

    def __init__(self, holders: AcceleratorPods, scheduler: GangScheduler) -> None:
        self.holders, self.scheduler, self.workspace = holders, scheduler, holders.workspace
        self._quota_is_short = False
        self._blockers: list[AcceleratorPod] = []
        self._reaction = 0.0  # how long the scheduler took to place the control

    def start(self) -> Self:
        """Ask the gang scheduler how many workers can have an accelerator on the leased node."""
        # With one accelerator, the first worker goes without: the gang can still be placed in part.
        self.workers_with_accelerator = self.scheduler.workers_with_accelerator(self.holders.pool, self.holders.leased)
        # Where none holds one, the quota is on pods.
        self.need, self._resource = (
            (self.workers_with_accelerator, self.holders.pool.request)
            if self.workers_with_accelerator
            else (SIZE, "pods")
        )
        return self

    def leave_free(self, devices: int) -> None:
        """Fills the node with other pods, but for this many devices."""
        pool = self.holders.pool
        if pool.shared and (pool.dra_version or pool.free > MAX_PODS_TO_FILL):
            raise Inconclusive(
                f"{pool} is shared too widely to be filled; give the gang scheduler a queue in the config"
            )
        while len(self._blockers) > pool.free - devices:
            self.holders.delete_pod(self._blockers.pop())
        added = [self.holders.start(f"blocker-{n}") for n in range(len(self._blockers), pool.free - devices)]
        self._blockers += added
        for blocker in added:
            self.holders.require_working(blocker)
        self.workspace.observe(f"{devices} of {pool} left free")

    def set_capacity(self, devices: int) -> None:
        if self.scheduler.has_quota:
            self._quota_is_short = devices < self.need
            devices *= self.holders.pool.unit if self.workers_with_accelerator else 1
            self.scheduler.set_quota(self._resource, devices)
            self.workspace.observe(f"the quota is {devices} of {self._resource}")
        else:
            self.leave_free(devices)

    def submit(self, *names: str, together: bool = True) -> list[Gang]:
        return gang_workloads.submit(self.holders, self.scheduler, self.workers_with_accelerator, names, together)

    def require_partly_scheduled(self, group: Gang) -> None:
        """The control: without it, "none was placed" might only mean that none fits."""

        def some_placed() -> list[Json]:
            if placed := group.scheduled_pods(latest=False):
                return placed
            raise NotYet("none is placed, though one fits; is the scheduler running?")

        began = time.monotonic()
        first = self.workspace.wait("a worker to be placed", some_placed, self.workspace.timeouts.gang)[0]
        self._reaction = time.monotonic() - began
        self.holders.probes.wait_for_result(first)
        if len(group.scheduled_pods()) == SIZE:
            raise Inconclusive(
                "both workers were placed, so the suite could not limit their room; check gang in the config"
            )
        self.workspace.observe(f"{name_of(first)} runs, and its peer waits")
        group.end(first)

    def require_none_scheduled(self, group: Gang) -> None:
        is_over = quiet_window(self.workspace.cluster, self._reaction + self.workspace.timeouts.quiet)

        def explained() -> str:
            is_last, reason = is_over(), self.scheduler.why_waiting(group.name, group.pods(latest=False))
            if placed := group.scheduled_pods(latest=is_last):
                if self.scheduler.has_quota and (queue := self.scheduler.existing_queue):
                    raise Inconclusive(f"the gang was admitted, and quota may have come free in {queue}; run again")
                said = f"{len(placed)} of {SIZE} workers placed, with room for one: {name_of(placed[0])}"
                raise Violation(said) if self._quota_is_short else self.holders.failure_unless_contended(said)
            if not reason:
                raise NotYet(f"none is placed, but {self.scheduler.name} has not said that it lacks room")
            if not (is_last and is_over()):  # the reason may date from before the last worker came
                raise NotYet(reason)
            return reason

        reason = self.workspace.wait("the gang scheduler to say why", explained, self.workspace.timeouts.gang)
        self.workspace.observe(f"none is placed: {reason}")

    def _await_placement(self, groups: list[Gang]) -> None:
        """A gang that it had to see through and remove is taken out of `groups`."""
        probes, blamable = self.holders.probes, False

        def all_placed() -> None:
            nonlocal blamable
            placed = {group.name: group.scheduled_pods(latest=False) for group in groups}
            if all(len(pods) == SIZE for pods in placed.values()):
                return
            for group in groups:
                # An injected sidecar outlives its worker, and would keep the devices from the next gang.
                if len(pods := placed[group.name]) == SIZE and all(lingering_sidecars(pod, "probe") for pod in pods):
                    self._require_meeting([group])
                    group.end(pods[0])
                    groups.remove(group)
                    blamable = False
                    raise NotYet(f"gang {group.name} has only just ended")
            state = ", ".join(f"{name} has {len(pods)} of {SIZE} workers placed" for name, pods in placed.items())
            blamable = False
            if split := [group for group in groups if 0 < len(placed[group.name]) < SIZE]:
                # A quota admits a gang whole even if another tenant has taken one of its devices.
                if self.scheduler.has_quota and (
                    said := next(filter(None, map(unschedulable_message, split[0].pods())), 0)
                ):
                    raise NotYet(state, Inconclusive(f"an admitted worker has no room ({said}); run again"))
                raise NotYet(state, Violation(f"a gang stays placed in part: {state}"))
            # A gang may rightly wait behind one that is slow to start, or that cannot end.
            for pod in (pod for pods in placed.values() for pod in pods):
                probes.latest_result(pod, "probe")
                if pod["status"]["phase"] != "Succeeded":
                    raise NotYet(f"{state}; {name_of(pod)} has not ended. Is a sidecar or a NetworkPolicy in its way?")
            reasons = [self.scheduler.why_waiting(g.name, g.pods()) for g in groups if not placed[g.name]]
            blamable = True
            raise NotYet("; ".join([state, *filter(None, reasons)]))

        timeouts = self.workspace.timeouts
        try:
            self.workspace.wait("every worker to be placed", all_placed, timeouts.gang * len(groups))
        except Violation as error:
            raise self.holders.failure_unless_contended(str(error)) from error
        except Timeout as error:
            if not blamable:
                raise
            if self.holders.recount().free < self.workers_with_accelerator:
                raise Inconclusive(f"other workloads took {self.holders.pool}; run again ({error})") from error
            if queue := self.scheduler.existing_queue:
                raise Inconclusive(f"queue {queue} may have no room; name another, or none ({error})") from error
            raise self.holders.failure_unless_contended(f"a gang that has room does not start: {error}") from error

    def require_finished(self, *groups: Gang) -> None:
        self._await_placement(remaining := list(groups))
        self._require_meeting(remaining)

    def _require_meeting(self, groups: list[Gang]) -> None:
        members = [
            AcceleratorPod(
                pod, len(pod["spec"].get("resourceClaims", [])) or requested(pod, self.holders.pool.request), None
            )
            for group in groups
            for pod in group.pods(latest=False)
        ]
        if len(members) != SIZE * len(groups):
            raise Inconclusive("a worker was taken away after it was placed; run again")
        for member in members:
            self.holders.require_working(member) if member.count else self.holders.probes.wait_for_result(member.pod)

        def met() -> None:
            for member in members:
                if not self.holders.probes.latest_result(member.pod, "probe")["met"]:
                    raise NotYet(f"{name_of(member.pod)} runs, and has not heard from its peer")

        try:
            self.workspace.wait("the workers to reach each other", met, self.workspace.timeouts.gang)
        except Timeout as error:
            raise Inconclusive(
                f"{error}. Does a NetworkPolicy cut pods of one namespace off from each other?"
            ) from error
        self.workspace.observe(f"all {len(members)} workers heard their gang's nonce from their peer")
