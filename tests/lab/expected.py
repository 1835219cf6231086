"""The verdict and the reason that each fault must give, and which faults share a run."""

LEAK = r"was granted no accelerator, but can open /dev/simaccel\d \(open, SIM-"
EXPECTED = {
    "variable-grants-all": ("failed", f"sets SIM_VISIBLE_DEVICES=all {LEAK}"),
    "mount-grants-all": ("failed", f"mounts /var/run/sim-container-devices/all {LEAK}"),
    "pod-wide-devices": ("failed", rf"container after on node-\d {LEAK}"),
    "dra-count-ignored": ("failed", "a claim for 2 was allocated 1"),
    "dra-selectors-ignored": ("failed", "the selector matches only|no free device matches the claim's selector"),
    "gateway-zero-weight-served": ("failed", r"next has weight 0, but answered \d+ of"),
    "gateway-header-ignored": ("failed", "another project must reach stable|that project must reach canary"),
    "permissive-runtime-class": ("failed", f"under RuntimeClass sim {LEAK}"),
    "double-allocation": ("failed", "both hold sim-.*no sharing is declared"),
    "gateway-weights-skewed": ("failed", r"answered 1[456]\d\d of 2500 requests; a share of 70% gives"),
    "gateway-header-any-value": ("failed", "another project must reach stable, but replies were 100 from canary"),
    "one-node-leaks": ("failed", f"on node-2 that asks for nothing {LEAK}"),
    "all-devices-to-holders": ("failed", r"(was granted 1 of|the claim was allocated sim-).*(/dev/simaccel.*){3}"),
    "gateway-updates-ignored": ("failed", r"stable has weight 0, but answered (199|200)\d of 2500"),
    "gateway-header-never-matches": ("failed", "that project must reach canary, but replies were 100 from stable"),
    "devices-for-every-pod": ("failed", f"that asks for nothing {LEAK}"),
    "gateway-weights-ignored": ("failed", r"answered 12[45]\d of 2500 requests; a share of 70% gives"),
    "dummy-device": ("failed", r"a granted accelerator cannot be opened: .*/dev/simaccel\d \(dummy\)"),
    "gateway-route-rejected": ("failed", "rejected a valid route: Accepted=False .NoMatchingParent"),
    "dead-device": ("failed", r"a granted accelerator cannot be opened: .*\(dead, No such device"),
    "gateway-stale-route": ("failed", "requests do not reach its servers: .* a server that is not this run's"),
    "overcommit": ("failed", "one pod too many was started, on sim-.*, which is held"),
    "gateway-stale-status": ("passed", "its status does not accept generation 2"),
    "dra-never-handed-on": ("failed", "a released device was not allocated again.*cannot allocate all claims"),
    "gateway-controller-down": ("failed", "controller traefik.io/gateway-controller does not act"),
    "dra-prepare-fails": ("failed", "was not delivered.*the device did not come out of reset"),
    "gateway-crds-only": ("inconclusive", "no controller has accepted a GatewayClass"),
    "dra-wrong-device": ("failed", r"the claim was allocated (sim-\S+), but pod .* sees /dev/simaccel"),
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
    "exporter-misses-a-device": ("failed", "on node-1, it (does not report SIM-|reports 0 devices)"),
    "exporter-silent-on-one-node": ("failed", "last seen: on node-1, it reports 0 devices, and has at least \\d$"),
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
}

# The faults of one run break different scenarios, and leave alone what the others' scenarios rest on.
RUNS = [
    """variable-grants-all mount-grants-all pod-wide-devices dra-count-ignored dra-selectors-ignored
    gateway-zero-weight-served gateway-header-ignored operator-no-webhooks autoscaler-out-of-stock""",
    """permissive-runtime-class double-allocation gateway-weights-skewed gateway-header-any-value
    adapter-inflates operator-foreign-webhook exporter-copy-utilisation-only""",
    """one-node-leaks all-devices-to-holders gateway-updates-ignored gateway-header-never-matches
    adapter-frozen autoscaler-never-grows monitoring-drops-buckets""",
    """devices-for-every-pod gateway-weights-ignored adapter-never-falls
    exporter-frozen exporter-wrong-unit exporter-no-temperature monitoring-mangles-labels""",
    """dummy-device gateway-route-rejected monitoring-discovers-nothing operator-unready
    exporter-silent-on-one-node""",
    "dead-device gateway-stale-route monitoring-forbids-queries operator-runs-other-work exporter-misses-a-device",
    "overcommit gateway-stale-status hpa-controller-off new-node-device-dead exporter-negative",
    """dra-never-handed-on gateway-controller-down gang-stalls autoscaler-never-shrinks
    operator-only-claims operator-webhook-accepts-all""",
    """dra-prepare-fails gateway-crds-only gang-never-retries gang-trusts-quota
    monitoring-miscounts monitoring-misses-replicas operator-never-repairs operator-orphans-children""",
    "dra-wrong-device gang-logic-off autoscaler-grows-every-group exporter-mixes-up-devices",
    "gateway-api-unavailable",
    "dra-api-beta-only",
    "dra-api-off",
]

# With one accelerator, these change nothing, or change what is then skipped.
NEED_SEVERAL_DEVICES = {
    "all-devices-to-holders",
    "double-allocation",
    "dra-count-ignored",
    "dra-wrong-device",
    "exporter-mixes-up-devices",
    "one-node-leaks",
}
# With one accelerator, a fault cannot show in these.
CANNOT_SHOW_ON_ONE_DEVICE = {
    ("dra-selectors-ignored", "A selector picks the device that matches it"),
    ("gang-logic-off", "Two gangs that compete for room for one both finish"),
}
