"""Reads the state of pods and other objects, for use in waits."""

from aiconform.kube.objects import Json, condition


def is_scheduled(pod: Json) -> bool:
    """Return whether the pod is bound to a node."""
    return bool(pod["spec"].get("nodeName"))


def unschedulable_message(pod: Json) -> str | None:
    """Return the scheduler's message, which may be empty, if it marked the pod Unschedulable. Otherwise None."""
    scheduled = condition(pod.get("status", {}), "PodScheduled") or {}
    if scheduled.get("reason") != "Unschedulable":
        return None
    return str(scheduled.get("message", ""))
