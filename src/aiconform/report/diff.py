"""What changed from one report to another."""

from collections.abc import Iterator
from dataclasses import dataclass

from aiconform.report.model import Report, Requirement, Verdict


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


def changes(a: Report, b: Report) -> Iterator[Change]:
    """A regression is a pass that is lost, a new failure, or a deciding requirement that can no longer be judged."""
    facts = {
        "Kubernetes": (a.cluster.version, b.cluster.version),
        "checklist": (a.checklist, b.checklist),
        "aiconform": (a.suite_version, b.suite_version),
        "context": (a.cluster.context, b.cluster.context),
        "strict": (a.strict, b.strict),
        "simulated": (a.simulated, b.simulated),
        "stand-ins": (", ".join(a.stand_ins) or "none", ", ".join(b.stand_ins) or "none"),
    }
    yield from (Change("run", f"{name}: {was} -> {now}") for name, (was, now) in facts.items() if was != now)
    yield Change("run", f"time: {_times(a.seconds, b.seconds)}")
    before, after = ({requirement.id: requirement for requirement in report.requirements} for report in (a, b))
    for name in before | after:
        old, new = before.get(name), after.get(name)
        had_passed = bool(old and old.verdict is Verdict.PASSED)
        if old and not new:
            yield Change(name, f"{old.verdict} -> not run", had_passed and name in b.left_out)
        elif new and (not old or old.verdict is not new.verdict):
            was_waived = bool(old and old.verdict is Verdict.NOT_APPLICABLE)
            is_doubt = was_waived and new.deciding and new.verdict is Verdict.INCONCLUSIVE
            text = f"{old.verdict if old else 'not run'} -> {new.verdict}: {new.reason}"
            yield Change(name, text, had_passed or is_doubt or new.verdict is Verdict.FAILED)
        if new:
            yield from (Change(name, f"it was {text}") for text in new.setbacks if not old or text not in old.setbacks)
        if old and new:
            yield from (Change(name, text) for text in _details(old, new))
