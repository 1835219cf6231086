"""Finds the AI operators that a cluster has."""

from aiconform.config import Config
from aiconform.errors import Inconclusive
from aiconform.framework.workspace import Workspace
from aiconform.kube.client import Cluster
from aiconform.providers.base import Installation, choose, detect, from_config, to_try
from aiconform.providers.operators import examples
from aiconform.providers.operators.base import Operator
from aiconform.providers.operators.configured import Configured
from aiconform.providers.operators.katib import Katib
from aiconform.providers.operators.kserve import KServe
from aiconform.providers.operators.kuberay import KubeRay
from aiconform.providers.operators.trainer import Trainer
from aiconform.providers.operators.training_operator import TrainingOperator

__all__ = ["PROVIDERS", "Configured", "Operator", "find", "installed"]
PROVIDERS: list[type[Operator]] = [KubeRay, Trainer, TrainingOperator, Katib, KServe]


def installed(cluster: Cluster, config: Config) -> list[Installation[Operator]]:
    """Return the operators to test: those that are detected, or the one that the config describes."""
    configured: Installation[Operator] | None = None
    if settings := config.operator:
        configured = from_config(settings, "operator", lambda workspace: Configured(workspace, settings))
    return to_try(configured, config.use.operator, lambda: detect(cluster, PROVIDERS, config.use.operator))


def find(workspace: Workspace) -> Operator:
    """Return the operator that this scenario tests, or raise Inconclusive."""
    found = installed(workspace.cluster, workspace.config)
    names = ", ".join(provider.NAME for provider in PROVIDERS)
    advice = "Install one, such as Kubeflow Trainer, or describe it under operator in the config"
    message = f"no AI operator was found; the suite looked for {names}. {advice}"
    if not found and (example := examples.advice(workspace.cluster)):
        message = f"no built-in AI operator was found. {example}. Or install one of {names}"
    return choose(workspace, found, workspace.config.use.operator, Inconclusive(message))
