"""Kubeflow Trainer v2."""

import re

from aiconform.documents import overlay
from aiconform.kube.objects import Json, name_of
from aiconform.kube.permissions import MANAGE, in_namespace
from aiconform.kube.wait import NotYet
from aiconform.providers.operators.base import Operator, template
from aiconform.suite import manifest

# How Trainer's webhook and Kueue's refuse a TrainJob whose runtime has not reached their caches.
UNKNOWN_RUNTIME = re.compile(r"must be created before the TrainJob|runtime '[^']*' not found")
# Refused only with a runtime that has the torch policy. Releases 2.0 and 2.1 look only if numProcPerNode is set.
RESERVED_VARIABLE = {"numProcPerNode": 1, "env": [{"name": "PET_NNODES", "value": "1"}]}


class Trainer(Operator):
    """Kubeflow Trainer, tested with a TrainJob. The invalid one sets a variable that is reserved for torchrun.

    A missing runtime would not do, because Kueue's webhook refuses that too, and often answers first.
    """

    KEY = "trainer"
    NAME = "Kubeflow Trainer"
    API = ("trainer.kubeflow.org", "TrainJob", ("v1alpha1",))
    PERMISSIONS = in_namespace("trainer.kubeflow.org", "trainjobs trainingruntimes", MANAGE)
    # In the namespace of the Kubeflow tests.
    CLUSTER_KINDS = (("trainer.kubeflow.org", "TrainJob"), ("trainer.kubeflow.org", "TrainingRuntime"))
    POD_SELECTOR = "app.kubernetes.io/name in (trainer,kubeflow-trainer),app.kubernetes.io/component=manager"
    CHILD_LABEL = "jobset.sigs.k8s.io/jobset-name"
    DENIAL_MESSAGE = "must not have reserved envs"
    workers = 1
    _runtime = "absent"

    def prepare(self, pod_spec: Json) -> None:
        """Create a TrainingRuntime, because the stock ones are optional and pull a CUDA image."""

        def runtime_is_known() -> None:
            job = self.resource("rehearsal", pod_spec)
            denial = self.workspace.dry_run_denial(job, record=False) or ""
            if self.is_cache_stale(denial):
                raise NotYet(denial)

        runtime = manifest("trainer/runtime", template=template(pod_spec, name="node"))
        self._runtime = name_of(self.workspace.create(runtime))
        what = f"the webhooks for TrainJobs to find the new TrainingRuntime {self._runtime}"
        self.workspace.wait(what, runtime_is_known, self.workspace.timeouts.api)

    def is_cache_stale(self, denial: str) -> bool:
        return bool(UNKNOWN_RUNTIME.search(denial))

    def resource(self, name: str, pod_spec: Json, *, valid: bool = True, nodes: int = 1) -> Json:
        job = manifest("trainer/train-job", name=name, nodes=nodes, runtime=self._runtime)
        return job if valid else dict(overlay(job, {"spec": {"trainer": RESERVED_VARIABLE}}))

    def short_job(self, name: str, pod_spec: Json) -> Json:
        """Return a TrainJob that ends at once. A TrainJob has no condition that says that it is running."""
        command = ["python3", "-c", "pass", self.workspace.nonce]  # the nonce tells its container from a sidecar
        return dict(overlay(self.resource(name, pod_spec), {"spec": {"trainer": {"command": command}}}))
