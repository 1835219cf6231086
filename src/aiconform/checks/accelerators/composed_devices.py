"""Attaches and detaches composable devices, and checks the effect on what the nodes advertise and pods can open."""

from collections.abc import Mapping
from typing import Self

from aiconform.checks.accelerators.composability_request import (
    KIND,
    SAME,
    ComposabilityOperator,
    errors_of,
    progress_of,
)
from aiconform.config.capabilities import ComposableDevice
from aiconform.errors import Inconclusive, ObservedViolation, Violation
from aiconform.inventory import detection
from aiconform.inventory.pools import AllocationMode, NodeDevices
from aiconform.kube.objects import Json, flow_yaml, name_of
from aiconform.kube.wait import NotYet, Timeout, quiet_window
from aiconform.probes.accelerator_pods import AcceleratorPods
from aiconform.probes.pods import Probes

EVERY_NODE = 10**6  # replaces probe.maxNodes, since the operator may attach a device to any node


class ComposedDevices:
    """One type of composable device. It compares what the nodes advertise with what they did at `start`."""

    def __init__(self, probes: Probes, composer: ComposabilityOperator, device: ComposableDevice) -> None:
        self.probes = probes
        self.workspace = probes.workspace
        self.composer = composer
        self.device = device
        config = self.workspace.config
        probe = config.probe.model_copy(update={"max_nodes": EVERY_NODE})
        self._config = config.model_copy(update={"accelerators": [device.accelerator], "probe": probe})
        self._last_seen: dict[str, NodeDevices] = {}  # by node; an entry stays after the node's devices are detached
        self._nodes_at_start: set[str] = set()
        self._before: dict[str, NodeDevices] = {}
        self._pod_number = 0
        self.request: Json = {}  # the current ComposabilityRequest, or empty if there is none

    def start(self) -> Self:
        """Record what the nodes advertise before anything is attached, once that has stopped changing."""
        self._nodes_at_start = set(self.composer.nodes())
        self._before = self.steady()
        self.workspace.journal.scenario.simulated |= self.device.accelerator.simulated
        return self

    def _read_pools(self) -> dict[str, NodeDevices]:
        """Return each node's devices of this type. For a node with several pools, return the largest."""
        matching = []
        for mode in AllocationMode:
            inventory = detection.detect(self.workspace.cluster, self._config, mode)
            matching += [pool for pool in inventory.pools if pool.accelerator.name == self.device.accelerator.name]
        by_node = {pool.node: pool for pool in sorted(matching, key=lambda pool: pool.total)}
        self._last_seen |= by_node
        return by_node

    def steady(self) -> dict[str, NodeDevices]:
        """Wait until the nodes' device counts stop changing, and return each node's devices.

        The operator restarts the device plugin after each change, and the counts dip meanwhile.
        """
        workspace = self.workspace
        totals = None
        quiet_period_is_over = quiet_window(workspace.cluster, workspace.timeouts.quiet)

        def unchanged() -> dict[str, NodeDevices]:
            nonlocal totals, quiet_period_is_over
            was_over = quiet_period_is_over()  # asked before the read, so that the read comes after the period
            current = self._read_pools()
            previous = totals
            totals = {node: pool.total for node, pool in current.items()}
            if previous not in (None, totals):
                was_over = False
                quiet_period_is_over = quiet_window(workspace.cluster, workspace.timeouts.quiet)
            if not was_over:
                raise NotYet(f"the counts per node are {flow_yaml(totals)}")
            return current

        what = f"the nodes' {self.device.type} device counts to stop changing"
        return workspace.wait(what, unchanged, workspace.timeouts.release)

    def require_idle(self, node: str) -> None:
        """Raise Inconclusive if other workloads were using the node's devices at the start."""
        pool = self._before.get(node)
        if pool and pool.free < pool.total:
            raise Inconclusive(
                f"node {node} has {self.device.type} devices in use, which would block detaching. "
                "Set composable.node to an idle node"
            )

    def _gained(self) -> tuple[dict[str, int], list[str]]:
        """Return the change in device count of each node that has one, and the nodes with more tainted devices.

        A device that was tainted since the start still counts, since the operator taints one before it detaches it.
        Only nodes that were and still are schedulable count.
        """
        pools = self._read_pools()
        changes = {}
        tainted = []
        for node in sorted(self._nodes_at_start.intersection(self.composer.nodes())):
            now = pools.get(node)
            before = self._before.get(node)
            newly_tainted = max(0, (now.tainted if now else 0) - (before.tainted if before else 0))
            if change := (now.total if now else 0) + newly_tainted - (before.total if before else 0):
                changes[node] = change
            if newly_tainted:
                tainted.append(node)
        return changes, tainted

    def request_devices(self, size: int, policy: str = SAME, node: str | None = None) -> None:
        """Create a ComposabilityRequest for `size` real devices, and keep it in `request`."""
        device = self.device
        self.workspace.journal.announce(f"Attaching {device.type} devices of model {device.model}, and detaching them.")
        name = f"request-{len(self.workspace.outside)}"
        request = self.composer.request(name, size, policy, node, type=device.type, model=device.model)
        self.request = self.workspace.create(request)

    def require_gained(self, wanted: Mapping[str, int]) -> None:
        """Wait until each node in `wanted` advertises that many more devices, and no other node's count differs."""

        def mismatch(changes: tuple[dict[str, int], list[str]]) -> str | None:
            gained, tainted = changes
            if tainted:
                return f"a device on {', '.join(tainted)} is tainted, but still attached"
            if gained == wanted:
                return None
            return f"the change per node is {flow_yaml(gained)}" if gained else "no node's count has changed"

        if wanted:
            what = f"the {self.device.type} device count per node to rise by {flow_yaml(dict(wanted))}"
        else:
            what = f"the {self.device.type} device count per node to return to what it was before attaching"
        try:
            self.workspace.expect(what, self._gained, mismatch, self.workspace.timeouts.attach)
        except Violation as error:
            if self.request and (errors := self.composer.detach_errors(self.request)):
                raise Inconclusive(f"the operator reports an error while detaching a device: {errors}") from error
            gained, tainted = self._gained()
            if tainted and gained == wanted:
                raise Inconclusive(
                    f"the right number of devices is attached, but one on {', '.join(tainted)} was tainted during the "
                    "scenario, so pods cannot use it. Check the device's health and the DeviceTaintRules, and run again"
                ) from error
            raise

    def require_lasting(self, wanted: Mapping[str, int]) -> None:
        """Do the same as `require_gained`, once the counts have stopped changing."""
        self.steady()
        self.require_gained(wanted)

    def require_openable(self, node: str, gained: int) -> None:
        """Require that a pod opens the node's previously free devices plus `gained`, and that one more pod waits."""
        before = self._before.get(node)
        count = gained + (before.free if before else 0)
        pool = self._last_seen[node].model_copy(update={"free": count})
        pods = AcceleratorPods(self.probes, pool, count)
        self._pod_number += 1
        started = [pods.start(f"with-device-{self._pod_number}", count)] if count else []
        for pod in started:
            pods.require_exact_access(pod)
        extra = pods.start(f"one-more-{self._pod_number}")
        if not pods.wait_unschedulable(extra):
            if before and before.free < before.total:
                raise Inconclusive(
                    f"more devices of {pool} became free during the scenario, "
                    "probably because another workload ended. "
                    "Run again when the node is idle"
                )
            raise ObservedViolation(
                f"node {node} should have only {count} {self.device.type} device(s) to allocate, "
                "but a pod that requested one more was scheduled there"
            )
        for pod in [extra, *started]:  # a device that is in use cannot be detached
            pods.delete_pod_and_claim(pod)

    def delete_request(self) -> None:
        """Delete the request, and require that the nodes' device counts return to what they were."""
        request = self.request
        self.request = {}

        def deleted() -> None:
            if remaining := self.workspace.find(request):
                raise NotYet(progress_of(remaining["status"]) if remaining.get("status") else "it has no status")

        self.workspace.cluster.delete(self.workspace.path(request))
        try:
            self.workspace.wait(f"{KIND} {name_of(request)} to be removed", deleted, self.workspace.timeouts.attach)
        except Timeout as error:
            status = (self.workspace.find(request) or {}).get("status") or {}
            # For example, another workload is using the device.
            if errors := errors_of(status) or self.composer.detach_errors(request):
                raise Inconclusive(f"the operator reports an error while detaching a device: {errors}") from error
            raise Violation(f"the operator did not finish deleting a {KIND}: {error}") from error
        self.require_gained({})
