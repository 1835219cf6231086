"""Monitoring systems."""

from tests.interop.breakage import patched, stopped
from tests.interop.checks.base import DEPLOYMENTS, IDLE, PROMETHEUS, Check, add, healthy, sooner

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
