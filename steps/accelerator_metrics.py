from dataclasses import dataclass
from functools import cached_property

from pytest_bdd import given, parsers, then, when

from aiconform.checks.observability import metrics, pages, shared_device, utilisation
from aiconform.checks.observability.exporters import Exporters, require_one_for
from aiconform.checks.observability.utilisation import Utilisation
from aiconform.errors import Inconclusive, SkipWithFinding, Violation
from aiconform.inventory.offers import Form
from aiconform.inventory.pools import AllocationMode, NodeDevices
from aiconform.probes.accelerator_pods import AcceleratorPod, AcceleratorPods
from aiconform.runner.leases import Accelerators
from aiconform.runner.needs import UpTo

NOT_SHOWN = "that load moves the metrics was not shown"
NO_MIG_UUID = "exporters do not give a MIG device's own UUID"
OTHERS_SHARE = "others share the device. Run again when a node is idle"
LOW, HIGH = utilisation.LOW, utilisation.HIGH
CORE, EXTRAS = pages.CORE, metrics.EXTRAS


@dataclass(frozen=True)
class Loader:
    holders: AcceleratorPods
    holder: AcceleratorPod
    identity: str
    exporters: Exporters

    @cached_property
    def utilisation(self) -> Utilisation:
        pool, every = self.holders.pool, self.exporters.hardware
        own = next(each for each in every if (each.node, each.accelerator.name) == (pool.node, pool.accelerator.name))
        return Utilisation(self.exporters, own, every, self.identity)

    def signal(self, value: str) -> None:
        self.holders.probes.signal(self.holder.pod, value)
        self.require_able()

    def require_able(self) -> None:
        if reason := self.holders.probes.latest_result(self.holder.pod, "probe").get("cannot"):
            advice = "If none can be made here, set the accelerator's load to none in the config"
            # A share may have too little memory for the load, which is not the exporter's fault.
            error = SkipWithFinding if self.holders.pool.shared else Inconclusive
            raise error(f"{NOT_SHOWN}: no load could be made ({reason}). {advice}")
        self.holders.probes.require_running(self.holder.pod)  # a low memory limit kills a load


def _pools(accelerators: Accelerators) -> list[NodeDevices]:
    pools = accelerators.every_pool()
    nodes = list(dict.fromkeys(pool.node for pool in pools))[: accelerators.run.config.probe.max_nodes]
    return [pool for pool in pools if pool.node in nodes]


@given("an accelerator exporter", target_fixture="exporters")
def an_exporter(accelerators: Accelerators) -> Exporters:
    pools = _pools(accelerators)
    accelerators.probes.workspace.journal.scenario.simulated = any(pool.accelerator.simulated for pool in pools)
    return Exporters(
        accelerators.probes, list(dict.fromkeys(pool.node for pool in pools)), accelerators.hardware()
    ).start()


def _is_partition(identity: str) -> bool:
    return identity.lower().startswith("mig-")


@then("the exporter on each node reports utilisation and memory for each of its devices")
def every_device(accelerators: Accelerators, exporters: Exporters) -> None:
    metrics.require_every_device(exporters, exporters.hardware)
    known = {pool.node for pool in accelerators.every_pool()}.union(
        *(accelerators.inventory(m).uncounted for m in AllocationMode)
    )
    exporters.workspace.observe(f"looked at {len(exporters.nodes)} of {len(known)} usable accelerator nodes")
    for mode in AllocationMode:
        accelerators.require_all_nodes_testable(mode)


@then("every utilisation and memory value is possible in its unit")
def sane(exporters: Exporters) -> None:
    metrics.require_possible_values(exporters, exporters.hardware)


@then("each device reports its temperature, power and interconnect traffic")
def extras(exporters: Exporters) -> None:
    metrics.require_extras(exporters, exporters.hardware)


def _cannot_load(pool: NodeDevices) -> str | None:
    if pool.accelerator.load == "none":
        return f"the suite has no way to load a {pool.accelerator.name} device"
    if pool.is_partition and pool.accelerator.identity == "nvml":
        return NO_MIG_UUID
    return None


def _lease_for_load(accelerators: Accelerators) -> AcceleratorPods:
    """Prefer a device that is the pod's alone, and then a shared one that nobody else holds."""
    workspace = accelerators.probes.workspace
    loadable = [pool for pool in accelerators.every_pool() if pool.free and not _cannot_load(pool)]
    unshared = [pool for pool in loadable if not pool.shared]
    best = unshared or [pool for pool in loadable if not shared_device.has_any(workspace, pool)]
    return accelerators.acquire(UpTo(1, prefer=best.__contains__))


@given("a pod that holds a known device and can load it", target_fixture="loader")
def a_loader(accelerators: Accelerators) -> Loader:
    holders = _lease_for_load(accelerators)
    pool = holders.pool
    if reason := _cannot_load(pool):
        raise SkipWithFinding(f"{NOT_SHOWN}: {reason}")
    if pool.shared and shared_device.has_any(holders.workspace, pool):  # the load would slow their work
        raise SkipWithFinding(f"{NOT_SHOWN}: {OTHERS_SHARE}")
    exporters = Exporters(holders.probes, [pool.node], accelerators.hardware()).start()
    require_one_for(pool.accelerator.name, [pool.node], exporters.endpoints)
    holder = holders.start("loader", task=("load", {"load": pool.accelerator.load}))
    access = holders.require_working(holder)
    identity = access.display([min(access.identities())])
    if _is_partition(identity):
        raise SkipWithFinding(f"{NOT_SHOWN}: {NO_MIG_UUID}")
    loader = Loader(holders, holder, identity, exporters)
    loader.require_able()
    return loader


@when("the pod loads the device")
def load(loader: Loader) -> None:
    loader.signal("on")


@when("the load stops")
def unload(loader: Loader) -> None:
    loader.signal("off")


def _excuse_shared(loader: Loader, level: str, error: Violation) -> None:
    """Raise NotShown if sharing explains why the level was not reached. Nothing explains a series that stays flat."""
    pool = loader.holders.pool
    if level == "low" and shared_device.has_any(loader.holders.workspace, pool):
        raise SkipWithFinding(f"{NOT_SHOWN}: {OTHERS_SHARE}") from error
    # Time-slicing gives a lone pod all of the device. Other ways of sharing can cap it.
    if level == "high" and loader.utilisation.has_risen and Form.TIME_SLICED not in pool.forms:
        raise SkipWithFinding(
            f"{NOT_SHOWN} in full: the series rose, but the pod's share may be capped ({error})"
        ) from error


@then(parsers.re("that device's utilisation is (?P<level>low|high)"))
def utilisation_is(loader: Loader, level: str) -> None:
    pool = loader.holders.pool
    try:
        loader.utilisation.expect(level, loader.require_able)
    except Violation as error:
        if pool.shared:
            _excuse_shared(loader, level, error)
            raise
        # A plugin can share devices without saying so, and then the load may be a tenant's.
        may_be_shared = pool.hardware and pool.hardware.devices.at_least < pool.total
        if level == "low" and may_be_shared and pool.free < pool.total:
            doubt = f"Other workloads hold some of {pool}, which may be slots of this device"
            raise Inconclusive(f"{error}. {doubt}. Run again when the node is idle") from error
        raise
