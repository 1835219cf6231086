"""Writes the commands that a run prints at its end: to look at kept objects, to remove them, and to run again."""

import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from aiconform.cli import rerun
from aiconform.cli.run_options import RunOptions
from aiconform.lab.layout import Lab
from aiconform.report.model import Report
from aiconform.runner import kept
from aiconform.runner.context import Run
from aiconform.runner.kept import KeptScenario

_PATH = re.compile(
    r"/(?:api|apis/(?P<group>[^/]+))/[^/]+(?:/namespaces/(?P<namespace>[^/]+))?/(?P<plural>[^/]+)/(?P<name>[^/]+)"
)
WITH_LOGS = ("pods", "deployments.apps", "jobs.batch")
NOT_DESCRIBED = ("configmaps", "secrets")


def _program() -> str:
    """Return how to call aiconform. `make` calls it in a virtual environment that is not on the PATH."""
    return "aiconform" if shutil.which("aiconform") else sys.argv[0]


def _command(*words: str) -> str:
    return shlex.join([_program(), *words])


def _kubectl(options: RunOptions, namespace: str, *words: str) -> str:
    program = [_program(), "lab", "exec", "--", "kubectl"] if options.lab else ["kubectl", *options.cluster_arguments()]
    return shlex.join([*program, *(["-n", namespace] if namespace else []), *words])


def _to_look_at(scenario: KeptScenario, options: RunOptions) -> Iterator[str]:
    """Yield the kubectl commands that show one scenario's objects."""
    by_namespace: dict[str, list[str]] = {}
    for match in filter(None, map(_PATH.fullmatch, [*scenario.own, *scenario.shared])):
        resource = ".".join(filter(None, [match["plural"], match["group"]]))
        if resource not in NOT_DESCRIBED:
            namespace = unquote(match["namespace"] or scenario.namespace)
            by_namespace.setdefault(namespace, []).append(f"{resource}/{unquote(match['name'])}")
    for namespace, names in by_namespace.items():
        yield _kubectl(options, namespace, "describe", *names)
        for name in names:
            if name.partition("/")[0] in WITH_LOGS:  # a container may not have started
                yield _kubectl(options, namespace, "logs", "--all-containers", "--ignore-errors", name)


def _to_remove(run: Run, options: RunOptions) -> str:
    words = ["cleanup", "--run", run.id, *options.cluster_arguments()]
    if options.lab:
        words.append(f"--kubeconfig={Lab.from_env().kubeconfig}")
    words += [f"--config={path}" for path in options.config if path.is_file()]  # one may name the namespace
    return _command(*words)


def _costs(scenarios: Sequence[KeptScenario]) -> Iterator[str]:
    if nodes := sorted({node for scenario in scenarios for node in scenario.nodes}):
        yield (
            f"Kept pods keep their accelerators, and keep an autoscaler from removing their nodes ({', '.join(nodes)}),"
            " which you may be paying for."
        )
    if any(scenario.has_pending_pod for scenario in scenarios):
        yield "A kept pod that is not scheduled takes an accelerator once one is free, or has an autoscaler add a node."
    if any("/gateways/" in path for scenario in scenarios for path in (*scenario.own, *scenario.shared)):
        yield "A kept Gateway keeps its load balancer."


def about_kept_objects(run: Run, options: RunOptions) -> Iterator[str]:
    """Yield the lines that say what --keep left, how to see and remove it, and what did not run because of it."""
    staying = kept.in_cluster(run)
    for scenario in staying:
        attempt = ", in a second attempt that is not in the report" if scenario.is_repeat else ""
        yield f"Kept the objects of {scenario.title} ({scenario.outcome}{attempt}):"
        yield from (f"  {command}" for command in _to_look_at(scenario, options))
    kept_titles = {scenario.title for scenario in staying}
    if deleted := [each for each in kept.scenarios(run) if each.is_deleted and each.title not in kept_titles]:
        yield "Did not keep the objects of these, which were in another scenario's way. Run one alone with --scenario:"
        yield from dict.fromkeys(f"  {scenario.title} ({scenario.outcome})" for scenario in deleted)
    if titles := kept.not_run(run):
        yield "These scenarios were not run, because kept objects hold the accelerators or the queue that they need:"
        yield from (f"  {title}" for title in titles)
    if not staying:
        yield "--keep left nothing in the cluster."
        return
    yield "To list the kept pods, with those that controllers created, and the events:"
    for namespace in sorted({scenario.namespace for scenario in staying}):
        yield f"  {_kubectl(options, namespace, 'get', 'pods,events', '-o', 'wide')}"
    yield from _costs(staying)
    yield "Remove the kept objects before you start a new run (--rerun-failed does so itself):"
    yield f"  {_to_remove(run, options)}"


def about_running_again(report: Report, folder: Path, *, is_cluster_gone: bool = False) -> Iterator[str]:
    """Yield the lines that give the --rerun-failed command, if the run did not pass."""
    if not report.exit_code or not rerun.not_passed(report):
        return
    if is_cluster_gone:
        yield (
            "The lab stops now, and a new one is another cluster. "
            f"To use --rerun-failed, start the lab before the first run, with `{_command('lab', 'up')}`."
        )
        return
    yield "To run again what did not pass, and merge the results:"
    yield f"  {_command('run', '--rerun-failed', str(folder))}"


def about_lab_left_up() -> str:
    return f"The lab stays up, because it has the kept objects. Stop it with `{_command('lab', 'down')}`."
