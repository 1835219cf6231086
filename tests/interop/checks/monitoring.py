"""Monitoring systems."""

import contextlib

from tests.interop.breakage import objects, patched, stopped
from tests.interop.checks.base import DEPLOYMENTS, IDLE, PROMETHEUS, VICTORIA, Check, add, healthy, sooner
from tests.support import eventually

# A new monitor reaches Prometheus through a mounted Secret, which the kubelet refreshes about once a minute.
MONITORED = {"use": {"monitoring": "prometheusOperator"}, "timeouts": {"discovery": 150}}
TEAM = {"matchExpressions": [{"key": "team", "operator": "In", "values": ["ml", "web"]}]}
OWN_SERVICES = {"podMonitorSelector": None, "serviceMonitorSelector": TEAM, "serviceMonitorNamespaceSelector": None}
LABELLED_NAMESPACES = {"podMonitorSelector": {}, "podMonitorNamespaceSelector": TEAM}
NO_MONITORS = {"podMonitorSelector": None, "serviceMonitorSelector": None}
add(
    PROMETHEUS,
    "ai_service_metrics",
    MONITORED,
    healthy(),
    Check("only ServiceMonitors of its own namespace", [patched("prometheuses", OWN_SERVICES)], "passed"),
    Check("only labelled namespaces", [patched("prometheuses", LABELLED_NAMESPACES)], "passed"),
    Check(
        "no monitor selected",
        [patched("prometheuses", NO_MONITORS)],
        "inconclusive",
        "selects no PodMonitor or ServiceMonitor",
    ),
    Check("controller stopped", [stopped(DEPLOYMENTS[PROMETHEUS])], "inconclusive", IDLE, sooner(discovery=10)),
    Check(
        "samples limited",
        [patched("prometheuses", {"enforcedSampleLimit": 1})],
        "failed",
        "has no request counter",
        sooner(discovery=100),
    ),
)


@contextlib.contextmanager
def agent_restarted(lab):
    """Wait for the VMAgent's new pod. Until then, the old one still sends samples by the old rules."""
    (agent,) = objects(lab, "vmagents")
    where = ("-n", agent["metadata"]["namespace"], f"vmagent/{agent['metadata']['name']}", "--timeout=120s")
    for field, value in (("observedGeneration", agent["metadata"]["generation"]), ("updateStatus", "operational")):
        lab.kubectl("wait", *where, f"--for=jsonpath={{.status.{field}}}={value}")
    pods = ("get", "pods", *where[:2], "-l", "app.kubernetes.io/name=vmagent", "-o", "name")
    eventually(lambda: len(lab.kubectl(*pods).split()) == 1, every=1)
    yield


NO_BUCKETS = {"inlineRelabelConfig": [{"action": "drop", "source_labels": ["__name__"], "regex": ".*_bucket"}]}
add(
    VICTORIA,
    "ai_service_metrics",
    {"use": {"monitoring": "victoriaMetrics"}, "timeouts": {"discovery": 150}},
    healthy(),
    Check(
        "only labelled VMServiceScrapes",
        [patched("vmagents", {"selectAllByDefault": False, "serviceScrapeSelector": TEAM})],
        "passed",
    ),
    Check(
        "no scrape selected",
        [patched("vmagents", {"selectAllByDefault": False})],
        "inconclusive",
        "selects no VMPodScrape or VMServiceScrape",
    ),
    Check("controller stopped", [stopped(DEPLOYMENTS[VICTORIA])], "inconclusive", IDLE, sooner(discovery=10)),
    Check(
        "buckets dropped",
        [patched("vmagents", NO_BUCKETS), agent_restarted],
        "failed",
        "bucket .* is missing",
        sooner(metric=45),  # more than the scrape interval of 30 s, or the healthy gauge fails too
    ),
)
