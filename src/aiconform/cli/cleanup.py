"""`aiconform cleanup`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aiconform.cli import options, target
from aiconform.errors import UsageError
from aiconform.report.text import one_line

if TYPE_CHECKING:
    from aiconform.config import Config
    from aiconform.kube.client import Cluster


def _settings(given: Path | None, everything: bool) -> "Config":
    from aiconform.config import loader

    try:
        return loader.load(given or (Path(name) if (name := os.environ.get("AICONFORM_CONFIG")) else None))
    except UsageError as error:
        if given or everything:  # without its namespace, --all would mean every setup
            raise
        typer.echo(one_line(f"Going on without the {error}"), err=True)  # nothing should keep a run's objects alive
        return loader.load(None)


def _stop_jobs(cluster: "Cluster", settings: "Config", run: str | None, dry_run: bool) -> tuple[list[str], bool]:
    """Returns the namespaces that Jobs run scenarios in, and whether any Job was going."""
    from aiconform.incluster import setup
    from aiconform.incluster.job import Job
    from aiconform.kube.client import ApiError

    try:
        workplaces = setup.workplaces(cluster, settings.namespace)
        configs = [settings.model_copy(update={"namespace": name}) for name in set(workplaces.values())]
        going = [job for one in configs for job in Job.every(cluster, one) if run in (None, job.id) and job.is_going()]
    except ApiError as error:
        if error.status != 403:  # whoever may not see a setup has made none
            raise
        return [], False
    for job in going:
        typer.echo(f"{'Would stop' if dry_run else 'Stopping'} Job {job.name}")
        if not dry_run:
            job.stop()
    return list(workplaces), bool(going)


def command(
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="For runs in a namespace that it names.")] = None,
    run: Annotated[str | None, typer.Option(metavar="ID", help="Only what this run made.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Also what `setup` made, and stored reports.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List it, and remove nothing.")] = False,
) -> None:
    """Remove what runs have left in the cluster. This includes a run that is still going."""
    from aiconform.incluster import setup
    from aiconform.runner import cleanup

    if run and everything:
        raise UsageError("give --run or --all, not both")
    settings = _settings(config, everything)
    cluster = target.connect(kubeconfig, context, settings)
    workplaces, stopped = _stop_jobs(cluster, settings, run, dry_run)
    namespaces, others, errors = cleanup.find_leftovers(cluster, settings, run, workplaces)
    if everything:
        more_namespaces, more, unseen = setup.made(cluster, settings.namespace)
        errors += unseen
        namespaces, others = namespaces + more_namespaces, others + more
    titles = [*(f"namespace {name} and all in it" for name in namespaces), *(stray.title for stray in others)]
    for title in titles:
        typer.echo(f"{'Would remove' if dry_run else 'Removing'} {title}")
    for error in errors:
        typer.echo(one_line(f"Could not look everywhere: {error}"), err=True)
    if not titles and not stopped:
        typer.echo(f"Nothing to remove in context {cluster.context}")
    elif not dry_run:
        cleanup.delete_and_wait(cluster, namespaces, settings.timeouts.sweep, others)
