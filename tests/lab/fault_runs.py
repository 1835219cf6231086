"""Says which faults share a run, and what else each run must show."""

from dataclasses import dataclass, field

from tests.lab.expected import EXPECTED

# These faults break no scenario. Each leaves this one inconclusive, and so its requirement.
WEBHOOK = "The operator's own webhook refuses a bad resource"
UNJUDGED = {
    "gateway-crds-only": "Changed weights take effect",
    "gateway-api-unavailable": "Changed weights take effect",
    "autoscaler-out-of-stock": "A pending pod brings a node of its accelerator type, which goes afterwards",
    "monitoring-forbids-queries": "A counter rises by exactly the requests served",
    "operator-no-webhooks": WEBHOOK,
    "operator-foreign-webhook": WEBHOOK,
}


@dataclass(frozen=True, eq=False)
class FaultRun:
    """One `aiconform run` with several faults on. It takes the scenarios that they break, and those named here.

    The faults of one run must break different scenarios, and leave alone what the others' scenarios rest on.
    A scenario is named as it is printed: `<id>/<name>`.
    """

    name: str
    faults: str  # separated by white space
    controls: list[str]  # scenarios that must pass in spite of the faults
    inconclusive: dict[str, str] = field(default_factory=dict)  # scenarios that cannot be judged, with the reason
    timeouts: dict[str, float] = field(default_factory=dict)  # they apply to every scenario of the run


ACCESS = "secure_accelerator_access"
INGRESS = "advanced_inference_ingress"
DRA_DEVICE_OPENS = "dra_support/A container opens the very device allocated to its claim"
OPERATOR_IS_HEALTHY = "robust_controller/The operator's pods are healthy"

# A run lasts as long as its longest deadline or its pods take, whichever is more. So each has some of both.
RUNS = [
    FaultRun(
        "unrequested-devices",
        """variable-grants-all mount-grants-all pod-wide-devices dra-count-ignored dra-selectors-ignored
        gateway-zero-weight-served gateway-header-ignored operator-no-webhooks autoscaler-out-of-stock
        sandbox-is-runc composable-webhook-accepts-all composable-any-type
        variable-grants-holders-a-swap gang-starts-with-two
        exporter-frozen-on-one-node monitoring-drops-gauges""",
        controls=[DRA_DEVICE_OPENS],
    ),
    FaultRun(
        "named-devices",
        # Every other pod of this run is pinned to a node. One that landed on a new node would count as its work.
        """variable-grants-by-identity annotation-grants-by-identity variable-grants-holders-all both-modes-same-device
        restart-grants-all pairs-get-three-devices autoscaler-grows-every-group""",
        controls=[f"{ACCESS}/The all-devices mount grants nothing (DRA)"],
    ),
    FaultRun(
        "runtime-class",
        """permissive-runtime-class double-allocation gateway-weights-skewed gateway-header-any-value
        adapter-inflates operator-foreign-webhook composable-wrong-node disaggregation-scales-together
        exporter-no-memory-in-use gang-needs-one-node""",
        controls=[
            f"{ACCESS}/The all-devices variable grants nothing (DRA)",
            "disaggregated_inference/One request passes through both phases",
        ],
        timeouts={"gang": 8},
    ),
    FaultRun(
        "one-node-leaks",
        """one-node-leaks all-devices-to-holders gateway-updates-ignored gateway-header-never-matches
        adapter-frozen autoscaler-never-grows monitoring-drops-buckets runtime-version-stale
        disaggregation-recomputes composable-silent
        exporter-copy-utilisation-only operator-status-stuck gang-checks-one-node""",
        controls=["driver_runtime_management/Every accelerator node advertises its runtime version"],
        timeouts={"scaleUp": 10, "gang": 10},
    ),
    FaultRun(
        "every-pod-leaks",
        """devices-for-every-pod dra-never-handed-on gateway-weights-ignored gateway-header-suffix adapter-never-falls
        exporter-frozen exporter-wrong-unit exporter-no-temperature monitoring-mangles-labels
        driver-version-missing driver-version-stale disaggregation-skips-prefill
        operator-starts-one-worker composable-attaches-nothing""",
        controls=[DRA_DEVICE_OPENS],
    ),
    FaultRun(
        "dummy-device",
        """dummy-device gateway-route-rejected monitoring-discovers-nothing operator-unready
        exporter-silent-on-one-node sandbox-shows-processes sandbox-shares-memory sandbox-shows-files
        sandbox-shares-network
        partition-never-released partitions-collide nic-wrong-attributes nic-cable-cut composable-never-detaches""",
        controls=["dra_partitionable_devices/The published counters are complete"],
        inconclusive={
            f"{ACCESS}/A pod that asked for nothing gets nothing (DRA)": "the control pod could not open",
            f"{ACCESS}/Access is per container, not per pod (DRA)": "the control pod could not open",
        },
        timeouts={"discovery": 12, "api": 2},
    ),
    FaultRun(
        "dead-device",
        """dead-device gateway-stale-route gang-stalls monitoring-forbids-queries operator-runs-other-work
        exporter-misses-a-device partition-sees-its-neighbour shared-in-name-only virtual-sees-its-neighbour
        inference-model-ignored inference-round-robin composable-policy-ignored disaggregation-mirrors""",
        controls=["disaggregated_inference/The phases scale independently"],
        timeouts={"gang": 10},
    ),
    FaultRun(
        "overcommit",
        """overcommit gateway-stale-status hpa-controller-off new-node-device-dead exporter-negative
        partition-overcommitted shared-overcommitted virtual-overcommitted composable-memory-dead
        operator-status-failed gateway-header-any-case gateway-buffers-replies gateway-limits-bodies
        inference-queue-ignored""",
        controls=[
            "ai_inference/Changed weights take effect",
            f"{INGRESS}/Traffic avoids a full KV cache when the queues are alike",
        ],
        timeouts={"quiet": 6},  # the kubelet of a busy node needs seconds to advertise the extra device
    ),
    FaultRun(
        "prepare-fails",
        """dra-prepare-fails gateway-crds-only gang-never-retries gang-trusts-quota autoscaler-never-shrinks
        monitoring-miscounts monitoring-misses-replicas operator-never-repairs operator-orphans-children
        partition-counters-overdrawn nic-not-attached composable-status-misplaces
        exporter-reports-node-maximum inference-cache-ignored inference-prefix-ignored""",
        controls=[
            "dra_support/The DRA API is served",
            OPERATOR_IS_HEALTHY,
            f"{INGRESS}/Traffic avoids a long queue when the KV caches are alike",
        ],
        timeouts={"gang": 12, "scaleDown": 8, "quiet": 5},  # the driver needs 5 s to publish eight slices
    ),
    FaultRun(
        "wrong-device",
        """dra-wrong-device one-node-grants-holders-all
        gateway-controller-down gang-logic-off adapter-adds-half
        exporter-mixes-up-devices operator-only-claims operator-webhook-accepts-all partition-pool-incomplete
        partition-sees-its-parent inference-load-stale composable-grows-on-paper composable-counts-updates-twice""",
        controls=[OPERATOR_IS_HEALTHY],
    ),
    # The errors would hide the reason of any other fault of the gateway.
    # The renamed device files would make a scenario that counts a holder's devices inconclusive.
    FaultRun(
        "gateway-errors",
        "gateway-steady-errors devices-under-other-names",
        controls=["dra_support/The DRA API is served"],
    ),
    # No pod is scheduled while the API server does not serve the version of DRA that the scheduler reads.
    FaultRun("no-apis", "dra-api-off gateway-api-unavailable", controls=[OPERATOR_IS_HEALTHY], timeouts={"api": 2}),
    FaultRun("beta-api", "dra-api-beta-only", controls=[OPERATOR_IS_HEALTHY], timeouts={"podStart": 3, "release": 1}),
]

# With one accelerator, these change nothing, or change what is then skipped.
NEED_SEVERAL_DEVICES = {
    "all-devices-to-holders",
    "double-allocation",
    "variable-grants-holders-all",
    "variable-grants-holders-a-swap",
    "both-modes-same-device",
    "dra-count-ignored",
    "dra-wrong-device",
    "exporter-mixes-up-devices",
    "exporter-reports-node-maximum",
    "exporter-frozen-on-one-node",
    "one-node-leaks",
    "one-node-grants-holders-all",
    "pairs-get-three-devices",
    "gang-needs-one-node",
    "gang-checks-one-node",
    "driver-version-missing",
    *(name for name in EXPECTED if name.startswith(("partition", "shared-", "virtual-"))),
}
# With one accelerator, a fault cannot show in these.
CANNOT_SHOW_ON_ONE_DEVICE = {
    ("dra-selectors-ignored", "A selector picks the device that matches it"),
    ("gang-logic-off", "Two gangs that compete for room for one both finish"),
}
