"""`aiconform run`: tests a cluster from this process, from a Job, or as a Sonobuoy plugin."""

import contextlib
import platform
from collections.abc import Callable, Iterator, Mapping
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
def _running_lab(lab: Lab, has_kept_objects: Callable[[], bool]) -> Iterator[bool]:
    """Start the lab unless it is up, and provide whether it was started. If so, stop it unless it has kept objects."""
    from aiconform.cli import next_steps
    from aiconform.lab import lifecycle

    started = lifecycle.up(lab, lab_command.say)
    try:
        yield started
    finally:
        if started and has_kept_objects():
            lab_command.say(next_steps.about_lab_left_up())
        elif started:
            lifecycle.down(lab)


def _refuse_beside(option: str, others: Mapping[str, object], advice: str) -> None:
    """Raise UsageError if one of the other options was given."""
    for other, value in others.items():
        if value:
            raise UsageError(f"{option} cannot be combined with {other}. {advice}")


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
        int | None,
        typer.Option(
            "-j",
            "--jobs",
            metavar="N",
            min=1,
            help=f"How many scenarios run in parallel. Queued ones do not count. Default: {options.JOBS}.",
        ),
    ] = None,
    # Not options.Config: the files of a run that is run again come before $AICONFORM_CONFIG.
    config: Annotated[list[Path] | None, typer.Option(metavar="FILE", help=options.CONFIG_HELP)] = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    use_lab: Annotated[
        bool,
        typer.Option(
            "--lab", help="Test the lab, a local cluster with simulated accelerators. Starts it if it is down."
        ),
    ] = False,
    in_cluster: Annotated[
        bool | None,
        typer.Option(
            "--in-cluster/--no-in-cluster", help="Run as a Job in the cluster. Needs `aiconform setup` first."
        ),
    ] = None,
    image: Annotated[
        str | None, typer.Option(metavar="NAME", help="The aiconform image for the Job of --in-cluster.")
    ] = None,
    sonobuoy: Annotated[
        bool, typer.Option("--sonobuoy", help="Run as a Sonobuoy plugin (see deploy/sonobuoy.yaml).")
    ] = False,
    as_job: Annotated[str, typer.Option(hidden=True)] = "",  # the run's id; set only inside the Job's pod
    scenario: options.Scenarios = None,
    strictness: options.Strictness = None,
    keep: Annotated[
        bool | None,
        typer.Option(
            "--keep/--no-keep",
            help="Leave the objects of failed and inconclusive scenarios in the cluster, and print how to see them.",
        ),
    ] = None,
    rerun_failed: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Run what did not pass in this report folder, with that run's options, and merge."
        ),
    ] = None,
    known_failures: options.KnownFailures = None,
    label: options.Label = None,
) -> None:
    """Test a cluster against each requirement. Writes HTML, JUnit and evidence reports."""
    rerun = None
    if rerun_failed and not sonobuoy:
        from aiconform.cli.rerun import Rerun

        selectors = {"--all": everything, "--profile": profile, "--scenario": scenario}
        _refuse_beside("--rerun-failed", selectors, "It runs whole requirements; choose among them with -r or --skip")
        rerun = Rerun.of(rerun_failed)
        if rerun.saved and in_cluster is None:
            in_cluster = rerun.saved.in_cluster
    in_cluster = bool(in_cluster)
    if platform.system() == "Windows" and not in_cluster:  # the workers need POSIX signals and process groups
        raise UsageError("`run` does not work on Windows. Use it in WSL 2, or add --in-cluster to run it as a Job")
    with contextlib.ExitStack() as stack:
        # Handle signals before the slow imports, so that a run stopped at any moment still writes reports.
        # A signal that arrives while the lab is starting just aborts the start.
        stop = Stop()
        if not in_cluster and (not use_lab or Lab.from_env().ready.exists()):
            stack.enter_context(stop.on_signal())
        from aiconform.cli import judging
        from aiconform.cli.run_options import RunOptions
        from aiconform.config import InCluster, loader
        from aiconform.kube.kubeconfig import of_this_pod
        from aiconform.report.model import Strictness
        from aiconform.runner import kept, known_failures_file
        from aiconform.runner.context import Run
        from aiconform.runner.scenario_filter import product_names
        from aiconform.runner.selection import Request

        plugin = stack.enter_context(_as_plugin()) if sonobuoy else None
        if plugin:
            local = {"--keep": keep, "--rerun-failed": rerun_failed}
            _refuse_beside("--sonobuoy", local, "Run aiconform on your machine, or with --in-cluster")
        if image and not in_cluster:
            raise UsageError(
                "--image is for --in-cluster only. To change the test pods' image, set probe.image in the config"
            )
        if strict and strictness not in (None, Strictness.STRICT):
            raise UsageError(f"--strict means --strictness strict, so it conflicts with --strictness {strictness}")
        level = Strictness(strictness) if strictness else Strictness.of(strict)
        if plugin:
            plugin.strictness = level
        label = None if label is None else options.checked_label(label)
        lists = known_failures or (rerun.known_failure_files() if rerun else [])
        written = known_failures_file.read(lists)
        known = [each.entry for each in written]
        paths = {"config": config or None, "known_failures": known_failures or None, "kubeconfig": kubeconfig}
        values = {"context": context, "lab": use_lab or None, "in_cluster": in_cluster, "image": image, "jobs": jobs}
        given = {name: value for name, value in {**paths, **values, "keep": keep}.items() if value is not None}
        chosen = RunOptions.model_validate(given)
        if rerun:
            rerun.require_same("--strictness", level if strict or strictness else None, rerun.report.strictness)
            rerun.require_same("--checklist", checklist, rerun.report.checklist)
            rerun.require_same("--label", label, rerun.report.label)
            level = rerun.report.strictness
            checklist = rerun.report.checklist
            label = rerun.report.label
            if not lists:  # `download` and `report` write a folder that names no file
                known = rerun.report.known_failures
            requirement = rerun.requirements(requirement or [], skip or [], known)
            # Those in the report are left out by now, and one may be of an extension that is no longer loaded.
            skip = [name for name in skip or [] if all(name != each.id for each in rerun.report.requirements)]
            if not requirement:
                raise typer.Exit(rerun.end_with_nothing_to_run(folder))
            chosen = rerun.options(chosen)
        chosen.config = options.config_or_default(chosen.config)
        kubeconfig = chosen.kubeconfig
        context = chosen.context
        # A lab that is started anew is another cluster, whose results cannot be merged.
        lab = target.lab_if(chosen.lab, kubeconfig, context, running=in_cluster or bool(rerun))
        read = loader.reader(chosen.config)

        def configure(defaults: Path | None) -> "tuple[Config, Request]":
            given = read(defaults)
            known_failures_file.require_known_names(written)
            if rerun:
                rerun.require_loaded(requirement or [])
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
        if rerun:
            rerun.announce(request.ids, chosen)
        scratch = stack.enter_context(target.scratch())
        run: Run | None = None
        started_lab = False
        if lab:
            started_lab = stack.enter_context(_running_lab(lab, lambda: bool(run and kept.in_cluster(run))))
            settings, request = configure(lab.config)
            kubeconfig = lab.kubeconfig
        if in_cluster:
            cluster = target.connect(kubeconfig, context, settings)
            request.select(request.checklist_for(cluster.version()))
            settings = settings.model_copy(update={"in_cluster": InCluster(image=chosen.image)} if chosen.image else {})
            # The image may hold an earlier release, which has --strict but not --strictness.
            flags = {Strictness.BASELINE: ["--strictness=baseline"], Strictness.STRICT: ["--strict"]}
            arguments = [*request.arguments(), f"--jobs={chosen.jobs}", *flags.get(level, [])]
            if chosen.keep:
                arguments.append("--keep")
            if label:
                arguments.append(f"--label={label}")
            raise typer.Exit(incluster.launch(cluster, settings, arguments, folder, chosen, rerun, known))
        if (as_job or plugin) and not kubeconfig:
            kubeconfig = of_this_pod(scratch)
        run = Run.begin(scratch, settings, kubeconfig, context, level, as_job, keep=chosen.keep)
        tell = None
        if plugin:
            folder = plugin.folder
            tell = plugin.tell
        stack.enter_context(stop.on_signal())
        status = judging.judge(
            run,
            request,
            folder,
            chosen.jobs,
            stop,
            as_job=bool(as_job),
            tell=tell,
            options=None if as_job or plugin else chosen,  # a pod's paths are of no use to anyone
            rerun=rerun,
            started_lab=started_lab,
            label=label or "",
            known=known,
        )
        raise typer.Exit(status)
