"""Sets up the terminal for a run, and prints its verdicts."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, cast

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from aiconform.report import extensions
from aiconform.report.model import Report, Strictness
from aiconform.report.overview import Problem, overview
from aiconform.report.text import clean, one_line

if TYPE_CHECKING:
    from aiconform.config import Config
    from aiconform.runner.session import Progress

COLOURS = {"passed": "green", "failed": "bold red", "inconclusive": "yellow", "finding": "magenta", "earlier": "yellow"}
COLOURS["known"] = "red"
_DECIDING = "deciding requirement (a MUST, one named by -r, --profile or --scenario, or one tagged @deciding)"
MEANINGS = {
    0: f"every {_DECIDING} passed or does not apply",
    1: f"a {_DECIDING} failed",
    3: f"no {_DECIDING} failed, but not all of them were shown to pass",
}


def _is_interactive() -> bool:
    return sys.stdout.isatty() and os.environ.get("CI", "").lower() in ("", "0", "false")


class _ErrorIgnoringStream:
    """A stream that ignores write errors.

    Ctrl-C also kills a `tee` that the run prints to. The run must still write its reports and clean up.
    """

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
    """Return a console for stdout. It prints plain text in CI, and when stdout is not a terminal."""
    plain = not _is_interactive()
    file = cast(TextIO, _ErrorIgnoringStream(sys.stdout))
    width = 120 if plain else None
    return Console(file=file, markup=False, highlight=False, emoji=False, force_terminal=not plain, width=width)


def config_warnings(config: "Config") -> list[str]:
    """Return the warnings of each product's section of the config."""
    from aiconform.config.base import Product

    lines = []
    for name, field in type(config).model_fields.items():
        section = getattr(config, name)
        if isinstance(section, Product):
            lines += [f"in the config, {field.alias}.{warning}" for warning in section.warnings()]
    return lines


def warn_of_config(out: Console, config: "Config", earlier: Sequence[str] = ()) -> None:
    """Print the config's warnings, after those that a snapshot has from when it was saved."""
    for warning in dict.fromkeys([*earlier, *config_warnings(config)]):
        out.print(one_line(f"Warning: {warning}."), soft_wrap=True)


def _coloured(word: str) -> Text:
    """Return a status word in its colour."""
    return Text(word, COLOURS.get(word, "dim"))


@contextlib.contextmanager
def watching(out: Console, strictness: Strictness = Strictness.FULL) -> Iterator[Callable[["Progress"], None]]:
    """Provide a function that displays the run's progress each time it is called."""
    from aiconform.cli.progress import ProgressDisplay

    display = ProgressDisplay(out, strictness, _coloured)
    if not out.is_terminal:
        yield display.print_lines
        return
    with Live(console=out, transient=True, auto_refresh=False) as live:

        def show(progress: "Progress") -> None:
            display.print_results(progress)
            live.update(display.table(progress), refresh=True)

        yield show


def _print_problems(out: Console, title: str, problems: list[Problem]) -> None:
    if problems:
        out.print("", Text(one_line(title), "bold"), sep="\n", soft_wrap=True)
    for line in (line for problem in problems for line in problem.lines()):
        out.print(f"  {one_line(line)}", soft_wrap=True)


def _meaning(report: Report) -> str | None:
    """Return what the exit status means. With known failures, 0 does not say that everything passed."""
    if not (excused := ", ".join(report.excused())):
        return MEANINGS.get(report.exit_code)
    known = f"the failures of {excused} are known failures, which do not count"
    if report.exit_code:
        return f"{known}. Apart from those, {MEANINGS.get(report.exit_code)}"
    return f"{known}, and no other {_DECIDING} failed"


def summary(
    out: Console, report: Report, folder: Path | None, *, status: bool = True, next_steps: Sequence[str] = ()
) -> None:
    """Print the overview, the verdicts, the remedies, the caveats, `next_steps` and, with `status`, the exit status."""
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
        table.add_row(requirement.id, one_line(requirement.shown_level), _coloured(str(requirement.verdict)), reason)
        for line in requirement.failures_beside_known(report.strictness):
            table.add_row("", "", _coloured("failed"), Text(one_line(line)))
        for line in requirement.known_failures:
            table.add_row("", "", _coloured("known"), Text(one_line(line)))
        if len(requirement.products) > 1:
            table.add_row("", "", _coloured("tried"), Text(one_line(", ".join(map(str, requirement.products)))))
        for setback in requirement.setbacks:
            table.add_row("", "", _coloured("earlier"), Text(one_line(setback)))
        for finding in requirement.findings:
            table.add_row("", "", _coloured("finding"), Text(one_line(finding)))
    out.print("", table, "", sep="\n")
    for name, remedy in remedies:  # not in the table, which would wrap a setting that the user needs to copy
        out.print(one_line(f"Remedy for {name}: {remedy}"), soft_wrap=True)
    lines = [*([f"Label: {report.label}"] if report.label else []), *report.caveats(), *extensions.lines(report)]
    if report.accelerator_seconds:
        runs = f"The {len(report.runs)} runs together" if report.runs else "The run"
        lines.append(
            f"{runs} took {report.seconds:.0f} s, and reserved {report.accelerator_seconds:.0f} accelerator-seconds."
        )
    if next_steps:
        lines += ["", *next_steps, ""]
    if folder:
        lines.append(f"Reports are in {folder}")
    if status:
        lines.append(f"Exit status {report.exit_code}: {_meaning(report)}.")
    for line in lines:
        out.print(clean(line).replace("\n", " "), soft_wrap=True)
