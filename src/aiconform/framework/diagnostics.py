"""After a scenario has gone wrong: the state of its objects, and whether something else may be the cause."""

import contextlib
from collections.abc import Iterator

from aiconform.errors import Inconclusive, UsageError, Violation
from aiconform.framework.events import events_of
from aiconform.framework.workspace import Workspace
from aiconform.kube.client import ApiError
from aiconform.kube.objects import Json, is_true, name_of
from aiconform.kube.outages import RECOVERY_SECONDS


def _describe(workspace: Workspace, path: str, obj: Json) -> Iterator[str]:
    status = obj.get("status") or {}
    if obj["kind"] == "Pod":
        yield f"Pod {name_of(obj)}: {status.get('phase')}, node {obj['spec'].get('nodeName', 'not chosen')}"
        for name in (container["name"] for container in obj["spec"]["containers"]):
            with contextlib.suppress(ApiError):  # it never started, or its node is gone
                log = workspace.cluster.text_once(f"{path}/log", container=name, tailLines=10, limitBytes=4000)
                yield from (f"  log of {name}: {line}" for line in log.splitlines()[-10:])
    elif status:
        yield f"{obj['kind']} {name_of(obj)}: {status}"
    yield from (f"  event: {warning}" for warning in events_of(workspace, name_of(obj), only_warnings=True)[-10:])


def diagnose(workspace: Workspace) -> Iterator[str]:
    """The last state of a scenario's objects, for whoever has to find out what went wrong."""
    try:
        for path in workspace.own | workspace.outside | workspace.shared:
            if obj := workspace.cluster.find(path):
                yield from _describe(workspace, path, obj)
    except (ApiError, UsageError) as error:
        yield f"could not read more: {error}"


def _is_silent(workspace: Workspace, pod_path: str) -> bool:
    """A dead node stays Ready for most of a minute. Reading a log shows at once that its kubelet is gone."""
    if pod := workspace.cluster.find(pod_path):
        try:
            workspace.cluster.text_once(f"{pod_path}/log", container=pod["spec"]["containers"][0]["name"], limitBytes=1)
        except ApiError as error:
            return error.status == 0 or error.status >= 500
    return False


def _disturbances(workspace: Workspace) -> Iterator[str]:
    cluster = workspace.cluster
    for name in set(workspace.nodes.values()):
        if not (node := cluster.find(f"/api/v1/nodes/{name}")):
            yield f"node {name} left the cluster"
        elif node["spec"].get("unschedulable") or not is_true(node.get("status", {}), "Ready"):
            yield f"node {name} was cordoned or stopped being Ready"
        elif any(_is_silent(workspace, path) for path, where in workspace.nodes.items() if where == name):
            yield f"node {name} stopped answering"
    if (outage := cluster.outages.last()).ended > workspace.began - RECOVERY_SECONDS:
        yield f"the API server was failing ({outage.what})"


def inconclusive_if_disrupted(workspace: Workspace, violation: Violation) -> Exception:
    """What did not happen is the platform's failure only if the API server and the scenario's nodes were there."""
    try:
        cause = next(_disturbances(workspace), None)
    except (ApiError, UsageError) as error:
        cause = str(error)
    return Inconclusive(f"{cause}, which may be why {violation}. Run again") if cause else violation
