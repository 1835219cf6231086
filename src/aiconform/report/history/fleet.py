"""Groups runs into flavours, and says where each requirement stands on each flavour."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from statistics import median, mode

from aiconform.report.history import changes, trends
from aiconform.report.history.runs import NAME, Run, short
from aiconform.report.history.trends import Failure, Point, Series, Slowdown
from aiconform.report.model import EXTENSION_PREFIX, Strictness, Verdict
from aiconform.report.text import one_line

OLD = timedelta(days=2)  # a nightly job has then missed a night
CLOCK_SKEW = timedelta(hours=1)


@dataclass(eq=False)
class Flavour:
    """The runs with one label, or with no label and one context, oldest first."""

    number: int
    name: str
    has_label: bool
    runs: list[Run]
    is_old: bool

    @cached_property
    def last_runs(self) -> list[Run]:
        """The last run, and those that it was merged with."""
        return [run for run in self.runs if run.first_id == self.runs[-1].first_id]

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
    def usual_seconds(self) -> float | None:
        passes = [result.seconds for _, result in self.points if result.verdict is Verdict.PASSED]
        return median(passes) if passes else None


def _cell(requirement: str, flavour: Flavour, points: list[Point]) -> Cell:
    series = list(trends.series(points))
    slower = [found for each in series if (found := trends.slowdown(each))]
    return Cell(requirement, flavour, points, trends.failures(points), [s for s in series if s.is_flaky], slower)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


class Fleet:
    """Every flavour's history, as it stands at `now`. The runs are given oldest first."""

    def __init__(self, runs: Sequence[Run], problems: Sequence[str], now: datetime) -> None:
        self.runs = runs
        self.problems = problems
        self.now = now
        groups: dict[tuple[str, bool], list[Run]] = {}
        for run in runs:
            groups.setdefault((run.label or run.context, bool(run.label)), []).append(run)
        self.flavours = [
            Flavour(number, one_line(short(name, NAME)) or "no context", has_label, own, now - own[-1].started > OLD)
            for number, ((name, has_label), own) in enumerate(sorted(groups.items()))
        ]
        self.cells: dict[tuple[str, Flavour], Cell] = {}
        for flavour in self.flavours:
            tested: dict[str, list[Point]] = {}
            for run in flavour.runs:
                for name, result in run.results.items():
                    tested.setdefault(name, []).append(Point(run, result))
            self.cells |= {(name, flavour): _cell(name, flavour, points) for name, points in tested.items()}

    @cached_property
    def levels(self) -> dict[str, str]:
        """Each requirement's latest level, in the page's order: MUSTs first, and the checks of extensions last."""
        fullest = max(self.runs, key=lambda run: len(run.results))
        levels = dict.fromkeys(fullest.results, "")  # in a report's order
        for run in self.runs:
            levels |= dict.fromkeys(run.left_out, "MUST") | {name: each.level for name, each in run.results.items()}
        order = sorted(levels, key=lambda name: (name.startswith(EXTENSION_PREFIX), levels[name] != "MUST"))
        return {name: levels[name] for name in order}

    def requirements_of(self, flavour: Flavour) -> list[str]:
        """Return the requirements that a flavour has tested, and the MUSTs that its last run left out."""
        return [name for name in self.levels if (name, flavour) in self.cells or name in flavour.runs[-1].left_out]

    @cached_property
    def failing(self) -> list[tuple[Cell, Failure]]:
        """The failures that have not ended: known ones last, and otherwise the newest first."""
        found = [(cell, cell.failure) for cell in self.cells.values() if cell.failure]
        found.sort(key=lambda each: each[1].failed[0].run.started, reverse=True)
        return sorted(found, key=lambda each: self.is_known(each[1]))

    @property
    def failing_first(self) -> list[Flavour]:
        failing = {cell.flavour for cell, _ in self.failing}
        return sorted(self.flavours, key=lambda flavour: flavour not in failing)

    def is_known(self, failure: Failure) -> bool:
        """Return whether --known-failures lists all of a failure, and has not expired since the run."""
        until = failure.failed[-1].result.known_until
        return until is not None and until >= self.now.date()

    @cached_property
    def ended(self) -> list[tuple[Cell, Failure]]:
        found = [(cell, failure) for cell in self.cells.values() for failure in cell.failures if failure.end]
        return sorted(found, key=lambda each: each[1].failed[-1].run.started, reverse=True)

    @cached_property
    def inconclusive(self) -> list[Cell]:
        return [c for c in self.cells.values() if c.last.result.verdict is Verdict.INCONCLUSIVE and not c.is_left_out]

    @cached_property
    def flaky(self) -> list[tuple[Cell, Series]]:
        found = [(cell, series) for cell in self.cells.values() for series in cell.flaky]
        return sorted(found, key=lambda each: len(each[1].flips), reverse=True)

    @cached_property
    def slower(self) -> list[tuple[Cell, Slowdown]]:
        found = [(cell, slowdown) for cell in self.cells.values() for slowdown in cell.slower]
        return sorted(found, key=lambda each: each[1].usual - each[1].now)

    def caveats(self) -> list[str]:
        """Return what a reader must know before trusting the last verdicts."""
        found: dict[str, list[str]] = {}
        with_gaps = {cell.flavour for cell in self.cells.values() if cell.is_left_out}
        for flavour in self.flavours:
            last = flavour.runs[-1]
            applies = {
                f"The last run is more than {OLD.days} days old": flavour.is_old,
                "The last run is dated in the future": last.started > self.now + CLOCK_SKEW,
                "The last run was interrupted": last.is_interrupted,
                "The last run was partial": last.is_partial or not last.results,
                "The last run left out a requirement that an earlier one tested": flavour in with_gaps,
                "The last run counted only the CNCF's test plans": last.strictness is Strictness.BASELINE,
                "The last run used simulated accelerators or stand-ins": last.is_simulated or last.has_stand_ins,
            }
            for text in filter(applies.get, applies):
                found.setdefault(text, []).append(flavour.name)
        lines = []
        for text, names in found.items():
            more = f" and {len(names) - 6:,} more" if len(names) > 6 else ""
            lines.append(f"{text}: {', '.join(names[:6])}{more}.")
        return lines

    @property
    def scope(self) -> str:
        days = dict.fromkeys(f"{run.started:%Y-%m-%d}" for run in (self.runs[0], self.runs[-1]))
        return f"{_count(len(self.runs), 'run')} of {_count(len(self.flavours), 'flavour')}, {' to '.join(days)}"

    @property
    def headline(self) -> str:
        if self.failing:
            known = sum(self.is_known(failure) for _, failure in self.failing)
            flavours = len({cell.flavour for cell, _ in self.failing})
            text = _count(len(self.failing), "failure") + (f" ({known:,} known)" if known else "")
            return f"{text} on {flavours:,} of {_count(len(self.flavours), 'flavour')}"
        if self.inconclusive:
            return f"No failures, but {_count(len(self.inconclusive), 'inconclusive result')}"
        return "No failures in the last runs that could be read" if self.problems else "No failures in the last runs"

    @property
    def tone(self) -> Verdict:
        """The verdict that gives the headline its colour. Any doubt keeps it from being green."""
        if self.failing:
            return Verdict.FAILED
        has_doubt = self.inconclusive or self.problems or self.caveats()
        return Verdict.INCONCLUSIVE if has_doubt else Verdict.PASSED
