"""Speaks Sonobuoy's plugin protocol: progress, a summary of results, and the done file."""

import contextlib
import http.client
import json
import os
from pathlib import Path

import yaml

from aiconform.errors import UsageError
from aiconform.kube.objects import Json
from aiconform.report.model import Outcome, Report, Requirement, Strictness, Verdict
from aiconform.report.overview import overview
from aiconform.report.text import one_line
from aiconform.runner.session import Progress


def _item(requirement: Requirement) -> Json:
    """Sonobuoy has no word for inconclusive, and any word of ours would turn its verdict into a tally."""
    if requirement.verdict is Verdict.PASSED:
        status = "passed"
    else:
        status = "failed" if requirement.deciding and requirement.verdict is not Verdict.NOT_APPLICABLE else "skipped"
    name = f"{requirement.id} ({requirement.level}): {requirement.verdict}"
    details: Json = {"reason": one_line(requirement.reason)}
    if requirement.verdicts:
        details["verdicts"] = requirement.verdicts.model_dump(mode="json")
    if requirement.findings:
        details["findings"] = [one_line(finding) for finding in requirement.findings]
    if requirement.remedies:
        details["remedies"] = [one_line(remedy) for remedy in requirement.remedies]
    return {"name": name, "status": status, "details": details}


def summary(report: Report | None, error: str = "") -> Json:
    """It passes only if the run's exit status is 0. Sonobuoy alone would pass a run in which all was skipped."""
    status = "passed" if report and not report.exit_code and not error else "failed"
    said = (
        one_line(" ".join([*report.caveats(), *overview(report).lines()])) if report and not error else one_line(error)
    )
    run = {"name": f"exit status {report.exit_code if report and not error else 2}", "status": status}
    items = [*map(_item, report.requirements if report else []), run | {"details": {"reason": said}}]
    return {"name": "aiconform", "status": status, "items": items}


class Plugin:
    def __init__(self) -> None:
        if not (results := os.environ.get("SONOBUOY_RESULTS_DIR")):
            raise UsageError("--sonobuoy is for Sonobuoy's pod, which sets SONOBUOY_RESULTS_DIR")
        self._done, self.folder = Path(results, "done"), Path(results, "aiconform").absolute()
        self._told: Json = {}
        self.strictness = Strictness.FULL

    def tell(self, progress: Progress) -> None:
        ended = {"/".join(key): entry.scenario for key, entry in progress.items() if entry and entry.finished}
        # Sonobuoy shows `completed` as passed, and has no count for what was skipped or is only a finding.
        passed = [name for name, scenario in ended.items() if scenario.outcome is Outcome.PASSED]
        counting = {name: scenario for name, scenario in ended.items() if scenario.counts_at(self.strictness)}
        bad = [name for name, s in counting.items() if s.outcome not in (Outcome.PASSED, Outcome.SKIPPED)]
        update = {"msg": f"{len(ended)} of {len(progress)} scenarios done", "completed": len(passed), "failures": bad}
        update["total"] = len(passed) + len(bad) + len(progress) - len(ended)
        if update != self._told:
            link = http.client.HTTPConnection("127.0.0.1", int(os.environ.get("SONOBUOY_PROGRESS_PORT", 8099)), 2)
            with contextlib.suppress(OSError, http.client.HTTPException), contextlib.closing(link):  # only a courtesy
                link.request("POST", "/progress", json.dumps(update), {"Content-Type": "application/json"})
                link.getresponse()
                self._told = update

    def finish(self, error: str = "") -> None:
        """Last of all, since Sonobuoy may end the pod once it has the results."""
        stored = self.folder / "report.json"
        report = Report.model_validate_json(stored.read_bytes()) if stored.exists() else None
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "sonobuoy_results.yaml").write_text(yaml.safe_dump(summary(report, error), sort_keys=False))
        self._done.with_suffix(".tmp").write_text(str(self.folder))
        self._done.with_suffix(".tmp").replace(self._done)
