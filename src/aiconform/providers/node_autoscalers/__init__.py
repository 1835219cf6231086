"""Finds the node autoscaler. Only nodes decide a pass; its status and events can only explain a missing node."""

from dataclasses import replace

from aiconform.config import Config
from aiconform.errors import Inconclusive
from aiconform.framework.workspace import Workspace
from aiconform.kube.client import Cluster
from aiconform.providers.base import Installation, choose, detect, from_config
from aiconform.providers.node_autoscalers.base import Autoscaler
from aiconform.providers.node_autoscalers.cluster_autoscaler import ClusterAutoscaler
from aiconform.providers.node_autoscalers.karpenter import POOL_LABEL, Karpenter

__all__ = ["PROVIDERS", "Autoscaler", "find", "installed"]
PROVIDERS: list[type[Autoscaler]] = [ClusterAutoscaler, Karpenter]


def installed(cluster: Cluster, config: Config) -> list[Installation[Autoscaler]]:
    """Return at most one autoscaler, since a pool has only one. If the config names no pool, any that is detected."""
    settings = config.cluster_autoscaling
    karpenter_first = sorted(PROVIDERS, key=lambda provider: provider is not Karpenter)
    if not settings:
        return detect(cluster, karpenter_first, None)[:1]
    found = detect(cluster, karpenter_first if settings.label == POOL_LABEL else PROVIDERS, None)
    make = found[0].make if found else Autoscaler
    configured: Installation[Autoscaler] = from_config(settings, "node autoscaler", make)
    # With another label, the pool need not be Karpenter's. Karpenter's events are then still read.
    is_identified = found and (found[0].key != Karpenter.KEY or settings.label == POOL_LABEL)
    if not settings.is_named or (is_identified and settings.stand_in):
        return found[:1] if is_identified else [replace(configured, name=Autoscaler.NAME)]
    return [configured]


def find(workspace: Workspace) -> Autoscaler:
    """Return the autoscaler that this scenario tests, or a generic one if none is detected."""
    found = installed(workspace.cluster, workspace.config)
    if not found:
        return Autoscaler(workspace)
    changed = Inconclusive("the node autoscaler that was detected at the start of the run has changed. Run again")
    return choose(workspace, found, None, changed)
