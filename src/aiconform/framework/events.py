"""Reads the Events about a scenario's objects, the oldest first."""

import re
from dataclasses import dataclass
from datetime import datetime

from aiconform.framework.workspace import Workspace
from aiconform.kube.objects import Json, name_of

_ADMISSION_DENIAL = re.compile(r"\bpods? .*is forbidden|denied the request|exceeded quota")


@dataclass(frozen=True)
class Event:
    """What an Event says, and which component reported it."""

    reason: str
    message: str
    is_warning: bool
    source: str

    def __str__(self) -> str:
        return f"{self.reason}: {self.message}"


def last_seen(event: Json) -> tuple[int, int]:
    """Return a key that sorts Events by their latest occurrence. The API server lists them by their first.

    A repeat moves `lastTimestamp` in the core format, and `series.lastObservedTime` in that of events.k8s.io.
    The former has whole seconds only, so within a second the Event that was written last is the latest.
    """
    metadata = event.get("metadata", {})
    reported = [(event.get("series") or {}).get("lastObservedTime")]
    reported += [event.get(key) for key in ("lastTimestamp", "eventTime", "firstTimestamp")]
    times = filter(None, reported if any(reported) else [metadata.get("creationTimestamp")])
    version = metadata.get("resourceVersion", "")
    seconds = max((int(datetime.fromisoformat(time).timestamp()) for time in times), default=0)
    return seconds, int(version) if version.isdecimal() else 0


def _list_events(workspace: Workspace, selector: str) -> list[Json]:
    """List Events, without those that an earlier run in the same namespace left about an object of the same name."""
    uids = {(obj["kind"], name_of(obj)): obj["metadata"].get("uid") for obj in workspace.own.values()}

    def is_current(event: Json) -> bool:
        about = event["involvedObject"]
        ours = uids.get((about.get("kind"), about.get("name")))
        return not ours or about.get("uid", ours) == ours

    events = workspace.cluster.list(f"/api/v1/namespaces/{workspace.namespace}/events", fieldSelector=selector)
    return sorted(filter(is_current, events), key=last_seen)


def history_of(workspace: Workspace, name: str, kind: str = "") -> list[Event]:
    """Return the events of the named object. Without `kind`, those of every object that has this name."""
    return [
        Event(
            reason=event.get("reason", ""),
            message=event.get("message", ""),
            is_warning=event.get("type") == "Warning",
            source=event.get("reportingComponent") or event.get("source", {}).get("component", ""),
        )
        for event in _list_events(workspace, f"involvedObject.name={name}")
        if kind in ("", event["involvedObject"].get("kind"))
    ]


def events_of(workspace: Workspace, name: str, *, only_warnings: bool = False) -> list[str]:
    """Return the events of the named object, each as "reason: message"."""
    return [str(event) for event in history_of(workspace, name) if event.is_warning or not only_warnings]


def events_with_children(workspace: Workspace, name: str, selector: str = "") -> list[Json]:
    """Return the events of an object, and of the children whose names start with its name."""
    events = _list_events(workspace, selector)
    return [event for event in events if event["involvedObject"].get("name", "").startswith(name)]


def admission_denial_for(workspace: Workspace, name: str) -> str | None:
    """Return the message of an event in which admission or a quota rejected one of this object's children."""
    messages = (event.get("message", "") for event in events_with_children(workspace, name, "type=Warning"))
    return next(filter(_ADMISSION_DENIAL.search, messages), None)
