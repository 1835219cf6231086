"""`aiconform report` and `aiconform diff`. They need no cluster."""

import secrets
from pathlib import Path
from typing import Annotated

import typer

from aiconform.errors import UsageError
from aiconform.report.text import one_line


def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Runs of one cluster.")],
    chosen: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="DIR", help="Default: DIR; for several, a new one in reports/."),
    ] = None,
    summary: Annotated[Path | None, typer.Option(metavar="FILE", help="Append a Markdown summary to this.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Exit as a run with these verdicts does.")] = False,
) -> None:
    """Rebuild every format from report.json. Several runs of one cluster are merged."""
    from aiconform.cli import output, terminal
    from aiconform.report import folder as report_folder
    from aiconform.report.summary import markdown
    from aiconform.runner.merge import merge

    reports = list(map(report_folder.read, folders))
    merged = merge(reports) if len(reports) > 1 else reports[0]
    source = folders[0] / "report.json" if folders[0].is_dir() else folders[0]
    if len(folders) == 1:  # its report.json stays as it is, with any key that a later release added
        if not chosen and source.name != "report.json":
            raise UsageError(f"give -o: the folder of {source} may be another report's")
        if ((folder := chosen or source.parent) / "report.json").resolve() != source.resolve():
            data = source.read_bytes()
            (output.prepare(folder, secrets.token_hex(4)) / "report.json").write_bytes(data)
        report_folder.rebuild(merged, folder)
    else:
        report_folder.write(merged, folder := output.prepare(chosen, secrets.token_hex(4)))
        if not chosen:
            output.point_latest_at(folder)
    if summary:
        with summary.open("a", encoding="utf-8") as stream:
            stream.write(markdown(merged) + "\n")
    terminal.summary(terminal.console(), merged, folder, status=check)
    raise typer.Exit(merged.exit_code if check else 0)


def diff(
    before: Annotated[Path, typer.Argument(metavar="A", help="The earlier report's folder.")],
    after: Annotated[Path, typer.Argument(metavar="B", help="The later one.")],
) -> None:
    """Show what changed between two reports. Exits with 1 on a regression."""
    from aiconform.report import folder
    from aiconform.report.diff import changes

    found = list(changes(folder.read(before), folder.read(after)))
    width = max(len(change.subject) for change in found)
    for change in found:
        typer.echo(f"{change.subject:<{width}}  {'REGRESSION ' * change.is_regression}{one_line(change.text)}")
    regressions = [change.subject for change in found if change.is_regression]
    typer.echo(f"Regressed: {', '.join(regressions)}" if regressions else "No regression.")
    raise typer.Exit(1 if regressions else 0)
