"""accelerator_metrics: an exporter reports each device's utilisation and memory."""

from aiconform.checks.observability import exporters
from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.requirement import ACCELERATOR_PERMISSIONS, Requirement
from aiconform.errors import Inconclusive
from aiconform.inventory.pools import AllocationMode


def _preflight(preflight: Preflight, result: Readiness) -> None:
    usable = preflight.usable_pools(result, *AllocationMode, everywhere=True)
    sample = list(dict.fromkeys(pool.node for pool in usable))[: preflight.config.probe.max_nodes]
    found = exporters.endpoints(preflight.cluster, preflight.config, sample)
    places = dict.fromkeys((pool.node, pool.accelerator.name) for pool in usable if pool.node in sample)
    result.found += sorted({each.exporter.name + " (stand-in)" * each.exporter.stand_in for each in found})
    for accelerator in dict.fromkeys(name for _, name in places):
        its_nodes = [node for node, name in places if name == accelerator]
        exporters.require_one_for(accelerator, its_nodes, found)
        served = {each.node for each in found if each.serves(accelerator)}
        if bare := [node for node in its_nodes if node not in served]:
            raise Inconclusive(f"no exporter runs on {', '.join(bare)}. Let it tolerate that node's taints")


REQUIREMENT = Requirement(
    id="accelerator_metrics",
    preflight=_preflight,
    permissions=ACCELERATOR_PERMISSIONS,
    holds_accelerators=True,
    slow_scenarios=("Load on a device",),
)
