"""The probe as a model server that exposes metrics: its port, its metric names and its arguments."""

from aiconform.framework.workspace import Workspace
from aiconform.kube.objects import Json

PORT = 8080

REQUESTS = "aiconform_requests_total"
TOKENS = "aiconform_tokens"
QUEUE_DEPTH = "aiconform_queue_depth"
MODELS = ("small", 'org/large "β"')  # the second needs quoting, and is not ASCII
BUCKETS = ("10", "100", "+Inf")


def serving(workspace: Workspace) -> tuple[str, Json]:
    """Return the verb and arguments that make the probe act as a model server."""
    return "serve", {"name": "model", "port": PORT, "nonce": workspace.nonce, "models": MODELS, "buckets": BUCKETS}
