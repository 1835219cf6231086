"""Kubeflow Trainer v2."""

from aiconform.kube.objects import Json, name_of
from aiconform.kube.permissions import MANAGE, in_namespace
from aiconform.kube.wait import NotYet
from aiconform.providers.operators.base import Operator, template
from aiconform.suite import manifest


class Trainer(Operator):
    """Kubeflow Trainer, tested with a TrainJob. The invalid one names a TrainingRuntime that does not exist."""

    KEY = "trainer"
    NAME = "Kubeflow Trainer"
    API = ("trainer.kubeflow.org", "TrainJob", ("v1alpha1",))
    PERMISSIONS = in_namespace("trainer.kubeflow.org", "trainjobs trainingruntimes", MANAGE)
    # In the namespace of the Kubeflow tests.
    CLUSTER_KINDS = (("trainer.kubeflow.org", "TrainJob"), ("trainer.kubeflow.org", "TrainingRuntime"))
    POD_SELECTOR = "app.kubernetes.io/name in (trainer,kubeflow-trainer),app.kubernetes.io/component=manager"
    CHILD_LABEL = "jobset.sigs.k8s.io/jobset-name"
    DENIAL_MESSAGE = "must be created before the TrainJob"
    _runtime = "absent"

    def prepare(self, pod_spec: Json) -> None:
        """Create a TrainingRuntime, because the stock ones are optional and pull a CUDA image."""

        def runtime_is_known() -> None:
            job = self.resource("rehearsal", pod_spec)
            denial = self.workspace.dry_run_denial(job, record=False) or ""
            if self.DENIAL_MESSAGE in denial:
                raise NotYet(denial)

        runtime = manifest("trainer/runtime", template=template(pod_spec, name="node"))
        self._runtime = name_of(self.workspace.create(runtime))
        what = f"Kubeflow Trainer's webhook to find the new TrainingRuntime {self._runtime}"
        self.workspace.wait(what, runtime_is_known, self.workspace.timeouts.api)

    def resource(self, name: str, pod_spec: Json, *, valid: bool = True, nodes: int = 1) -> Json:
        return manifest("trainer/train-job", name=name, nodes=nodes, runtime=self._runtime if valid else "absent")
