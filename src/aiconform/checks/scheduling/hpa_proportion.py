"""Checks that a HorizontalPodAutoscaler reads the real value of a metric, and starts as many replicas as it needs."""

import math
from decimal import Decimal
from typing import Self

from aiconform.checks.scheduling.hpa import ModelServers, delete_last, pods_if_complete
from aiconform.checks.scheduling.hpa_status import AutoscalerStatus, State
from aiconform.errors import Inconclusive, Violation
from aiconform.kube.objects import Json, name_of
from aiconform.kube.wait import NotYet, quiet_window
from aiconform.probes.model_server import serving_for_autoscaler
from aiconform.probes.pods import Probes
from aiconform.providers.pod_autoscalers import Scaler

MAX_SCRAPES = 9  # an adapter adds up a pod's series, of which each scrape job and each Prometheus replica makes one
ROUNDING = Decimal("0.02")  # the relative error that a reading may have
TOLERANCE = Decimal("0.1")  # an autoscaler does not act on a metric that is this close to its target
ADAPTER_REMEDY = "Check the metrics adapter's rule: it must return the gauge's value for each pod, unchanged."


def _multiple(reading: Decimal, least: int, most: int) -> int | None:
    """Return how many times a reading counts a real value that is between `least` and `most`, if a whole number."""
    times = range(1, MAX_SCRAPES + 1)
    return next((n for n in times if n * least * (1 - ROUNDING) <= reading <= n * most * (1 + ROUNDING)), None)


class ProportionCheck:
    """A Deployment without accelerators. Its first pod has all the load, so new replicas bring the average down."""

    _deployment: Json
    _first_pod: Json
    _status: AutoscalerStatus

    def __init__(self, probes: Probes, scaler: Scaler, *, idle_depth: int, target: int, most: int) -> None:
        self._probes = probes
        self._workspace = probes.workspace
        self._scaler = scaler
        self._idle_depth = idle_depth  # what every pod reports at first
        self._depth = idle_depth  # what the first pod reports
        self._target = target
        self._most = most
        self._scrapes = 1  # how many times the autoscaler's reading counts a pod
        self._role = f"{self._workspace.prefix}-model"

    def start(self) -> Self:
        """Create the Deployment, wait for its first pod, and give it a HorizontalPodAutoscaler."""
        probes = self._probes

        def template_with(pod_patch: Json) -> Json:
            container = probes.container("probe", *serving_for_autoscaler(self._workspace))
            return probes.template(probes.pod("model", [container], extra=pod_patch))

        self._deployment = ModelServers(probes, self._scaler, self._depth).create_deployment(template_with)
        self._first_pod, *_ = self._wait_for_pods()
        delete_last(self._workspace, self._first_pod)
        autoscaler = self._scaler.attach(self._deployment, self._target, self._most)
        self._status = AutoscalerStatus(self._workspace, self._deployment, autoscaler)
        return self

    def _wait_for_pods(self) -> list[Json]:
        """Wait until all of the Deployment's replicas run, and return them."""
        workspace = self._workspace

        def running() -> list[Json]:
            replicas = workspace.read(self._deployment)["spec"]["replicas"]
            pods = pods_if_complete(workspace, self._deployment, self._role, replicas)
            for pod in pods:
                self._probes.log_of_listed(pod, "probe", 1)  # raises until it has started
            return pods

        what = f"the pods of Deployment {name_of(self._deployment)} to run"
        return workspace.wait(what, running, workspace.timeouts.pod_start)

    def _wrong_reading(self, state: State) -> Exception:
        """Return the error for a reading that is not the queue depth, counted once or a few times."""
        message = f"the autoscaler's reading is not the value that the pods report: {state.description}"
        settings = self._workspace.config.pod_autoscaling
        if settings.gauge or settings.metric:
            return Inconclusive(f"{message}. The config names a metric whose rule may convert the value. Name another")
        if state.is_external and state.replicas > 1 and self._scaler.needs_monitoring:
            return Inconclusive(f"{message}. Have the adapter's rule for the external metric add up the pods' series")
        return Violation(message, remedy=ADAPTER_REMEDY)

    def require_true_reading(self) -> None:
        """Require that the autoscaler reads the one pod's queue depth, which has not changed since the pod started."""

        def has_read() -> str:
            state = self._status.read(self._depth)
            if not state.reading:
                raise NotYet(state.description)
            if not (scrapes := _multiple(state.reading, self._depth, self._depth)):
                raise NotYet(state.description, self._wrong_reading(state))
            self._scrapes = scrapes
            return state.description

        self._status.wait("the HorizontalPodAutoscaler to read the metric", has_read)

    def set_load(self, load: int) -> None:
        """Have the first pod report a queue depth that the autoscaler will read as `load`."""
        self._depth = math.ceil(load / self._scrapes)
        self._probes.signal(self._first_pod, str(self._depth))

    def _scrapes_in(self, state: State) -> int | None:
        """Return how many times the reading counts each pod. A scrape job may have found the pods only just now."""
        if not state.reading:
            return None
        total = state.reading * state.replicas_at_reading
        # KEDA reads only the first pod.
        return _multiple(total, self._depth, self._depth + self._idle_depth * (state.replicas_at_reading - 1))

    def _is_in_proportion(self, state: State) -> bool:
        """Return whether the replicas are as many as the autoscaler's own reading calls for."""
        ratio = (state.reading or Decimal(0)) / self._target
        is_right = math.ceil(ratio * state.replicas) == state.replicas or abs(ratio - 1) <= TOLERANCE
        return is_right and state.replicas == state.replicas_at_reading

    def require_settled(self) -> None:
        """Require that the Deployment grows, and then stays at the size that the load calls for."""
        workspace = self._workspace
        quiet = workspace.timeouts.quiet
        has_stayed = quiet_window(workspace.cluster, quiet)
        states = [self._status.read(self._depth)]

        def grown() -> str:
            states.append(state := self._status.read(self._depth))
            if state.replicas == 1:
                raise NotYet(state.description)
            return state.evidence

        def settled() -> str:
            nonlocal has_stayed
            is_final_check = has_stayed()
            states.append(state := self._status.read(self._depth))
            # Until the new pods are scraped, the reading is too high, and would justify the maximum.
            is_right = self._scrapes_in(state) and self._is_in_proportion(state) and state.replicas < self._most
            if not is_right or state.replicas != states[-2].replicas:
                has_stayed = quiet_window(workspace.cluster, quiet)
            elif is_final_check:
                return state.description
            raise NotYet(state.description)

        self._status.wait("the Deployment to be scaled up", grown)
        self._wait_for_pods()
        has_stayed = quiet_window(workspace.cluster, quiet)
        needed = math.ceil(self._depth * self._scrapes / self._target)
        try:
            self._status.wait(f"the Deployment to settle at {needed} replicas", settled, quiet)
        except Violation as error:
            raise self._error_for_unsettled(states[-1], error) from None
        self._add_findings(states)

    def _error_for_unsettled(self, state: State, violation: Violation) -> Exception:
        """Return the error for a Deployment that never settled. A replica that does not run would explain that."""
        self._probes.require_running(self._first_pod)
        self._wait_for_pods()
        if not (scrapes := self._scrapes_in(state)):
            return self._wrong_reading(state)
        if state.replicas == self._most and scrapes * self._depth > (self._most - 1) * self._target:
            return Inconclusive(
                f"the reading counts the load {scrapes} times, which calls for the maximum of replicas: "
                f"{state.description}. Check that each of the new pods is scraped, and only once"
            )
        return violation

    def _add_findings(self, states: list[State]) -> None:
        journal = self._workspace.journal
        final = states[-1]
        scrapes = self._scrapes_in(final) or 1
        if scrapes > 1:
            journal.add_finding(
                f"the autoscaler reads {scrapes} times the real queue depth, and so starts {scrapes} times the "
                "replicas. Usually the adapter adds up several scrape jobs, of which one may be the suite's own"
            )
        if (peak := max(state.replicas for state in states)) > final.replicas:
            journal.add_finding(f"the Deployment was scaled to {peak} replicas before it settled at {final.replicas}")
