"""One flavour's runs, and one requirement's results in them."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from statistics import median, mode

from aiconform.report.history import changes, trends
from aiconform.report.history.runs import Run
from aiconform.report.history.trends import Failure, Point, Series, Slowdown
from aiconform.report.model import Verdict

OLD = timedelta(days=2)  # a nightly job has then missed a night


@dataclass(eq=False)
class Flavour:
    """The runs with one label, or with no label and one context, oldest first."""

    number: int
    name: str
    has_label: bool
    runs: list[Run]
    now: datetime

    @cached_property
    def last_runs(self) -> list[Run]:
        """The last run that is not a rerun, and the reruns since then, which may be of an earlier run."""
        return self.runs[max((number for number, run in enumerate(self.runs) if not run.is_rerun), default=0) :]

    @property
    def is_old(self) -> bool:
        return self.now - self.last_runs[0].started > OLD

    @cached_property
    def position(self) -> dict[Run, int]:
        return {run: number for number, run in enumerate(self.runs)}

    @cached_property
    def usual_notes(self) -> list[str]:
        return list(mode(tuple(run.notes) for run in self.runs))

    @cached_property
    def changes(self) -> dict[Run, list[str]]:
        """What changed at each run. A rerun records less of the platform, so no run is compared with one."""
        found: dict[Run, list[str]] = {}
        before = self.runs[0]
        for run in self.runs:
            found[run] = changes.between(before, run).lines
            before = before if run.is_rerun else run
        return found

    @cached_property
    def whole_runs(self) -> list[Run]:
        """The runs whose durations can be compared."""
        return [run for run in self.runs if not (run.is_rerun or run.is_partial or run.is_interrupted)]


@dataclass(eq=False)
class Cell:
    """One requirement on one flavour that has tested it."""

    requirement: str
    flavour: Flavour
    points: list[Point]
    failures: list[Failure]
    flaky: list[Series]
    slower: list[Slowdown]

    @property
    def last(self) -> Point:
        return self.points[-1]

    @property
    def is_left_out(self) -> bool:
        """Whether the flavour's last run did not test it."""
        return self.last.run not in self.flavour.last_runs

    @property
    def failure(self) -> Failure | None:
        """The failure that no run has ended."""
        return self.failures[-1] if self.failures and not self.failures[-1].end else None

    @property
    def last_pass(self) -> Point | None:
        return next((point for point in reversed(self.points) if point.result.verdict is Verdict.PASSED), None)

    @property
    def is_missing(self) -> bool:
        """Whether it is not offered, though it decides the exit status or once passed."""
        result = self.last.result
        return result.verdict is Verdict.NOT_OFFERED and (result.is_deciding or self.last_pass is not None)

    @property
    def usual_seconds(self) -> float | None:
        passes = [result.seconds for _, result in self.points if result.verdict is Verdict.PASSED]
        return median(passes) if passes else None


def cell_of(requirement: str, flavour: Flavour, points: list[Point]) -> Cell:
    series = list(trends.series(points))
    slower = [found for each in series if (found := trends.slowdown(each))]
    return Cell(requirement, flavour, points, trends.failures(points), [s for s in series if s.is_flaky], slower)
