"""A Kubeflow resource that is meant to run to its end."""

import json
from typing import Self

from aiconform.checks.operators import reconcile
from aiconform.errors import Inconclusive, Violation
from aiconform.kube.objects import Json, condition, describe_condition, is_true, lingering_sidecars, name_of
from aiconform.kube.wait import NotYet
from aiconform.probes.pods import Probes
from aiconform.providers.operators import Operator
from aiconform.report.model import Subject
from aiconform.report.text import one_line

KATIBS_COLLECTOR = "metrics-logger-and-collector"


class KubeflowJob:
    resource: Json
    _subject: Subject

    def __init__(self, probes: Probes, operator: Operator, wanted: Json) -> None:
        self.probes, self.operator, self.workspace = probes, operator, probes.workspace
        self._wanted = wanted

    def start(self) -> Self:
        """Create the resource. If the operator's pods cannot be found, wait for a sign that it runs."""
        wanted = self._wanted
        if not self.workspace.run_namespace.is_owned():
            wanted["metadata"]["name"] += f"-{self.workspace.run_id}"
        self._subject = self.workspace.journal.scenario.subject = Subject(kind=wanted["kind"], name=name_of(wanted))
        with reconcile.fail_if_webhook_down(self.operator):
            self.resource = self.workspace.create(wanted, exact_name=True)
        if not self.operator.pods():
            reconcile.require_reaction(self.operator, self.resource)
        return self

    def status(self) -> Json:
        """Also keeps the newest condition's message for Kubeflow's text report."""
        status: Json = self.workspace.read(self.resource).get("status", {})
        if holding := [entry for entry in status.get("conditions", []) if entry["status"] == "True"]:
            self._subject.status = one_line(holding[-1].get("message", ""))
        return status

    def pods(self) -> list[Json]:
        return self.workspace.pods(self.operator.children(self.resource))

    def answer(self, pod: Json) -> Json:
        """The last thing that a pod's program printed under this scenario's nonce."""
        log, _ = self.probes.log(pod, reconcile.main_container(self.workspace, pod), 50)
        mark = f"aiconform {self.workspace.nonce} "
        if lines := [line for line in log.splitlines(keepends=True) if line.startswith(mark) and line.endswith("\n")]:
            return dict(json.loads(lines[-1].removeprefix(mark)))
        raise NotYet(f"pod {name_of(pod)} printed {log[-200:]!r}")

    def await_success(self) -> Json:
        """Returns the condition that says so."""
        title = f"{self.resource['kind']} {name_of(self.resource)}"

        def ended() -> Json:
            status = self.status()
            if kind := next((k for k in ("Failed", "Succeeded", "Complete") if is_true(status, k)), None):
                return condition(status, kind) or {}
            raise NotYet(self._subject.status or "it has no status")

        try:
            end = reconcile.wait_reconciled(
                self.probes, self.resource, f"{title} to end", ended, f"{title} does not complete"
            )
        except Violation as error:
            for pod in self.pods():
                own = (reconcile.main_container(self.workspace, pod), KATIBS_COLLECTOR)
                if sidecar := next((name for name in lingering_sidecars(pod, own[0]) if name not in own), None):
                    advice = f"Exempt namespace {self.workspace.namespace} from its injection"
                    raise Inconclusive(f"the sidecar {sidecar} keeps {name_of(pod)} from ending. {advice}") from error
            raise
        self.workspace.observe(f"{title}: {describe_condition(end)}")
        if end["type"] == "Failed":
            reconcile.await_start(self.probes, self.resource)
            raise Violation(f"{title} failed: {describe_condition(end)}")
        return end
