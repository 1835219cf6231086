"""Renders the text report that Kubeflow's conformance design specifies."""

from aiconform.report.model import Outcome, Requirement, Scenario, Verdict
from aiconform.report.text import one_line

# The same file names as Kubeflow's own conformance scripts use.
FILES = {"kubeflow_katib": "katib-conformance.log", "kubeflow_training": "training-operator-conformance.log"}


def _tests(requirement: Requirement) -> list[Scenario]:
    """Return the tests to list. The format has no verdict, so they may all pass only if the requirement passed."""
    tests = [scenario for scenario in requirement.scenarios if scenario.outcome is not Outcome.SKIPPED]
    tests += [Scenario(name=name, reason=f"--scenario left out: {name}") for name in requirement.not_run]
    if tests and requirement.verdict is not Verdict.PASSED and all(test.outcome is Outcome.PASSED for test in tests):
        tests.append(Scenario(name="verdict", reason=requirement.reason))
    return tests


def render(requirement: Requirement, label: str = "") -> str:
    """Return the text report for a Kubeflow requirement."""
    parts = []
    for number, scenario in enumerate(_tests(requirement), 1):
        lines = [f"Test {number} - {scenario.outcome}."]
        if subject := scenario.subject:
            lines += [f"{subject.kind} name: {subject.name}", f"{subject.kind} status: {subject.status or 'none'}"]
        if scenario.outcome is not Outcome.PASSED:
            lines.append(f"Reason: {scenario.reason}")
        parts.append("\n".join(map(one_line, lines)))
    parts = parts or [one_line(f"No test ran: {requirement.reason}")]
    parts += [one_line(f"It was {setback}") for setback in requirement.setbacks]
    if label:  # last, so that the report still starts as the design says
        parts.append(one_line(f"Label: {label}"))
    return "\n\n".join(parts) + "\n"
