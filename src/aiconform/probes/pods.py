"""Runs the probe program in pods. Its results come back through the pods' logs."""

import contextlib
import functools
import json
import re
import time
from collections.abc import Sequence
from typing import Any

from aiconform.config import images
from aiconform.documents import overlay
from aiconform.errors import ClusterRefusal, Inconclusive
from aiconform.framework import pod_settings
from aiconform.framework.events import events_of
from aiconform.framework.labels import RUN_LABEL
from aiconform.framework.workspace import Workspace
from aiconform.inventory.pools import NodeDevices
from aiconform.kube import node_selectors
from aiconform.kube.client import ApiError
from aiconform.kube.conditions import unschedulable_message
from aiconform.kube.objects import Json, container_status, lingering_sidecars, name_of
from aiconform.kube.wait import NotYet, Timeout
from aiconform.probes import preemption, pull_failures, scheduling
from aiconform.probes.signal_retry import SignalRetry
from aiconform.suite import MANIFESTS, manifest

RUNTIME_CLASSES = "/apis/node.k8s.io/v1/runtimeclasses"

USER = scheduling.USER
PROMPT_SECONDS = 5  # a pod's events are read only if it takes longer than this to start
SIGNAL = "aiconform.io/signal"
RETRY = "aiconform.io/retry"
RETRIES_PER_GRACE = 3
PULL_FAILURES = pull_failures.REASONS
STARTING = ("ContainerCreating", "PodInitializing")  # a pod with init containers has the second from the start
START_FAILURES = ("CreateContainerError", "CreateContainerConfigError", "RunContainerError")
# How container runtimes report a RuntimeClass whose handler they do not have. The last wording is CRI-O's.
NO_HANDLER = re.compile(r"no runtime for|RuntimeHandler .* not supported|failed to find runtime handler")
PREPARE_FAILED = "FailedPrepareDynamicResources"
# How the kubelet reports a DRA driver that returned an error or is missing. The last wording is from before 1.34.
# Its other reasons for not preparing a claim come before it calls the driver, such as a claim that it cannot read.
DRIVER_FAILED = re.compile(r"NodePrepareResources|driver .*is not registered|list of registered DRA plugins")


class DidNotStart(ClusterRefusal):
    """A probe pod could not start on its node, or exited without a result."""

    @property
    def has_no_handler(self) -> bool:
        """Whether the container runtime has no handler for the pod's RuntimeClass."""
        return bool(NO_HANDLER.search(self.cluster_message))


class NotScheduled(ClusterRefusal):
    """A probe pod stays Unschedulable."""


class Probes:
    """Builds and starts a scenario's probe pods, and reads their results."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.settings = workspace.config.probe
        self.image = images.probe(workspace.config).qualified
        self._has_program = False
        self._retried_at: dict[str, list[float]] = {}  # by pod name, when its kubelet was asked to try again

    def _ensure_program(self) -> None:
        """Create the ConfigMap that holds the probe's source files, once."""
        if not self._has_program:
            files = {path.name: path.read_text() for path in (MANIFESTS / "probe").glob("*.py")}
            self.workspace.create(manifest("probe-program", files=files), shared=True, record=False)
            self._has_program = True

    @functools.cached_property
    def _cpu_pod_placement(self) -> tuple[list[str], Json | None]:
        workspace = self.workspace
        taints, affinity = workspace.share(
            "place", lambda: scheduling.cpu_pod_placement(workspace.cluster, workspace.config)
        )
        return taints, affinity

    def decide_cpu_pod_placement(self) -> None:
        """Decide now, from the present nodes, where the run's pods go if they need no accelerator."""
        _ = self._cpu_pod_placement

    @functools.cached_property
    def _pull_secrets(self) -> list[Json]:
        """The pods' imagePullSecrets. Secrets from other namespaces are copied into the run's on first use."""
        workspace = self.workspace
        references = []
        for name, copy in scheduling.pull_secrets(workspace.cluster, workspace.config, workspace.namespace):
            if copy:
                references.append({"name": name_of(workspace.create(copy, shared=True, record=False))})
            else:
                references.append({"name": name})
        return references

    def container(self, name: str, verb: str, args: Json, **fields: Any) -> Json:
        """Build a container that runs one verb of the probe. `fields` are `env`, `limits`, `claims` and `mounts`."""
        # Escape $, since the kubelet would expand $(NAME) in an argument.
        argument = json.dumps(args | {"run": self.workspace.run_id}).replace("$", "\\u0024")
        values: Json = {"env": None, "limits": {}, "claims": None, "mounts": []} | fields
        container = manifest("probe-container", name=name, image=self.image, verb=verb, args=argument, **values)
        container["resources"] = pod_settings.probe_resources(self.settings, container["resources"], values["limits"])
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
        """Build a pod without creating it. It is pinned to the pool's node, if any. `extra` is merged in last."""
        if any("volumeMounts" in container for container in containers):
            self._ensure_program()
        pod = self._manifest(name, containers, pool=pool, runtime_class=runtime_class, claims=claims)
        return preemption.unable_to_preempt(self.workspace, overlay(pod, extra))

    def with_affinity(self, pod: Json, affinity: Json) -> Json:
        """Return a pod with another affinity. It still keeps off the nodes on which it could preempt another pod."""
        return preemption.unable_to_preempt(self.workspace, pod | {"spec": pod["spec"] | {"affinity": affinity}})

    def nodes_to_avoid(self) -> set[str]:
        """Return the nodes on which the suite's pods could preempt another pod. Usually there are none."""
        return preemption.nodes_to_avoid(self.workspace, self._manifest("any", [self.container("probe", "", {})]))

    def _manifest(
        self,
        name: str,
        containers: Sequence[Json],
        *,
        pool: NodeDevices | None = None,
        runtime_class: str | None = None,
        claims: Sequence[Json] = (),
    ) -> Json:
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
        return pod

    def plain_pod(self, name: str, command: Sequence[str]) -> Json:
        """Build a pod that runs `command` and mounts nothing, for use in a custom resource of an operator."""
        container = self.container("probe", "", {}) | {"command": list(command)}
        del container["volumeMounts"], container["workingDir"]
        pod = self.pod(name, [container])
        del pod["spec"]["volumes"]
        return pod

    def template(self, pod: Json) -> Json:
        """Turn a pod into a pod template that carries the run's label."""
        self.workspace.finish_workload = functools.partial(preemption.workload_unable_to_preempt, self.workspace)
        metadata = overlay(pod["metadata"], {"labels": {RUN_LABEL: self.workspace.run_id}})
        return {"metadata": {key: value for key, value in metadata.items() if key != "name"}, "spec": pod["spec"]}

    def start(self, name: str, containers: Sequence[Json], *, shared: bool = False, **options: Any) -> Json:
        """Create a pod, without waiting for it. `options` are those of `pod`."""
        return self.workspace.create(self.pod(name, containers, **options), shared=shared)

    def signal(self, pod: Json, value: str) -> None:
        """Send a value to a running probe through a pod annotation, and wait until the probe has received it."""
        retry = SignalRetry(self.workspace, SIGNAL)

        def received() -> None:
            answer = self.latest_result(pod, "probe")
            if answer.get("signal", value) != value:
                retry.if_due(pod)
                raise NotYet("the kubelet has not yet passed the annotation to the container")

        self.workspace.cluster.patch(self.workspace.path(pod), {"metadata": {"annotations": {SIGNAL: value}}})
        what = f"pod {name_of(pod)} to receive the annotation {SIGNAL}={value}"
        self.workspace.wait(what, received, self.workspace.timeouts.pod_start)
        self.workspace.observe(f"pod {name_of(pod)} received the setting {value!r}")

    def require_running(self, *pods: Json) -> None:
        """Raise Inconclusive if one of these pods has stopped, so that an eviction is not reported as a failure."""
        for pod in pods:
            now = self.workspace.find(pod)
            is_up = now and now["status"]["phase"] == "Running" and not lingering_sidecars(now, "probe")
            if not now or not is_up or now["metadata"].get("deletionTimestamp"):
                raise Inconclusive(
                    f"the suite's pod {name_of(pod)} stopped or was deleted during the scenario; run again"
                )

    def _why_waiting(self, pod: Json, its_status: Json) -> NotYet:
        """Return why a container has not started, with the error to raise if that state lasts."""
        name = name_of(pod)
        message = unschedulable_message(pod)
        if message is not None:
            state = f"the pod is Unschedulable: {message} (to tolerate a taint, set probe.tolerations in the config)"
            if not node_selectors.pinned_nodes(pod["spec"]):  # an autoscaler may yet add a node for it
                return NotYet(state)
            return NotYet(state, NotScheduled(f"pod {name} cannot be scheduled: {message}", cluster_message=message))
        stuck = its_status
        for init_status in pod["status"].get("initContainerStatuses", []):
            if init_status["state"].get("waiting", {}).get("reason") in PULL_FAILURES:
                stuck = init_status
                break
        waiting = stuck.get("state", {}).get("waiting", {})
        state = f"{waiting.get('reason', 'not yet scheduled')} {waiting.get('message', '')}".strip()
        if waiting.get("reason") in PULL_FAILURES:
            advice = pull_failures.advice(self.workspace.config, stuck["image"], state)
            return NotYet(state, Inconclusive(f"the image {stuck['image']} will not pull ({state}). {advice}"))
        if waiting.get("reason") in START_FAILURES:
            return NotYet(state, DidNotStart(f"pod {name} did not start: {state}", cluster_message=state))
        return NotYet(state, reason=waiting.get("reason", ""))

    def _check_events(self, pod: Json) -> None:
        """Raise if the pod's events show a failure to start that its status does not.

        Events stay listed after the failure is over. An image pull event shows that the pod got past it.
        """
        events = events_of(self.workspace, name_of(pod))
        failures = [e for e in events if e.startswith((PREPARE_FAILED, "FailedCreatePodSandBox"))]
        if not failures or any(event.startswith("Pull") for event in events):
            return
        if any(event.startswith(PREPARE_FAILED) for event in failures):
            self._retry_prepare(pod)
        node_failures = [e for e in failures if not e.startswith(PREPARE_FAILED) or DRIVER_FAILED.search(e)]
        if not node_failures:
            # The control plane may still repair the claim, so there is no early end to the wait.
            raise NotYet(failures[-1], reason=PREPARE_FAILED)
        latest = node_failures[-1]
        failure = DidNotStart(f"pod {name_of(pod)} did not start: {latest}", cluster_message=latest)
        raise failure if failure.has_no_handler else NotYet(latest, failure)

    def _retry_prepare(self, pod: Json) -> None:
        """Make the kubelet try again to prepare a pod's claims, a few times in each grace period.

        By itself it waits up to 90 seconds, so one brief error would outlast the grace period and fail a good driver.
        It syncs a pod at once when an annotation changes.
        """
        now = time.monotonic()
        times = self._retried_at.setdefault(name_of(pod), [])
        if times and now < times[-1] + self.workspace.timeouts.grace / RETRIES_PER_GRACE:
            return
        times.append(now)
        changes = {"metadata": {"annotations": {RETRY: str(len(times))}}}
        with contextlib.suppress(ApiError):  # a policy may forbid it, which must not hide the driver's error
            self.workspace.cluster.patch(self.workspace.path(pod), changes)

    def log(self, created: Json, container: str, lines: int = 5) -> tuple[str, Json]:
        """Return the last lines of a container's log, and its `terminated` state, which is empty while it runs.

        This does not wait. It raises NotYet if the container has not started.
        """
        pod = self.workspace.get_cached(created)
        if not pod:
            raise Inconclusive(
                f"the suite's pod {name_of(created)} was deleted during the scenario, perhaps with its node; run again"
            )
        return self.log_of_listed(pod, container, lines)

    def log_of_listed(self, pod: Json, container: str, lines: int = 5) -> tuple[str, Json]:
        """Do the same as `log`, for a pod whose status the caller has just read."""
        status = pod.get("status", {})
        name = name_of(pod)
        its_status = container_status(pod, container)
        state = its_status.get("state", {})
        ended = state.get("terminated", {})
        if ended.get("reason") == "StartError" or (status.get("phase") == "Failed" and not ended.get("startedAt")):
            cause = _why_failed(status, ended)
            raise DidNotStart(f"pod {name} did not start: {cause}", cluster_message=cause)
        if not ended and "running" not in state:
            raise self._why_waiting(pod, its_status)
        try:
            path = f"{self.workspace.path(pod)}/log"
            return self.workspace.cluster.text(path, container=container, tailLines=lines), ended
        except ApiError as error:
            if error.status != 400:  # the kubelet has not caught up with the container
                raise
            raise NotYet(error.message) from error

    def latest_result(self, pod: Json, container: str) -> Json:
        """Return the latest result in a probe container's log, without waiting. Raise NotYet if there is none yet."""
        log, ended = self.log(pod, container)
        name = name_of(pod)
        prefix = f"aiconform {self.workspace.run_id} "
        if log and prefix not in log:  # the runtime cuts a long line into pieces, and each counts as a line
            log, ended = self.log(pod, container, 500)
        for line in reversed(log.splitlines(keepends=True)):
            if line.startswith(prefix) and line.endswith("\n"):
                return dict(json.loads(line.removeprefix(prefix)))
        if ended:
            last_lines = " ".join(log.splitlines()[-3:])
            message = f"the probe in pod {name} exited ({ended.get('reason')}) without reporting a result: {last_lines}"
            raise DidNotStart(message, cluster_message=last_lines)
        raise NotYet("the container is running, but has not logged a result")

    def wait_for_result(self, pod: Json, container: str = "probe", *, what: str = "", extra_seconds: float = 0) -> Json:
        """Wait until a probe container logs a result, and return it. `what` describes the wait."""
        read_events_after = time.monotonic() + min(PROMPT_SECONDS, self.workspace.timeouts.pod_start / 2)

        def check() -> Json:
            try:
                return self.latest_result(pod, container)
            except NotYet as pending:
                # A pod that starts promptly costs no request for its events.
                if time.monotonic() > read_events_after and pending.reason in STARTING:
                    self._check_events(pod)
                raise

        seconds = self.workspace.timeouts.pod_start + extra_seconds
        try:
            return self.workspace.wait(what or f"pod {name_of(pod)} to start", check, seconds)
        except Timeout as error:
            advice = "If the cluster is only slow, raise timeouts.podStart in the config"
            if error.reason == PREPARE_FAILED:
                advice = (
                    "aiconform does not know this as an error of the DRA driver, and an API server restart can cause "
                    "such errors. Run again. If it happens again, start with the kubelet's log"
                )
            raise Timeout(f"{error}. {advice}") from error


def _why_failed(status: Json, ended: Json) -> str:
    """Say why a pod failed before a container ran, given that container's `terminated` state."""
    source = status if status.get("reason") else ended
    if source.get("reason"):
        return ": ".join(filter(None, (source["reason"], source.get("message"))))
    for init in status.get("initContainerStatuses", []):
        if code := init["state"].get("terminated", {}).get("exitCode"):
            return f"its init container {init['name']} exited with status {code}"
    return "it failed, and its status does not say why"
