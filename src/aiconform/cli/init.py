"""`aiconform init`: writes a config for a cluster."""

import functools
import operator
import os
import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aiconform.cli import options, target
from aiconform.errors import Inconclusive, UsageError

if TYPE_CHECKING:
    from aiconform.doctor.checkup import Checkup
    from aiconform.init.questions import Questions

DEFAULT_FILE = Path("aiconform.yaml")


def _require_writable(path: Path) -> None:
    """Fail before any pod starts, and never replace a file that has something in it."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Give -o the name of a file, such as {path / DEFAULT_FILE}")
    if path.exists() and path.stat().st_size:
        raise UsageError(
            f"{path} exists, and init never overwrites a config. Choose another file with -o, "
            f"and add --config {shlex.quote(str(path))} to carry its settings over"
        )
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UsageError(f"cannot write {path}: its folder does not exist, or you may not write there")


def _say_what_is_next(ask: "Questions", checkup: "Checkup | None", arguments: list[str]) -> None:
    results = checkup.requirements if checkup else {}
    if ready := [entry.id for entry, result in results.items() if not result.problems and not entry.waiver]:
        ask.say(f"Ready: {', '.join(ready)}.")
    for entry, result in results.items():
        if result.problems and entry.deciding:
            ask.say(f"Not ready: {entry.id}: {result.problems[0]}.")
    if optional := [entry.id for entry, result in results.items() if result.problems and not entry.deciding]:
        ask.say(f"Not ready, and not a MUST: {', '.join(optional)}.")
    ask.say()
    if checkup and checkup.is_ready:
        ask.say("Next:")
    else:
        ask.say("The file has commented examples for add-ons of your own. After each change:")
        typer.echo(f"  {shlex.join(['aiconform', 'doctor', *arguments])}")
        ask.say("And then:")
    typer.echo(f"  {shlex.join(['aiconform', 'run', *arguments])}")


def command(
    yes: Annotated[
        bool,
        typer.Option(
            "--yes", "-y", help="Take every default. That starts two pods for an unknown accelerator, and adds no node."
        ),
    ] = False,
    accelerator: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The DRA driver or extended resource of an accelerator that is not built in."
        ),
    ] = None,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE", help="The config to write. It must not exist yet.")
    ] = DEFAULT_FILE,
    config: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help=f"A config to start from, such as one with a registry mirror or a namespace. {options.MERGED}",
        ),
    ] = None,
    checklist: options.Checklist = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Write a config for a cluster. Asks only for what it cannot find."""
    from aiconform.cli.snapshots import without_credentials
    from aiconform.config import Config, loader
    from aiconform.config.as_written import as_written
    from aiconform.doctor import checkup
    from aiconform.init import accelerator as unknown
    from aiconform.init import candidates, config_text, decisions
    from aiconform.init.questions import Questions
    from aiconform.runner.context import Run
    from aiconform.runner.selection import Request

    _require_writable(output)
    base = loader.load(config)
    ask = Questions(take_defaults=yes)
    cluster = target.connect(kubeconfig, context, base)
    version = cluster.version()
    ask.say(f"Context {cluster.context} ({without_credentials(cluster.server)}), Kubernetes {version}")
    request = Request([], [], checklist, False, None, base.not_applicable)
    release = request.checklist_for(version)
    found = unknown.Result(as_written(base, keep_defaults=True))
    with target.scratch() as scratch:

        def examine() -> "Checkup | None":
            settings = Config.model_validate(found.settings)
            selected = replace(request, waivers=settings.not_applicable).select(release)
            try:
                return checkup.take(cluster, settings, selected, scratch)
            except Inconclusive as error:  # what was learned so far must still be written
                ask.say(f"Could not check the rest of the cluster: {error}.")
                return None

        offered = candidates.find(cluster, base)
        if chosen := unknown.choose(offered, accelerator, ask):
            run = Run.begin(scratch, base, kubeconfig, context, strict=False)
            found = unknown.describe(cluster, run, found.settings, chosen, ask)
        result = examine()
        if (
            result
            and (decided := decisions.decide(result.advice, found.settings, offered.nodes, ask)) != found.settings
        ):
            found.settings = decided
            result = examine()

    heading = [f"Written by `aiconform init` for the context {cluster.context}, Kubernetes {version}.", *found.notes]
    if left := [candidate.name for candidate in offered.unknown if candidate not in found.described]:
        heading.append(f"No profile describes these, so they are not tested: {', '.join(left)}.")
        ask.say(f"Not tested: {', '.join(left)}. To add one, run init again with --config and --accelerator.")
    # The doctor's suggested profile is a guess, which lists every unknown driver and resource.
    advice = [entry for entry in result.advice if "accelerators" not in entry.lines] if result else []
    # One of them may be private, for a header with a credential.
    if modes := [path.stat().st_mode for path in config or [] if path.is_file()]:
        output.touch(functools.reduce(operator.and_, modes, 0o666) | 0o600)
    output.write_text(config_text.render(heading, found.settings, [*found.advice, *advice]), "utf-8")
    ask.say()
    ask.say(f"Wrote {output}.")
    given = {"--config": output, "--checklist": checklist, "--kubeconfig": kubeconfig, "--context": context}
    _say_what_is_next(ask, result, [str(word) for pair in given.items() if pair[1] for word in pair])
