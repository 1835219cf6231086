"""The verdict and the reason that each fault must give, and which faults share a run."""

from dataclasses import dataclass, field

LEAK = r"was allocated no accelerator, but can open /dev/simaccel\d \(open, SIM-"
EXPECTED = {
    "variable-grants-all": ("failed", f"sets SIM_VISIBLE_DEVICES=all {LEAK}"),
    "mount-grants-all": ("failed", f"mounts /var/run/sim-container-devices/all {LEAK}"),
    "variable-grants-by-identity": ("failed", rf"sets SIM_VISIBLE_DEVICES=SIM-\S+ {LEAK}"),
    "annotation-grants-by-identity": ("failed", rf"has the annotation \S+/container.probe=SIM-\S+ {LEAK}"),
    "variable-grants-holders-all": (
        "failed",
        r"sets SIM_VISIBLE_DEVICES=all was allocated one accelerator, but can open .* and 5 more",
    ),
    "variable-grants-holders-a-swap": (
        "failed",
        r"sets SIM_VISIBLE_DEVICES=(SIM-\S+) can open /dev/simaccel\d \(open, \1\), which was allocated to pod",
    ),
    "both-modes-same-device": (
        "failed",
        r"SIM-\S+ was allocated to pod .* by device plugin, and at the same time to .* by DRA",
    ),
    "pod-wide-devices": ("failed", rf"container after on node-\d {LEAK}"),
    "dra-count-ignored": ("failed", "a ResourceClaim for 2 device.s. was allocated 1"),
    "dra-selectors-ignored": ("failed", "selector matches only the device|no free device matches the claim's selector"),
    "gateway-zero-weight-served": ("failed", r"next has weight 0, but answered \d+ of"),
    "gateway-header-ignored": (
        "failed",
        "not match must reach model server stable|matches must reach model server canary",
    ),
    "permissive-runtime-class": ("failed", f"under RuntimeClass sim {LEAK}"),
    "double-allocation": ("failed", "both opened the device SIM-.*no sharing is declared"),
    "gateway-weights-skewed": ("failed", r"answered 1[456]\d\d of 2500 requests; with 70% of the weight, it should"),
    "gateway-header-any-value": (
        "failed",
        "does not match must reach model server stable, but other servers replied: 100 from canary",
    ),
    "one-node-leaks": ("failed", f"on node-2 that requests no accelerator {LEAK}"),
    "all-devices-to-holders": (
        "failed",
        r"(was allocated 1 of|the ResourceClaim was allocated SIM-).*(/dev/simaccel.*){3}",
    ),
    "gateway-updates-ignored": ("failed", r"stable has weight 0, but answered (199|200)\d of 2500"),
    "gateway-header-never-matches": (
        "failed",
        "HTTPRoute matches must reach model server canary, but other servers replied: 100 from stable",
    ),
    "devices-for-every-pod": ("failed", f"that requests no accelerator {LEAK}"),
    "gateway-weights-ignored": ("failed", r"answered 12[45]\d of 2500 requests; with 70% of the weight, it should"),
    "dummy-device": ("failed", r"an allocated accelerator cannot be opened: .*/dev/simaccel\d \(dummy\)"),
    "gateway-route-rejected": ("failed", "rejected a valid HTTPRoute: Accepted=False .NoMatchingParent"),
    "dead-device": ("failed", r"an allocated accelerator cannot be opened: .*\(dead, No such device"),
    "gateway-stale-route": ("failed", "requests do not reach its backends: .* a server that this run did not start"),
    "overcommit": ("failed", "one pod too many was started after .* it opened SIM-.*, which another pod is using"),
    "gateway-stale-status": ("passed", "its status has no condition Accepted=True for generation 2"),
    "dra-never-handed-on": ("failed", "a released device was not allocated again.*cannot allocate all claims"),
    "gateway-controller-down": ("failed", "controller traefik.io/gateway-controller did not reconcile the Gateway"),
    "dra-prepare-fails": ("failed", "could not be attached to its container.*the device did not come out of reset"),
    "gateway-crds-only": ("inconclusive", "no controller has accepted a GatewayClass"),
    "dra-wrong-device": ("failed", r"the ResourceClaim was allocated (SIM-\S+), but pod .* sees /dev/simaccel"),
    "gateway-api-unavailable": ("inconclusive", r"GET /apis/gateway.networking.k8s.io/v1 failed.*HTTP 503"),
    "dra-api-beta-only": ("failed", "serves only resource.k8s.io/v1beta2, not v1"),
    "dra-api-off": ("failed", "the cluster serves none of resource.k8s.io"),
    "gang-logic-off": ("failed", "1 of 2 workers were scheduled .* for only one|a gang stays scheduled in part"),
    "gang-stalls": ("failed", "a gang that has enough capacity does not start: .* 0 of 2 workers scheduled"),
    "gang-never-retries": ("failed", "a gang that has enough capacity does not start"),
    "gang-trusts-quota": ("failed", "1 of 2 workers were scheduled .* for only one"),
    "autoscaler-never-grows": (
        "failed",
        "the node pool .*=on-demand did not grow for a pending pod: .* new nodes: none",
    ),
    "autoscaler-never-shrinks": ("failed", r"the node pool did not shrink .* pool has 1 node\(s\), and had 0"),
    "autoscaler-grows-every-group": ("failed", "another accelerator pool added .* nothing to run: node-4"),
    "new-node-device-dead": ("failed", r"an allocated accelerator cannot be opened: .* on the new node .*\(dead"),
    "autoscaler-out-of-stock": ("inconclusive", "the autoscaler cannot add a node: .*out of stock"),
    "hpa-controller-off": ("failed", "to read the metric.* the HorizontalPodAutoscaler read nothing"),
    "adapter-frozen": ("failed", r"scaled to 2 replica.* at a queue depth of 47; the \w+ read \[1\]"),
    "adapter-never-falls": ("failed", r"scaled to 1 replica.* 2 replica\(s\) at a queue depth of 1"),
    "adapter-inflates": ("failed", "was scaled while its metric was below the target"),
    "exporter-misses-a-device": (
        "failed",
        r"on node-1, the exporter reports \d devices?, but the node has at least \d",
    ),
    "exporter-silent-on-one-node": (
        "failed",
        r"last state: on node-1, the exporter reports 0 devices, but the node has at least \d$",
    ),
    "exporter-copy-utilisation-only": ("failed", r"reports no utilisation metric for device SIM-\S+"),
    "exporter-negative": ("failed", r"is -1, which is outside the possible range for its unit \(percent\)"),
    "exporter-wrong-unit": ("failed", r"which is outside the possible range for its unit \(MiB\)"),
    "exporter-frozen": ("failed", "to be 50% or more; last state: the exporter reports 0%"),
    "exporter-mixes-up-devices": ("failed", r"to be 50% or more; last state: the exporter reports \d\d?%"),
    "exporter-no-temperature": ("failed", r"\d+ lack temperature"),
    "monitoring-discovers-nothing": (
        "failed",
        "to discover and scrape the test model server; last state: "
        "the monitoring system has no request counter from pod .*-1",
    ),
    "monitoring-miscounts": ("failed", r"the request counter should be 37, but is \[35"),
    "monitoring-drops-buckets": ("failed", "the histogram bucket le=10 should be 3, but is missing"),
    "monitoring-mangles-labels": ("failed", "the request count for model org/large .* should be 13, but is missing"),
    "monitoring-misses-replicas": ("failed", "the monitoring system has no request counter from pod .*-2"),
    "monitoring-forbids-queries": (
        "inconclusive",
        "denied access to its query API: .* returned HTTP 401.*monitoring.tokenEnv",
    ),
    "operator-unready": ("failed", "is Running and not ready|the operator's admission webhook does not answer"),
    "operator-only-claims": ("failed", "did not reconcile the resource: .* no new pod; its status is .*Running"),
    "operator-runs-other-work": ("failed", "did not run the program that the resource specifies"),
    "operator-webhook-accepts-all": (
        "failed",
        r"webhook \(trainings.operator.aiconform.example\) accepted an invalid Training",
    ),
    "operator-never-repairs": ("failed", "the resource has no new pod"),
    "operator-orphans-children": ("failed", "a deleted custom resource or its pods were left behind"),
    "operator-no-webhooks": ("inconclusive", "installed without webhooks for Training, so .* tested. Turn the fault"),
    "operator-foreign-webhook": ("inconclusive", "rejected by another webhook, saboteur.aiconform.example"),
    "driver-version-missing": ("failed", r"1 node\(s\) advertise no (driver|runtime) version, such as node-2"),
    "driver-version-stale": ("failed", "node-1 has the attribute driverVersion=4.12.3, and .* sees driver 1.0.9"),
    "runtime-version-stale": ("failed", "node-1 has the attribute runtimeVersion=2.1.0, and .* sees runtime 1.0.9"),
    "sandbox-is-runc": ("failed", "under RuntimeClass gvisor runs on the kernel of its node"),
    "sandbox-shows-processes": ("failed", "sees processes of the host or of another pod: .*/host-proc/"),
    "sandbox-shares-memory": ("failed", "sees memory of the host or of another pod: /dev/shm/"),
    "sandbox-shows-files": ("failed", "sees files of the host or of another pod: /host-logs/pods/"),
    "partition-pool-incomplete": ("failed", "pool node-2 has 8 of its 9 ResourceSlices"),
    "partition-sees-its-parent": ("failed", r"the ResourceClaim was allocated SIM-\S+, but .*(/dev/simaccel.*){2}"),
    "partition-counters-overdrawn": ("failed", "were allocated together, which exceeds the shared counter"),
    "partition-never-released": ("failed", "a released device was not allocated again"),
    "partition-sees-its-neighbour": ("failed", "was allocated 1 of .*/sim-half, but .*(/dev/simaccel.*){2}"),
    "partition-overcommitted": ("failed", "one pod too many was started"),
    "partitions-collide": ("failed", r"the ResourceClaim was allocated SIM-\S+, but"),
    "shared-in-name-only": ("failed", "each of the 2 pods .* opened a separate device"),
    "shared-overcommitted": ("failed", "advertises 2 shares, but 3 pods are running"),
    "virtual-sees-its-neighbour": ("failed", "was allocated 1 of .*/sim-virtual, but .*(/dev/simaccel.*){2}"),
    "virtual-overcommitted": ("failed", "one pod too many was started"),
    "nic-wrong-attributes": ("failed", "has the MAC address .*:03 in its ResourceSlice, but the pod .* got .*:01"),
    "nic-not-attached": ("failed", "has only the default interfaces"),
    "nic-cable-cut": ("failed", "cannot reach each other over their second interfaces"),
    "inference-model-ignored": ("failed", "for model large reached another model's servers"),
    "inference-round-robin": ("failed", "the only idle server .first. answered (9|10)[0-9] of 300"),
    "inference-load-stale": ("failed", "does not follow the load that its servers report"),
    "disaggregation-skips-prefill": ("failed", "did not pass through prefill: the prefill pods counted 0 of"),
    "disaggregation-recomputes": ("failed", "the decode pods received no prompt tokens from prefill"),
    "disaggregation-mirrors": ("failed", "prefill does the work of decode"),
    "disaggregation-scales-together": ("failed", "decode went from 1 to 2 replicas"),
    "composable-wrong-node": ("failed", "asked for a device on node-2, but its status reports it on node-1"),
    "composable-never-detaches": ("failed", "gpu device count per node to return .* per node is .*1}"),
    "composable-policy-ignored": ("failed", "on (the same node|different nodes), but its status"),
    "composable-status-misplaces": ("failed", "gpu .* rise by .'node-2': 2}.* node is .'node-1': 2}"),
    "composable-grows-on-paper": ("failed", "gpu .* rise by .'node-2': 2}.* node is .'node-2': 1}"),
    "composable-counts-updates-twice": ("failed", "not fulfilled, and reports no error|one more was scheduled there"),
    "composable-memory-dead": ("failed", r"cannot be opened: .*\(dead"),
    "composable-silent": ("failed", "an impossible ComposabilityRequest .* to report an error"),
    "composable-webhook-accepts-all": ("failed", "operator accepts .* names a node and asks for different nodes"),
    "composable-any-type": ("failed", r"device type no-such-type-\w+ is accepted"),
}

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
DRA_DEVICE_OPENS = "dra_support/A container opens the very device allocated to its claim"
OPERATOR_IS_HEALTHY = "robust_controller/The operator's pods are healthy"

# A run lasts as long as its longest deadline or its pods take, whichever is more. So each has some of both.
RUNS = [
    FaultRun(
        "unrequested-devices",
        """variable-grants-all mount-grants-all pod-wide-devices dra-count-ignored dra-selectors-ignored
        gateway-zero-weight-served gateway-header-ignored operator-no-webhooks autoscaler-out-of-stock
        exporter-copy-utilisation-only sandbox-is-runc composable-webhook-accepts-all composable-any-type
        variable-grants-holders-a-swap""",
        controls=[DRA_DEVICE_OPENS],
    ),
    FaultRun(
        "named-devices",
        # Every other pod of this run is pinned to a node. One that landed on a new node would count as its work.
        """variable-grants-by-identity annotation-grants-by-identity variable-grants-holders-all both-modes-same-device
        autoscaler-grows-every-group""",
        controls=[f"{ACCESS}/The all-devices mount grants nothing (DRA)"],
    ),
    FaultRun(
        "runtime-class",
        """permissive-runtime-class double-allocation gateway-weights-skewed gateway-header-any-value
        adapter-inflates operator-foreign-webhook composable-wrong-node disaggregation-scales-together""",
        controls=[
            f"{ACCESS}/The all-devices variable grants nothing (DRA)",
            "disaggregated_inference/One request passes through both phases",
        ],
    ),
    FaultRun(
        "one-node-leaks",
        """one-node-leaks all-devices-to-holders gateway-updates-ignored gateway-header-never-matches
        adapter-frozen autoscaler-never-grows monitoring-drops-buckets runtime-version-stale
        disaggregation-recomputes composable-silent""",
        controls=["driver_runtime_management/Every accelerator node advertises its runtime version"],
        timeouts={"scaleUp": 10},
    ),
    FaultRun(
        "every-pod-leaks",
        """devices-for-every-pod dra-never-handed-on gateway-weights-ignored adapter-never-falls
        exporter-frozen exporter-wrong-unit exporter-no-temperature monitoring-mangles-labels
        driver-version-missing driver-version-stale disaggregation-skips-prefill""",
        controls=[DRA_DEVICE_OPENS],
    ),
    FaultRun(
        "dummy-device",
        """dummy-device gateway-route-rejected monitoring-discovers-nothing operator-unready
        exporter-silent-on-one-node sandbox-shows-processes sandbox-shares-memory sandbox-shows-files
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
        partition-overcommitted shared-overcommitted virtual-overcommitted composable-memory-dead""",
        controls=["ai_inference/Changed weights take effect"],
        timeouts={"quiet": 6},  # the kubelet of a busy node needs seconds to advertise the extra device
    ),
    FaultRun(
        "prepare-fails",
        """dra-prepare-fails gateway-crds-only gang-never-retries gang-trusts-quota autoscaler-never-shrinks
        monitoring-miscounts monitoring-misses-replicas operator-never-repairs operator-orphans-children
        partition-counters-overdrawn nic-not-attached composable-status-misplaces""",
        controls=["dra_support/The DRA API is served", OPERATOR_IS_HEALTHY],
        timeouts={"gang": 12, "scaleDown": 8, "quiet": 5},  # the driver needs 5 s to publish eight slices
    ),
    FaultRun(
        "wrong-device",
        """dra-wrong-device gateway-controller-down gang-logic-off
        exporter-mixes-up-devices operator-only-claims operator-webhook-accepts-all partition-pool-incomplete
        partition-sees-its-parent inference-load-stale composable-grows-on-paper composable-counts-updates-twice""",
        controls=[OPERATOR_IS_HEALTHY],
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
    "one-node-leaks",
    "driver-version-missing",
    *(name for name in EXPECTED if name.startswith(("partition", "shared-", "virtual-"))),
}
# With one accelerator, a fault cannot show in these.
CANNOT_SHOW_ON_ONE_DEVICE = {
    ("dra-selectors-ignored", "A selector picks the device that matches it"),
    ("gang-logic-off", "Two gangs that compete for room for one both finish"),
}
