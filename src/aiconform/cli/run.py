"""`aiconform run`: tests a cluster from this process, from a Job, or as a Sonobuoy plugin."""

import contextlib
import platform
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aiconform.cli import incluster, options, target
from aiconform.cli import lab as lab_command
from aiconform.errors import UsageError
from aiconform.lab.layout import MANIFESTS, Lab
from aiconform.report.text import clean
from aiconform.runner.signals import Stop

if TYPE_CHECKING:
    from aiconform.config import Config
    from aiconform.incluster.sonobuoy import Plugin
    from aiconform.runner.selection import Request


@contextlib.contextmanager
def _running_lab(lab: Lab) -> Iterator[None]:
    """Start the lab unless it is up, and stop it afterwards only if it was started here."""
    from aiconform.lab import lifecycle

    started = lifecycle.up(lab, lab_command.say)
    try:
        yield
    finally:
        if started:
            lifecycle.down(lab)


@contextlib.contextmanager
def _as_plugin() -> Iterator["Plugin"]:
    """Run as a Sonobuoy plugin: always write results and exit with 0, or Sonobuoy would wait for hours."""
    from aiconform.incluster.sonobuoy import Plugin

    plugin = Plugin()
    problem = ""
    try:
        yield plugin
    except typer.Exit:
        pass
    except (Exception, KeyboardInterrupt) as error:
        problem = str(error) or type(error).__name__
        typer.echo(f"aiconform: {clean(problem)}", err=True)
    plugin.finish(problem)


def command(
    requirement: options.Requirements = None,
    skip: options.Skip = None,
    checklist: options.Checklist = None,
    everything: options.Everything = False,
    profile: options.Profile = None,
    strict: Annotated[bool, typer.Option("--strict", help="The same as --strictness strict.")] = False,
    folder: options.Output = None,
    jobs: Annotated[
        int,
        typer.Option(
            "-j",
            "--jobs",
            metavar="N",
            min=1,
            help="How many scenarios run in parallel. Queued ones do not count.",
        ),
    ] = 8,
    config: options.Config = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    use_lab: Annotated[
        bool,
        typer.Option(
            "--lab", help="Test the lab, a local cluster with simulated accelerators. Starts it if it is down."
        ),
    ] = False,
    in_cluster: Annotated[
        bool, typer.Option("--in-cluster", help="Run as a Job in the cluster. Needs `aiconform setup` first.")
    ] = False,
    image: Annotated[
        str | None, typer.Option(metavar="NAME", help="The aiconform image for the Job of --in-cluster.")
    ] = None,
    sonobuoy: Annotated[
        bool, typer.Option("--sonobuoy", help="Run as a Sonobuoy plugin (see deploy/sonobuoy.yaml).")
    ] = False,
    as_job: Annotated[str, typer.Option(hidden=True)] = "",  # the run's id; set only inside the Job's pod
    scenario: options.Scenarios = None,
    strictness: options.Strictness = None,
) -> None:
    """Test a cluster against each requirement. Writes HTML, JUnit and evidence reports."""
    if platform.system() == "Windows" and not in_cluster:  # the workers need POSIX signals and process groups
        raise UsageError("`run` does not work on Windows. Use it in WSL 2, or add --in-cluster to run it as a Job")
    with contextlib.ExitStack() as stack:
        # Handle signals before the slow imports, so that a run stopped at any moment still writes reports.
        # A signal that arrives while the lab is starting just aborts the start.
        stop = Stop()
        if not in_cluster and (not use_lab or Lab.from_env().ready.exists()):
            stack.enter_context(stop.on_signal())
        from aiconform.cli import judging
        from aiconform.config import InCluster, loader
        from aiconform.kube.kubeconfig import of_this_pod
        from aiconform.report.model import Strictness
        from aiconform.runner.context import Run
        from aiconform.runner.scenario_filter import product_names
        from aiconform.runner.selection import Request

        plugin = stack.enter_context(_as_plugin()) if sonobuoy else None
        if image and not in_cluster:
            raise UsageError(
                "--image is for --in-cluster only. To change the test pods' image, set probe.image in the config"
            )
        if strict and strictness not in (None, Strictness.STRICT):
            raise UsageError(f"--strict means --strictness strict, so it conflicts with --strictness {strictness}")
        level = Strictness(strictness) if strictness else Strictness.of(strict)
        if plugin:
            plugin.strictness = level
        lab = target.lab_if(use_lab, kubeconfig, context, running=in_cluster)
        read = loader.reader(config)

        def configure(defaults: Path | None) -> "tuple[Config, Request]":
            given = read(defaults)
            return given, Request(
                requirement or [],
                skip or [],
                checklist,
                everything,
                profile,
                given.not_applicable,
                scenario or [],
                product_names(given),
            )

        # Validate the options before the slow start of a lab, and again with the started lab's config.
        lab_config = lab.config if lab and lab.ready.exists() else MANIFESTS / "aiconform.yaml"
        settings, request = configure(lab_config if lab else None)
        scratch = stack.enter_context(target.scratch())
        if lab:
            stack.enter_context(_running_lab(lab))
            settings, request = configure(lab.config)
            kubeconfig = lab.kubeconfig
        if in_cluster:
            cluster = target.connect(kubeconfig, context, settings)
            request.select(request.checklist_for(cluster.version()))
            settings = settings.model_copy(update={"in_cluster": InCluster(image=image)} if image else {})
            # The image may hold an earlier release, which has --strict but not --strictness.
            flags = {Strictness.BASELINE: ["--strictness=baseline"], Strictness.STRICT: ["--strict"]}
            arguments = [*request.arguments(), f"--jobs={jobs}", *flags.get(level, [])]
            raise typer.Exit(incluster.launch(cluster, settings, arguments, folder))
        if (as_job or plugin) and not kubeconfig:
            kubeconfig = of_this_pod(scratch)
        run = Run.begin(scratch, settings, kubeconfig, context, level, as_job)
        tell = None
        if plugin:
            folder = plugin.folder
            tell = plugin.tell
        stack.enter_context(stop.on_signal())
        raise typer.Exit(judging.judge(run, request, folder, jobs, stop, as_job=bool(as_job), tell=tell))
