"""Monitoring systems."""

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

__all__ = ["PROVIDERS", "Configured", "Monitoring", "Series", "expose_to_all", "find", "installed"]
PROVIDERS: list[type[Monitoring]] = [PrometheusOperator, Google, Azure, Annotations]


def _detect(cluster: Cluster, config: Config) -> list[Installation[Monitoring]]:
    return [
        Installation(provider.KEY, name, partial(provider, instance=instance))
        for provider in PROVIDERS
        if config.use.monitoring in (None, provider.KEY)
        for name, instance in provider.instances(cluster, config).items()
    ]


def _described(workspace: Workspace) -> Monitoring:
    settings = workspace.config.monitoring
    found = [] if settings.pod or settings.objects else _detect(workspace.cluster, workspace.config)
    return Configured(workspace, [product.make(workspace) for product in found])


def installed(cluster: Cluster, config: Config) -> list[Installation[Monitoring]]:
    if config.monitoring.url:
        return [from_config(config.monitoring, "monitoring system", _described)]
    return _detect(cluster, config)


def find(probes: Probes) -> Monitoring:
    workspace, config = probes.workspace, probes.workspace.config
    absent = Inconclusive("no monitoring system was found. Install one, or set monitoring.url in the config")
    system = choose(workspace, installed(workspace.cluster, config), config.use.monitoring, absent)
    workspace.run_namespace.isolate_with_labels(system.namespace_labels())
    return system


def expose_to_all(probes: Probes, role: str) -> Json:
    """For a metrics adapter, which does not say which monitoring system it reads."""
    if (settings := probes.workspace.config.monitoring).url:
        probes.workspace.journal.record_product(settings.name, settings.stand_in)
    system = _described(probes.workspace)
    probes.workspace.run_namespace.isolate_with_labels(system.namespace_labels())
    return system.expose(role)
