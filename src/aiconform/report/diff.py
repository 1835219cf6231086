"""Compares two reports, and finds regressions."""

from collections.abc import Iterator
from dataclasses import dataclass

from aiconform.report.model import Outcome, Report, Requirement, Strictness, Verdict

BROKEN = (Outcome.FAILED, Outcome.INCONCLUSIVE)


@dataclass(frozen=True)
class Change:
    """One difference between two reports. Its subject is a requirement's id, or "run"."""

    subject: str
    text: str
    is_regression: bool = False


def _times(old: float, new: float) -> str:
    return f"{old:.0f} s -> {new:.0f} s"


def _extensions(report: Report) -> str:
    loaded = [*report.extensions, *(extension for run in report.runs for extension in run.extensions)]
    return ", ".join(sorted(set(map(str, loaded)))) or "none"


def _findings_by_scenario(requirement: Requirement) -> dict[str, str]:
    """Key the findings by scenario, because their text has names and counts that differ in every run."""
    keyed = {}
    for finding in requirement.platform_findings:
        # A finding about a product is worded this way in the reports of earlier releases.
        key = finding.partition(": ")[0].replace("decide, and was", "decide the verdict; its own result is")
        keyed[key] = finding
    return keyed


def _broken_scenarios(requirement: Requirement) -> set[tuple[str, Outcome]]:
    """Return the name and outcome of each failed or inconclusive scenario."""
    return {(scenario.name, scenario.outcome) for scenario in requirement.scenarios if scenario.outcome in BROKEN}


def _details(old: Requirement, new: Requirement) -> Iterator[str]:
    """Yield the changes in a requirement's findings, products, scenario outcomes and duration."""
    before = _findings_by_scenario(old)
    after = _findings_by_scenario(new)
    # A scenario with the same bad outcome in both reports has not changed, even if their strictness differs
    # and so only one of them lists it as a finding.
    for name, _ in _broken_scenarios(old) & _broken_scenarios(new):
        before.pop(name.partition(": ")[0], None)
        after.pop(name.partition(": ")[0], None)
    yield from (f"new finding: {after[key]}" for key in after if key not in before)
    if new.not_run:  # a finding is not gone just because its scenario did not run
        yield f"it ran in part: {len(new.not_run)} of its scenarios did not run"
    else:
        yield from (f"finding gone: {before[key]}" for key in before if key not in after)
    yield from (f"new finding: {text}" for text in new.known_failure_findings if text not in old.known_failure_findings)
    yield from (f"now listed: {line}" for line in new.known_failures if line not in old.known_failures)
    was, now = (", ".join(sorted(map(str, r.products))) or "none" for r in (old, new))
    if was != now:
        yield f"products: {was} -> {now}"
    outcomes = {scenario.name: scenario.outcome for scenario in old.scenarios}
    for scenario in new.scenarios:
        if outcomes.get(scenario.name, scenario.outcome) is not scenario.outcome:
            yield f"{scenario.name}: {outcomes[scenario.name]} -> {scenario.outcome}"
    old_seconds = sum(scenario.seconds for scenario in old.scenarios)
    new_seconds = sum(scenario.seconds for scenario in new.scenarios)
    if abs(new_seconds - old_seconds) > max(2, old_seconds / 5) and not (old.not_run or new.not_run):
        yield f"time of its scenarios: {_times(old_seconds, new_seconds)}"


def _stricter_first(a: Report, b: Report) -> list[Strictness]:
    """Return the strictness levels of the two reports, the stricter first."""
    return [strictness for strictness in reversed(Strictness) if strictness in (a.strictness, b.strictness)]


def _verdict_at(report: Report, requirement: Requirement, strictness: Strictness) -> Verdict | None:
    """Return the verdict at a strictness, or None if the report is too old to have recorded that one."""
    if strictness is report.strictness:
        return requirement.verdict
    return requirement.verdicts.at(strictness) if requirement.verdicts else None


def _comparable(a: Report, old: Requirement, b: Report, new: Requirement) -> tuple[Strictness, Verdict, Verdict]:
    """Return the stricter level at which both reports have a verdict, and the two verdicts.

    Using the stricter one keeps a more lenient --strictness from hiding a new failure.
    """
    for strictness in _stricter_first(a, b):
        was = _verdict_at(a, old, strictness)
        now = _verdict_at(b, new, strictness)
        if was and now:
            return strictness, was, now
    return b.strictness, old.verdict, new.verdict


def _verdict_changes(a: Report, old: Requirement, b: Report, new: Requirement) -> Iterator[Change]:
    """Yield the change in a requirement's verdict, and any different change at another strictness."""
    strictness, was, now = _comparable(a, old, b, new)
    if was is not now:
        became_inconclusive = was is Verdict.NOT_APPLICABLE and new.deciding and now is Verdict.INCONCLUSIVE
        where = "" if a.strictness is b.strictness else f"at {strictness}: "
        reason = f": {new.reason}" if now is new.verdict else ""
        is_regression = was is Verdict.PASSED or became_inconclusive or now is Verdict.FAILED
        yield Change(new.id, f"{where}{was} -> {now}{reason}", is_regression)
    if old.verdicts and new.verdicts:
        for other in Strictness:
            before = old.verdicts.at(other)
            after = new.verdicts.at(other)
            if before is not after and (before, after) != (was, now):
                yield Change(new.id, f"at {other}: {before} -> {after}")


def changes(a: Report, b: Report) -> Iterator[Change]:
    """Yield every difference from report `a` to report `b`.

    A regression is a lost pass, a new failure, or a deciding requirement that went from not-applicable to inconclusive.
    """
    facts = {
        "label": (a.label or "none", b.label or "none"),
        "Kubernetes": (a.cluster.version, b.cluster.version),
        "checklist": (a.checklist, b.checklist),
        "aiconform": (a.suite_version, b.suite_version),
        "context": (a.cluster.context, b.cluster.context),
        "strictness": (a.strictness, b.strictness),
        "simulated": (a.simulated, b.simulated),
        "stand-ins": (", ".join(a.stand_ins) or "none", ", ".join(b.stand_ins) or "none"),
        "extensions": (_extensions(a), _extensions(b)),
    }
    yield from (Change("run", f"{name}: {was} -> {now}") for name, (was, now) in facts.items() if was != now)
    yield Change("run", f"time: {_times(a.seconds, b.seconds)}")
    before = {requirement.id: requirement for requirement in a.requirements}
    after = {requirement.id: requirement for requirement in b.requirements}
    stricter = _stricter_first(a, b)[0]
    for name in before | after:
        old = before.get(name)
        new = after.get(name)
        if old and not new:
            verdict = _verdict_at(a, old, stricter) or old.verdict
            yield Change(name, f"{verdict} -> not run", verdict is Verdict.PASSED and name in b.left_out)
        elif new and not old:
            verdict = _verdict_at(b, new, stricter) or new.verdict
            why = f": {new.reason}" if verdict is new.verdict else f" at {stricter}: {'; '.join(new.platform_findings)}"
            yield Change(name, f"not run -> {verdict}{why}", verdict is Verdict.FAILED)
        elif old and new:
            yield from _verdict_changes(a, old, b, new)
        if new:
            added = [text for text in new.setbacks if not old or text not in old.setbacks]
            yield from (Change(name, f"another attempt: {text}") for text in added)
        if old and new:
            yield from (Change(name, text) for text in _details(old, new))
