"""The probe as a model server that exposes metrics: its port, its metric names and its arguments."""

from aiconform.config import Config
from aiconform.framework.workspace import Workspace
from aiconform.kube.objects import Json

PORT = 8080

REQUESTS = "aiconform_requests_total"
TOKENS = "aiconform_tokens"
QUEUE_DEPTH = "aiconform_queue_depth"
MODELS = ("small", 'org/large "β"')  # the second needs quoting, and is not ASCII
BUCKETS = ("10", "100", "+Inf")

# What the upstream suite, kubernetes-sigs/ai-conformance, asks of a platform: to scrape the port named `metrics` of
# each pod that has this label, and to serve this gauge to the HorizontalPodAutoscaler.
UPSTREAM_QUEUE_DEPTH = "ai_conformance_hpa_queue_depth"
UPSTREAM_LABELS = {"ai-conformance.kubernetes.io/hpa-metric-source": "true"}
METRICS_PORT = 8081  # a port can have only one name, and PORT's is `http`


def gauges(config: Config) -> list[str]:
    """Return the names of the queue depth that a metrics adapter is expected to know."""
    gauge = config.pod_autoscaling.gauge
    return [gauge] if gauge else [QUEUE_DEPTH, UPSTREAM_QUEUE_DEPTH]


def serving(workspace: Workspace, nonce: str = "") -> tuple[str, Json]:
    """Return the verb and arguments that make the probe act as a model server.

    Its series are labelled with `nonce`, by default the scenario's.
    """
    nonce = nonce or workspace.nonce
    return "serve", {"name": "model", "port": PORT, "nonce": nonce, "models": MODELS, "buckets": BUCKETS}


def serving_for_autoscaler(workspace: Workspace, nonce: str = "") -> tuple[str, Json]:
    """Return the same as `serving`, for a server that has each of `gauges` and also listens on METRICS_PORT."""
    verb, args = serving(workspace, nonce)
    return verb, args | {"gauges": gauges(workspace.config), "metrics_port": METRICS_PORT}
