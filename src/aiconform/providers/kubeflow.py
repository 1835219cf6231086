"""Kubeflow's own conformance: its products, and the namespace that its tests run in."""

from collections.abc import Sequence
from typing import TypeVar

from aiconform.config import Config
from aiconform.errors import Absent
from aiconform.framework.workspace import Workspace
from aiconform.kube.client import Cluster
from aiconform.providers.base import Found, choose, detect
from aiconform.providers.operators.katib import Katib
from aiconform.providers.operators.trainer import Trainer
from aiconform.providers.operators.training_operator import TrainingOperator

Training = TrainingOperator | Trainer
T = TypeVar("T", bound=Katib | Training)


def tuners(cluster: Cluster, config: Config) -> list[Found[Katib]]:
    return detect(cluster, [Katib], None)


def trainers(cluster: Cluster, config: Config) -> list[Found[Training]]:
    providers: list[type[Training]] = [TrainingOperator, Trainer]
    return detect(cluster, providers, config.use.training)


def _find(workspace: Workspace, found: Sequence[Found[T]], only: str | None, absent: str) -> T:
    operator = choose(workspace, found, only, Absent(absent))
    # Whichever scenario comes first makes the namespace, so each gives it Katib's label.
    workspace.run_namespace.move_to(workspace.config.kubeflow.namespace, Katib.NAMESPACE_LABELS)
    return operator


def find_tuner(workspace: Workspace) -> Katib:
    return _find(workspace, tuners(workspace.cluster, workspace.config), None, "Katib is not installed")


def find_trainer(workspace: Workspace) -> Training:
    absent = "neither the Kubeflow Training Operator nor Kubeflow Trainer is installed"
    return _find(workspace, trainers(workspace.cluster, workspace.config), workspace.config.use.training, absent)
