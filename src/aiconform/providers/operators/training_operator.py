"""The Kubeflow Training Operator, v1."""

from aiconform.config.operator import Ready
from aiconform.kube.objects import Json
from aiconform.kube.permissions import MANAGE, in_namespace
from aiconform.providers.operators.base import Operator, template
from aiconform.suite import manifest


class TrainingOperator(Operator):
    """The Training Operator, tested with a PyTorchJob. The invalid one has no container named pytorch."""

    KEY = "trainingOperator"
    NAME = "Kubeflow Training Operator"
    API = ("kubeflow.org", "PyTorchJob", ("v1",))
    PERMISSIONS = in_namespace("kubeflow.org", "pytorchjobs tfjobs", MANAGE)
    # In the namespace of the Kubeflow tests.
    CLUSTER_KINDS = (("kubeflow.org", "TFJob"), ("kubeflow.org", "PyTorchJob"))
    POD_SELECTOR = "control-plane=kubeflow-training-operator"
    CHILD_LABEL = "training.kubeflow.org/job-name"
    DENIAL_MESSAGE = "must have at least one container with name pytorch"
    running = (Ready(condition="Running"),)
    workers = 1
    webhook_advice = "The Training Operator has webhooks from release 1.8, so install that or a later one"

    def resource(self, name: str, pod_spec: Json, *, valid: bool = True, nodes: int = 1) -> Json:
        pod = template(pod_spec, name="pytorch" if valid else "other")
        # The operator counts a deleted pod as failed. With Never, it would end the job and not replace the pod.
        restart = "OnFailure" if nodes == 1 else "Never"
        job = manifest("training-operator/pytorch-job", name=name, template=pod, workers=nodes - 1, restart=restart)
        if nodes == 1:  # a worker would get an init container, which needs another image
            del job["spec"]["pytorchReplicaSpecs"]["Worker"]
        return job

    def tf_job(self, name: str, pod_spec: Json, nodes: int) -> Json:
        """Return a TFJob with this many workers."""
        pod = template(pod_spec, name="tensorflow")
        return manifest("training-operator/tf-job", name=name, template=pod, workers=nodes)
