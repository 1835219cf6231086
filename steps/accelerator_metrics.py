"""Steps for features/accelerator_metrics.feature."""

from dataclasses import dataclass
from functools import cached_property

from pytest_bdd import given, parsers, then, when

from aiconform.checks.observability import grading, metrics, shared_device, utilisation
from aiconform.checks.observability.exporters import Exporters, require_one_for
from aiconform.checks.observability.utilisation import Utilisation
from aiconform.errors import Inconclusive, SkipWithFinding, Violation
from aiconform.inventory.offers import Form
from aiconform.inventory.pools import AllocationMode, NodeDevices
from aiconform.probes.accelerator_pods import AcceleratorPod, AcceleratorPods
from aiconform.runner.leases import Accelerators
from aiconform.runner.needs import UpTo

NOT_SHOWN = "whether the utilisation metric follows load was not tested"
NO_MIG_UUID = "exporters do not label metrics with a MIG device's UUID, so the pod's device cannot be found in them"
OTHERS_SHARE = "other workloads share the accelerator. Run again when an accelerator node is idle"
LOW = utilisation.LOW
HIGH = utilisation.HIGH
CORE = grading.CORE
EXTRAS = metrics.EXTRAS


@dataclass(frozen=True)
class Loader:
    """A pod that can put load on its accelerator, with that device's ID and the exporters on its node."""

    accelerator_pods: AcceleratorPods
    accelerator_pod: AcceleratorPod
    identity: str
    exporters: Exporters

    @cached_property
    def utilisation(self) -> Utilisation:
        """The tracker of this device's utilisation, which all steps of the scenario share."""
        pool = self.accelerator_pods.pool
        all_hardware = self.exporters.hardware
        hardware = next(
            each for each in all_hardware if each.node == pool.node and each.accelerator.name == pool.accelerator.name
        )
        return Utilisation(self.exporters, hardware, all_hardware, self.identity)

    def signal(self, value: str) -> None:
        """Turn the load "on" or "off"."""
        self.accelerator_pods.probes.signal(self.accelerator_pod.pod, value)
        self.require_able()

    def require_able(self) -> None:
        """Raise if the pod reports that it cannot generate load, or is no longer running."""
        if reason := self.accelerator_pods.probes.latest_result(self.accelerator_pod.pod, "probe").get("cannot"):
            advice = "If that is not possible on this platform, set load: none under accelerators in the config"
            # A share of a device may have too little memory for the load, which is not the exporter's fault.
            error = SkipWithFinding if self.accelerator_pods.pool.shared else Inconclusive
            raise error(f"{NOT_SHOWN}: the test pod could not put load on its accelerator ({reason}). {advice}")
        self.accelerator_pods.probes.require_running(self.accelerator_pod.pod)  # the load can get the pod OOM-killed


def _sampled_pools(accelerators: Accelerators) -> list[NodeDevices]:
    """Return the pools on the first `probe.maxNodes` accelerator nodes."""
    pools = accelerators.every_pool()
    nodes = list(dict.fromkeys(pool.node for pool in pools))[: accelerators.run.config.probe.max_nodes]
    return [pool for pool in pools if pool.node in nodes]


@given("an exporter of accelerator metrics", target_fixture="exporters")
def an_exporter(accelerators: Accelerators) -> Exporters:
    pools = _sampled_pools(accelerators)
    accelerators.probes.workspace.journal.scenario.simulated |= any(pool.accelerator.simulated for pool in pools)
    nodes = list(dict.fromkeys(pool.node for pool in pools))
    return Exporters(accelerators.probes, nodes, accelerators.hardware()).start()


def _is_mig_device(identity: str) -> bool:
    return identity.lower().startswith("mig-")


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


def _cannot_load(pool: NodeDevices) -> str | None:
    """Return why the load test cannot run on this pool, or None if it can."""
    if pool.accelerator.load == "none":
        return f"aiconform has no way to put load on {pool.accelerator.name} devices"
    if pool.is_partition and pool.accelerator.identity == "nvml":
        return NO_MIG_UUID
    return None


def _lease_for_load(accelerators: Accelerators) -> AcceleratorPods:
    """Lease one device. Prefer an unshared one, and then a shared one that no other workload is using."""
    workspace = accelerators.probes.workspace
    loadable = [pool for pool in accelerators.every_pool() if pool.free and not _cannot_load(pool)]
    unshared = [pool for pool in loadable if not pool.shared]
    preferred = unshared or [pool for pool in loadable if not shared_device.is_used_by_others(workspace, pool)]
    return accelerators.acquire(UpTo(1, prefer=preferred.__contains__))


@given("a pod that is allocated an accelerator and can put load on it", target_fixture="load_pod")
def a_loader(accelerators: Accelerators) -> Loader:
    """Start a pod with an accelerator, and find that device's ID. Skip the scenario if load cannot be tested."""
    pods = _lease_for_load(accelerators)
    pool = pods.pool
    if reason := _cannot_load(pool):
        raise SkipWithFinding(f"{NOT_SHOWN}: {reason}")
    if pool.shared and shared_device.is_used_by_others(pods.workspace, pool):  # the load would slow the other workloads
        raise SkipWithFinding(f"{NOT_SHOWN}: {OTHERS_SHARE}")
    exporters = Exporters(pods.probes, [pool.node], accelerators.hardware()).start()
    require_one_for(pool.accelerator.name, [pool.node], exporters.endpoints)
    pod = pods.start("loader", task=("load", {"load": pool.accelerator.load}))
    access = pods.require_working(pod)
    identity = access.display([min(access.identities())])
    if _is_mig_device(identity):
        raise SkipWithFinding(f"{NOT_SHOWN}: {NO_MIG_UUID}")
    load_pod = Loader(pods, pod, identity, exporters)
    load_pod.require_able()
    return load_pod


@when("the pod puts load on the accelerator")
def load(load_pod: Loader) -> None:
    load_pod.signal("on")


@when("the load stops")
def unload(load_pod: Loader) -> None:
    load_pod.signal("off")


def _excuse_shared(load_pod: Loader, level: str, error: Violation) -> None:
    """Raise SkipWithFinding if sharing explains why the level was not reached. It never explains a flat series."""
    pool = load_pod.accelerator_pods.pool
    if level == "low" and shared_device.is_used_by_others(load_pod.accelerator_pods.workspace, pool):
        raise SkipWithFinding(f"{NOT_SHOWN}: {OTHERS_SHARE}") from error
    # Time-slicing gives a lone pod all of the device. Other ways of sharing can cap it.
    if level == "high" and load_pod.utilisation.has_risen and Form.TIME_SLICED not in pool.forms:
        raise SkipWithFinding(
            f"{NOT_SHOWN} in full: it rose but stayed below {HIGH}%, "
            f"perhaps because the pod's share of the accelerator is capped ({error})"
        ) from error


@then(parsers.re("the reported utilisation of that accelerator is (?P<level>low|high)"))
def utilisation_is(load_pod: Loader, level: str) -> None:
    pool = load_pod.accelerator_pods.pool
    try:
        load_pod.utilisation.expect(level, load_pod.require_able)
    except Violation as error:
        if pool.shared:
            _excuse_shared(load_pod, level, error)
            raise
        # A device plugin can share devices without declaring it, and then the load may be another workload's.
        may_be_shared = pool.hardware and pool.hardware.devices.at_least < pool.total
        if level == "low" and may_be_shared and pool.free < pool.total:
            raise Inconclusive(
                f"{error}. Other workloads use devices of {pool}, and may be sharing this one. "
                "Run again when the node is idle"
            ) from error
        raise
