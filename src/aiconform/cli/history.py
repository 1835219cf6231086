"""`aiconform history`. It needs no cluster."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from aiconform.errors import UsageError
from aiconform.report.text import clean, one_line

LISTED = 10  # failures in the summary


@contextlib.contextmanager
def _writing(output: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write the page to {output}: {error.strerror}") from error


def _checked(output: Path) -> Path:
    """Return the real path of the page, or raise UsageError if writing it could destroy a file of a report."""
    target = Path(os.path.realpath(output))
    if target.exists() and not target.is_file():
        raise UsageError(f"cannot write the page to {output}: it is not a regular file. Name one, such as history.html")
    if target.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"cannot write the page to {target}: its name must end in .html")
    if target.name.lower() == "report.html" and target.with_name("report.json").exists():
        raise UsageError(f"cannot write the page to {output}: that is a report's own page. Choose another name")
    return target


def command(
    folders: Annotated[
        list[Path],
        typer.Argument(metavar="DIR...", help="Report folders, folders with reports below them, or report.json files."),
    ],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE.html", help="The page to write.")],
) -> None:
    """Write one offline page of many runs: what fails on each flavour, since when, and what is flaky or slower."""
    from aiconform.report.history import loading, page
    from aiconform.report.history.fleet import Fleet

    problems: list[str] = []

    def complain(problem: str) -> None:
        problems.append(clean(one_line(problem), 1000))
        typer.echo(f"aiconform: left out: {problems[-1]}", err=True)

    for folder in folders:
        if not folder.exists():
            raise UsageError(f"{folder} does not exist")
    with _writing(output):
        target = _checked(output)
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".history-{secrets.token_hex(4)}.tmp")
        draft.touch()
    try:
        runs = loading.load(folders, complain)
        if not runs:
            raise UsageError("found no report that could be read, so no page was written")
        fleet = Fleet(runs, problems, datetime.now(UTC))
        with _writing(output):
            with draft.open("w", encoding="utf-8") as stream:
                stream.writelines(page.render(fleet, target.parent))
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)

    lines = [f"{fleet.scope}: {fleet.headline}"]
    for cell, failure in fleet.failing[:LISTED]:
        known = " (known)" if fleet.is_known(failure) else ""
        lines.append(f"  {cell.flavour.name}: {cell.requirement} since {failure.failed[0].run.started:%Y-%m-%d}{known}")
    if len(fleet.failing) > LISTED:
        lines.append(f"  and {len(fleet.failing) - LISTED:,} more")
    lines += fleet.caveats()
    lines.append(f"Flaky scenarios: {len(fleet.flaky)}. Slower: {len(fleet.slower)}. Left out: {len(problems)}.")
    typer.echo("\n".join([*lines, clean(f"Wrote {output}")]))
