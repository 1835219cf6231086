"""AI operators, and Kubeflow's own tests."""

from aiconform.documents import overlay
from tests.interop.breakage import having, reconfigured, refusing, stopped, without_webhooks
from tests.interop.checks.base import (
    DEPLOYMENTS,
    KATIB,
    KSERVE,
    KUBERAY,
    TRAINER,
    TRAINING,
    Check,
    add,
    healthy,
    idle,
    sooner,
)
from tests.interop.recorder import recorded

NO_WEBHOOKS = "the operator is installed without webhooks"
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
NO_JOBSET = [stopped("jobset-controller(-manager)?")]  # the chart's name is the shorter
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

KNATIVE_BY_DEFAULT = reconfigured(
    "inferenceservice-config",
    lambda text: text.replace('"defaultDeploymentMode": "Standard"', '"defaultDeploymentMode": "Serverless"'),
    DEPLOYMENTS[KSERVE],
)
add(
    KSERVE,
    "robust_controller",
    {"use": {"operator": "kserve"}},
    healthy(),
    Check("Knative by default", [KNATIVE_BY_DEFAULT], "passed"),
    idle(KSERVE),
    Check("webhooks removed", [without_webhooks("kserve")], "inconclusive", NO_WEBHOOKS),
    Check("no Deployments", [refusing("apps", "deployments")], "failed", NO_POD, SOON),
)


def by_status(port):
    """Describes KServe as an operator that cannot run the test program. Its pod gets Ready only on port 8080."""
    server = {
        "name": "kserve-container",
        "image": "$image",
        "command": ["python3", "-m", "http.server", str(port)],
        "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}},
    }
    predictor = {"minReplicas": 1, "maxReplicas": 1, "terminationGracePeriodSeconds": 1, "containers": [server]}
    resource = {"apiVersion": "serving.kserve.io/v1beta1", "kind": "InferenceService", "spec": {"predictor": predictor}}
    operator = {
        "name": KSERVE,
        "namespace": "kserve",
        "podLabels": {"control-plane": "kserve-controller-manager"},
        "resource": resource,
        "invalid": {"spec": {"predictor": {"minReplicas": 2}}},
        "ready": {"condition": "Ready", "seconds": 45},
    }
    return {"operator": operator}


add(
    KSERVE,
    "robust_controller",
    {},
    Check("judged by its status", [], "passed", "weaker", by_status(port=8080)),
    Check("judged by its status and never ready", [], "inconclusive", "is Running but not Ready", by_status(port=9)),
)

SEARCH = ("A random search runs its trials and names the best",)
TF, TORCH = "A TensorFlow job's replicas find each other", "A PyTorch job's replicas find each other"
THEIR_NAMESPACE = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kf-conformance"}}
LABELLED = overlay(
    THEIR_NAMESPACE, {"metadata": {"labels": {"katib.kubeflow.org/metrics-collector-injection": "enabled"}}}
)


def healthy_and_recorded(text):
    return Check("healthy", [recorded("healthy")], "passed", text=text)


add(
    KATIB,
    "kubeflow_katib",
    {},
    healthy_and_recorded(
        "^Test 1 - passed.\nExperiment name: random-search\nExperiment status: .*max trial count has reached\n$"
    ),
    Check("their namespace", [having(LABELLED)], "passed", text=r"Experiment name: random-search-\w{8}\n"),
    Check("their namespace, unlabelled", [having(THEIR_NAMESPACE)], "inconclusive", "kubectl label namespace"),
    idle(KATIB),
    Check(
        "no collector",
        [without_webhooks("mutator.pod.katib"), recorded("no-collector")],
        "failed",
        "does not complete",
        sooner(reconcile=40),
        SEARCH,
        "^Test 1 - failed.",
    ),
    Check(
        "database stopped",
        [stopped("katib-db-manager"), recorded("no-database")],
        "failed",
        "not all 3 trials succeeded",
        breaks=SEARCH,
    ),
)
# The operator takes a job's replica types in random order, and stops at the first Service that is refused.
# So a PyTorch job gets its worker only if the worker comes first in one of the retries.
WORKER_WAITS, NO_WORKER = "inconclusive.*init-pytorch", "failed.*did not create the replicas.*it has 1 of 2 pods"
add(
    TRAINING,
    "kubeflow_training",
    {"use": {"training": "trainingOperator"}},
    healthy_and_recorded(
        "(?s)^Test 1 - passed.\nTFJob name: tfjob-meet\nTFJob status: .*completed.*Test 2 - passed.\nPyTorchJob"
    ),
    Check("their namespace and out of sight", [having(THEIR_NAMESPACE)], "passed", config=OUT_OF_SIGHT),
    idle(TRAINING),
    Check(
        "no Services",
        [refusing("", "services"), recorded("no-services")],
        "failed",
        "does not resolve",
        sooner(reconcile=15, podStart=30),
        (TF,),
        f"(?s)^Test 1 - failed.*Test 2 - ({WORKER_WAITS}|{NO_WORKER})",
    ),
)
add(
    TRAINER,
    "kubeflow_training",
    {"use": {"training": "trainer"}},
    healthy_and_recorded("^Test 1 - passed.\nTrainJob name: trainjob-meet\nTrainJob status: .*complete"),
    idle(TRAINER),
    Check(
        "JobSet stopped",
        [*NO_JOBSET, recorded("no-jobset")],
        "failed",
        "did not create the replicas",
        SOON,
        (TORCH,),
        "^Test 1 - failed.",
    ),
)
