"""Finds a way to run a pod on a kernel other than its node's, and looks out from such a pod."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from aiconform.errors import CapabilityAbsent, Inconclusive, ObservedViolation
from aiconform.framework.namespace import AdmissionDenied
from aiconform.framework.workspace import Workspace
from aiconform.kube.conditions import unschedulable_message
from aiconform.kube.objects import Json, name_of
from aiconform.kube.wait import NotYet
from aiconform.probes.pods import RUNTIME_CLASSES, DidNotStart, Probes
from aiconform.suite import manifest

SAYS_SANDBOX = re.compile(r"gvisor|runsc|kata|firecracker|sandbox|microvm|edera|rund|urunc|\bvm\b")
PORT = 47113
DEFAULT: Json = {"metadata": {"name": ""}, "handler": ""}


def title(runtime: Json) -> str:
    return f"RuntimeClass {name_of(runtime)}" if name_of(runtime) else "the default runtime"


def claims_to_be_one(workspace: Workspace, runtime: Json) -> bool:
    is_named = name_of(runtime) == workspace.config.sandbox.runtime_class
    return is_named or bool(SAYS_SANDBOX.search(f"{name_of(runtime)} {runtime['handler']}"))


def candidates(workspace: Workspace) -> list[Json]:
    """Those that call themselves a sandbox come first. The default is there for platforms that sandbox every pod."""
    classes = workspace.cluster.list(RUNTIME_CLASSES)
    if not (named := workspace.config.sandbox.runtime_class):
        return sorted([DEFAULT, *classes], key=lambda runtime: not claims_to_be_one(workspace, runtime))
    if not (chosen := [runtime for runtime in classes if name_of(runtime) == named]):
        raise Inconclusive(f"sandbox.runtimeClass names {named}, and there is no such RuntimeClass")
    return chosen


def has_own_kernel(pod: Json, node: Json, twin: Callable[[], Json]) -> bool:
    """The node's word is not enough: kind makes its boot id up, and a virtual cluster its kernel too."""
    if not node["kernelVersion"] or not node["bootID"]:
        raise Inconclusive("its node does not report its kernel, so there is nothing to compare with")
    if pod["boot"] == node["bootID"]:
        return False
    is_other_build = node["kernelVersion"] not in f"{pod['release']} {pod['banner']}"
    if not pod["boot"]:  # as in older releases of gVisor
        return is_other_build
    if twin()["boot"] not in ("", pod["boot"]):
        return True
    if is_other_build:
        raise Inconclusive("its pods share one kernel, which is not the one that their node reports")
    return False


@dataclass(frozen=True)
class Sandbox:
    """Its pods are shared by the scenarios, since a sandbox can be slow to start."""

    probes: Probes
    runtime: Json
    node: str = ""

    def _start(self, role: str, args: Json, *, plain: bool = False) -> Json:
        probes, number = self.probes, hashlib.sha256(name_of(self.runtime).encode()).hexdigest()[:4]
        container = probes.container("probe", "sandbox", args, mounts=["/marks"])
        pod = probes.pod(f"{role}-{number}", [container], runtime_class=None if plain else name_of(self.runtime))
        if self.node:
            pod["spec"]["affinity"] = manifest("pin-to-node", node=self.node)
        if plain:  # the class lets its own pods onto the node
            tolerated = self.runtime.get("scheduling", {}).get("tolerations", [])
            pod["spec"]["tolerations"] = pod["spec"].get("tolerations", []) + tolerated
        return probes.workspace.create(pod, shared=True)

    def _await_node(self, pod: Json) -> None:
        """Only a class that says it is a sandbox is worth the wait for an autoscaler."""
        workspace = self.probes.workspace

        def placed() -> None:
            if not (now := workspace.read(pod))["spec"].get("nodeName"):
                refusal = unschedulable_message(now)
                raise NotYet(
                    refusal or "pending",
                    RuntimeClassUnschedulable(f"no node takes its pod: {refusal}") if refusal else None,
                )

        if name_of(self.runtime) and not claims_to_be_one(workspace, self.runtime):
            workspace.wait(f"a node for {title(self.runtime)}", placed, workspace.timeouts.pod_start)

    def tried(self) -> tuple["Sandbox", bool]:
        """This sandbox on the node where it ran, and whether its kernel was another than that node's."""
        workspace = self.probes.workspace
        self._await_node(pod := self._start("kernel", {}))
        own, name = self.probes.wait_for_result(pod), workspace.read(pod)["spec"]["nodeName"]
        placed, node = replace(self, node=name), workspace.cluster.get(f"/api/v1/nodes/{name}")["status"]["nodeInfo"]
        workspace.observe(
            f"under {title(self.runtime)}, a pod has {own['banner'][:60]!r} and boot id {own['boot'] or 'none'}; "
            f"{name} has kernel {node['kernelVersion']} and boot id {node['bootID']}"
        )
        return placed, has_own_kernel(own, node, placed._twin)

    def _twin(self) -> Json:
        twin = self.probes.wait_for_result(self._start("twin", {}))
        self.probes.workspace.observe(f"a second such pod there has boot id {twin['boot'] or 'none'}")
        return twin

    def look_around(self) -> Json:
        """What a sandboxed pod finds of the host, a sandboxed neighbour and an ordinary one."""
        probes, workspace = self.probes, self.probes.workspace
        args = {"seek": (mark := f"aiconform-{workspace.run_id}-mark"), "port": PORT, "pods": []}
        neighbours = [self._start("neighbour", args | {"plant": mark})]
        try:
            neighbours += [self._start("plain", {"plant": mark, "port": PORT}, plain=True)] * bool(
                name_of(self.runtime)
            )
        except AdmissionDenied as refusal:
            workspace.observe(f"there is no ordinary neighbour: {refusal}")
        control, *_ = map(probes.wait_for_result, neighbours)
        if unseen := [kind for kind, paths in control["found"].items() if not paths]:
            raise Inconclusive(f"a sandboxed pod does not find even its own {unseen[0]}, so the search proves nothing")
        workspace.observe(f"the neighbour finds its own marks: {control['found']}")
        seen = probes.wait_for_result(
            self._start("seeker", args | {"pods": [pod["metadata"]["uid"] for pod in neighbours]})
        )
        probes.require_running(*neighbours)
        return seen


class RuntimeClassUnschedulable(Inconclusive):
    """A RuntimeClass that is defined, and that no node serves."""


def find(probes: Probes) -> Sandbox:
    """One that works is enough. One that cannot be tried keeps the others from deciding against the platform."""
    workspace, doubts, impostors = probes.workspace, [], []
    for runtime in candidates(workspace):
        is_claimed = claims_to_be_one(workspace, runtime)
        try:
            sandbox, is_apart = Sandbox(probes, runtime).tried()
        except Inconclusive as error:
            workspace.observe(said := f"{title(runtime)} could not be tried: {error}")
            is_excused = name_of(runtime) in probes.settings.unusable_runtime_classes
            is_idle = isinstance(error, RuntimeClassUnschedulable) or (
                isinstance(error, DidNotStart) and error.has_no_handler
            )
            doubts += [said] * (not is_excused and (is_claimed or not is_idle))
            continue
        if is_apart:
            return sandbox
        impostors += [f"a pod under {title(runtime)} runs on the kernel of its node, {sandbox.node}"] * is_claimed
    if doubts:
        raise Inconclusive(f"{doubts[0]}. Choose one with sandbox.runtimeClass")
    raise (
        ObservedViolation(impostors[0])
        if impostors
        else CapabilityAbsent("every runtime runs its pods on the node's own kernel")
    )
