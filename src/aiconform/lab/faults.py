"""Every way in which the lab can be broken on purpose, and the scenarios that each turns red."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fault:
    name: str
    requirement: str
    does: str
    breaks: tuple[str, ...]
    by_webhook: bool = False


def _dra(name: str, does: str, *breaks: str, by_webhook: bool = False) -> Fault:
    return Fault(name, "dra_support", does, breaks, by_webhook)


def _access(name: str, does: str, scenario: str) -> Fault:
    return Fault(name, "secure_accelerator_access", does, (f"{scenario} (device plugin)", f"{scenario} (DRA)"))


def _gateway(name: str, does: str, *breaks: str, by_webhook: bool = True) -> Fault:
    return Fault(name, "ai_inference", does, breaks, by_webhook)


_SERVED = "The DRA API is served"
_OPENS = "A container opens the very device allocated to its claim"
_EXACT = "A holder opens exactly what it was granted"
_NOTHING = "A pod that asked for nothing gets nothing"
_SPLIT = "Traffic is split by weight, and a zero weight gets none"
_CHANGE = "Changed weights take effect"
_HEADER = "Requests are routed by an OpenAI header"

_ALL = (
    _dra("dra-api-off", "the API server serves no DRA API", _SERVED),
    _dra("dra-api-beta-only", "the API server serves only a beta DRA API", _SERVED),
    _dra("dra-wrong-device", "the driver injects another device than the allocated one", _OPENS),
    _dra("dra-prepare-fails", "the driver cannot prepare an allocated device", _OPENS),
    _dra(
        "dra-selectors-ignored",
        "claims are allocated without regard to their selectors",
        "A selector picks the device that matches it",
        "A claim that matches no device stays pending",
        by_webhook=True,
    ),
    _dra("dra-count-ignored", "every claim gets one device", "A claim for two devices gets both", by_webhook=True),
    _dra(
        "dra-never-handed-on",
        "a device that another claim waits for is never released",
        "A released device is allocated again",
        by_webhook=True,
    ),
    _access("all-devices-to-holders", "a holder gets every device on its node", _EXACT),
    _access("dummy-device", "a holder gets /dev/null under the device's name", _EXACT),
    _access("dead-device", "a holder gets a device node with no driver behind it", _EXACT),
    _access("devices-for-every-pod", "every container gets every device", _NOTHING),
    _access("one-node-leaks", "every container on one of the nodes gets every device", _NOTHING),
    _access(
        "variable-grants-all",
        "the runtime honours the vendor's all-devices variable",
        "The all-devices variable grants nothing",
    ),
    _access(
        "mount-grants-all", "the runtime honours the vendor's all-devices mount", "The all-devices mount grants nothing"
    ),
    _access(
        "permissive-runtime-class",
        "a RuntimeClass other than the default honours the all-devices variable",
        "No runtime class grants unrequested devices",
    ),
    _access(
        "pod-wide-devices", "a container gets the devices of others in its pod", "Access is per container, not per pod"
    ),
    _access(
        "double-allocation", "every holder gets the node's first device", "Concurrent holders have distinct devices"
    ),
    _access("overcommit", "a waiting pod is offered a device that is already held", "One holder too many waits"),
    _gateway("gateway-crds-only", "the Gateway API has no class and no controller", by_webhook=False),
    _gateway("gateway-api-unavailable", "the API server answers 503 for the Gateway API", by_webhook=False),
    _gateway("gateway-controller-down", "the class is accepted, but its controller is gone", _SPLIT, by_webhook=False),
    _gateway("gateway-stale-route", "a leftover route answers every request", _SPLIT, _HEADER, by_webhook=False),
    _gateway("gateway-route-rejected", "the gateway rejects every route", _SPLIT, _HEADER),
    _gateway("gateway-weights-ignored", "backends get equal shares", _SPLIT, _CHANGE),
    _gateway("gateway-weights-skewed", "the split is 8 points off", _SPLIT, _CHANGE),
    _gateway("gateway-zero-weight-served", "a backend with weight 0 gets about 1% of requests", _SPLIT),
    _gateway("gateway-updates-ignored", "a route keeps its first weights", _CHANGE),
    _gateway("gateway-stale-status", "a changed route keeps its first status", "A route's status follows its changes"),
    _gateway("gateway-header-ignored", "header matches are dropped", _HEADER),
    _gateway("gateway-header-any-value", "a header matches whatever its value", _HEADER),
    _gateway("gateway-header-never-matches", "no header matches", _HEADER),
)
FAULTS = {fault.name: fault for fault in _ALL}
