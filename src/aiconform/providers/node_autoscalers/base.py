"""A node autoscaler that does not show itself, as on managed clouds. The known ones add to this."""

import re

from aiconform.config import ClusterAutoscaling
from aiconform.providers.base import Provider

CAPACITY_ERROR = re.compile(
    r"quota|stock|insufficient\w*capacity|out of resources|max node group size|limits? .*exceed|exceed limits"
    r"|FailedScaleUp|backoff after failed|NotTriggerScaleUp.*untolerated taint|did not tolerate",
    re.IGNORECASE,
)


class Autoscaler(Provider):
    KEY, NAME = "unseen", "an autoscaler that does not show itself"

    def pools(self) -> list[str]:
        """The names that it knows its pools by."""
        return []

    def check(self, settings: ClusterAutoscaling) -> None:
        """Raises Inconclusive if the pool is not meant to grow and shrink for the suite's pods."""

    def capacity_error(self, events: list[str], is_pool_seen: bool) -> str | None:
        """Why no node can be had, going by a pending pod's events."""
        return next(filter(CAPACITY_ERROR.search, events), None)

    def idle_seconds(self) -> float:
        """How long the pool is set to keep an empty node, where that can be read."""
        return 0
