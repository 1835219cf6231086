"""Finds the AI operators that a cluster has."""

from aiconform.config import Config
from aiconform.errors import Inconclusive
from aiconform.framework.workspace import Workspace
from aiconform.kube.client import Cluster
from aiconform.providers.base import Installation, choose, detect, from_config, to_try
from aiconform.providers.operators.base import Operator
from aiconform.providers.operators.configured import Configured
from aiconform.providers.operators.katib import Katib
from aiconform.providers.operators.kuberay import KubeRay
from aiconform.providers.operators.trainer import Trainer
from aiconform.providers.operators.training_operator import TrainingOperator

__all__ = ["PROVIDERS", "Configured", "Operator", "find", "installed"]
PROVIDERS: list[type[Operator]] = [KubeRay, Trainer, TrainingOperator, Katib]


def installed(cluster: Cluster, config: Config) -> list[Installation[Operator]]:
    """Return the operators to test: those that are detected, or the one that the config describes."""
    configured: Installation[Operator] | None = None
    if settings := config.operator:
        configured = from_config(settings, "operator", lambda workspace: Configured(workspace, settings))
    return to_try(configured, config.use.operator, lambda: detect(cluster, PROVIDERS, config.use.operator))


def find(workspace: Workspace) -> Operator:
    """Return the operator that this scenario tests, or raise Inconclusive."""
    names = ", ".join(provider.NAME for provider in PROVIDERS)
    absent = Inconclusive(
        f"no AI operator was found; the suite looked for {names}. "
        "Install one, or describe it under operator in the config"
    )
    return choose(workspace, installed(workspace.cluster, workspace.config), workspace.config.use.operator, absent)
