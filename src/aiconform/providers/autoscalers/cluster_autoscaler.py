"""Cluster Autoscaler, known by its status ConfigMap."""

import re

from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json
from aiconform.providers.autoscalers.base import Autoscaler

NO_SUCH_POOL = re.compile(r"NotTriggerScaleUp: [^:]*: \d+ node\(s\) didn't match Pod's node affinity/selector$")


def _status(cluster: Cluster) -> Json | None:
    try:
        return cluster.find("/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status")
    except ApiError as error:
        if error.status != 403:  # it is then judged like one that does not show itself
            raise
        return None


class ClusterAutoscaler(Autoscaler):
    KEY, NAME = "clusterAutoscaler", "Cluster Autoscaler"

    @classmethod
    def is_installed(cls, cluster: Cluster) -> bool:
        return bool(_status(cluster))

    def pools(self) -> list[str]:
        """The status is YAML from 1.30, and free text before."""
        text = (_status(self.workspace.cluster) or {}).get("data", {}).get("status", "")
        return re.findall(r"^[ -]*[nN]ame: +(\S+)", text, re.MULTILINE)

    def excuse(self, events: list[str], is_pool_seen: bool) -> str | None:
        if not is_pool_seen and (event := next(filter(NO_SUCH_POOL.search, events), None)):
            return f"none of its groups ({', '.join(self.pools())}) gives nodes with the pool's label: {event}"
        return super().excuse(events, is_pool_seen)
