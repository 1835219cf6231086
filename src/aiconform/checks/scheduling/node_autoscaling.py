"""A node group that an autoscaler should grow and shrink. It is judged by its nodes, so any autoscaler will do."""

import time
from collections.abc import Callable, Iterable
from typing import Self, TypeVar

from aiconform.config import ClusterAutoscaling, Config
from aiconform.errors import Inconclusive, Violation
from aiconform.framework.events import events_of
from aiconform.framework.labels import RUN_LABEL
from aiconform.framework.namespace import AdmissionDenied
from aiconform.framework.workspace import Workspace
from aiconform.inventory import nodes, pools
from aiconform.inventory.pools import AllocationMode, NodeDevices
from aiconform.inventory.profiles import matches_any, profiles
from aiconform.kube import dra
from aiconform.kube.objects import Json, name_of
from aiconform.kube.wait import NotYet, Timeout
from aiconform.probes import interference
from aiconform.probes.accelerator_pods import AcceleratorPod, AcceleratorPods
from aiconform.probes.pods import Probes
from aiconform.providers import node_autoscalers
from aiconform.providers.node_autoscalers import Autoscaler

T = TypeVar("T")
MOST_PODS = 64
FEW_NODES = 100
NODE_AGENTS = {"DaemonSet", "Node", "ClusterPolicy"}
UNDISTURBED = {"karpenter.sh/do-not-disrupt": "true"}
NOT_EVICTABLE = UNDISTURBED | {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}


def settings_of(config: Config, hint: str = "") -> ClusterAutoscaling:
    if not config.cluster_autoscaling:
        raise Inconclusive(
            "this adds a node, which costs money, so it is opt-in. Name the pool under clusterAutoscaling in the "
            f"config{hint}; if the platform has no autoscaler, give the reason under notApplicable.cluster_autoscaling"
        )
    return config.cluster_autoscaling


def pools_hint(workspace: Workspace) -> str:
    if workspace.config.cluster_autoscaling:
        return ""
    autoscaler = node_autoscalers.find(workspace)
    return f" ({autoscaler.name} has: {', '.join(names)})" if (names := autoscaler.pools()) else ""


class NodeGroup:
    holders: AcceleratorPods
    autoscaler: Autoscaler
    _known: set[str]  # the UIDs of all nodes at the start
    _members_before: set[str]

    def __init__(self, probes: Probes, needed_nodes: Iterable[str] = ()) -> None:
        """`needed_nodes` are those that other scenarios of the run may be pinned to."""
        self.workspace, self.cluster = probes.workspace, probes.workspace.cluster
        self.settings = settings_of(self.workspace.config)
        self._probes = probes
        self._strangers: dict[str, bool] = {}  # new nodes of other groups, and whether each has shown accelerators
        self._worked: set[str] = set()  # those of them that had any work
        self._needed: set[str] = set()  # those of them whose accelerators had work
        self._pods: list[AcceleratorPod] = []
        self._needed_nodes = set(needed_nodes)
        self._keepers: list[AcceleratorPod] = []
        self._new_node = ""
        self._used: set[str] = set()  # new nodes of this group that other workloads were seen on
        self._next_survey, self._has_gaps = 0.0, False

    def start(self) -> Self:
        """Find the autoscaler, and record the nodes that exist now. It creates nothing."""
        self.holders = AcceleratorPods(self._probes, self._kind_of_device(), 0)
        self.autoscaler = node_autoscalers.find(self.workspace)
        self.autoscaler.check(self.settings)
        self.workspace.journal.scenario.simulated = self.holders.pool.accelerator.simulated
        before = list(nodes.list_nodes(self.cluster))
        self._known = {node["metadata"]["uid"] for node in before}
        self._members_before = {name_of(node) for node in before if self._is_member(node)}
        self.workspace.journal.add_sample("Nodes in the pool", len(self._members_before))
        self.workspace.observe(f"pool {self.settings.pool} has {len(self._members_before)} node(s)")
        return self

    def _kind_of_device(self) -> NodeDevices:
        resource, request = self.settings.resource, self.settings.resource or self.settings.device_class or ""
        version = "" if resource else dra.served_version(self.cluster)
        for profile in profiles(self.workspace.config):
            known = profile.resources if resource else [offer.device_class or offer.driver for offer in profile.dra]
            if version is not None and matches_any(request, known):
                if resource and profile.whole_nodes:
                    raise Inconclusive(f"{request} is asked for by the node, and the suite cannot size a new one")
                mode = AllocationMode.PLUGIN if resource else AllocationMode.DRA
                return NodeDevices(mode=mode, accelerator=profile, node="", request=request, dra_version=version)
        raise Inconclusive(f"{request} is not a known accelerator here; describe it under accelerators in the config")

    def _is_member(self, node: Json) -> bool:
        return bool(node["metadata"].get("labels", {}).get(self.settings.label) == self.settings.pool)

    def _members(self) -> set[str]:
        """Also notes the nodes that appear in other groups, which may be gone again by the end."""
        # On a large cluster, reading every node is kept to a tenth of the time.
        began = time.monotonic()
        only = f"{self.settings.label}={self.settings.pool}" if began < self._next_survey else ""
        found = list(nodes.list_nodes(self.cluster, labelSelector=only))
        self._has_gaps |= bool(only)
        if not only and len(found) > FEW_NODES:
            self._next_survey = began + 10 * (time.monotonic() - began)
        for node in (n for n in found if n["metadata"]["uid"] not in self._known and not self._is_member(n)):
            name = name_of(node)
            shows = self._names_accelerator(node.get("status", {}).get("capacity", {})) or self._has_slices(name)
            self._strangers[name] = shows or self._strangers.get(name, False)
            for pod in self._work_on(name):
                (self._needed if self._holds_accelerator(pod) else self._worked).add(name)
        members, journal = {name_of(node) for node in found if self._is_member(node)}, self.workspace.journal
        journal.add_sample("Nodes in the pool", len(members))
        journal.note_nodes([*members, *self._members_before, *self._strangers])
        return members

    def _names_accelerator(self, resources: Json) -> bool:
        patterns = [pattern for profile in profiles(self.workspace.config) for pattern in profile.resources]
        return any(matches_any(resource, patterns) for resource in resources)

    def _holds_accelerator(self, pod: Json) -> bool:
        limits = (container.get("resources", {}).get("limits", {}) for container in pod["spec"]["containers"])
        return bool(pod["spec"].get("resourceClaims")) or any(map(self._names_accelerator, limits))

    def _work_on(self, node: str) -> list[Json]:
        """A node's own agents and its finished checks are not work."""
        pods = nodes.live_pods(self.cluster, node)
        return [
            p for p in pods if not {owner["kind"] for owner in p["metadata"].get("ownerReferences", [])} & NODE_AGENTS
        ]

    def _has_slices(self, node: str) -> bool:
        is_dra = self.holders.pool.mode is AllocationMode.DRA
        return is_dra and bool(pools.detect(self.cluster, self.workspace.config, AllocationMode.DRA, node).pools)

    def _wait(self, what: str, check: Callable[[set[str]], T], seconds: float) -> T:
        return self.workspace.wait(what, lambda: check(self._members()), seconds)

    def _note_tenants(self, members: set[str]) -> None:
        for node in members - self._members_before - self._used:
            if any(
                p["metadata"].get("labels", {}).get(RUN_LABEL) != self.workspace.run_id for p in self._work_on(node)
            ):
                self._used.add(node)

    def _blame(self, what: str) -> Exception:
        used = self._used and f"other workloads moved onto {', '.join(sorted(self._used))}"
        if cause := used or interference.other_run(self.workspace):
            return Inconclusive(f"{cause}; run again when the pool is quiet ({what})")
        return Violation(what)

    def overfill(self) -> None:
        """Adds pods of one device each until one finds no room, however many devices the pool's nodes have."""
        self.workspace.journal.announce(f"Adding a node to pool {self.settings.pool}, as the config allows.")
        while len(self._pods) < MOST_PODS:
            self._pods.append(self.holders.start(f"holder-{len(self._pods)}", extra=self._in_pool()))
            if self.holders.wait_unschedulable(self._pods[-1], for_any_reason=True):
                self._keep_old_nodes()
                return
        raise Inconclusive(f"pool {self.settings.pool} has room for over {MOST_PODS} more pods; name a smaller one")

    def _keep_old_nodes(self) -> None:
        """Starts a pod that may not be evicted on each old node that the run uses. It stays until the run ends.

        Otherwise old and new nodes are all empty once the scenario's pods end, and the autoscaler may remove any.
        """
        probes = self.holders.probes
        filled = {self.workspace.nodes.get(self.workspace.path(holder.pod)) for holder in self._pods}
        for node in sorted(self._members_before & (self._needed_nodes | filled)):
            try:
                pod = probes.start(
                    f"keep-node-{len(self._keepers)}",
                    [probes.container("probe", "inspect", {})],
                    shared=True,
                    pool=self.holders.pool.model_copy(update={"node": node}),
                    extra={"metadata": {"annotations": NOT_EVICTABLE}},
                )
            except (AdmissionDenied, Timeout) as error:  # a policy or a quota, which the next pod would meet too
                self.workspace.observe(f"no pod keeps the autoscaler from removing {node}: {error}")
                return
            self._keepers.append(AcceleratorPod(pod, 0, None))
            self.workspace.observe(f"pod {name_of(pod)} is to keep the autoscaler from removing {node}")

    def require_growth(self) -> None:
        pending = self._pods[-1]

        def placed(members: set[str]) -> str:
            if node := self.workspace.read(pending.pod)["spec"].get("nodeName"):
                return str(node)
            self._note_tenants(members)
            events = events_of(self.workspace, name_of(pending.pod))
            excuse = self.autoscaler.capacity_error(events, is_pool_seen=bool(members))
            state = f"new nodes: {', '.join(members - self._members_before) or 'none'}; {events[-1:] or 'no events'}"
            if excuse and members <= self._members_before:
                advice = "Check the pool and its limit, set probe.tolerations, or run again later"
                raise NotYet(state, Inconclusive(f"no node can be had now: {excuse}. {advice}"))
            raise NotYet(state)

        try:
            node = self._wait("a new node to take the pod", placed, self.workspace.timeouts.scale_up)
        except Timeout as error:
            pool = f"{self.settings.label}={self.settings.pool}"
            raise self._blame(f"the pool {pool} did not grow for a pending pod: {error}") from error
        if node in self._members_before:
            raise Inconclusive(f"room came free on {node}, so no node was needed; run again when the pool is quiet")
        self._new_node = node
        self._used.clear()
        self.workspace.journal.count_accelerators(1)
        self.workspace.observe(f"the pod was placed on the new node {node}")

    def _in_pool(self) -> Json:
        selector = {self.settings.label: self.settings.pool}
        return {"metadata": {"annotations": UNDISTURBED}, "spec": {"nodeSelector": selector}}

    def require_device(self) -> None:
        self._pods[-1] = self.holders.with_class_if_needed(self._pods[-1], self._in_pool())
        self.holders.device_access(self._pods[-1]).identities()

    def empty(self) -> None:
        for keeper in self._keepers:  # they must be on their nodes before those are idle
            self.holders.wait_unschedulable(keeper, for_any_reason=True)
        for holder in reversed(self._pods):
            self.holders.delete_pod(holder)
        self.workspace.journal.count_accelerators(-1)

    def require_shrinking(self) -> None:
        """Requires that the new node goes. An old one may go for other reasons, as a spot instance does."""

        def shrunk(members: set[str]) -> None:
            if self._new_node in members or len(members) > len(self._members_before):
                self._note_tenants(members)
                raise NotYet(f"it has {len(members)} node(s), and had {len(self._members_before)}")

        try:
            self._wait(
                "the pool to shrink", shrunk, self.workspace.timeouts.scale_down + self.autoscaler.idle_seconds()
            )
        except Timeout as error:
            members = self._members()
            if gone := sorted(self._members_before - members):
                raise Inconclusive(
                    f"{', '.join(gone)} left the pool and {', '.join(sorted(members - self._members_before))} stayed, "
                    f"so the pool may be at its minimum size. Run again when its nodes are stable ({error})"
                ) from error
            self._used.update(filter(self._work_on, members - self._members_before))
            raise self._blame(f"the pool did not shrink after its pods ended: {error}") from error
        self.workspace.observe(f"pool {self.settings.pool} is back to {len(self._members_before)} node(s)")

    def require_no_other_growth(self) -> None:
        def explained(_: set[str]) -> None:
            unneeded = sorted(self._strangers.keys() - self._needed)
            if wasted := [name for name in unneeded if self._strangers[name] and name not in self._worked]:
                grew = f"another accelerator group grew, with nothing to run: {', '.join(wasted)}"
                if self._has_gaps:
                    raise Inconclusive(f"{grew}, unless its work ended between two looks. Run again when it is quiet")
                raise Violation(grew)
            # A node shows its accelerators some time after it joins, and other work may have come first or after.
            if idle := [name for name in unneeded if self._strangers[name] or name not in self._worked]:
                raise NotYet(
                    f"{', '.join(idle)} joined another group, with no work of its kind. Run again when it is quiet"
                )

        self._next_survey = 0
        self._wait("the cause of the other new nodes", explained, self.workspace.timeouts.grace)
