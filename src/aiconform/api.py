"""All that an extension imports from aiconform. These names keep working in later releases.

docs/extensions.md describes them, and the fixtures `workspace`, `cluster`, `probes` and `accelerators`.
"""

import sys
from typing import Any

from pytest_bdd import given, parsers, then, when

from aiconform.documents import fill
from aiconform.errors import CapabilityAbsent, Inconclusive, Skip, require
from aiconform.framework.workspace import Workspace
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json, name_of
from aiconform.kube.permissions import MANAGE, MANAGE_AND_PATCH, READ, cluster_wide, in_namespace
from aiconform.kube.wait import NotYet
from aiconform.probes.accelerator_pods import AcceleratorPods
from aiconform.probes.command_pods import CommandResult, run_command
from aiconform.probes.pods import Probes
from aiconform.providers.base import ProviderSettings
from aiconform.providers.gang import GangScheduler
from aiconform.providers.monitoring import Monitoring
from aiconform.providers.node_autoscalers import Autoscaler
from aiconform.providers.operators import Operator
from aiconform.providers.pod_autoscalers import Scaler
from aiconform.runner.extensions import loading, modules
from aiconform.runner.leases import Accelerators
from aiconform.runner.needs import UpTo

__all__ = [
    "MANAGE",
    "MANAGE_AND_PATCH",
    "READ",
    "AcceleratorPods",
    "Accelerators",
    "ApiError",
    "Autoscaler",
    "CapabilityAbsent",
    "Cluster",
    "CommandResult",
    "GangScheduler",
    "Inconclusive",
    "Json",
    "Monitoring",
    "NotYet",
    "Operator",
    "Probes",
    "ProviderSettings",
    "Scaler",
    "Skip",
    "UpTo",
    "Workspace",
    "cluster_wide",
    "given",
    "in_namespace",
    "manifest",
    "name_of",
    "parsers",
    "require",
    "run_command",
    "then",
    "when",
]


def manifest(file: str, /, **values: Any) -> Json:
    """Return what manifests/<file>.yaml of the calling extension holds, with each `$name` replaced by its value."""
    extension = loading.LOADED.get(str(modules.package_around(sys._getframe(1).f_globals)))
    if not extension:
        raise RuntimeError("call manifest() inside a step, a fixture or a provider's method of an extension")
    if file not in extension.manifests:
        raise LookupError(f"there is no manifests/{file}.yaml")
    return dict(fill(extension.manifests[file], values))
