"""`aiconform cleanup`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from aiconform.cli import options


def command(
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    run: Annotated[str | None, typer.Option(metavar="ID", help="Only what this run made.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List it, and remove nothing.")] = False,
) -> None:
    """Remove what runs have left in the cluster. This includes a run that is still going."""
    from aiconform.config import Timeouts
    from aiconform.kube.client import Cluster
    from aiconform.report.text import one_line
    from aiconform.runner.sweep import leftovers, strays, sweep

    timeouts = Timeouts()
    with tempfile.TemporaryDirectory(prefix="aiconform-") as scratch:
        cluster = Cluster.connect(kubeconfig, context, patience=timeouts.api, scratch=Path(scratch))
        cluster.version()
        namespaces = [name for name, owner in leftovers(cluster).items() if run in (None, owner)]
        others, errors = strays(cluster, run, namespaces)
        titles = [*(f"namespace {name} and all in it" for name in namespaces), *(stray.title for stray in others)]
        for title in titles:
            typer.echo(f"{'Would remove' if dry_run else 'Removing'} {title}")
        for error in errors:
            typer.echo(one_line(f"Could not look everywhere: {error}"), err=True)
        if not titles:
            typer.echo(f"Nothing to remove in context {cluster.context}")
        elif not dry_run:
            sweep(cluster, namespaces, timeouts.sweep, others)
