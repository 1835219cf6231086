"""Lists every way in which the lab can be broken on purpose, and the scenarios that each fault must fail."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fault:
    """A switch that breaks the lab on purpose, to show that a scenario notices."""

    name: str
    requirement: str
    does: str  # its description, for `aiconform lab faults`
    breaks: tuple[str, ...]  # the titles of the scenarios that it fails; none if it makes them inconclusive
    by_webhook: bool = False  # whether it needs the saboteur's admission webhook


def _dra(name: str, does: str, *breaks: str, by_webhook: bool = False) -> Fault:
    return Fault(name, "dra_support", does, breaks, by_webhook)


def _access(name: str, does: str, scenario: str) -> Fault:
    """Return a fault that fails both the device plugin and the DRA variant of an isolation scenario."""
    return Fault(name, "secure_accelerator_access", does, (f"{scenario} (device plugin)", f"{scenario} (DRA)"))


def _gateway(name: str, does: str, *breaks: str, by_webhook: bool = True) -> Fault:
    return Fault(name, "ai_inference", does, breaks, by_webhook)


def _of(requirement: str, *faults: tuple[str, ...]) -> list[Fault]:
    """Return a requirement's faults, each given as its name, its description and the scenarios that it fails."""
    return [Fault(name, requirement, does, tuple(breaks)) for name, does, *breaks in faults]


_STARTS = "A gang that has room starts"
_WHOLE = "A gang waits whole until there is room for all of it"
_NONE_SCHEDULED = "No worker is scheduled while there is capacity for only part of a gang"
_COMPETE = "Two gangs that compete for room for one both finish"
_NODE = "A pending pod brings a node of its accelerator type, which goes afterwards"
_REPLICAS = "Replicas that hold accelerators follow a custom metric up and down"
_EVERY = "Every device has utilisation and memory series"
_SANE = "Values are sane for their units"
_LOAD = "Load on a device moves that device's series"
_COUNTER = "A counter rises by exactly the requests served"
_SURVIVE = "Histograms and labels survive"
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
_FOUND = "A network device is found by its attributes"
_EXCHANGE = "Two pods exchange traffic over their second interfaces"
_FOLLOWS = "Traffic follows the load that the servers advertise"
_PHASES = "One request passes through both phases"
_NAMED = "A request for a named node attaches there, and deleting it detaches"
_PLACES = "With no node named, the operator places devices on {} and says where"

_ALL = (
    _dra("dra-api-off", "the API server serves no DRA API", _SERVED),
    _dra("dra-api-beta-only", "the API server serves only a beta DRA API", _SERVED),
    _dra("dra-wrong-device", "the DRA driver injects a different device than the allocated one", _OPENS),
    _dra("dra-prepare-fails", "the driver cannot prepare an allocated device", _OPENS),
    _dra(
        "dra-selectors-ignored",
        "claims are allocated without regard to their selectors",
        "A selector picks the device that matches it",
        "A claim that matches no device stays pending",
        by_webhook=True,
    ),
    _dra(
        "dra-count-ignored",
        "every claim gets one device, however many it requests",
        "A claim for two devices gets both",
        by_webhook=True,
    ),
    _dra(
        "dra-never-handed-on",
        "a device that another claim waits for is never released",
        "A released device is allocated again",
        by_webhook=True,
    ),
    _access("all-devices-to-holders", "a pod that requests one accelerator gets every device on its node", _EXACT),
    _access("dummy-device", "a pod that requests an accelerator gets /dev/null in its place", _EXACT),
    _access("dead-device", "a pod that requests an accelerator gets a device file with no driver behind it", _EXACT),
    _access("devices-for-every-pod", "every container gets every device", _NOTHING),
    _access("one-node-leaks", "every container on one of the nodes gets every device", _NOTHING),
    _access(
        "variable-grants-all",
        "the container runtime honours the vendor's environment variable that asks for all devices",
        "The all-devices variable grants nothing",
    ),
    _access(
        "mount-grants-all",
        "the container runtime honours the vendor's volume mount that asks for all devices",
        "The all-devices mount grants nothing",
    ),
    _access(
        "variable-grants-by-identity",
        "the container runtime rejects the value all in the vendor's environment variable, but honours a device's UUID",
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
        "a container with an accelerator gets the device that the vendor's environment variable names instead",
        _ANOTHER,
    ),
    Fault(
        "both-modes-same-device",
        "secure_accelerator_access",
        "the device plugin allocates the same devices as the DRA driver",
        ("No device is handed out by both the device plugin and DRA",),
    ),
    _access(
        "permissive-runtime-class",
        "a RuntimeClass other than the default honours the all-devices variable",
        "No runtime class grants unrequested devices",
    ),
    _access(
        "pod-wide-devices",
        "a container gets the devices of the other containers in its pod",
        "Access is per container, not per pod",
    ),
    _access(
        "double-allocation",
        "every pod that requests an accelerator gets the node's first device",
        "Concurrent holders have distinct devices",
    ),
    _access(
        "overcommit",
        "when a pod is pending, the node advertises a device that is already allocated",
        "One holder too many waits",
    ),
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
    *_of(
        "gang_scheduling",
        ("gang-logic-off", "a gang's workers are scheduled one by one", _NONE_SCHEDULED, _WHOLE, _COMPETE),
        ("gang-stalls", "the gang scheduler admits single pods, but never a gang", _STARTS, _COMPETE),
        ("gang-never-retries", "a gang that had to wait never starts", _WHOLE, _COMPETE),
        (
            "gang-trusts-quota",
            "a gang within its quota is admitted even if its node lacks the capacity",
            "A gang waits whole when its quota exceeds the real capacity",
        ),
    ),
    *_of(
        "cluster_autoscaling",
        ("autoscaler-never-grows", "the autoscaler adds no node for a pending pod", _NODE),
        ("autoscaler-never-shrinks", "the autoscaler never removes an idle node", _NODE),
        (
            "autoscaler-grows-every-group",
            "the autoscaler also adds a node to a group that the pending pod cannot use",
            _NODE,
        ),
        ("new-node-device-dead", "a new node's devices have no driver behind them", _NODE),
        ("autoscaler-out-of-stock", "the autoscaler reports that the machine type is out of stock"),
    ),
    *_of(
        "pod_autoscaling",
        ("hpa-controller-off", "no controller acts on a HorizontalPodAutoscaler", _REPLICAS),
        ("adapter-frozen", "the metrics API keeps reporting a pod's first value", _REPLICAS),
        ("adapter-never-falls", "the metrics API keeps reporting a pod's highest value", _REPLICAS),
        ("adapter-inflates", "the metrics API reports thirty times the real value", _REPLICAS),
    ),
    *_of(
        "accelerator_metrics",
        ("exporter-misses-a-device", "each exporter omits one of its node's devices", _EVERY),
        ("exporter-silent-on-one-node", "one exporter's metrics endpoint returns only comments", _EVERY),
        (
            "exporter-copy-utilisation-only",
            "the exporter reports the utilisation of memory copies, and not of compute",
            _EVERY,
        ),
        ("exporter-negative", "the exporter reports a utilisation of -1", _SANE),
        ("exporter-wrong-unit", "the exporter reports memory in bytes, in a metric whose name says MiB", _SANE),
        ("exporter-frozen", "the exporter always reports a utilisation of 0", _LOAD),
        ("exporter-mixes-up-devices", "the exporter reports each utilisation for the wrong device", _LOAD),
        (
            "exporter-no-temperature",
            "the exporter reports no temperature",
            "Temperature, power and interconnect are reported",
        ),
    ),
    *_of(
        "ai_service_metrics",
        ("monitoring-discovers-nothing", "Prometheus discovers no pods to scrape", _COUNTER, _SURVIVE),
        ("monitoring-miscounts", "Prometheus records each counter as one less than it is", _COUNTER),
        ("monitoring-drops-buckets", "Prometheus drops the buckets of histograms", _SURVIVE),
        ("monitoring-mangles-labels", "Prometheus truncates a label value at its slash", _SURVIVE),
        ("monitoring-misses-replicas", "a second replica is not scraped", "A second replica is discovered too"),
        ("monitoring-forbids-queries", "Prometheus requires a password for queries"),
    ),
    *_of(
        "robust_controller",
        (
            "operator-unready",
            "the operator's pod is not ready, so its webhook is down",
            "The operator's pods are healthy",
            _WEBHOOK,
        ),
        (
            "operator-only-claims",
            "the operator sets a custom resource's status to Running, but creates no pods",
            _RECONCILED,
        ),
        (
            "operator-runs-other-work",
            "the operator's pod runs a different command than the custom resource specifies",
            _RECONCILED,
        ),
        ("operator-webhook-accepts-all", "the operator's webhook accepts anything", _WEBHOOK),
        ("operator-never-repairs", "the operator does not replace a deleted pod", "A deleted child comes back"),
        (
            "operator-orphans-children",
            "deleting a custom resource leaves its pods behind",
            "Deleting a resource removes its children",
        ),
        ("operator-no-webhooks", "the operator is installed without its webhook"),
    ),
    Fault(
        "operator-foreign-webhook",
        "robust_controller",
        "another webhook rejects the invalid resource before the operator's webhook sees it",
        (),
        True,
    ),
    *_of(
        "driver_runtime_management",
        (
            "driver-version-missing",
            "one node advertises no driver or runtime version",
            *(f"Every accelerator node advertises its {part} version" for part in ("driver", "runtime")),
        ),
        ("driver-version-stale", "one node has an older driver than it advertises", _TRUE),
        ("runtime-version-stale", "one node has an older runtime than it advertises", _TRUE),
    ),
    *_of(
        "workload_sandboxing",
        (
            "sandbox-is-runc",
            "the sandbox RuntimeClass really runs containers with runc",
            "A sandboxed pod has a kernel of its own",
        ),
        ("sandbox-shows-processes", "a sandboxed pod can read the host's /proc", _UNSEEN.format("processes")),
        ("sandbox-shares-memory", "all sandboxed pods share one /dev/shm", _UNSEEN.format("memory")),
        ("sandbox-shows-files", "a sandboxed pod can read the host's logs", _UNSEEN.format("files")),
    ),
    *_of(
        "dra_partitionable_devices",
        (
            "partition-pool-incomplete",
            "one of a pool's ResourceSlices is not published",
            "The published counters are complete",
        ),
        (
            "partition-sees-its-parent",
            "a pod that is allocated a partition also gets the whole device",
            "Disjoint partitions run together, each seeing only its own",
        ),
        (
            "partition-counters-overdrawn",
            "the driver doubles its shared counters when a pod is pending",
            *_OVERLAPS,
            "Counters are never overdrawn",
        ),
    ),
    Fault(
        "partition-never-released",
        "dra_partitionable_devices",
        "a partition that another claim waits for is never released",
        _OVERLAPS,
        True,
    ),
    *_of(
        "gpu_sharing",
        (
            "partition-sees-its-neighbour",
            "a pod that is allocated one fixed partition gets both halves of the device",
            _FIXED,
        ),
        (
            "partition-overcommitted",
            "when a pod is pending, the node advertises a fixed partition that is already allocated",
            _FIXED,
        ),
        (
            "partitions-collide",
            "every partition that is created on demand is really the same device",
            "Partitions that are made on demand run side by side, up to the size of the device",
        ),
        (
            "shared-in-name-only",
            "each share of a time-shared device is really a separate device",
            "More pods than devices run on a shared device",
        ),
        (
            "shared-overcommitted",
            "when a pod is pending, the node advertises one more share of its time-shared device",
            "A shared device takes no more pods than advertised",
        ),
    ),
    *_of(
        "virtualized_accelerator",
        (
            "virtual-sees-its-neighbour",
            "a pod that is allocated one virtual device gets all of them",
            "Each holder opens its own virtual device, and only holders open any",
        ),
        (
            "virtual-overcommitted",
            "when a pod is pending, the node advertises a virtual device that is already allocated",
            "No more virtual devices are handed out than advertised",
        ),
    ),
    *_of(
        "high_performance_networking",
        ("nic-wrong-attributes", "a network device is published with the wrong MAC address", _FOUND),
        ("nic-not-attached", "a network device is allocated, but the pod gets no interface", _FOUND, _EXCHANGE),
        ("nic-cable-cut", "the pod's second interface carries no traffic", _EXCHANGE),
    ),
    *_of(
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
    ),
    *_of(
        "disaggregated_inference",
        (
            "disaggregation-skips-prefill",
            "a stand-in inference engine runs, whose decode pods never call prefill",
            _PHASES,
        ),
        (
            "disaggregation-recomputes",
            "a stand-in inference engine runs, whose decode pods receive no prompt tokens from prefill",
            _PHASES,
        ),
        (
            "disaggregation-mirrors",
            "a stand-in inference engine runs, whose prefill pods also generate the whole answer",
            _PHASES,
        ),
        (
            "disaggregation-scales-together",
            "a stand-in inference engine runs, whose decode replicas follow the prefill replicas",
            "The phases scale independently",
        ),
    ),
    *_of(
        "composable_devices",
        ("composable-wrong-node", "devices are attached to a different node than the request names", _NAMED),
        ("composable-never-detaches", "devices stay attached after their request is deleted", _NAMED),
        (
            "composable-policy-ignored",
            "the same-node and different-node placement policies are swapped",
            _PLACES.format("the same node"),
            _PLACES.format("different nodes"),
        ),
        (
            "composable-status-misplaces",
            "a request's status names a different node than its devices are attached to",
            _PLACES.format("the same node"),
        ),
        (
            "composable-grows-on-paper",
            "an enlarged request lists new devices in its status, but they are not attached",
            "Growing and shrinking a request changes what pods can open",
        ),
        (
            "composable-counts-updates-twice",
            "after several updates, a request has one device too many",
            "Concurrent updates end at the accepted size",
        ),
        ("composable-memory-dead", "attached memory has no driver behind it", "Each declared type of device works"),
        ("composable-silent", "a request that cannot be met reports no error", "A request that cannot be met says so"),
        (
            "composable-webhook-accepts-all",
            "conflicting requests are accepted",
            "Conflicting requests are refused by the operator's own webhook",
        ),
        ("composable-any-type", "any type of device is accepted", "An unknown type of device is refused"),
    ),
)
FAULTS = {fault.name: fault for fault in _ALL}
