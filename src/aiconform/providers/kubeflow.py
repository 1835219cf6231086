"""Finds the products for Kubeflow's conformance tests, and switches to the namespace that those run in."""

from collections.abc import Sequence
from typing import TypeVar

from aiconform.config import Config
from aiconform.errors import CapabilityAbsent
from aiconform.framework.workspace import Workspace
from aiconform.kube.client import Cluster
from aiconform.providers.base import Installation, choose, detect
from aiconform.providers.operators.katib import Katib
from aiconform.providers.operators.trainer import Trainer
from aiconform.providers.operators.training_operator import TrainingOperator

Training = TrainingOperator | Trainer
T = TypeVar("T", bound=Katib | Training)
TUNERS = [Katib]
TRAINERS: list[type[Training]] = [TrainingOperator, Trainer]
# Whichever scenario comes first creates the namespace, so each gives it Katib's label.
NAMESPACE_LABELS = Katib.NAMESPACE_LABELS


def tuners(cluster: Cluster, config: Config) -> list[Installation[Katib]]:
    """Return the installed products for hyperparameter tuning."""
    return detect(cluster, TUNERS, None)


def trainers(cluster: Cluster, config: Config) -> list[Installation[Training]]:
    """Return the installed products for distributed training."""
    return detect(cluster, TRAINERS, config.use.training)


def _find(workspace: Workspace, found: Sequence[Installation[T]], only: str | None, absent: str) -> T:
    """Choose the scenario's product, and switch to the namespace of the Kubeflow tests."""
    operator = choose(workspace, found, only, CapabilityAbsent(absent))
    workspace.run_namespace.switch_to(workspace.config.kubeflow.namespace, NAMESPACE_LABELS)
    return operator


def find_tuner(workspace: Workspace) -> Katib:
    """Return Katib, or raise CapabilityAbsent."""
    return _find(workspace, tuners(workspace.cluster, workspace.config), None, "Katib is not installed")


def find_trainer(workspace: Workspace) -> Training:
    """Return the training operator that this scenario tests, or raise CapabilityAbsent."""
    absent = "neither the Kubeflow Training Operator nor Kubeflow Trainer is installed"
    return _find(workspace, trainers(workspace.cluster, workspace.config), workspace.config.use.training, absent)
