"""The generic node autoscaler, which the adapters for known ones extend."""

import re

from aiconform.config import ClusterAutoscaling
from aiconform.providers.base import Provider

CAPACITY_ERROR = re.compile(
    r"quota|stock|insufficient\w*capacity|out of resources|max node group size|limits? .*exceed|exceed limits"
    r"|FailedScaleUp|backoff after failed|NotTriggerScaleUp.*untolerated taint|did not tolerate",
    re.IGNORECASE,
)


class Autoscaler(Provider):
    """A node autoscaler that cannot be detected from inside the cluster, as on managed clouds."""

    KEY = "unseen"
    NAME = "an autoscaler that does not show itself"

    def pools(self) -> list[str]:
        """Return the autoscaler's own names for its node pools."""
        return []

    def check(self, settings: ClusterAutoscaling) -> None:
        """Raise Inconclusive if the pool is not set up to grow and shrink for the suite's pods."""

    def capacity_error(self, events: list[str], is_pool_seen: bool) -> str | None:
        """Return why the autoscaler cannot add a node, if a pending pod's events report it.

        `is_pool_seen` is whether any node has the pool's label.
        """
        return next(filter(CAPACITY_ERROR.search, events), None)

    def idle_seconds(self) -> float:
        """Return how long the pool is set to keep an empty node, or 0 if that cannot be read."""
        return 0
