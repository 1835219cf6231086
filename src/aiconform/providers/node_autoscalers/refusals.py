"""Reads a pending pod's events for an autoscaler's refusal to add a node, and says what to do about it."""

import re
from dataclasses import dataclass

from aiconform.framework.events import Event

CAPACITY_ERROR = re.compile(
    r"quota|stock|insufficient\w*capacity|out of resources|max node group size|limits? .*exceed|exceed limits"
    r"|FailedScaleUp|backoff after failed|NotTriggerScaleUp.*untolerated taint|did not tolerate",
    re.IGNORECASE,
)
# How Cluster Autoscaler and Karpenter report that they are adding a node for a pod, each with how it says that it
# will not. Karpenter shares its reason with the scheduler.
REFUSAL_BY_ATTEMPT = {
    "TriggeredScaleUp": "NotTriggerScaleUp:",
    "Nominated": "FailedScheduling: Failed to schedule pod",
}
REFUSALS = tuple(REFUSAL_BY_ATTEMPT.values())
ABOUT_NODES = re.compile(r"scale|scaling|provision|node|capacity|instance|machine", re.IGNORECASE)

# One message can give a reason for each of the autoscaler's pools, so the advice of every match is given.
ADVICE = (
    (
        r"cannot allocate all claims",
        "Cluster Autoscaler can rarely predict the DRA devices of a pool that has no node, so start the pool with one "
        "node. If it has one, check clusterAutoscaling.deviceClass in the config",
    ),
    (
        r"Dynamic Resource Allocation requirements",
        "Karpenter ignores pods with ResourceClaims unless its setting IGNORE_DRA_REQUESTS is false. Change that, or "
        "name a pool with a device plugin and set clusterAutoscaling.resource in the config",
    ),
    (
        r"NotTriggerScaleUp.*\d Insufficient \S+/",
        "Cluster Autoscaler does not expect the accelerator on a new node. Check clusterAutoscaling.resource in the "
        "config. If the pool has no node, start it with one, or declare the accelerator in the pool's node template",
    ),
    (
        r"max node group size|exceed limits|limits? .*(exceed|exhausted)",
        "Raise the pool's maximum size or its limits, so that one more node fits",
    ),
    (
        r"max total nodes|max cluster .* limit|cluster node count limit|exceeded quota: \"",
        "Raise the autoscaler's limit on the nodes or resources of the whole cluster",
    ),
    (
        r"not ready for scale-up",
        "Cluster Autoscaler does not grow a pool that it finds unhealthy. Repair or remove the pool's NotReady nodes",
    ),
    (
        r"(?i)(?<!exceeded )quota|of stock|stock-?out|insufficient ?\w*capacity|out of resources"
        r"|FailedScaleUp|backoff after failed|no instance type [^=]*offering",
        "Check the cloud's quota for the machine type. If it is out of stock, allow more zones or types, or run "
        "again later",
    ),
    (
        r"no instance type [^=]*(resources|requirements), |filtered out all",
        "Check that the pool allows a machine type with the accelerator that clusterAutoscaling in the config names",
    ),
    (r"NodeClassRef not ready", "Check the status of the NodePool's node class"),
    (
        r"untolerated taint|did not tolerate",
        "If the pool's nodes are tainted, set probe.tolerations in the config",
    ),
)
# Every other pool gives such a reason, so it explains a refusal only if there is no other.
NOT_ITS_POOL = re.compile(
    r"NotTriggerScaleUp: [^:]*:( \d+ node\(s\) didn't match Pod's node affinity/selector| ?)$"
    r"|Failed to schedule pod, .*(does not have known values|no (dynamic )?nodepools found)"
)
NOT_ITS_POOL_ADVICE = (
    "Enable autoscaling for the pool, and check the label and the pool under clusterAutoscaling in the config. "
    "If the pool has no node, start it with one, or declare that label in the pool's node template"
)
UNKNOWN_ADVICE = "The suite does not know this message. Look for its cause in the autoscaler's log"


@dataclass(frozen=True)
class Refusal:
    """Why an autoscaler is not adding a node."""

    message: str
    advice: str
    is_definite: bool  # whether waiting is pointless; otherwise a node may still come

    def __str__(self) -> str:
        return f"{self.message.rstrip('. ')}. {self.advice}"


def advice_for(message: str) -> str | None:
    """Return what to do about a refusal, or None if it is not a known one."""
    if found := [advice for pattern, advice in ADVICE if re.search(pattern, message)]:
        return ". ".join(found)
    return NOT_ITS_POOL_ADVICE if NOT_ITS_POOL.search(message) else None


def is_attempt(event: str) -> bool:
    """Return whether an event says that a node is being added for the pod."""
    return event.partition(":")[0] in REFUSAL_BY_ATTEMPT


def is_unknown_complaint(event: Event) -> bool:
    """Return whether an event may be the refusal of an autoscaler that is not built in."""
    is_complaint = event.is_warning and event.reason not in REFUSAL_BY_ATTEMPT
    return is_complaint and bool(ABOUT_NODES.search(f"{event.source} {event.reason}"))


def still_standing(events: list[Event]) -> list[Event]:
    """Return the latest attempt to add a node and what followed it, without the scheduler's events.

    On a cluster with two autoscalers, one refuses the pod while the other adds its node, so that is left out too.
    """
    events = [event for event in events if event.reason != "FailedScheduling" or str(event).startswith(REFUSALS)]
    attempts = [index for index, event in enumerate(events) if event.reason in REFUSAL_BY_ATTEMPT]
    if not attempts:
        return events
    since = events[attempts[-1] :]
    of_others = tuple(text for reason, text in REFUSAL_BY_ATTEMPT.items() if reason != since[0].reason)
    return [event for event in since if not str(event).startswith(of_others)]
