"""Gives each scenario the accelerators that it needs, and keeps the other scenarios off them."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from aiconform.errors import Inconclusive
from aiconform.framework.labels import RUN_LABEL
from aiconform.inventory import detection, survey
from aiconform.inventory.hardware import NodeHardware
from aiconform.inventory.pools import AllocationMode, Inventory, NodeDevices
from aiconform.inventory.survey import Survey
from aiconform.kube.client import ApiError
from aiconform.kube.wait import wait_for
from aiconform.probes.accelerator_pods import AcceleratorPods
from aiconform.probes.pods import Probes
from aiconform.runner import needs
from aiconform.runner.context import Run
from aiconform.runner.lease_locks import Lease, try_lease, try_lease_together, try_turn
from aiconform.runner.needs import Need

T = TypeVar("T")
MOST_NAMED_NODES = 20
_WHOLE_NODE = "its turn to use all of a node's accelerators"


@dataclass(frozen=True)
class Accelerators:
    """A scenario's way to find accelerators and lease them. A lease is a reservation within this run only."""

    run: Run
    probes: Probes
    afterwards: contextlib.ExitStack  # closing it releases the leases

    def inventory(self, mode: AllocationMode) -> Inventory:
        """Return the accelerators in one allocation mode. They are read once per run, before any is allocated."""
        cluster = self.probes.workspace.cluster
        return self.run.once(mode.name, Inventory, lambda: detection.detect(cluster, self.run.config, mode))

    def _survey(self) -> Survey:
        """Return the hardware behind the pools, which is read once per run.

        It leaves out a mode that RBAC forbids reading, since nothing can be leased from that.
        """

        def take() -> Survey:
            readable = {}
            for mode in AllocationMode:
                try:
                    readable[mode] = self.inventory(mode)
                except ApiError as error:
                    if error.status != 403:
                        raise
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

    def acquire(self, need: Need) -> AcceleratorPods:
        """Lease devices on one node for the rest of the scenario. It waits while other scenarios have them."""
        candidates = need.candidates(self.inventory)
        avoided = self.probes.nodes_to_avoid()
        pools = [pool for pool in candidates.pools if pool.node not in avoided] or candidates.pools
        return self._lease_from(self._prefer_permanent_nodes(pools), candidates.count)

    def _wait_for_lock(self, what: str, attempt: Callable[[], T]) -> T:
        """Repeat `attempt` until it succeeds. It makes no API request, so it is polled often."""
        with self.probes.workspace.journal.waiting(what):
            return wait_for(what, attempt, self.run.config.timeouts.lease, pause=lambda _: time.sleep(0.1))

    def is_autoscaled(self, pool: NodeDevices) -> bool:
        """Return whether the pool's node is in the node pool that cluster_autoscaling keeps to itself while it runs."""
        group = self.run.config.cluster_autoscaling
        return bool(group and pool.node_labels.get(group.label) == group.pool)

    def in_lease_order(self, pools: Iterable[NodeDevices]) -> list[NodeDevices]:
        """Sort pools in the order in which every scenario must lease on several nodes, so that two cannot deadlock.

        The autoscaled pool is first: it can be taken for most of an hour, and no other node should be kept meanwhile.
        """
        return sorted(pools, key=lambda pool: (not self.is_autoscaled(pool), pool.node))

    def _prefer_permanent_nodes(self, candidates: list[NodeDevices]) -> list[NodeDevices]:
        """Leave out the autoscaled node pool, whose nodes may be removed at any time, unless there is no other."""
        return [pool for pool in candidates if not self.is_autoscaled(pool)] or candidates

    def _lease_from(self, candidates: list[NodeDevices], count: int | None) -> AcceleratorPods:
        """Lease `count` devices from one of the pools, or with None all of one pool's free devices."""
        candidates = self._survey().with_overlaps(candidates)
        what = f"its turn to use {count} accelerator(s)" if count else _WHOLE_NODE
        lease = self._wait_for_lock(what, lambda: try_lease(self.run.folder, candidates, count))
        return self._record_lease(lease)

    def lease_together(self, wanted: Sequence[NodeDevices]) -> list[AcceleratorPods]:
        """Lease all the free devices in several pools of one node, which may be the same hardware."""
        wanted = self._survey().with_overlaps(wanted)
        leased: list[AcceleratorPods] = []
        for lease in self._wait_for_lock(_WHOLE_NODE, lambda: try_lease_together(self.run.folder, wanted)):
            is_counted = any(str(earlier.pool) in lease.pool.overlaps for earlier in leased)
            leased.append(self._record_lease(lease, is_counted=is_counted))
        return leased

    def _record_lease(self, lease: Lease, *, is_counted: bool = False) -> AcceleratorPods:
        """Record the lease in the report, arrange its release, and return the means to start pods on it.

        `is_counted` means that the scenario's accelerator-seconds already include this hardware.
        """
        workspace = self.probes.workspace
        pool = lease.pool
        count = 0 if is_counted else len(lease.locks) * pool.unit
        workspace.journal.count_accelerators(count)
        self.afterwards.callback(workspace.journal.count_accelerators, -count)
        self.afterwards.callback(lease.release)
        workspace.journal.scenario.simulated |= pool.accelerator.simulated
        workspace.journal.note_nodes([pool.node])
        observation = f"reserved {len(lease.locks)} of {pool.total} accelerator(s) for this scenario: {pool}"
        if pool.accelerator.simulated:
            observation += ", simulated"
        if pool.shared:
            observation += ", declared as shared"
        workspace.observe(observation)
        return AcceleratorPods(self.probes, pool, len(lease.locks))

    def lock(self, what: str) -> None:
        """Take exclusive use of something that allocates accelerators, such as a queue. Call it before any lease."""
        lock = self._wait_for_lock(f"its turn to use {what}", lambda: try_turn(self.run.folder, what))
        self.afterwards.callback(lock.release)

    def every_pool(self) -> list[NodeDevices]:
        """Return the pools of both modes, or raise Inconclusive if there is none."""
        return needs.usable_pools(self.inventory)

    def inventories(self) -> list[Inventory]:
        """Return the inventory of each allocation mode."""
        return list(map(self.inventory, AllocationMode))

    def lease_all(self, is_wanted: Callable[[NodeDevices], bool]) -> list[AcceleratorPods]:
        """Lease all the free devices of every wanted pool, on all nodes."""
        every = (pool for inventory in self.inventories() for pool in inventory.with_fractions)
        wanted = [pool for pool in every if pool.free and is_wanted(pool)]
        leased = []
        for node in dict.fromkeys(pool.node for pool in self.in_lease_order(wanted)):
            leased += self.lease_together([pool for pool in wanted if pool.node == node])
        return leased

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
            yield replace(self, afterwards=stack)._lease_from([pool], 1)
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
