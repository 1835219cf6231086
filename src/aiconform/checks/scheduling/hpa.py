"""Checks that a HorizontalPodAutoscaler scales a Deployment of accelerator pods on a custom metric."""

from collections.abc import Callable
from typing import Self

from aiconform.checks.scheduling import hpa_status
from aiconform.checks.scheduling.hpa_status import AutoscalerStatus, State
from aiconform.documents import overlay
from aiconform.errors import Inconclusive, Violation, require
from aiconform.framework import pod_settings
from aiconform.framework.labels import ROLE, with_role
from aiconform.framework.workspace import Workspace
from aiconform.kube.objects import Json, condition, describe_condition, name_of
from aiconform.kube.wait import NotYet, quiet_window
from aiconform.probes.accelerator_pods import AcceleratorPod, AcceleratorPods
from aiconform.probes.device_access import NOT_DELIVERED
from aiconform.probes.model_server import METRICS_PORT, UPSTREAM_LABELS, serving_for_autoscaler
from aiconform.probes.pods import SIGNAL, Probes
from aiconform.providers.pod_autoscalers import Scaler
from aiconform.suite import manifest

MAX_REPLICAS = 2
# Replicas of a monitoring system see a change at different times, and the suite has turned stabilization off.
MAX_REVERSALS = 2
UNAVAILABLE = hpa_status.UNAVAILABLE


class _WentBack(Violation):
    """The Deployment had the right number of replicas, and lost it although its metric had not changed."""


class ModelServers:
    """Creates a scenario's model servers, whose queue depth an autoscaler can read."""

    def __init__(self, probes: Probes, scaler: Scaler, depth: int) -> None:
        """Ask for the servers to be scraped. They report this queue depth when they start."""
        self._probes = probes
        self._workspace = probes.workspace
        self._scaler = scaler
        self.role = f"{self._workspace.prefix}-model"
        metadata = {"labels": UPSTREAM_LABELS, "annotations": {SIGNAL: str(depth)}}
        self._pod_patch = overlay(with_role(scaler.expose(probes, self.role), self.role), {"metadata": metadata})
        self._trial: Json | None = None

    def await_metric_without_accelerator(self) -> None:
        """Wait until the metric of a pod with no accelerator is served.

        A monitoring system and an adapter can take minutes to learn of a new metric, and no device is held meanwhile.
        The pod stays until `create_deployment`, since an adapter forgets a metric that has no series.
        """
        if not self._scaler.needs_monitoring:
            return
        probes = self._probes
        nonce = f"{self._workspace.nonce}-trial"  # its series must not count for the Deployment
        container = probes.container("probe", *serving_for_autoscaler(self._workspace, nonce))
        self._trial = self._workspace.create(
            _with_metrics_port(probes.pod("trial", [container], extra=self._pod_patch))
        )
        probes.wait_for_result(self._trial)
        self._scaler.await_metric(self._trial, nonce)

    def create_deployment(self, template_with: Callable[[Json], Json]) -> Json:
        """Create a Deployment of one server. `template_with` takes a pod patch."""
        workspace = self._workspace
        if self._trial:
            workspace.cluster.delete(workspace.path(self._trial))
        template = _with_metrics_port(template_with(overlay(self._pod_patch, {"spec": {"restartPolicy": "Always"}})))
        deployment = workspace.create(manifest("deployment", role=self.role, template=template))
        if self._trial:
            workspace.remove(self._trial)
        return deployment


def _with_metrics_port(pod: Json) -> Json:
    pod["spec"]["containers"][0].setdefault("ports", []).append({"name": "metrics", "containerPort": METRICS_PORT})
    return pod


def delete_last(workspace: Workspace, pod: Json) -> None:
    """Have the ReplicaSet keep this pod when it scales down. Only the first pod reports a high queue depth."""
    cost = {"controller.kubernetes.io/pod-deletion-cost": "1000"}
    workspace.cluster.patch(workspace.path(pod), {"metadata": {"annotations": cost}})


def pods_if_complete(workspace: Workspace, deployment: Json, role: str, count: int) -> list[Json]:
    """Return the Deployment's pods, or raise NotYet unless it has exactly this many."""
    pods = workspace.pods(f"{ROLE}={role}")
    if len(pods) == count:
        return pods
    state = f"it has {len(pods)}"
    if failure := condition(workspace.read(deployment).get("status", {}), "ReplicaFailure"):
        message = (
            f"failed to create Pod for Deployment {name_of(deployment)}: "
            f"the API server rejected it: {describe_condition(failure)}"
        )
        raise NotYet(state, Inconclusive(message + pod_settings.hint(failure.get("message", ""))))
    raise NotYet(state)


class AutoscaledDeployment:
    """A Deployment and its HorizontalPodAutoscaler. Its pods report a queue depth metric that the suite sets."""

    deployment: Json
    autoscaler: Json
    _status: AutoscalerStatus

    def __init__(self, accelerator_pods: AcceleratorPods, scaler: Scaler, depth: int, target: int) -> None:
        self.accelerator_pods = accelerator_pods
        self.workspace = accelerator_pods.workspace
        self.depth = depth
        self._scaler = scaler
        self._target = target
        self._working: set[str] = set()  # the pods that have opened an accelerator
        self.role = f"{self.workspace.prefix}-model"

    def start(self, servers: ModelServers | None = None) -> Self:
        """Create the Deployment, wait for its first pod, and give it a HorizontalPodAutoscaler."""

        def template_with(pod_patch: Json) -> Json:
            return self.accelerator_pods.template(serving_for_autoscaler(self.workspace), pod_patch)

        servers = servers or ModelServers(self.accelerator_pods.probes, self._scaler, self.depth)
        self.deployment = servers.create_deployment(template_with)
        self.wait_for_pods(1)
        for pod in self.workspace.pods(f"{ROLE}={self.role}"):
            delete_last(self.workspace, pod)
        self.autoscaler = self._scaler.attach(self.deployment, self._target, MAX_REPLICAS)
        self._status = AutoscalerStatus(self.workspace, self.deployment, self.autoscaler)
        return self

    def wait_for_pods(self, count: int) -> None:
        """Wait until the Deployment has this many pods. If there are enough accelerators, each must open one."""

        def created() -> list[Json]:
            if self._working:  # so it is the autoscaler that asked for them
                self._require_still_at(count)
            return pods_if_complete(self.workspace, self.deployment, self.role, count)

        what = f"Deployment {name_of(self.deployment)} to have {count} pod(s)"
        pods = self.workspace.wait(what, created, self.workspace.timeouts.pod_start)
        if count > self.accelerator_pods.leased:
            self.workspace.observe(
                f"{count} replicas outnumber the devices that are available, so only the decision to scale is "
                "checked, and not that every replica runs"
            )
            return
        for pod in pods:
            if not self._working:
                self.accelerator_pods.require_working(AcceleratorPod(pod, 1, None))
            elif name_of(pod) not in self._working:
                self._require_device(pod)
            self._working.add(name_of(pod))

    def _require_device(self, pod: Json) -> None:
        """Require that a new replica opens an accelerator. The first one was the control."""
        access = self.accelerator_pods.device_access(AcceleratorPod(pod, 1, None))
        access.require_known_state()
        require(
            access.openable,
            f"a replica that the autoscaler added cannot open an accelerator, although the first could: {access}",
            remedy=NOT_DELIVERED,
        )

    def set_depth(self, depth: int) -> None:
        """Make every pod report this queue depth."""
        self.depth = depth
        for pod in self.workspace.pods(f"{ROLE}={self.role}"):
            if pod["metadata"]["annotations"][SIGNAL] != str(depth):
                self.accelerator_pods.probes.signal(pod, str(depth))

    def require_no_scaling(self) -> None:
        """Wait until the autoscaler has read the metric, and require that there is still one replica."""

        def has_read_metric() -> str:
            state = self._status.read(self.depth)
            require(
                state.replicas == 1,
                f"the Deployment was scaled while its metric was below the target, and should have stayed at 1 "
                f"replica: {state.description}",
            )
            # The value is not compared with the depth, because an adapter adds up a pod that is scraped twice.
            if not state.reading:
                raise NotYet(state.description)
            return state.description

        self._status.wait("the HorizontalPodAutoscaler to read the metric", has_read_metric)

    def _require_still_at(self, wanted: int) -> State:
        state = self._status.read(self.depth)
        if state.replicas != wanted:
            raise _WentBack(
                f"the Deployment was scaled to {wanted} replica(s) and then back, although its metric had not "
                f"changed: {state.description}",
                remedy="Check that the adapter returns current values, and that nothing else sets the replicas.",
            )
        return state

    def require_scaled(self, wanted: int) -> None:
        """Require that the autoscaler sets this number of replicas and keeps to it, and wait for their pods."""
        for _ in range(MAX_REVERSALS):
            try:
                return self._require_scaled_without_reversal(wanted)
            except _WentBack as error:
                self.workspace.journal.add_finding(str(error))
        return self._require_scaled_without_reversal(wanted)

    def _require_scaled_without_reversal(self, wanted: int) -> None:
        workspace = self.workspace

        def scaled() -> str:
            state = self._status.read(self.depth)
            if state.replicas != wanted:
                raise NotYet(state.description)
            return state.evidence

        self._status.wait(f"the Deployment to be scaled to {wanted} replica(s)", scaled)
        has_window_ended = quiet_window(workspace.cluster, workspace.timeouts.quiet)
        try:
            self.wait_for_pods(wanted)
        except Inconclusive:
            self._require_still_at(wanted)  # which would explain a pod that is gone
            raise

        def kept() -> State:
            is_final_check = has_window_ended()
            state = self._require_still_at(wanted)
            if not is_final_check:
                raise NotYet("it has so far")
            return state

        what = f"the Deployment to stay at {wanted} replica(s)"
        final = workspace.wait(what, kept, workspace.timeouts.quiet + workspace.timeouts.metric)
        workspace.observe(f"at least {workspace.timeouts.quiet:g} s later, {final.evidence}")
