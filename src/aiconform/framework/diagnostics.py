"""After a scenario goes wrong: collects the state of its objects, and checks whether a disruption may be the cause."""

import contextlib
from collections.abc import Iterator

from aiconform import yaml_output
from aiconform.errors import Inconclusive, UsageError, Violation
from aiconform.framework.events import events_with_children, history_of
from aiconform.framework.workspace import Workspace
from aiconform.kube import node_state
from aiconform.kube.client import ApiError
from aiconform.kube.objects import Json, condition, container_statuses, name_of
from aiconform.kube.outages import RECOVERY_SECONDS

# The reasons of the events on a pod that the kubelet or Karpenter, Cluster Autoscaler, the scheduler or a taint evicts.
EVICTION_REASONS = ("Evicted", "ScaleDown", "Preempted", "TaintManagerEviction")


def _as_yaml(state: Json) -> list[str]:
    """Return a state as indented lines of YAML."""
    lines = yaml_output.dump(state, sort_keys=False, allow_unicode=True, width=1000).splitlines() if state else []
    return [f"  {line}" for line in lines]


def _pod_problems(status: Json) -> Json:
    """Return the parts of a pod's status that say why it does not run. For a healthy pod, there are none."""
    conditions = [each for each in status.get("conditions", []) if each["type"] == "PodScheduled"]
    problems = {
        "reason": status.get("reason"),
        "message": status.get("message"),
        "conditions": [each for each in conditions if each["status"] != "True"],
        "containerStatuses": [
            {"name": each["name"], "state": state}
            for each in container_statuses(status)
            if "waiting" in (state := each.get("state", {})) or state.get("terminated", {}).get("exitCode")
        ],
    }
    return {key: value for key, value in problems.items() if value}


def _describe(workspace: Workspace, path: str, obj: Json) -> Iterator[str]:
    """Yield lines with an object's status and warning events, and for a pod the end of its logs."""
    status = obj.get("status") or {}
    if obj["kind"] == "Pod":
        yield f"Pod {name_of(obj)}: {status.get('phase')}, node {obj['spec'].get('nodeName', 'not assigned')}"
        yield from _as_yaml(_pod_problems(status))
        for name in (container["name"] for container in obj["spec"]["containers"]):
            with contextlib.suppress(ApiError):  # it never started, or its node is gone
                log = workspace.cluster.text_once(f"{path}/log", container=name, tailLines=10, limitBytes=4000)
                yield from (f"  log of {name}: {line}" for line in log.splitlines()[-10:])
    elif status:
        yield f"{obj['kind']} {name_of(obj)}:"
        yield from _as_yaml({"status": status})
    warnings = [event for event in history_of(workspace, name_of(obj), obj["kind"]) if event.is_warning]
    yield from (f"  event: {warning}" for warning in warnings[-10:])


def diagnose(workspace: Workspace) -> Iterator[str]:
    """Yield lines that describe the last state of each of a scenario's objects."""
    try:
        for path in workspace.own | workspace.outside | workspace.shared:
            if obj := workspace.cluster.find(path):
                yield from _describe(workspace, path, obj)
    except (ApiError, UsageError) as error:
        yield f"could not collect the remaining diagnostics: {error}"


def _is_kubelet_unreachable(workspace: Workspace, pod_path: str) -> bool:
    """Return whether the kubelet of a pod's node does not respond.

    A dead node stays Ready for most of a minute, but a request for a log fails at once.
    """
    if pod := workspace.cluster.find(pod_path):
        try:
            workspace.cluster.text_once(f"{pod_path}/log", container=pod["spec"]["containers"][0]["name"], limitBytes=1)
        except ApiError as error:
            return error.status == 0 or error.status >= 500
    return False


def _evictions(workspace: Workspace) -> Iterator[str]:
    """Yield each eviction of a pod that the scenario relies on. Of a pod that is gone, only its events remain."""
    paths = [*workspace.nodes, *(path for path, obj in workspace.own.items() if obj["kind"] == "Pod")]
    events = events_with_children(workspace, "", "involvedObject.kind=Pod") if paths else []
    evicted = {event["involvedObject"]["name"]: event for event in events if event.get("reason") in EVICTION_REASONS}
    for path in dict.fromkeys(paths):
        name = path.rpartition("/")[2]
        pod = workspace.cluster.find(path)
        status = (pod or {}).get("status", {})
        if pod and not pod["metadata"].get("deletionTimestamp") and status.get("phase") != "Failed":
            continue  # an eviction can be refused or cancelled
        target = condition(status, "DisruptionTarget") or {}
        if target.get("status") == "True":
            yield f"pod {name} was evicted ({target.get('reason')})"
        elif sign := status if status.get("reason") == "Evicted" else evicted.get(name):
            yield f"pod {name} was evicted ({sign['reason']}: {sign.get('message')})"


def _disruptions(workspace: Workspace) -> Iterator[str]:
    """Yield each problem with the scenario's nodes, its pods or the API server that could explain a failure."""
    cluster = workspace.cluster
    for name in set(workspace.nodes.values()):
        node = cluster.find(f"/api/v1/nodes/{name}")
        pod_paths = [path for path, node_name in workspace.nodes.items() if node_name == name]
        if not node:
            yield f"node {name} left the cluster"
        elif node["spec"].get("unschedulable") or not node_state.is_ready(node):
            yield f"node {name} was cordoned or stopped being Ready"
        elif leaving := node_state.why_leaving(node):
            yield f"node {name} {leaving}"
        elif any(_is_kubelet_unreachable(workspace, path) for path in pod_paths):
            yield f"the kubelet of node {name} stopped answering"
    outage = cluster.outages.last()
    if outage.ended > workspace.began - RECOVERY_SECONDS:
        yield f"the API server was failing ({outage.what})"
    yield from _evictions(workspace)


def inconclusive_if_disrupted(workspace: Workspace, violation: Violation) -> Exception:
    """Return the violation, or Inconclusive if the API server or one of the scenario's nodes or pods was disrupted.

    Something that did not happen is the platform's failure only if all of them were working.
    """
    try:
        cause = next(_disruptions(workspace), None)
    except (ApiError, UsageError) as error:
        cause = str(error)
    if not cause:
        return violation
    return Inconclusive(f"{cause}, which may have caused this failure: {violation}. Run again")
