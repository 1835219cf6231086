"""What the cluster's events say of a scenario's objects."""

import re

from aiconform.framework.workspace import Workspace
from aiconform.kube.objects import Json

_REFUSAL = re.compile(r"\bpods? .*is forbidden|denied the request|exceeded quota")


def _listed(workspace: Workspace, selector: str) -> list[Json]:
    return workspace.cluster.list(f"/api/v1/namespaces/{workspace.namespace}/events", fieldSelector=selector)


def events_of(workspace: Workspace, name: str, *, only_warnings: bool = False) -> list[str]:
    found = _listed(workspace, f"involvedObject.name={name}" + ",type=Warning" * only_warnings)
    return [f"{event.get('reason')}: {event.get('message')}" for event in found]


def events_with_children(workspace: Workspace, name: str, selector: str = "") -> list[Json]:
    """Those of an object, and of the children that are named after it."""
    return [event for event in _listed(workspace, selector) if event["involvedObject"].get("name", "").startswith(name)]


def admission_denial_for(workspace: Workspace, name: str) -> str | None:
    """Why admission refused a pod, or a quota anything, that a controller wanted for this object."""
    said = (event.get("message", "") for event in events_with_children(workspace, name, "type=Warning"))
    return next(filter(_REFUSAL.search, said), None)
