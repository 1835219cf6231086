"""The lab's faults in DRA, drivers, and partitioned, shared, virtual and composable devices."""

from aiconform.lab.faults.base import Fault, faults_of

_SERVED = "The DRA API is served"
_OPENS = "A container opens the very device allocated to its claim"
_TRUE = "The advertised versions are those that a container sees"
_OVERLAPS = tuple(
    f"A claim for {what} waits until the partition is released"
    for what in ("an overlapping partition", "the whole device")
)
_FIXED = "Fixed partitions are schedulable, up to the advertised number"
_NAMED = "A request for a named node attaches there, and deleting it detaches"
_PLACES = "With no node named, the operator places devices on {} and says where"


def _dra(name: str, does: str, *breaks: str, by_webhook: bool = False) -> Fault:
    return Fault(name, "dra_support", does, breaks, by_webhook)


FAULTS = (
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
    *faults_of(
        "driver_runtime_management",
        (
            "driver-version-missing",
            "one node advertises no driver or runtime version",
            *(f"Every accelerator node advertises its {part} version" for part in ("driver", "runtime")),
        ),
        ("driver-version-stale", "one node has an older driver than it advertises", _TRUE),
        ("runtime-version-stale", "one node has an older runtime than it advertises", _TRUE),
    ),
    *faults_of(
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
    *faults_of(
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
    *faults_of(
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
    *faults_of(
        "composable_devices",
        ("composable-wrong-node", "devices are attached to a different node than the request names", _NAMED),
        ("composable-attaches-nothing", "the fabric reports devices as attached, but no node gets them", _NAMED),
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
