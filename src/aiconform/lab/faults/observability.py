"""The lab's faults in exporters and monitoring."""

from aiconform.lab.faults.base import faults_of

_EVERY = "Every device has utilisation and memory series"
_SANE = "Values are sane for their units"
_LOAD = "Load on a device moves that device's series"
_EACH_NODE = "On each node, load and memory use show on the right device only"
_COUNTER = "A counter rises by exactly the requests served"
_GAUGE = "A gauge is followed up and down"
_SURVIVE = "Histograms and labels survive"


FAULTS = (
    *faults_of(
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
        ("exporter-reports-node-maximum", "the exporter gives each device its node's highest utilisation", _EACH_NODE),
        ("exporter-frozen-on-one-node", "one node's exporter always reports a utilisation of 0", _EACH_NODE),
        ("exporter-no-memory-in-use", "the exporter always reports that no memory is in use", _EACH_NODE),
        (
            "exporter-no-temperature",
            "the exporter reports no temperature",
            "Temperature, power and interconnect are reported",
        ),
    ),
    *faults_of(
        "ai_service_metrics",
        ("monitoring-discovers-nothing", "Prometheus discovers no pods to scrape", _COUNTER, _SURVIVE),
        ("monitoring-miscounts", "Prometheus records each counter as one less than it is", _COUNTER),
        ("monitoring-drops-buckets", "Prometheus drops the buckets of histograms", _SURVIVE),
        ("monitoring-drops-gauges", "Prometheus keeps only counters and histograms", _GAUGE),
        ("monitoring-mangles-labels", "Prometheus truncates a label value at its slash", _SURVIVE),
        ("monitoring-misses-replicas", "a second replica is not scraped", "A second replica is discovered too"),
        ("monitoring-forbids-queries", "Prometheus requires a password for queries"),
    ),
)
