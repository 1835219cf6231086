"""Cluster Autoscaler, known by its status ConfigMap."""

import re
from datetime import UTC, datetime, timedelta

from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json
from aiconform.kube.permissions import cluster_wide
from aiconform.providers.node_autoscalers.base import Autoscaler

FRESH = timedelta(minutes=15)
NO_SUCH_POOL = re.compile(r"NotTriggerScaleUp: [^:]*: \d+ node\(s\) didn't match Pod's node affinity/selector$")


def _status(cluster: Cluster) -> Json | None:
    try:
        return cluster.find("/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status")
    except ApiError as error:
        if error.status != 403:  # it is then judged like one that does not show itself
            raise
        return None


class ClusterAutoscaler(Autoscaler):
    KEY = "clusterAutoscaler"
    NAME = "Cluster Autoscaler"
    PERMISSIONS = cluster_wide("", "configmaps", ["get"], name="cluster-autoscaler-status", optional=True)

    @classmethod
    def is_installed(cls, cluster: Cluster) -> bool:
        """The ConfigMap outlives the program, so only a fresh one counts."""
        annotations = (_status(cluster) or {}).get("metadata", {}).get("annotations", {})
        found = re.match(
            r"(\S+ [\d:]+)\S* ([+-]\d{4})", annotations.get("cluster-autoscaler.kubernetes.io/last-updated", "")
        )
        return bool(found and datetime.now(UTC) - datetime.fromisoformat(found[1] + found[2]) < FRESH)

    def pools(self) -> list[str]:
        """The status is YAML from 1.30, and free text before."""
        text = (_status(self.workspace.cluster) or {}).get("data", {}).get("status", "")
        return re.findall(r"^[ -]*[nN]ame: +(\S+)", text, re.MULTILINE)

    def capacity_error(self, events: list[str], is_pool_seen: bool) -> str | None:
        if not is_pool_seen and (event := next(filter(NO_SUCH_POOL.search, events), None)):
            return f"none of its groups ({', '.join(self.pools())}) gives nodes with the pool's label: {event}"
        return super().capacity_error(events, is_pool_seen)
