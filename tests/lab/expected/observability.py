"""The verdict and the reason for each fault in exporters and monitoring."""

EXPECTED = {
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
    "exporter-reports-node-maximum": (
        "failed",
        r"of the idle device SIM-\S+ to be 20% or less; .* reports \d+%. Its neighbour SIM-\S+ is under load",
    ),
    "exporter-frozen-on-one-node": ("failed", "on node-2, of the loaded .* last state: the exporter reports 0%"),
    "exporter-no-memory-in-use": ("failed", "to rise by the 1024 MiB .* last state: the exporter reports 0 MiB"),
    "exporter-no-temperature": ("failed", r"\d+ lack temperature"),
    "monitoring-discovers-nothing": (
        "failed",
        "to discover and scrape the test model server; last state: "
        "the monitoring system has no request counter from pod .*-1",
    ),
    "monitoring-miscounts": ("failed", r"the request counter should be 37, but is \[35"),
    "monitoring-drops-buckets": ("failed", "the histogram bucket le=10 should be 3, but is missing"),
    "monitoring-drops-gauges": ("failed", "the queue depth of pod .* should be 1250, but is missing"),
    "monitoring-mangles-labels": ("failed", "the request count for model org/large .* should be 13, but is missing"),
    "monitoring-misses-replicas": ("failed", "the monitoring system has no request counter from pod .*-2"),
    "monitoring-forbids-queries": (
        "inconclusive",
        "denied access to its query API: .* returned HTTP 401.*monitoring.tokenEnv",
    ),
}
