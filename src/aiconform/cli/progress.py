"""Shows a run's progress: a live table at a terminal, and a few plain lines elsewhere."""

import math
import time
from collections.abc import Callable

from rich.console import Console
from rich.table import Table
from rich.text import Text

from aiconform.framework.journal import Entry
from aiconform.report.model import Outcome, Strictness
from aiconform.report.text import one_line
from aiconform.runner import time_left
from aiconform.runner.session import Progress

# The seconds between progress lines grow with the run. CI systems end a job that prints nothing for ten minutes.
SHORTEST_INTERVAL = 30
LONGEST_INTERVAL = 180
LONG_WAIT = 10  # a shorter wait is not named


def _rounded(seconds: float) -> str:
    """Return a rough duration, such as "20 s" or "3 min"."""
    return f"{math.ceil(seconds / 10) * 10} s" if seconds <= 90 else f"{round(seconds / 60)} min"


def _running(progress: Progress) -> dict[tuple[str, str], Entry]:
    return {key: entry for key, entry in progress.items() if entry and not entry.finished and not entry.is_queued}


class ProgressDisplay:
    """Prints each result and notice once, and sums up the rest."""

    def __init__(self, out: Console, strictness: Strictness, coloured: Callable[[str], Text]) -> None:
        self._out = out
        self._strictness = strictness
        self._coloured = coloured
        self._began = time.monotonic()
        self._printed: set[str] = set()
        self._next_summary: float = SHORTEST_INTERVAL

    def _elapsed(self) -> float:
        return time.monotonic() - self._began

    def _print(self, word: str, text: str) -> None:
        label = self._coloured(word)
        label.pad_right(13 - len(word))
        self._out.print(Text.assemble(f"{self._elapsed():4.0f} s  ", label, one_line(text)), soft_wrap=True)

    def _print_once(self, key: str, word: str, text: str) -> None:
        if key not in self._printed:
            self._printed.add(key)
            self._print(word, text)

    def print_results(self, progress: Progress) -> None:
        """Print the notices and results that are new since the last call."""
        for (requirement, name), entry in progress.items():
            if not entry:
                continue
            for notice in entry.notices:
                self._print_once(notice, "note", notice)
            if entry.finished:
                scenario = entry.scenario
                title = f"{requirement}/{name}"
                is_finding = scenario.outcome is Outcome.FAILED and not scenario.counts_at(self._strictness)
                word = "finding" if is_finding else str(scenario.outcome)
                word = "absent" if scenario.absent else word
                reason = f": {scenario.reason}" if scenario.reason else ""
                self._print_once(f"{word} {title}", word, f"{title} ({scenario.seconds:.1f} s){reason}")

    def _summary(self, progress: Progress) -> str:
        """Return a text such as "20 of 61 scenarios done, about 2 min left"."""
        done = sum(bool(entry and entry.finished) for entry in progress.values())
        text = f"{done} of {len(progress)} scenarios done"
        if left := time_left.seconds_left(progress, self._elapsed(), time.time()):
            text += f", about {_rounded(left)} left"
        if queued := sum(bool(entry and entry.is_queued) for entry in progress.values()):
            text += f"; {queued} queued for accelerators"
        return text

    def print_lines(self, progress: Progress) -> None:
        """Print the new results and, now and then, one line with the summary and the longest wait for the cluster."""
        self.print_results(progress)
        elapsed = self._elapsed()
        if elapsed < self._next_summary:
            return
        self._next_summary = elapsed + min(max(elapsed / 4, SHORTEST_INTERVAL), LONGEST_INTERVAL)
        text = self._summary(progress)
        waits = [
            (time.time() - entry.waiting_since, "/".join(key), entry.waiting_for)
            for key, entry in _running(progress).items()
            if entry.waiting_for and not entry.is_waiting_for_others
        ]
        seconds, title, what = max(waits, default=(0, "", ""))
        if seconds >= LONG_WAIT:
            text += f". {title} has waited {seconds:.0f} s for {what}"
        self._print("progress", text)

    def table(self, progress: Progress) -> Table:
        """Return the live table of running scenarios and what each is waiting for."""
        table = Table(box=None, pad_edge=False, expand=True, caption_justify="left")
        table.caption = self._summary(progress)
        for header in ("Scenario", "Waiting for"):
            table.add_column(header, ratio=1, no_wrap=True)
        table.add_column("", width=6, justify="right")
        for (_, name), entry in _running(progress).items():
            waited = f"{time.time() - entry.waiting_since:.0f} s" if entry.waiting_for else ""
            table.add_row(Text(name), Text(one_line(entry.waiting_for)), waited)
        return table
