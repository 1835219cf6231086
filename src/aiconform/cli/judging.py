"""Judges a cluster from this process: runs the scenarios, writes the reports, and sweeps."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from aiconform.cli import output, terminal
from aiconform.errors import Inconclusive
from aiconform.incluster import store
from aiconform.report import folder as report_folder
from aiconform.report import model
from aiconform.report.text import one_line
from aiconform.runner import session, sweep
from aiconform.runner.context import Run
from aiconform.runner.selection import Request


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


def judge(
    run: Run,
    request: Request,
    chosen_folder: Path | None,
    jobs: int,
    *,
    as_job: bool = False,
    tell: Callable[[session.Progress], None] | None = None,
) -> int:
    cluster = run.connect()
    target = model.Cluster(context=cluster.context, server=cluster.server, version=cluster.version())
    with contextlib.suppress(Inconclusive):  # only merging needs it
        target.uid = cluster.get("/api/v1/namespaces/kube-system")["metadata"]["uid"]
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

                def watch(progress: session.Progress) -> None:
                    for listener in filter(None, (show, tell)):
                        listener(progress)

                report = session.execute(run, target, checklist, selected, jobs, watch, stop)
            report_folder.write(report, folder)
            if as_job:  # before the sweep, which a pod that is being stopped may not see the end of
                with contextlib.suppress(Inconclusive):
                    store.put(cluster, str(run.config.namespace), run.id, folder)
            if not chosen_folder:
                output.point_latest_at(folder)
        finally:
            try:
                with out.status("Removing the run's objects"):
                    sweep.sweep_run(cluster, run.id, run.config.timeouts.sweep, run.config)
            except Inconclusive as error:
                out.print(
                    one_line(f"Could not clean up: {error}. Try `aiconform cleanup --run {run.id}`."), soft_wrap=True
                )
    terminal.summary(out, report, None if as_job else folder)
    if as_job and not store.get(cluster, str(run.config.namespace), run.id):  # the sweep may have freed a quota
        store.put(cluster, str(run.config.namespace), run.id, folder)
    return report.exit_code
