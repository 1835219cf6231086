"""Pod autoscalers and node autoscalers."""

import re

from tests.interop.breakage import faults, reconfigured, stopped, without_webhooks
from tests.interop.checks.base import (
    ADAPTER,
    AUTOSCALER,
    DEPLOYMENTS,
    KEDA,
    Check,
    add,
    healthy,
    idle,
    sooner,
)

NO_HPA = Check("HPA controller off", [faults("hpa-controller-off")], "failed", "read nothing", sooner(metric=20))
INFLATED = reconfigured(
    "prometheus-adapter", lambda text: re.sub(r"(sum|max)\(", r"30 * \1(", text), DEPLOYMENTS[ADAPTER]
)
add(
    ADAPTER,
    "pod_autoscaling",
    {"use": {"podAutoscaling": "adapter"}, "podAutoscaling": {"api": "custom"}},
    healthy(),
    idle(ADAPTER),
    Check("a wrong rule", [INFLATED], "failed", "was scaled while its metric was below the target"),
)
add(
    KEDA,
    "pod_autoscaling",
    {"use": {"podAutoscaling": "keda"}},
    healthy(),
    idle(KEDA),
    Check(
        "metrics server stopped", [stopped("keda-metrics-apiserver")], "inconclusive", "KEDA does not serve the metric"
    ),
    Check("webhooks removed", [without_webhooks("keda")], "passed"),
    NO_HPA,
)

NO_STAND_IN = faults("autoscaler-never-grows", "autoscaler-never-shrinks")
POOL = {"label": "aiconform.example/group", "pool": "on-demand", "resource": "aiconform.example/sim"}
add(
    AUTOSCALER,
    "cluster_autoscaling",
    {"clusterAutoscaling": POOL, "timeouts": {"scaleUp": 120, "scaleDown": 120}},
    Check("healthy", [NO_STAND_IN], "passed"),
    Check(
        "a mistyped pool",
        [NO_STAND_IN],
        "inconclusive",
        "none of .* node groups",
        {"clusterAutoscaling": {"pool": "typo"}},
    ),
    Check(
        "controller stopped",
        [NO_STAND_IN, stopped(DEPLOYMENTS[AUTOSCALER])],
        "failed",
        "did not grow",
        sooner(scaleUp=20),
        decider="an autoscaler that does not show itself",  # it deletes its status as it stops
    ),
)
