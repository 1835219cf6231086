"""kubeflow_katib: Katib runs a hyperparameter search."""

from aiconform.checks.operators import kubeflow_user
from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.requirement import Requirement
from aiconform.kube import webhooks
from aiconform.providers import kubeflow


def _preflight(preflight: Preflight, result: Readiness) -> None:
    preflight.require_any_product(result, kubeflow.tuners, lambda: kubeflow.find_tuner(preflight.workspace))
    kubeflow_user.preflight(preflight, result)


REQUIREMENT = Requirement(
    id="kubeflow_katib",
    preflight=_preflight,
    permissions=webhooks.PERMISSIONS,
    providers=kubeflow.TUNERS,
    installed=kubeflow.tuners,
    costs=kubeflow_user.costs,
    uses_run_namespace=False,
    seconds=180,
)
