"""From scenario outcomes to a requirement's verdict, and from verdicts to the exit status."""

from collections.abc import Collection, Mapping, Sequence

from aiconform.checklist import CATEGORY_OF
from aiconform.report.model import (
    Attempt,
    Outcome,
    Requirement,
    Scenario,
    Strictness,
    Verdict,
    Verdicts,
    uncounted_problems,
)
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
    failed = having[Outcome.FAILED]
    if failed and (selected.level == "MUST" or not all(scenario.absent for scenario in failed)):
        return Verdict.FAILED, _first(failed)
    if not_run:  # before not-offered, since a scenario that was left out might have found the capability
        said = f"it ran in part: --scenario left out {len(not_run)} of its scenarios, so it cannot pass"
        doubts = having[Outcome.INCONCLUSIVE] or failed
        return Verdict.INCONCLUSIVE, f"{said}. {_first(doubts)}" if doubts else said
    if failed:
        return Verdict.NOT_OFFERED, failed[0].reason
    if having[Outcome.INCONCLUSIVE]:
        return Verdict.INCONCLUSIVE, _first(having[Outcome.INCONCLUSIVE])
    if len({scenario.product for scenario in required} - {""}) > 1:
        return Verdict.INCONCLUSIVE, "its scenarios found different products; run again"
    if not having[Outcome.PASSED]:
        return Verdict.INCONCLUSIVE, f"every scenario was skipped. {_first(having[Outcome.SKIPPED])}"
    skipped = f", {len(having[Outcome.SKIPPED])} skipped" if having[Outcome.SKIPPED] else ""
    return Verdict.PASSED, f"{len(having[Outcome.PASSED])} of {len(required)} scenarios passed{skipped}"


def _at(
    strictness: Strictness, selected: Selected, scenarios: Sequence[Scenario], not_run: Sequence[str]
) -> tuple[Verdict, str]:
    return _decide(selected, [scenario for scenario in scenarios if scenario.counts_at(strictness)], not_run)


def _findings(scenarios: Sequence[Scenario], strictness: Strictness) -> list[str]:
    found = []
    uncounted = {scenario.name for scenario in uncounted_problems(scenarios, strictness)}
    for scenario in scenarios:
        if scenario.not_shown or (scenario.advisory and scenario.outcome is Outcome.FAILED):
            found.append(f"{scenario.name}: {scenario.reason}")
        elif scenario.name in uncounted:
            doubt = "inconclusive: " if scenario.outcome is Outcome.INCONCLUSIVE else ""
            found.append(f"{scenario.name}: {doubt}{scenario.reason}")
    noticed: dict[str, str] = {}  # once each, under the first scenario that noticed it
    for scenario in scenarios:
        for text in scenario.findings:
            noticed.setdefault(text, f"{scenario.name}: {text}")
    return [*found, *noticed.values()]


def judge(
    selected: Selected, scenarios: list[Scenario], strict: bool | Strictness, not_run: Sequence[str] = ()
) -> Requirement:
    """Judge one product's scenarios at each strictness. `strict` chooses which verdict is the requirement's."""
    strictness = Strictness.of(strict)
    decided = {level: _at(level, selected, scenarios, not_run) for level in Strictness}
    verdict, reason = decided[strictness]
    return Requirement(
        id=selected.id,
        category=CATEGORY_OF[selected.id],
        level=selected.level,
        deciding=selected.deciding,
        verdict=verdict,
        verdicts=Verdicts(**{level.value: decided[level][0] for level in Strictness}),
        reason=reason,
        findings=_findings(scenarios, strictness),
        not_run=list(not_run),
        scenarios=scenarios,
    )


def judge_products(
    selected: Selected,
    tried: Mapping[str, list[Scenario]],
    stand_ins: Collection[str],
    strict: bool | Strictness,
    not_run: Sequence[str] = (),
) -> Requirement:
    """One product that passes whole is enough, and the platform fails only if every product that runs does.

    Each strictness has its own best product.
    """
    strictness = Strictness.of(strict)
    judged = {product: judge(selected, scenarios, strictness, not_run) for product, scenarios in tried.items()}

    def verdict_of(product: str, level: Strictness) -> Verdict:
        return _at(level, selected, tried[product], not_run)[0]

    def rank(product: str, level: Strictness) -> tuple[bool, bool, int]:
        verdict = verdict_of(product, level)
        is_idle = verdict is Verdict.INCONCLUSIVE and any(scenario.no_controller for scenario in tried[product])
        return is_idle, product in stand_ins, {Verdict.PASSED: 0, Verdict.INCONCLUSIVE: 1}.get(verdict, 2)

    def best(level: Strictness) -> str:
        order = (level, Strictness.FULL, Strictness.BASELINE)  # the later ones break ties
        return min(tried, key=lambda product: [rank(product, one) for one in order])

    if not (decider := best(strictness)):
        return judged[decider]
    attempts = [
        Attempt(
            name=product,
            verdict=result.verdict,
            reason=result.reason,
            decided=product == decider,
            scenarios=[] if product == decider else result.scenarios,
        )
        for product, result in judged.items()
    ]
    findings = list(judged[decider].findings)
    for attempt in (attempt for attempt in attempts if not attempt.decided):
        if attempt.verdict is not Verdict.PASSED:
            findings.append(f"{attempt.name} did not decide, and was {attempt.verdict}: {attempt.reason}")
        elif strictness is Strictness.BASELINE:
            verdict, reason = _at(Strictness.FULL, selected, attempt.scenarios, not_run)
            if verdict is not Verdict.PASSED:
                findings.append(f"{attempt.name} did not decide, and was {verdict} at full strictness: {reason}")
    changes = {
        "verdicts": Verdicts(**{level.value: verdict_of(best(level), level) for level in Strictness}),
        "products": attempts,
        "findings": findings,
        "reason": f"{decider}: {judged[decider].reason}",
    }
    return judged[decider].model_copy(update=changes)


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
