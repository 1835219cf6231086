"""`aiconform setup`, `aiconform download`, and the part of `run --in-cluster` that runs on the user's machine."""

import secrets
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aiconform.cli import options, target
from aiconform.errors import UsageError
from aiconform.report.text import clean, one_line

if TYPE_CHECKING:
    from aiconform.cli.rerun import Rerun
    from aiconform.cli.run_options import RunOptions
    from aiconform.config import Config
    from aiconform.incluster.job import Job
    from aiconform.kube.client import Cluster
    from aiconform.report.model import KnownFailure

GOES_ON = "The run continues in the cluster: `make report` reattaches to it, and `make cleanup` stops it"


def setup(
    config: options.Config = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the objects as YAML; create nothing.")] = False,
) -> None:
    """Create the namespace and RBAC permissions for in-cluster runs. Repeat it after installing a product."""
    from aiconform import yaml_output
    from aiconform.config import loader
    from aiconform.incluster import setup

    settings = loader.load(config)
    cluster = target.connect(kubeconfig, context, settings)
    if dry_run:
        objects = setup.wanted(cluster, settings)
        for secret in (obj for obj in objects if obj["kind"] == "Secret"):
            typer.echo(f"# Not shown: the pull secret {secret['metadata']['namespace']}/{secret['metadata']['name']}")
        typer.echo(yaml_output.dump(*[obj for obj in objects if obj["kind"] != "Secret"], sort_keys=False), nl=False)
        return
    objects, problem = setup.install(cluster, settings)
    for obj in objects:
        where = f" in namespace {obj['metadata']['namespace']}" if "namespace" in obj["metadata"] else ""
        typer.echo(f"Applied {obj['kind']} {obj['metadata']['name']}{where}")
    done = f"Context {cluster.context} is set up for `make run IN_CLUSTER=1`"
    if problem:
        typer.echo(one_line(f"{done}, except for the Kubeflow tests: {problem}. {problem.remedy}"), err=True)
    else:
        typer.echo(one_line(f"{done}."))


def _move_earlier_report(folder: Path | None, run_id: str) -> None:
    """Move any earlier report out of the folder before the run starts.

    CI uploads the folder even if this run leaves no report, and must not find an earlier pass there.
    """
    from aiconform.cli import output

    if folder:
        output.prepare(folder, run_id)


def _follow_and_download(
    job: "Job", chosen_folder: Path | None, options: "RunOptions", rerun: "Rerun | None" = None
) -> int:
    """Follow a Job's log to its end, download its report, and return the run's exit status."""
    from aiconform.cli import next_steps, output, run_options, terminal
    from aiconform.incluster import store
    from aiconform.kube.client import ApiError
    from aiconform.report import folder as report_folder
    from aiconform.report import parsing

    try:
        job.await_start()
        ending = job.follow(lambda line: typer.echo(clean(line)))
        archive = store.get(job.cluster, job.namespace, job.id)
    except KeyboardInterrupt:
        typer.echo(f"\n{GOES_ON}.", err=True)
        return 3
    except ApiError as error:
        raise UsageError(f"{error}. {GOES_ON}") from error
    if not archive:
        raise UsageError(f"run {job.id} {ending}, and left no report. Run `aiconform cleanup` to delete its objects")
    try:
        report = parsing.parse(store.report_json(archive), "report.json")
    except UsageError as error:
        raise UsageError(
            f"cannot parse the report of run {job.id}. Check that the Job's image has this version of aiconform. "
            f"Its {error}"
        ) from error
    folder = output.prepare(chosen_folder, job.id)
    if rerun:
        report = rerun.merged_with(report, folder)
        report_folder.write(report, folder)
    else:
        archive.extractall(folder)  # zipfile never extracts to a path outside the folder
    options = options.pinned_to(job.cluster.context)
    run_options.save(options, folder, report.run_id)
    if not chosen_folder:
        output.point_latest_at(folder)
    if options.keep and (arguments := options.cluster_arguments()):  # the Job does not know how you reach the cluster
        typer.echo(clean(f"Add these options to any command that the Job printed: {shlex.join(arguments)}"))
    steps = list(next_steps.about_running_again(report, folder))
    if rerun:
        typer.echo("\nMerged with the earlier results:")
        terminal.summary(terminal.console(), report, folder, next_steps=steps)
    else:
        typer.echo(clean("\n".join([*steps, f"Reports are in {folder}"])))
    return report.exit_code


def launch(
    cluster: "Cluster",
    settings: "Config",
    arguments: Sequence[str],
    folder: Path | None,
    options: "RunOptions | None" = None,
    rerun: "Rerun | None" = None,
    known: "Sequence[KnownFailure]" = (),
) -> int:
    """Start a run as a Job, wait for it, download its report, and return its exit status.

    `options` are saved with the report. With `rerun`, the report also has the earlier results. The Job applies
    the `known` failures itself, so that its own status and the report that it stores agree with this one.
    """
    from aiconform.cli import judging
    from aiconform.cli.run_options import RunOptions
    from aiconform.incluster.job import Job
    from aiconform.runner.signals import Stop

    job = Job(cluster, settings, secrets.token_hex(4), known)
    if rerun:  # the version of aiconform in the image is known only afterwards
        rerun.require_mergeable(job.id, judging.identify(cluster, Stop()), rerun.report.suite_version)
        rerun.remove_leftovers(cluster, job.config)
    _move_earlier_report(folder, job.id)
    job.start(arguments)
    started = f"Started Job {job.name} in namespace {job.namespace} of context {cluster.context}."
    typer.echo(one_line(f"{started} It keeps running if you disconnect; `make report` downloads its report."))
    return _follow_and_download(job, folder, options or RunOptions(in_cluster=True), rerun)


def download(
    run: Annotated[str | None, typer.Option(metavar="ID", help="The run's id. Default: the newest run.")] = None,
    folder: options.Output = None,
    config: options.Config = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Download the report of an in-cluster run. Waits for the run to end, and exits with its exit status."""
    from aiconform.cli.run_options import RunOptions
    from aiconform.config import loader
    from aiconform.incluster import setup
    from aiconform.incluster.job import Job

    settings = loader.load(config)
    jobs = Job.every(target.connect(kubeconfig, context, settings), settings)
    chosen = [job for job in jobs if run in (None, job.id)]
    if not chosen:
        namespace = setup.for_job(settings).namespace
        if jobs:
            known = ", ".join(job.id for job in jobs)
            raise UsageError(f"there is no run {run} in namespace {namespace}. The runs there are: {known}")
        raise UsageError(f"there is no run in namespace {namespace}; start one with `make run IN_CLUSTER=1`")
    _move_earlier_report(folder, chosen[-1].id)
    image = chosen[-1].image()
    given = RunOptions(config=config or [], kubeconfig=kubeconfig, context=context, in_cluster=True, image=image)
    raise typer.Exit(_follow_and_download(chosen[-1], folder, given))
