"""Reads the Events about a scenario's objects."""

import re

from aiconform.framework.workspace import Workspace
from aiconform.kube.objects import Json

_ADMISSION_DENIAL = re.compile(r"\bpods? .*is forbidden|denied the request|exceeded quota")


def _list_events(workspace: Workspace, selector: str) -> list[Json]:
    return workspace.cluster.list(f"/api/v1/namespaces/{workspace.namespace}/events", fieldSelector=selector)


def events_of(workspace: Workspace, name: str, *, only_warnings: bool = False) -> list[str]:
    """Return the events of the named object, each as "reason: message"."""
    selector = f"involvedObject.name={name}"
    if only_warnings:
        selector += ",type=Warning"
    return [f"{event.get('reason')}: {event.get('message')}" for event in _list_events(workspace, selector)]


def events_with_children(workspace: Workspace, name: str, selector: str = "") -> list[Json]:
    """Return the events of an object, and of the children whose names start with its name."""
    events = _list_events(workspace, selector)
    return [event for event in events if event["involvedObject"].get("name", "").startswith(name)]


def admission_denial_for(workspace: Workspace, name: str) -> str | None:
    """Return the message of an event in which admission or a quota rejected one of this object's children."""
    messages = (event.get("message", "") for event in events_with_children(workspace, name, "type=Warning"))
    return next(filter(_ADMISSION_DENIAL.search, messages), None)
