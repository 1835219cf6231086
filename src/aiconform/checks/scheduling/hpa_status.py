"""Reads what a HorizontalPodAutoscaler has measured and decided, and waits for it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

from aiconform.errors import Inconclusive, Violation
from aiconform.framework.workspace import Workspace
from aiconform.kube.objects import Json, amount, condition, describe_condition
from aiconform.kube.wait import Timeout

# The HorizontalPodAutoscaler's messages for a 503, and for a metrics API that has dropped out of discovery.
UNAVAILABLE = re.compile("the server is currently unable to handle the request|no known available metric versions")
NO_CONTROLLER = (
    "Check that kube-controller-manager is running, and that its --controllers flag leaves "
    "horizontal-pod-autoscaler-controller on."
)


@dataclass(frozen=True)
class State:
    """A Deployment's size, and its autoscaler's latest reading of the metric."""

    replicas: int
    reading: Decimal | None  # the average for one replica
    replicas_at_reading: int
    is_external: bool
    description: str
    is_reading_stale: bool = False  # the autoscaler has scaled, and has not yet written the reading that made it

    @property
    def evidence(self) -> str:
        """The description for a step that passes, which must not quote a reading from before the change."""
        return self.description.partition("; ")[0] if self.is_reading_stale else self.description


class AutoscalerStatus:
    """The status of one Deployment's HorizontalPodAutoscaler."""

    def __init__(self, workspace: Workspace, deployment: Json, autoscaler: Json) -> None:
        self._workspace = workspace
        self._deployment = deployment
        self._autoscaler = autoscaler
        self._outage = ""  # the ScalingActive condition, if it showed the metrics API down during the current wait
        self._is_untouched = False

    def read(self, depth: int) -> State:
        """Return the current state, and plot it beside the queue depth that the suite has set."""
        status = self._workspace.read(self._autoscaler).get("status", {})
        replicas = self._workspace.read(self._deployment)["spec"]["replicas"]
        entries = status.get("currentMetrics") or []
        sources = [entry.get("pods") or entry.get("external") for entry in entries]
        reading = next((amount(source["current"].get("averageValue", "0")) for source in sources if source), None)

        journal = self._workspace.journal
        journal.add_sample("Queue depth, as the pods report it", depth)
        journal.add_sample("Replicas", replicas)
        if reading is not None:
            journal.add_sample("Queue depth, as the autoscaler read it", float(reading))

        shown = "nothing" if reading is None else f"[{float(reading):g}]"
        description = (
            f"the Deployment has {replicas} replica(s) at a queue depth of {depth}; "
            f"the HorizontalPodAutoscaler read {shown} for that metric"
        )
        self._is_untouched = not status.get("conditions") and reading is None
        if self._is_untouched:
            description += ", and its status has no conditions, so no controller has acted on it"
        active = condition(status, "ScalingActive")
        if active and active["status"] != "True":
            description += f", and reports {describe_condition(active)}"
            if UNAVAILABLE.search(active.get("message", "")):
                self._outage = describe_condition(active)
        is_external = any(entry.get("external") for entry in entries)
        is_stale = status.get("desiredReplicas", replicas) != replicas
        return State(replicas, reading, status.get("currentReplicas", replicas), is_external, description, is_stale)

    def wait(self, what: str, check: Callable[[], str], extra_seconds: float = 0) -> None:
        """Wait for `check`, and record its result. A timeout is a failure, unless the metrics API was down."""
        workspace = self._workspace
        self._outage = ""
        try:
            workspace.observe(workspace.wait(what, check, workspace.timeouts.metric + extra_seconds))
        except Timeout as error:
            if self._outage:
                raise Inconclusive(
                    f"the metrics API was down, so the HorizontalPodAutoscaler could not read its metric "
                    f"({self._outage}). Run again when it is back"
                ) from error
            message = f"the HorizontalPodAutoscaler does not follow the custom metric: {error}"
            raise Violation(message, remedy=NO_CONTROLLER if self._is_untouched else "") from error
