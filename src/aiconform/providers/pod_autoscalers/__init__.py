"""Finds the products that can serve a custom metric to a HorizontalPodAutoscaler."""

from dataclasses import replace

from aiconform.config import Config
from aiconform.errors import Inconclusive
from aiconform.framework.workspace import Workspace
from aiconform.kube.client import Cluster
from aiconform.providers.base import Installation, choose, detect, from_config
from aiconform.providers.pod_autoscalers import adapter
from aiconform.providers.pod_autoscalers.adapter import MetricsApis
from aiconform.providers.pod_autoscalers.base import Scaler
from aiconform.providers.pod_autoscalers.keda import Keda

__all__ = ["PROVIDERS", "MetricsApis", "Scaler", "find", "installed"]
PROVIDERS: list[type[Scaler]] = [MetricsApis, Keda]


def installed(cluster: Cluster, config: Config) -> list[Installation[Scaler]]:
    """Return the products to test: the metrics adapter, KEDA, or both."""
    settings = config.pod_autoscaling
    only = config.use.pod_autoscaling
    found: list[Installation[Scaler]] = []
    if only in (None, MetricsApis.KEY) and (apis := adapter.backends(cluster, config)):
        configured: Installation[Scaler] = from_config(settings, "metrics adapter", MetricsApis)
        found.append(configured if settings.is_named else replace(configured, name=adapter.title(apis)))
    if found and settings.api and not only:  # naming an API in the config chooses the adapter
        return found
    return found + detect(cluster, [provider for provider in PROVIDERS if provider is not MetricsApis], only)


def find(workspace: Workspace) -> Scaler:
    """Return the product that this scenario tests, or raise Inconclusive."""
    absent = Inconclusive(
        "no custom or external metrics API is served. Install an adapter, such as prometheus-adapter, or KEDA"
    )
    found = installed(workspace.cluster, workspace.config)
    return choose(workspace, found, workspace.config.use.pod_autoscaling, absent)
