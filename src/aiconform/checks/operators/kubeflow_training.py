"""kubeflow_training: a Kubeflow operator runs a distributed training job."""

from aiconform.checks.operators import kubeflow_user
from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.requirement import Requirement
from aiconform.kube import webhooks
from aiconform.providers import kubeflow


def _preflight(preflight: Preflight, result: Readiness) -> None:
    preflight.require_any_product(result, kubeflow.trainers, lambda: kubeflow.find_trainer(preflight.workspace))
    kubeflow_user.preflight(preflight, result)


REQUIREMENT = Requirement(
    id="kubeflow_training",
    preflight=_preflight,
    permissions=webhooks.PERMISSIONS,
    providers=kubeflow.TRAINERS,
    installed=kubeflow.trainers,
    costs=kubeflow_user.costs,
    uses_run_namespace=False,
)
