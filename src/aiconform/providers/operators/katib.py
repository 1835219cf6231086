"""Katib, Kubeflow's hyperparameter tuner."""

import shlex

from aiconform.config.operator import Ready
from aiconform.documents import overlay
from aiconform.framework.labels import ROLE
from aiconform.framework.network_policies import Connection, Peer
from aiconform.kube.objects import Json, name_of
from aiconform.kube.permissions import MANAGE, in_namespace
from aiconform.providers.operators.base import Operator, template
from aiconform.suite import manifest

GRPC_PORT = 6789
DB_MANAGER_LABELS = {"katib.kubeflow.org/component": "db-manager"}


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
    running = (Ready(condition="Running"),)
    workers = 1

    def resource(self, name: str, pod_spec: Json, *, valid: bool = True, trials: int = 1) -> Json:
        """Return an Experiment. Each trial gets its parameter in the environment variable X."""
        # Katib redirects the last command's output to its collector. So it runs twice, and the first reaches the log.
        command = shlex.join(pod_spec["containers"][0]["command"])
        variable = {"name": "X", "value": "${trialParameters.x}"}
        pod = template(pod_spec, name="trial", command=["sh", "-c", f"{command} && {command}"], env=[variable])
        trial = overlay(pod, {"metadata": {"labels": {ROLE: "trial"}}})
        most = trials if valid else 0
        experiment = manifest("katib/experiment", name=name, template=trial, trials=most, parallel=trials)
        # Katib copies the Experiment's own labels and annotations to the pod that suggests parameters.
        return dict(overlay(experiment, {"metadata": self.pod_metadata()}))

    def connections(self, resource: Json) -> list[Connection]:
        labels = {"katib.kubeflow.org/suggestion": name_of(resource)}
        suggestion = Peer("Katib's suggestion pod", self.workspace.namespace, labels)
        found = []
        for controller in self.pods()[:1]:
            database = Peer("katib-db-manager", controller["metadata"]["namespace"], DB_MANAGER_LABELS)
            found.append(Connection(Peer.of(controller), suggestion, GRPC_PORT))
            trials = self.workspace.pods(self.children(resource))
            found += [Connection(Peer.of(trial), database, GRPC_PORT, uses_dns=True) for trial in trials[:1]]
        return found

    def children(self, resource: Json) -> str:
        return f"{super().children(resource)},{ROLE}=trial"

    def is_helper_pod(self, resource: Json, pod_name: str) -> bool:
        """Return whether it is the suggestion pod, which Katib deletes when the Experiment ends."""
        return pod_name.startswith(f"{name_of(resource)}-{resource['spec']['algorithm']['algorithmName']}-")
