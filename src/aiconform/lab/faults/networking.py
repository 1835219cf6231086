"""The lab's faults in gateways, network devices and inference routing."""

from aiconform.lab.faults.base import Fault, faults_of

_SPLIT = "Traffic is split by weight, and a zero weight gets none"
_CHANGE = "Changed weights take effect"
_HEADER = "Requests are routed by an OpenAI header"
_FOUND = "A network device is found by its attributes"
_EXCHANGE = "Two pods exchange traffic over their second interfaces"
_FOLLOWS = "Traffic follows the load that the servers advertise"
_PHASES = "One request passes through both phases"


def _gateway(name: str, does: str, *breaks: str, by_webhook: bool = True) -> Fault:
    return Fault(name, "ai_inference", does, breaks, by_webhook)


FAULTS = (
    _gateway(
        "gateway-crds-only", "the Gateway API is installed, with no GatewayClass and no controller", by_webhook=False
    ),
    _gateway("gateway-api-unavailable", "the API server answers 503 for the Gateway API", by_webhook=False),
    _gateway(
        "gateway-controller-down",
        "the GatewayClass is accepted, but its controller is not running",
        _SPLIT,
        by_webhook=False,
    ),
    _gateway("gateway-stale-route", "a leftover route answers every request", _SPLIT, _HEADER, by_webhook=False),
    _gateway("gateway-route-rejected", "the gateway rejects every route", _SPLIT, _HEADER),
    _gateway("gateway-weights-ignored", "the gateway splits traffic equally, whatever the weights", _SPLIT, _CHANGE),
    _gateway("gateway-weights-skewed", "the traffic split is 8 percentage points off the weights", _SPLIT, _CHANGE),
    _gateway("gateway-zero-weight-served", "a backend with weight 0 gets about 1% of requests", _SPLIT),
    _gateway("gateway-updates-ignored", "changes to a route's weights are ignored", _CHANGE),
    _gateway(
        "gateway-stale-status",
        "a route's status is not updated when the route changes",
        "A route's status follows its changes",
    ),
    _gateway("gateway-header-ignored", "the gateway ignores a route's header matches", _HEADER),
    _gateway("gateway-header-any-value", "a header match accepts any value of the header", _HEADER),
    _gateway("gateway-header-never-matches", "a header match accepts no request", _HEADER),
    _gateway(
        "gateway-header-suffix",
        "a header match accepts any value that ends with the right one",
        "A header must match exactly, in every request",
    ),
    _gateway(
        "gateway-header-any-case",
        "a header match ignores the case of the value",
        "A header's value is case-sensitive",
        by_webhook=False,
    ),
    _gateway("gateway-steady-errors", "the gateway answers 1.2% of requests with an error", _SPLIT, by_webhook=False),
    _gateway(
        "gateway-buffers-replies",
        "the gateway holds a reply back until it is complete",
        "Tokens arrive as they are made",
        by_webhook=False,
    ),
    _gateway(
        "gateway-limits-bodies",
        "the gateway refuses a request of 100 kB or more",
        "A prompt of 1 MB arrives whole",
        by_webhook=False,
    ),
    *faults_of(
        "high_performance_networking",
        ("nic-wrong-attributes", "a network device is published with the wrong MAC address", _FOUND),
        ("nic-not-attached", "a network device is allocated, but the pod gets no interface", _FOUND, _EXCHANGE),
        ("nic-cable-cut", "the pod's second interface carries no traffic", _EXCHANGE),
    ),
    *faults_of(
        "advanced_inference_ingress",
        (
            "inference-model-ignored",
            "every request goes to the first pool, whatever its model",
            "Requests are routed by model",
        ),
        (
            "inference-round-robin",
            "the gateway spreads requests evenly over a pool's servers, whatever their load",
            _FOLLOWS,
        ),
        ("inference-load-stale", "the gateway keeps using the first load that each server reported", _FOLLOWS),
        (
            "inference-queue-ignored",
            "the gateway picks a server by its KV cache, whatever its queue",
            "Traffic avoids a long queue when the KV caches are alike",
        ),
        (
            "inference-cache-ignored",
            "the gateway picks a server by its queue, however full its KV cache is",
            "Traffic avoids a full KV cache when the queues are alike",
        ),
        (
            "inference-prefix-ignored",
            "the gateway forgets which server got the beginning of a conversation",
            "A conversation returns to the server that has its prefix cached",
        ),
    ),
    *faults_of(
        "disaggregated_inference",
        ("disaggregation-skips-prefill", "the decode pods never call prefill", _PHASES),
        ("disaggregation-recomputes", "the decode pods receive no prompt tokens from prefill", _PHASES),
        ("disaggregation-mirrors", "the prefill pods also generate the whole answer", _PHASES),
        (
            "disaggregation-scales-together",
            "the decode replicas follow the prefill replicas",
            "The phases scale independently",
        ),
    ),
)
