"""Katib."""

import shlex

from aiconform.framework.labels import ROLE
from aiconform.kube.objects import Json
from aiconform.kube.permissions import MANAGE, in_namespace
from aiconform.providers.operators.base import Operator, template
from aiconform.suite import manifest


class Katib(Operator):
    KEY = "katib"
    NAME = "Katib"
    API = ("kubeflow.org", "Experiment", ("v1beta1",))
    PERMISSIONS = in_namespace("kubeflow.org", "experiments", MANAGE)
    CLUSTER_KINDS = (("kubeflow.org", "Experiment"),)  # in the namespace of the Kubeflow tests
    POD_SELECTOR, CHILD_LABEL = "katib.kubeflow.org/component=controller", "katib.kubeflow.org/experiment"
    NAMESPACE_LABELS = {"katib.kubeflow.org/metrics-collector-injection": "enabled"}
    DENIAL_MESSAGE = "must be greater than 0"

    def resource(self, name: str, pod_spec: Json, *, valid: bool = True, trials: int = 1) -> Json:
        """The command finds its trial's parameter in the variable X."""
        # Katib takes the output of the last command for itself, so the first leaves ours in the pod's log.
        once = shlex.join(pod_spec["containers"][0]["command"])
        variable = {"name": "X", "value": "${trialParameters.x}"}
        pod = template(pod_spec, name="trial", command=["sh", "-c", f"{once} && {once}"], env=[variable])
        pod["metadata"]["labels"] = pod["metadata"]["labels"] | {ROLE: "trial"}
        return manifest("katib/experiment", name=name, template=pod, trials=trials if valid else 0, parallel=trials)

    def children(self, resource: Json) -> str:
        return f"{super().children(resource)},{ROLE}=trial"
