"""Tests a cluster from this process: runs the scenarios, writes the reports, and cleans up."""

import contextlib
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path

from rich.console import Console

from aiconform.cli import next_steps, output, run_options, terminal
from aiconform.cli.rerun import Rerun
from aiconform.cli.run_options import RunOptions
from aiconform.errors import Inconclusive, UsageError
from aiconform.incluster import store
from aiconform.kube.client import Cluster
from aiconform.report import model
from aiconform.report.text import one_line
from aiconform.runner import cleanup, kept, known_failures, leftovers, session
from aiconform.runner.context import Run
from aiconform.runner.selection import Request
from aiconform.runner.signals import Stop, in_background

STOP_SECONDS = 26  # how long cleanup may take after a signal; CI systems commonly kill the process after 30 s
STORE_SECONDS = 12  # how long storing the report in the cluster may take after a signal


def _mention_other_runs(out: Console, cluster: Cluster, run: Run) -> None:
    """Print the objects that other runs have in the cluster, and how to delete them."""
    for other, titles in leftovers.of_other_runs(cluster, run.config, run.id).items():
        listed = ", ".join(titles[:3])
        if len(titles) > 3:
            listed += f" and {len(titles) - 3} more"
        advice = f"If that run has ended, delete them with `aiconform cleanup --run {other}`"
        out.print(one_line(f"Another run, {other}, has objects in this cluster: {listed}. {advice}."), soft_wrap=True)


def _clean_up(out: Console, run: Run, stop: Stop) -> None:
    """Delete the run's objects, except those that --keep leaves. If that fails, print how to do it later."""

    staying = kept.in_cluster(run)
    namespaces = [scenario.namespace for scenario in staying]
    paths = {path for scenario in staying for path in (*scenario.own, *scenario.shared)}

    def work() -> None:
        cluster = run.connect()  # a new client, so that earlier outages have not used up its retry timeout
        try:
            run.undo(cluster)
        finally:
            # After a signal, clean up twice: a create request of a killed worker can finish after the first pass.
            for _ in range(2 if stop else 1):
                if staying:
                    cleanup.clean_up_around(cluster, run.config, run.id, namespaces, paths)
                else:
                    cleanup.clean_up_run(cluster, run.id, run.config.timeouts.sweep, run.config)

    try:
        with out.status("Removing the run's objects"):
            stop.bounded(work, STOP_SECONDS)
    except (Inconclusive, UsageError) as error:
        out.print(
            one_line(f"Could not clean up: {error}. Try `aiconform cleanup --run {run.id}`."),
            soft_wrap=True,
        )


def identify(cluster: Cluster, stop: Stop) -> model.Cluster:
    """Return what a report says of the cluster."""
    target = model.Cluster(context=cluster.context, server=cluster.server, version=stop.bounded(cluster.version, 5))
    with contextlib.suppress(Inconclusive):  # the uid is needed only to merge reports
        target.uid = stop.bounded(lambda: cluster.get("/api/v1/namespaces/kube-system"), 1)["metadata"]["uid"]
    return target


def judge(
    run: Run,
    request: Request,
    chosen_folder: Path | None,
    jobs: int,
    stop: Stop,
    *,
    as_job: bool = False,
    tell: Callable[[session.Progress], None] | None = None,
    options: RunOptions | None = None,
    rerun: Rerun | None = None,
    started_lab: bool = False,
    label: str = "",
    known: Sequence[model.KnownFailure] = (),
) -> int:
    """Run the selected scenarios, write and print the report, clean up, and return the exit status.

    `as_job` also stores the report in the cluster. `tell` is called with each progress update. `options` are saved
    with the report. With `rerun`, the report also has the earlier results. `known` has the known failures.
    """
    cluster = run.connect()
    namespace = str(run.config.namespace)
    target = identify(cluster, stop)
    options = options and options.pinned_to(cluster.context)
    checklist = request.checklist_for(target.version)
    selected = request.select(checklist)
    if rerun:
        rerun.require_mergeable(run.id, target, version("aiconform"))
        stop.bounded(lambda: rerun.remove_leftovers(cluster, run.config))
    folder = output.prepare(chosen_folder, run.id)
    out = terminal.console()
    about = (
        f"Run {run.id}: context {target.context} ({target.server}), Kubernetes {target.version}, checklist {checklist}"
    )
    out.print(one_line(f"{about}, label {label}" if label else about), soft_wrap=True)
    terminal.warn_of_config(out, run.config)
    others = in_background(lambda: _mention_other_runs(out, cluster, run))

    def save(own: model.Report) -> tuple[model.Report, Path]:
        """Work out the exit status, and write the report."""
        own = known_failures.applied(own.model_copy(update={"label": label}), known)
        report = rerun.merged_with(own, folder) if rerun else own
        written = output.write(report, folder)
        if options:
            run_options.save(options, written, report.run_id)
        if as_job:  # store it before cleanup, because a terminating pod may be killed before cleanup ends
            with contextlib.suppress(Inconclusive):
                stop.bounded(lambda: store.put(cluster, namespace, run.id, written), STORE_SECONDS)
        if not chosen_folder and written == folder:
            output.point_latest_at(folder)
        return report, written

    try:
        with terminal.watching(out, run.strictness) as show:

            def watch(progress: session.Progress) -> None:
                for listener in filter(None, (show, tell)):
                    listener(progress)

            own = session.execute(run, target, checklist, selected, jobs, watch, stop, request.scenarios)
        report, written = save(own)
    finally:
        _clean_up(out, run, stop)
    with contextlib.suppress(TimeoutError):
        others.exception(1)
    if stop and not own.interrupted:
        report, written = save(own.model_copy(update={"interrupted": True}))
    steps = list(next_steps.about_kept_objects(run, options or RunOptions())) if run.keep else []
    if options:
        steps += next_steps.about_running_again(
            report, written, is_cluster_gone=started_lab and not kept.in_cluster(run)
        )
    terminal.summary(out, report, None if as_job else written, next_steps=steps)
    # If the report could not be stored, try again: cleanup may have freed the quota that prevented it.
    if as_job and not stop.bounded(lambda: store.get(cluster, namespace, run.id), STOP_SECONDS + 2):
        stop.bounded(lambda: store.put(cluster, namespace, run.id, written), STOP_SECONDS + 2)
    if written != folder:
        raise UsageError(f"could not write the reports to {folder}, so they are in {written}")
    return report.exit_code
