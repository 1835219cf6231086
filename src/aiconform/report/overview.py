"""Builds the top of every report: which of the CNCF's test plans the cluster meets, and the findings."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from aiconform.report.model import Outcome, Report, Requirement, Scenario, Verdict, uncounted_problems

GATE = (
    "To count only the scenarios in the CNCF's test plans, run with --strictness baseline. "
    "Other failures are then reported as findings, which do not change a verdict."
)


@dataclass(frozen=True)
class Problem:
    """Scenarios of one requirement that did not pass, and the remedy that they share."""

    requirement: str
    scenarios: list[Scenario]
    remedy: str

    def lines(self) -> Iterator[str]:
        """Yield a line for each scenario, and then the remedy."""
        for scenario in self.scenarios:
            yield f"{self.requirement}/{scenario.name} ({scenario.outcome}): {scenario.reason}"
        if self.remedy:
            yield f"Remedy: {self.remedy}"


@dataclass(frozen=True)
class Overview:
    """The text and the problems that come before the table of verdicts."""

    plans: str  # which test plans are met; empty unless a requirement fails only beyond its plan
    beyond_plans: list[Problem]  # the failures that count, but are in no test plan
    findings_title: str
    findings: list[Problem]  # the problems that do not count towards a verdict

    @property
    def gate(self) -> str:
        """The hint about --strictness baseline, if a failure goes beyond the test plans; otherwise empty."""
        return GATE if self.beyond_plans else ""

    def lines(self) -> Iterator[str]:
        """Yield the whole overview as plain text."""
        if self.beyond_plans:
            yield self.plans
            yield from (line for problem in self.beyond_plans for line in problem.lines())
            yield self.gate
        if self.findings:
            yield f"{self.findings_title}:"
            yield from (line for problem in self.findings for line in problem.lines())


def _problems(requirement: Requirement, scenarios: Iterable[Scenario]) -> list[Problem]:
    """Group scenarios by their remedy."""
    by_remedy: dict[str, list[Scenario]] = {}
    for scenario in scenarios:
        by_remedy.setdefault(scenario.remedy, []).append(scenario)
    return [Problem(requirement.id, listed, remedy) for remedy, listed in by_remedy.items()]


def _unsettled_failures(report: Report, requirement: Requirement) -> Iterator[Scenario]:
    """Yield the scenarios that failed without counting in another attempt, and have not passed or failed since."""
    latest: dict[str, tuple[Requirement, Scenario]] = {}
    for attempt in (*requirement.earlier, requirement):
        latest |= {s.name: (attempt, s) for s in attempt.scenarios if s.outcome in (Outcome.PASSED, Outcome.FAILED)}
    for attempt, scenario in latest.values():
        is_finding = scenario.outcome is Outcome.FAILED and not scenario.counts_at(report.strictness)
        if is_finding and attempt is not requirement:
            yield scenario.model_copy(update={"name": f"{scenario.name}, in the {attempt.run_title}"})


def findings_of(report: Report, requirement: Requirement) -> list[Problem]:
    """Return a requirement's failed or inconclusive scenarios that do not count towards its verdict."""
    own = uncounted_problems(requirement.scenarios, report.strictness)
    return _problems(requirement, [*own, *_unsettled_failures(report, requirement)])


def fails_only_beyond_plan(requirement: Requirement) -> bool:
    """Return whether a requirement failed, although it passed every scenario of the CNCF's test plan."""
    passed_baseline = requirement.verdicts is not None and requirement.verdicts.baseline is Verdict.PASSED
    has_plan = requirement.has_test_plan and not requirement.is_from_extension
    return requirement.verdict is Verdict.FAILED and has_plan and passed_baseline


def _at_baseline(requirement: Requirement) -> Verdict:
    return requirement.verdicts.baseline if requirement.verdicts else requirement.verdict


def _plans(report: Report, beyond: list[Requirement]) -> str:
    """Describe which test plans are met. Only a complete run that met the plan of every MUST may claim them all."""
    musts = [requirement for requirement in report.requirements if requirement.level == "MUST"]
    unmet = [r for r in musts if _at_baseline(r) not in (Verdict.PASSED, Verdict.NOT_APPLICABLE)]
    is_complete = bool(musts) and not (report.partial or report.left_out or report.interrupted)
    if is_complete and report.is_for_its_release and not unmet:
        text = f"This cluster meets the CNCF's test plans for every MUST of checklist {report.checklist}"
        if report.simulated or report.stand_ins:
            text += ", though with simulated accelerators or stand-ins"
        inconclusive = [f"{r.id} is inconclusive" for r in musts if r.verdict is Verdict.INCONCLUSIVE]
        if inconclusive:
            text += f". Beyond the plans, {', '.join(inconclusive)}"
        return f"{text}. It fails these checks, which go beyond the plans:"
    limits = [f"{r.id} is {_at_baseline(r)}" for r in unmet]
    if not is_complete:
        limits.append("the run was partial or interrupted")
    if not report.is_for_its_release:
        limits.append("the checklist is for another Kubernetes version")
    names = ", ".join(requirement.id for requirement in beyond)
    return (
        f"The test plans are met for {len(musts) - len(unmet)} of the {len(musts) + len(report.left_out)} MUSTs "
        f"of checklist {report.checklist} ({', '.join(limits)}). "
        f"The CNCF's test plan passes for {names}, which fails only the checks below. They go beyond the plan:"
    )


def overview(report: Report) -> Overview:
    """Return the overview of a report."""
    beyond = [requirement for requirement in report.requirements if fails_only_beyond_plan(requirement)]
    failures = []
    for requirement in beyond:
        failed = (s for s in requirement.scenarios if s.outcome is Outcome.FAILED and s.counts_at(report.strictness))
        failures += _problems(requirement, failed)
    return Overview(
        plans=_plans(report, beyond) if beyond else "",
        beyond_plans=failures,
        findings_title=f"Findings, which do not change a verdict at --strictness {report.strictness}",
        findings=[problem for requirement in report.requirements for problem in findings_of(report, requirement)],
    )
