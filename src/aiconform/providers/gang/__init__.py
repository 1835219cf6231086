"""Finds the gang schedulers that a cluster has."""

from aiconform.config import Config
from aiconform.errors import Inconclusive
from aiconform.framework.workspace import Workspace
from aiconform.kube.client import Cluster
from aiconform.providers.base import Installation, choose, detect, from_config, to_try
from aiconform.providers.gang.base import GangScheduler
from aiconform.providers.gang.configured import Configured
from aiconform.providers.gang.coscheduling import Coscheduling
from aiconform.providers.gang.kai import Kai
from aiconform.providers.gang.kubernetes import Kubernetes
from aiconform.providers.gang.kueue import Kueue
from aiconform.providers.gang.volcano import Volcano
from aiconform.providers.gang.yunikorn import YuniKorn

__all__ = ["PROVIDERS", "Configured", "GangScheduler", "find", "installed"]
PROVIDERS: list[type[GangScheduler]] = [Kueue, Volcano, Kai, Coscheduling, YuniKorn, Kubernetes]


def installed(cluster: Cluster, config: Config) -> list[Installation[GangScheduler]]:
    """Return the gang schedulers to test: those that are detected, or the one that the config describes."""
    configured: Installation[GangScheduler] | None = None
    if settings := config.gang:
        configured = from_config(settings, "gang scheduler", lambda workspace: Configured(workspace, settings))
    return to_try(configured, config.use.gang, lambda: detect(cluster, PROVIDERS, config.use.gang))


def find(workspace: Workspace) -> GangScheduler:
    """Return the gang scheduler that this scenario tests, or raise Inconclusive."""
    names = ", ".join(provider.NAME for provider in PROVIDERS)
    absent = Inconclusive(
        f"no gang scheduler was found; the suite looked for {names}. "
        "Install one, or describe it under gang in the config"
    )
    return choose(workspace, installed(workspace.cluster, workspace.config), workspace.config.use.gang, absent)
