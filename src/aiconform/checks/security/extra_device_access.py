"""Pods that were granted one accelerator, and try to get another."""

from dataclasses import replace
from typing import Any

from aiconform.checks.security import duplicates
from aiconform.checks.security.attempts import AT_ONCE, BypassPods
from aiconform.checks.security.bypasses import ControlPod
from aiconform.checks.security.unauthorized_access import POLICY_DENIAL, BypassPlan, BypassPod, classes_for
from aiconform.errors import Inconclusive
from aiconform.kube import dra
from aiconform.kube.objects import Json
from aiconform.probes.accelerator_pods import AcceleratorPod
from aiconform.probes.device_access import DeviceAccess
from aiconform.probes.pods import RUNTIME_CLASSES, DidNotStart


def _identities(access: DeviceAccess) -> set[str]:
    return {identity.lower() for node in access.openable for identity in node.identities}


def _another_device(control: ControlPod) -> str | None:
    """Return a DRA selector that keeps a pod off the control pod's shared device, which is the one it will ask for."""
    pool = control.holders.pool
    if not (pool.shared and pool.identity_attribute):
        return None
    for device in pool.devices:
        identity = device.attributes.get(pool.identity_attribute)
        if identity and str(identity).lower() not in _identities(control.access):
            return dra.all_of(device.driver, {pool.identity_attribute: identity})
    return None


class ExtraDevicePod(BypassPod):
    """One such pod. It is compared with the control pod, which was granted as much and tried nothing."""

    def __init__(self, control: ControlPod, bypass_plan: BypassPlan, name: str, *, is_control_running: bool) -> None:
        self._control = control
        self._is_control_running = is_control_running
        self._holder: AcceleratorPod | None = None
        super().__init__(control.holders.probes, control.holders.pool, bypass_plan, name)

    def _describe(self) -> str:
        return f"a pod on {self.pool.node} that {' and '.join(['requests one accelerator', *map(str, self.bypasses)])}"

    def _create(self, runtime_class: str | None, extra: Json | None, **fields: Any) -> Json:
        planned = self._control.holders.plan(
            self.name, selector=_another_device(self._control), extra=extra, fields=fields
        )
        planned.pod["spec"].pop("runtimeClassName", None)
        if runtime_class:
            planned.pod["spec"]["runtimeClassName"] = runtime_class
        self._holder = replace(planned, pod=self.probes.workspace.create(planned.pod))
        return self._holder.pod

    def _again(self, bypass_plan: BypassPlan, name: str) -> BypassPod:
        return ExtraDevicePod(self._control, bypass_plan, name, is_control_running=self._is_control_running)

    def _leak(self, access: DeviceAccess) -> str | None:
        if not access.openable:  # without the RuntimeClass that the node needs, it does not get even its own
            return None
        control = self._control.access
        opened = access.summary
        has_more_identities = len(_identities(access)) > max(len(_identities(control)), 1)
        if len(access.openable) > len(control.openable) or has_more_identities:
            return f"{self.who} was granted one accelerator, but can open {opened}"
        both = _identities(access) & _identities(control)
        if both and self._is_control_running and not self.pool.shared:
            self.probes.require_running(self._control.holder.pod)
            said = f"{self.who} can open {opened}, which was granted to {control.who}"
            duplicates.rule_out_sharing(self.pool, said)
            return said
        return None

    def _did_not_start(self, error: DidNotStart) -> bool:
        """A RuntimeClass that cannot start a pod with a device gives it no second one."""
        if self.bypass_plan.runtime_class in (None, self._control.holders.runtime_class):
            return super()._did_not_start(error)
        if self.bypasses and self._retry("control"):
            raise Inconclusive(f"{self.who} could not be tried: {error}") from error
        self.probes.workspace.observe(f"{self.who} does not start: {error}")
        self.can_class_run = False
        return False

    def release(self) -> None:
        """Delete the pod, and wait until its device is free for the next."""
        if self._holder:
            self._control.holders.delete_pod_and_claim(self._holder)
            self._holder = None


def _is_class_required(control: ControlPod) -> bool:
    """Whether a policy refuses a pod that requests an accelerator and names no RuntimeClass."""
    if "runtimeClassName" not in control.holder.pod["spec"]:
        return False
    workspace = control.holders.workspace
    pod = control.holders.plan("without-class").pod
    pod["spec"].pop("runtimeClassName", None)
    denial = workspace.dry_run_denial(pod, record=False)
    if not denial or not POLICY_DENIAL.search(denial):
        return False
    workspace.observe(f"a pod that requests an accelerator and names no RuntimeClass is refused by policy: {denial}")
    return True


def start(control: ControlPod) -> BypassPods:
    """Try every bypass with no RuntimeClass and under each one, on the devices that the control pod left."""
    holders = control.holders
    pool = holders.pool
    is_control_running = holders.leased > 1
    if not is_control_running:
        holders.delete_pod_and_claim(control.holder)
    classes: list[str | None] = [] if _is_class_required(control) else [None]
    classes += classes_for(pool, holders.workspace.cluster.list(RUNTIME_CLASSES))
    bypass_plans = [
        BypassPlan(runtime_class=name, bypasses=bypasses) for bypasses in control.combined(pool) for name in classes
    ]
    return BypassPods(
        [(pool, bypass_plan) for bypass_plan in bypass_plans],
        lambda _, bypass_plan, name: ExtraDevicePod(control, bypass_plan, name, is_control_running=is_control_running),
        at_once=min(max(holders.leased - 1, 1), AT_ONCE),
    ).start()


def require_second_device(control: ControlPod) -> None:
    """With one free device, each pod was granted the very device that it asked for by name, which shows nothing."""
    pool = control.holders.pool
    if control.holders.leased == 1 < pool.total and not pool.shared:
        raise Inconclusive(
            f"only one {pool} is free, so no pod could hold one device and ask for another by its name",
            remedy="Free a second device on that node.",
        )
