"""OpenShift's monitoring: two Prometheuses that listen only on localhost, behind one Thanos Querier."""

import re
from collections.abc import Iterable

from aiconform.errors import Inconclusive
from aiconform.framework.workspace import Workspace
from aiconform.kube import discovery
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json
from aiconform.kube.permissions import cluster_wide
from aiconform.providers.monitoring.query import NeedsToken

PLATFORM = "openshift-monitoring"
USER_WORKLOADS = "openshift-user-workload-monitoring"
NAMESPACES = (PLATFORM, USER_WORKLOADS)
PERMISSIONS = cluster_wide("route.openshift.io", "routes", ["get"], name="thanos-querier", optional=True)
_ROUTE = f"/apis/route.openshift.io/v1/namespaces/{PLATFORM}/routes/thanos-querier"


def is_platform(cluster: Cluster) -> bool:
    """Return whether the cluster is OpenShift. Elsewhere, a tenant may create a namespace with one of its names."""
    return "security.openshift.io" in discovery.groups(cluster)


def advice(prometheuses: Iterable[Json]) -> str:
    """Return what to do about the platform's Prometheus not seeing the test pods, given all Prometheus objects."""
    purpose = "That Prometheus monitors only OpenShift itself"
    if any(obj.get("metadata", {}).get("namespace") == USER_WORKLOADS for obj in prometheuses):
        return f"{purpose}, and the one for user workloads is enough"
    return (
        f"{purpose}. Enable user workload monitoring: set enableUserWorkload: true in config.yaml of the ConfigMap "
        f"{PLATFORM}/cluster-monitoring-config"
    )


def is_thanos_querier(url: str) -> bool:
    """Return whether a URL is that of Thanos Querier's Route or Service."""
    return bool(re.match(rf"https://thanos-querier[-.]{PLATFORM}\.", url))


def query_url(workspace: Workspace) -> str:
    """Return the URL of Thanos Querier's Route. Raise Inconclusive if the config has no token for it."""
    if not workspace.config.monitoring.token_env:
        raise NeedsToken("OpenShift's Thanos Querier", "oc whoami -t", "OC_TOKEN", "cluster-monitoring-view")
    instead = "Set monitoring.url in the config to Thanos Querier's URL"
    try:
        host = workspace.cluster.get(_ROUTE)["spec"].get("host", "")
    except ApiError as error:
        raise Inconclusive(f"the Route {PLATFORM}/thanos-querier cannot be read: {error}. {instead}") from error
    if not re.fullmatch(r"[a-z0-9.-]+", host):
        raise Inconclusive(f"the Route {PLATFORM}/thanos-querier has no valid host. {instead}")
    return f"https://{host}"
