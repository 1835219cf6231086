"""Finds a runtime that gives a pod its own kernel, and checks what such a pod can see of the host and other pods."""

import contextlib
import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from aiconform.errors import CapabilityAbsent, Inconclusive, ObservedViolation
from aiconform.framework.namespace import AdmissionDenied
from aiconform.framework.workspace import Workspace
from aiconform.inventory import nodes
from aiconform.kube.conditions import unschedulable_message
from aiconform.kube.objects import Json, flow_yaml, label_selector, name_of
from aiconform.kube.wait import NotYet
from aiconform.probes.pods import RUNTIME_CLASSES, DidNotStart, Probes
from aiconform.suite import manifest

SAYS_SANDBOX = re.compile(r"gvisor|runsc|kata|firecracker|sandbox|microvm|edera|rund|urunc|\bvm\b")
PORT = 47113  # neighbour pods listen here on localhost, which a sandboxed pod must not reach
DEFAULT: Json = {"metadata": {"name": ""}, "handler": ""}  # the default runtime, in the shape of a RuntimeClass


def title(runtime: Json) -> str:
    """Return the runtime's name for messages."""
    return f"RuntimeClass {name_of(runtime)}" if name_of(runtime) else "the default runtime"


def claims_to_be_sandbox(workspace: Workspace, runtime: Json) -> bool:
    """Return whether the config, or the RuntimeClass's name or handler, says that it is a sandbox."""
    is_configured = name_of(runtime) == workspace.config.sandbox.runtime_class
    return is_configured or bool(SAYS_SANDBOX.search(f"{name_of(runtime)} {runtime['handler']}"))


def candidates(workspace: Workspace) -> list[Json]:
    """Return the runtimes to try: the one in the config, or else all of them, with the likely sandboxes first.

    The default runtime is included for platforms that sandbox every pod.
    """
    classes = workspace.cluster.list(RUNTIME_CLASSES)
    configured = workspace.config.sandbox.runtime_class
    if not configured:
        return sorted([DEFAULT, *classes], key=lambda runtime: not claims_to_be_sandbox(workspace, runtime))
    chosen = [runtime for runtime in classes if name_of(runtime) == configured]
    if not chosen:
        raise Inconclusive(f"sandbox.runtimeClass in the config names {configured}, but there is no such RuntimeClass")
    return chosen


def has_own_kernel(pod: Json, node: Json, twin: Callable[[], Json]) -> bool:
    """Return whether a pod runs on its own kernel, given its probe's result and its node's `nodeInfo`.

    `twin` starts a second pod of the same kind on that node, and returns its result. It is needed because `nodeInfo`
    can be wrong: kind makes up the boot ID, and a virtual cluster makes up the kernel version too.
    """
    if not node["kernelVersion"] or not node["bootID"]:
        raise Inconclusive(
            "the node reports no kernelVersion or no bootID in status.nodeInfo, "
            "so the pod's kernel cannot be compared with the node's"
        )
    if pod["boot"] == node["bootID"]:
        return False
    is_other_build = node["kernelVersion"] not in f"{pod['release']} {pod['banner']}"
    if not pod["boot"]:  # older releases of gVisor have no boot ID
        return is_other_build
    if twin()["boot"] not in ("", pod["boot"]):
        return True
    if is_other_build:
        raise Inconclusive(
            "two pods seem to share one kernel, but it is not the kernel version that their node reports, "
            "so whether they are sandboxed cannot be determined"
        )
    return False


@dataclass(frozen=True)
class Sandbox:
    """A runtime that may be a sandbox. The scenarios share its pods, since a sandbox can be slow to start."""

    probes: Probes
    runtime: Json
    node: str = ""

    def _start(self, role: str, args: Json, *, unsandboxed: bool = False, shared: bool = True) -> Json:
        """Create a probe pod under this runtime or, with `unsandboxed`, an ordinary pod on the same node."""
        probes = self.probes
        suffix = hashlib.sha256(name_of(self.runtime).encode()).hexdigest()[:4]
        container = probes.container("probe", "sandbox", args, mounts=["/marks"])
        pod = probes.pod(f"{role}-{suffix}", [container], runtime_class=None if unsandboxed else name_of(self.runtime))
        if self.node:
            pod = probes.with_affinity(pod, manifest("pin-to-node", node=self.node))
        if unsandboxed:  # it needs the tolerations that the RuntimeClass adds to its own pods
            tolerations = self.runtime.get("scheduling", {}).get("tolerations", [])
            pod["spec"]["tolerations"] = pod["spec"].get("tolerations", []) + tolerations
        return probes.workspace.create(pod, shared=shared)

    def _give_up_if_unschedulable(self, pod: Json) -> None:
        """Raise RuntimeClassUnschedulable if the pod stays Unschedulable and its RuntimeClass is no likely sandbox.

        Only a likely sandbox is worth the longer wait for an autoscaler to add a node.
        """
        workspace = self.probes.workspace

        def scheduled() -> None:
            current = workspace.read(pod)
            if current["spec"].get("nodeName"):
                return
            message = unschedulable_message(current)
            if message:
                raise NotYet(message, RuntimeClassUnschedulable(f"its pod is Unschedulable: {message}"))
            raise NotYet("the pod is Pending")

        if name_of(self.runtime) and not claims_to_be_sandbox(workspace, self.runtime):
            what = f"a pod under {title(self.runtime)} to be scheduled"
            workspace.wait(what, scheduled, workspace.timeouts.pod_start)

    def check_kernel(self) -> tuple["Sandbox", bool]:
        """Run one pod. Return this sandbox pinned to the pod's node, and whether the pod had its own kernel."""
        workspace = self.probes.workspace
        pod = self._start("kernel", {})
        self._give_up_if_unschedulable(pod)
        kernel = self.probes.wait_for_result(pod)
        node = workspace.read(pod)["spec"]["nodeName"]
        pinned = replace(self, node=node)
        node_info = workspace.cluster.get(f"/api/v1/nodes/{node}")["status"]["nodeInfo"]
        workspace.observe(
            f"under {title(self.runtime)}, a pod has kernel {kernel['banner'][:60]!r} and "
            f"boot ID {kernel['boot'] or 'none'}; "
            f"node {node} has kernel {node_info['kernelVersion']} and boot ID {node_info['bootID']}"
        )
        return pinned, has_own_kernel(kernel, node_info, pinned._kernel_of_second_pod)

    def _kernel_of_second_pod(self) -> Json:
        kernel = self.probes.wait_for_result(self._start("second-kernel", {}))
        self.probes.workspace.observe(
            f"a second pod under {title(self.runtime)} on node {self.node} has boot ID {kernel['boot'] or 'none'}"
        )
        return kernel

    def search_for_leaks(self) -> Json:
        """Return what a sandboxed pod can see of the host and of two neighbour pods, one sandboxed and one not.

        Each neighbour creates markers: a process, shared memory, a file and listeners. The sandboxed one is also the
        control pod: it runs the same search, and what it misses of its own markers is returned under `missed`.
        """
        probes = self.probes
        workspace = probes.workspace
        marker = self._marker
        args = {"seek": marker, "port": PORT, "pods": [], "listeners": []}
        neighbours = [self._start("neighbour", args | {"plant": marker})]
        try:
            ordinary = self._start("plain", {"plant": marker, "port": PORT}, unsandboxed=True)
        except AdmissionDenied as denial:
            workspace.observe(f"testing without an unsandboxed neighbour pod, because admission rejected it: {denial}")
        else:
            if name_of(self.runtime):  # if the default runtime is the sandbox, this pod is sandboxed too
                neighbours.append(ordinary)
        planted = [probes.wait_for_result(pod) for pod in neighbours]
        control = planted[0]["found"]
        workspace.observe(f"the sandboxed control pod found the markers that it created: {flow_yaml(control)}")
        args |= {"pods": [pod["metadata"]["uid"] for pod in neighbours]}
        args |= {"listeners": [result["listener"] for result in planted]}
        result = self._search_result(self._start("search", args))
        probes.require_running(*neighbours)
        for pod in neighbours:
            result["foreign"] |= dict.fromkeys(_addresses(workspace.read(pod), "pod"), f"pod {name_of(pod)}")
        missed = [kind for kind, markers in control.items() if len(markers) < (2 if kind == "network" else 1)]
        return result | {"missed": missed}

    @property
    def _marker(self) -> str:
        return f"aiconform-{self.probes.workspace.run_id}-mark"

    def _search_result(self, searcher: Json) -> Json:
        """Wait for a pod's search. Add its node, the mounts in its spec, and the addresses that it must not have."""
        workspace = self.probes.workspace
        result = self.probes.wait_for_result(searcher)
        pod = workspace.read(searcher)
        status = workspace.cluster.get(f"/api/v1/nodes/{self.node}")["status"]
        of_node = [entry["address"] for entry in status.get("addresses", []) if entry["type"].endswith("IP")]
        of_host = {volume["name"] for volume in pod["spec"]["volumes"] if "hostPath" in volume}
        mounts = [mount for container in pod["spec"]["containers"] for mount in container.get("volumeMounts", [])]
        return result | {
            "node": self.node,
            "has_its_class": name_of(self.runtime) in ("", pod["spec"].get("runtimeClassName")),
            "node_info": {key: status["nodeInfo"][key] for key in ("kernelVersion", "bootID")},
            "foreign": dict.fromkeys([*of_node, *_addresses(pod, "host")], f"node {self.node}"),
            "declared": [mount["mountPath"] for mount in mounts if mount["name"] not in of_host],
        }

    def _other_nodes(self) -> list[str]:
        """Return the other nodes to test: those that the RuntimeClass selects, up to probe.maxNodes in all.

        A default runtime may be a sandbox in only one node pool, so it is tested on one node.
        """
        if not name_of(self.runtime):
            return []
        config = self.probes.workspace.config
        scheduling = self.runtime.get("scheduling", {})
        wanted = {"kubernetes.io/os": "linux"} | config.probe.node_selector | scheduling.get("nodeSelector", {})
        taints = [toleration.get("key", "") for toleration in scheduling.get("tolerations", [])]
        group = config.cluster_autoscaling
        selected = []
        for node in nodes.list_nodes(self.probes.workspace.cluster, labelSelector=label_selector(wanted)):
            if group and node["metadata"]["labels"].get(group.label) == group.pool:
                continue  # a pod there would keep cluster_autoscaling's node from being removed
            if name_of(node) != self.node and not nodes.why_unschedulable(node, taints, config):
                selected.append(node)
        return [name_of(node) for node in nodes.one_of_each_type_first(selected)][: config.probe.max_nodes - 1]

    def _search_alone(self, role: str) -> Json:
        """Return what a pod with no neighbours sees of its node, or under `error` why it did not run.

        The scenarios share the result and not the pod, which would use up quota for the rest of the run.
        """
        workspace = self.probes.workspace

        def search() -> Json:
            args = {"seek": self._marker, "pods": [], "listeners": []}
            with contextlib.ExitStack() as afterwards:
                try:
                    pod = self._start(role, args, shared=False)
                    afterwards.callback(workspace.remove, pod)
                    return self._search_result(pod)
                except Inconclusive as error:
                    has_no_handler = isinstance(error, DidNotStart) and error.has_no_handler
                    return {"error": str(error), "has_no_handler": has_no_handler}

        return dict(workspace.share(f"{role} under {title(self.runtime)} on {self.node}", search))

    def search_other_nodes(self) -> list[Json]:
        """Return what a sandboxed pod sees on each other sampled node. A node where none runs gives a finding."""
        workspace = self.probes.workspace
        results = []
        for node in workspace.share(f"other nodes of {title(self.runtime)}", self._other_nodes):
            workspace.journal.note_nodes([node])
            result = replace(self, node=node)._search_alone("host-search")
            if "error" not in result:
                results.append(result)
            elif result["has_no_handler"]:
                workspace.observe(f"node {node} has no handler for {title(self.runtime)}, so it runs no such pod")
            else:
                workspace.journal.add_finding(f"the sandbox was not tested on node {node}: {result['error']}")
        return results

    def require_own_kernel_on_other_nodes(self) -> None:
        """Fail if the RuntimeClass runs a pod on the kernel of one of the other sampled nodes."""
        for result in self.search_other_nodes():
            there = replace(self, node=result["node"])
            if not has_own_kernel(result, result["node_info"], there._second_search):
                raise ObservedViolation(_not_sandboxed(self.runtime, there.node))
            self.probes.workspace.observe(f"on node {there.node} too, the pod has a kernel of its own")

    def _second_search(self) -> Json:
        result = self._search_alone("second-search")
        if "error" in result:
            raise Inconclusive(result["error"])
        return result


def _addresses(pod: Json, whose: str) -> list[str]:
    """Return the IP addresses of the "pod" or its "host", from the pod's status."""
    status = pod["status"]
    listed = [entry["ip"] for entry in status.get(f"{whose}IPs", [])]
    return list(filter(None, [status.get(f"{whose}IP"), *listed]))


def _not_sandboxed(runtime: Json, node: str) -> str:
    return f"a pod under {title(runtime)} runs on the kernel of its node, {node}, so it is not sandboxed"


class RuntimeClassUnschedulable(Inconclusive):
    """A RuntimeClass exists, but its pods cannot be scheduled on any node."""


def find(probes: Probes) -> Sandbox:
    """Return the first runtime whose pods have their own kernel.

    If there is none, and a runtime that might be a sandbox could not be tested, the result is inconclusive.
    """
    workspace = probes.workspace
    untested = []
    not_sandboxed = []  # runtimes that claim to be sandboxes, and are not
    for runtime in candidates(workspace):
        claims_sandbox = claims_to_be_sandbox(workspace, runtime)
        try:
            sandbox, is_sandboxed = Sandbox(probes, runtime).check_kernel()
        except Inconclusive as error:
            message = f"could not determine whether {title(runtime)} is a sandbox: {error}"
            workspace.observe(message)
            is_declared_unusable = name_of(runtime) in probes.settings.unusable_runtime_classes
            is_on_no_node = isinstance(error, RuntimeClassUnschedulable) or (
                isinstance(error, DidNotStart) and error.has_no_handler
            )
            if not is_declared_unusable and (claims_sandbox or not is_on_no_node):
                untested.append(message)
            continue
        if is_sandboxed:
            return sandbox
        if claims_sandbox:
            not_sandboxed.append(_not_sandboxed(runtime, sandbox.node))
    if untested:
        raise Inconclusive(f"{untested[0]}. Set sandbox.runtimeClass in the config to the RuntimeClass to test")
    if not_sandboxed:
        raise ObservedViolation(not_sandboxed[0])
    raise CapabilityAbsent("no sandbox was found: every usable runtime runs its pods on the node's own kernel")
