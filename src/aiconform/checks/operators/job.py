"""Creates a Kubeflow resource that runs to completion, and follows its status."""

import contextlib
import json
from collections.abc import Iterator
from typing import Self

from aiconform.checks.operators import reconcile
from aiconform.errors import Inconclusive, Violation
from aiconform.framework.events import events_with_children
from aiconform.kube.objects import Json, condition, describe_condition, is_true, lingering_sidecars, name_of
from aiconform.kube.wait import NotYet, Timeout
from aiconform.probes.pods import Probes
from aiconform.providers.operators import Operator
from aiconform.report.model import Subject
from aiconform.report.text import one_line

KATIBS_COLLECTOR = "metrics-logger-and-collector"  # Katib's own sidecar
SUCCESS_CONDITIONS = ("Succeeded", "Complete")


def reports_success(status: Json) -> bool:
    """Return whether a resource's status says that its work has succeeded."""
    return any(is_true(status, kind) for kind in SUCCESS_CONDITIONS)


def describe_phases(pods: list[Json]) -> str:
    """Return each pod's name and phase, for a message."""
    return ", ".join(f"pod {name_of(pod)} is {pod['status'].get('phase')}" for pod in pods)


class KubeflowJob:
    """An Experiment, TFJob, PyTorchJob or TrainJob in the cluster."""

    resource: Json
    _subject: Subject

    def __init__(self, probes: Probes, operator: Operator, wanted: Json) -> None:
        self.probes = probes
        self.operator = operator
        self.workspace = probes.workspace
        self._wanted = wanted
        self._phases: dict[str, str] = {}  # by UID, the last phase seen of each of its pods

    def start(self) -> Self:
        """Create the resource. If the operator's pods cannot be found, wait for a sign that it runs."""
        wanted = self._wanted
        if not self.workspace.run_namespace.is_owned():
            wanted["metadata"]["name"] += f"-{self.workspace.run_id}"
        self._subject = Subject(kind=wanted["kind"], name=name_of(wanted))
        self.workspace.journal.scenario.subject = self._subject
        with reconcile.fail_if_webhook_down(self.operator):
            self.resource = self.workspace.create(wanted, exact_name=True)
        if not self.operator.pods():
            reconcile.require_reaction(self.operator, self.resource)
        return self

    def follow(self, resource: Json) -> Self:
        """Follow a resource that the caller has created, in place of `start`. Kubeflow's report leaves it out."""
        self._subject = Subject(kind=resource["kind"], name=name_of(resource))
        self.resource = resource
        return self

    def status(self) -> Json:
        """Return the resource's status, and keep its newest true condition's message for Kubeflow's text report."""
        status: Json = self.workspace.read(self.resource).get("status", {})
        if true_conditions := [entry for entry in status.get("conditions", []) if entry["status"] == "True"]:
            self._subject.status = one_line(true_conditions[-1].get("message", ""))
        return status

    def pods(self) -> list[Json]:
        """Return the pods that the operator created for the resource."""
        pods = self.workspace.pods(self.operator.children(self.resource))
        self._phases |= {pod["metadata"]["uid"]: pod["status"].get("phase", "") for pod in pods}
        return pods

    def _has_lost_pods(self) -> bool:
        """Return whether a pod of the resource is gone. An event is all that is left of one that ended quickly."""
        events = events_with_children(self.workspace, name_of(self.resource), "involvedObject.kind=Pod")
        began = self.resource["metadata"].get("creationTimestamp", "")
        recent = [
            event["involvedObject"] for event in events if event["metadata"].get("creationTimestamp", "") >= began
        ]
        known = {pod.get("uid") for pod in recent if not self.operator.is_helper_pod(self.resource, pod["name"])}
        known |= self._phases.keys()
        return bool(known - {None} - {pod["metadata"]["uid"] for pod in self.workspace.pods("")})

    @contextlib.contextmanager
    def unless_pods_deleted(self) -> Iterator[None]:
        """Make a failure inconclusive if something deleted pods of the resource, as a janitor of finished pods does.

        An operator may then start them again, or count them as failed. But once a pod has failed, it is the operator
        that deletes the others.
        """
        try:
            yield
        except Violation as error:
            self.pods()
            if "Failed" not in self._phases.values() and self._has_lost_pods():
                raise Inconclusive(
                    f"pods of {reconcile.title_of(self.resource)} were deleted during the scenario, which may be why "
                    f"{error}. If something deletes finished pods, exempt namespace {self.workspace.namespace} from it"
                ) from error
            raise

    def answer(self, pod: Json) -> Json:
        """Return the last JSON line that a pod printed with this scenario's nonce, or raise NotYet."""
        log, _ = self.probes.log(pod, reconcile.main_container(self.workspace, pod), 50)
        prefix = f"aiconform {self.workspace.nonce} "
        lines = [line for line in log.splitlines(keepends=True) if line.startswith(prefix) and line.endswith("\n")]
        if not lines:
            raise NotYet(f"pod {name_of(pod)} has printed no result; its log ends with {log[-200:]!r}")
        return dict(json.loads(lines[-1].removeprefix(prefix)))

    def await_success(self) -> Json:
        """Wait until the resource has succeeded, as a pod of it has, and return the condition that reports it."""
        with self.unless_pods_deleted():
            end = self.await_reported_success()
            self.require_pods_agree()
            return end

    def require_pods_agree(self) -> None:
        """Require that the resource's pods, if it has any, bear out the success that its status has just reported.

        One is enough, since a TFJob succeeds with its first worker, and a PyTorchJob with its master.
        """
        pods = self.pods()
        if pods and "Succeeded" not in self._phases.values():
            title = reconcile.title_of(self.resource)
            raise Violation(f"{title} reports success, but none of its pods has succeeded: {describe_phases(pods)}")

    def await_reported_success(self) -> Json:
        """Wait until the resource's status reports success, and return that condition."""
        title = reconcile.title_of(self.resource)

        def ended() -> Json:
            self.pods()  # to know later how they ended
            status = self.status()
            for kind in ("Failed", *SUCCESS_CONDITIONS):
                if is_true(status, kind):
                    return condition(status, kind) or {}
            raise NotYet(self._subject.status or "it has no status")

        try:
            with reconcile.unless_blocked(self.operator, self.resource):
                end = reconcile.wait_reconciled(
                    self.probes, self.resource, f"{title} to succeed or fail", ended, f"{title} does not complete"
                )
        except Violation as error:
            for pod in self.pods():
                if sidecar := self._injected_sidecar(pod):
                    raise Inconclusive(
                        f"{title} cannot complete, because the injected sidecar {sidecar} keeps pod {name_of(pod)} "
                        f"running. Exempt namespace {self.workspace.namespace} from sidecar injection"
                    ) from error
            raise
        self.workspace.observe(f"{title}: {describe_condition(end)}")
        if end["type"] == "Failed":
            reconcile.await_start(self.probes, self.resource)  # raises Inconclusive if its pods could not start
            raise Violation(f"{title} failed: {describe_condition(end)}")
        return end

    def require_finished_pod(self) -> None:
        """Require that a pod of the resource has succeeded, now that the resource's status says so."""
        title = reconcile.title_of(self.resource)

        def finished() -> None:
            pods = self.pods()
            if "Succeeded" in self._phases.values():
                return
            if pods:
                raise NotYet(describe_phases(pods))
            if "Failed" in self._phases.values() or not self._has_lost_pods():
                raise NotYet("no pod of it was seen to end well")

        try:
            self.workspace.wait(f"a pod of {title} to succeed", finished, self.workspace.timeouts.reconcile)
        except Timeout as error:
            if self._phases:
                raise Violation(f"{title} reports success, but none of its pods has succeeded: {error}") from error
            raise Inconclusive(
                f"{title} reports success, but no pod of it was seen, nor an event of one. See the operator's log. "
                f"If something deletes finished pods, exempt namespace {self.workspace.namespace} from it"
            ) from error

    def _injected_sidecar(self, pod: Json) -> str | None:
        """Return a container, other than Katib's own, that still runs after the pod's main container has ended."""
        main = reconcile.main_container(self.workspace, pod)
        return next((name for name in lingering_sidecars(pod, main) if name not in (main, KATIBS_COLLECTOR)), None)
