"""`aiconform run`."""

import contextlib
import signal
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aiconform.cli import lab as lab_command
from aiconform.cli import options
from aiconform.errors import Inconclusive, UsageError
from aiconform.lab.layout import MANIFESTS, Lab

if TYPE_CHECKING:
    from aiconform.config import Config
    from aiconform.runner.context import Run
    from aiconform.runner.selection import Request

Ids = list[str] | None


@contextlib.contextmanager
def _borrowed(lab: Lab) -> Iterator[None]:
    from aiconform.lab import lifecycle

    started = lifecycle.up(lab, lab_command.say)
    try:
        yield
    finally:
        if started:
            lifecycle.down(lab)


@contextlib.contextmanager
def _stop_on_signal() -> Iterator[threading.Event]:
    """The first signal ends the scenarios, and leaves time to report and sweep. A second one ends the command."""
    stop = threading.Event()

    def handle(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    wanted = [
        n
        for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if n != signal.SIGHUP or signal.getsignal(n) != signal.SIG_IGN
    ]
    before = {number: signal.signal(number, handle) for number in wanted}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _judge(run: "Run", request: "Request", chosen_folder: Path | None, jobs: int) -> int:
    from aiconform.cli import output, terminal
    from aiconform.report import folder as report_folder
    from aiconform.report import model
    from aiconform.report.text import one_line
    from aiconform.runner import session, sweep

    cluster = run.connect()
    target = model.Cluster(context=cluster.context, server=cluster.server, version=cluster.version())
    checklist = request.checklist_for(target.version)
    selected = request.select(checklist)
    folder = output.prepare(chosen_folder, run.id)
    out = terminal.console()
    about = (
        f"Run {run.id}: context {target.context} ({target.server}), Kubernetes {target.version}, checklist {checklist}"
    )
    out.print(one_line(about), soft_wrap=True)
    with _stop_on_signal() as stop:
        try:
            with terminal.watching(out) as show:
                report = session.execute(run, target, checklist, selected, jobs, show, stop)
            report_folder.write(report, folder)
            if not chosen_folder:
                output.point_latest_at(folder)
        finally:
            try:
                with out.status("Removing the run's objects"):
                    sweep.sweep_run(cluster, run.id, run.config.timeouts.sweep)
            except Inconclusive as error:
                out.print(
                    one_line(f"Could not clean up: {error}. Try `aiconform cleanup --run {run.id}`."), soft_wrap=True
                )
    terminal.summary(out, report, folder)
    return report.exit_code


def command(
    requirement: Annotated[
        Ids, typer.Option("-r", "--requirement", metavar="ID", help="Run this id; repeatable.")
    ] = None,
    skip: Annotated[Ids, typer.Option(metavar="ID", help="Leave this id out; repeatable.")] = None,
    checklist: Annotated[str | None, typer.Option(metavar="1.37", help="Default: the server's minor version.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Run every known id, on the checklist or not.")] = False,
    profile: Annotated[str | None, typer.Option(metavar="NAME", help="Run one category, such as kubeflow.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Let advisory scenarios change verdicts.")] = False,
    folder: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="DIR", help="Default: a new folder in reports/.")
    ] = None,
    jobs: Annotated[int, typer.Option("-j", "--jobs", metavar="N", min=1, help="Scenarios at a time.")] = 6,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", envvar="AICONFORM_CONFIG", help="A YAML config.")
    ] = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    use_lab: Annotated[bool, typer.Option("--lab", help="Use the running lab, or start one for this run.")] = False,
    in_cluster: Annotated[bool, typer.Option("--in-cluster", help="Reserved: not available yet.")] = False,
) -> None:
    """Judge a cluster, and write JUnit and evidence for each requirement."""
    from aiconform import config_file
    from aiconform.runner.context import Run
    from aiconform.runner.selection import Request

    if in_cluster:
        raise UsageError("--in-cluster is not available in this release; run from outside, with a kubeconfig")
    if use_lab and (kubeconfig or context):
        raise UsageError("--lab brings its own kubeconfig; leave out --kubeconfig and --context")
    lab = lab_command.this_lab() if use_lab else None
    read = config_file.reader(config)

    def configure(defaults: Path | None) -> "tuple[Config, Request]":
        settings = read(defaults)
        return settings, Request(requirement or [], skip or [], checklist, everything, profile, settings.not_applicable)

    # Checked before a lab is started for nothing, and again with the config that the lab then has.
    settings, request = configure(MANIFESTS / "aiconform.yaml" if lab else None)
    with (
        tempfile.TemporaryDirectory(prefix="aiconform-") as scratch,
        _borrowed(lab) if lab else contextlib.nullcontext(),
    ):
        if lab:
            settings, request = configure(lab.config)
        run = Run.begin(Path(scratch), settings, lab.kubeconfig if lab else kubeconfig, context, strict)
        raise typer.Exit(_judge(run, request, folder, jobs))
