"""Runs the probe program in pods. Its answers come back through the pods' logs."""

import functools
import json
import re
import time
from collections.abc import Sequence
from typing import Any

from aiconform.config import images
from aiconform.documents import overlay
from aiconform.errors import ClusterRefusal, Inconclusive
from aiconform.framework.events import events_of
from aiconform.framework.labels import RUN_LABEL
from aiconform.framework.workspace import Workspace
from aiconform.inventory.pools import NodeDevices
from aiconform.kube.client import ApiError
from aiconform.kube.conditions import unschedulable_message
from aiconform.kube.objects import Json, lingering_sidecars, name_of
from aiconform.kube.wait import NotYet, Timeout
from aiconform.probes import scheduling
from aiconform.suite import MANIFESTS, manifest

RUNTIME_CLASSES = "/apis/node.k8s.io/v1/runtimeclasses"

USER = scheduling.USER
PROMPT_SECONDS = 5
SIGNAL = "aiconform.io/signal"
PULL_FAILURES = (
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "ErrImageNeverPull",
    "ImageInspectError",
    "RegistryUnavailable",
    "SignatureValidationFailed",
)
START_FAILURES = ("CreateContainerError", "CreateContainerConfigError", "RunContainerError")
NO_HANDLER = re.compile(
    r"no runtime for|RuntimeHandler .* not supported|failed to find runtime handler"
)  # the last is CRI-O's


class DidNotStart(ClusterRefusal):
    """The node would not start a probe pod."""

    @property
    def has_no_handler(self) -> bool:
        """Whether the container runtime has no handler for the pod's RuntimeClass."""
        return bool(NO_HANDLER.search(self.cluster_message))


class NotScheduled(ClusterRefusal):
    """The scheduler keeps refusing a probe pod."""


class Probes:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.settings = workspace, workspace.config.probe
        self.image = images.probe(workspace.config).qualified
        self._prepared = False

    def _prepare(self) -> None:
        if not self._prepared:
            files = {path.name: path.read_text() for path in (MANIFESTS / "probe").glob("*.py")}
            self.workspace.create(manifest("probe-program", files=files), shared=True, record=False)
            self._prepared = True

    @functools.cached_property
    def _cpu_pod_placement(self) -> tuple[list[str], Json | None]:
        workspace = self.workspace
        taints, affinity = workspace.share(
            "place", lambda: scheduling.cpu_pod_placement(workspace.cluster, workspace.config)
        )
        return taints, affinity

    @functools.cached_property
    def _pull_secrets(self) -> list[Json]:
        workspace = self.workspace
        return [
            {"name": name_of(workspace.create(copy, shared=True, record=False)) if copy else name}
            for name, copy in scheduling.pull_secrets(workspace.cluster, workspace.config, workspace.namespace)
        ]

    def container(self, name: str, verb: str, args: Json, **fields: Any) -> Json:
        # The kubelet would expand $(NAME) in an argument.
        argument = json.dumps(args | {"run": self.workspace.run_id}).replace("$", "\\u0024")
        values: Json = {"env": None, "limits": {}, "claims": None, "mounts": []} | fields
        container = manifest("probe-container", name=name, image=self.image, verb=verb, args=argument, **values)
        container["resources"]["limits"] = container["resources"]["limits"] | values["limits"]
        if verb == "serve":
            container["ports"] = [{"name": "http", "containerPort": args["port"]}]
        container["volumeMounts"] += [{"name": "empty", "mountPath": path} for path in values["mounts"]]
        return container

    def pod(
        self,
        name: str,
        containers: Sequence[Json],
        *,
        pool: NodeDevices | None = None,
        runtime_class: str | None = None,
        claims: Sequence[Json] = (),
        extra: Json | None = None,
    ) -> Json:
        """With a pool, the pod is pinned to its node, if it has one yet. `extra` is merged in last."""
        if any("volumeMounts" in container for container in containers):
            self._prepare()
        pin = manifest("pin-to-node", node=pool.node) if pool and pool.node else None
        taints, affinity = (pool.accelerator.taints, pin) if pool else self._cpu_pod_placement
        pod = manifest(
            "probe-pod",
            name=name,
            containers=list(containers),
            program=self.workspace.shared_name("probe"),
            user=scheduling.user(self.workspace.config, self.workspace.run_namespace.ensure()),
            pull_secrets=self._pull_secrets,
            groups=self.settings.supplemental_groups,
            affinity=affinity,
            tolerations=scheduling.tolerations(self.workspace.config, taints),
            runtime_class=runtime_class or self.settings.default_runtime_class,
            claims=list(claims),
        )
        if pool:
            labels = pool.node_labels
            pod["spec"]["nodeSelector"] |= {
                key: labels[key] for key in pool.accelerator.selector_labels if key in labels
            }
        else:
            pod["spec"]["nodeSelector"] |= self.settings.node_selector
        return dict(overlay(pod, extra))

    def plain_pod(self, name: str, command: Sequence[str]) -> Json:
        """A pod that runs a command of its own, and so needs nothing mounted. It is for handing to an operator."""
        container = self.container("probe", "", {}) | {"command": list(command)}
        del container["volumeMounts"], container["workingDir"]
        pod = self.pod(name, [container])
        del pod["spec"]["volumes"]
        return pod

    def template(self, pod: Json) -> Json:
        metadata = overlay(pod["metadata"], {"labels": {RUN_LABEL: self.workspace.run_id}})
        return {"metadata": {key: value for key, value in metadata.items() if key != "name"}, "spec": pod["spec"]}

    def start(self, name: str, containers: Sequence[Json], *, shared: bool = False, **options: Any) -> Json:
        return self.workspace.create(self.pod(name, containers, **options), shared=shared)

    def signal(self, pod: Json, value: str) -> None:
        """Steers a running probe, and returns once it has heard."""

        def heard() -> None:
            answer = self.latest_result(pod, "probe")
            if answer.get("signal", value) != value:
                raise NotYet("the kubelet has not passed it on")

        self.workspace.cluster.patch(self.workspace.path(pod), {"metadata": {"annotations": {SIGNAL: value}}})
        self.workspace.wait(f"pod {name_of(pod)} to hear {value!r}", heard, self.workspace.timeouts.pod_start)
        self.workspace.observe(f"pod {name_of(pod)} is set to {value!r}")

    def require_running(self, *pods: Json) -> None:
        """What follows from a probe's eviction is not the platform's failure."""
        for pod in pods:
            now = self.workspace.find(pod)
            is_up = now and now["status"]["phase"] == "Running" and not lingering_sidecars(now, "probe")
            if not now or not is_up or now["metadata"].get("deletionTimestamp"):
                raise Inconclusive(f"pod {name_of(pod)} ended while it was meant to run; run again")

    def _why_waiting(self, pod: Json, own: Json) -> NotYet:
        """`own` is the status of the container that is waited for."""
        name = name_of(pod)
        if (refusal := unschedulable_message(pod)) is not None:
            # A pod that is tied to no node may be waiting for a new one.
            is_pinned = "matchFields" in str(pod["spec"].get("affinity"))
            hopeless = NotScheduled(f"pod {name} cannot be scheduled: {refusal}", cluster_message=refusal)
            return NotYet(
                f"unschedulable: {refusal} (for a taint, set probe.tolerations)", hopeless if is_pinned else None
            )
        inits = pod["status"].get("initContainerStatuses", [])
        stuck = next((s for s in inits if s["state"].get("waiting", {}).get("reason") in PULL_FAILURES), own)
        waiting = stuck.get("state", {}).get("waiting", {})
        said = f"{waiting.get('reason', 'not yet scheduled')} {waiting.get('message', '')}".strip()
        if waiting.get("reason") in PULL_FAILURES:
            advice = "Mirror it where the nodes can reach it"
            advice += ", and set probe.image or images.registry in the config" * (stuck["image"] == self.image)
            advice += ". For a private registry, set images.pullSecrets"
            return NotYet(said, Inconclusive(f"the image {stuck['image']} will not pull ({said}). {advice}"))
        if waiting.get("reason") in START_FAILURES:
            return NotYet(said, DidNotStart(f"pod {name} did not start: {said}", cluster_message=said))
        return NotYet(said, reason=waiting.get("reason", ""))

    def _check_events(self, pod: Json) -> None:
        """Some failures to start show only in events. They stay listed after they heal, which a pull shows."""
        events = events_of(self.workspace, name_of(pod))
        complaints = [e for e in events if e.startswith(("FailedPrepareDynamicResources", "FailedCreatePodSandBox"))]
        if complaints and not any(event.startswith("Pull") for event in events):
            failure = DidNotStart(f"pod {name_of(pod)} did not start: {complaints[-1]}", cluster_message=complaints[-1])
            raise failure if failure.has_no_handler else NotYet(complaints[-1], failure)

    def log(self, created: Json, container: str, lines: int = 5) -> tuple[str, Json]:
        """One look at a container: the end of its log and how it ended, if it has. NotYet until it starts."""
        if not (pod := self.workspace.get_cached(created)):
            raise Inconclusive(f"pod {name_of(created)} was removed, as when its node goes away; run again")
        return self.log_of_listed(pod, container, lines)

    def log_of_listed(self, pod: Json, container: str, lines: int = 5) -> tuple[str, Json]:
        """`log`, for a pod that has only just been read."""
        status, name = pod.get("status", {}), name_of(pod)
        own: Json = next((s for s in status.get("containerStatuses", []) if s["name"] == container), {})
        state = own.get("state", {})
        ended = state.get("terminated", {})
        if ended.get("reason") == "StartError" or (status.get("phase") == "Failed" and not ended.get("startedAt")):
            source = status if status.get("reason") else ended
            cause = f"{source.get('reason')}: {source.get('message')}"
            raise DidNotStart(f"pod {name} did not start: {cause}", cluster_message=cause)
        if not ended and "running" not in state:
            raise self._why_waiting(pod, own)
        try:
            path = f"{self.workspace.path(pod)}/log"
            return self.workspace.cluster.text(path, container=container, tailLines=lines), ended
        except ApiError as error:
            if error.status != 400:  # the kubelet has not caught up with the container
                raise
            raise NotYet(error.message) from error

    def latest_result(self, pod: Json, container: str) -> Json:
        """One look at a probe container: its latest answer, or NotYet."""
        (log, ended), name = self.log(pod, container), name_of(pod)
        mark = f"aiconform {self.workspace.run_id} "
        if log and mark not in log:  # the runtime cuts a long line into pieces, and each counts as a line
            log, ended = self.log(pod, container, 500)
        for line in reversed(log.splitlines(keepends=True)):
            if line.startswith(mark) and line.endswith("\n"):
                return dict(json.loads(line.removeprefix(mark)))
        if ended:
            words = " ".join(log.splitlines()[-3:])
            message = f"the probe in pod {name} ended ({ended.get('reason')}) without an answer: {words}"
            raise DidNotStart(message, cluster_message=words)
        raise NotYet("the probe is running, and has not answered")

    def wait_for_result(self, pod: Json, container: str = "probe", *, what: str = "", extra_seconds: float = 0) -> Json:
        prompt_until = time.monotonic() + min(PROMPT_SECONDS, self.workspace.timeouts.pod_start / 2)

        def check() -> Json:
            try:
                return self.latest_result(pod, container)
            except NotYet as pending:
                # A pod that starts promptly costs no request for its events.
                if time.monotonic() > prompt_until and pending.reason == "ContainerCreating":
                    self._check_events(pod)
                raise

        seconds = self.workspace.timeouts.pod_start + extra_seconds
        try:
            return self.workspace.wait(what or f"pod {name_of(pod)} to start", check, seconds)
        except Timeout as error:
            raise Timeout(f"{error}. If the cluster is only slow, raise timeouts.podStart") from error
