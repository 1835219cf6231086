"""What the history keeps of each run. Long text is cut here, so that memory does not depend on a report's size."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any

import msgspec

from aiconform.report.counted import Counted
from aiconform.report.history import slim
from aiconform.report.model import Outcome, Strictness, Verdict, shown_level
from aiconform.report.platform import Platform

TEXT = 400  # characters of a reason or a remedy
NAME = 200
IN_CLUSTER = "in-cluster"  # the context of every run inside a cluster


def short(text: str, limit: int = TEXT) -> str:
    return text if len(text) <= limit else f"{text[:limit]}…"


def _name(text: str) -> str:
    return sys.intern(text[: 5 * NAME])  # the same names are in every report


# There are some 200,000 of these in 1,000 reports. A Struct is quick to make, and the garbage collector can skip it.
class Scenario(msgspec.Struct, frozen=True, gc=False):
    """A scenario that passed or failed. The others say nothing about when it broke or whether it flips."""

    name: str
    product: str
    is_failed: bool
    seconds: float


class Cause(msgspec.Struct, frozen=True, gc=False):
    """A failed scenario that counts towards the verdict, and its entry in --known-failures."""

    name: str
    product: str
    known_until: date | None


@dataclass(frozen=True, slots=True)
class Result:
    """One requirement in one run."""

    level: str
    is_deciding: bool
    verdict: Verdict
    verdicts: dict[Strictness, Verdict]  # empty if the release was from before --strictness
    reason: str
    remedy: str
    known_reason: str
    unjudged: str  # why it is inconclusive, or would be without its known failures
    causes: tuple[Cause, ...]
    scenarios: tuple[Scenario, ...]
    seconds: float  # the sum over its scenarios

    @property
    def known_until(self) -> date | None:
        """The last day on which the whole failure is a known one, or None if it is not."""
        days = [cause.known_until for cause in self.causes if cause.known_until]
        return min(days) if days and len(days) == len(self.causes) else None

    def falls_short_at(self, strictness: Strictness) -> bool:
        """Return whether it would have been failed or inconclusive at that strictness."""
        return self.verdicts.get(strictness) in (Verdict.FAILED, Verdict.INCONCLUSIVE)

    @property
    def fails_only_at_full(self) -> bool:
        return self.verdict is not Verdict.FAILED and self.verdicts.get(Strictness.FULL) is Verdict.FAILED


@dataclass(slots=True, eq=False)
class Run:
    """One run of `aiconform run`. A merged report holds several."""

    id: str
    started: datetime
    seconds: float
    label: str
    context: str  # its flavour if it has no label
    path: Path  # of the report.json that it was read from
    page: Path | None  # the report.html beside that
    is_from_merge: bool
    first_id: str  # of the first of the runs that it was merged with, or else its own
    strictness: Strictness
    facts: dict[str, str]  # what can explain a change of verdict, besides the platform and the config
    platform: Platform | None
    config: dict[str, str] | None  # each value as JSON, by its dotted key
    is_simulated: bool
    has_stand_ins: bool
    is_interrupted: bool
    is_partial: bool
    left_out: list[str]
    exit_code: int  # of the report that it was read from
    results: dict[str, Result]

    @property
    def is_rerun(self) -> bool:
        """Whether it was merged with an earlier run, as --rerun-failed does."""
        return self.first_id != self.id

    @property
    def limits(self) -> list[str]:
        """What keeps it from being a whole run on a real platform."""
        applies = {
            "interrupted": self.is_interrupted,
            "partial": self.is_partial,
            "simulated": self.is_simulated,
            "stand-ins": self.has_stand_ins,
        }
        return [word for word in applies if applies[word]]

    @property
    def notes(self) -> list[str]:
        notes = ["rerun", *self.limits] if self.is_rerun else self.limits
        return notes if self.strictness is Strictness.FULL else [*notes, f"strictness {self.strictness}"]


def _result(requirement: slim.Requirement, strictness: Strictness) -> Result:
    tried = [*requirement.scenarios, *(scenario for product in requirement.products for scenario in product.scenarios)]
    counted = Counted(requirement.scenarios if requirement.verdict is Verdict.FAILED else [], strictness)
    failed = counted.failed
    reason = requirement.reason
    new = counted.new_failures
    if new and failed[0].known_failure:  # the reason names only the first, which nobody needs to look into
        reason = f"{new[0].name}: {new[0].reason}"
    unjudged = (reason or "no reason was given") if requirement.verdict is Verdict.INCONCLUSIVE else ""
    if counted.has_only_known_failures:
        unjudged = next((f"Beside its known failure: {s.name}: {s.reason}" for s in counted.inconclusive), "")
    verdicts = requirement.verdicts
    return Result(
        level=shown_level(requirement.id, _name(requirement.level)),
        is_deciding=requirement.deciding,
        verdict=requirement.verdict,
        verdicts={level: getattr(verdicts, level) for level in Strictness} if verdicts else {},
        reason="" if requirement.verdict is Verdict.PASSED else short(reason),
        remedy=short(next((s.remedy for s in new or failed if s.remedy), "")),
        known_reason=short(next((s.known_failure.reason for s in failed if s.known_failure), ""), NAME),
        unjudged=short(unjudged),
        causes=tuple(
            Cause(_name(s.name), _name(s.product), s.known_failure.until if s.known_failure else None) for s in failed
        ),
        scenarios=tuple(
            Scenario(_name(s.name), _name(s.product), s.outcome is Outcome.FAILED, s.seconds)
            for s in tried
            if s.outcome in (Outcome.PASSED, Outcome.FAILED)
        ),
        seconds=sum(scenario.seconds for scenario in requirement.scenarios),
    )


def _facts(report: slim.Report, source: slim.Source, results: dict[str, Result]) -> dict[str, str]:
    release = report.suite_version
    if results and not any(result.verdicts for result in results.values()):  # the number does not show it
        release += " (a release from before --strictness)"
    return {
        "Kubernetes": report.cluster.version,
        "accelerators": "simulated" if report.simulated else "real",
        "aiconform": release,
        "strictness": report.judged_at,
        "checklist": report.checklist,
        **{f"extension {extension.name}": extension.digest for extension in source.extensions},
    }


def _settings(config: dict[str, Any], prefix: str, depth: int = 5) -> Iterator[tuple[str, str]]:
    for key, value in config.items():
        if isinstance(value, dict) and value and depth:
            yield from _settings(value, f"{prefix}{key}.", depth - 1)
        else:
            yield sys.intern(prefix + key), sys.intern(msgspec.json.encode(value, order="sorted").decode())


def _context(report: slim.Report) -> str:
    cluster = report.cluster
    return f"{IN_CLUSTER} {cluster.uid[:8]}".strip() if cluster.context == IN_CLUSTER else cluster.context


def in_report(report: slim.Report, path: Path, page: Path | None) -> Iterator[Run]:
    """Yield a report's runs. A merged one is taken apart, so that a rerun hides no failure."""
    sources: dict[str, slim.Source] = {source.run_id: source for source in report.runs or [report]}
    results: dict[str, dict[str, Result]] = {run_id: {} for run_id in sources}
    for requirement in report.requirements:
        for attempt in (*requirement.earlier, requirement):
            source = sources.get(attempt.run_id) or sources.setdefault(report.run_id, report)
            results.setdefault(source.run_id, {})[attempt.id] = _result(attempt, report.judged_at)
    first, *_ = sources
    *_, last = sources
    for run_id, source in sources.items():
        yield Run(
            id=run_id,
            started=source.started,
            seconds=source.seconds,
            label=report.label,
            context=_context(report),
            path=path,
            page=page,
            is_from_merge=bool(report.runs),
            first_id=first,
            strictness=report.judged_at,
            facts=_facts(report, source, results[run_id]),
            platform=source.platform,
            config=None if source.config is None else dict(_settings(source.config, "config ")),
            is_simulated=report.simulated,
            has_stand_ins=bool(report.stand_ins),
            # An earlier release's merge recorded it only for the last run, as the report's own.
            is_interrupted=bool(source.interrupted) or (run_id == last and report.interrupted),
            is_partial=report.partial,
            left_out=report.left_out,
            exit_code=report.exit_code,
            results=results[run_id],
        )
