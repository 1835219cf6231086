"""The Kubeflow Training Operator, v1."""

from aiconform.kube.objects import Json
from aiconform.kube.permissions import MANAGE, in_namespace
from aiconform.providers.operators.base import Operator, template
from aiconform.suite import manifest


class TrainingOperator(Operator):
    KEY = "trainingOperator"
    NAME = "Kubeflow Training Operator"
    API = ("kubeflow.org", "PyTorchJob", ("v1",))
    PERMISSIONS = in_namespace("kubeflow.org", "pytorchjobs tfjobs", MANAGE)
    CLUSTER_KINDS = (
        ("kubeflow.org", "TFJob"),
        ("kubeflow.org", "PyTorchJob"),
    )  # in the namespace of the Kubeflow tests
    POD_SELECTOR, CHILD_LABEL = "control-plane=kubeflow-training-operator", "training.kubeflow.org/job-name"
    DENIAL_MESSAGE = "must have at least one container with name pytorch"
    webhook_advice = "They come with release 1.8 and later"

    def resource(self, name: str, pod_spec: Json, *, valid: bool = True, nodes: int = 1) -> Json:
        pod = template(pod_spec, name="pytorch" if valid else "other")
        # It counts a pod that is being deleted as failed, and with Never it then ends the job and repairs nothing.
        restart = "OnFailure" if nodes == 1 else "Never"
        job = manifest("training-operator/pytorch-job", name=name, template=pod, workers=nodes - 1, restart=restart)
        if nodes == 1:  # and so no init container, which needs another image
            del job["spec"]["pytorchReplicaSpecs"]["Worker"]
        return job

    def tf_job(self, name: str, pod_spec: Json, nodes: int) -> Json:
        pod = template(pod_spec, name="tensorflow")
        return manifest("training-operator/tf-job", name=name, template=pod, workers=nodes)
