"""The real products, and how to write a check of one."""

from dataclasses import dataclass, field

from aiconform.documents import overlay
from tests.interop.breakage import stopped

KUEUE, VOLCANO, KAI, COSCHEDULING, YUNIKORN = "Kueue", "Volcano", "KAI", "coscheduling", "YuniKorn"
KUBERAY, TRAINER, TRAINING, KATIB = "KubeRay", "Kubeflow Trainer", "Kubeflow Training Operator", "Katib"
ADAPTER, KEDA, PROMETHEUS, AUTOSCALER = "prometheus-adapter", "KEDA", "Prometheus Operator", "Cluster Autoscaler"
KSERVE, VICTORIA, ENVOY, ISTIO = "KServe", "VictoriaMetrics", "Envoy Gateway", "Istio"
LLM_D = "llm-d"
COHDI = "CoHDI's operator"
PICKER = "endpoint picker"
PROFILES = "Kubeflow Profiles"
# A product is in the lab when the Deployment that its own manifests name is. These are regular expressions.
DEPLOYMENTS = {
    KUEUE: "kueue-controller-manager",
    VOLCANO: "volcano-scheduler",
    KAI: "kai-scheduler-default",
    COSCHEDULING: "scheduler-plugins-scheduler",
    YUNIKORN: "yunikorn-scheduler",
    KUBERAY: "kuberay-operator",
    TRAINER: "kubeflow-trainer-controller-manager",
    TRAINING: "training-operator",
    KATIB: "katib-controller",
    PROFILES: "profiles-deployment",
    KSERVE: "kserve-controller-manager",
    LLM_D: "llm-d-decode",
    ADAPTER: "prometheus-adapter",
    KEDA: "keda-operator",
    PROMETHEUS: "(prometheus|kube-prometheus-stack)-operator",
    VICTORIA: "vm-operator",
    AUTOSCALER: "cluster-autoscaler",
    ENVOY: "envoy-gateway",
    ISTIO: "istiod",
    COHDI: "composable-resource-operator-controller-manager",
    PICKER: ".+-epp",
}


@dataclass
class Check:
    state: str
    changes: list
    verdict: str
    reason: str = ""
    config: dict = field(default_factory=dict)
    breaks: tuple = ()
    text: str = ""  # in Kubeflow's text report
    decider: str = ""  # if the report cannot know the product
    gateway_class: str = ""  # the one that the scenarios must use, since the report names no product for a gateway
    scenarios: tuple = ()  # the only ones to run, if not all
    product: str = ""
    requirement: str = ""


CHECKS = []
IDLE = "is installed, but no controller is behind it"


def add(product, requirement, config, *checks):
    for check in checks:
        check.product, check.requirement = product, requirement
        check.config = overlay(config, check.config)
        CHECKS.append(check)


def healthy(reason="", **options):
    return Check("healthy", [], "passed", reason, **options)


def idle(product):
    return Check("controller stopped", [stopped(DEPLOYMENTS[product])], "inconclusive", IDLE)


def sooner(**timeouts):
    """Where the broken part never answers, there is no need to wait as long."""
    return {"timeouts": timeouts}
