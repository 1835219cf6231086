"""The `aiconform` command. Each subcommand imports its modules only when it runs, so that `--help` is fast."""

import io
import signal
import sys
import traceback
from typing import Annotated

import typer

from aiconform.cli import cleanup, doctor, history, incluster, init, lab, listing, reference, reports, run, submission
from aiconform.cli.repeats import CommandThatWarnsOfRepeats
from aiconform.errors import Inconclusive, UsageError
from aiconform.report.text import clean

app = typer.Typer(
    help="Test whether a live Kubernetes cluster meets each CNCF AI Conformance requirement.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("init")(init.command)
app.command("doctor")(doctor.command)
app.command("run")(run.command)
app.command("report")(reports.report)
app.command("diff")(reports.diff)
app.command("history")(history.command)
app.command("submit")(submission.submit)
app.command("validate")(submission.validate)
app.command("list")(listing.command)
app.command("cleanup")(cleanup.command)
app.command("setup")(incluster.setup)
app.command("download")(incluster.download)
app.command("images")(reference.images)
app.command("schema")(reference.schema)
app.add_typer(lab.app, name="lab", no_args_is_help=True)
for _command in (*app.registered_commands, *lab.app.registered_commands):
    _command.cls = CommandThatWarnsOfRepeats


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"aiconform {version('aiconform')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print aiconform's version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command line. Any error exits with 2, and an expected one is printed without a traceback."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # SIGTERM then cleans up, as Ctrl-C does
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may not encode a cluster's text
    try:
        app()
    except (UsageError, Inconclusive, OSError) as error:
        print(f"aiconform: {clean(str(error))}", file=sys.stderr)
        sys.exit(2)
    except Exception:  # Python's own status, 1, would read as a failed requirement or a regression
        traceback.print_exc()
        sys.exit(2)
