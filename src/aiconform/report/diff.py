"""What changed from one report to another."""

from collections.abc import Iterator
from dataclasses import dataclass

from aiconform.report.model import Outcome, Report, Requirement, Strictness, Verdict

BROKEN = (Outcome.FAILED, Outcome.INCONCLUSIVE)


@dataclass(frozen=True)
class Change:
    subject: str
    text: str
    is_regression: bool = False


def _times(old: float, new: float) -> str:
    return f"{old:.0f} s -> {new:.0f} s"


def _details(old: Requirement, new: Requirement) -> Iterator[str]:
    # By scenario, since a finding's words hold names and counts that differ in every run.
    before, after = ({finding.partition(": ")[0]: finding for finding in r.findings} for r in (old, new))
    # A scenario that broke in both is a finding in only one if it counted in the other.
    broken = [{(s.name, s.outcome) for s in r.scenarios if s.outcome in BROKEN} for r in (old, new)]
    for name, _ in broken[0] & broken[1]:
        before.pop(name.partition(": ")[0], None)
        after.pop(name.partition(": ")[0], None)
    yield from (f"new finding: {after[key]}" for key in after if key not in before)
    if new.not_run:  # what was not looked for has not gone
        yield f"it ran in part: {len(new.not_run)} of its scenarios did not run"
    else:
        yield from (f"finding gone: {before[key]}" for key in before if key not in after)
    was, now = (", ".join(sorted(map(str, r.products))) or "none" for r in (old, new))
    if was != now:
        yield f"products: {was} -> {now}"
    outcomes = {scenario.name: scenario.outcome for scenario in old.scenarios}
    for scenario in new.scenarios:
        if outcomes.get(scenario.name, scenario.outcome) is not scenario.outcome:
            yield f"{scenario.name}: {outcomes[scenario.name]} -> {scenario.outcome}"
    first, second = (sum(scenario.seconds for scenario in r.scenarios) for r in (old, new))
    if abs(second - first) > max(2, first / 5) and not (old.not_run or new.not_run):
        yield f"time of its scenarios: {_times(first, second)}"


def _stricter_first(a: Report, b: Report) -> list[Strictness]:
    return [strictness for strictness in reversed(Strictness) if strictness in (a.strictness, b.strictness)]


def _verdict_at(report: Report, requirement: Requirement, strictness: Strictness) -> Verdict | None:
    """Return None for an older report, which has only the verdict at its own strictness."""
    if strictness is report.strictness:
        return requirement.verdict
    return requirement.verdicts.at(strictness) if requirement.verdicts else None


def _comparable(a: Report, old: Requirement, b: Report, new: Requirement) -> tuple[Strictness, Verdict, Verdict]:
    """Return the stricter level that both have, and both verdicts at it. A laxer option must not hide a new failure."""
    for strictness in _stricter_first(a, b):
        if (was := _verdict_at(a, old, strictness)) and (now := _verdict_at(b, new, strictness)):
            return strictness, was, now
    return b.strictness, old.verdict, new.verdict


def _verdict_changes(a: Report, old: Requirement, b: Report, new: Requirement) -> Iterator[Change]:
    strictness, was, now = _comparable(a, old, b, new)
    if was is not now:
        is_doubt = was is Verdict.NOT_APPLICABLE and new.deciding and now is Verdict.INCONCLUSIVE
        where = "" if a.strictness is b.strictness else f"at {strictness}: "
        reason = f": {new.reason}" if now is new.verdict else ""
        is_regression = was is Verdict.PASSED or is_doubt or now is Verdict.FAILED
        yield Change(new.id, f"{where}{was} -> {now}{reason}", is_regression)
    if old.verdicts and new.verdicts:
        for other in Strictness:
            before, after = old.verdicts.at(other), new.verdicts.at(other)
            if before is not after and (before, after) != (was, now):
                yield Change(new.id, f"at {other}: {before} -> {after}")


def changes(a: Report, b: Report) -> Iterator[Change]:
    """A regression is a pass that is lost, a new failure, or a deciding requirement that can no longer be judged."""
    facts = {
        "Kubernetes": (a.cluster.version, b.cluster.version),
        "checklist": (a.checklist, b.checklist),
        "aiconform": (a.suite_version, b.suite_version),
        "context": (a.cluster.context, b.cluster.context),
        "strictness": (a.strictness, b.strictness),
        "simulated": (a.simulated, b.simulated),
        "stand-ins": (", ".join(a.stand_ins) or "none", ", ".join(b.stand_ins) or "none"),
    }
    yield from (Change("run", f"{name}: {was} -> {now}") for name, (was, now) in facts.items() if was != now)
    yield Change("run", f"time: {_times(a.seconds, b.seconds)}")
    before, after = ({requirement.id: requirement for requirement in report.requirements} for report in (a, b))
    stricter = _stricter_first(a, b)[0]
    for name in before | after:
        old, new = before.get(name), after.get(name)
        if old and not new:
            verdict = _verdict_at(a, old, stricter) or old.verdict
            yield Change(name, f"{verdict} -> not run", verdict is Verdict.PASSED and name in b.left_out)
        elif new and not old:
            verdict = _verdict_at(b, new, stricter) or new.verdict
            why = f": {new.reason}" if verdict is new.verdict else f" at {stricter}: {'; '.join(new.findings)}"
            yield Change(name, f"not run -> {verdict}{why}", verdict is Verdict.FAILED)
        elif old and new:
            yield from _verdict_changes(a, old, b, new)
        if new:
            yield from (Change(name, f"it was {text}") for text in new.setbacks if not old or text not in old.setbacks)
        if old and new:
            yield from (Change(name, text) for text in _details(old, new))
