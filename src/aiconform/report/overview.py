"""What goes at the top of every report: how the cluster stands against the CNCF's test plans, and the findings."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from aiconform.report.model import Outcome, Report, Requirement, Scenario, Verdict, uncounted_problems

GATE = "To gate on the CNCF's test plans alone, run with --strictness baseline. Such failures are then findings."


@dataclass(frozen=True)
class Problem:
    """Scenarios of one requirement that did not pass, and the remedy that they share."""

    requirement: str
    scenarios: list[Scenario]
    remedy: str

    def lines(self) -> Iterator[str]:
        for scenario in self.scenarios:
            yield f"{self.requirement}/{scenario.name} ({scenario.outcome}): {scenario.reason}"
        if self.remedy:
            yield f"Remedy: {self.remedy}"


@dataclass(frozen=True)
class Overview:
    plans: str  # which test plans are met, where something else fails; or empty
    beyond_plans: list[Problem]  # the failures that count, and that no test plan asks about
    findings_title: str
    findings: list[Problem]  # what broke and does not count

    @property
    def gate(self) -> str:
        return GATE if self.beyond_plans else ""

    def lines(self) -> Iterator[str]:
        """Yield all of it as plain text."""
        if self.beyond_plans:
            yield self.plans
            yield from (line for problem in self.beyond_plans for line in problem.lines())
            yield self.gate
        if self.findings:
            yield f"{self.findings_title}:"
            yield from (line for problem in self.findings for line in problem.lines())


def _problems(requirement: Requirement, scenarios: Iterable[Scenario]) -> list[Problem]:
    by_remedy: dict[str, list[Scenario]] = {}
    for scenario in scenarios:
        by_remedy.setdefault(scenario.remedy, []).append(scenario)
    return [Problem(requirement.id, listed, remedy) for remedy, listed in by_remedy.items()]


def _unsettled_failures(report: Report, requirement: Requirement) -> Iterator[Scenario]:
    """Yield what broke in another attempt without counting, and has neither passed nor failed since."""
    latest: dict[str, tuple[Requirement, Scenario]] = {}
    for attempt in (*requirement.earlier, requirement):
        latest |= {s.name: (attempt, s) for s in attempt.scenarios if s.outcome in (Outcome.PASSED, Outcome.FAILED)}
    for attempt, scenario in latest.values():
        is_finding = scenario.outcome is Outcome.FAILED and not scenario.counts_at(report.strictness)
        if is_finding and attempt is not requirement:
            yield scenario.model_copy(update={"name": f"{scenario.name}, in the {attempt.run_title}"})


def findings_of(report: Report, requirement: Requirement) -> list[Problem]:
    """Return a requirement's scenarios that broke and do not count."""
    own = uncounted_problems(requirement.scenarios, report.strictness)
    return _problems(requirement, [*own, *_unsettled_failures(report, requirement)])


def fails_only_beyond_plan(requirement: Requirement) -> bool:
    """Say whether a requirement failed, and yet passed all that the CNCF's test plan for it asks."""
    passed_baseline = requirement.verdicts is not None and requirement.verdicts.baseline is Verdict.PASSED
    return requirement.verdict is Verdict.FAILED and requirement.has_test_plan and passed_baseline


def _at_baseline(requirement: Requirement) -> Verdict:
    return requirement.verdicts.baseline if requirement.verdicts else requirement.verdict


def _plans(report: Report, beyond: list[Requirement]) -> str:
    """Say which plans are met. All of them are claimed only by a whole run that settled every MUST's."""
    musts = [requirement for requirement in report.requirements if requirement.level == "MUST"]
    unmet = [r for r in musts if _at_baseline(r) not in (Verdict.PASSED, Verdict.NOT_APPLICABLE)]
    is_whole = bool(musts) and not (report.partial or report.left_out or report.interrupted)
    if is_whole and report.is_for_its_release and not unmet:
        said = f"This cluster meets the CNCF's test plans for every MUST of checklist {report.checklist}"
        if report.simulated or report.stand_ins:
            said += ", though with simulated accelerators or stand-ins"
        if doubts := [f"{r.id} is inconclusive" for r in musts if r.verdict is Verdict.INCONCLUSIVE]:
            said += f". Beyond the plans, {', '.join(doubts)}"
        return f"{said}. It fails these checks, which go beyond the plans:"
    limits = [f"{r.id} is {_at_baseline(r)}" for r in unmet]
    if not is_whole:
        limits.append("the run is not whole")
    if not report.is_for_its_release:
        limits.append("the checklist is another release's")
    names = ", ".join(requirement.id for requirement in beyond)
    return (
        f"The test plans are met for {len(musts) - len(unmet)} of the {len(musts) + len(report.left_out)} MUSTs "
        f"of checklist {report.checklist} ({', '.join(limits)}). "
        f"The CNCF's test plan passes for {names}, which fails only the checks below. They go beyond the plan:"
    )


def overview(report: Report) -> Overview:
    beyond = [requirement for requirement in report.requirements if fails_only_beyond_plan(requirement)]
    failures = []
    for requirement in beyond:
        failed = (s for s in requirement.scenarios if s.outcome is Outcome.FAILED and s.counts_at(report.strictness))
        failures += _problems(requirement, failed)
    return Overview(
        plans=_plans(report, beyond) if beyond else "",
        beyond_plans=failures,
        findings_title=f"Findings, which do not count at --strictness {report.strictness}",
        findings=[problem for requirement in report.requirements for problem in findings_of(report, requirement)],
    )
