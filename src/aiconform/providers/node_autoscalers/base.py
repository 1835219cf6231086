"""The generic node autoscaler, which the adapters for known ones extend."""

from aiconform.config import ClusterAutoscaling
from aiconform.framework.events import Event
from aiconform.kube.objects import Json
from aiconform.providers.base import Provider
from aiconform.providers.node_autoscalers import refusals
from aiconform.providers.node_autoscalers.refusals import CAPACITY_ERROR, Refusal

__all__ = ["CAPACITY_ERROR", "Autoscaler"]


class Autoscaler(Provider):
    """A node autoscaler that cannot be detected from inside the cluster, as on managed clouds."""

    KEY = "unseen"
    NAME = "an autoscaler that does not show itself"

    def pools(self) -> list[str]:
        """Return the autoscaler's own names for its node pools."""
        return []

    def pools_hint(self) -> str:
        """Return a text that helps to fill in `clusterAutoscaling`, or an empty one."""
        names = self.pools()
        return f"{self.name} has these pools: {', '.join(names)}" if names else ""

    def accelerator_pool(self) -> tuple[str, str] | None:
        """Return the node label and value of a pool that is set up for accelerators, which may have no node yet."""
        return None

    def check(self, settings: ClusterAutoscaling) -> None:
        """Raise Inconclusive if the pool is not set up to grow and shrink for the suite's pods."""

    def taints(self) -> list[Json]:
        """Return the taints that a new node of the pool will have, if they can be read. Call `check` first."""
        return []

    def capacity_error(self, events: list[str], is_pool_seen: bool) -> str | None:
        """Return why the autoscaler cannot add a node, if a pending pod's events report it.

        `events` start at the latest attempt to add one. `is_pool_seen` is whether any node has the pool's label.
        """
        found = [
            event
            for event in reversed(events)
            if event.startswith(refusals.REFUSALS) or (CAPACITY_ERROR.search(event) and not refusals.is_attempt(event))
        ]
        return min(found, key=lambda event: bool(refusals.NOT_ITS_POOL.search(event)), default=None)

    def refusal(self, events: list[Event], is_pool_seen: bool) -> Refusal | None:
        """Return the refusal that no later attempt to add a node has overtaken, given a pending pod's events."""
        standing = refusals.still_standing(events)
        texts = list(map(str, standing))
        message = self.capacity_error(texts, is_pool_seen)
        if not message:
            complaint = next(filter(refusals.is_unknown_complaint, reversed(standing)), None)
            if not complaint:
                return None
            return Refusal(str(complaint), refusals.advice_for(str(complaint)) or refusals.UNKNOWN_ADVICE, False)
        advice = refusals.advice_for(message)
        # After a cloud's error, an autoscaler tries another zone or type, and need not say so: Cluster Autoscaler
        # repeats an event at most every 5 minutes, and Karpenter every 2. It does say when it has no option left.
        may_be_retrying = any(map(refusals.is_attempt, texts)) and not message.startswith(refusals.REFUSALS)
        return Refusal(message, advice or refusals.UNKNOWN_ADVICE, bool(advice) and not may_be_retrying)

    def idle_seconds(self) -> float:
        """Return how long the pool is set to keep an empty node, or 0 if that cannot be read."""
        return 0

    def why_node_kept(self) -> str | None:
        """Return the setting that has lately kept the autoscaler from removing an empty node, and what to do."""
        return None
