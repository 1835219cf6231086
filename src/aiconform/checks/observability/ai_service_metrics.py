"""ai_service_metrics: the monitoring system discovers and scrapes a model server."""

from collections.abc import Iterator

from aiconform.checks import advice
from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.requirement import Requirement
from aiconform.config import Config
from aiconform.errors import Inconclusive
from aiconform.kube.client import Cluster
from aiconform.kube.permissions import Permission, for_template
from aiconform.probes.pods import Probes
from aiconform.providers import monitoring


def _preflight(preflight: Preflight, result: Readiness) -> None:
    """Check that a monitoring system may discover pods and has a query URL, and that the credentials can be read."""
    settings = preflight.config.monitoring
    ways_to_query = [] if monitoring.installed(preflight.cluster, preflight.config) else [advice.MONITORING]

    def check_credentials(url: str) -> None:
        monitoring.query.authority(settings)
        if monitoring.query.is_outside(url, settings):
            monitoring.query.authorisation(url, settings)

    def check() -> None:
        system = monitoring.find(Probes(preflight.workspace))
        system.require_selectors()
        if problem := system.rbac_problem():
            raise Inconclusive(problem)
        try:
            url = system.urls()[0]
        except monitoring.query.NeedsToken as error:
            why = f"The token for the query API: export {error.variable}=$({error.command})"
            ways_to_query.insert(0, advice.Advice(why, {"monitoring": {"tokenEnv": error.variable}}))
            raise
        except monitoring.query.NeedsUrl as error:
            ways_to_query.insert(0, advice.Advice(error.why, {"monitoring": error.settings}))
            raise
        except Inconclusive:
            ways_to_query.append(advice.MONITORING)
            raise
        preflight.check_runner(preflight.workspace.journal.scenario.product, lambda: check_credentials(url))

    try:
        preflight.require_any_product(result, monitoring.installed, check)
    except Inconclusive:
        result.advice += ways_to_query[:1]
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
    seconds=130,
    scenario_seconds={"A gauge": 210},
)
