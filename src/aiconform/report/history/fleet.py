"""Groups runs into flavours, and says where each requirement stands on each flavour."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cached_property

from aiconform.report.history.flavour import OLD, Cell, Flavour, cell_of
from aiconform.report.history.runs import NAME, Run, short
from aiconform.report.history.trends import Failure, Point, Series, Slowdown
from aiconform.report.model import EXTENSION_PREFIX, Strictness, Verdict
from aiconform.report.text import one_line

CLOCK_SKEW = timedelta(hours=1)


def _doubts(run: Run, now: datetime, has_failures: bool) -> list[str]:
    """Return what makes a flavour's last run less than a pass, as ends of a sentence."""
    is_explained = run.exit_code == 0 or (run.exit_code == 1 and has_failures)
    applies = {
        "is dated in the future": run.started > now + CLOCK_SKEW,
        "was interrupted": run.is_interrupted,
        "was partial": run.is_partial or not run.results,
        "counted only the CNCF's test plans": run.strictness is Strictness.BASELINE,
        "used simulated accelerators or stand-ins": run.is_simulated or run.has_stand_ins,
        f"exited with status {run.exit_code}: it did not show that the requirements are met": not is_explained,
    }
    return [text for text in applies if applies[text]]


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
            Flavour(number, one_line(short(name, NAME)) or "no context", has_label, own, now)
            for number, ((name, has_label), own) in enumerate(sorted(groups.items()))
        ]
        self.cells: dict[tuple[str, Flavour], Cell] = {}
        for flavour in self.flavours:
            tested: dict[str, list[Point]] = {}
            for run in flavour.runs:
                for name, result in run.results.items():
                    tested.setdefault(name, []).append(Point(run, result))
            self.cells |= {(name, flavour): cell_of(name, flavour, points) for name, points in tested.items()}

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
        return [c for c in self.cells.values() if c.last.result.unjudged and not c.is_left_out]

    @cached_property
    def missing(self) -> list[Cell]:
        return [cell for cell in self.cells.values() if cell.is_missing and not cell.is_left_out]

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
        with_failures = {cell.flavour for cell, _ in self.failing}
        for flavour in self.flavours:
            texts = [f"is more than {OLD.days} days old"] if flavour.is_old else []
            if flavour in with_gaps:
                texts.append("left out a requirement that an earlier one tested")
            for run in {run.first_id: run for run in flavour.last_runs}.values():  # the last of each merged report
                texts += _doubts(run, self.now, flavour in with_failures)
            for text in dict.fromkeys(texts):
                found.setdefault(text, []).append(flavour.name)
        lines = []
        for text, names in found.items():
            more = f" and {len(names) - 6:,} more" if len(names) > 6 else ""
            noun = "flavour" if len(names) == 1 else "flavours"
            lines.append(f"On {noun} {', '.join(names[:6])}{more}, the last run {text}.")
        return lines

    @property
    def scope(self) -> str:
        days = dict.fromkeys(f"{run.started:%Y-%m-%d}" for run in (self.runs[0], self.runs[-1]))
        return f"{_count(len(self.runs), 'run')} of {_count(len(self.flavours), 'flavour')}, {' to '.join(days)}"

    @property
    def headline(self) -> str:
        others = [_count(len(self.inconclusive), "inconclusive result")] if self.inconclusive else []
        if self.missing:
            others.append(f"{_count(len(self.missing), 'requirement')} not offered")
        if self.failing:
            known = sum(self.is_known(failure) for _, failure in self.failing)
            flavours = len({cell.flavour for cell, _ in self.failing})
            text = _count(len(self.failing), "failure") + (f" ({known:,} known)" if known else "")
            return ", and ".join([f"{text} on {flavours:,} of {_count(len(self.flavours), 'flavour')}", *others])
        if others:
            return f"No failures, but {' and '.join(others)}"
        return "No failures in the last runs that could be read" if self.problems else "No failures in the last runs"

    @property
    def tone(self) -> Verdict:
        """The verdict that gives the headline its colour. Any doubt keeps it from being green."""
        if self.failing:
            return Verdict.FAILED
        has_doubt = self.inconclusive or self.missing or self.problems or self.caveats()
        return Verdict.INCONCLUSIVE if has_doubt else Verdict.PASSED
