"""Checks that a node pool grows and shrinks. Only its nodes are judged, so any autoscaler can be tested."""

from collections.abc import Iterable
from typing import Self

from aiconform.checks.scheduling import node_keepers, pool_names, pool_shrinking
from aiconform.checks.scheduling.node_keepers import NodeKeepers
from aiconform.checks.scheduling.other_pools import workloads_on
from aiconform.checks.scheduling.pool_growth import PoolGrowth
from aiconform.checks.scheduling.pool_nodes import PoolNodes
from aiconform.checks.scheduling.pool_watch import PoolWatch
from aiconform.config import ClusterAutoscaling, Config
from aiconform.errors import Inconclusive, ObservedViolation
from aiconform.framework.events import history_of
from aiconform.framework.workspace import Workspace
from aiconform.inventory import nodes
from aiconform.inventory.pools import AllocationMode, NodeDevices
from aiconform.inventory.profiles import matches_any, profiles
from aiconform.kube import dra, node_state
from aiconform.kube.conditions import is_scheduled
from aiconform.kube.objects import Json, name_of
from aiconform.kube.wait import NotYet, Timeout, quiet_window
from aiconform.probes.accelerator_pod_factory import remove_together
from aiconform.probes.accelerator_pods import AcceleratorPod, AcceleratorPods
from aiconform.probes.pods import Probes
from aiconform.providers import node_autoscalers
from aiconform.providers.node_autoscalers import Autoscaler

MAX_PODS = 64  # the most pods that are created to fill the pool
# Cluster Autoscaler sets this only to scale down. Karpenter's taint may also mean that the cloud is ending the node.
SCALE_DOWN_TAINT = "ToBeDeletedByClusterAutoscaler"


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
    hint = node_autoscalers.find(workspace).pools_hint()
    return f" ({hint})" if hint else ""


class NodeGroup:
    """The node pool under test. It also watches for new nodes in other pools, which should not grow."""

    accelerator_pods: AcceleratorPods
    autoscaler: Autoscaler
    _keepers: NodeKeepers

    def __init__(self, probes: Probes, needed_nodes: Iterable[str] = ()) -> None:
        """Store the arguments. `needed_nodes` are those that other scenarios of the run may be pinned to."""
        self.workspace = probes.workspace
        self.cluster = probes.workspace.cluster
        self.settings = settings_of(self.workspace.config)
        self._probes = probes
        self._needed_nodes = set(needed_nodes)
        self._pods: list[AcceleratorPod] = []  # they fill the pool, and the last one needs a new node
        self.has_scheduled_pod = False  # whether the pending pod got a node, new or not
        self._new_node = ""
        self._pool = PoolNodes(self.workspace, self.settings)
        self._growth = PoolGrowth(self.workspace, self._pool)
        self._watch = PoolWatch(self.workspace, self._pool, self._growth)

    def start(self) -> Self:
        """Find the autoscaler, and record the nodes that exist now. It creates nothing."""
        self.accelerator_pods = AcceleratorPods(self._probes, self._kind_of_device(), 0)
        self._keepers = NodeKeepers(self.accelerator_pods)
        self.autoscaler = node_autoscalers.find(self.workspace)
        self.autoscaler.check(self.settings)
        self.workspace.journal.scenario.simulated |= self.accelerator_pods.pool.accelerator.simulated
        template = {"spec": {"taints": self.autoscaler.taints()}}
        if key := nodes.untolerated(template, self.accelerator_pods.pool.accelerator.taints, self.workspace.config):
            raise Inconclusive(
                f"node pool {self.settings.pool} has the taint {key}; add it to probe.tolerations in the config"
            )
        self._pool.start()
        self.workspace.observe(f"node pool {self.settings.pool} has {len(self._pool.before)} node(s)")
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

    def watch_nodes(self) -> None:
        """Read the nodes again. Call it throughout any long wait, or a node that comes and goes would be missed."""
        self._watch.poll()

    def overfill(self) -> None:
        """Add pods that request one accelerator each, until one is Unschedulable."""
        self.workspace.journal.announce(f"Adding a node to pool {self.settings.pool}, as the config allows.")
        self._probes.decide_cpu_pod_placement()
        while len(self._pods) < MAX_PODS:
            self._growth.before_next_pod()
            self._pods.append(self.accelerator_pods.start(f"with-device-{len(self._pods)}", extra=self._pool_patch()))
            if self.accelerator_pods.wait_unschedulable(self._pods[-1], for_any_reason=True):
                self._keep_old_nodes()
                return
        raise Inconclusive(
            f"node pool {self.settings.pool} was not full after {MAX_PODS} accelerator pods, so the suite cannot make "
            "it grow. Set clusterAutoscaling.pool to a pool with fewer free accelerators"
        )

    def _keep_old_nodes(self) -> None:
        """Keep the old nodes that the run uses. Once they and the new one are empty, the autoscaler may remove any."""
        filled = {self.workspace.nodes.get(self.workspace.path(filler.pod)) for filler in self._pods}
        self._keepers.start(sorted(self._pool.before & (self._needed_nodes | filled)), "existing")

    def _wait_until_scheduled(self) -> str:
        """Wait until the last pod is scheduled, and return its node."""
        pending = self._pods[-1]

        def scheduled_node() -> str:
            pod = self.workspace.read(pending.pod)
            if is_scheduled(pod):
                return str(pod["spec"]["nodeName"])
            self._watch.record_tenants()
            events = history_of(self.workspace, name_of(pending.pod))
            new_nodes = ", ".join(self._pool.new) or "none"
            state = f"new nodes: {new_nodes}; the pod's latest event: {events[-1] if events else 'none'}"
            # While a new node starts, the autoscaler may refuse to add a second one.
            refusal = None if self._pool.new else self.autoscaler.refusal(events, bool(self._pool.members))
            if refusal:
                self._watch.note_hindrance(f"the autoscaler cannot add a node: {refusal}")
                if refusal.is_definite and not self._pool.others.has_newcomer():
                    raise NotYet(state, Inconclusive(self._watch.hindrance))
            raise NotYet(state)

        try:
            what = f"pod {name_of(pending.pod)} to be scheduled on a new node"
            node = self._watch.wait(what, scheduled_node, self.workspace.timeouts.scale_up)
        except Timeout as error:
            raise self._error_for_no_growth(error) from error
        self.has_scheduled_pod = True
        return node

    def add_node_for_others(self) -> str:
        """Have an empty pool add a node, keep it until the run ends, and return its name. This judges nothing."""
        self._pods.append(self.accelerator_pods.start("with-device", extra=self._pool_patch()))
        self._new_node = self._wait_until_scheduled()
        self.workspace.journal.count_accelerators(1)
        return self.hand_over_new_node()

    def require_growth(self) -> None:
        """Require that the pending pod is scheduled on a node that the pool did not have before."""
        pending = self._pods[-1]
        node = self._wait_until_scheduled()
        if node in self._pool.running_before:
            raise Inconclusive(
                f"capacity became free on the existing node {node} and the pending pod went there, so scale-up was "
                "not tested. Run again when nothing else uses the node pool"
            )
        self._pool.poll()
        if node not in self._pool.members:
            raise Inconclusive(
                f"the pending pod was scheduled on {node}, which is not in node pool {self.settings.pool}, so the "
                "pool was not tested. Check whether admission changes a pod's nodeSelector"
            )
        self._growth.require_added_for(pending.pod, node)
        self._new_node = node
        self._watch.used_by_tenants.clear()
        self.workspace.journal.count_accelerators(1)
        self.workspace.observe(f"the pending pod was scheduled on the new node {node}")

    def _error_for_no_growth(self, timeout: Timeout) -> Exception:
        """Return the error to raise when the pending pod was never scheduled."""
        if self._watch.hindrance:
            return Inconclusive(self._watch.hindrance)
        for name in self._pool.new:
            taints = self.accelerator_pods.pool.accelerator.taints
            unusable = nodes.why_unschedulable(self._pool.members[name], taints, self.workspace.config)
            if unusable and unusable.cause is nodes.Cause.UNTOLERATED_TAINT:
                return Inconclusive(f"the pool grew, but the new node {unusable}")
        pool = f"{self.settings.label}={self.settings.pool}"
        what = f"the node pool {pool} did not grow for a pending pod: {timeout}"
        remedy = ""
        if not (self._pool.before or self._pool.members):
            every_node = list(nodes.list_nodes(self.cluster))
            if meant := pool_names.likely_meant(self.cluster, self.workspace.config, self.settings, every_node):
                return Inconclusive(f"{what}. No node has that label. Should clusterAutoscaling name {meant}?")
            what += ". No node has that label, so also check label and pool under clusterAutoscaling in the config"
            remedy = pool_names.hint(self.settings, every_node)
        return self._watch.failure_unless_contended(what, remedy)

    def _pool_patch(self) -> Json:
        """Return the pod patch that selects the pool's nodes."""
        return {"spec": {"nodeSelector": {self.settings.label: self.settings.pool}}}

    def require_device(self) -> None:
        """Require that the pod on the new node can open its accelerator."""
        self._pods[-1] = self.accelerator_pods.with_class_if_needed(self._pods[-1], self._pool_patch())
        self.accelerator_pods.device_access(self._pods[-1]).identities()

    def _why_new_node_is_leaving(self) -> str | None:
        member = self._pool.members.get(self._new_node)
        return node_state.why_leaving(member) if member else "has left the pool"

    def require_node_kept(self) -> None:
        """Require that the new node and its pod stay for a while, or its removal would be taken for a scale-down."""
        node = self._new_node
        timeouts = self.workspace.timeouts
        has_window_ended = quiet_window(self.cluster, timeouts.quiet)
        is_scaled_down = False

        def kept() -> None:
            nonlocal is_scaled_down
            is_final_check = has_window_ended()
            if member := self._pool.members.get(node):
                is_scaled_down = any(taint["key"] == SCALE_DOWN_TAINT for taint in member["spec"].get("taints", []))
            pod = self.workspace.find(self._pods[-1].pod)
            if not pod or "deletionTimestamp" in pod["metadata"] or pod["status"]["phase"] == "Failed":
                name = name_of(self._pods[-1].pod)
                if is_scaled_down:
                    raise ObservedViolation(
                        f"the autoscaler removed node {node} while pod {name} was using its accelerator",
                        remedy="Check that the autoscaler counts the accelerator when it looks for unneeded nodes.",
                    )
                raise Inconclusive(f"the suite's pod {name} stopped or was deleted during the scenario; run again")
            if leaving := self._why_new_node_is_leaving():
                message = f"node {node} {leaving} while the suite's pod uses it, so scale-down cannot be judged"
                raise NotYet(message, Inconclusive(f"{message}. Run again"))
            if not is_final_check:
                raise NotYet("it has so far")

        self._watch.wait(f"node {node} to stay while it is in use", kept, timeouts.quiet + timeouts.grace)
        self.workspace.observe(f"node {node} stayed for {timeouts.quiet:g} s while its accelerator was in use")

    def free_old_nodes(self) -> None:
        """Delete the pods that fill the old nodes, so that other scenarios can use those."""
        self._keepers.wait_until_scheduled()
        remove_together(self.workspace, [obj for filler in self._pods[:-1] for obj in filler.objects])
        del self._pods[:-1]

    def empty(self) -> None:
        """Delete the pods that fill the pool."""
        self.free_old_nodes()
        self.accelerator_pods.delete_pod_and_claim(self._pods.pop())
        self.workspace.journal.count_accelerators(-1)

    def hand_over_new_node(self) -> str:
        """Free the new node's accelerators for other scenarios, keep it from being removed, and return its name."""
        self._keepers.start([self._new_node], "new")
        node_keepers.wait_for_agents(self.workspace, self._new_node, self.watch_nodes)
        self.empty()
        return self._new_node

    def take_back_new_node(self) -> None:
        """Delete the pods that the run still has on the new node, which must have lasted until now."""
        self._pool.poll()
        if leaving := self._why_new_node_is_leaving():
            raise Inconclusive(
                f"node {self._new_node} {leaving} while the suite's other scenarios use it, so scale-down cannot be "
                "judged. Run again"
            )
        ours = filter(self._watch.is_ours, workloads_on(self.cluster, self._new_node))
        self.workspace.delete_shared([self.workspace.path(pod | {"apiVersion": "v1", "kind": "Pod"}) for pod in ours])
        self.workspace.observe(f"the other scenarios have ended, and the suite has no pod left on {self._new_node}")

    def require_shrinking(self) -> None:
        """Require that the pool goes back to its original size."""
        pool_shrinking.require_removed(self._watch, self.autoscaler, self._new_node)

    def require_no_excess(self) -> None:
        """Require that the pool added at most one node that it did not need.

        One is only a finding: an autoscaler may add a second node while the first does not yet advertise its devices.
        """
        surplus = self._growth.surplus()
        message = f"one more node was needed, but the pool also added {', '.join(surplus)}, which ran nothing"
        if len(surplus) > 1:
            raise self._watch.failure_unless_contended(message)
        if surplus:
            self.workspace.journal.add_finding(message)

    def require_no_other_growth(self) -> None:
        """Require that no other pool gained an accelerator node that had nothing to run."""

        def explained() -> None:
            self._pool.poll(everything=True)
            self._pool.others.require_explained()

        what = "a workload that explains the new nodes in other pools"
        self.workspace.wait(what, explained, self.workspace.timeouts.grace)
