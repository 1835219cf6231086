"""Composable devices of one type as the nodes have them, against what they had before the scenario."""

from collections.abc import Mapping
from typing import Self

from aiconform.checks.accelerators.composability_request import SAME, ComposabilityOperator, errors_of
from aiconform.config.capabilities import ComposableDevice
from aiconform.errors import Inconclusive, ObservedViolation, Violation
from aiconform.inventory import pools
from aiconform.inventory.pools import AllocationMode, NodeDevices
from aiconform.kube.objects import Json
from aiconform.kube.wait import NotYet, Timeout, quiet_window
from aiconform.probes.accelerator_pods import AcceleratorPods
from aiconform.probes.pods import Probes

EVERY_NODE = 10**6


class ComposedDevices:
    def __init__(self, probes: Probes, composer: ComposabilityOperator, device: ComposableDevice) -> None:
        self.probes, self.workspace, self.composer, self.device = probes, probes.workspace, composer, device
        config = self.workspace.config
        probe = config.probe.model_copy(update={"max_nodes": EVERY_NODE})
        self._config = config.model_copy(update={"accelerators": [device.accelerator], "probe": probe})
        self._seen: dict[str, NodeDevices] = {}
        self._nodes: set[str] = set()
        self._before: dict[str, NodeDevices] = {}
        self._pods = 0
        self.request: Json = {}

    def start(self) -> Self:
        """Record what the nodes have before anything is attached, once that has stopped changing."""
        self._nodes = set(self.composer.nodes())
        self._before = self.steady()
        self.workspace.journal.scenario.simulated |= self.device.accelerator.simulated
        return self

    def _now(self) -> dict[str, NodeDevices]:
        found = (
            pool for mode in AllocationMode for pool in pools.detect(self.workspace.cluster, self._config, mode).pools
        )
        ours = sorted((p for p in found if p.accelerator.name == self.device.accelerator.name), key=lambda p: p.total)
        self._seen |= (now := {pool.node: pool for pool in ours})
        return now

    def steady(self) -> dict[str, NodeDevices]:
        """The operator restarts the plugin after each change, and the nodes' counts dip meanwhile."""
        workspace, totals = self.workspace, None
        has_stood = quiet_window(workspace.cluster, workspace.timeouts.quiet)

        def unchanged() -> dict[str, NodeDevices]:
            nonlocal totals, has_stood
            was_over, now = has_stood(), self._now()
            before, totals = totals, {node: pool.total for node, pool in now.items()}
            if before not in (None, totals):
                was_over, has_stood = False, quiet_window(workspace.cluster, workspace.timeouts.quiet)
            if not was_over:
                raise NotYet(f"they have {totals}")
            return now

        return workspace.wait("the nodes' devices to stay the same", unchanged, workspace.timeouts.release)

    def require_idle(self, node: str) -> None:
        if (pool := self._before.get(node)) and pool.free < pool.total:
            raise Inconclusive(f"{node} has devices in use, which would block detaching. Set composable.node")

    def _gained(self) -> dict[str, int]:
        """On the nodes that have been usable throughout."""
        now, before = ({node: pool.total for node, pool in found.items()} for found in (self._now(), self._before))
        return {
            node: n
            for node in sorted(self._nodes.intersection(self.composer.nodes()))
            if (n := now.get(node, 0) - before.get(node, 0))
        }

    def request_devices(self, size: int, policy: str = SAME, node: str | None = None) -> None:
        device = self.device
        self.workspace.journal.announce(f"Attaching {device.type} devices of model {device.model}, and detaching them.")
        self.request = self.workspace.create(
            self.composer.request(
                f"request-{len(self.workspace.outside)}", size, policy, node, type=device.type, model=device.model
            )
        )

    def require_gained(self, wanted: Mapping[str, int]) -> None:
        what = f"the nodes to have {dict(wanted) or 'no'} more {self.device.type} device(s) than before"
        self.workspace.expect(
            what,
            self._gained,
            lambda now: None if now == wanted else f"they have {now or 'none'} more",
            self.workspace.timeouts.attach,
        )

    def require_openable(self, node: str, gained: int) -> None:
        """A pod opens all that was free there and what was gained, and one that asks for one more has to wait."""
        count = gained + (self._before[node].free if node in self._before else 0)
        pool = self._seen[node].model_copy(update={"free": count})
        holders, self._pods = AcceleratorPods(self.probes, pool, count), self._pods + 1
        started = [holders.start(f"holder-{self._pods}", count)] if count else []
        for holder in started:
            holders.require_exact_access(holder)
        extra = holders.start(f"one-more-{self._pods}")
        if not holders.wait_unschedulable(extra):
            if node in self._before and self._before[node].free < self._before[node].total:
                raise Inconclusive(f"more of {pool} came free during the scenario; run again when the node is quiet")
            raise ObservedViolation(f"{node} should offer {count} {self.device.type} device(s), and a pod got one more")
        for holder in [extra, *started]:  # a device that is in use cannot be detached
            holders.delete_pod_and_claim(holder)

    def delete_request(self) -> None:
        """Deletes the request, and requires that the nodes have again what they had."""
        request, self.request = self.request, {}

        def gone() -> None:
            if left := self.workspace.find(request):
                raise NotYet(f"its status is {left.get('status')}")

        self.workspace.cluster.delete(self.workspace.path(request))
        try:
            self.workspace.wait("the request to go", gone, self.workspace.timeouts.attach)
        except Timeout as error:
            is_hindered = errors_of((self.workspace.find(request) or {}).get("status") or {})  # as by a tenant's load
            raise (Inconclusive if is_hindered else Violation)(f"a deleted request stays: {error}") from error
        self.require_gained({})
