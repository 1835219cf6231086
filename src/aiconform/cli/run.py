"""`aiconform run`."""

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
def _borrowed(lab: Lab) -> Iterator[None]:
    from aiconform.lab import lifecycle

    started = lifecycle.up(lab, lab_command.say)
    try:
        yield
    finally:
        if started:
            lifecycle.down(lab)


@contextlib.contextmanager
def _as_plugin() -> Iterator["Plugin"]:
    """Whatever happens, Sonobuoy gets results and exit status 0. Otherwise it would wait for hours."""
    from aiconform.incluster.sonobuoy import Plugin

    plugin, problem = Plugin(), ""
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
    jobs: Annotated[int, typer.Option("-j", "--jobs", metavar="N", min=1, help="Scenarios at a time.")] = 8,
    config: options.Config = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    use_lab: Annotated[bool, typer.Option("--lab", help="Use the running lab, or start one for this run.")] = False,
    in_cluster: Annotated[bool, typer.Option("--in-cluster", help="Run as a Job, after `aiconform setup`.")] = False,
    image: Annotated[str | None, typer.Option(metavar="NAME", help="The Job's image.")] = None,
    sonobuoy: Annotated[bool, typer.Option("--sonobuoy", help="Be the plugin in Sonobuoy's pod.")] = False,
    as_job: Annotated[str, typer.Option(hidden=True)] = "",  # the run's id, in the Job's own pod
    scenario: options.Scenarios = None,
    strictness: options.Strictness = None,
) -> None:
    """Judge a cluster, and write JUnit and evidence for each requirement."""
    if platform.system() == "Windows" and not in_cluster:  # scenarios run in forks
        raise UsageError("`run` does not work on Windows; use Linux, such as WSL 2 or the container image")
    with contextlib.ExitStack() as stack:
        # Before the slow imports, so that a signal at any moment gives reports. Starting a lab is simply cut short.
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
            raise UsageError("--image is for --in-cluster. The image of the probe pods is probe.image in the config")
        if strict and strictness not in (None, Strictness.STRICT):
            raise UsageError(f"--strict means --strictness strict, so it cannot go with --strictness {strictness}")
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

        # Checked before a lab is started for nothing, and again with the config that the lab then has.
        labs_own = lab.config if lab and lab.ready.exists() else MANIFESTS / "aiconform.yaml"
        settings, request = configure(labs_own if lab else None)
        scratch = stack.enter_context(target.scratch())
        if lab:
            stack.enter_context(_borrowed(lab))
            (settings, request), kubeconfig = configure(lab.config), lab.kubeconfig
        if in_cluster:
            cluster = target.connect(kubeconfig, context, settings)
            request.select(request.checklist_for(cluster.version()))
            settings = settings.model_copy(update={"in_cluster": InCluster(image=image)} if image else {})
            # An image of an earlier release knows only --strict.
            flags = {Strictness.BASELINE: ["--strictness=baseline"], Strictness.STRICT: ["--strict"]}
            arguments = [*request.arguments(), f"--jobs={jobs}", *flags.get(level, [])]
            raise typer.Exit(incluster.launch(cluster, settings, arguments, folder))
        if (as_job or plugin) and not kubeconfig:
            kubeconfig = of_this_pod(scratch)
        run = Run.begin(scratch, settings, kubeconfig, context, level, as_job)
        folder, tell = (plugin.folder, plugin.tell) if plugin else (folder, None)
        stack.enter_context(stop.on_signal())
        raise typer.Exit(judging.judge(run, request, folder, jobs, stop, as_job=bool(as_job), tell=tell))
