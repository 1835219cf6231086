"""Runs the probe program in pods. Its answers come back through the pods' logs."""

import functools
import json
import re
from collections.abc import Sequence
from typing import Any

from aiconform.errors import Inconclusive
from aiconform.kube.client import ApiError
from aiconform.kube.objects import Json, condition, name_of
from aiconform.kube.wait import NotYet, Timeout
from aiconform.providers.pools import profiles
from aiconform.providers.workspace import Workspace
from aiconform.suite import MANIFESTS, manifest

USER = 65532
PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
START_FAILURES = ("CreateContainerError", "CreateContainerConfigError", "RunContainerError")
NO_HANDLER = re.compile(r"no runtime for|RuntimeHandler .* not supported")


class DidNotStart(Inconclusive):
    """The node would not start a probe pod. The message holds the node's own words."""


class NotScheduled(Inconclusive):
    """The scheduler keeps refusing a probe pod."""


def scheduler_refusal(pod: Json) -> str | None:
    scheduled = condition(pod.get("status", {}), "PodScheduled") or {}
    return str(scheduled.get("message", "")) if scheduled.get("reason") == "Unschedulable" else None


class Probes:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.settings = workspace, workspace.config.probe
        self._user: int | None = None
        self._prepared = False

    def _prepare(self) -> None:
        if not self._prepared:
            program = manifest("probe-program", source=(MANIFESTS / "probe.py").read_text())
            self.workspace.create(program, shared=True, record=False)
            namespace = self.workspace.cluster.get(f"/api/v1/namespaces/{self.workspace.namespace}")
            assigned = "openshift.io/sa.scc.uid-range" in namespace["metadata"].get("annotations", {})
            self._user, self._prepared = None if assigned else USER, True

    @functools.cached_property
    def _unavoidable_taints(self) -> list[str]:
        """Pods that need no accelerator keep off accelerator nodes, unless there are no others."""
        known = [key for accelerator in profiles(self.workspace.config) for key in accelerator.taints]
        taints = [node["spec"].get("taints", []) for node in self.workspace.cluster.list("/api/v1/nodes")]
        return known if all(any(taint["effect"] != "PreferNoSchedule" for taint in own) for own in taints) else []

    def container(self, name: str, verb: str, orders: Json, **fields: Any) -> Json:
        # The kubelet would expand $(NAME) in an argument.
        argument = json.dumps(orders | {"run": self.workspace.run_id}).replace("$", "\\u0024")
        values: Json = {"env": None, "limits": {}, "claims": None, "mounts": []} | fields
        container = manifest(
            "probe-container", name=name, image=self.settings.image, verb=verb, orders=argument, **values
        )
        container["resources"]["limits"] = container["resources"]["limits"] | values["limits"]
        container["volumeMounts"] += [{"name": "empty", "mountPath": path} for path in values["mounts"]]
        return container

    def start(
        self,
        name: str,
        containers: Sequence[Json],
        *,
        node: str | None = None,
        taints: Sequence[str] = (),
        runtime_class: str | None = None,
        claims: Sequence[Json] = (),
        shared: bool = False,
    ) -> Json:
        self._prepare()
        taints = taints if node else self._unavoidable_taints
        tolerations = [toleration.model_dump(exclude_none=True) for toleration in self.settings.tolerations]
        pod = manifest(
            "probe-pod",
            name=name,
            containers=list(containers),
            user=self._user,
            groups=self.settings.supplemental_groups,
            affinity=manifest("pin-to-node", node=node) if node else None,
            tolerations=tolerations + [{"key": key, "operator": "Exists"} for key in taints],
            runtime_class=runtime_class,
            claims=list(claims),
        )
        return self.workspace.create(pod, shared=shared)

    def _why_waiting(self, pod: Json, state: Json) -> NotYet:
        name = name_of(pod)
        if (refusal := scheduler_refusal(pod)) is not None:
            # A pod that is tied to no node may be waiting for a new one.
            hopeless = NotScheduled(f"pod {name} cannot be scheduled: {refusal}") if "affinity" in pod["spec"] else None
            return NotYet(f"unschedulable: {refusal} (for a taint, set probe.tolerations)", hopeless)
        waiting = state.get("waiting", {})
        said = f"{waiting.get('reason', 'not yet scheduled')} {waiting.get('message', '')}".strip()
        if waiting.get("reason") in PULL_FAILURES:
            advice = "Mirror it where the nodes can reach it, and set probe.image in the config"
            return NotYet(said, Inconclusive(f"the image {self.settings.image} will not pull ({said}). {advice}"))
        if waiting.get("reason") in START_FAILURES:
            return NotYet(said, DidNotStart(f"pod {name} did not start: {said}"))
        return NotYet(said)

    def _check_events(self, pod: Json) -> None:
        """Some failures to start show only in events. They stay listed after they heal, which a pull shows."""
        events = self.workspace.events(name_of(pod))
        complaints = [e for e in events if e.startswith(("FailedPrepareDynamicResources", "FailedCreatePodSandBox"))]
        if complaints and not any(event.startswith("Pull") for event in events):
            failure = DidNotStart(f"pod {name_of(pod)} did not start: {complaints[-1]}")
            raise failure if NO_HANDLER.search(complaints[-1]) else NotYet(complaints[-1], failure)

    def check(self, created: Json, container: str) -> Json:
        """One look at a probe container: its answer, or NotYet."""
        pod = self.workspace.read(created)
        status, name = pod.get("status", {}), name_of(pod)
        state: Json = next((s["state"] for s in status.get("containerStatuses", []) if s["name"] == container), {})
        ended = state.get("terminated", {})
        if ended.get("reason") == "StartError" or (status.get("phase") == "Failed" and not ended.get("startedAt")):
            source = status if status.get("reason") else ended
            raise DidNotStart(f"pod {name} did not start: {source.get('reason')}: {source.get('message')}")
        if not ended and "running" not in state:
            raise self._why_waiting(pod, state)
        try:
            log = self.workspace.cluster.text(f"{self.workspace.path(pod)}/log", container=container, tailLines=20)
        except ApiError as error:
            if error.status != 400:  # the kubelet has not caught up with the container
                raise
            raise NotYet(error.message) from error
        mark = f"aiconform {self.workspace.run_id} "
        for line in log.splitlines(keepends=True):
            if line.startswith(mark) and line.endswith("\n"):
                return dict(json.loads(line.removeprefix(mark)))
        if ended:
            words = " ".join(log.splitlines()[-3:])
            raise DidNotStart(f"the probe in pod {name} ended ({ended.get('reason')}) without an answer: {words}")
        raise NotYet("the probe is running, and has not answered")

    def answer(self, pod: Json, container: str = "probe", *, what: str = "", extra_seconds: float = 0) -> Json:
        looks = 0

        def check() -> Json:
            nonlocal looks
            try:
                return self.check(pod, container)
            except NotYet as pending:
                looks += 1
                if looks > 8 and str(pending) == "ContainerCreating":  # a prompt start needs no such request
                    self._check_events(pod)
                raise

        seconds = self.workspace.timeouts.pod_start + extra_seconds
        try:
            return self.workspace.wait(what or f"pod {name_of(pod)} to start", check, seconds)
        except Timeout as error:
            raise Timeout(f"{error}. If the cluster is only slow, raise timeouts.podStart") from error
