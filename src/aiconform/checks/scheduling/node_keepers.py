"""Keeps a node autoscaler from removing the nodes that other scenarios of the run use."""

import contextlib
from collections.abc import Callable, Iterable

from aiconform.checks.scheduling.other_pools import NODE_AGENTS
from aiconform.framework.namespace import AdmissionDenied
from aiconform.framework.workspace import Workspace
from aiconform.inventory import nodes
from aiconform.kube.client import ApiError
from aiconform.kube.objects import Json, is_true, name_of
from aiconform.kube.wait import NotYet, Timeout
from aiconform.probes.accelerator_pods import AcceleratorPod, AcceleratorPods


class NodeKeepers:
    """One small pod on each node, which requests no accelerator and may not be evicted. It stays until the run ends."""

    def __init__(self, accelerator_pods: AcceleratorPods) -> None:
        self._accelerator_pods = accelerator_pods
        self._workspace = accelerator_pods.workspace
        self._pods: dict[str, Json] = {}  # by node

    def start(self, node_names: Iterable[str], description: str) -> None:
        """Create the pods, without waiting for them. `description` is a word for the nodes, such as "existing"."""
        probes = self._accelerator_pods.probes
        workspace = self._workspace
        for node in node_names:
            purpose = f"to keep the autoscaler from removing the {description} node {node}"
            try:
                self._pods[node] = probes.start(
                    f"{workspace.prefix}-keep-node-{len(self._pods)}",
                    [probes.container("probe", "inspect", {})],
                    shared=True,
                    pool=self._accelerator_pods.pool.model_copy(update={"node": node}),
                )
            except (AdmissionDenied, Timeout) as error:  # a policy or a quota, which would deny the next pod too
                workspace.observe(f"could not create a pod {purpose}: {error}")
                return
            workspace.observe(f"created pod {name_of(self._pods[node])} {purpose}")

    def wait_until_scheduled(self) -> None:
        """Wait until the scheduler has seen each pod. Call it before their nodes become idle."""
        for pod in self._pods.values():
            self._accelerator_pods.wait_unschedulable(AcceleratorPod(pod, 0, None), for_any_reason=True)


def _is_starting_agent(pod: Json) -> bool:
    owners = {owner["kind"] for owner in pod["metadata"].get("ownerReferences", [])}
    return bool(owners & NODE_AGENTS) and not is_true(pod["status"], "Ready")


def wait_for_agents(workspace: Workspace, node: str, meanwhile: Callable[[], None]) -> None:
    """Wait until a new node's DaemonSet pods are Ready. An exporter or a DRA driver may start after the device plugin.

    One that never becomes Ready is left for the scenarios that need it to judge.
    """

    def ready() -> None:
        meanwhile()
        if starting := [name_of(pod) for pod in nodes.live_pods(workspace.cluster, node) if _is_starting_agent(pod)]:
            raise NotYet(f"not Ready: {', '.join(starting)}")

    try:
        with contextlib.suppress(ApiError):
            workspace.wait(f"the DaemonSet pods on node {node} to be Ready", ready, workspace.timeouts.pod_start)
    except Timeout as error:
        workspace.observe(str(error))
