import re
from dataclasses import dataclass

from pytest_bdd import given, parsers, then, when

from aiconform.errors import Inconclusive, NotShown, Violation, require
from aiconform.providers.exporters import ByNode, Exporters
from aiconform.providers.holders import Holder, Holders
from aiconform.providers.pools import Mode, Pool
from aiconform.providers.readings import Reading
from fixtures.accelerators import Accelerators

NOT_SHOWN = "that load moves the metrics was not shown"
NO_MIG_UUID = "exporters do not give a MIG device's own UUID"
LOW, HIGH = 20, 50  # percent
CORE, EXTRAS = ("utilisation", "memory"), ("temperature", "power", "interconnect")


@dataclass(frozen=True)
class Loader:
    holders: Holders
    holder: Holder
    identity: str
    exporters: Exporters

    def signal(self, value: str) -> None:
        self.holders.probes.signal(self.holder.pod, value)
        self.require_able()

    def require_able(self) -> None:
        if reason := self.holders.probes.check(self.holder.pod, "probe").get("cannot"):
            advice = "If none can be made here, set the accelerator's load to none in the config"
            raise Inconclusive(f"{NOT_SHOWN}: no load could be made ({reason}). {advice}")
        self.holders.probes.require_running(self.holder.pod)  # a low memory limit kills a load


def _pools(accelerators: Accelerators) -> list[Pool]:
    pools = accelerators.every_pool()
    nodes = list(dict.fromkeys(pool.node for pool in pools))[: accelerators.run.config.probe.max_nodes]
    return [pool for pool in pools if pool.node in nodes]


@given("an accelerator exporter", target_fixture="exporters")
def an_exporter(accelerators: Accelerators) -> Exporters:
    pools = _pools(accelerators)
    accelerators.probes.workspace.journal.scenario.simulated = any(pool.accelerator.simulated for pool in pools)
    return Exporters(accelerators.probes, list(dict.fromkeys(pool.node for pool in pools)))


def _is_partition(identity: str) -> bool:
    return identity.lower().startswith("mig-")


def _devices(pool: Pool) -> int:
    """The slots of a shared pool do not say how many devices there are."""
    stated = pool.node_labels.get(pool.accelerator.count_label or "", "")
    return pool.total * pool.unit if not pool.shared else int(stated) if stated.isdigit() else 1


def _gap(pools: list[Pool], readings: list[Reading]) -> str | None:
    for reading in readings:
        if lacking := [kind for kind in CORE if not reading.metric(kind)]:
            return f"{reading.identity} has no {' or '.join(lacking)} series"
    # The two modes may offer the same devices.
    least = max(sum(_devices(pool) for pool in pools if pool.mode is mode) for mode in Mode)
    if len(readings) < least:
        return f"it reports {len(readings)} devices, and has at least {least}"
    # Not every exporter gives PCI addresses.
    named = [name for pool in pools if pool.accelerator.identity != "pci" for name in pool.identities]
    missing = [name for name in named if not _is_partition(name) and not any(r.is_device(name) for r in readings)]
    return f"it does not report {missing[0]}" if missing else None


@then("the exporter on each node reports utilisation and memory for each of its devices")
def every_device(accelerators: Accelerators, exporters: Exporters) -> None:
    pools, workspace = _pools(accelerators), exporters.workspace

    def gap(by_node: ByNode) -> str | None:
        gaps = {node: _gap([pool for pool in pools if pool.node == node], found) for node, found in by_node.items()}
        return "; ".join(f"on {node}, {said}" for node, said in gaps.items() if said)

    try:
        by_node = exporters.expect("every device's series", gap, workspace.timeouts.metric)
    except Violation as error:
        if exporters.only_in_use:
            raise Inconclusive(f"{error}. This exporter reports only devices in use: run a workload on each") from error
        raise
    known = {pool.node for pool in accelerators.every_pool()}.union(
        *(accelerators.inventory(m).uncounted for m in Mode)
    )
    workspace.observe(f"looked at {len(by_node)} of {len(known)} usable accelerator nodes")
    for mode in Mode:
        accelerators.require_no_blind_spot(mode)
    for node, readings in by_node.items():
        for reading in readings:
            workspace.observe(f"{node} {reading.identity}: {', '.join(filter(None, map(reading.metric, CORE)))}")


def _all_readings(exporters: Exporters) -> list[Reading]:
    by_node = exporters.workspace.wait("the exporters' pages", exporters.read, exporters.workspace.timeouts.metric)
    if not (readings := [reading for found in by_node.values() for reading in found]):
        raise Inconclusive("the exporter reports no device, so there is nothing to look at")
    return readings


@then("every utilisation and memory value is possible in its unit")
def sane(exporters: Exporters) -> None:
    for reading in _all_readings(exporters):
        exporters.workspace.observe(f"{reading.identity}: {reading.values}")
        require(not reading.nonsense(), "; ".join(reading.nonsense()))


@then("each device reports its temperature, power and interconnect traffic")
def extras(exporters: Exporters) -> None:
    readings = _all_readings(exporters)
    lacking = {kind: sum(not reading.metric(kind) for reading in readings) for kind in EXTRAS}
    said = ", ".join(f"{count} lack {kind}" for kind, count in lacking.items() if count)
    require(not said, f"of {len(readings)} devices, {said}")


def _cannot_load(pool: Pool) -> str | None:
    if pool.accelerator.load == "none":
        return f"the suite has no way to load a {pool.accelerator.name} device"
    if "mig" in re.split(r"\W", pool.request):
        return NO_MIG_UUID
    return "others share the device" if pool.shared else None


@given("a pod that holds a known device and can load it", target_fixture="loader")
def a_loader(accelerators: Accelerators) -> Loader:
    holders = accelerators.lease_any(1, prefer=lambda pool: not _cannot_load(pool))
    pool = holders.pool
    exporters = Exporters(holders.probes, [pool.node])
    if reason := _cannot_load(pool):
        raise NotShown(f"{NOT_SHOWN}: {reason}")
    holder = holders.start("loader", task=("load", {"load": pool.accelerator.load}))
    identity = min(holders.control(holder).identities())
    if _is_partition(identity):
        raise NotShown(f"{NOT_SHOWN}: {NO_MIG_UUID}")
    loader = Loader(holders, holder, identity, exporters)
    loader.require_able()
    return loader


@when("the pod loads the device")
def load(loader: Loader) -> None:
    loader.signal("on")


@when("the load stops")
def unload(loader: Loader) -> None:
    loader.signal("off")


@then(parsers.re("that device's utilisation is (?P<level>low|high)"))
def utilisation_is(loader: Loader, level: str) -> None:
    workspace, node = loader.exporters.workspace, loader.holders.pool.node

    def busy(by_node: ByNode) -> float | None:
        return next((reading.busy_percent() for reading in by_node[node] if reading.is_device(loader.identity)), None)

    def wrong(by_node: ByNode) -> str | None:
        loader.require_able()
        if (percent := busy(by_node)) is None:
            return f"no utilisation series has the label value {loader.identity}"
        return None if (percent >= HIGH if level == "high" else percent <= LOW) else f"it is {percent:g}%"

    what = f"the utilisation of {loader.identity} to be {f'{HIGH}% or more' if level == 'high' else f'{LOW}% or less'}"
    workspace.observe(
        f"{loader.identity} is {busy(loader.exporters.expect(what, wrong, workspace.timeouts.metric))}% busy"
    )
