"""GKE's Custom Metrics Stackdriver Adapter, which reads Cloud Monitoring and uses its names for metrics and labels."""

from aiconform.framework.labels import ROLE
from aiconform.framework.workspace import Workspace
from aiconform.providers.monitoring.google import Google

NAME = "Custom Metrics Stackdriver Adapter"
COLLECTOR_GROUP = Google.API[0]
LABEL_PREFIX = "metric.labels."  # the adapter rejects a bare label in an external metric's selector
# The adapter answers 404 also when Cloud Monitoring denies it access.
ADVICE = (
    "The Stackdriver adapter reads Cloud Monitoring. Check that managed collection for Prometheus is enabled on the "
    "cluster, and that the adapter's ServiceAccount has the IAM role roles/monitoring.viewer"
)


def is_adapter(service: str) -> bool:
    """Return whether this is the name of the adapter's Service."""
    return "stackdriver" in service


def metric_name(gauge: str) -> str:
    """Return the adapter's name for a gauge that Google's managed Prometheus has collected."""
    return f"prometheus.googleapis.com|{gauge}|gauge"


def ensure_collected(workspace: Workspace, role: str) -> None:
    """Create the PodMonitoring that the adapter needs, if the config chose or described another monitoring system."""
    has_monitor = any(obj["kind"] == Google.API[1] for obj in workspace.own.values())
    if not has_monitor and Google.is_installed(workspace.cluster):
        Google(workspace).request_scraping({ROLE: role})
