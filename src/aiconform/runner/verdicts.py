"""Turns scenario outcomes into a requirement's verdict, and verdicts into the exit status."""

from collections import Counter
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
    """Return the first scenario's name and reason, with a count of the others."""
    more = f" (and {len(scenarios) - 1} more)" if len(scenarios) > 1 else ""
    return f"{scenarios[0].name}{more}: {scenarios[0].reason}"


def used_several_products(scenarios: Sequence[Scenario]) -> bool:
    """Return whether the scenarios found different products, so that no one product can have passed them all."""
    return len({scenario.product for scenario in scenarios} - {""}) > 1


def _decide(selected: Selected, required: Sequence[Scenario], not_run: Sequence[str]) -> tuple[Verdict, str]:
    """Return the verdict and why it is no pass, from the scenarios that count and the names of those not run."""
    if selected.waiver:
        return Verdict.NOT_APPLICABLE, selected.waiver
    if not required and not not_run:
        return Verdict.INCONCLUSIVE, "aiconform has no scenarios for this requirement yet; provide other evidence"
    by_outcome = {outcome: [s for s in required if s.outcome is outcome] for outcome in Outcome}
    failed = by_outcome[Outcome.FAILED]
    if failed and (selected.level == "MUST" or not all(scenario.absent for scenario in failed)):
        return Verdict.FAILED, _first(failed)
    if not_run:  # before not-offered, since a scenario that was left out might have found the capability
        reason = f"this requirement ran in part: --scenario left out {len(not_run)} of its scenarios, so it cannot pass"
        problems = by_outcome[Outcome.INCONCLUSIVE] or failed
        if problems:
            reason += f". {_first(problems)}"
        return Verdict.INCONCLUSIVE, reason
    if failed:
        return Verdict.NOT_OFFERED, failed[0].reason
    if by_outcome[Outcome.INCONCLUSIVE]:
        return Verdict.INCONCLUSIVE, _first(by_outcome[Outcome.INCONCLUSIVE])
    if used_several_products(required):
        return (
            Verdict.INCONCLUSIVE,
            "its scenarios found different products, so no one product passed them all; run again",
        )
    if not by_outcome[Outcome.PASSED]:
        return Verdict.INCONCLUSIVE, f"every scenario was skipped. {_first(by_outcome[Outcome.SKIPPED])}"
    return Verdict.PASSED, ""


def _tally(scenarios: Sequence[Scenario], strictness: Strictness) -> str:
    """Return the reason for a pass. It accounts for every scenario that a report lists, whether or not it counts."""
    counts = Counter(scenario.outcome for scenario in scenarios)
    parts = [f"{counts[Outcome.PASSED]} of {len(scenarios)} scenarios passed"]
    if counts[Outcome.SKIPPED]:
        parts.append(f"{counts[Outcome.SKIPPED]} skipped")
    if problems := [f"{counts[each]} {each}" for each in (Outcome.FAILED, Outcome.INCONCLUSIVE) if counts[each]]:
        parts.append(f"{' and '.join(problems)} (not counted at {strictness} strictness)")
    return ", ".join(parts)


def _decide_at(
    strictness: Strictness, selected: Selected, scenarios: Sequence[Scenario], not_run: Sequence[str]
) -> tuple[Verdict, str]:
    """Return the verdict and its reason at one strictness."""
    verdict, reason = _decide(selected, [scenario for scenario in scenarios if scenario.counts_at(strictness)], not_run)
    return verdict, _tally(scenarios, strictness) if verdict is Verdict.PASSED else reason


def _findings(scenarios: Sequence[Scenario], strictness: Strictness) -> list[str]:
    """Return the problems to report that do not affect the verdict at this strictness."""
    found = []
    uncounted = {scenario.name for scenario in uncounted_problems(scenarios, strictness)}
    for scenario in scenarios:
        if scenario.not_shown or (scenario.advisory and scenario.outcome is Outcome.FAILED):
            found.append(f"{scenario.name}: {scenario.reason}")
        elif scenario.name in uncounted:
            prefix = "inconclusive: " if scenario.outcome is Outcome.INCONCLUSIVE else ""
            found.append(f"{scenario.name}: {prefix}{scenario.reason}")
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
    decided = {level: _decide_at(level, selected, scenarios, not_run) for level in Strictness}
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
    """Judge a requirement that was tried with several products, by the product with the best result.

    One product that passes every scenario is enough. The platform fails only if every product that runs fails.
    Each strictness has its own best product.
    """
    strictness = Strictness.of(strict)
    judged = {product: judge(selected, scenarios, strictness, not_run) for product, scenarios in tried.items()}

    def verdict_of(product: str, level: Strictness) -> Verdict:
        return _decide_at(level, selected, tried[product], not_run)[0]

    def rank(product: str, level: Strictness) -> tuple[bool, bool, int]:
        """Return a sort key, best first: running before having no controller, real before stand-in, then by verdict."""
        verdict = verdict_of(product, level)
        has_no_controller = verdict is Verdict.INCONCLUSIVE and any(
            scenario.no_controller for scenario in tried[product]
        )
        return has_no_controller, product in stand_ins, {Verdict.PASSED: 0, Verdict.INCONCLUSIVE: 1}.get(verdict, 2)

    def best(level: Strictness) -> str:
        order = (level, Strictness.FULL, Strictness.BASELINE)  # the later ones break ties
        return min(tried, key=lambda product: [rank(product, one) for one in order])

    decider = best(strictness)
    if not decider:  # no product was detected, or the requirement has none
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
    for attempt in attempts:
        if attempt.decided:
            continue
        if attempt.verdict is not Verdict.PASSED:
            findings.append(
                f"{attempt.name} did not decide the verdict; its own result is {attempt.verdict}: {attempt.reason}"
            )
        elif strictness is Strictness.BASELINE:
            verdict, reason = _decide_at(Strictness.FULL, selected, attempt.scenarios, not_run)
            if verdict is not Verdict.PASSED:
                findings.append(
                    f"{attempt.name} did not decide the verdict; "
                    f"at full strictness its own result is {verdict}: {reason}"
                )
    changes = {
        "verdicts": Verdicts(**{level.value: verdict_of(best(level), level) for level in Strictness}),
        "products": attempts,
        "findings": findings,
        "reason": f"{decider}: {judged[decider].reason}",
    }
    return judged[decider].model_copy(update=changes)


def is_partial(requirements: Sequence[Requirement], left_out: Sequence[str]) -> bool:
    """Return whether a MUST was left out, or ran in part."""
    return bool(left_out) or any(r.not_run and r.level == "MUST" for r in requirements)


def exit_code(requirements: Sequence[Requirement], interrupted: bool) -> int:
    """Return 1 if a deciding requirement failed, 0 if all passed or are not applicable, and otherwise 3.

    Status 0 also needs at least one requirement that passed, and a run that was not interrupted.
    It goes by the verdicts alone; `known_failures.exit_code` allows for --known-failures.
    """
    deciding = {requirement.verdict for requirement in requirements if requirement.deciding}
    if Verdict.FAILED in deciding:
        return 1
    any_passed = any(requirement.verdict is Verdict.PASSED for requirement in requirements)
    all_met = deciding and deciding <= {Verdict.PASSED, Verdict.NOT_APPLICABLE}
    return 0 if all_met and any_passed and not interrupted else 3
