"""Speaks Sonobuoy's plugin protocol: progress, a summary of results, and the done file."""

import contextlib
import http.client
import json
import os
from pathlib import Path

from aiconform import yaml_output
from aiconform.errors import UsageError
from aiconform.kube.objects import Json
from aiconform.report import extensions
from aiconform.report.model import Outcome, Report, Requirement, Strictness, Verdict
from aiconform.report.overview import overview
from aiconform.report.text import one_line
from aiconform.runner.known_failures import verdict_for_exit_status
from aiconform.runner.session import Progress


def _item(report: Report, requirement: Requirement) -> Json:
    """Return a requirement's entry in the summary.

    Sonobuoy has no status for inconclusive, and with a status that it does not know it prints counts and no verdict.
    """
    if requirement.verdict is Verdict.PASSED:
        status = "passed"
    elif verdict_for_exit_status(requirement, report.strictness) is Verdict.PASSED:
        status = "skipped"  # it has only known failures, and one failed item would fail the plugin
    else:
        status = "failed" if requirement.deciding and requirement.verdict is not Verdict.NOT_APPLICABLE else "skipped"
    name = f"{requirement.id} ({requirement.shown_level}): {requirement.verdict}"
    details: Json = {"reason": one_line(requirement.reason)}
    if requirement.known_failures:
        name += ", with known failures"
        details["knownFailures"] = [one_line(line) for line in requirement.known_failures]
    if others := requirement.failures_beside_known(report.strictness):
        details["otherFailures"] = [one_line(line) for line in others]
    if requirement.verdicts:
        details["verdicts"] = requirement.verdicts.model_dump(mode="json")
    if requirement.findings:
        details["findings"] = [one_line(finding) for finding in requirement.findings]
    if requirement.remedies:
        details["remedies"] = [one_line(remedy) for remedy in requirement.remedies]
    return {"name": name, "status": status, "details": details}


def summary(report: Report | None, error: str = "") -> Json:
    """Return Sonobuoy's results, which pass only for exit status 0. Sonobuoy itself would pass an all-skipped run."""
    exit_code = 2
    reason = error
    if report and not error:
        exit_code = report.exit_code
        reason = " ".join([*report.caveats(), *overview(report).lines(), *extensions.lines(report)])
    status = "failed" if exit_code else "passed"
    items = [_item(report, requirement) for requirement in report.requirements] if report else []
    items.append({"name": f"exit status {exit_code}", "status": status, "details": {"reason": one_line(reason)}})
    if report and report.label:
        items = [item | {"name": one_line(f"{report.label}/{item['name']}")} for item in items]
    return {"name": "aiconform", "status": status, "items": items}


class Plugin:
    """The suite's side of Sonobuoy's protocol, during one run."""

    def __init__(self) -> None:
        if not (results := os.environ.get("SONOBUOY_RESULTS_DIR")):
            raise UsageError("--sonobuoy is for Sonobuoy's pod, which sets SONOBUOY_RESULTS_DIR")
        self._done = Path(results, "done")
        self.folder = Path(results, "aiconform").absolute()
        self._last_update: Json = {}
        self.strictness = Strictness.FULL

    def tell(self, progress: Progress) -> None:
        """Post the progress to Sonobuoy's sidecar, if it has changed."""
        ended = {"/".join(key): entry.scenario for key, entry in progress.items() if entry and entry.finished}
        # Sonobuoy shows `completed` as passed, and has no count for what was skipped or is only a finding.
        passed = [name for name, scenario in ended.items() if scenario.outcome is Outcome.PASSED]
        counting = {name: scenario for name, scenario in ended.items() if scenario.counts_at(self.strictness)}
        bad = [name for name, s in counting.items() if s.outcome not in (Outcome.PASSED, Outcome.SKIPPED)]
        update = {"msg": f"{len(ended)} of {len(progress)} scenarios done", "completed": len(passed), "failures": bad}
        update["total"] = len(passed) + len(bad) + len(progress) - len(ended)
        if update != self._last_update:
            link = http.client.HTTPConnection("127.0.0.1", int(os.environ.get("SONOBUOY_PROGRESS_PORT", 8099)), 2)
            with (
                contextlib.suppress(OSError, http.client.HTTPException),
                contextlib.closing(link),
            ):  # progress is optional
                link.request("POST", "/progress", json.dumps(update), {"Content-Type": "application/json"})
                link.getresponse()
                self._last_update = update

    def finish(self, error: str = "") -> None:
        """Write the results and the done file. Call it last: Sonobuoy may end the pod once it has them."""
        stored = self.folder / "report.json"
        report = Report.model_validate_json(stored.read_bytes()) if stored.exists() else None
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "sonobuoy_results.yaml").write_text(yaml_output.dump(summary(report, error), sort_keys=False))
        self._done.with_suffix(".tmp").write_text(str(self.folder))
        self._done.with_suffix(".tmp").replace(self._done)
