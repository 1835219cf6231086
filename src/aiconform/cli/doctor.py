"""`aiconform doctor`: prints whether a cluster is ready for a run."""

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aiconform.cli import options, target
from aiconform.errors import UsageError
from aiconform.report.text import one_line

if TYPE_CHECKING:
    from aiconform.checks.preflight import Readiness
    from aiconform.config import Config
    from aiconform.doctor.checkup import Checkup
    from aiconform.doctor.install.plan import Plan
    from aiconform.kube.client import Cluster
    from aiconform.runner.selection import Request


@dataclass(frozen=True)
class _Answer:
    """All that the command prints."""

    heading: list[str]
    checkup: "Checkup"
    config: "Config"
    context: str
    plan: "Plan"
    stored_warnings: list[str] = field(default_factory=list)  # about the config with which a snapshot was saved
    unanswered: list[str] = field(default_factory=list)  # the reads that a snapshot has no answer to


def _fix_lines(result: "Readiness") -> tuple[str, ...]:
    """Return a requirement's problems, followed by the config that would fix them."""
    lines = [one_line(problem) for problem in result.problems]
    if result.advice:
        lines.append("In the config:")
    for advice in result.advice:
        lines.append(f"  # {one_line(advice.why)}")
        lines += [f"  {line}" for line in advice.text]
    return tuple(lines)


def _next_steps(answer: _Answer) -> list[str]:
    """Return the commands that would help a cluster that is not ready."""
    lines = []
    if any("accelerators" in advice.lines for advice in answer.checkup.advice):
        lines.append("For an accelerator that is not known, `aiconform init` writes a working config.")
    if names := [step.recipe.name for step in answer.plan.steps.values()]:
        lines.append(f"Add --print-install to this command for a script that installs {', '.join(names)}.")
    return lines


def _show(answer: _Answer) -> None:
    """Print the checkup: accelerators, each requirement's state, fixes, missing permissions and costs."""
    from rich.table import Table
    from rich.text import Text

    from aiconform.cli.terminal import console, warn_of_config
    from aiconform.report.model import shown_level

    out = console()
    checkup = answer.checkup

    def section(title: str, lines: list[str]) -> None:
        out.print(f"\n{title}", style="bold")
        out.print(*(f"  {line}" for line in lines), sep="\n", soft_wrap=True)

    out.print(*map(one_line, answer.heading), sep="\n", soft_wrap=True)
    warn_of_config(out, answer.config, answer.stored_warnings)
    section("Accelerators", list(map(one_line, checkup.accelerators)))
    table = Table("Requirement", "Level", "State", box=None, pad_edge=False)
    table.add_column("Found", overflow="fold")
    requirements_by_fix: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for entry, result in checkup.requirements.items():
        state = Text("not ready", "yellow") if result.problems else Text("ready", "green")
        found = one_line(entry.waiver or ", ".join(result.found) or "-")
        level = shown_level(entry.id, entry.level)
        table.add_row(entry.id, level, Text("not-applicable", "dim") if entry.waiver else state, Text(found))
        if result.problems:
            requirements_by_fix[_fix_lines(result)].append(entry.id)
    out.print("", table, sep="\n")
    for fix, names in requirements_by_fix.items():
        section(f"To fix {', '.join(names)}", list(fix))
    for entry, result in checkup.requirements.items():
        if result.warnings:
            section(f"Warning about {entry.id}", list(map(one_line, result.warnings)))
        for leak in result.leaks:
            section(
                f"Warning: {entry.id} may fail", [f"Cause: {one_line(leak.cause)}.", f"Remedy: {one_line(leak.remedy)}"]
            )
    section("Missing permissions", list(map(one_line, checkup.missing)) or ["none"])
    if checkup.costs:
        section("A run will", [*map(one_line, checkup.costs), "remove all that it created"])
    if answer.unanswered:
        section("Not in the snapshot", list(map(one_line, answer.unanswered)))
        out.print("\nUnknown: the snapshot lacks some of what this release reads with this config. Save a new one.")
    elif checkup.is_ready:
        out.print("\nReady to run.")
    else:
        out.print("\nNot ready: `aiconform run` could not pass on this cluster yet. See the requirements above.")
        for line in _next_steps(answer):
            out.print(line, soft_wrap=True)


def _print_config(answer: _Answer) -> None:
    from aiconform.doctor.starter_config import commented

    found = answer.checkup
    seen = [f"{entry.id}: {', '.join(r.found) or 'nothing found'}" for entry, r in found.requirements.items()]
    unknown = [f"Not in the snapshot: {what}" for what in answer.unanswered]
    typer.echo("\n".join(commented([*answer.heading, *found.accelerators, *seen, *unknown], found.advice)))


def _kubeconfig_of(explicit: Path | None) -> str:
    """Return a value for KUBECONFIG that names the files that the doctor read, from any folder."""
    listed = [Path(part) for part in os.environ.get("KUBECONFIG", "").split(os.pathsep) if part]
    files = [explicit] if explicit else listed or [Path.home() / ".kube/config"]
    return os.pathsep.join(str(path.absolute()) for path in files)


def _print_install(answer: _Answer, kubeconfig: str | None) -> None:
    from aiconform.doctor.install import script

    heading = list(answer.heading)
    if answer.checkup.missing:
        heading.append(f"Missing permissions, which the script does not grant: {'; '.join(answer.checkup.missing)}")
    if answer.plan.steps and answer.config.images.registry:
        heading.append("The charts and their images come from public registries: images.registry does not apply.")
    typer.echo("\n".join(script.lines(answer.plan, script.Target(answer.context, kubeconfig), heading)))


def _examine(cluster: "Cluster", version: str, config: "Config", request: "Request", scratch: Path) -> _Answer:
    from aiconform.doctor import checkup
    from aiconform.doctor.install import plan
    from aiconform.doctor.install.site import Site
    from aiconform.doctor.snapshot.replay import Replay
    from aiconform.kube import list_cache

    release = request.checklist_for(version)
    heading = [f"Context {cluster.context} ({cluster.server})", f"Kubernetes {version}, checklist {release}"]
    with list_cache.used_by(cluster):
        found = checkup.take(cluster, config, request.select(release), scratch, release)
        # The plan reads more. An older snapshot lacks that, and still answers whether the cluster is ready.
        unanswered = list(cluster.unanswered) if isinstance(cluster, Replay) else []
        to_install = plan.make(Site(cluster, version, config), found)
    return _Answer(heading, found, config, cluster.context, to_install, unanswered=unanswered)


def _replay(
    path: Path, config_files: list[Path] | None, request_for: "Callable[[Config], Request]", scratch: Path
) -> _Answer:
    """Examine a snapshot, with the user's config merged into the one that it stores."""
    from aiconform.cli import snapshots
    from aiconform.config import loader
    from aiconform.doctor.snapshot import files, settings
    from aiconform.doctor.snapshot.replay import Replay

    snapshot = files.read(path)
    over = loader.reader(config_files)
    with files.blamed(path, snapshot):
        stored = settings.as_file(snapshot.config, scratch)
    config = over(stored)
    request = request_for(config)
    if config.monitoring != loader.load(stored).monitoring:  # the sender's credentials were for other settings
        snapshot = snapshot.model_copy(update={"runner_problems": {}})
    with files.blamed(path, snapshot):
        cluster = Replay(snapshot)
        answer = _examine(cluster, cluster.version(), config, request, scratch)
    snapshots.say_replayed(path, snapshot, config_files or [])
    heading = [*snapshots.reconstruction_notice(snapshot), *answer.heading]
    return replace(answer, heading=heading, stored_warnings=snapshot.config_warnings)


def _refuse_conflicts(snapshot: Path | None, given: dict[str, object]) -> None:
    for option, value in given.items():
        if snapshot and value:
            raise UsageError(f"--snapshot reads a file and no cluster, so it cannot be combined with {option}")
    if given["--mask"] and not given["--save-snapshot"]:
        raise UsageError("--mask masks the names in a snapshot, so it needs --save-snapshot")


def command(
    requirement: options.Requirements = None,
    skip: options.Skip = None,
    checklist: options.Checklist = None,
    everything: options.Everything = False,
    profile: options.Profile = None,
    config: options.Config = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    use_lab: Annotated[bool, typer.Option("--lab", help="Check the running lab (`aiconform lab up`).")] = False,
    print_config: Annotated[
        bool, typer.Option("--print-config", help="Print a commented starter config for this cluster instead.")
    ] = False,
    save_snapshot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also save what was read, with no credential, as a snapshot.")
    ] = None,
    mask: Annotated[
        bool,
        typer.Option("--mask", help="In the snapshot, mask node names, IP addresses, hosts, users and the context."),
    ] = False,
    snapshot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Check a snapshot instead of a cluster.")
    ] = None,
    print_install: Annotated[
        bool, typer.Option("--print-install", help="Print a script that installs what this cluster lacks instead.")
    ] = False,
) -> None:
    """Check whether a cluster is ready for a run. Prints what to fix, and changes nothing in the cluster."""
    from aiconform.cli import snapshots
    from aiconform.config import loader
    from aiconform.doctor.install import plan
    from aiconform.doctor.install.site import Site
    from aiconform.runner.selection import Request

    if print_config and print_install:
        raise UsageError("--print-config and --print-install each print a file, so choose one")
    cluster_options = {"--lab": use_lab, "--kubeconfig": kubeconfig, "--context": context}
    _refuse_conflicts(snapshot, {**cluster_options, "--save-snapshot": save_snapshot, "--mask": mask})

    def request_for(settings: "Config") -> Request:  # only a loaded config tells the ids of its extensions
        return Request(requirement or [], skip or [], checklist, everything, profile, settings.not_applicable)

    with target.scratch() as scratch:
        if snapshot:
            answer = _replay(snapshot, config, request_for, scratch)
        else:
            lab = target.lab_if(use_lab, kubeconfig, context, running=True)
            settings = loader.load(config, lab.config if lab else None)
            request = request_for(settings)
            kubeconfig = lab.kubeconfig if lab else kubeconfig
            cluster = target.connect(kubeconfig, context, settings)
            version = cluster.version()
            cluster.retry_seconds = 0  # report a failing API at once, without retrying
            cluster.server = snapshots.without_credentials(cluster.server)
            recorder = snapshots.start_recording(save_snapshot, cluster, version, settings) if save_snapshot else None
            answer = _examine(recorder or cluster, version, settings, request, scratch)
        if print_config:
            _print_config(answer)
        elif print_install:
            _print_install(answer, None if snapshot else _kubeconfig_of(kubeconfig))
        else:
            _show(answer)
        if save_snapshot and recorder:
            plan.read_all(Site(recorder, version, settings))
            snapshots.save(save_snapshot, recorder, settings, scratch, mask=mask)
    raise typer.Exit(0 if answer.checkup.is_ready and not answer.unanswered else 3)
