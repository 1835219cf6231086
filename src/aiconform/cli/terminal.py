"""What a run shows: a live table at a terminal, plain lines anywhere else, then the verdicts."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, cast

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from aiconform.report.model import Outcome, Report, Strictness
from aiconform.report.overview import Problem, overview
from aiconform.report.text import clean, one_line

if TYPE_CHECKING:
    from aiconform.config import Config
    from aiconform.runner.session import Progress

COLOURS = {"passed": "green", "failed": "bold red", "inconclusive": "yellow", "finding": "magenta", "earlier": "yellow"}
MEANINGS = {
    0: "every deciding requirement passed or does not apply",
    1: "a deciding requirement failed",
    3: "nothing that decides failed, but not all of it was shown to hold",
}


def _is_interactive() -> bool:
    return sys.stdout.isatty() and os.environ.get("CI", "").lower() in ("", "0", "false")


class _Forgiving:
    """Ctrl-C also ends the `tee` that a run prints to. That must not cost the reports or the sweep."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> None:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())


def console() -> Console:
    plain, file = not _is_interactive(), cast(TextIO, _Forgiving(sys.stdout))
    width = 120 if plain else None
    return Console(file=file, markup=False, highlight=False, emoji=False, force_terminal=not plain, width=width)


def warn_of_config(out: Console, config: "Config") -> None:
    from aiconform.config.base import Product

    for name, field in type(config).model_fields.items():
        if isinstance(section := getattr(config, name), Product):
            for warning in section.warnings():
                out.print(one_line(f"Warning: in the config, {field.alias}.{warning}."), soft_wrap=True)


def _word(word: str) -> Text:
    return Text(word, COLOURS.get(word, "dim"))


class _Lines:
    """Prints each result and notice once. With `waits`, also a wait that lasts: after 5 s, then every 30 s."""

    def __init__(self, out: Console, waits: bool, strictness: Strictness) -> None:
        self.out = out
        self.waits = waits
        self.strictness = strictness
        self.began = time.monotonic()
        self.said: set[object] = set()

    def _say(self, key: object, word: str, text: str) -> None:
        if key not in self.said:
            self.said.add(key)
            label = _word(word)
            label.pad_right(13 - len(word))
            self.out.print(
                Text.assemble(f"{time.monotonic() - self.began:4.0f} s  ", label, one_line(text)), soft_wrap=True
            )

    def show(self, progress: "Progress") -> None:
        for (requirement, name), entry in progress.items():
            if not entry:
                continue
            for notice in entry.notices:
                self._say(notice, "note", notice)
            scenario, title = entry.scenario, f"{requirement}/{name}"
            waited = time.time() - entry.waiting_since
            if entry.finished:
                is_finding = scenario.outcome is Outcome.FAILED and not scenario.counts_at(self.strictness)
                word = "finding" if is_finding else str(scenario.outcome)
                word = "absent" if scenario.absent else word
                self._say(title, word, f"{title} ({scenario.seconds:.1f} s){scenario.reason and ': '}{scenario.reason}")
            elif self.waits and entry.waiting_for and waited >= 5:
                key = (title, entry.waiting_since, waited // 30)
                self._say(key, "waiting", f"{title}: {waited:.0f} s for {entry.waiting_for}")


def _waits(progress: "Progress") -> Table:
    done = sum(bool(entry and entry.finished) for entry in progress.values())
    table = Table(box=None, pad_edge=False, expand=True, caption_justify="left")
    table.caption = f"{done} of {len(progress)} scenarios done"
    for header in ("Scenario", "Waiting for"):
        table.add_column(header, ratio=1, no_wrap=True)
    table.add_column("", width=6, justify="right")
    for (_, name), entry in progress.items():
        if entry and not entry.finished:
            waited = f"{time.time() - entry.waiting_since:.0f} s" if entry.waiting_for else ""
            table.add_row(Text(name), Text(one_line(entry.waiting_for)), waited)
    return table


@contextlib.contextmanager
def watching(out: Console, strictness: Strictness = Strictness.FULL) -> Iterator[Callable[["Progress"], None]]:
    lines = _Lines(out, waits=not out.is_terminal, strictness=strictness)
    if not out.is_terminal:
        yield lines.show
        return
    with Live(console=out, transient=True, auto_refresh=False) as live:

        def show(progress: "Progress") -> None:
            lines.show(progress)
            live.update(_waits(progress), refresh=True)

        yield show


def _print_problems(out: Console, title: str, problems: list[Problem]) -> None:
    if problems:
        out.print("", Text(one_line(title), "bold"), sep="\n", soft_wrap=True)
    for line in (line for problem in problems for line in problem.lines()):
        out.print(f"  {one_line(line)}", soft_wrap=True)


def summary(out: Console, report: Report, folder: Path | None, *, status: bool = True) -> None:
    top = overview(report)
    _print_problems(out, top.plans, top.beyond_plans)
    if top.gate:
        out.print(top.gate, soft_wrap=True)
    _print_problems(out, f"{top.findings_title}:", top.findings)
    shown = {(problem.requirement, problem.remedy) for problem in (*top.beyond_plans, *top.findings)}
    remedies = [(r.id, text) for r in report.requirements for text in r.remedies if (r.id, text) not in shown]
    table = Table("Requirement", "Level", "Verdict", box=None, pad_edge=False)
    table.add_column("Reason", overflow="fold")
    for requirement in report.requirements:
        reason = Text(one_line(requirement.reason))
        table.add_row(requirement.id, one_line(requirement.level), _word(str(requirement.verdict)), reason)
        if len(requirement.products) > 1:
            table.add_row("", "", _word("tried"), Text(one_line(", ".join(map(str, requirement.products)))))
        for setback in requirement.setbacks:
            table.add_row("", "", _word("earlier"), Text(one_line(setback)))
        for finding in requirement.findings:
            table.add_row("", "", _word("finding"), Text(one_line(finding)))
    out.print("", table, "", sep="\n")
    for name, remedy in remedies:  # outside the table, which would fold a setting that is to be copied
        out.print(one_line(f"Remedy for {name}: {remedy}"), soft_wrap=True)
    ending = [f"Exit status {report.exit_code}: {MEANINGS.get(report.exit_code)}."] if status else []
    held = report.accelerator_seconds
    cost = [f"It took {report.seconds:.0f} s, and held {held:.0f} accelerator-seconds."] if held else []
    for line in (*report.caveats(), *cost, *[f"Reports are in {folder}"] * bool(folder), *ending):
        out.print(clean(line).replace("\n", " "), soft_wrap=True)
