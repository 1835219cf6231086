"""Node autoscalers. Only nodes count as proof; what a product says of itself can only excuse or explain."""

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
    """One at most, since a pool has one owner. Before a pool is named, any that shows itself."""
    settings = config.cluster_autoscaling
    karpenter_first = sorted(PROVIDERS, key=lambda provider: provider is not Karpenter)
    if not settings:
        return detect(cluster, karpenter_first, None)[:1]
    found = detect(cluster, karpenter_first if settings.label == POOL_LABEL else PROVIDERS, None)
    own: Installation[Autoscaler] = from_config(settings, "node autoscaler", found[0].make if found else Autoscaler)
    # Under another label the pool need not be Karpenter's, though its reasons are still read.
    is_known = found and (found[0].key != Karpenter.KEY or settings.label == POOL_LABEL)
    if not settings.is_named or (is_known and settings.stand_in):
        return found[:1] if is_known else [replace(own, name=Autoscaler.NAME)]
    return [own]


def find(workspace: Workspace) -> Autoscaler:
    found = installed(workspace.cluster, workspace.config)
    return (
        choose(workspace, found, None, Inconclusive("the node autoscaler changed; run again"))
        if found
        else Autoscaler(workspace)
    )
