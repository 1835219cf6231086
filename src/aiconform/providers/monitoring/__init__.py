"""Finds the cluster's monitoring systems, asks them to scrape pods, and queries them."""

from functools import partial

from aiconform.config import Config
from aiconform.errors import Inconclusive
from aiconform.framework.workspace import Workspace
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json
from aiconform.probes.pods import Probes
from aiconform.providers.base import Installation, choose, from_config
from aiconform.providers.monitoring.annotations import Annotations
from aiconform.providers.monitoring.azure import Azure
from aiconform.providers.monitoring.base import Monitoring
from aiconform.providers.monitoring.configured import Configured
from aiconform.providers.monitoring.google import Google
from aiconform.providers.monitoring.prometheus_operator import PrometheusOperator
from aiconform.providers.monitoring.query import Series
from aiconform.providers.monitoring.victoria_metrics import VictoriaMetrics

__all__ = ["PROVIDERS", "Configured", "Monitoring", "Series", "behind_adapter", "expose_to_all", "find", "installed"]
PROVIDERS: list[type[Monitoring]] = [PrometheusOperator, VictoriaMetrics, Google, Azure, Annotations]


def _detect(cluster: Cluster, config: Config) -> list[Installation[Monitoring]]:
    """Return every installation found in the cluster, or only those of the product that `use.monitoring` names."""
    return [
        Installation(provider.KEY, name, partial(provider, instance=instance), provider.IS_STAND_IN)
        for provider in PROVIDERS
        if config.use.monitoring in (None, provider.KEY)
        for name, instance in provider.instances(cluster, config).items()
    ]


def _configured(workspace: Workspace, url: str | None = None) -> Monitoring:
    """Build the system that the config describes.

    If the config says how pods are scraped, the only products that count are those whose objects it lists.
    """
    settings = workspace.config.monitoring
    groups = {str(template["apiVersion"]).partition("/")[0] for template in settings.objects}
    keys = {provider.KEY for provider in (PrometheusOperator, VictoriaMetrics) if provider.API[0] in groups}
    is_described = settings.pod or settings.objects
    found = _detect(workspace.cluster, workspace.config) if keys or not is_described else []
    systems = [product.make(workspace) for product in found if product.key in keys or not is_described]
    return Configured(workspace, systems, url)


def installed(cluster: Cluster, config: Config) -> list[Installation[Monitoring]]:
    """Return the system at `monitoring.url` if that is set, or else the installations found in the cluster."""
    if config.monitoring.url:
        return [from_config(config.monitoring, "monitoring system", _configured)]
    return _detect(cluster, config)


def find(probes: Probes) -> Monitoring:
    """Choose the monitoring system to test, and give the test namespace the labels that it needs."""
    workspace = probes.workspace
    config = workspace.config
    absent = Inconclusive(
        "no monitoring system was found in the cluster. Install one, such as Prometheus, "
        "or set monitoring.url in the config to a Prometheus-compatible query API"
    )
    system = choose(workspace, installed(workspace.cluster, config), config.use.monitoring, absent)
    workspace.run_namespace.isolate_with_labels(system.namespace_labels())
    return system


def behind_adapter(workspace: Workspace, url: str = "") -> Monitoring:
    """Return all monitoring systems as one, and give the test namespace the labels that they need.

    This is for a metrics adapter, which need not reveal what it reads. `url` is its query URL, if that is known.
    """
    settings = workspace.config.monitoring
    if settings.url:
        workspace.journal.record_product(settings.name, settings.stand_in)
    system = _configured(workspace, url)
    workspace.run_namespace.isolate_with_labels(system.namespace_labels())
    return system


def expose_to_all(probes: Probes, role: str) -> Json:
    """Ask every monitoring system to scrape the pods of this role, and return the patch for those pods."""
    return behind_adapter(probes.workspace).expose(role)
