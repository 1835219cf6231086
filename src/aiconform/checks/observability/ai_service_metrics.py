"""ai_service_metrics: the monitoring system discovers and scrapes a model server."""

from collections.abc import Iterator

from aiconform.checks import advice
from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.requirement import Requirement, Start
from aiconform.config import Config
from aiconform.errors import Inconclusive
from aiconform.kube.client import Cluster
from aiconform.kube.permissions import Permission, for_template
from aiconform.probes.pods import Probes
from aiconform.providers import monitoring


def _preflight(preflight: Preflight, result: Readiness) -> None:
    """Check that a monitoring system has a query URL, and that the configured CA file and token can be read."""

    def check() -> None:
        monitoring.find(Probes(preflight.workspace)).urls()
        monitoring.query.authority(preflight.config.monitoring)
        monitoring.query.credentials(preflight.config.monitoring)

    try:
        preflight.require_any_product(result, monitoring.installed, check)
    except Inconclusive:
        if not preflight.config.monitoring.url:
            result.advice.append(advice.MONITORING)
        raise


def _config_permissions(cluster: Cluster, config: Config) -> Iterator[Permission]:
    """Yield the RBAC permissions needed to create the objects listed in `monitoring.objects`."""
    for template in config.monitoring.objects:
        yield from for_template(cluster, template)


REQUIREMENT = Requirement(
    id="ai_service_metrics",
    preflight=_preflight,
    config_permissions=_config_permissions,
    providers=monitoring.PROVIDERS,
    installed=monitoring.installed,
    start=Start.EARLY,
)
