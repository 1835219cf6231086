"""pod_autoscaling: a HorizontalPodAutoscaler scales accelerator pods on a custom metric."""

from collections.abc import Iterator

from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.requirement import ACCELERATOR_PERMISSIONS, Requirement
from aiconform.config import Config
from aiconform.errors import Inconclusive
from aiconform.inventory.pools import AllocationMode
from aiconform.kube.client import Cluster
from aiconform.kube.permissions import MANAGE, Permission, for_template, in_namespace
from aiconform.providers import monitoring, pod_autoscalers


def _preflight(preflight: Preflight, result: Readiness) -> None:
    def check() -> None:
        if problem := pod_autoscalers.find(preflight.workspace).rbac_problem():
            raise Inconclusive(problem)

    preflight.require_any_product(result, pod_autoscalers.installed, check)
    preflight.usable_pools(result, *AllocationMode)


def _config_permissions(cluster: Cluster, config: Config) -> Iterator[Permission]:
    for template in config.monitoring.objects:
        yield from for_template(cluster, template)


REQUIREMENT = Requirement(
    id="pod_autoscaling",
    preflight=_preflight,
    permissions=(
        *ACCELERATOR_PERMISSIONS,
        *in_namespace("apps", "deployments", MANAGE),
        *in_namespace("autoscaling", "horizontalpodautoscalers", MANAGE),
    ),
    config_permissions=_config_permissions,
    providers=[*pod_autoscalers.PROVIDERS, *monitoring.PROVIDERS],  # an adapter reads a monitoring system
    installed=pod_autoscalers.installed,
    holds_accelerators=True,
    seconds=240,
)
