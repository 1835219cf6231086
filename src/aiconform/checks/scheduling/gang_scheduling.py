"""gang_scheduling: a group of pods is scheduled all together or not at all."""

from collections.abc import Iterator

from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.requirement import ACCELERATOR_PERMISSIONS, Requirement
from aiconform.config import Config
from aiconform.inventory.pools import AllocationMode
from aiconform.kube.client import Cluster
from aiconform.kube.permissions import MANAGE_AND_PATCH, Permission, for_template
from aiconform.providers import gang


def _preflight(preflight: Preflight, result: Readiness) -> None:
    preflight.require_any_product(result, gang.installed, lambda: gang.find(preflight.workspace))
    preflight.usable_pools(result, *AllocationMode)


def _config_permissions(cluster: Cluster, config: Config) -> Iterator[Permission]:
    if config.gang:
        yield from for_template(cluster, config.gang.group)
        yield from for_template(cluster, config.gang.queue, MANAGE_AND_PATCH)


REQUIREMENT = Requirement(
    id="gang_scheduling",
    preflight=_preflight,
    permissions=ACCELERATOR_PERMISSIONS,
    config_permissions=_config_permissions,
    providers=gang.PROVIDERS,
    installed=gang.installed,
    holds_accelerators=True,
    seconds=100,
    scenario_seconds={
        "A gang waits whole until": 130,
        "A larger gang": 130,
        "A gang waits whole when": 60,
        "A gang that has quota": 60,
        "A gang that has room": 45,
        "A gang that spans two nodes starts": 45,
    },
)
