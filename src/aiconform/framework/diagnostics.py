"""After a scenario goes wrong: collects the state of its objects, and checks whether a disruption may be the cause."""

import contextlib
from collections.abc import Iterator

from aiconform.errors import Inconclusive, UsageError, Violation
from aiconform.framework.events import events_of
from aiconform.framework.workspace import Workspace
from aiconform.kube.client import ApiError
from aiconform.kube.objects import Json, is_true, name_of
from aiconform.kube.outages import RECOVERY_SECONDS


def _describe(workspace: Workspace, path: str, obj: Json) -> Iterator[str]:
    """Yield lines with an object's status and warning events, and for a pod the end of its logs."""
    status = obj.get("status") or {}
    if obj["kind"] == "Pod":
        yield f"Pod {name_of(obj)}: {status.get('phase')}, node {obj['spec'].get('nodeName', 'not assigned')}"
        for name in (container["name"] for container in obj["spec"]["containers"]):
            with contextlib.suppress(ApiError):  # it never started, or its node is gone
                log = workspace.cluster.text_once(f"{path}/log", container=name, tailLines=10, limitBytes=4000)
                yield from (f"  log of {name}: {line}" for line in log.splitlines()[-10:])
    elif status:
        yield f"{obj['kind']} {name_of(obj)}: {status}"
    yield from (f"  event: {warning}" for warning in events_of(workspace, name_of(obj), only_warnings=True)[-10:])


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


def _disruptions(workspace: Workspace) -> Iterator[str]:
    """Yield each problem with the scenario's nodes or the API server that could explain a failure."""
    cluster = workspace.cluster
    for name in set(workspace.nodes.values()):
        node = cluster.find(f"/api/v1/nodes/{name}")
        pod_paths = [path for path, node_name in workspace.nodes.items() if node_name == name]
        if not node:
            yield f"node {name} left the cluster"
        elif node["spec"].get("unschedulable") or not is_true(node.get("status", {}), "Ready"):
            yield f"node {name} was cordoned or stopped being Ready"
        elif any(_is_kubelet_unreachable(workspace, path) for path in pod_paths):
            yield f"the kubelet of node {name} stopped answering"
    outage = cluster.outages.last()
    if outage.ended > workspace.began - RECOVERY_SECONDS:
        yield f"the API server was failing ({outage.what})"


def inconclusive_if_disrupted(workspace: Workspace, violation: Violation) -> Exception:
    """Return the violation, or Inconclusive if the API server or one of the scenario's nodes was disrupted.

    Something that did not happen is the platform's failure only if both were working.
    """
    try:
        cause = next(_disruptions(workspace), None)
    except (ApiError, UsageError) as error:
        cause = str(error)
    if not cause:
        return violation
    return Inconclusive(f"{cause}, which may have caused this failure: {violation}. Run again")
