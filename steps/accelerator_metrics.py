"""Steps for features/accelerator_metrics.feature."""

from pytest_bdd import given, parsers, then, when

from aiconform.checks.observability import device_load, grading, metrics, node_load, shared_device, utilisation
from aiconform.checks.observability.device_load import NOT_SHOWN, Loader
from aiconform.checks.observability.exporters import Exporters, require_one_for
from aiconform.checks.observability.node_load import NodeLoad
from aiconform.errors import SkipWithFinding
from aiconform.inventory.pools import AllocationMode, NodeDevices
from aiconform.probes.accelerator_pods import AcceleratorPods
from aiconform.runner.leases import Accelerators
from aiconform.runner.needs import UpTo
from aiconform.runner.other_nodes import InPool

NO_MIG_UUID = device_load.NO_MIG_UUID
LOW = utilisation.LOW
HIGH = utilisation.HIGH
CORE = grading.CORE
EXTRAS = metrics.EXTRAS


def _sampled_pools(accelerators: Accelerators) -> list[NodeDevices]:
    """Return the pools on the first `probe.maxNodes` accelerator nodes."""
    pools = accelerators.every_pool()
    nodes = list(dict.fromkeys(pool.node for pool in pools))[: accelerators.run.config.probe.max_nodes]
    return [pool for pool in pools if pool.node in nodes]


def _nodes_of(pools: list[NodeDevices]) -> list[str]:
    return list(dict.fromkeys(pool.node for pool in pools))


@given("an exporter of accelerator metrics", target_fixture="exporters")
def an_exporter(accelerators: Accelerators) -> Exporters:
    pools = _sampled_pools(accelerators)
    accelerators.probes.workspace.journal.scenario.simulated |= any(pool.accelerator.simulated for pool in pools)
    return Exporters(accelerators.probes, _nodes_of(pools), accelerators.hardware()).start()


@then("the exporter on each node reports utilisation and memory for each of the node's accelerators")
def every_device(accelerators: Accelerators, exporters: Exporters) -> None:
    metrics.require_every_device(exporters, exporters.hardware)
    all_nodes = {pool.node for pool in accelerators.every_pool()}
    for mode in AllocationMode:
        all_nodes.update(accelerators.inventory(mode).uncounted)
    exporters.workspace.observe(f"checked {len(exporters.nodes)} of {len(all_nodes)} usable accelerator nodes")
    for mode in AllocationMode:
        accelerators.require_all_nodes_testable(mode)


@then("every utilisation and memory value is within the possible range for its unit")
def sane(exporters: Exporters) -> None:
    metrics.require_possible_values(exporters, exporters.hardware)


@then("the exporter reports temperature, power and interconnect traffic for each accelerator")
def extras(exporters: Exporters) -> None:
    metrics.require_extras(exporters, exporters.hardware)


def _exporters_of(accelerators: Accelerators, leased: list[NodeDevices]) -> Exporters:
    """Find the exporters of leased nodes. The pod that scrapes them starts side by side with those that put load."""
    exporters = Exporters(accelerators.probes, _nodes_of(leased), accelerators.hardware())
    return exporters.find(_nodes_of(_sampled_pools(accelerators)))


def _lease_for_load(accelerators: Accelerators) -> AcceleratorPods:
    """Lease one device. Prefer an unshared one, and then a shared one that no other workload is using."""
    workspace = accelerators.probes.workspace
    loadable = [pool for pool in accelerators.every_pool() if pool.free and not device_load.cannot_load(pool)]
    unshared = [pool for pool in loadable if not pool.shared]
    preferred = unshared or [pool for pool in loadable if not shared_device.is_used_by_others(workspace, pool)]
    need = UpTo(1, prefer=preferred.__contains__)
    if not preferred:  # there is no use in waiting for a lease
        pool = need.candidates(accelerators.inventory).pools[0]
        if reason := device_load.why_not_now(workspace, pool):
            workspace.journal.scenario.simulated |= pool.accelerator.simulated
            raise SkipWithFinding(f"{NOT_SHOWN}: {reason}")
    return accelerators.acquire(need)


@given("a pod that is allocated an accelerator and can put load on it", target_fixture="load_pod")
def a_loader(accelerators: Accelerators) -> Loader:
    """Start a pod with an accelerator, and find that device's ID. Skip the scenario if load cannot be tested."""
    pods = _lease_for_load(accelerators)
    pool = pods.pool
    if reason := device_load.why_not_now(pods.workspace, pool):
        raise SkipWithFinding(f"{NOT_SHOWN}: {reason}")
    exporters = _exporters_of(accelerators, [pool])
    require_one_for(pool.accelerator.name, [pool.node], exporters.endpoints)
    load_pod = device_load.identify(pods, device_load.start_pod(pods, "loader"), exporters)
    load_pod.require_able()
    return load_pod


@when("the pod puts load on the accelerator")
def load(load_pod: Loader) -> None:
    load_pod.signal("on")


@when("the load stops")
def unload(load_pod: Loader) -> None:
    load_pod.signal("off")


@then(parsers.re("the reported utilisation of that accelerator is (?P<level>low|high)"))
def utilisation_is(load_pod: Loader, level: str) -> None:
    load_pod.expect(level, is_last=level == "low" and load_pod.utilisation.was_high)


def _two_of(pool: NodeDevices) -> InPool:
    """Return a need for two devices of the pool, or for as many as it has free."""
    # Where slots may share a device, another scenario's load could land on ours. So all of them are leased.
    return InPool(pool, None if device_load.may_be_shared(pool) else min(2, pool.free))


@given("the accelerator nodes on which a pod can put load", target_fixture="places")
def nodes_to_load(accelerators: Accelerators) -> list[NodeDevices]:
    workspace = accelerators.probes.workspace
    pools = node_load.choose_pools(workspace, _sampled_pools(accelerators))
    permanent = [pool for pool in pools if not accelerators.is_autoscaled(pool)] or pools
    if left_out := [pool.node for pool in pools if pool not in permanent]:
        workspace.journal.add_finding(
            f"whether metrics follow load and memory use was not tested on {', '.join(left_out)}: "
            "it is in the node pool that cluster_autoscaling uses"
        )
    return permanent


@then("on each of them, utilisation and memory use follow a load from one accelerator to its neighbour, until it stops")
def each_node_follows(accelerators: Accelerators, places: list[NodeDevices]) -> None:
    workspace = accelerators.probes.workspace
    exporters = None
    # Exporters refresh slowly, so the nodes are loaded together, unless a quota may not admit that many pods.
    batches = [[pool] for pool in places] if workspace.has_quota() else [places]
    judged = 0
    for batch in batches:
        leased = accelerators.acquire_all(list(map(_two_of, batch)))
        exporters = exporters or _exporters_of(accelerators, places)
        nodes = [NodeLoad(pods, exporters) for pods in leased]
        judged += node_load.follow(nodes)
        if batch is not batches[-1]:
            for node in nodes:
                node.remove_pods()
            accelerators.release()
    if not judged:
        raise SkipWithFinding(node_load.ON_NO_NODE)
