"""Checks that a HorizontalPodAutoscaler scales a Deployment of accelerator pods on a custom metric."""

import re
from collections.abc import Callable
from typing import Self

from aiconform.documents import overlay
from aiconform.errors import Inconclusive, Violation, require
from aiconform.framework import pod_settings
from aiconform.framework.labels import ROLE, with_role
from aiconform.kube.objects import Json, condition, describe_condition, name_of, quantity
from aiconform.kube.wait import NotYet, Timeout
from aiconform.probes.accelerator_pods import AcceleratorPod, AcceleratorPods
from aiconform.probes.model_server import METRICS_PORT, UPSTREAM_LABELS, serving_for_autoscaler
from aiconform.probes.pods import SIGNAL
from aiconform.providers.pod_autoscalers import Scaler
from aiconform.suite import manifest

MAX_REPLICAS = 2
# The HorizontalPodAutoscaler's messages for a 503, and for a metrics API that has dropped out of discovery.
UNAVAILABLE = re.compile("the server is currently unable to handle the request|no known available metric versions")


class AutoscaledDeployment:
    """A Deployment and its HorizontalPodAutoscaler. Its pods report a queue depth metric that the suite sets."""

    deployment: Json
    autoscaler: Json

    def __init__(self, accelerator_pods: AcceleratorPods, scaler: Scaler, depth: int, target: int) -> None:
        self.accelerator_pods = accelerator_pods
        self.workspace = accelerator_pods.workspace
        self.depth = depth
        self._scaler = scaler
        self._target = target
        self._outage = ""  # the ScalingActive condition, if it showed the metrics API down during the current wait
        self.role = f"{self.workspace.prefix}-model"

    def start(self) -> Self:
        """Create the Deployment, wait for its first pod, and give it a HorizontalPodAutoscaler."""
        pod_patch = with_role(self._scaler.expose(self.accelerator_pods.probes, self.role), self.role)
        metadata = {"labels": UPSTREAM_LABELS, "annotations": {SIGNAL: str(self.depth)}}
        pod_patch = overlay(pod_patch, {"metadata": metadata, "spec": {"restartPolicy": "Always"}})
        template = self.accelerator_pods.template(serving_for_autoscaler(self.workspace), pod_patch)
        template["spec"]["containers"][0].setdefault("ports", []).append(
            {"name": "metrics", "containerPort": METRICS_PORT}
        )
        self.deployment = self.workspace.create(manifest("deployment", role=self.role, template=template))
        self.wait_for_pods(1)
        self.autoscaler = self._scaler.attach(self.deployment, self._target, MAX_REPLICAS)
        return self

    def _pods(self) -> list[Json]:
        return self.workspace.pods(f"{ROLE}={self.role}")

    def wait_for_pods(self, count: int) -> None:
        """Wait until the Deployment has this many pods. If there are enough accelerators, each must open one."""

        def created() -> list[Json]:
            pods = self._pods()
            if len(pods) == count:
                return pods
            state = f"it has {len(pods)}"
            failure = condition(self.workspace.read(self.deployment).get("status", {}), "ReplicaFailure")
            if failure:
                message = (
                    f"failed to create Pod for Deployment {name_of(self.deployment)}: "
                    f"the API server rejected it: {describe_condition(failure)}"
                )
                raise NotYet(state, Inconclusive(message + pod_settings.hint(failure.get("message", ""))))
            raise NotYet(state)

        what = f"Deployment {name_of(self.deployment)} to have {count} pod(s)"
        pods = self.workspace.wait(what, created, self.workspace.timeouts.pod_start)
        if count > self.accelerator_pods.leased:
            self.workspace.observe(
                f"{count} replicas outnumber the devices that are available, so only the decision to scale is "
                "checked, and not that every replica runs"
            )
            return
        for pod in pods:
            self.accelerator_pods.require_working(AcceleratorPod(pod, 1, None))

    def set_depth(self, depth: int) -> None:
        """Make every pod report this queue depth."""
        self.depth = depth
        for pod in self._pods():
            if pod["metadata"]["annotations"][SIGNAL] != str(depth):
                self.accelerator_pods.probes.signal(pod, str(depth))

    def _state(self) -> tuple[int, list[int], str]:
        """Return the desired replicas, the metric values that the autoscaler last read, and a description of both."""
        status = self.workspace.read(self.autoscaler).get("status", {})
        replicas = self.workspace.read(self.deployment)["spec"]["replicas"]
        sources = [entry.get("pods") or entry.get("external") for entry in status.get("currentMetrics") or []]
        values = [quantity(source["current"].get("averageValue", "0")) for source in sources if source]

        journal = self.workspace.journal
        journal.add_sample("Queue depth, as the pods report it", self.depth)
        journal.add_sample("Replicas", replicas)
        if values:
            journal.add_sample("Queue depth, as the autoscaler read it", values[0])

        description = (
            f"the Deployment has {replicas} replica(s) at a queue depth of {self.depth}; "
            f"the HorizontalPodAutoscaler read {values or 'nothing'} for that metric"
        )
        active = condition(status, "ScalingActive")
        if active and active["status"] != "True":
            description += f", and reports {describe_condition(active)}"
            if UNAVAILABLE.search(active.get("message", "")):
                self._outage = describe_condition(active)
        return replicas, values, description

    def require_no_scaling(self) -> None:
        """Wait until the autoscaler has read the metric, and require that there is still one replica."""

        def has_read_metric() -> str:
            replicas, values, description = self._state()
            require(
                replicas == 1,
                f"the Deployment was scaled while its metric was below the target, and should have stayed at 1 "
                f"replica: {description}",
            )
            # The value is not compared with the depth, because an adapter adds up a pod that is scraped twice.
            if not values or not values[0]:
                raise NotYet(description)
            return description

        self._wait_for_autoscaler("the HorizontalPodAutoscaler to read the metric", has_read_metric)

    def require_scaled(self, wanted: int) -> None:
        """Require that the autoscaler sets this number of replicas, and wait for their pods."""

        def scaled() -> str:
            replicas, _, description = self._state()
            if replicas != wanted:
                raise NotYet(description)
            return description

        self._wait_for_autoscaler(f"the Deployment to be scaled to {wanted} replica(s)", scaled)
        self.wait_for_pods(wanted)

    def _wait_for_autoscaler(self, what: str, check: Callable[[], str]) -> None:
        """Wait for `check`, and record its result. A timeout is a failure, unless the metrics API was down."""
        self._outage = ""
        try:
            self.workspace.observe(self.workspace.wait(what, check, self.workspace.timeouts.metric))
        except Timeout as error:
            if self._outage:
                raise Inconclusive(
                    f"the metrics API was down, so the HorizontalPodAutoscaler could not read its metric "
                    f"({self._outage}). Run again when it is back"
                ) from error
            raise Violation(f"the HorizontalPodAutoscaler does not follow the custom metric: {error}") from error
