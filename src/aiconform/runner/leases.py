"""Gives each scenario the accelerators that it needs, and keeps the other scenarios off them."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from aiconform.errors import Inconclusive
from aiconform.framework.labels import RUN_LABEL
from aiconform.inventory import detection, survey
from aiconform.inventory.hardware import NodeHardware
from aiconform.inventory.pools import AllocationMode, Inventory, NodeDevices
from aiconform.inventory.survey import Survey
from aiconform.probes.accelerator_pods import AcceleratorPods
from aiconform.probes.pods import Probes
from aiconform.runner import kept, needs
from aiconform.runner.context import Run
from aiconform.runner.first_node import FirstNode
from aiconform.runner.lease_requests import Grant, LeaseRequest, Meanwhile, NotRun, Slots
from aiconform.runner.needs import Need

T = TypeVar("T")
MOST_NAMED_NODES = 20
Wanted = Sequence[tuple[NodeDevices, int | None]]  # pools, each with a count or None for all its free devices


@dataclass(frozen=True)
class SharedLease:
    """A lease that several scenarios use at once, for pods that they share."""

    accelerator_pods: AcceleratorPods
    key: str  # the same for all the scenarios that share it, and fit for an object's name
    delete_at_end: Callable[[str], None]  # takes the path of an object that the last of them must delete


@dataclass(frozen=True)
class Accelerators:
    """A scenario's way to find accelerators and lease them. A lease is a reservation within this run only."""

    run: Run
    probes: Probes
    afterwards: contextlib.ExitStack  # closing it releases the leases

    @property
    def first_node(self) -> FirstNode:
        return FirstNode(self.run, self.probes.workspace, self._ask)

    def inventory(self, mode: AllocationMode) -> Inventory:
        """Return the accelerators in one allocation mode. They are read once per run, before any is allocated."""
        first_node = self.first_node.require()
        cluster = self.probes.workspace.cluster

        def read() -> Inventory:
            if first_node:
                self.first_node.wait_until_ready(first_node)
            found = detection.detect(cluster, self.run.config, mode)
            if not first_node:
                return found
            # The autoscaler may have added more nodes than the one that is kept, and will remove them.
            on_first_node = detection.on_nodes(cluster, self.run.config, mode, [first_node])
            return on_first_node.model_copy(update={"unusable_nodes": found.unusable_nodes})

        return self.run.once(mode.name, Inventory, read)

    def _survey(self) -> Survey:
        """Return the hardware behind the pools, which is read once per run.

        It leaves out a mode that RBAC forbids reading, since nothing can be leased from that.
        """

        self.first_node.require()

        def take() -> Survey:
            readable = detection.in_readable_modes(self.inventory)
            return survey.take(self.probes.workspace.cluster, self.run.config, readable, f"{RUN_LABEL}!={self.run.id}")

        return self.run.once("survey", Survey, take)

    def hardware(self) -> list[NodeHardware]:
        """Return the physical devices of each usable accelerator node, for each profile."""
        self.inventories()  # raises if a mode cannot be read, which must not be mistaken for an absent mode
        return self._survey().hardware

    def offered_in_both_modes(self) -> list[list[NodeDevices]]:
        """Return the pools of each node that has both a device plugin and a DRA driver for one kind of device."""
        self.inventories()  # as in `hardware`
        return self._survey().offered_in_both_modes()

    def is_offered(self, mode: AllocationMode) -> bool:
        """Return whether any node advertises a known accelerator in this mode, even if that node is unusable."""
        return bool(self.inventory(mode).pools or self.inventory(mode).unusable)

    def no_accelerator_message(self, *modes: AllocationMode) -> str:
        """Return the message for a cluster that advertises no known accelerator in these modes."""
        return needs.no_accelerator_message(self.inventory, *modes)

    def _candidates(self, need: Need) -> Wanted:
        """Return the places where a need could be met, the best first."""
        candidates = need.candidates(self.inventory)
        avoided = self.probes.nodes_to_avoid()
        pools = [pool for pool in candidates.pools if pool.node not in avoided] or candidates.pools
        pools = self._prefer_permanent_nodes(pools)
        # Small leases fill nodes from the front and whole-node leases from the back, so they seldom meet.
        return [(pool, candidates.count) for pool in (pools if candidates.count else reversed(pools))]

    def acquire(self, need: Need) -> AcceleratorPods:
        """Lease devices on one node for the rest of the scenario. It waits while other scenarios have them."""
        return self.acquire_all([need])[0]

    def acquire_all(self, wanted: Sequence[Need]) -> list[AcceleratorPods]:
        """Lease devices for several needs at once, so that none is kept idle while another is waited for."""
        return self._lease(list(itertools.product(*map(self._candidates, wanted))))

    def acquire_shared(self, need: Need, group: str) -> SharedLease:
        """Join the lease of other scenarios that name this group, or else take a new one that they may join."""
        options = [[candidate] for candidate in self._candidates(need)]
        grant = self._ask(self._request(options, group))
        ((pool, count),) = options[grant.option]
        leased = count or pool.free
        self.afterwards.callback(self._leave, grant.key, leased * pool.unit)
        delete_at_end = functools.partial(self.run.broker.delete_at_end, grant.key)
        return SharedLease(self._record(pool, leased), grant.key, delete_at_end)

    def _leave(self, key: str, devices: int) -> None:
        """Leave a shared lease. The last to leave deletes its objects, and reports all its accelerator-seconds."""
        if not (last_use := self.run.broker.leave(key)):
            return
        workspace = self.probes.workspace
        workspace.journal.scenario.accelerator_seconds += devices * last_use.seconds
        workspace.journal.count_accelerators(devices)
        try:
            workspace.delete_shared(last_use.paths)
        finally:
            workspace.journal.count_accelerators(-devices)
            self.run.broker.release(key)

    def _request(self, options: Sequence[Wanted], group: str = "") -> LeaseRequest:
        overlaps = self._survey().overlaps

        def slots(pool: NodeDevices, count: int | None) -> Slots:
            return replace(Slots.of(pool, count), overlaps=frozenset(overlaps.get(str(pool), [])))

        counts = [count for _, count in options[0]]
        devices = "all of a node's accelerators" if None in counts else f"{sum(filter(None, counts))} accelerator(s)"
        asked = tuple(tuple(itertools.starmap(slots, option)) for option in options)
        return LeaseRequest(f"its turn to use {devices}", asked, group)

    def _ask(self, request: LeaseRequest, meanwhile: Meanwhile = None) -> Grant:
        workspace = self.probes.workspace
        with workspace.journal.waiting_for_others(request.what):
            may_defer = request.is_deferrable and not workspace.has_created_objects()
            try:
                return self.run.broker.acquire(request, may_defer=may_defer, meanwhile=meanwhile)
            except NotRun as error:
                kept.record_not_run(self.run, workspace.journal, error)
                raise

    def is_autoscaled(self, pool: NodeDevices) -> bool:
        """Return whether the pool's node is in the node pool that cluster_autoscaling keeps to itself while it runs."""
        group = self.run.config.cluster_autoscaling
        return bool(group and pool.node_labels.get(group.label) == group.pool)

    def _prefer_permanent_nodes(self, candidates: list[NodeDevices]) -> list[NodeDevices]:
        """Leave out the autoscaled node pool, whose nodes may be removed at any time, unless there is no other."""
        return [pool for pool in candidates if not self.is_autoscaled(pool)] or candidates

    def _lease(self, options: Sequence[Wanted]) -> list[AcceleratorPods]:
        """Lease all that one of the options wants, count its accelerator-seconds, and arrange its release."""
        request = self._request(options)
        grant = self._ask(request)
        self.afterwards.callback(self.run.broker.release, grant.key)
        journal = self.probes.workspace.journal
        leased: list[AcceleratorPods] = []
        for (pool, _), slots in zip(options[grant.option], request.options[grant.option], strict=True):
            is_same_hardware = any(str(earlier.pool) in slots.overlaps for earlier in leased)
            devices = 0 if is_same_hardware else slots.count * pool.unit
            journal.count_accelerators(devices)
            self.afterwards.callback(journal.count_accelerators, -devices)
            leased.append(self._record(pool, slots.count))
        return leased

    def lease_together(self, wanted: Sequence[NodeDevices]) -> list[AcceleratorPods]:
        """Lease all the free devices in several pools at once, which may be the same hardware."""
        return self._lease([[(pool, None) for pool in wanted]])

    def _record(self, pool: NodeDevices, count: int) -> AcceleratorPods:
        """Record a lease in the report, and return the means to start pods on it."""
        workspace = self.probes.workspace
        workspace.journal.scenario.simulated |= pool.accelerator.simulated
        workspace.journal.note_nodes([pool.node])
        observation = f"reserved {count} of {pool.total} accelerator(s) for this scenario: {pool}"
        if pool.accelerator.simulated:
            observation += ", simulated"
        if pool.shared:
            observation += ", declared as shared"
        workspace.observe(observation)
        return AcceleratorPods(self.probes, self._survey().with_overlaps([pool])[0], count)

    def lock(self, what: str) -> None:
        """Take exclusive use of something that allocates accelerators, such as a queue. Call it before any lease."""
        grant = self._ask(LeaseRequest(f"its turn to use {what}", ((Slots(what),),)))
        self.probes.workspace.has_lock = True
        self.afterwards.callback(self.run.broker.release, grant.key)

    def wait_for_other_scenarios(self, meanwhile: Meanwhile) -> None:
        """Wait until the scenarios of every other requirement have ended, and have left the first node.

        Call it with no lease.
        """
        grant = self._ask(LeaseRequest("the other scenarios to end", ((),), after_others=True), meanwhile)
        self.run.broker.release(grant.key)
        if self.run.keep:
            kept.clear_node(self.run, self.probes.workspace.journal, self.first_node.require())

    def every_pool(self) -> list[NodeDevices]:
        """Return the pools of both modes, or raise Inconclusive if there is none."""
        return needs.usable_pools(self.inventory)

    def inventories(self) -> list[Inventory]:
        """Return the inventory of each allocation mode."""
        return list(map(self.inventory, AllocationMode))

    def lease_all(self, is_wanted: Callable[[NodeDevices], bool]) -> list[AcceleratorPods]:
        """Lease all the free devices of every wanted pool, on all nodes."""
        self.first_node.wait()
        if self.first_node.has_failed():  # there is none to keep other scenarios from
            return []
        every = (pool for inventory in self.inventories() for pool in inventory.with_fractions)
        wanted = [pool for pool in every if pool.free and is_wanted(pool)]
        return self.lease_together(sorted(wanted, key=lambda pool: pool.node))

    def release(self) -> None:
        """Release the leases, once their pods are gone. Waiting for a lease while keeping another can deadlock."""
        self.afterwards.close()

    def other_kinds(
        self, leased: NodeDevices, is_usable: Callable[[NodeDevices], bool] = lambda pool: pool.free > 0
    ) -> list[NodeDevices]:
        """Return one pool of each other resource or DeviceClass in the leased pool's mode, and each form of it."""
        by_kind: dict[tuple[str, ...], list[NodeDevices]] = {}
        for pool in [leased, *self.inventory(leased.mode).pools]:
            by_kind.setdefault((pool.request, pool.match or "", *pool.kinds), []).append(pool)
        chosen = []
        for of_kind in list(by_kind.values())[1:]:  # the first is the leased pool's own kind
            if usable := list(filter(is_usable, of_kind)):
                chosen.append(self._prefer_permanent_nodes(usable)[0])
            else:
                self.probes.workspace.observe(f"not tested: {of_kind[0]}, which has too few free devices or is shared")
        return chosen

    def lease_each(self, places: Sequence[NodeDevices]) -> Iterator[AcceleratorPods]:
        """Lease one device from each pool in turn. The caller must delete its pod before taking the next."""
        for pool in places:
            stack = self.afterwards.enter_context(contextlib.ExitStack())
            yield replace(self, afterwards=stack)._lease([[(pool, 1)]])[0]
            stack.close()

    def lease_each_node(self, nodes: Sequence[Sequence[NodeDevices]]) -> Iterator[list[AcceleratorPods]]:
        """Lease all of each node's free devices in turn. The caller must delete its pods before taking the next."""
        for of_node in nodes:
            stack = self.afterwards.enter_context(contextlib.ExitStack())
            if free := [pool for pool in of_node if pool.free]:
                yield replace(self, afterwards=stack).lease_together(free)
            stack.close()

    def sample_nodes(self, leased: NodeDevices) -> list[NodeDevices]:
        """Return one pool for each accelerator node to test, up to probe.maxNodes, with the leased one first."""
        found = self.inventory(leased.mode)
        chosen = {leased.node: leased}
        for pool in found.pools:
            chosen.setdefault(pool.node, pool)
        sample = list(chosen.values())[: self.run.config.probe.max_nodes]
        summary = f"testing {len(sample)} of {len(chosen.keys() | found.uncounted)} usable accelerator nodes"
        self.probes.workspace.observe("; ".join([summary, *found.unusable]))
        self._report_untested_nodes(leased.mode)
        return sample

    def _report_untested_nodes(self, mode: AllocationMode) -> None:
        """Add a finding that names the accelerator nodes where the suite's pods cannot run, such as cordoned ones."""
        untested = [str(unusable) for unusable in self.inventory(mode).unusable_nodes if unusable.node]
        if untested:
            more = f"; and {len(untested) - MOST_NAMED_NODES} more" if len(untested) > MOST_NAMED_NODES else ""
            self.probes.workspace.journal.add_finding(
                f"some accelerator nodes were not tested, so this result says nothing about them: "
                f"{'; '.join(untested[:MOST_NAMED_NODES])}{more}. Run again when they accept pods"
            )

    def require_all_nodes_testable(self, mode: AllocationMode) -> None:
        """Raise Inconclusive if an accelerator node could not be tested, although other users' pods can run there.

        Such a node could still break the requirement: a pod can tolerate its taint, or use its incomplete slices.
        Any other node that could not be tested is a finding.
        """
        for unusable in self.inventory(mode).unusable_nodes:
            if unusable.is_usable_by_tenants:
                raise Inconclusive(f"an accelerator node could not be tested: {unusable}")
        self._report_untested_nodes(mode)
