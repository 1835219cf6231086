"""Reads the state of pods and other objects, for use in waits."""

from aiconform.kube.objects import Json, condition


def unschedulable_message(pod: Json) -> str | None:
    scheduled = condition(pod.get("status", {}), "PodScheduled") or {}
    return str(scheduled.get("message", "")) if scheduled.get("reason") == "Unschedulable" else None
