"""Each real product, healthy and broken, and the verdict that it must get."""

import re
from dataclasses import dataclass, field

import yaml

from aiconform.documents import overlay
from aiconform.lab.layout import MANIFESTS
from tests.interop.breakage import faults, having, patched, reconfigured, refusing, stopped, without_webhooks

KUEUE, VOLCANO, KAI, COSCHEDULING, YUNIKORN = "Kueue", "Volcano", "KAI", "coscheduling", "YuniKorn"
KUBERAY, TRAINER, TRAINING, KATIB = "KubeRay", "Kubeflow Trainer", "Kubeflow Training Operator", "Katib"
ADAPTER, KEDA, PROMETHEUS, AUTOSCALER = "prometheus-adapter", "KEDA", "Prometheus Operator", "Cluster Autoscaler"
# A product is in the lab when the Deployment that its own manifests name is.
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
    ADAPTER: "prometheus-adapter",
    KEDA: "keda-operator",
    PROMETHEUS: "prometheus-operator",
    AUTOSCALER: "cluster-autoscaler",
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


def dropping(pattern):
    return lambda text: re.sub(pattern, "", text)


SPLIT = "1 of 2 workers were scheduled .* for only one|a gang stays scheduled in part"
NO_WEBHOOKS = "the operator is installed without webhooks"
KUEUE_API = {"apiVersion": "kueue.x-k8s.io/v1beta1", "metadata": {"name": "theirs"}}
QUOTAS = {"cpu": "4", "memory": "8Gi", "aiconform.example/sim": "5"}
FLAVOR = {"name": "theirs", "resources": [{"name": name, "nominalQuota": quota} for name, quota in QUOTAS.items()]}
QUEUE = {"namespaceSelector": {}, "resourceGroups": [{"coveredResources": list(QUOTAS), "flavors": [FLAVOR]}]}
THEIR_QUEUE = having(KUEUE_API | {"kind": "ResourceFlavor"}, KUEUE_API | {"kind": "ClusterQueue", "spec": QUEUE})
LAB_DEVICE = yaml.safe_load((MANIFESTS / "aiconform.yaml").read_text())["accelerators"][0]
DRA_ONLY = {"accelerators": [LAB_DEVICE | {"resources": []}]}
IN_THEIR_QUEUE = {"products": {"kueue": {"queue": "theirs"}}}

add(
    KUEUE,
    "gang_scheduling",
    {"use": {"gang": "kueue"}},
    healthy("when its quota exceeds the real capacity: 1 of 2 workers were scheduled"),
    Check("only DRA", [], "passed", config=DRA_ONLY),
    Check("an existing queue", [THEIR_QUEUE], "passed", config=IN_THEIR_QUEUE),
    Check("an existing queue and only DRA", [THEIR_QUEUE], "passed", config=IN_THEIR_QUEUE | DRA_ONLY),
    Check("a mistyped queue", [], "inconclusive", "there is no ClusterQueue theirs", IN_THEIR_QUEUE),
    idle(KUEUE),
    Check("webhooks removed", [without_webhooks("kueue")], "inconclusive", "webhook does not suspend a queued Job"),
    Check(
        "cannot admit",
        [refusing("kueue.x-k8s.io", "workloads")],
        "failed",
        "has enough capacity does not start",
        sooner(gang=10),
    ),
)
GANG_OFF = dropping(r" *- name: gang\n( +enable.*\n)*")
add(
    VOLCANO,
    "gang_scheduling",
    {"use": {"gang": "volcano"}},
    healthy(),
    Check("only DRA", [], "passed", config=DRA_ONLY),
    Check("an existing queue", [], "passed", config={"products": {"volcano": {"queue": "default"}}}),
    idle(VOLCANO),
    Check("webhooks removed", [without_webhooks("volcano")], "passed"),
    Check(
        "gang plugin off",
        [reconfigured("volcano-scheduler-configmap", GANG_OFF, DEPLOYMENTS[VOLCANO])],
        "failed",
        SPLIT,
    ),
)
add(KAI, "gang_scheduling", {"use": {"gang": "kai"}}, healthy(), idle(KAI))
PLUGIN_OFF = dropping(r" *- name: (Coscheduling|PrioritySort)\n")  # the second is off only in favour of the first
add(
    COSCHEDULING,
    "gang_scheduling",
    {"use": {"gang": "coscheduling"}},
    healthy(),
    idle(COSCHEDULING),
    Check(
        "gang plugin off", [reconfigured("scheduler-config", PLUGIN_OFF, DEPLOYMENTS[COSCHEDULING])], "failed", SPLIT
    ),
)
add(YUNIKORN, "gang_scheduling", {"use": {"gang": "yunikorn"}}, healthy())

NO_POD, SOON = "the operator did not reconcile the resource", sooner(reconcile=10)
add(
    KUBERAY,
    "robust_controller",
    {"use": {"operator": "kuberay"}, "timeouts": {"reconcile": 150}},
    healthy(),
    idle(KUBERAY),
    Check("webhooks removed", [without_webhooks("kuberay")], "inconclusive", f"{NO_WEBHOOKS}.*ENABLE_WEBHOOKS"),
    Check("no image", [], "inconclusive", "will not pull", {"products": {"kuberay": {"image": "127.0.0.1:1/ray:1"}}}),
)
OUT_OF_SIGHT = {"products": {"trainingOperator": {"podLabels": {"app": "none"}}}}
NO_JOBSET = [stopped("jobset-controller-manager")]
add(
    TRAINER,
    "robust_controller",
    {"use": {"operator": "trainer"}},
    healthy(),
    idle(TRAINER),
    Check("webhooks removed", [without_webhooks("kubeflow-trainer")], "inconclusive", NO_WEBHOOKS),
    Check("JobSet stopped", NO_JOBSET, "failed", NO_POD, SOON),
)
add(
    TRAINING,
    "robust_controller",
    {"use": {"operator": "trainingOperator"}},
    healthy(),
    idle(TRAINING),
    Check("out of sight", [], "inconclusive", "its controller pods were not found", OUT_OF_SIGHT),
    Check("webhooks removed", [without_webhooks("training-operator")], "inconclusive", NO_WEBHOOKS),
)
add(
    KATIB,
    "robust_controller",
    {"use": {"operator": "katib"}},
    healthy(),
    idle(KATIB),
    Check("validation removed", [without_webhooks("validator.experiment.katib")], "failed", "accepted an invalid"),
)

SEARCH = ("A random search runs its trials and names the best",)
TF, TORCH = "A TensorFlow job's replicas find each other", "A PyTorch job's replicas find each other"
THEIR_NAMESPACE = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kf-conformance"}}
LABELLED = overlay(
    THEIR_NAMESPACE, {"metadata": {"labels": {"katib.kubeflow.org/metrics-collector-injection": "enabled"}}}
)
add(
    KATIB,
    "kubeflow_katib",
    {},
    healthy(
        text="^Test 1 - passed.\nExperiment name: random-search\nExperiment status: .*max trial count has reached\n$"
    ),
    Check("their namespace", [having(LABELLED)], "passed", text=r"Experiment name: random-search-\w{8}\n"),
    Check("their namespace, unlabelled", [having(THEIR_NAMESPACE)], "inconclusive", "kubectl label namespace"),
    idle(KATIB),
    Check(
        "no collector",
        [without_webhooks("mutator.pod.katib")],
        "failed",
        "does not complete",
        sooner(reconcile=40),
        SEARCH,
        "^Test 1 - failed.",
    ),
    Check("database stopped", [stopped("katib-db-manager")], "failed", "not all 3 trials succeeded", breaks=SEARCH),
)
add(
    TRAINING,
    "kubeflow_training",
    {"use": {"training": "trainingOperator"}},
    healthy(
        text="(?s)^Test 1 - passed.\nTFJob name: tfjob-meet\nTFJob status: .*completed.*Test 2 - passed.\nPyTorchJob"
    ),
    Check("their namespace and out of sight", [having(THEIR_NAMESPACE)], "passed", config=OUT_OF_SIGHT),
    idle(TRAINING),
    Check(
        "no Services",
        [refusing("", "services")],
        "failed",
        "does not resolve",
        sooner(reconcile=15, podStart=30),
        (TF,),
        "^Test 1 - failed.",
    ),
)
add(
    TRAINER,
    "kubeflow_training",
    {"use": {"training": "trainer"}},
    healthy(text="^Test 1 - passed.\nTrainJob name: trainjob-meet\nTrainJob status: .*complete"),
    idle(TRAINER),
    Check("JobSet stopped", NO_JOBSET, "failed", "did not create the replicas", SOON, (TORCH,), "^Test 1 - failed."),
)

NO_HPA = Check("HPA controller off", [faults("hpa-controller-off")], "failed", "read nothing", sooner(metric=20))
INFLATED = reconfigured("prometheus-adapter", lambda text: text.replace("sum(", "30 * sum("), DEPLOYMENTS[ADAPTER])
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
