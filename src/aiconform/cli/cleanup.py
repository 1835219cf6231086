"""`aiconform cleanup`: deletes the objects that runs left in the cluster."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aiconform.cli import options, target
from aiconform.errors import UsageError
from aiconform.report.text import one_line

if TYPE_CHECKING:
    from aiconform.config import Config
    from aiconform.kube.client import Cluster


def _load_config(given: list[Path] | None, everything: bool) -> "Config":
    """Load the config. If $AICONFORM_CONFIG names a broken one, use the defaults, so that cleanup still works."""
    from aiconform.config import loader

    try:
        return loader.load(options.config_or_default(given))
    except UsageError as error:
        if given or everything:  # without the config's namespace, --all would delete every user's setup
            raise
        typer.echo(
            one_line(f"Continuing with the default config, because $AICONFORM_CONFIG is unusable: {error}"), err=True
        )
        return loader.load(None)


def _stop_jobs(cluster: "Cluster", settings: "Config", run: str | None, dry_run: bool) -> tuple[list[str], bool]:
    """Stop the Jobs of in-cluster runs. Return the namespaces that Jobs use, and whether any Job was running."""
    from aiconform.incluster import setup
    from aiconform.incluster.job import Job
    from aiconform.kube.client import ApiError

    running: list[Job] = []
    try:
        namespaces = setup.workplaces(cluster, settings.namespace)
        for namespace in set(namespaces.values()):
            config = settings.model_copy(update={"namespace": namespace})
            running += [job for job in Job.every(cluster, config) if run in (None, job.id) and job.is_going()]
    except ApiError as error:
        if error.status != 403:  # a user who is forbidden to read the setup cannot have created one
            raise
        return [], False
    for job in running:
        typer.echo(f"{'Would stop' if dry_run else 'Stopping'} Job {job.name}")
        if not dry_run:
            job.stop()
    return list(namespaces), bool(running)


def command(
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    config: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help=f"The runs' config. Needed if it sets `namespace`. {options.MERGED}"),
    ] = None,
    run: Annotated[
        str | None, typer.Option(metavar="ID", help="Delete only the objects of the run with this id.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Also delete what `aiconform setup` created, and stored reports.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the objects, and delete nothing.")] = False,
) -> None:
    """Delete the objects that runs left in the cluster. This includes runs that are still in progress."""
    from aiconform.incluster import setup
    from aiconform.runner import cleanup, leftovers

    if run and everything:
        raise UsageError("`aiconform cleanup` takes --run (one run) or --all (everything), not both")
    settings = _load_config(config, everything)
    cluster = target.connect(kubeconfig, context, settings)
    job_namespaces, stopped = _stop_jobs(cluster, settings, run, dry_run)
    namespaces, others, errors = leftovers.find_leftovers(cluster, settings, run, job_namespaces)
    if everything:
        setup_namespaces, setup_objects, setup_errors = setup.made(cluster, settings.namespace)
        errors += setup_errors
        namespaces = namespaces + setup_namespaces
        others = others + setup_objects
    titles = [
        *(f"namespace {name} and everything in it" for name in namespaces),
        *(leftover.title for leftover in others),
    ]
    for title in titles:
        typer.echo(f"{'Would remove' if dry_run else 'Removing'} {title}")
    for error in errors:
        typer.echo(one_line(f"Could not list some objects, so leftovers may remain: {error}"), err=True)
    if not titles and not stopped:
        typer.echo(f"Nothing to remove in context {cluster.context}")
    elif not dry_run:
        cleanup.delete_and_wait(cluster, namespaces, settings.timeouts.sweep, others)
