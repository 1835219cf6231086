"""Finds the failures behind a verdict that is not `failed`: those of other attempts, products and strictnesses."""

from collections.abc import Iterator

from aiconform.report.model import Outcome, Requirement, Scenario, Strictness, Verdict


def _attempts(requirement: Requirement) -> Iterator[tuple[Requirement, str]]:
    """Yield each attempt, with the words that say which run it was in."""
    yield requirement, ""
    for attempt in requirement.earlier:
        yield attempt, f" in the {attempt.run_title}"


def scenarios(requirement: Requirement) -> Iterator[tuple[Scenario, str]]:
    """Yield each scenario that failed, at any strictness, with a sentence that says so.

    An optional capability that is absent is not a failure.
    """
    for attempt, run in _attempts(requirement):
        tried = [(attempt.scenarios, ""), *((one.scenarios, f" with {one.name}") for one in attempt.products)]
        for listed, product in tried:
            for scenario in listed:
                if scenario.outcome is Outcome.FAILED and (attempt.level == "MUST" or not scenario.absent):
                    yield scenario, f'the scenario "{scenario.name}" failed{product}{run}: {scenario.reason}'


def names_at_full(requirement: Requirement) -> list[str]:
    """Return the failed scenarios that count at full strictness, unless it is `passed` or `not-offered` there."""
    at_full = requirement.verdicts.full if requirement.verdicts else requirement.verdict
    if at_full in (Verdict.PASSED, Verdict.NOT_OFFERED):
        return []
    return sorted({scenario.name for scenario, _ in scenarios(requirement) if scenario.counts_at(Strictness.FULL)})


def counted(requirement: Requirement, strictness: Strictness) -> Iterator[str]:
    """Yield a sentence for each failure that counts at this strictness, in any attempt and with any product."""
    for attempt, run in _attempts(requirement):
        if attempt.verdict is Verdict.FAILED:
            yield f"it failed{run}: {attempt.reason}"
        for product in attempt.products:
            if product.verdict is Verdict.FAILED:
                yield f"it failed with {product.name}{run}: {product.reason}"
    yield from (sentence for scenario, sentence in scenarios(requirement) if scenario.counts_at(strictness))
