"""All that an extension imports from aiconform. These names keep working in later releases.

docs/extensions.md describes them, and the fixtures `workspace`, `cluster`, `probes` and `accelerators`.
"""

from pytest_bdd import given, parsers, then, when

from aiconform.errors import CapabilityAbsent, Inconclusive, Skip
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
from aiconform.runner.extensions.helpers import manifest, require, require_within, wait_for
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
    "require_within",
    "run_command",
    "then",
    "wait_for",
    "when",
]
