"""A deployment whose pods hold accelerators and report a queue depth that the suite sets."""

import re
from collections.abc import Callable
from typing import Self

from aiconform.documents import overlay
from aiconform.errors import Inconclusive, Violation, require
from aiconform.framework.labels import ROLE, with_role
from aiconform.kube.objects import Json, condition, describe_condition, quantity
from aiconform.kube.wait import NotYet, Timeout
from aiconform.probes.accelerator_pods import AcceleratorPod, AcceleratorPods
from aiconform.probes.model_server import serving
from aiconform.probes.pods import SIGNAL
from aiconform.providers import monitoring
from aiconform.providers.pod_autoscalers import Scaler
from aiconform.suite import manifest

MAX_REPLICAS = 2
# The autoscaler's words for a 503, and for a metrics API that has dropped out of discovery.
UNAVAILABLE = re.compile("the server is currently unable to handle the request|no known available metric versions")


class AutoscaledDeployment:
    deployment: Json
    autoscaler: Json

    def __init__(self, holders: AcceleratorPods, scaler: Scaler, depth: int, target: int) -> None:
        self.holders, self.workspace, self.depth = holders, holders.workspace, depth
        self._scaler = scaler
        self._target = target
        self._outage = ""
        self.role = f"{self.workspace.prefix}-model"

    def start(self) -> Self:
        """Create the Deployment, wait for its first pod, and give it a HorizontalPodAutoscaler."""
        scraped = monitoring.expose_to_all(self.holders.probes, self.role) if self._scaler.needs_monitoring else {}
        pod_patch = with_role(scraped, self.role)
        pod_patch = overlay(
            pod_patch, {"metadata": {"annotations": {SIGNAL: str(self.depth)}}, "spec": {"restartPolicy": "Always"}}
        )
        template = self.holders.template(serving(self.workspace), pod_patch)
        self.deployment = self.workspace.create(manifest("deployment", role=self.role, template=template))
        self.wait_for_pods(1)
        self.autoscaler = self._scaler.attach(self.deployment, self._target, MAX_REPLICAS)
        return self

    def _pods(self) -> list[Json]:
        return self.workspace.pods(f"{ROLE}={self.role}")

    def wait_for_pods(self, count: int) -> None:
        def created() -> list[Json]:
            if len(pods := self._pods()) == count:
                return pods
            refusal = condition(self.workspace.read(self.deployment).get("status", {}), "ReplicaFailure")
            refused = (
                Inconclusive(f"the cluster refused a Pod that the suite needs: {describe_condition(refusal)}")
                if refusal
                else None
            )
            raise NotYet(f"there are {len(pods)}", refused)

        pods = self.workspace.wait(f"{count} pod(s) of the deployment", created, self.workspace.timeouts.pod_start)
        if count > self.holders.leased:
            self.workspace.observe(f"{count} replicas outnumber the devices, so only the decision to scale is judged")
            return
        for pod in pods:
            self.holders.require_working(AcceleratorPod(pod, 1, None))

    def set_depth(self, depth: int) -> None:
        self.depth = depth
        for pod in self._pods():
            if pod["metadata"]["annotations"][SIGNAL] != str(depth):
                self.holders.probes.signal(pod, str(depth))

    def _state(self) -> tuple[int, list[int], str]:
        """The replicas asked for, the metric as the autoscaler last read it, and both in words."""
        status = self.workspace.read(self.autoscaler).get("status", {})
        replicas = self.workspace.read(self.deployment)["spec"]["replicas"]
        sources = [entry.get("pods") or entry.get("external") for entry in status.get("currentMetrics") or []]
        read = [quantity(source["current"].get("averageValue", "0")) for source in sources if source]
        traced = {"Queue depth, as set": self.depth, "Replicas": replicas}
        for name, value in (traced | ({"Queue depth, as the autoscaler read it": read[0]} if read else {})).items():
            self.workspace.journal.add_sample(name, value)
        active = condition(status, "ScalingActive")
        if active and active["status"] != "True" and UNAVAILABLE.search(active.get("message", "")):
            self._outage = describe_condition(active)
        said = f"{replicas} replica(s) at a queue depth of {self.depth}; the autoscaler read {read or 'nothing'}"
        return (
            replicas,
            read,
            said + (f", {describe_condition(active)}" if active and active["status"] != "True" else ""),
        )

    def require_no_scaling(self) -> None:
        """The wait ends when the autoscaler shows that it has read the metric, not after a fixed time."""

        def looked() -> str:
            replicas, read, said = self._state()
            require(replicas == 1, f"it scaled up under a low metric: {said}")
            if not read or not read[0]:  # not compared with the depth: an adapter adds up a pod that is scraped twice
                raise NotYet(said)
            return said

        self._observe_within_deadline("the autoscaler to read the metric", looked)

    def require_scaled(self, wanted: int) -> None:
        def scaled() -> str:
            replicas, _, said = self._state()
            if replicas != wanted:
                raise NotYet(said)
            return said

        self._observe_within_deadline(f"the autoscaler to ask for {wanted} replica(s)", scaled)
        self.wait_for_pods(wanted)

    def _observe_within_deadline(self, what: str, check: Callable[[], str]) -> None:
        self._outage = ""
        try:
            self.workspace.observe(self.workspace.wait(what, check, self.workspace.timeouts.metric))
        except Timeout as error:
            if self._outage:
                raise Inconclusive(f"the metrics API was down ({self._outage}); run again when it is back") from error
            raise Violation(f"the autoscaler does not follow the metric: {error}") from error
