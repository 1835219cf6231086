"""The Karpenter node autoscaler."""

import re

from aiconform.config import ClusterAutoscaling
from aiconform.errors import Inconclusive, NoController
from aiconform.kube.objects import Json, condition, describe_condition, name_of
from aiconform.kube.permissions import LIST, cluster_wide
from aiconform.providers.node_autoscalers.base import Autoscaler

POOL_LABEL = "karpenter.sh/nodepool"
SECONDS = {"h": 3600, "m": 60, "s": 1}


class Karpenter(Autoscaler):
    """Karpenter, whose pools are NodePool objects."""

    KEY = "karpenter"
    NAME = "Karpenter"
    API = ("karpenter.sh", "NodePool", ("v1",))
    PERMISSIONS = (
        *cluster_wide("karpenter.sh", "nodepools", LIST),
        *cluster_wide("", "events", LIST, only_with="karpenter.sh"),
    )
    _pool: Json | None = None

    def _pools(self) -> list[Json]:
        return self.workspace.cluster.list(f"/apis/{self.api_version}/nodepools")

    def pools(self) -> list[str]:
        return list(map(name_of, self._pools()))

    def check(self, settings: ClusterAutoscaling) -> None:
        if settings.label != POOL_LABEL:  # the pool may be another autoscaler's
            return
        pool = next((each for each in self._pools() if name_of(each) == settings.pool), None)
        if not pool:
            raise Inconclusive(
                f"there is no NodePool {settings.pool}; there are: {', '.join(self.pools()) or 'none'}. "
                "Correct clusterAutoscaling.pool in the config"
            )
        ready = condition(pool.get("status", {}), "Ready")
        if not ready:
            raise NoController(self.name, f"NodePool {settings.pool} has no status")
        if ready["status"] != "True":
            raise Inconclusive(f"Karpenter NodePool {settings.pool} cannot add nodes: {describe_condition(ready)}")
        if pool["spec"].get("disruption", {}).get("consolidateAfter") == "Never" or "replicas" in pool["spec"]:
            raise Inconclusive(
                f"NodePool {settings.pool} is set to keep its nodes (by consolidateAfter: Never, or by replicas), so "
                "scale-down cannot be tested. Set clusterAutoscaling.pool to a NodePool that removes empty nodes"
            )
        self._pool = pool

    def capacity_error(self, events: list[str], is_pool_seen: bool) -> str | None:
        """Also search the NodeClaim's events. Karpenter reports a cloud's lack of capacity there, and deletes it."""
        settings = self.workspace.config.cluster_autoscaling
        nominated = " ".join(event for event in events if event.startswith("Nominated"))
        if claims := re.findall(r"nodeclaim/([\w.-]+)", nominated):
            selector = "involvedObject.kind=NodeClaim,reason=InsufficientCapacityError"
            for event in self.workspace.cluster.list("/api/v1/events", fieldSelector=selector):
                if event["involvedObject"]["name"] in claims:
                    return str(event["message"])
        elif settings and settings.device_class and self._pool:
            return "Karpenter ignores pods with ResourceClaims unless its setting IGNORE_DRA_REQUESTS is false"
        return super().capacity_error(events, is_pool_seen)

    def idle_seconds(self) -> float:
        """Return the NodePool's `consolidateAfter`, in seconds."""
        after = self._pool["spec"].get("disruption", {}).get("consolidateAfter", "") if self._pool else ""
        return sum(int(count) * SECONDS[unit] for count, unit in re.findall(r"(\d+)([hms])", after))
