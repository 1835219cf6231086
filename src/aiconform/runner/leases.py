"""Gives each scenario the accelerators that it needs, and keeps the other scenarios off them."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from aiconform.errors import Inconclusive
from aiconform.framework.labels import RUN_LABEL
from aiconform.inventory import pools, survey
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


@dataclass(frozen=True)
class Accelerators:
    run: Run
    probes: Probes
    afterwards: contextlib.ExitStack

    def inventory(self, mode: AllocationMode) -> Inventory:
        """Taken once per run, before any scenario holds a device."""
        cluster = self.probes.workspace.cluster
        return self.run.once(mode.name, Inventory, lambda: pools.detect(cluster, self.run.config, mode))

    def _survey(self) -> Survey:
        """Taken once per run. It leaves out a mode that RBAC hides, from which nothing can be leased."""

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
        self.inventories()  # a mode that cannot be read must not pass for one that is not there
        return self._survey().hardware

    def offered_in_both_modes(self) -> list[list[NodeDevices]]:
        """Return the pools of each node that has both a device plugin and a DRA driver for one kind of device."""
        self.inventories()
        return self._survey().offered_in_both_modes()

    def is_offered(self, mode: AllocationMode) -> bool:
        return bool(self.inventory(mode).pools or self.inventory(mode).unusable)

    def no_accelerator_message(self, *modes: AllocationMode) -> str:
        return needs.no_accelerator_message(self.inventory, *modes)

    def acquire(self, need: Need) -> AcceleratorPods:
        """Lease devices on one node for the rest of the scenario. It waits while other scenarios have them."""
        candidates = need.candidates(self.inventory)
        return self._take(self._lasting(candidates.pools), candidates.count)

    def _queue(self, what: str, attempt: Callable[[], T]) -> T:
        """Trying costs no request, so it is done often."""
        with self.probes.workspace.journal.waiting(what):
            return wait_for(what, attempt, self.run.config.timeouts.lease, pause=lambda _: time.sleep(0.1))

    def _lasting(self, candidates: list[NodeDevices]) -> list[NodeDevices]:
        """A node of the autoscaled pool may go at any time, so it is the last choice."""
        group = self.run.config.cluster_autoscaling
        return [
            pool for pool in candidates if not group or pool.node_labels.get(group.label) != group.pool
        ] or candidates

    def _take(self, candidates: list[NodeDevices], count: int | None) -> AcceleratorPods:
        candidates = self._survey().with_overlaps(candidates)
        what = f"a lease on {count} accelerator(s)" if count else "a lease on all of a node's accelerators"
        return self._hold(self._queue(what, lambda: try_lease(self.run.folder, candidates, count)))

    def lease_together(self, wanted: Sequence[NodeDevices]) -> list[AcceleratorPods]:
        """Reserves all that is free in several pools of one node, which may be the same hardware."""
        wanted = self._survey().with_overlaps(wanted)
        what = "a lease on all of a node's accelerators"
        leased: list[AcceleratorPods] = []
        for lease in self._queue(what, lambda: try_lease_together(self.run.folder, wanted)):
            is_counted = any(str(earlier.pool) in lease.pool.overlaps for earlier in leased)
            leased.append(self._hold(lease, is_counted=is_counted))
        return leased

    def _hold(self, lease: Lease, *, is_counted: bool = False) -> AcceleratorPods:
        """`is_counted` says that the scenario's accelerator-seconds already take in this hardware."""
        workspace = self.probes.workspace
        pool = lease.pool
        held = 0 if is_counted else len(lease.locks) * pool.unit
        workspace.journal.count_accelerators(held)
        self.afterwards.callback(workspace.journal.count_accelerators, -held)
        self.afterwards.callback(lease.release)
        workspace.journal.scenario.simulated = pool.accelerator.simulated
        workspace.journal.note_nodes([pool.node])
        notes = ", simulated" * pool.accelerator.simulated + ", declared as shared" * pool.shared
        workspace.observe(f"leased {len(lease.locks)} of {pool.total}: {pool}{notes}")
        return AcceleratorPods(self.probes, pool, len(lease.locks))

    def lock(self, what: str) -> None:
        """Keeps other scenarios from something that hands out accelerators. It comes before any lease."""
        lock = self._queue(f"a turn at {what}", lambda: try_turn(self.run.folder, what))
        self.afterwards.callback(lock.release)

    def every_pool(self) -> list[NodeDevices]:
        return needs.usable_pools(self.inventory)

    def inventories(self) -> list[Inventory]:
        return list(map(self.inventory, AllocationMode))

    def lease_all(self, is_wanted: Callable[[NodeDevices], bool]) -> list[AcceleratorPods]:
        """Every scenario takes the nodes in the same order, so two cannot wait for each other."""
        every = (pool for inventory in self.inventories() for pool in inventory.with_fractions)
        wanted = [pool for pool in every if pool.free and is_wanted(pool)]
        leased = []
        for node in sorted({pool.node for pool in wanted}):
            leased += self.lease_together([pool for pool in wanted if pool.node == node])
        return leased

    def release(self) -> None:
        """Give up the leases, whose holders have ended. To wait for one while holding another can deadlock."""
        self.afterwards.close()

    def other_kinds(
        self, leased: NodeDevices, is_usable: Callable[[NodeDevices], bool] = lambda pool: pool.free > 0
    ) -> list[NodeDevices]:
        """Return one pool of each other resource or DeviceClass in the leased pool's mode, and each form of it."""
        by_kind: dict[tuple[str, ...], list[NodeDevices]] = {}
        for pool in [leased, *self.inventory(leased.mode).pools]:
            by_kind.setdefault((pool.request, pool.match or "", *pool.kinds), []).append(pool)
        chosen = []
        for of_kind in list(by_kind.values())[1:]:
            if usable := list(filter(is_usable, of_kind)):
                chosen.append(self._lasting(usable)[0])
            else:
                self.probes.workspace.observe(f"not tested: {of_kind[0]}, which has too few free devices or is shared")
        return chosen

    def lease_each(self, places: Sequence[NodeDevices]) -> Iterator[AcceleratorPods]:
        """Leases a device of each in turn. The caller ends its holder before it takes the next."""
        for pool in places:
            stack = self.afterwards.enter_context(contextlib.ExitStack())
            yield replace(self, afterwards=stack)._take([pool], 1)
            stack.close()

    def lease_each_node(self, nodes: Sequence[Sequence[NodeDevices]]) -> Iterator[list[AcceleratorPods]]:
        """Leases all that is free in each node's pools in turn. The caller ends its holders before the next."""
        for of_node in nodes:
            stack = self.afterwards.enter_context(contextlib.ExitStack())
            if free := [pool for pool in of_node if pool.free]:
                yield replace(self, afterwards=stack).lease_together(free)
            stack.close()

    def sample_nodes(self, leased: NodeDevices) -> list[NodeDevices]:
        """One pool for each accelerator node to look at, the leased one first."""
        found, chosen = self.inventory(leased.mode), {leased.node: leased}
        for pool in found.pools:
            chosen.setdefault(pool.node, pool)
        sample = list(chosen.values())[: self.run.config.probe.max_nodes]
        said = f"looking at {len(sample)} of {len(chosen.keys() | found.uncounted)} usable accelerator nodes"
        self.probes.workspace.observe("; ".join([said, *found.unusable]))
        return sample

    def require_all_nodes_testable(self, mode: AllocationMode) -> None:
        """A node that we keep off could still leak, if a tenant can tolerate its taint or need not wait for slices."""
        for unusable in self.inventory(mode).unusable_nodes:
            if unusable.is_usable_by_tenants:
                raise Inconclusive(f"an accelerator node could not be looked at: {unusable}")
