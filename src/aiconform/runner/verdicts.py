"""From scenario outcomes to a requirement's verdict, and from verdicts to the exit status."""

from collections.abc import Collection, Mapping, Sequence

from aiconform.checklist import CATEGORY_OF
from aiconform.report.model import Attempt, Outcome, Requirement, Scenario, Verdict
from aiconform.runner.selection import Selected


def _first(scenarios: Sequence[Scenario]) -> str:
    more = f" (and {len(scenarios) - 1} more)" if len(scenarios) > 1 else ""
    return f"{scenarios[0].name}{more}: {scenarios[0].reason}"


def _decide(selected: Selected, required: Sequence[Scenario], not_run: Sequence[str]) -> tuple[Verdict, str]:
    if selected.waiver:
        return Verdict.NOT_APPLICABLE, selected.waiver
    if not required and not not_run:
        return Verdict.INCONCLUSIVE, "no scenarios for it yet: show it by other means"
    having = {outcome: [s for s in required if s.outcome is outcome] for outcome in Outcome}
    if failed := having[Outcome.FAILED]:
        if selected.level != "MUST" and all(scenario.absent for scenario in failed):
            return Verdict.NOT_OFFERED, failed[0].reason
        return Verdict.FAILED, _first(failed)
    if not_run:
        said = f"it ran in part: --scenario left out {len(not_run)} of its scenarios, so it cannot pass"
        doubts = having[Outcome.INCONCLUSIVE]
        return Verdict.INCONCLUSIVE, f"{said}. {_first(doubts)}" if doubts else said
    if having[Outcome.INCONCLUSIVE]:
        return Verdict.INCONCLUSIVE, _first(having[Outcome.INCONCLUSIVE])
    if len({scenario.product for scenario in required} - {""}) > 1:
        return Verdict.INCONCLUSIVE, "its scenarios found different products; run again"
    if not having[Outcome.PASSED]:
        return Verdict.INCONCLUSIVE, f"every scenario was skipped. {_first(having[Outcome.SKIPPED])}"
    skipped = f", {len(having[Outcome.SKIPPED])} skipped" if having[Outcome.SKIPPED] else ""
    return Verdict.PASSED, f"{len(having[Outcome.PASSED])} of {len(required)} scenarios held{skipped}"


def _findings(scenarios: Sequence[Scenario]) -> list[str]:
    found = [f"{s.name}: {s.reason}" for s in scenarios if s.not_shown or (s.advisory and s.outcome is Outcome.FAILED)]
    noticed: dict[str, str] = {}  # once each, under the first scenario that noticed it
    for scenario in scenarios:
        for text in scenario.findings:
            noticed.setdefault(text, f"{scenario.name}: {text}")
    return [*found, *noticed.values()]


def judge(selected: Selected, scenarios: list[Scenario], strict: bool, not_run: Sequence[str] = ()) -> Requirement:
    verdict, reason = _decide(selected, [s for s in scenarios if strict or not s.advisory], not_run)
    return Requirement(
        id=selected.id,
        category=CATEGORY_OF[selected.id],
        level=selected.level,
        deciding=selected.deciding,
        verdict=verdict,
        reason=reason,
        findings=_findings(scenarios),
        not_run=list(not_run),
        scenarios=scenarios,
    )


def judge_products(
    selected: Selected,
    tried: Mapping[str, list[Scenario]],
    stand_ins: Collection[str],
    strict: bool,
    not_run: Sequence[str] = (),
) -> Requirement:
    """One product that passes whole is enough, and the platform fails only if every product that runs does."""
    judged = {product: judge(selected, scenarios, strict, not_run) for product, scenarios in tried.items()}

    def rank(product: str) -> tuple[bool, bool, int]:
        verdict = judged[product].verdict
        is_idle = verdict is Verdict.INCONCLUSIVE and any(scenario.no_controller for scenario in tried[product])
        return is_idle, product in stand_ins, {Verdict.PASSED: 0, Verdict.INCONCLUSIVE: 1}.get(verdict, 2)

    if not (decider := min(judged, key=rank)):
        return judged[decider]
    attempts = [
        Attempt(
            name=p, verdict=r.verdict, reason=r.reason, decided=p == decider, scenarios=r.scenarios * (p != decider)
        )
        for p, r in judged.items()
    ]
    others = [a for a in attempts if not a.decided and a.verdict is not Verdict.PASSED]
    findings = judged[decider].findings + [f"{a.name} did not decide, and was {a.verdict}: {a.reason}" for a in others]
    reason = f"{decider}: {judged[decider].reason}"
    return judged[decider].model_copy(update={"products": attempts, "findings": findings, "reason": reason})


def is_partial(requirements: Sequence[Requirement], left_out: Sequence[str]) -> bool:
    """Say whether a MUST was left out, or ran in part."""
    return bool(left_out) or any(r.not_run and r.level == "MUST" for r in requirements)


def exit_code(requirements: Sequence[Requirement], interrupted: bool) -> int:
    deciding = {requirement.verdict for requirement in requirements if requirement.deciding}
    if Verdict.FAILED in deciding:
        return 1
    judged = any(requirement.verdict is Verdict.PASSED for requirement in requirements)
    whole = deciding and deciding <= {Verdict.PASSED, Verdict.NOT_APPLICABLE}
    return 0 if whole and judged and not interrupted else 3
