"""Writes a plan as a bash script. Text from a cluster goes only into comments, quoted words and YAML values."""

import shlex
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from aiconform import yaml_output
from aiconform.doctor.install.plan import Plan
from aiconform.doctor.install.site import Step
from aiconform.documents import fill
from aiconform.report.text import clean, one_line

WIDTH = 116
INSTALL_CHART = """\
# Usage: install_chart RELEASE NAMESPACE CHART [OPTION...] < VALUES. A release that is deployed is left as it is.
install_chart() {
  local deployed
  deployed=$(helm list --kube-context="$context" --namespace "$2" --deployed --short --filter "^$1\\$" </dev/null)
  if [ -n "$deployed" ]; then
    echo "The release $2/$1 is already deployed."
    return
  fi
  helm upgrade --install "$1" "${@:3}" --kube-context="$context" --namespace "$2" --create-namespace \\
    --values - --wait --timeout "$timeout"
}"""


@dataclass(frozen=True)
class Target:
    """The cluster that the script changes."""

    context: str
    kubeconfig: str | None  # as in KUBECONFIG. None for a snapshot, whose context may name another cluster here.


def _comment(text: str, indent: str = "") -> list[str]:
    start = f"# {indent}"
    return textwrap.wrap(
        one_line(text),
        WIDTH,
        initial_indent=start,
        subsequent_indent=start,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _target_lines(target: Target) -> Iterator[str]:
    if target.kubeconfig is None:
        yield from _comment(
            f"This script is from a snapshot, whose context was {target.context}. Give that cluster's context as the "
            "argument. It is looked up in KUBECONFIG."
        )
        yield 'context=${1:?"give the context of the cluster as the argument"}'
    else:
        yield f"export KUBECONFIG={shlex.quote(target.kubeconfig)}"
        yield f"context={shlex.quote(target.context)}"


def _values(step: Step) -> Iterator[str]:
    """Yield the lines of a chart's values. Only the recipe's own keys start a line, so none ends the here-document."""
    for entry in step.recipe.values:
        if not entry.when or step.facts.get(entry.when):
            yield from _comment(entry.why)
            yield from yaml_output.dump(fill(entry.set, step.facts), sort_keys=False, width=WIDTH).splitlines()


def _commands(step: Step) -> Iterator[str]:
    recipe = step.recipe
    kubectl = 'kubectl --context="$context"'
    if recipe.chart:
        repository = ["--repo", recipe.repository] if recipe.repository else []
        words = [recipe.release, recipe.namespace, recipe.chart, *repository, "--version", recipe.version]
        yield f"install_chart {shlex.join([*words, *recipe.flags])} <<'VALUES'"
        yield from list(_values(step)) or ["{}"]
        yield "VALUES"
        kubectl += f" --namespace {shlex.quote(recipe.namespace)}"
    else:
        yield "# Without --force-conflicts, this fails if another version has been installed since."
        yield f"{kubectl} apply --server-side --field-manager=aiconform-install -f {shlex.quote(recipe.manifest)}"
    for name, condition in recipe.wait_for.items():
        yield f'{kubectl} wait {shlex.join([name, f"--for=condition={condition}"])} --timeout="$timeout"'


def _installation(plan: Plan, target: Target) -> Iterator[str]:
    yield from ("", "set -euo pipefail", *_target_lines(target), "timeout=10m", "")
    yield "# Stop before any change if a program is missing, or the cluster does not answer."
    yield "helm version --short"
    yield 'kubectl --context="$context" version'
    yield from ("", INSTALL_CHART)
    for key, step in plan.steps.items():
        recipe = step.recipe
        yield ""
        yield from _comment(f"Install {recipe.name}, for {', '.join(plan.wanted_by[key])}. {recipe.caution}")
        yield from _commands(step)
    left = "Now do what the top of this script leaves to you, and run" if plan.notes else "Now run"
    yield from ("", f"echo 'Installed. {left} aiconform doctor again.'")


def _by_hand(plan: Plan) -> Iterator[str]:
    for note, requirements in plan.notes.items():
        yield from ("", *_comment(f"To do by hand, for {', '.join(requirements)}:"))
        for sentence in note.sentences:
            yield from _comment(f"{sentence.rstrip('.')}.", "  ")
        if note.config:
            yield "#   In the config:"
        yield from (f"#     {line}" for text in note.config for line in clean(text).splitlines())


def lines(plan: Plan, target: Target, heading: Sequence[str]) -> Iterator[str]:
    """Yield the lines of the script."""
    yield "#!/usr/bin/env bash"
    yield "# Printed by `aiconform doctor --print-install`. Read it before you run it, as a cluster administrator."
    for line in heading:
        yield from _comment(line)
    yield from _by_hand(plan)
    if plan.steps:
        yield from _installation(plan, target)
    elif plan.notes:
        yield from ("", "echo 'This script has nothing to install. Its comments say what is left to do.'")
    else:
        yield from ("", "echo 'Nothing is missing.'")
