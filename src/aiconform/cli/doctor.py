"""`aiconform doctor`: prints whether a cluster is ready for a run."""

from collections import defaultdict
from typing import TYPE_CHECKING, Annotated

import typer

from aiconform.cli import options, target
from aiconform.report.text import one_line

if TYPE_CHECKING:
    from aiconform.checks.preflight import Readiness
    from aiconform.config import Config
    from aiconform.doctor.checkup import Checkup


def _fix_lines(result: "Readiness") -> tuple[str, ...]:
    """Return a requirement's problems, followed by the config that would fix them."""
    lines = [one_line(problem) for problem in result.problems]
    if result.advice:
        lines.append("In the config:")
    for advice in result.advice:
        lines.append(f"  # {one_line(advice.why)}")
        lines += [f"  {line}" for line in advice.text]
    return tuple(lines)


def _show(heading: list[str], checkup: "Checkup", config: "Config") -> None:
    """Print the checkup: accelerators, each requirement's state, fixes, missing permissions and costs."""
    from rich.table import Table
    from rich.text import Text

    from aiconform.cli.terminal import console, warn_of_config

    out = console()

    def section(title: str, lines: list[str]) -> None:
        out.print(f"\n{title}", style="bold")
        out.print(*(f"  {line}" for line in lines), sep="\n", soft_wrap=True)

    out.print(*map(one_line, heading), sep="\n", soft_wrap=True)
    warn_of_config(out, config)
    section("Accelerators", list(map(one_line, checkup.accelerators)))
    table = Table("Requirement", "Level", "State", box=None, pad_edge=False)
    table.add_column("Found", overflow="fold")
    requirements_by_fix: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for entry, result in checkup.requirements.items():
        state = Text("not ready", "yellow") if result.problems else Text("ready", "green")
        found = one_line(entry.waiver or ", ".join(result.found) or "-")
        table.add_row(entry.id, entry.level, Text("not-applicable", "dim") if entry.waiver else state, Text(found))
        if result.problems:
            requirements_by_fix[_fix_lines(result)].append(entry.id)
    out.print("", table, sep="\n")
    for fix, names in requirements_by_fix.items():
        section(f"To fix {', '.join(names)}", list(fix))
    for entry, result in checkup.requirements.items():
        for leak in result.leaks:
            section(
                f"Warning: {entry.id} may fail", [f"Cause: {one_line(leak.cause)}.", f"Remedy: {one_line(leak.remedy)}"]
            )
    section("Missing permissions", checkup.missing or ["none"])
    if checkup.costs:
        section("A run will", [*map(one_line, checkup.costs), "remove all that it created"])
    if checkup.is_ready:
        out.print("\nReady to run.")
    else:
        out.print("\nNot ready: `aiconform run` could not pass on this cluster yet. See the requirements above.")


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
) -> None:
    """Check whether a cluster is ready for a run. Prints what to fix, and changes nothing in the cluster."""
    from aiconform.config import loader
    from aiconform.doctor import checkup
    from aiconform.doctor.starter_config import commented
    from aiconform.runner.selection import Request

    lab = target.lab_if(use_lab, kubeconfig, context, running=True)
    settings = loader.load(config, lab.config if lab else None)
    request = Request(requirement or [], skip or [], checklist, everything, profile, settings.not_applicable)
    cluster = target.connect(lab.kubeconfig if lab else kubeconfig, context, settings)
    version = cluster.version()
    release = request.checklist_for(version)
    cluster.retry_seconds = 0  # report a failing API at once, without retrying
    with target.scratch() as scratch:
        found = checkup.take(cluster, settings, request.select(release), scratch)
    heading = [f"Context {cluster.context} ({cluster.server})", f"Kubernetes {version}, checklist {release}"]
    if print_config:
        seen = [f"{entry.id}: {', '.join(r.found) or 'nothing found'}" for entry, r in found.requirements.items()]
        typer.echo("\n".join(commented([*heading, *found.accelerators, *seen], found.advice)))
    else:
        _show(heading, found, settings)
    raise typer.Exit(0 if found.is_ready else 3)
