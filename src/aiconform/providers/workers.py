"""Gangs of two workers on a leased node, and the room that they have there."""

import time
from dataclasses import dataclass

from aiconform.documents import overlay
from aiconform.errors import Inconclusive, Violation
from aiconform.kube.objects import Json, name_of
from aiconform.kube.wait import NotYet, Timeout
from aiconform.providers.gang import GangScheduler
from aiconform.providers.holders import Holder, Holders
from aiconform.providers.pools import Mode
from aiconform.suite import manifest

SIZE, PORT, MOST_BLOCKERS = 2, 8080, 32


@dataclass(frozen=True)
class Group:
    name: str
    members: list[Holder]


class Workers:
    def __init__(self, holders: Holders, scheduler: GangScheduler) -> None:
        self.holders, self.scheduler, self.workspace = holders, scheduler, holders.workspace
        # With one accelerator, the first worker goes without: the gang can still be placed in part.
        self.need = min(SIZE, holders.leased)
        self._blockers: list[Holder] = []
        self._reaction = 0.0  # how long the scheduler took to place the control

    def leave_free(self, devices: int) -> None:
        """Fills the node with other pods, but for this many devices."""
        pool = self.holders.pool
        if pool.shared and (pool.mode is Mode.DRA or pool.free > MOST_BLOCKERS):
            raise Inconclusive(
                f"{pool} is shared too widely to be filled; give the gang scheduler a queue in the config"
            )
        while len(self._blockers) > pool.free - devices:
            self.holders.end(self._blockers.pop())
        added = [self.holders.start(f"blocker-{n}") for n in range(len(self._blockers), pool.free - devices)]
        self._blockers += added
        for blocker in added:
            self.holders.control(blocker)
        self.workspace.observe(f"{devices} of {pool} left free")

    def set_room(self, devices: int) -> None:
        if self.scheduler.has_quota:
            self.scheduler.set_quota(self.holders.pool.request, devices)
            self.workspace.observe(f"the quota is {devices} of {self.holders.pool.request}")
        else:
            self.leave_free(devices)

    def submit(self, *names: str, together: bool = True) -> list[Group]:
        """Several groups' workers are created in turn, the order in which a scheduler with no gang logic deadlocks."""
        marks = {name: self.scheduler.enrol(name, SIZE if together else None) for name in names}
        roles = {name: f"{self.workspace.prefix}-{name}" for name in names}
        services = {n: self.workspace.create(manifest("service", name=n, role=roles[n], port=PORT)) for n in names}
        groups = [Group(name, []) for name in names]
        for rank in range(SIZE):
            for group in groups:
                peer = services[group.name]["spec"]["clusterIP"] if rank else None
                role = {} if rank else {"metadata": {"labels": {"aiconform.io/role": roles[group.name]}}}
                orders = {"peer": peer, "port": PORT, "nonce": f"{roles[group.name]}-{self.workspace.run_id}"}
                count, extra = int(rank >= SIZE - self.need), overlay(marks[group.name], role)
                group.members.append(
                    self.holders.start(f"{group.name}-{rank}", count, task=("meet", orders), extra=extra)
                )
        return groups

    def _pods(self, group: Group) -> list[Json]:
        pods = [self.workspace.cluster.find(self.workspace.path(member.pod)) for member in group.members]
        if not all(pods):
            raise Violation(f"a worker of gang {group.name} was deleted before it finished")
        return list(filter(None, pods))

    def require_partly_placed(self, group: Group) -> None:
        """The control: without it, "none was placed" might only mean that none fits."""

        def some_placed() -> list[Json]:
            if placed := _placed(self._pods(group)):
                return placed
            raise NotYet("none is placed, though one fits; is the scheduler running?")

        began = time.monotonic()
        first = self.workspace.wait("a worker to be placed", some_placed, self.workspace.timeouts.gang)[0]
        self._reaction = time.monotonic() - began
        self.holders.probes.answer(first)
        if len(_placed(self._pods(group))) == SIZE:
            raise Inconclusive(
                "both workers were placed, so the suite could not limit their room; check gang in the config"
            )
        self.workspace.observe(f"{name_of(first)} runs, and its peer waits")
        for member in sorted(group.members, key=lambda member: name_of(member.pod) == name_of(first)):
            self.holders.end(member)

    def require_held_back(self, group: Group) -> None:
        quiet_until = time.monotonic() + self._reaction + self.workspace.timeouts.quiet

        def explained() -> str:
            reason = self.scheduler.why_waiting(group.name, self._pods(group))
            if placed := _placed(self._pods(group)):
                raise Violation(f"{len(placed)} of {SIZE} workers placed, with room for one: {name_of(placed[0])}")
            if not reason:
                raise NotYet("none is placed, but nothing matches gang.noRoom in the config; is the scheduler running?")
            if time.monotonic() < quiet_until:  # the reason may date from before the last worker came
                raise NotYet(reason)
            return reason

        reason = self.workspace.wait("the gang scheduler to say why", explained, self.workspace.timeouts.gang)
        self.workspace.observe(f"none is placed: {reason}")

    def _await_placement(self, groups: list[Group]) -> None:
        probes, blamable = self.holders.probes, False

        def all_placed() -> None:
            nonlocal blamable
            placed = {group.name: _placed(self._pods(group)) for group in groups}
            if all(len(pods) == SIZE for pods in placed.values()):
                return
            state = ", ".join(f"{name} has {len(pods)} of {SIZE} workers placed" for name, pods in placed.items())
            if any(0 < len(pods) < SIZE for pods in placed.values()):
                raise NotYet(state, Violation(f"a gang stays placed in part: {state}"))
            # A gang may rightly wait behind one that is slow to start, or that cannot end.
            blamable = False
            for pod in (pod for pods in placed.values() for pod in pods):
                probes.check(pod, "probe")
                if pod["status"]["phase"] != "Succeeded":
                    raise NotYet(f"{state}; {name_of(pod)} has not ended. Is a sidecar or a NetworkPolicy in its way?")
            blamable = True
            raise NotYet(state)

        timeouts = self.workspace.timeouts
        try:
            self.workspace.wait("every worker to be placed", all_placed, timeouts.gang * len(groups))
        except Timeout as error:
            if not blamable:
                raise
            if self.holders.now().free < self.need:
                raise Inconclusive(f"other workloads took {self.holders.pool}; run again ({error})") from error
            raise Violation(f"a gang that has room does not start: {error}") from error

    def require_finished(self, *groups: Group) -> None:
        self._await_placement(list(groups))
        members = [member for group in groups for member in group.members]
        for member in members:
            self.holders.control(member) if member.count else self.holders.probes.answer(member.pod)

        def met() -> None:
            for member in members:
                if not self.holders.probes.check(member.pod, "probe")["met"]:
                    raise NotYet(f"{name_of(member.pod)} runs, and has not heard from its peer")

        try:
            self.workspace.wait("the workers to reach each other", met, self.workspace.timeouts.gang)
        except Timeout as error:
            raise Inconclusive(
                f"{error}. Does a NetworkPolicy cut pods of one namespace off from each other?"
            ) from error
        self.workspace.observe(f"all {len(members)} workers heard their gang's nonce from their peer")


def _placed(pods: list[Json]) -> list[Json]:
    return [pod for pod in pods if pod["spec"].get("nodeName")]
