"""`aiconform report` and `aiconform diff`. They need no cluster."""

import secrets
from pathlib import Path
from typing import Annotated

import typer

from aiconform.errors import UsageError
from aiconform.report.text import one_line


def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Report folders, all from the same cluster.")],
    chosen: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            metavar="DIR",
            help="Where to write. Default: the report's own folder or, when merging, a new one in reports/.",
        ),
    ] = None,
    summary: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Append a Markdown summary to this file.")
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with the status that `aiconform run` gives for these verdicts.")
    ] = False,
) -> None:
    """Rebuild a report's files, or merge several runs of one cluster. The files are made from report.json."""
    from aiconform.cli import output, terminal
    from aiconform.report import folder as report_folder
    from aiconform.report import parsing
    from aiconform.report.summary import markdown
    from aiconform.runner.merge import merge

    if len(folders) == 1:  # copy report.json unchanged, to keep any key that a newer release added
        source = report_folder.json_path(folders[0])
        data = report_folder.content_of(source)  # only once, since it may be a pipe
        merged = parsing.parse(data, source)
        if not chosen and source.name != "report.json":
            raise UsageError(
                f"{source} is not named report.json, so its folder may hold another report. Choose a folder with -o"
            )
        folder = chosen or source.parent
        if (folder / "report.json").resolve() != source.resolve():
            (output.prepare(folder, secrets.token_hex(4)) / "report.json").write_bytes(data)
        report_folder.rebuild(merged, folder)
    else:
        merged = merge(list(map(report_folder.read, folders)))
        if len(merged.model_dump_json(indent=2).encode()) >= parsing.MAX_BYTES:
            raise UsageError(
                f"the merged report would be larger than {parsing.MAX_BYTES // 10**6} MB, "
                "which aiconform cannot read. Merge fewer runs"
            )
        folder = output.prepare(chosen, secrets.token_hex(4))
        report_folder.write(merged, folder)
        if not chosen:
            output.point_latest_at(folder)
    if summary:
        with summary.open("a", encoding="utf-8") as stream:
            stream.write(markdown(merged) + "\n")
    terminal.summary(terminal.console(), merged, folder, status=check)
    raise typer.Exit(merged.exit_code if check else 0)


def diff(
    before: Annotated[Path, typer.Argument(metavar="A", help="The earlier report's folder.")],
    after: Annotated[Path, typer.Argument(metavar="B", help="The later report's folder.")],
) -> None:
    """Show what changed between two reports. Exits with 1 on a regression."""
    from aiconform.report import folder
    from aiconform.report.diff import changes

    found = list(changes(folder.read(before), folder.read(after)))
    width = max(len(change.subject) for change in found)
    for change in found:
        label = "REGRESSION " if change.is_regression else ""
        typer.echo(f"{change.subject:<{width}}  {label}{one_line(change.text)}")
    regressions = [change.subject for change in found if change.is_regression]
    typer.echo(f"Regressed: {', '.join(regressions)}" if regressions else "No regression.")
    raise typer.Exit(1 if regressions else 0)
