"""Applies --known-failures to a report. That changes its exit status and adds findings, and never changes a verdict."""

from collections.abc import Sequence
from datetime import UTC, date, datetime

from aiconform.report.counted import Counted
from aiconform.report.model import KnownFailure, Outcome, Report, Requirement, Scenario, Strictness, Verdict
from aiconform.report.text import one_line
from aiconform.runner import verdicts


def _listed(entry: KnownFailure, scenarios: Sequence[Scenario]) -> list[Scenario]:
    return [scenario for scenario in scenarios if entry.scenario in ("", one_line(scenario.name))]


def _is_stale(entry: KnownFailure, requirement: Requirement) -> bool:
    """Return whether what an entry names now passes: the requirement, or else its scenario, with every product."""
    if not entry.scenario:
        return requirement.verdict is Verdict.PASSED
    if any(scenario.outcome is Outcome.FAILED for scenario in _listed(entry, requirement.all_scenarios)):
        return False
    return {scenario.outcome for scenario in _listed(entry, requirement.scenarios)} == {Outcome.PASSED}


def _finding(entry: KnownFailure, requirement: Requirement, today: date) -> str:
    """Return what the user must do about an entry, or an empty text."""
    has_expired = entry.until < today
    if _is_stale(entry, requirement):
        passes = "the scenario passes now" if entry.scenario else "the requirement passes now"
        also = f", and its entry expired after {entry.until}" if has_expired else ""
        text = f"the known failure is stale: {passes}{also}. Remove the entry"
    elif has_expired:
        text = f"the known failure expired after {entry.until}, so it excuses nothing. Remove or renew the entry"
    else:
        return ""
    prefix = f"{entry.scenario}: " if entry.scenario else ""
    return f"{prefix}{text} (its reason: {entry.reason})"


def _mark(requirement: Requirement, entries: Sequence[KnownFailure], today: date) -> None:
    """Mark a requirement's listed failures, and add the findings about its entries."""
    current = [entry for entry in entries if today <= entry.until and not _is_stale(entry, requirement)]
    # The last one stays: an entry for the scenario rather than the whole requirement, and then the later date.
    for entry in sorted(current, key=lambda entry: (bool(entry.scenario), entry.until)):
        for scenario in _listed(entry, requirement.all_scenarios):
            if scenario.outcome is Outcome.FAILED:
                scenario.known_failure = entry
    findings = (_finding(entry, requirement, today) for entry in entries)
    requirement.known_failure_findings = list(dict.fromkeys(filter(None, findings)))
    requirement.findings += requirement.known_failure_findings


def verdict_for_exit_status(requirement: Requirement, strictness: Strictness) -> Verdict:
    """Return the verdict that a requirement would have if its known failures had passed."""
    counted = Counted(requirement.scenarios, strictness)
    if requirement.verdict is not Verdict.FAILED or not counted.has_only_known_failures:
        return requirement.verdict
    if counted.inconclusive or requirement.not_run or verdicts.used_several_products(counted.all):
        return Verdict.INCONCLUSIVE
    return Verdict.PASSED


def exit_code(report: Report) -> int:
    """Return a report's exit status, which the failures that are marked as known do not decide."""
    requirements = [
        requirement.model_copy(update={"verdict": verdict_for_exit_status(requirement, report.strictness)})
        for requirement in report.requirements
    ]
    return verdicts.exit_code(requirements, report.interrupted)


def applied(report: Report, entries: Sequence[KnownFailure], today: date | None = None) -> Report:
    """Return the report with these entries in place of any that it has, and the exit status that follows.

    Entries expire by the day on which its newest run started, so that the result never depends on when it is made.
    """
    if not today:
        started = max([report.started.timestamp(), *(run.started.timestamp() for run in report.runs)])
        today = datetime.fromtimestamp(started, UTC).date()
    result = report.without_known_failures() if entries or report.known_failures else report.model_copy()
    result.known_failures = list(entries)
    for requirement in result.requirements:
        if own := [entry for entry in entries if entry.requirement == requirement.id]:
            _mark(requirement, own, today)
    result.exit_code = exit_code(result)
    return result
