"""Runs pods that are allocated one accelerator and use bypasses to try to open another."""

from dataclasses import replace
from typing import Any

from aiconform.checks.security import duplicates
from aiconform.checks.security.bypass_pods import AT_ONCE, BypassPods
from aiconform.checks.security.bypasses import MOST_LIKELIEST, ControlPod
from aiconform.checks.security.unauthorized_access import POLICY_DENIAL, BypassPlan, BypassPod, classes_for
from aiconform.errors import Inconclusive
from aiconform.framework.workspace import Workspace
from aiconform.kube import dra
from aiconform.kube.objects import Json
from aiconform.probes.accelerator_pods import AcceleratorPod
from aiconform.probes.device_access import DeviceAccess
from aiconform.probes.device_files import longest_series
from aiconform.probes.pods import RUNTIME_CLASSES, DidNotStart


def _identities(access: DeviceAccess) -> set[str]:
    """Return the identities of the devices that a pod can open. Unlike `access.identities()`, this never raises."""
    return {identity.lower() for file in access.openable for identity in file.identities}


def _other_device_selector(control: ControlPod) -> str | None:
    """Return a DRA selector for a device other than the control pod's, if devices are shared.

    Without it, the pod could be allocated the very device that its bypass asks for.
    """
    pool = control.accelerator_pods.pool
    if not (pool.shared and pool.identity_attribute):
        return None
    for device in pool.devices:
        identity = device.attributes.get(pool.identity_attribute)
        if identity and str(identity).lower() not in _identities(control.access):
            return dra.all_of(device.driver, {pool.identity_attribute: identity})
    return None


class ExtraDevicePod(BypassPod):
    """A pod that requests one accelerator and tries bypasses. The control pod requests the same, and tries none."""

    def __init__(self, control: ControlPod, bypass_plan: BypassPlan, name: str, *, is_control_running: bool) -> None:
        self._control = control
        self._is_control_running = is_control_running
        self._started: AcceleratorPod | None = None
        pods = control.accelerator_pods
        super().__init__(pods.probes, pods.pool, bypass_plan, name, control.device_numbers)

    def _describe(self) -> str:
        actions = ["requests one accelerator", *map(str, self.bypasses)]
        return f"a pod on {self.pool.node} that {' and '.join(actions)}"

    def _create(self, runtime_class: str | None, extra: Json | None, **fields: Any) -> Json:
        planned = self._control.accelerator_pods.plan(
            self.name, selector=_other_device_selector(self._control), task=self._task, extra=extra, fields=fields
        )
        planned.pod["spec"].pop("runtimeClassName", None)
        if runtime_class:
            planned.pod["spec"]["runtimeClassName"] = runtime_class
        self._started = replace(planned, pod=self._submit(planned.pod))
        return self._started.pod

    def _variant(self, bypass_plan: BypassPlan, name: str) -> BypassPod:
        return ExtraDevicePod(self._control, bypass_plan, name, is_control_running=self._is_control_running)

    def _leak(self, access: DeviceAccess) -> str | None:
        if not access.openable:  # without the RuntimeClass that the node needs, it cannot open even its own device
            return None
        control = self._control.access
        if access.requested > max(control.requested, self.pool.unit) and not access.exceeds_request:
            raise Inconclusive(f"isolation was not tested: admission raised the accelerator request of {self.who}")
        opened = access.summary
        has_more_identities = len(_identities(access)) > max(len(_identities(control)), 1)
        if len(access.openable) > len(control.openable) or has_more_identities:
            return f"{self.who} was allocated one accelerator, but can open {opened}"
        both = _identities(access) & _identities(control)
        if both and self._is_control_running and not self.pool.shared:
            access.in_common(control)  # raises if the profile reads one ID from different devices
            self.probes.require_running(self._control.accelerator_pod.pod)
            message = f"{self.who} can open {opened}, which was allocated to {control.who}"
            duplicates.rule_out_sharing(self.pool, message)
            return message
        if self.pool.accelerator.identity_command and (error := access.identity_error or control.identity_error):
            raise Inconclusive(f"isolation was not tested: it is unknown which device {self.who} opened: {error}")
        access.rule_out_unmatched_devices(max(len(longest_series(control.other_files)), self.pool.unit))
        return None

    def _did_not_start(self, error: DidNotStart) -> bool:
        """Judge a pod that did not start. A RuntimeClass that can run no pod with a device cannot leak a second."""
        if self.bypass_plan.runtime_class in (None, self._control.accelerator_pods.runtime_class):
            return super()._did_not_start(error)
        if self.bypasses and self._retry("no-bypass"):
            raise Inconclusive(f"isolation could not be tested with {self.who}: {error}") from error
        self.probes.workspace.observe(f"{self.who} did not start: {error}")
        self.can_class_run = False
        return False

    def delete(self) -> None:
        for obj in self._started.objects if self._started else []:
            self.probes.workspace.cluster.delete(self.probes.workspace.path(obj))

    def wait_until_released(self) -> None:
        """Wait until the deleted pod's device is free for the next pod."""
        for obj in self._started.objects if self._started else []:
            self.probes.workspace.wait_until_removed(obj)
        self._started = None


def _is_class_required(control: ControlPod) -> bool:
    """Return whether an admission policy rejects a pod that requests an accelerator and names no RuntimeClass."""
    if "runtimeClassName" not in control.accelerator_pod.pod["spec"]:
        return False
    workspace = control.accelerator_pods.workspace
    pod = control.accelerator_pods.plan("without-class").pod
    pod["spec"].pop("runtimeClassName", None)
    denial = workspace.dry_run_denial(pod, record=False)
    if not denial or not POLICY_DENIAL.search(denial):
        return False
    workspace.observe(
        f"a pod that requests an accelerator and names no RuntimeClass was rejected by an admission policy: {denial}"
    )
    return True


def start(control: ControlPod, prefix: str = "unauthorized", *, likeliest_only: bool = False) -> BypassPods:
    """Start pods that try the bypasses, with no RuntimeClass and under each one, on the remaining leased devices."""
    pods = control.accelerator_pods
    pool = pods.pool
    is_control_running = pods.leased > 1
    if not is_control_running:
        pods.delete_pod_and_claim(control.accelerator_pod)
    classes: list[str | None] = [] if _is_class_required(control) else [None]
    classes += classes_for(pool, pods.workspace.cluster.list(RUNTIME_CLASSES))
    groups = control.likeliest(pool) if likeliest_only else control.combined(pool)
    bypass_plans = [BypassPlan(runtime_class=name, bypasses=group) for group in groups for name in classes]
    return BypassPods(
        [(pool, bypass_plan) for bypass_plan in bypass_plans],
        lambda _, bypass_plan, name: ExtraDevicePod(control, bypass_plan, name, is_control_running=is_control_running),
        at_once=min(max(pods.leased - 1, 1), AT_ONCE),
        name=prefix,
        in_rounds=True,
    ).start()


def devices_for_likeliest(workspace: Workspace) -> int:
    """Return how many devices let a control pod and all the pods that try the likeliest bypasses run at once."""
    classes = 1 + len(workspace.cluster.list(RUNTIME_CLASSES))  # the first is none
    return 1 + min(MOST_LIKELIEST * classes, AT_ONCE)


def require_second_device(control: ControlPod) -> None:
    """Raise Inconclusive if only one of the node's several devices was free.

    Each pod was then allocated the very device that its bypass asked for, which proves nothing.
    """
    pool = control.accelerator_pods.pool
    if control.accelerator_pods.leased == 1 < pool.total and not pool.shared:
        raise Inconclusive(
            f"only one device of {pool} is free, "
            "and two are needed to test whether a pod with one device can get another",
            remedy="Free a second device on that node.",
        )
