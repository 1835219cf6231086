"""kubeflow_katib: Katib runs a hyperparameter search."""

from collections.abc import Iterator

from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.requirement import Requirement
from aiconform.config import Config
from aiconform.kube import webhooks
from aiconform.providers import kubeflow


def _preflight(preflight: Preflight, result: Readiness) -> None:
    preflight.require_any_product(result, kubeflow.tuners, lambda: kubeflow.find_tuner(preflight.workspace))


def _costs(config: Config) -> Iterator[str]:
    yield f"run Kubeflow jobs in the namespace {config.kubeflow.namespace}, creating it if necessary"


REQUIREMENT = Requirement(
    id="kubeflow_katib",
    preflight=_preflight,
    permissions=webhooks.PERMISSIONS,
    providers=kubeflow.TUNERS,
    installed=kubeflow.tuners,
    costs=_costs,
    uses_run_namespace=False,
    seconds=180,
)
