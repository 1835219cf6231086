"""Ways of feeding a metric to the HorizontalPodAutoscaler."""

from dataclasses import replace

from aiconform.config import Config
from aiconform.errors import Inconclusive
from aiconform.kube.client import Cluster
from aiconform.providers import products
from aiconform.providers.products import Found
from aiconform.providers.scaling import adapter
from aiconform.providers.scaling.adapter import MetricsApis
from aiconform.providers.scaling.base import Scaler
from aiconform.providers.scaling.keda import Keda
from aiconform.providers.workspace import Workspace

__all__ = ["MetricsApis", "Scaler", "find", "installed"]


def installed(cluster: Cluster, config: Config) -> list[Found[Scaler]]:
    settings, only = config.pod_autoscaling, config.use.pod_autoscaling
    found: list[Found[Scaler]] = []
    if only != Keda.KEY and (apis := adapter.backends(cluster, config)):
        own: Found[Scaler] = products.described(settings, "metrics adapter", MetricsApis)
        found.append(replace(own, name=adapter.title(apis)) if not settings.is_named else own)
    scalers: list[type[Scaler]] = [] if found and settings.api and not only else [Keda]
    return found + products.detect(cluster, scalers, only)


def find(workspace: Workspace) -> Scaler:
    absent = Inconclusive(
        "no custom or external metrics API is served. Install an adapter, such as prometheus-adapter, or KEDA"
    )
    found = installed(workspace.cluster, workspace.config)
    return products.choose(workspace, found, workspace.config.use.pod_autoscaling, absent)
