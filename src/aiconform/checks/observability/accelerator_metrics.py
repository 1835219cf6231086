"""accelerator_metrics: an exporter reports each device's utilisation and memory."""

from aiconform.checks.observability import exporters
from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.requirement import ACCELERATOR_PERMISSIONS, Requirement
from aiconform.config import Exporter
from aiconform.errors import Inconclusive
from aiconform.inventory.pools import AllocationMode


def _display_name(exporter: Exporter) -> str:
    return f"{exporter.name} (stand-in)" if exporter.stand_in else exporter.name


def _preflight(preflight: Preflight, result: Readiness) -> None:
    """Check that each sampled accelerator node runs an exporter for its kind of accelerator."""
    usable = preflight.usable_pools(result, *AllocationMode, everywhere=True)
    sampled_nodes = list(dict.fromkeys(pool.node for pool in usable))[: preflight.config.probe.max_nodes]
    endpoints = exporters.endpoints(preflight.cluster, preflight.config, sampled_nodes)
    result.found += sorted({_display_name(endpoint.exporter) for endpoint in endpoints})

    sampled_pools = [pool for pool in usable if pool.node in sampled_nodes]
    for accelerator in dict.fromkeys(pool.accelerator.name for pool in sampled_pools):
        nodes = list(dict.fromkeys(pool.node for pool in sampled_pools if pool.accelerator.name == accelerator))
        exporters.require_one_for(accelerator, nodes, endpoints)
        with_exporter = {endpoint.node for endpoint in endpoints if endpoint.serves(accelerator)}
        without_exporter = [node for node in nodes if node not in with_exporter]
        if without_exporter:
            raise Inconclusive(
                f"no metrics exporter for {accelerator} devices runs on {', '.join(without_exporter)}, though one "
                "runs on other nodes. Give the exporter's pods tolerations for the taints of every accelerator node"
            )


REQUIREMENT = Requirement(
    id="accelerator_metrics",
    preflight=_preflight,
    permissions=ACCELERATOR_PERMISSIONS,
    holds_accelerators=True,
    seconds=20,
    scenario_seconds={"On each node": 150, "Load on a device": 80},
)
