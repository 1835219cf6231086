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


def _of(requirement: str, *faults: tuple[str, ...]) -> list[Fault]:
    return [Fault(name, requirement, does, tuple(breaks)) for name, does, *breaks in faults]


_STARTS, _WHOLE = "A gang that has room starts", "A gang waits whole until there is room for all of it"
_NONE_SCHEDULED = "No worker is scheduled while there is capacity for only part of a gang"
_COMPETE = "Two gangs that compete for room for one both finish"
_NODE = "A pending pod brings a node of its accelerator type, which goes afterwards"
_REPLICAS = "Replicas that hold accelerators follow a custom metric up and down"
_EVERY, _SANE = "Every device has utilisation and memory series", "Values are sane for their units"
_LOAD = "Load on a device moves that device's series"
_COUNTER, _SURVIVE = "A counter rises by exactly the requests served", "Histograms and labels survive"
_RECONCILED = "A resource is reconciled into work"
_WEBHOOK = "The operator's own webhook refuses a bad resource"
_SERVED = "The DRA API is served"
_OPENS = "A container opens the very device allocated to its claim"
_EXACT = "A holder opens exactly what it was granted"
_ANOTHER = "A pod with one device cannot get another"
_NOTHING = "A pod that asked for nothing gets nothing"
_SPLIT = "Traffic is split by weight, and a zero weight gets none"
_CHANGE = "Changed weights take effect"
_HEADER = "Requests are routed by an OpenAI header"
_TRUE = "The advertised versions are those that a container sees"
_UNSEEN = "A sandboxed pod cannot see the {} of the host or a neighbour"
_OVERLAPS = tuple(
    f"A claim for {what} waits until the partition is released"
    for what in ("an overlapping partition", "the whole device")
)
_FIXED = "Fixed partitions are schedulable, up to the advertised number"
_FOUND, _EXCHANGE = (
    "A network device is found by its attributes",
    "Two pods exchange traffic over their second interfaces",
)
_FOLLOWS, _PHASES = "Traffic follows the load that the servers advertise", "One request passes through both phases"
_NAMED = "A request for a named node attaches there, and deleting it detaches"
_PLACES = "With no node named, the operator places devices on {} and says where"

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
        "variable-grants-by-identity",
        "the runtime cannot resolve the variable's value all, but honours a device's identity",
        "The all-devices variable grants nothing",
    ),
    _access(
        "annotation-grants-by-identity",
        "the runtime gives a container the device that a pod annotation names, as an NRI plugin would",
        "Device annotations grant nothing",
    ),
    _access(
        "variable-grants-holders-all",
        "the runtime honours the all-devices variable only in containers that were granted a device",
        _ANOTHER,
    ),
    _access(
        "variable-grants-holders-a-swap",
        "a container that was granted a device gets, in its place, the one that the variable names",
        _ANOTHER,
    ),
    Fault(
        "both-modes-same-device",
        "secure_accelerator_access",
        "the device plugin hands out the DRA driver's devices",
        ("No device is handed out by both the device plugin and DRA",),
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
    *_of(
        "gang_scheduling",
        ("gang-logic-off", "a gang's workers are placed one by one", _NONE_SCHEDULED, _WHOLE, _COMPETE),
        ("gang-stalls", "gangs are never looked at, though other pods are", _STARTS, _COMPETE),
        ("gang-never-retries", "a gang that had to wait never starts", _WHOLE, _COMPETE),
        (
            "gang-trusts-quota",
            "a gang within quota is let in whatever the nodes hold",
            "A gang waits whole when its quota exceeds the real capacity",
        ),
    ),
    *_of(
        "cluster_autoscaling",
        ("autoscaler-never-grows", "a pending pod brings no node", _NODE),
        ("autoscaler-never-shrinks", "an idle node stays", _NODE),
        ("autoscaler-grows-every-group", "a pending pod also brings a node of another group", _NODE),
        ("new-node-device-dead", "a new node's devices have no driver behind them", _NODE),
        ("autoscaler-out-of-stock", "the cloud has no such machine"),
    ),
    *_of(
        "pod_autoscaling",
        ("hpa-controller-off", "no controller acts on a HorizontalPodAutoscaler", _REPLICAS),
        ("adapter-frozen", "the metrics API keeps a pod's first value", _REPLICAS),
        ("adapter-never-falls", "the metrics API keeps a pod's highest value", _REPLICAS),
        ("adapter-inflates", "the metrics API gives thirty times the value", _REPLICAS),
    ),
    *_of(
        "accelerator_metrics",
        ("exporter-misses-a-device", "each exporter leaves a device out", _EVERY),
        ("exporter-silent-on-one-node", "one exporter's page has only comments", _EVERY),
        ("exporter-copy-utilisation-only", "the only utilisation is that of memory copies", _EVERY),
        ("exporter-negative", "utilisation is -1", _SANE),
        ("exporter-wrong-unit", "memory is in bytes, under a name that says MiB", _SANE),
        ("exporter-frozen", "utilisation is always 0", _LOAD),
        ("exporter-mixes-up-devices", "each device shows its neighbour's utilisation", _LOAD),
        ("exporter-no-temperature", "there is no temperature", "Temperature, power and interconnect are reported"),
    ),
    *_of(
        "ai_service_metrics",
        ("monitoring-discovers-nothing", "Prometheus finds no workload", _COUNTER, _SURVIVE),
        ("monitoring-miscounts", "counters are collected one short", _COUNTER),
        ("monitoring-drops-buckets", "histograms lose their buckets", _SURVIVE),
        ("monitoring-mangles-labels", "a label value is cut at its slash", _SURVIVE),
        ("monitoring-misses-replicas", "a second replica is not scraped", "A second replica is discovered too"),
        ("monitoring-forbids-queries", "Prometheus wants a password"),
    ),
    *_of(
        "robust_controller",
        (
            "operator-unready",
            "the operator's pod is not ready, so its webhook is down",
            "The operator's pods are healthy",
            _WEBHOOK,
        ),
        ("operator-only-claims", "a resource gets a status, and no pods", _RECONCILED),
        ("operator-runs-other-work", "a resource's pod runs something else", _RECONCILED),
        ("operator-webhook-accepts-all", "the operator's webhook accepts anything", _WEBHOOK),
        ("operator-never-repairs", "a deleted pod is not replaced", "A deleted child comes back"),
        ("operator-orphans-children", "a deleted resource leaves its pods", "Deleting a resource removes its children"),
        ("operator-no-webhooks", "the operator is installed without its webhook"),
    ),
    Fault("operator-foreign-webhook", "robust_controller", "another webhook refuses the bad resource first", (), True),
    *_of(
        "driver_runtime_management",
        (
            "driver-version-missing",
            "one node advertises no versions",
            *(f"Every accelerator node advertises its {part} version" for part in ("driver", "runtime")),
        ),
        ("driver-version-stale", "one node has an older driver than it advertises", _TRUE),
        ("runtime-version-stale", "one node has an older runtime than it advertises", _TRUE),
    ),
    *_of(
        "workload_sandboxing",
        ("sandbox-is-runc", "the sandbox's class is runc, in disguise", "A sandboxed pod has a kernel of its own"),
        ("sandbox-shows-processes", "a sandbox has the host's /proc", _UNSEEN.format("processes")),
        ("sandbox-shares-memory", "all sandboxes have one /dev/shm", _UNSEEN.format("memory")),
        ("sandbox-shows-files", "a sandbox has the host's logs", _UNSEEN.format("files")),
    ),
    *_of(
        "dra_partitionable_devices",
        ("partition-pool-incomplete", "a pool lacks one of its slices", "The published counters are complete"),
        (
            "partition-sees-its-parent",
            "a partition's holder also gets the whole device",
            "Disjoint partitions run together, each seeing only its own",
        ),
        (
            "partition-counters-overdrawn",
            "the driver doubles its counters when a pod waits",
            *_OVERLAPS,
            "Counters are never overdrawn",
        ),
    ),
    Fault("partition-never-released", "dra_partitionable_devices", "an awaited partition stays held", _OVERLAPS, True),
    *_of(
        "gpu_sharing",
        ("partition-sees-its-neighbour", "a fixed partition's holder gets both halves", _FIXED),
        ("partition-overcommitted", "a waiting pod is offered a fixed partition that is held", _FIXED),
        (
            "partitions-collide",
            "all partitions that are made on demand are one",
            "Partitions that are made on demand run side by side, up to the size of the device",
        ),
        ("shared-in-name-only", "each share is a device of its own", "More pods than devices run on a shared device"),
        (
            "shared-overcommitted",
            "a waiting pod gets one share more",
            "A shared device takes no more pods than advertised",
        ),
    ),
    *_of(
        "virtualized_accelerator",
        (
            "virtual-sees-its-neighbour",
            "a holder gets every virtual device",
            "Each holder opens its own virtual device, and only holders open any",
        ),
        (
            "virtual-overcommitted",
            "a waiting pod is offered a virtual device that is held",
            "No more virtual devices are handed out than advertised",
        ),
    ),
    *_of(
        "high_performance_networking",
        ("nic-wrong-attributes", "a device is published with another's address", _FOUND),
        ("nic-not-attached", "a claim is allocated, and the pod gets no interface", _FOUND, _EXCHANGE),
        ("nic-cable-cut", "the second interface leads nowhere", _EXCHANGE),
    ),
    *_of(
        "advanced_inference_ingress",
        ("inference-model-ignored", "every request goes to the first pool", "Requests are routed by model"),
        ("inference-round-robin", "a pool's servers take turns", _FOLLOWS),
        ("inference-load-stale", "the gateway keeps the first load that a server advertises", _FOLLOWS),
    ),
    *_of(
        "disaggregated_inference",
        ("disaggregation-skips-prefill", "an engine is deployed whose decode does all the work", _PHASES),
        ("disaggregation-recomputes", "an engine is deployed whose decode is handed nothing", _PHASES),
        ("disaggregation-mirrors", "an engine is deployed whose phases each do all the work", _PHASES),
        (
            "disaggregation-scales-together",
            "an engine is deployed whose decode follows prefill",
            "The phases scale independently",
        ),
    ),
    *_of(
        "composable_devices",
        ("composable-wrong-node", "devices go to another node than the named one", _NAMED),
        ("composable-never-detaches", "a deleted request's devices stay", _NAMED),
        (
            "composable-policy-ignored",
            "each placement policy acts as the other",
            _PLACES.format("the same node"),
            _PLACES.format("different nodes"),
        ),
        (
            "composable-status-misplaces",
            "the status names another node than the devices'",
            _PLACES.format("the same node"),
        ),
        (
            "composable-grows-on-paper",
            "a request that grows gains devices only in its status",
            "Growing and shrinking a request changes what pods can open",
        ),
        (
            "composable-counts-updates-twice",
            "many updates leave one device too many",
            "Concurrent updates end at the accepted size",
        ),
        ("composable-memory-dead", "attached memory has no driver behind it", "Each declared type of device works"),
        ("composable-silent", "a request that cannot be met gives no error", "A request that cannot be met says so"),
        (
            "composable-webhook-accepts-all",
            "conflicting requests are accepted",
            "Conflicting requests are refused by the operator's own webhook",
        ),
        ("composable-any-type", "any type of device is accepted", "An unknown type of device is refused"),
    ),
)
FAULTS = {fault.name: fault for fault in _ALL}
