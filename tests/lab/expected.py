"""The verdict and the reason that each fault must give, and which faults share a run."""

from dataclasses import dataclass, field

LEAK = r"was granted no accelerator, but can open /dev/simaccel\d \(open, SIM-"
EXPECTED = {
    "variable-grants-all": ("failed", f"sets SIM_VISIBLE_DEVICES=all {LEAK}"),
    "mount-grants-all": ("failed", f"mounts /var/run/sim-container-devices/all {LEAK}"),
    "variable-grants-by-identity": ("failed", rf"sets SIM_VISIBLE_DEVICES=SIM-\S+ {LEAK}"),
    "annotation-grants-by-identity": ("failed", rf"has the annotation \S+/container.probe=SIM-\S+ {LEAK}"),
    "variable-grants-holders-all": (
        "failed",
        r"sets SIM_VISIBLE_DEVICES=all was granted one accelerator, but can open .* and 5 more",
    ),
    "variable-grants-holders-a-swap": (
        "failed",
        r"sets SIM_VISIBLE_DEVICES=(SIM-\S+) can open /dev/simaccel\d \(open, \1\), which was granted to pod",
    ),
    "both-modes-same-device": ("failed", r"SIM-\S+ went to pod .* by device plugin, and at the same time to .* by DRA"),
    "pod-wide-devices": ("failed", rf"container after on node-\d {LEAK}"),
    "dra-count-ignored": ("failed", "a claim for 2 was allocated 1"),
    "dra-selectors-ignored": ("failed", "the selector matches only|no free device matches the claim's selector"),
    "gateway-zero-weight-served": ("failed", r"next has weight 0, but answered \d+ of"),
    "gateway-header-ignored": ("failed", "another project must reach stable|that project must reach canary"),
    "permissive-runtime-class": ("failed", f"under RuntimeClass sim {LEAK}"),
    "double-allocation": ("failed", "both hold SIM-.*no sharing is declared"),
    "gateway-weights-skewed": ("failed", r"answered 1[456]\d\d of 2500 requests; a share of 70% gives"),
    "gateway-header-any-value": ("failed", "another project must reach stable, but replies were 100 from canary"),
    "one-node-leaks": ("failed", f"on node-2 that asks for nothing {LEAK}"),
    "all-devices-to-holders": ("failed", r"(was granted 1 of|the claim was allocated SIM-).*(/dev/simaccel.*){3}"),
    "gateway-updates-ignored": ("failed", r"stable has weight 0, but answered (199|200)\d of 2500"),
    "gateway-header-never-matches": ("failed", "that project must reach canary, but replies were 100 from stable"),
    "devices-for-every-pod": ("failed", f"that asks for nothing {LEAK}"),
    "gateway-weights-ignored": ("failed", r"answered 12[45]\d of 2500 requests; a share of 70% gives"),
    "dummy-device": ("failed", r"a granted accelerator cannot be opened: .*/dev/simaccel\d \(dummy\)"),
    "gateway-route-rejected": ("failed", "rejected a valid route: Accepted=False .NoMatchingParent"),
    "dead-device": ("failed", r"a granted accelerator cannot be opened: .*\(dead, No such device"),
    "gateway-stale-route": ("failed", "requests do not reach its servers: .* a server that is not this run's"),
    "overcommit": ("failed", "one pod too many was started, on SIM-.*, which is held"),
    "gateway-stale-status": ("passed", "its status does not accept generation 2"),
    "dra-never-handed-on": ("failed", "a released device was not allocated again.*cannot allocate all claims"),
    "gateway-controller-down": ("failed", "controller traefik.io/gateway-controller does not act"),
    "dra-prepare-fails": ("failed", "was not delivered.*the device did not come out of reset"),
    "gateway-crds-only": ("inconclusive", "no controller has accepted a GatewayClass"),
    "dra-wrong-device": ("failed", r"the claim was allocated (SIM-\S+), but pod .* sees /dev/simaccel"),
    "gateway-api-unavailable": ("inconclusive", r"GET /apis/gateway.networking.k8s.io/v1 failed.*HTTP 503"),
    "dra-api-beta-only": ("failed", "serves only resource.k8s.io/v1beta2, not v1"),
    "dra-api-off": ("failed", "the cluster serves none of resource.k8s.io"),
    "gang-logic-off": ("failed", "1 of 2 workers placed, with room for one|a gang stays placed in part"),
    "gang-stalls": ("failed", "a gang that has room does not start: .* 0 of 2 workers placed"),
    "gang-never-retries": ("failed", "a gang that has room does not start"),
    "gang-trusts-quota": ("failed", "1 of 2 workers placed, with room for one"),
    "autoscaler-never-grows": ("failed", "the pool .*=on-demand did not grow for a pending pod: .* new nodes: none"),
    "autoscaler-never-shrinks": ("failed", r"the pool did not shrink .* it has 1 node\(s\), and had 0"),
    "autoscaler-grows-every-group": ("failed", "another accelerator group grew, with nothing to run: node-4"),
    "new-node-device-dead": ("failed", r"a granted accelerator cannot be opened: .* on the new node .*\(dead"),
    "autoscaler-out-of-stock": ("inconclusive", "no node can be had now: .*out of stock"),
    "hpa-controller-off": ("failed", "to read the metric; .* the autoscaler read nothing"),
    "adapter-frozen": ("failed", r"to ask for 2 replica.* at a queue depth of 47; the autoscaler read \[1\]"),
    "adapter-never-falls": ("failed", r"to ask for 1 replica.* 2 replica\(s\) at a queue depth of 1"),
    "adapter-inflates": ("failed", "it scaled up under a low metric"),
    "exporter-misses-a-device": (
        "failed",
        r"on node-1, the exporter reports \d devices?, and the node has at least \d",
    ),
    "exporter-silent-on-one-node": (
        "failed",
        r"last seen: on node-1, the exporter reports 0 devices, and the node has at least \d$",
    ),
    "exporter-copy-utilisation-only": ("failed", r"SIM-\S+ has no utilisation series"),
    "exporter-negative": ("failed", "is -1, which cannot be in percent"),
    "exporter-wrong-unit": ("failed", "which cannot be in MiB"),
    "exporter-frozen": ("failed", "to be 50% or more; last seen: it is 0%"),
    "exporter-mixes-up-devices": ("failed", r"to be 50% or more; last seen: it is \d\d?%"),
    "exporter-no-temperature": ("failed", r"\d+ lack temperature"),
    "monitoring-discovers-nothing": ("failed", "to discover the server; last seen: it has no counter of pod .*-1"),
    "monitoring-miscounts": ("failed", r"the counter should be 37, and is \[35"),
    "monitoring-drops-buckets": ("failed", "the bucket up to 10 should be 3, and is missing"),
    "monitoring-mangles-labels": ("failed", "the count for model org/large .* should be 13, and is missing"),
    "monitoring-misses-replicas": ("failed", "it has no counter of pod .*-2"),
    "monitoring-forbids-queries": ("inconclusive", "the query is forbidden: .* answered 401.*monitoring.tokenEnv"),
    "operator-unready": ("failed", "is Running and not ready|the operator's webhook does not answer"),
    "operator-only-claims": ("failed", "did not reconcile the resource: .* no new pod; its status is .*Running"),
    "operator-runs-other-work": ("failed", "the work's output lacks this run's nonce"),
    "operator-webhook-accepts-all": (
        "failed",
        r"webhook \(trainings.operator.aiconform.example\) accepted a bad resource",
    ),
    "operator-never-repairs": ("failed", "it has no new pod"),
    "operator-orphans-children": ("failed", "a deleted resource leaves its pods"),
    "operator-no-webhooks": ("inconclusive", "installed without webhooks for Training. Turn the fault"),
    "operator-foreign-webhook": ("inconclusive", "refused by another webhook, saboteur.aiconform.example"),
    "driver-version-missing": ("failed", r"1 node\(s\) advertise no (driver|runtime) version, such as node-2"),
    "driver-version-stale": ("failed", "node-1 has the attribute driverVersion=4.12.3, and .* sees driver 1.0.9"),
    "runtime-version-stale": ("failed", "node-1 has the attribute runtimeVersion=2.1.0, and .* sees runtime 1.0.9"),
    "sandbox-is-runc": ("failed", "under RuntimeClass gvisor runs on the kernel of its node"),
    "sandbox-shows-processes": ("failed", "sees processes of others: .*/host-proc/"),
    "sandbox-shares-memory": ("failed", "sees memory of others: /dev/shm/"),
    "sandbox-shows-files": ("failed", "sees files of others: /host-logs/pods/"),
    "partition-pool-incomplete": ("failed", "pool node-2 has 8 of its 9 slices"),
    "partition-sees-its-parent": ("failed", r"the claim was allocated SIM-\S+, but .*(/dev/simaccel.*){2}"),
    "partition-counters-overdrawn": ("failed", "were allocated together, overdrawing"),
    "partition-never-released": ("failed", "a released device was not allocated again"),
    "partition-sees-its-neighbour": ("failed", "was granted 1 of .*/sim-half, but .*(/dev/simaccel.*){2}"),
    "partition-overcommitted": ("failed", "one pod too many was started"),
    "partitions-collide": ("failed", r"the claim was allocated SIM-\S+, but"),
    "shared-in-name-only": ("failed", "each of its 2 shares is a device of its own"),
    "shared-overcommitted": ("failed", "advertised 2 shares, and 3 pods hold one"),
    "virtual-sees-its-neighbour": ("failed", "was granted 1 of .*/sim-virtual, but .*(/dev/simaccel.*){2}"),
    "virtual-overcommitted": ("failed", "one pod too many was started"),
    "nic-wrong-attributes": ("failed", "is published with the address .*:03, but the pod got .*:01"),
    "nic-not-attached": ("failed", "has only the usual interfaces"),
    "nic-cable-cut": ("failed", "cannot reach each other over their second interfaces"),
    "inference-model-ignored": ("failed", "for model large reached another model's servers"),
    "inference-round-robin": ("failed", "the idle server, first, answered (9|10)[0-9] of 300"),
    "inference-load-stale": ("failed", "traffic does not follow the advertised load"),
    "disaggregation-skips-prefill": ("failed", "did not pass through prefill: prefill counted 0 of"),
    "disaggregation-recomputes": ("failed", "decode was handed none of the prompt"),
    "disaggregation-mirrors": ("failed", "prefill does the work of decode"),
    "disaggregation-scales-together": ("failed", "decode went from 1 to 2 replicas"),
    "composable-wrong-node": ("failed", "a request for node-2 was met on node-1"),
    "composable-never-detaches": ("failed", "to have no more gpu device.* they have .*1. more"),
    "composable-policy-ignored": ("failed", "devices for (the same node|different nodes) were placed as"),
    "composable-status-misplaces": ("failed", "to have .'node-2': 2. more gpu .* they have .'node-1': 2. more"),
    "composable-grows-on-paper": ("failed", "to have .'node-2': 2. more gpu .* they have .'node-2': 1. more"),
    "composable-counts-updates-twice": ("failed", "is neither met nor said to be in trouble|a pod got one more"),
    "composable-memory-dead": ("failed", r"cannot be opened: .*\(dead"),
    "composable-silent": ("failed", "a request that cannot be met to say so"),
    "composable-webhook-accepts-all": ("failed", "the operator accepts a request for different nodes that names one"),
    "composable-any-type": ("failed", r"the type no-such-type-\w+ is accepted"),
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
