"""Checks that a node pool grows and shrinks. Only its nodes are judged, so any autoscaler can be tested."""

import time
from collections.abc import Callable, Iterable
from typing import Self, TypeVar

from aiconform.config import ClusterAutoscaling, Config
from aiconform.errors import Inconclusive, Violation
from aiconform.framework.events import events_of
from aiconform.framework.labels import RUN_LABEL
from aiconform.framework.namespace import AdmissionDenied
from aiconform.framework.workspace import Workspace
from aiconform.inventory import detection, nodes
from aiconform.inventory.pools import AllocationMode, NodeDevices
from aiconform.inventory.profiles import matches_any, profiles
from aiconform.kube import dra
from aiconform.kube.conditions import is_scheduled
from aiconform.kube.objects import Json, name_of
from aiconform.kube.wait import NotYet, Timeout
from aiconform.probes import interference
from aiconform.probes.accelerator_pods import AcceleratorPod, AcceleratorPods
from aiconform.probes.pods import Probes
from aiconform.providers import node_autoscalers
from aiconform.providers.node_autoscalers import Autoscaler

T = TypeVar("T")
MAX_PODS = 64  # the most pods that are created to fill the pool
FEW_NODES = 100  # up to this size, every poll lists all nodes of the cluster
NODE_AGENTS = {"DaemonSet", "Node", "ClusterPolicy"}  # the owners of pods that run on every node
DO_NOT_DISRUPT = {"karpenter.sh/do-not-disrupt": "true"}
NOT_EVICTABLE = DO_NOT_DISRUPT | {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}


def settings_of(config: Config, hint: str = "") -> ClusterAutoscaling:
    """Return the config's `clusterAutoscaling` section, or raise Inconclusive if the user has not opted in."""
    if not config.cluster_autoscaling:
        raise Inconclusive(
            "the cluster autoscaling test adds a node, which costs money, so it is opt-in. Name the pool under "
            f"clusterAutoscaling in the config{hint}. If the platform has no node autoscaler, give the reason under "
            "notApplicable.cluster_autoscaling"
        )
    return config.cluster_autoscaling


def pools_hint(workspace: Workspace) -> str:
    """Return a text that lists the autoscaler's node pools, if the config names none. Otherwise it is empty."""
    if workspace.config.cluster_autoscaling:
        return ""
    autoscaler = node_autoscalers.find(workspace)
    names = autoscaler.pools()
    return f" ({autoscaler.name} has these pools: {', '.join(names)})" if names else ""


def _is_node_agent(pod: Json) -> bool:
    return bool({owner["kind"] for owner in pod["metadata"].get("ownerReferences", [])} & NODE_AGENTS)


class NodeGroup:
    """The node pool under test. It also watches for new nodes in other pools, which should not grow."""

    accelerator_pods: AcceleratorPods
    autoscaler: Autoscaler
    _initial_uids: set[str]  # of all nodes in the cluster, at the start
    _members_before: set[str]  # the names of the pool's nodes, at the start

    def __init__(self, probes: Probes, needed_nodes: Iterable[str] = ()) -> None:
        """Store the arguments. `needed_nodes` are those that other scenarios of the run may be pinned to."""
        self.workspace = probes.workspace
        self.cluster = probes.workspace.cluster
        self.settings = settings_of(self.workspace.config)
        self._probes = probes
        self._needed_nodes = set(needed_nodes)
        self._pods: list[AcceleratorPod] = []  # they fill the pool, and the last one needs a new node
        self._keepers: list[AcceleratorPod] = []  # they keep the autoscaler from removing the old nodes
        self._new_node = ""
        self._used_by_tenants: set[str] = set()  # new nodes of this pool on which other workloads were seen

        self._other_nodes: dict[str, bool] = {}  # new nodes of other pools, and whether each advertised accelerators
        self._ran_accelerator_pods: set[str] = set()  # those of them that ran a pod with an accelerator
        self._ran_other_pods: set[str] = set()  # those of them that ran a pod without one
        self._next_full_list = 0.0  # when all nodes of the cluster may be listed again
        self._skipped_full_list = False

    def start(self) -> Self:
        """Find the autoscaler, and record the nodes that exist now. It creates nothing."""
        self.accelerator_pods = AcceleratorPods(self._probes, self._kind_of_device(), 0)
        self.autoscaler = node_autoscalers.find(self.workspace)
        self.autoscaler.check(self.settings)
        self.workspace.journal.scenario.simulated |= self.accelerator_pods.pool.accelerator.simulated
        before = list(nodes.list_nodes(self.cluster))
        self._initial_uids = {node["metadata"]["uid"] for node in before}
        self._members_before = {name_of(node) for node in before if self._is_member(node)}
        self.workspace.journal.add_sample("Nodes in the pool", len(self._members_before))
        self.workspace.observe(f"node pool {self.settings.pool} has {len(self._members_before)} node(s)")
        return self

    def _kind_of_device(self) -> NodeDevices:
        """Return the accelerator that the config names, on no particular node, since the pool may have none yet."""
        resource = self.settings.resource
        request = resource or self.settings.device_class or ""
        version = "" if resource else dra.served_version(self.cluster)
        for profile in profiles(self.workspace.config):
            known = profile.resources if resource else [offer.device_class or offer.driver for offer in profile.dra]
            if version is not None and matches_any(request, known):
                if resource and profile.whole_nodes:
                    raise Inconclusive(
                        f"{request} is allocated a whole node at a time, and the suite cannot test cluster "
                        "autoscaling for such an accelerator"
                    )
                mode = AllocationMode.PLUGIN if resource else AllocationMode.DRA
                return NodeDevices(mode=mode, accelerator=profile, node="", request=request, dra_version=version)
        raise Inconclusive(
            f"clusterAutoscaling in the config names {request}, which is not a known accelerator on this cluster. "
            "Correct the name, or describe it under accelerators in the config"
        )

    def _is_member(self, node: Json) -> bool:
        return bool(node["metadata"].get("labels", {}).get(self.settings.label) == self.settings.pool)

    def _members(self) -> set[str]:
        """Return the names of the pool's nodes. Also record new nodes of other pools, which may be gone by the end."""
        # On a large cluster, listing every node may take a tenth of the time. In between, only the pool is listed.
        began = time.monotonic()
        selector = f"{self.settings.label}={self.settings.pool}" if began < self._next_full_list else ""
        found = list(nodes.list_nodes(self.cluster, labelSelector=selector))
        if selector:
            self._skipped_full_list = True
        elif len(found) > FEW_NODES:
            self._next_full_list = began + 10 * (time.monotonic() - began)
        for node in found:
            if node["metadata"]["uid"] not in self._initial_uids and not self._is_member(node):
                self._record_other_node(node)
        members = {name_of(node) for node in found if self._is_member(node)}
        self.workspace.journal.add_sample("Nodes in the pool", len(members))
        self.workspace.journal.note_nodes([*members, *self._members_before, *self._other_nodes])
        return members

    def _record_other_node(self, node: Json) -> None:
        """Record whether a new node of another pool has accelerators, and what runs on it."""
        name = name_of(node)
        capacity = node.get("status", {}).get("capacity", {})
        has_accelerators = self._names_accelerator(capacity) or self._has_dra_devices(name)
        self._other_nodes[name] = has_accelerators or self._other_nodes.get(name, False)
        for pod in self._workloads_on(name):
            if self._requests_accelerator(pod):
                self._ran_accelerator_pods.add(name)
            else:
                self._ran_other_pods.add(name)

    def _names_accelerator(self, resources: Json) -> bool:
        """Return whether a node's capacity or a container's limits include a known accelerator."""
        patterns = [pattern for profile in profiles(self.workspace.config) for pattern in profile.resources]
        return any(matches_any(resource, patterns) for resource in resources)

    def _requests_accelerator(self, pod: Json) -> bool:
        limits = (container.get("resources", {}).get("limits", {}) for container in pod["spec"]["containers"])
        return bool(pod["spec"].get("resourceClaims")) or any(map(self._names_accelerator, limits))

    def _workloads_on(self, node: str) -> list[Json]:
        """Return a node's pods, without its own agents and without pods that have finished."""
        return [pod for pod in nodes.live_pods(self.cluster, node) if not _is_node_agent(pod)]

    def _has_dra_devices(self, node: str) -> bool:
        is_dra = self.accelerator_pods.pool.mode is AllocationMode.DRA
        return is_dra and bool(detection.detect(self.cluster, self.workspace.config, AllocationMode.DRA, node).pools)

    def _wait(self, what: str, check: Callable[[set[str]], T], seconds: float) -> T:
        """Wait for `check`, and pass it the names of the pool's nodes at each poll."""
        return self.workspace.wait(what, lambda: check(self._members()), seconds)

    def _record_tenants(self, members: set[str]) -> None:
        """Record the pool's new nodes on which pods run that are not this run's."""
        for node in members - self._members_before - self._used_by_tenants:
            run_ids = [pod["metadata"].get("labels", {}).get(RUN_LABEL) for pod in self._workloads_on(node)]
            if any(run_id != self.workspace.run_id for run_id in run_ids):
                self._used_by_tenants.add(node)

    def _failure_unless_contended(self, what: str) -> Exception:
        """Return a Violation, or Inconclusive if other workloads or another run may be the cause."""
        cause: str | None
        if self._used_by_tenants:
            cause = f"other workloads moved onto {', '.join(sorted(self._used_by_tenants))}"
        else:
            cause = interference.other_run(self.workspace)
        if cause:
            return Inconclusive(f"{cause}, which may be why {what}. Run again when nothing else uses the node pool")
        return Violation(what)

    def overfill(self) -> None:
        """Add pods that request one accelerator each, until one is Unschedulable."""
        self.workspace.journal.announce(f"Adding a node to pool {self.settings.pool}, as the config allows.")
        while len(self._pods) < MAX_PODS:
            self._pods.append(self.accelerator_pods.start(f"with-device-{len(self._pods)}", extra=self._pool_patch()))
            if self.accelerator_pods.wait_unschedulable(self._pods[-1], for_any_reason=True):
                self._keep_old_nodes()
                return
        raise Inconclusive(
            f"node pool {self.settings.pool} was not full after {MAX_PODS} accelerator pods, so the suite cannot make "
            "it grow. Set clusterAutoscaling.pool to a pool with fewer free accelerators"
        )

    def _keep_old_nodes(self) -> None:
        """Start a pod that may not be evicted on each old node that the run uses. It stays until the run ends.

        Otherwise old and new nodes are all empty once the scenario's pods end, and the autoscaler may remove any.
        """
        probes = self.accelerator_pods.probes
        filled = {self.workspace.nodes.get(self.workspace.path(filler.pod)) for filler in self._pods}
        for node in sorted(self._members_before & (self._needed_nodes | filled)):
            try:
                pod = probes.start(
                    f"keep-node-{len(self._keepers)}",
                    [probes.container("probe", "inspect", {})],
                    shared=True,
                    pool=self.accelerator_pods.pool.model_copy(update={"node": node}),
                    extra={"metadata": {"annotations": NOT_EVICTABLE}},
                )
            except (AdmissionDenied, Timeout) as error:  # a policy or a quota, which would deny the next pod too
                self.workspace.observe(
                    f"could not create a pod to keep the autoscaler from removing the existing node {node}: {error}"
                )
                return
            self._keepers.append(AcceleratorPod(pod, 0, None))
            self.workspace.observe(
                f"created pod {name_of(pod)} to keep the autoscaler from removing the existing node {node}"
            )

    def require_growth(self) -> None:
        """Require that the pending pod is scheduled on a node that the pool did not have before."""
        pending = self._pods[-1]

        def scheduled_node(members: set[str]) -> str:
            pod = self.workspace.read(pending.pod)
            if is_scheduled(pod):
                return str(pod["spec"]["nodeName"])
            self._record_tenants(members)
            events = events_of(self.workspace, name_of(pending.pod))
            capacity_error = self.autoscaler.capacity_error(events, is_pool_seen=bool(members))
            new_nodes = ", ".join(members - self._members_before) or "none"
            state = f"new nodes: {new_nodes}; the pod's latest event: {events[-1] if events else 'none'}"
            if capacity_error and members <= self._members_before:
                message = (
                    f"the autoscaler cannot add a node: {capacity_error}. Check the node pool and its maximum size, "
                    "set probe.tolerations if its nodes are tainted, or run again later"
                )
                raise NotYet(state, Inconclusive(message))
            raise NotYet(state)

        try:
            what = f"pod {name_of(pending.pod)} to be scheduled on a new node"
            node = self._wait(what, scheduled_node, self.workspace.timeouts.scale_up)
        except Timeout as error:
            pool = f"{self.settings.label}={self.settings.pool}"
            message = f"the node pool {pool} did not grow for a pending pod: {error}"
            raise self._failure_unless_contended(message) from error
        if node in self._members_before:
            raise Inconclusive(
                f"capacity became free on the existing node {node} and the pending pod went there, so scale-up was "
                "not tested. Run again when nothing else uses the node pool"
            )
        self._new_node = node
        self._used_by_tenants.clear()
        self.workspace.journal.count_accelerators(1)
        self.workspace.observe(f"the pending pod was scheduled on the new node {node}")

    def _pool_patch(self) -> Json:
        """Return the pod patch that selects the pool's nodes."""
        selector = {self.settings.label: self.settings.pool}
        return {"metadata": {"annotations": DO_NOT_DISRUPT}, "spec": {"nodeSelector": selector}}

    def require_device(self) -> None:
        """Require that the pod on the new node can open its accelerator."""
        self._pods[-1] = self.accelerator_pods.with_class_if_needed(self._pods[-1], self._pool_patch())
        self.accelerator_pods.device_access(self._pods[-1]).identities()

    def empty(self) -> None:
        """Delete the pods that fill the pool."""
        for keeper in self._keepers:  # they must be scheduled before their nodes become idle
            self.accelerator_pods.wait_unschedulable(keeper, for_any_reason=True)
        for filler in reversed(self._pods):
            self.accelerator_pods.delete_pod(filler)
        self.workspace.journal.count_accelerators(-1)

    def require_shrinking(self) -> None:
        """Require that the new node is removed. An old one may go for other reasons, as a spot instance does."""

        def shrunk(members: set[str]) -> None:
            if self._new_node in members or len(members) > len(self._members_before):
                self._record_tenants(members)
                raise NotYet(f"the pool has {len(members)} node(s), and had {len(self._members_before)} at the start")

        try:
            seconds = self.workspace.timeouts.scale_down + self.autoscaler.idle_seconds()
            self._wait(f"the autoscaler to remove the new node {self._new_node}", shrunk, seconds)
        except Timeout as error:
            members = self._members()
            new_nodes = members - self._members_before
            if gone := sorted(self._members_before - members):
                raise Inconclusive(
                    f"scale-down could not be judged: the old node(s) {', '.join(gone)} left the pool and the new "
                    f"node(s) {', '.join(sorted(new_nodes))} stayed, so the pool may be at its minimum size. "
                    f"Run again when its nodes are stable ({error})"
                ) from error
            self._used_by_tenants.update(filter(self._workloads_on, new_nodes))
            message = f"the node pool did not shrink after its pods ended: {error}"
            raise self._failure_unless_contended(message) from error
        self.workspace.observe(f"node pool {self.settings.pool} is back to {len(self._members_before)} node(s)")

    def require_no_other_growth(self) -> None:
        """Require that no other pool gained an accelerator node that had nothing to run."""

        def explained(_: set[str]) -> None:
            unneeded = sorted(self._other_nodes.keys() - self._ran_accelerator_pods)
            with_accelerators = {name for name in unneeded if self._other_nodes[name]}
            idle = {name for name in unneeded if name not in self._ran_other_pods}
            if wasted := sorted(with_accelerators & idle):
                message = (
                    f"only node pool {self.settings.pool} should have grown, but another accelerator pool added "
                    f"nodes that had nothing to run: {', '.join(wasted)}"
                )
                if self._skipped_full_list:
                    raise Inconclusive(
                        f"{message}. The suite polls a large cluster rarely, and may have missed their pods. "
                        "Run again when no other node pool is scaling"
                    )
                raise Violation(message)
            # A node advertises its accelerators some time after it joins, and other pods may run before or after.
            if unexplained := sorted(with_accelerators | idle):
                raise NotYet(
                    f"{', '.join(unexplained)} joined another node pool, and no workload there explains why, so the "
                    "suite's pod may have caused it. Run again when no other node pool is scaling"
                )

        self._next_full_list = 0
        self._wait("a workload that explains the new nodes in other pools", explained, self.workspace.timeouts.grace)
