"""Watches for new nodes outside the pool under test. No other accelerator pool should grow for the suite's pod."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from aiconform.config import ClusterAutoscaling
from aiconform.errors import Inconclusive, Violation
from aiconform.framework.workspace import Workspace
from aiconform.inventory import nodes
from aiconform.inventory.profiles import matches_any, profiles
from aiconform.kube import dra, node_state
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, name_of
from aiconform.kube.wait import NotYet
from aiconform.providers.node_autoscalers.pool_labels import pool_label

NODE_AGENTS = {"DaemonSet", "Node", "ClusterPolicy"}  # the owners of pods that run on every node
AGAIN = "Run again when no other node pool is scaling"


def workloads_on(cluster: Cluster, node: str) -> list[Json]:
    """Return a node's pods, without its own agents and without pods that have finished."""
    return [
        pod
        for pod in nodes.live_pods(cluster, node)
        if not {owner["kind"] for owner in pod["metadata"].get("ownerReferences", [])} & NODE_AGENTS
    ]


@dataclass
class _OtherNode:
    """What was seen of one node outside the pool under test."""

    name: str
    pool: tuple[str | None, ...]
    joined_at: float | None  # None if it was there at the start
    left_at: float | None = None  # since when it has been gone, NotReady or draining
    has_accelerators: bool = False
    ran_accelerator_pods: bool = False
    ran_other_pods: bool = False


class OtherPools:
    """The nodes outside the pool under test: which joined, which left, and what ran on the new ones."""

    def __init__(self, workspace: Workspace, settings: ClusterAutoscaling) -> None:
        self._workspace = workspace
        self._settings = settings
        self._resources = [pattern for profile in profiles(workspace.config) for pattern in profile.resources]
        self._old: dict[str, _OtherNode] = {}  # by UID, since a replacement can have the same name
        self._new: dict[str, _OtherNode] = {}
        self._remaining: set[str] = set()  # the UIDs of the nodes that exist and are not switched off
        self.is_polled_rarely = False

    def start(self, running: list[Json]) -> None:
        """Record the nodes that other pools have now."""
        with_dra = self._with_dra_devices()
        for node in running:
            has_accelerators = self._advertises_accelerator(node) or name_of(node) in with_dra
            self._old[node["metadata"]["uid"]] = _OtherNode(
                name_of(node), self._pool_of(node), None, has_accelerators=has_accelerators
            )

    def _pool_of(self, node: Json) -> tuple[str | None, ...]:
        """Return what identifies a node's pool. Where no label names it, its machine type has to."""
        labels = node["metadata"].get("labels", {})
        key = pool_label(labels) or (None if self._settings.label in labels else nodes.INSTANCE_TYPE)
        return labels.get(self._settings.label), labels.get(key)

    def _with_dra_devices(self, **selectors: str) -> set[str]:
        """Return the nodes that have a ResourceSlice of a known accelerator, if the pool under test uses DRA."""
        cluster = self._workspace.cluster
        version = dra.served_version(cluster) if self._settings.device_class else None
        if not version:
            return set()
        drivers = {offer.driver for profile in profiles(self._workspace.config) for offer in profile.dra}
        specs = (entry["spec"] for entry in dra.each(cluster, version, "resourceslices", **selectors))
        return {spec.get("nodeName", "") for spec in specs if spec["driver"] in drivers}

    def _names_accelerator(self, resources: Json) -> bool:
        return any(matches_any(resource, self._resources) for resource in resources)

    def _advertises_accelerator(self, node: Json) -> bool:
        return self._names_accelerator(node.get("status", {}).get("capacity", {}))

    def _requests_accelerator(self, pod: Json) -> bool:
        limits = (container.get("resources", {}).get("limits", {}) for container in pod["spec"]["containers"])
        return bool(pod["spec"].get("resourceClaims")) or any(map(self._names_accelerator, limits))

    def record(self, found: list[Json]) -> None:
        """Record all the nodes that are outside the pool now. New ones may be gone again by the end."""
        now = time.monotonic()
        by_uid = {node["metadata"]["uid"]: node for node in found}
        for uid, node in by_uid.items():
            if uid not in self._old and not node_state.is_stopped(node):
                self._record_new(self._new.setdefault(uid, _OtherNode(name_of(node), (), now)), node)
        for uid, seen in (self._old | self._new).items():
            is_in_service = (
                uid in by_uid and node_state.is_ready(by_uid[uid]) and not node_state.why_leaving(by_uid[uid])
            )
            if is_in_service:
                seen.left_at = None
            elif seen.left_at is None:
                seen.left_at = now
        self._remaining = {uid for uid, node in by_uid.items() if not node_state.is_stopped(node)}

    def _record_new(self, seen: _OtherNode, node: Json) -> None:
        """Record a new node's pool, whether it has accelerators, and what runs on it."""
        self._workspace.journal.note_nodes([seen.name])
        seen.pool = self._pool_of(node)
        seen.has_accelerators = (
            seen.has_accelerators
            or self._advertises_accelerator(node)
            or seen.name in self._with_dra_devices(fieldSelector=f"spec.nodeName={seen.name}")
        )
        for pod in workloads_on(self._workspace.cluster, seen.name):
            if self._requests_accelerator(pod):
                seen.ran_accelerator_pods = True
            else:
                seen.ran_other_pods = True

    def forget(self, names: Iterable[str]) -> None:
        """Drop the nodes that have turned out to be in the pool under test."""
        members = set(names)
        self._new = {uid: node for uid, node in self._new.items() if node.name not in members}

    def has_newcomer(self) -> bool:
        """Return whether a new node is there that has no pool label, and so may yet join the pool under test."""
        return any(uid in self._remaining and node.pool[0] is None for uid, node in self._new.items())

    def _like(self, new: _OtherNode) -> dict[str, _OtherNode]:
        """Return the old nodes that a new one could have replaced."""
        return {
            uid: old
            for uid, old in self._old.items()
            if old.pool == new.pool and (old.has_accelerators or not new.has_accelerators)
        }

    def _replacements(self) -> dict[str, _OtherNode]:
        """Return the old node that each new one replaced, by the new one's UID.

        The old one must have gone out of service by the time the new one came, or just after, and be gone now.
        Otherwise the pool may have grown for the suite's pod, and shrunk again.
        """
        grace = self._workspace.timeouts.grace
        replaced: dict[str, _OtherNode] = {}
        # A node with work goes first, or an idle one would take the credit for the node that it replaced.
        for uid, new in sorted(self._new.items(), key=lambda entry: not entry[1].ran_accelerator_pods):
            for old_uid, old in self._like(new).items():
                is_gone = old_uid not in self._remaining and old not in replaced.values()
                if uid in self._remaining and is_gone and (old.left_at or 0) <= (new.joined_at or 0) + grace:
                    replaced[uid] = old
                    break
        return replaced

    def require_explained(self) -> None:
        """Raise unless each new node ran a workload or replaced an old one. Raise NotYet if one still may."""
        replaced = self._replacements()
        unneeded = [node for uid, node in self._new.items() if not node.ran_accelerator_pods and uid not in replaced]
        idle = [node for node in unneeded if not node.ran_other_pods]
        if wasted := [node for node in idle if node.has_accelerators]:
            self._raise_for_wasted(wasted, list(replaced.values()))
        # A node advertises its accelerators some time after it joins, and other pods may run before or after.
        if unexplained := sorted(node.name for node in unneeded if node.has_accelerators or node in idle):
            raise NotYet(
                f"{', '.join(unexplained)} joined another node pool, and no workload there explains why, so the "
                f"suite's pod may have caused it. {AGAIN}"
            )
        for uid, old in replaced.items():
            self._workspace.journal.note_nodes([old.name])
            self._workspace.observe(f"in another node pool, {self._new[uid].name} replaced {old.name}")

    def _raise_for_wasted(self, wasted: list[_OtherNode], replaced: list[_OtherNode]) -> None:
        """Raise the error for new accelerator nodes that ran nothing and replaced no node."""
        message = (
            f"only node pool {self._settings.pool} should have grown, but another accelerator pool added "
            f"nodes that had nothing to run: {', '.join(sorted(node.name for node in wasted))}"
        )
        peers = {uid: old for new in wasted for uid, old in self._like(new).items() if old not in replaced}
        error: Exception = Violation(message)
        if leaving := sorted(old.name for old in peers.values() if old.left_at is not None):
            self._workspace.journal.note_nodes(leaving)
            error = Inconclusive(f"{message}. They may be replacements for {', '.join(leaving)}. {AGAIN}")
        elif self.is_polled_rarely:
            error = Inconclusive(
                f"{message}. The suite polls a large cluster rarely, and may have missed their pods. {AGAIN}"
            )
        raise NotYet(message, error) if peers else error  # an upgrade adds a node before it drains the old one
