"""The text report that Kubeflow's conformance design specifies."""

from aiconform.report.model import Outcome, Requirement
from aiconform.report.text import one_line

# Named as Kubeflow's own scripts name them.
FILES = {"kubeflow_katib": "katib-conformance.log", "kubeflow_training": "training-operator-conformance.log"}


def render(requirement: Requirement) -> str:
    tests = []
    for number, scenario in enumerate((s for s in requirement.scenarios if s.outcome is not Outcome.SKIPPED), 1):
        lines = [f"Test {number} - {scenario.outcome}."]
        if subject := scenario.subject:
            lines += [f"{subject.kind} name: {subject.name}", f"{subject.kind} status: {subject.status or 'none'}"]
        if scenario.outcome is not Outcome.PASSED:
            lines.append(f"Reason: {scenario.reason}")
        tests.append("\n".join(map(one_line, lines)))
    return ("\n\n".join(tests) or one_line(f"No test ran: {requirement.reason}")) + "\n"
