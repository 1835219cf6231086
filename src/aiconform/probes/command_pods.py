"""Runs any command in a pod that is built like the probe's, and returns how it ended."""

from collections.abc import Sequence
from dataclasses import dataclass

from aiconform.documents import overlay
from aiconform.errors import Inconclusive
from aiconform.kube.objects import Json, name_of
from aiconform.kube.wait import NotYet
from aiconform.probes.accelerator_pod_factory import CONTAINER
from aiconform.probes.accelerator_pods import AcceleratorPods
from aiconform.probes.pods import Probes

LOG_LINES = 200
LINES_IN_EVIDENCE = 10


@dataclass(frozen=True)
class CommandResult:
    """How a command ended."""

    exit_code: int
    log: str  # the last lines of its standard output and standard error
    pod: Json


def _pod(pods: Probes | AcceleratorPods, name: str) -> Json:
    """Build a pod of one container, with no volume of the probe's."""
    if isinstance(pods, Probes):
        return pods.plain_pod(name, [])
    pod = pods.plan(name).pod
    del pod["spec"]["volumes"]
    for key in ("volumeMounts", "workingDir"):
        del pod["spec"]["containers"][0][key]
    return pod


def run_command(
    pods: Probes | AcceleratorPods,
    name: str,
    command: Sequence[str],
    *,
    pod: Json | None = None,
    container: Json | None = None,
    seconds: float = 60,
) -> CommandResult:
    """Run a command in a new pod, wait until it ends, and record that in the evidence.

    Given leased accelerators as `pods`, the pod gets one of them. `pod` is merged into the pod, and `container` into
    its container. The command has `seconds` to run, besides `timeouts.podStart`.
    """
    if isinstance(command, str):
        raise TypeError('the command must be a list of words, such as ["sh", "-c", "..."]')
    probes = pods if isinstance(pods, Probes) else pods.probes
    workspace = probes.workspace
    wanted = overlay(_pod(pods, name), pod)
    literal = [word.replace("$", "$$") for word in command]  # the kubelet expands $(NAME), and turns $$ into $
    wanted["spec"]["containers"][0] = overlay(wanted["spec"]["containers"][0] | {"command": literal}, container)
    created = workspace.create(wanted)

    def ended() -> CommandResult:
        log, state = probes.log(created, CONTAINER, LOG_LINES)
        if not state:
            raise NotYet("the command is still running")
        return CommandResult(state["exitCode"], log, workspace.read(created))

    result = workspace.wait(f"pod {name_of(created)} to end", ended, workspace.timeouts.pod_start + seconds)
    status = result.pod["status"]
    if "deletionTimestamp" in result.pod["metadata"] or status.get("reason"):  # such as Evicted
        cause = status.get("message") or status.get("reason") or "it was deleted"
        raise Inconclusive(f"pod {name_of(created)} was stopped before its command ended ({cause}); run again")
    workspace.observe(f"the command in pod {name_of(created)} exited with {result.exit_code}")
    for line in result.log.splitlines()[-LINES_IN_EVIDENCE:]:
        workspace.observe(f"it printed: {line}")
    return result
