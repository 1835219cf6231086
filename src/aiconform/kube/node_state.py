"""Reads whether a node is in service, is being removed, or is switched off."""

from aiconform.kube.objects import Json, is_true

DRAINING_TAINTS = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted")  # set by node autoscalers
TERMINATION_TAINT = "cloud.google.com/impending-node-termination"
SHUTDOWN_TAINT = "node.cloudprovider.kubernetes.io/shutdown"  # the cloud reports that the machine is switched off


def _taint_among(node: Json, *keys: str) -> str | None:
    return next((taint["key"] for taint in node["spec"].get("taints", []) if taint["key"] in keys), None)


def is_ready(node: Json) -> bool:
    return is_true(node.get("status", {}), "Ready")


def why_leaving(node: Json) -> str | None:
    """Return what shows that a node is being drained or removed. A node autoscaler may only taint it."""
    if node["metadata"].get("deletionTimestamp"):
        return "is being deleted"
    if key := _taint_among(node, *DRAINING_TAINTS, TERMINATION_TAINT):
        return f"is cordoned for removal, by the taint {key}"
    return "is cordoned" if node["spec"].get("unschedulable") else None


def is_reclaimed(node: Json) -> bool:
    """Return whether the cloud is about to end a node, such as a spot instance, that no autoscaler is removing."""
    return bool(_taint_among(node, TERMINATION_TAINT)) and not _taint_among(node, *DRAINING_TAINTS)


def is_stopped(node: Json) -> bool:
    """Return whether a node is switched off and its Node object remains. One that is only NotReady may have crashed."""
    is_marked = _taint_among(node, *DRAINING_TAINTS, SHUTDOWN_TAINT) or is_true(node.get("status", {}), "Suspended")
    return bool(is_marked) and not is_ready(node)
