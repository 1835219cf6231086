"""Runs a pod that puts load on its accelerator, and tells an exporter's failure from the effects of sharing."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from aiconform.checks.observability import shared_device
from aiconform.checks.observability.exporters import Exporters
from aiconform.checks.observability.utilisation import HIGH, Utilisation
from aiconform.errors import Inconclusive, SkipWithFinding, Violation
from aiconform.framework.workspace import Workspace
from aiconform.inventory.offers import Form
from aiconform.inventory.pools import NodeDevices
from aiconform.kube.objects import Json
from aiconform.probes.accelerator_pods import AcceleratorPod, AcceleratorPods
from aiconform.probes.pods import SIGNAL

NOT_SHOWN = "whether the utilisation metric follows load was not tested"
NO_MIG_UUID = "exporters do not label metrics with a MIG device's UUID, so the pod's device cannot be found in them"
OTHERS_SHARE = "other workloads share the accelerator. Run again when an accelerator node is idle"


def cannot_load(pool: NodeDevices) -> str | None:
    """Return why the load test cannot run on this pool, or None if it can."""
    if pool.accelerator.load_method == "none":
        return f"aiconform has no way to put load on {pool.accelerator.name} devices"
    if pool.is_partition and pool.accelerator.identity_method == "nvml":
        return NO_MIG_UUID
    return None


def why_not_now(workspace: Workspace, pool: NodeDevices) -> str | None:
    """Do the same as `cannot_load`, and also rule out a pool on which the load would slow other workloads."""
    if reason := cannot_load(pool):
        return reason
    return OTHERS_SHARE if pool.shared and shared_device.is_used_by_others(workspace, pool) else None


def may_be_shared(pool: NodeDevices) -> bool:
    """Return whether two pods may get the same device. A device plugin can share devices without declaring it."""
    return pool.shared or bool(pool.hardware and pool.hardware.devices.at_least < pool.total)


def may_share_with_others(pool: NodeDevices) -> bool:
    """Return whether other workloads use a pool that may share its devices without declaring it."""
    return not pool.shared and may_be_shared(pool) and pool.free < pool.total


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

    def send_ahead(self, value: str) -> None:
        """Set the value that `signal` will wait for, so that several pods can receive theirs at once."""
        workspace = self.accelerator_pods.workspace
        workspace.cluster.patch(
            workspace.path(self.accelerator_pod.pod), {"metadata": {"annotations": {SIGNAL: value}}}
        )

    def signal(self, value: str) -> None:
        """Turn the load "on" or "off"."""
        self.accelerator_pods.probes.signal(self.accelerator_pod.pod, value)
        self.require_able()

    def result(self) -> Json:
        """Return what the pod last reported."""
        return self.accelerator_pods.probes.latest_result(self.accelerator_pod.pod, "probe")

    def require_able(self) -> None:
        """Raise if the pod reports that it cannot generate load, or is no longer running."""
        if reason := self.result().get("cannot"):
            advice = "If that is not possible on this platform, set load: none under accelerators in the config"
            if self.accelerator_pods.pool.accelerator.load_command:
                advice = "Correct loadCommand or image under accelerators in the config"
            # A share of a device may have too little memory for the load, which is not the exporter's fault.
            error = SkipWithFinding if self.accelerator_pods.pool.shared else Inconclusive
            raise error(f"{NOT_SHOWN}: the test pod could not put load on its accelerator ({reason}). {advice}")
        self.accelerator_pods.probes.require_running(self.accelerator_pod.pod)  # the load can get the pod OOM-killed

    @contextlib.contextmanager
    def unless_others_use_it(self) -> Iterator[None]:
        """Keep a Violation from failing the platform if another workload may be using this device."""
        pool = self.accelerator_pods.pool
        try:
            yield
        except Violation as error:
            if pool.shared and shared_device.is_used_by_others(self.accelerator_pods.workspace, pool):
                raise SkipWithFinding(f"{NOT_SHOWN}: {OTHERS_SHARE}") from error
            if may_share_with_others(pool):
                raise Inconclusive(
                    f"{error}. Other workloads use devices of {pool}, and may be sharing this one. "
                    "Run again when the node is idle"
                ) from error
            raise

    def expect(self, level: str, *, is_last: bool = False) -> None:
        """Require that the reported utilisation becomes "low" or "high". Sharing never explains a flat series."""
        pool = self.accelerator_pods.pool
        if level == "low":
            with self.unless_others_use_it():
                self.utilisation.expect(level, self.require_able, is_last=is_last)
            return
        try:
            self.utilisation.expect(level, self.require_able, is_last=is_last)
        except Violation as error:
            # Time-slicing gives a lone pod all of the device. Other ways of sharing can cap it.
            if pool.shared and self.utilisation.has_risen and Form.TIME_SLICED not in pool.forms:
                raise SkipWithFinding(
                    f"{NOT_SHOWN} in full: it rose but stayed below {HIGH}%, "
                    f"perhaps because the pod's share of the accelerator is capped ({error})"
                ) from error
            if doubt := self._why_load_may_be_too_light():
                raise Inconclusive(f"{error}. {NOT_SHOWN}: {doubt}") from error
            raise

    def _why_load_may_be_too_light(self) -> str | None:
        """Return why the config's way to load the device, and not the exporter, may explain a low utilisation."""
        profile = self.accelerator_pods.pool.accelerator
        if profile.load_method == "read" and not profile.simulated:
            return "load: read only reads the device file, which leaves most accelerators idle. Set loadCommand"
        if not profile.load_command:
            return None
        if not self.result().get("has_opened"):
            return "loadCommand was never seen to have the device file open. Make it run work on the accelerator"
        if self.utilisation.has_risen:
            return "the utilisation did rise, so loadCommand may be too light. Make it keep the whole device busy"
        return None


def start_pod(pods: AcceleratorPods, name: str, memory_mib: int = 0) -> AcceleratorPod:
    """Create a pod that waits for the signal to put load on its device, and to allocate that much of its memory."""
    profile = pods.pool.accelerator
    args: Json = {"load": profile.load_method, "memory": memory_mib * 2**20}
    if profile.load_command:
        args["load_command"] = profile.load_command
    return pods.start(name, task=("load", args))


def identify(pods: AcceleratorPods, pod: AcceleratorPod, exporters: Exporters) -> Loader:
    """Wait until the pod has read its device's ID. Raise SkipWithFinding if no exporter would use that ID."""
    access = pods.require_working(pod)
    identity = access.display([min(access.identities())])
    if identity.lower().startswith("mig-"):
        raise SkipWithFinding(f"{NOT_SHOWN}: {NO_MIG_UUID}")
    exporters.wait_until_current()
    return Loader(pods, pod, identity, exporters)
