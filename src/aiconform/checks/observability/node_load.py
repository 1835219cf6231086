"""Moves a load from one device to its neighbour on each node, and checks that the metrics of both follow it."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from aiconform.checks.observability import device_load
from aiconform.checks.observability.device_load import Loader
from aiconform.checks.observability.exporters import Exporters, require_one_for
from aiconform.checks.observability.memory_use import ALLOCATED_MIB, MemoryUse
from aiconform.errors import Inconclusive, SkipWithFinding, Violation
from aiconform.framework.namespace import AdmissionDenied
from aiconform.framework.workspace import Workspace
from aiconform.inventory.pools import NodeDevices
from aiconform.kube.wait import Timeout
from aiconform.probes.accelerator_pods import AcceleratorPod, AcceleratorPods

ON_NO_NODE = "whether metrics follow load and memory use was not tested on any node"
NONE_FREE = "other workloads are using all of its accelerators"


def choose_pools(workspace: Workspace, pools: Sequence[NodeDevices]) -> list[NodeDevices]:
    """Return one pool for each kind of accelerator on each node, and record a finding for a node that has none."""
    by_place: dict[tuple[str, str], list[NodeDevices]] = {}
    for pool in pools:
        by_place.setdefault((pool.node, pool.accelerator.name), []).append(pool)
    chosen = []
    left_out: dict[str, list[str]] = {}  # nodes, by the reason
    for (node, _), offered in sorted(by_place.items()):
        reasons = [device_load.why_not_now(workspace, pool) if pool.free else NONE_FREE for pool in offered]
        usable = [pool for pool, reason in zip(offered, reasons, strict=True) if not reason]
        if not workspace.cluster.find(f"/api/v1/nodes/{node}"):
            left_out.setdefault("it has left the cluster", []).append(node)
        elif usable:
            chosen.append(min(usable, key=lambda pool: (pool.shared, pool.free < 2)))
        else:
            left_out.setdefault(str(reasons[0]), []).append(node)
    notes = [f"on {', '.join(nodes)}: {reason}" for reason, nodes in left_out.items()]
    if not chosen and NONE_FREE in left_out:
        raise Inconclusive(f"{ON_NO_NODE}: {'; '.join(notes)}. Free at least one")
    if not chosen:
        raise SkipWithFinding(f"{ON_NO_NODE}: {'; '.join(notes)}")
    for note in notes:
        workspace.journal.add_finding(f"whether metrics follow load and memory use was not tested {note}")
    return chosen


class NodeLoad:
    """One or two devices of a node, each with a pod that can load it. One exporter must be right about both."""

    def __init__(self, pods: AcceleratorPods, exporters: Exporters) -> None:
        self.pool = pods.pool
        self.is_skipped = False
        self.loaders: list[Loader] = []
        self._pods = pods
        self._exporters = exporters
        self._started: list[AcceleratorPod] = []
        self._loaded: Loader | None = None
        self._unloaded: Loader | None = None  # the one that the load was last moved from
        self._memory: dict[str, MemoryUse] = {}  # by device ID, from its pod's allocation until that is seen freed
        self._following: set[str] = set()  # the exporters that have been right so far

    def _not_tested(self, what: str, why: str) -> None:
        self._pods.workspace.journal.add_finding(f"on {self.pool.node}, {what} was not tested: {why}")

    def _no_neighbour(self, why: str) -> None:
        self._not_tested("whether an idle device is reported as idle beside a loaded one", why)

    def _no_memory(self, why: str) -> None:
        self._not_tested("whether the memory metric follows an allocation", why)

    @property
    def _why_no_memory(self) -> str | None:
        accelerator = self.pool.accelerator
        if accelerator.load_command or (accelerator.load != "cuda" and not accelerator.simulated):
            return f"aiconform has no way to allocate memory on {accelerator.name} devices"
        if device_load.may_share_with_others(self.pool):
            return "other workloads may share the device, and need its memory. Run again when the node is idle"
        return None

    def _start_pod(self) -> None:
        name = f"loader-{len(self._pods.workspace.own)}"
        self._started.append(device_load.start_pod(self._pods, name, 0 if self._why_no_memory else ALLOCATED_MIB))

    def start_pods(self) -> None:
        """Create the pods, without waiting for them. The second keeps every other workload off the neighbour."""
        pool = self.pool
        require_one_for(pool.accelerator.name, [pool.node], self._exporters.endpoints)
        if reason := device_load.why_not_now(self._pods.workspace, pool):  # a tenant may have come meanwhile
            raise SkipWithFinding(reason)
        if reason := self._why_no_memory:
            self._no_memory(reason)
        self._start_pod()
        if pool.shared or device_load.may_share_with_others(pool):
            self._no_neighbour("pods may share its devices")
        elif self._pods.leased > 1:
            try:
                self._start_pod()
            except (Timeout, AdmissionDenied) as error:
                self._no_neighbour(f"a second pod was not admitted: {error}")
        elif pool.total > 1:
            self._no_neighbour("only one of its devices is free")

    def identify(self) -> None:
        """Wait for the pods, and keep one for each device."""
        for pod in self._started:
            loader = device_load.identify(self._pods, pod, self._exporters)
            if self.loaders and self.loaders[0].identity == loader.identity:
                self._no_neighbour(f"two pods were given the same device, {loader.identity}")
            else:
                loader.require_able()
                self.loaders.append(loader)

    @contextlib.contextmanager
    def _by_same_exporters(self, loader: Loader) -> Iterator[None]:
        """Let only the exporters that were right about the node's other device count for this one."""
        loader.utilisation.following = self._following
        yield
        self._following = loader.utilisation.following

    def move_load(self, index: int) -> None:
        """Have the load stop, and start on the device with this index, if there is one. This does not wait."""
        self._unloaded = self._loaded
        if self._unloaded:
            self._unloaded.send_ahead("off")
        self._loaded = loader = self.loaders[index] if index < len(self.loaders) else None
        if not loader:
            return
        if not self._why_no_memory:
            with self._by_same_exporters(loader):
                self._memory[loader.identity] = MemoryUse(loader)
        loader.send_ahead("on")

    def await_move(self) -> None:
        """Wait until the pods have stopped and started the load."""
        if self._unloaded:
            self._unloaded.signal("off")
        if not (loader := self._loaded):
            return
        loader.signal("on")
        if reason := loader.result().get("no_memory"):
            self._memory.pop(loader.identity, None)
            self._no_memory(f"the test pod could not allocate {ALLOCATED_MIB} MiB ({reason})")

    def expect_metrics(self) -> None:
        """Require that the metrics of each device show what its pod is doing now."""
        loaded = self._loaded
        if loaded:  # first, since only a scrape that shows the load says anything about the neighbour
            with self._by_same_exporters(loaded):
                loaded.expect("high")
                if memory := self._memory.get(loaded.identity):
                    memory.expect_rise()
        for loader in self.loaders:
            if loader is not loaded:
                self._expect_idle(loader)

    def _expect_idle(self, loader: Loader) -> None:
        try:
            with self._by_same_exporters(loader):
                loader.expect("low")
                if memory := self._memory.pop(loader.identity, None):
                    memory.expect_fall()
        except Violation as error:
            if not self._loaded:
                raise
            raise Violation(
                f"{error}. Its neighbour {self._loaded.identity} is under load",
                remedy="Check that the exporter reports each device's own values, and not those of the whole node.",
            ) from error

    def skip(self, why: SkipWithFinding) -> None:
        """Leave this node out from here on, and stop its load, which may be slowing another workload."""
        self.is_skipped = True
        self._not_tested("whether metrics follow load and memory use", str(why))
        self.remove_pods()

    def remove_pods(self) -> None:
        """Delete the pods, and wait until their devices are free."""
        while self._started:
            self._pods.delete_pod_and_claim(self._started.pop())


def follow(nodes: Sequence[NodeLoad]) -> int:
    """Take the nodes through the test side by side, so that they share each wait. Return how many were judged."""

    def on_each(action: Callable[..., None], *arguments: int) -> None:
        for node in nodes:
            try:
                if not node.is_skipped:
                    action(node, *arguments)
            except SkipWithFinding as why:
                node.skip(why)

    on_each(NodeLoad.start_pods)
    on_each(NodeLoad.identify)
    on_each(NodeLoad.expect_metrics)
    for index in range(max(len(node.loaders) for node in nodes) + 1):
        on_each(NodeLoad.move_load, index)
        on_each(NodeLoad.await_move)
        on_each(NodeLoad.expect_metrics)
    return sum(not node.is_skipped for node in nodes)
