"""Follows the nodes of the pool under test as they join, stop and leave."""

import time

from aiconform.checks.scheduling.other_pools import OtherPools
from aiconform.config import ClusterAutoscaling
from aiconform.framework.workspace import Workspace
from aiconform.inventory import nodes
from aiconform.kube import node_state
from aiconform.kube.objects import Json, name_of

FEW_NODES = 100  # up to this size, every poll lists all nodes of the cluster


class PoolNodes:
    """The nodes of one pool. A node that is switched off does not count, as some clouds keep its Node object."""

    def __init__(self, workspace: Workspace, settings: ClusterAutoscaling) -> None:
        self._workspace = workspace
        self.settings = settings
        self.others = OtherPools(workspace, settings)
        self.members: dict[str, Json] = {}  # by name, at the latest poll
        self.stopped: dict[str, float] = {}  # the nodes that were switched off after the start, and since when
        self.before: set[str] = set()  # the pool's nodes at the start
        self.running_before: set[str] = set()  # all of the cluster's
        self.reclaimed: set[str] = set()  # the nodes that the cloud took back by itself
        self._confirmed_off: set[str] = set()  # those of `stopped` that an autoscaler or the cloud has marked
        self._cordoned: set[str] = set()  # members that were being drained when they were last seen Ready
        self._next_full_list = 0.0  # when all nodes of the cluster may be listed again

    def start(self) -> None:
        """Record the nodes that run now."""
        running = [node for node in nodes.list_nodes(self._workspace.cluster) if not node_state.is_stopped(node)]
        self.running_before = set(map(name_of, running))
        self.members = {name_of(node): node for node in running if self._has_label(node)}
        self.before = set(self.members)
        self.others.start([node for node in running if not self._has_label(node)])
        self._workspace.journal.add_sample("Nodes in the pool", len(self.before))

    @property
    def new(self) -> list[str]:
        """The names of the members that the pool did not have at the start."""
        return sorted(self.members.keys() - self.before)

    def _has_label(self, node: Json) -> bool:
        return bool(node["metadata"].get("labels", {}).get(self.settings.label) == self.settings.pool)

    def _is_in_pool(self, node: Json) -> bool:
        """Return whether a node is the pool's. Losing the label does not remove a node."""
        return self._has_label(node) or name_of(node) in self.members

    def _is_stopped(self, node: Json) -> bool:
        """Return whether a node is switched off. A node that crashes is cordoned afterwards, if at all."""
        name = name_of(node)
        if node_state.is_ready(node):
            self._cordoned.discard(name)
            if node_state.why_leaving(node):
                self._cordoned.add(name)
            return False
        # Once it is off, it stays so until it is Ready again, also if the autoscaler takes its taint away.
        return node_state.is_stopped(node) or name in self._cordoned or name in self.stopped

    def may_be_restarting(self, name: str) -> bool:
        """Return whether a stopped node may yet come back. An upgrade also cordons a node, and then reboots it."""
        timeouts = self._workspace.timeouts
        seconds = timeouts.grace if name in self._confirmed_off else max(timeouts.grace, timeouts.pod_start)
        return time.monotonic() < self.stopped[name] + seconds

    def _list(self, everything: bool) -> list[Json]:
        """List the pool's nodes, and report the others to `others` whenever they are listed too.

        On a large cluster, listing every node may take a tenth of the time. In between, only the pool is listed.
        """
        cluster = self._workspace.cluster
        began = time.monotonic()
        if not everything and began < self._next_full_list:
            found = list(nodes.list_nodes(cluster, labelSelector=f"{self.settings.label}={self.settings.pool}"))
            if self.members.keys() <= set(map(name_of, found)):  # otherwise one is gone, or has only lost its label
                self.others.is_polled_rarely = True
                return found
        found = list(nodes.list_nodes(cluster))
        if len(found) > FEW_NODES:
            self._next_full_list = began + 10 * (time.monotonic() - began)
        self.others.record([node for node in found if not self._is_in_pool(node)])
        return list(filter(self._is_in_pool, found))

    def poll(self, *, everything: bool = False) -> None:
        """Read the pool's nodes again."""
        found = {name_of(node): node for node in self._list(everything)}
        self.reclaimed |= {name for name in found.keys() - self._cordoned if node_state.is_reclaimed(found[name])}
        stopped = {name for name, node in found.items() if self._is_stopped(node)}
        now = time.monotonic()
        self.stopped = {name: self.stopped.get(name, now) for name in stopped & {*self.members, *self.stopped}}
        marked = {name for name in stopped if node_state.is_stopped(found[name])}
        self._confirmed_off = (self._confirmed_off | marked) & stopped
        self.members = {name: node for name, node in found.items() if name not in stopped}
        self.others.forget(found)  # a node can get its pool's label some time after it joins
        self._workspace.journal.add_sample("Nodes in the pool", len(self.members))
        self._workspace.journal.note_nodes([*found, *self.before])
