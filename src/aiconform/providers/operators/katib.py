"""Katib, Kubeflow's hyperparameter tuner."""

import shlex

from aiconform.framework.labels import ROLE
from aiconform.kube.objects import Json
from aiconform.kube.permissions import MANAGE, in_namespace
from aiconform.providers.operators.base import Operator, template
from aiconform.suite import manifest


class Katib(Operator):
    """Katib, tested with an Experiment. The invalid one has a maximum of zero trials."""

    KEY = "katib"
    NAME = "Katib"
    API = ("kubeflow.org", "Experiment", ("v1beta1",))
    PERMISSIONS = in_namespace("kubeflow.org", "experiments", MANAGE)
    CLUSTER_KINDS = (("kubeflow.org", "Experiment"),)  # in the namespace of the Kubeflow tests
    POD_SELECTOR = "katib.kubeflow.org/component=controller"
    CHILD_LABEL = "katib.kubeflow.org/experiment"
    NAMESPACE_LABELS = {"katib.kubeflow.org/metrics-collector-injection": "enabled"}
    DENIAL_MESSAGE = "must be greater than 0"

    def resource(self, name: str, pod_spec: Json, *, valid: bool = True, trials: int = 1) -> Json:
        """Return an Experiment. Each trial gets its parameter in the environment variable X."""
        # Katib redirects the last command's output to its collector. So it runs twice, and the first reaches the log.
        command = shlex.join(pod_spec["containers"][0]["command"])
        variable = {"name": "X", "value": "${trialParameters.x}"}
        pod = template(pod_spec, name="trial", command=["sh", "-c", f"{command} && {command}"], env=[variable])
        pod["metadata"]["labels"] = pod["metadata"]["labels"] | {ROLE: "trial"}
        return manifest("katib/experiment", name=name, template=pod, trials=trials if valid else 0, parallel=trials)

    def children(self, resource: Json) -> str:
        return f"{super().children(resource)},{ROLE}=trial"
