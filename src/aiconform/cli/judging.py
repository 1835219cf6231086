"""Judges a cluster from this process: runs the scenarios, writes the reports, and sweeps."""

import contextlib
from collections.abc import Callable
from pathlib import Path

from rich.console import Console

from aiconform.cli import output, terminal
from aiconform.errors import Inconclusive, UsageError
from aiconform.incluster import store
from aiconform.kube.client import Cluster
from aiconform.report import model
from aiconform.report.text import one_line
from aiconform.runner import cleanup, session, verdicts
from aiconform.runner.context import Run
from aiconform.runner.selection import Request
from aiconform.runner.signals import Stop, in_background

STOP_SECONDS = 26  # from a signal to giving up on the sweep, since CI systems commonly kill after 30
STORE_SECONDS = 12


def _point_out_others(out: Console, cluster: Cluster, run: Run) -> None:
    for other, titles in cleanup.of_other_runs(cluster, run.config, run.id).items():
        more = f" and {len(titles) - 3} more" * (len(titles) > 3)
        advice = f"If that run has ended, `aiconform cleanup --run {other}` removes what it left"
        out.print(one_line(f"Run {other} has {', '.join(titles[:3])}{more} here. {advice}."), soft_wrap=True)


def _sweep(out: Console, run: Run, stop: Stop) -> None:
    def work() -> None:
        cluster = run.connect()  # with its whole retry_seconds, whatever became of earlier requests
        try:
            run.undo(cluster)
        finally:
            # A create that was under way when its worker was killed can land after the first look.
            for _ in range(2 if stop else 1):
                cleanup.clean_up_run(cluster, run.id, run.config.timeouts.sweep, run.config)

    try:
        with out.status("Removing the run's objects"):
            stop.bounded(work, STOP_SECONDS)
    except (Inconclusive, UsageError) as error:
        out.print(one_line(f"Could not clean up: {error}. Try `aiconform cleanup --run {run.id}`."), soft_wrap=True)


def judge(
    run: Run,
    request: Request,
    chosen_folder: Path | None,
    jobs: int,
    stop: Stop,
    *,
    as_job: bool = False,
    tell: Callable[[session.Progress], None] | None = None,
) -> int:
    cluster, namespace = run.connect(), str(run.config.namespace)
    target = model.Cluster(context=cluster.context, server=cluster.server, version=stop.bounded(cluster.version, 5))
    with contextlib.suppress(Inconclusive):  # only merging needs it
        target.uid = stop.bounded(lambda: cluster.get("/api/v1/namespaces/kube-system"), 1)["metadata"]["uid"]
    checklist = request.checklist_for(target.version)
    selected = request.select(checklist)
    folder = output.prepare(chosen_folder, run.id)
    out = terminal.console()
    about = (
        f"Run {run.id}: context {target.context} ({target.server}), Kubernetes {target.version}, checklist {checklist}"
    )
    out.print(one_line(about), soft_wrap=True)
    terminal.warn_of_config(out, run.config)
    others = in_background(lambda: _point_out_others(out, cluster, run))

    def keep(report: model.Report) -> Path:
        written = output.write(report, folder)
        if as_job:  # before the sweep, which a pod that is being stopped may not see the end of
            with contextlib.suppress(Inconclusive):
                stop.bounded(lambda: store.put(cluster, namespace, run.id, written), STORE_SECONDS)
        if not chosen_folder and written == folder:
            output.point_latest_at(folder)
        return written

    try:
        with terminal.watching(out, run.strictness) as show:

            def watch(progress: session.Progress) -> None:
                for listener in filter(None, (show, tell)):
                    listener(progress)

            report = session.execute(run, target, checklist, selected, jobs, watch, stop, request.scenarios)
        written = keep(report)
    finally:
        _sweep(out, run, stop)
    with contextlib.suppress(TimeoutError):
        others.exception(1)
    if stop and not report.interrupted:
        status = verdicts.exit_code(report.requirements, interrupted=True)
        written = keep(report := report.model_copy(update={"interrupted": True, "exit_code": status}))
    terminal.summary(out, report, None if as_job else written)
    # The sweep may have freed a quota.
    if as_job and not stop.bounded(lambda: store.get(cluster, namespace, run.id), STOP_SECONDS + 2):
        stop.bounded(lambda: store.put(cluster, namespace, run.id, written), STOP_SECONDS + 2)
    if written != folder:
        raise UsageError(f"could not write the reports to {folder}, so they are in {written}")
    return report.exit_code
