"""Finds, in one requirement's results on one flavour, its failures and the scenarios that flip or got slower."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, takewhile
from statistics import median
from typing import NamedTuple

from aiconform.report.history.runs import Cause, Result, Run, Scenario
from aiconform.report.model import Verdict

FLIPS = 3  # two are a break and its fix
RECENT = 3  # passes, whose median is a scenario's duration now
USUAL = 30  # passes before those, whose median is its usual duration
SLOWER_RATIO = 1.5
SLOWER_SECONDS = 10


class Point(NamedTuple):
    """A run that tested the requirement, and its result."""

    run: Run
    result: Result


@dataclass
class Failure:
    """A stretch of failed runs. Only a run in which the requirement passed or was not applicable ends it."""

    before: Point | None  # the last run that judged it, and would not have failed at the first failure's strictness
    failed: list[Point]
    end: Point | None = None

    @property
    def is_hidden_by_strictness(self) -> bool:
        """Whether the run that ended it was more lenient, and would not have passed at the failure's strictness."""
        return self.end is not None and self.end.result.falls_short_at(self.failed[-1].run.strictness)

    @property
    def untested_before(self) -> list[Cause]:
        """The first failed scenarios that `before` did not judge with that product. They may never have passed."""
        judged = {(each.name, each.product) for each in self.before.result.scenarios} if self.before else set()
        return [cause for cause in self.failed[0].result.causes if (cause.name, cause.product) not in judged]

    def newest_causes(self, points: Sequence[Point]) -> tuple[Run, Run, list[Cause]] | None:
        """Return the last scenarios to join the failure, with a run to compare with and the first run with them.

        The run to compare with is their last pass in `points`, or the failed run before if they never passed.
        """
        since: dict[str, int] = {}
        for number, (_, result) in enumerate(self.failed):
            causes = {cause.name for cause in result.causes}
            passed = {each.name for each in result.scenarios if not each.is_failed} - causes
            since = dict.fromkeys(causes, number) | {name: at for name, at in since.items() if name not in passed}
        failing = self.failed[-1].result.causes
        newest = max((since[cause.name] for cause in failing), default=0)
        if not newest:
            return None
        added = [cause for cause in failing if since[cause.name] == newest]
        first = self.failed[newest].run
        last_pass = {
            (each.name, each.product): run
            for run, result in takewhile(lambda point: point.run is not first, points)
            for each in result.scenarios
            if not each.is_failed
        }
        passes = filter(None, (last_pass.get((cause.name, cause.product)) for cause in added))
        return min(passes, key=lambda run: run.started, default=self.failed[newest - 1].run), first, added


def failures(points: Sequence[Point]) -> list[Failure]:
    """Return the failures, oldest first. Only the last can have no end."""
    found: list[Failure] = []
    current = None
    not_failed: list[Point] = []
    for point in points:
        if point.result.verdict is Verdict.INCONCLUSIVE:
            continue
        if point.result.verdict is Verdict.FAILED:
            if not current:
                earlier = (p for p in reversed(not_failed) if not p.result.falls_short_at(point.run.strictness))
                current = Failure(next(earlier, None), [])
                found.append(current)
            current.failed.append(point)
            current.end = None
            continue
        if current and current.failed[-1].result.verdicts and not point.result.verdicts:
            continue  # as in a merge: an earlier release has fewer scenarios, so its pass shows no fix
        if current and point.result.verdict is Verdict.NOT_OFFERED:
            continue  # a capability that broke and then vanished is not fixed
        not_failed.append(point)
        if current:
            current.end = point
            if not current.is_hidden_by_strictness:
                current = None
    return found


@dataclass(frozen=True)
class Series:
    """The runs in which one scenario passed or failed with one product, oldest first."""

    name: str
    product: str
    runs: list[tuple[Run, Scenario]]

    @cached_property
    def flips(self) -> list[int]:
        """The positions of the runs whose outcome is not that of the run before."""
        return [n for n, ((_, a), (_, b)) in enumerate(pairwise(self.runs), 1) if a.is_failed != b.is_failed]

    @property
    def is_flaky(self) -> bool:
        """Whether it flipped and flipped back in the very next run, or flipped three times in all."""
        flips = self.flips
        return len(flips) >= FLIPS or any(later - flip == 1 for flip, later in pairwise(flips))


def series(points: Sequence[Point]) -> Iterator[Series]:
    found: dict[tuple[str, str], list[tuple[Run, Scenario]]] = {}
    for run, result in points:
        for scenario in result.scenarios:
            found.setdefault((scenario.name, scenario.product), []).append((run, scenario))
    return (Series(name, product, runs) for (name, product), runs in found.items())


@dataclass(frozen=True)
class Slowdown:
    """A scenario that now takes much longer to pass, with its last run at the usual speed and its first slow one."""

    scenario: Series
    usual: float
    now: float
    before: Run
    since: Run


def slowdown(scenario: Series) -> Slowdown | None:
    """Compare a scenario's last passes with those before. A failure is left out, since it may wait for a timeout."""
    passes = [(run, each.seconds) for run, each in scenario.runs if not each.is_failed and each.seconds]
    passes = passes[-RECENT - USUAL :]
    if len(passes) < 2 * RECENT:
        return None
    usual = median(seconds for _, seconds in passes[:-RECENT])
    now = median(seconds for _, seconds in passes[-RECENT:])
    if now < usual * SLOWER_RATIO or now < usual + SLOWER_SECONDS:
        return None
    is_slow = [seconds > (usual + now) / 2 for _, seconds in passes]
    first = is_slow.index(True, -RECENT)
    first -= len(list(takewhile(bool, reversed(is_slow[:first]))))
    return Slowdown(scenario, usual, now, passes[first - 1][0], passes[first][0])
