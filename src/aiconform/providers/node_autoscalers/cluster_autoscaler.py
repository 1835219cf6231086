"""Cluster Autoscaler, which is detected by its status ConfigMap."""

import re
from datetime import datetime, timedelta

from aiconform.kube import pod_lookup
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json
from aiconform.kube.permissions import cluster_wide
from aiconform.providers.node_autoscalers.base import Autoscaler

# Its chart puts the cloud provider before its name.
CHART_CLOUDS = (
    "aws",
    "azure",
    "civo",
    "clusterapi",
    "coreweave",
    "exoscale",
    "externalgrpc",
    "gce",
    "hetzner",
    "kwok",
    "magnum",
    "oci",
    "rancher",
)
FRESH = timedelta(minutes=15)
NO_SUCH_POOL = re.compile(r"NotTriggerScaleUp: [^:]*: \d+ node\(s\) didn't match Pod's node affinity/selector$")


def _status(cluster: Cluster) -> Json | None:
    """Return the status ConfigMap, or None if it is missing or reading it is Forbidden."""
    try:
        return cluster.find("/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status")
    except ApiError as error:
        if error.status != 403:  # without permission, it is tested as a generic autoscaler
            raise
        return None


class ClusterAutoscaler(Autoscaler):
    """The Kubernetes Cluster Autoscaler."""

    KEY = "clusterAutoscaler"
    NAME = "Cluster Autoscaler"
    PERMISSIONS = cluster_wide("", "configmaps", ["get"], name="cluster-autoscaler-status", optional=True)

    @classmethod
    def is_installed(cls, cluster: Cluster) -> bool:
        """Return whether the status ConfigMap was updated recently. It stays after the autoscaler is removed."""
        annotations = (_status(cluster) or {}).get("metadata", {}).get("annotations", {})
        last_updated = annotations.get("cluster-autoscaler.kubernetes.io/last-updated", "")
        match = re.match(r"(?P<time>\S+ [\d:]+)\S* (?P<zone>[+-]\d{4})", last_updated)
        if not match:
            return False
        return cluster.now() - datetime.fromisoformat(match["time"] + match["zone"]) < FRESH

    def own_pods(self) -> list[Json]:
        names = (f"{cloud}-cluster-autoscaler" for cloud in CHART_CLOUDS)
        return pod_lookup.matching(self.workspace.cluster, pod_lookup.by_app_name("cluster-autoscaler", *names))

    def pools(self) -> list[str]:
        """Return the node groups in the status, which is YAML from release 1.30, and free text before."""
        text = (_status(self.workspace.cluster) or {}).get("data", {}).get("status", "")
        return re.findall(r"^[ -]*[nN]ame: +(\S+)", text, re.MULTILINE)

    def pools_hint(self) -> str:
        """List the node groups. Their names are the cloud's, such as an Auto Scaling group's, and are on no label."""
        if names := self.pools():
            return f"{self.name} has the node groups {', '.join(names)}; give a label of a group's nodes, not its name"
        return ""

    def capacity_error(self, events: list[str], is_pool_seen: bool) -> str | None:
        event = super().capacity_error(events, is_pool_seen)
        if event and not is_pool_seen and NO_SUCH_POOL.search(event):
            return (
                f"none of Cluster Autoscaler's node groups ({', '.join(self.pools())}) creates nodes with the label "
                f"that clusterAutoscaling in the config names: {event}"
            )
        return event
