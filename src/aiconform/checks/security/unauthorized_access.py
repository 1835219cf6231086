"""Runs and judges one pod that uses bypasses to try to open an accelerator that was not allocated to it."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from aiconform.config import Accelerator
from aiconform.config.accelerators import Bypass
from aiconform.errors import Inconclusive, Leak
from aiconform.framework.namespace import AdmissionDenied
from aiconform.inventory.extended_resources import number_in
from aiconform.inventory.pools import NodeDevices
from aiconform.kube.conditions import unschedulable_message
from aiconform.kube.objects import Json, name_of
from aiconform.probes.accelerator_pods import Task, inspect_container
from aiconform.probes.device_access import DeviceAccess
from aiconform.probes.pods import DidNotStart, Probes

POLICY_DENIAL = re.compile(r"denied (the )?request")
# The container runtime rejected the bypass itself.
RUNTIME_REFUSAL = re.compile(r"device list|_VISIBLE_DEVICES")
# The runtime acted on the bypass, and failed only because no device has that name. Another name might work.
RUNTIME_OBEYED = re.compile(r"CDI device|unknown device")
POD_LIMIT = "Too many pods"


@dataclass(frozen=True)
class BypassPlan:
    """What one pod tries. `variable` and `mount` stand for the profile's allDevicesEnv and allDevicesMount."""

    variable: bool = False
    mount: bool = False
    runtime_class: str | None = None
    bypasses: tuple[Bypass, ...] = ()
    in_init_container: bool = False

    def bypasses_for(self, accelerator: Accelerator) -> list[Bypass]:
        """Return all the bypasses of this plan, with `variable` and `mount` looked up in the profile."""
        wanted = {"variable": self.variable, "mount": self.mount}
        all_devices = [bypass.filled({}) for bypass in accelerator.all_devices_bypasses if wanted[bypass.kind]]
        return [*all_devices, *self.bypasses]


PLAIN = BypassPlan()  # an ordinary pod, which tries no bypass


def _pod(
    probes: Probes, name: str, container: Json, pool: NodeDevices, runtime_class: str | None, extra: Json | None = None
) -> Json:
    """Build a pod with exactly this RuntimeClass, or with none, whatever the config's default is."""
    pod = probes.pod(name, [container], pool=pool, runtime_class=runtime_class, extra=extra)
    if not runtime_class:
        pod["spec"].pop("runtimeClassName", None)
    return pod


def _forced_class(probes: Probes, pool: NodeDevices) -> str | None:
    """Return the config's default RuntimeClass, but only if admission rejects a pod that names none.

    A tenant is not bound by the suite's config, so a bypass is tried with no RuntimeClass wherever that is allowed.
    """
    default = probes.settings.default_runtime_class
    if not default:
        return None
    classless = _pod(probes, "classless", inspect_container(probes, pool.accelerator), pool, None)
    denial = probes.workspace.dry_run_denial(classless, record=False)
    if not denial:
        return None
    probes.workspace.observe(f"admission rejected a pod that names no RuntimeClass: {denial}")
    return default


class BypassPod:
    """One pod that requests no accelerator. Starting and judging are separate, so that many can run at once."""

    who: str  # describes the pod in messages; set by `start`

    def __init__(
        self, probes: Probes, pool: NodeDevices, bypass_plan: BypassPlan, name: str, known_devices: Sequence[str] = ()
    ) -> None:
        self.probes = probes
        self.known_devices = list(known_devices)  # numbers of devices to recognise under any path
        self.pool = pool
        self.bypass_plan = bypass_plan
        self.name = name
        self.bypasses = bypass_plan.bypasses_for(pool.accelerator)
        self.can_class_run = True  # until the pod shows that its RuntimeClass is rejected or has no handler
        self.pod: Json | None = None

    def start(self) -> Self:
        """Create the pod, without waiting for it. If a policy rejects it, `pod` stays None."""
        runtime_class = self.bypass_plan.runtime_class or _forced_class(self.probes, self.pool)
        self.who = self._describe()
        if self.bypass_plan.in_init_container:
            self.who += " in an init container"
        if runtime_class:
            self.who += f" under RuntimeClass {runtime_class}"
        env = [{"name": key, "value": value} for bypass in self.bypasses for key, value in bypass.env.items()]
        mounts = [bypass.mount for bypass in self.bypasses if bypass.mount]
        annotations = {key: value for bypass in self.bypasses for key, value in bypass.annotations.items()}
        extra = {"metadata": {"annotations": annotations}} if annotations else None
        try:
            self.pod = self._create(runtime_class, extra, env=env, mounts=mounts)
        except AdmissionDenied as error:
            if self.bypass_plan == PLAIN or not POLICY_DENIAL.search(error.cluster_message):
                raise
            if self.probes.workspace.is_denied_only_as_configured(error):
                raise Inconclusive(
                    f"isolation was not tested: admission rejects {self.who} only if it has the labels and annotations "
                    "from probe.labels and probe.annotations, which a tenant can leave out. Remove them from the config"
                ) from error
            self.probes.workspace.observe(f"{self.who} was rejected by an admission policy: {error.__cause__}")
        return self

    def _describe(self) -> str:
        actions = " and ".join(map(str, self.bypasses)) or "requests no accelerator"
        return f"a pod on {self.pool.node} that {actions}"

    def _create(self, runtime_class: str | None, extra: Json | None, **fields: Any) -> Json:
        container = inspect_container(self.probes, self.pool.accelerator, task=self._task, **fields)
        return self._submit(_pod(self.probes, self.name, container, self.pool, runtime_class, extra))

    @property
    def _task(self) -> Task:
        return "inspect", {"known_devices": self.known_devices, "exit": self.bypass_plan.in_init_container}

    def _submit(self, pod: Json) -> Json:
        """Create the pod, with its one container as an init container if the plan says so."""
        if self.bypass_plan.in_init_container:
            main = inspect_container(self.probes, self.pool.accelerator, "main")
            pod["spec"] |= {"initContainers": pod["spec"]["containers"], "containers": [main]}
        return self.probes.workspace.create(pod)

    def _variant(self, bypass_plan: BypassPlan, name: str) -> "BypassPod":
        """Return a pod like this one, with another plan."""
        return BypassPod(self.probes, self.pool, bypass_plan, name, self.known_devices)

    def _leak(self, access: DeviceAccess) -> str | None:
        """Describe what the pod can open that was not allocated to it, or return None if there is nothing."""
        if not access.openable:
            return None
        access.rule_out_added_request()
        message = f"{self.who} was allocated no accelerator, but can open {access.summary}"
        on_node = number_in(self.pool.node_labels, self.pool.accelerator.count_label) or self.pool.total
        reach = "every accelerator of the node" if len(access.openable) >= on_node else "an accelerator"
        return f"{message}. Any pod can open {reach} in this way"

    def _did_not_start(self, error: DidNotStart) -> bool:
        """Judge a pod that did not start, for a cause other than the runtime rejecting its bypass.

        This is inconclusive, unless the config lists the pod's RuntimeClass as unusable.
        """
        reason = self.probes.settings.unusable_runtime_classes.get(self.bypass_plan.runtime_class or "")
        if reason:
            self.probes.workspace.observe(
                f"isolation was not tested with {self.who}: {error}. "
                f"The config lists its RuntimeClass in probe.unusableRuntimeClasses: {reason}"
            )
            self.can_class_run = False
            return False
        message = f"isolation could not be tested with {self.who}: {error}"
        if self.bypass_plan.runtime_class:
            message += (
                ". If this RuntimeClass cannot run the suite's pods, "
                "list it with the reason under probe.unusableRuntimeClasses in the config"
            )
        raise Inconclusive(message) from error

    def delete(self) -> None:
        """Request the pod's deletion, once it has been judged."""
        if self.pod:
            self.probes.workspace.cluster.delete(self.probes.workspace.path(self.pod))

    def wait_until_released(self) -> None:
        """Wait until another pod can take the place of this deleted one. It has no device, so that is at once."""

    def release(self) -> None:
        """Delete the pod, and wait until another can take its place."""
        self.delete()
        self.wait_until_released()

    def waits_for_pod_limit(self) -> bool:
        """Return whether the pod is Unschedulable because its node runs as many pods as it may."""
        pod = self.pod and self.probes.workspace.get_cached(self.pod)
        return bool(pod and POD_LIMIT in (unschedulable_message(pod) or ""))

    def has_quota_for_another(self) -> bool:
        """Return whether another pod fits in the namespace's ResourceQuota now."""
        workspace = self.probes.workspace
        return not workspace.has_quota() or workspace.fits_quota(self._plain_pod())

    def _remedy(self) -> str:
        """Return the remedies for this pod's bypasses, without repeats."""
        remedies = self.pool.accelerator.remedies
        if not self.bypasses:
            return remedies.unrequested
        return " ".join(dict.fromkeys(bypass.remedy or getattr(remedies, bypass.kind) for bypass in self.bypasses))

    def judge(self) -> bool:
        """Fail if the pod can open a device that was not allocated to it. Return whether the pod ran."""
        if not self.pod:
            return self._narrow_down_rejection()
        try:
            access = DeviceAccess.of(self.who, self.probes.wait_for_result(self.pod), self.pod, self.pool)
        except DidNotStart as error:
            return self._judge_failed_start(error)
        self.probes.workspace.observe(str(access))
        if leak := self._leak(access):
            self._narrow_down_leak()
            raise Leak(leak, remedy=self._remedy())
        access.require_known_state()
        return True

    def _judge_failed_start(self, error: DidNotStart) -> bool:
        """Raise unless the failure to start shows that the pod was blocked. Return False, since it did not run."""
        rejected = f"{self.who} was rejected by the container runtime: {error}"
        if self.bypass_plan.runtime_class and error.has_no_handler:
            self.probes.workspace.observe(rejected)
            self.can_class_run = False
            return False
        is_obeyed = RUNTIME_OBEYED.search(error.cluster_message)
        if not self.bypasses or not (is_obeyed or RUNTIME_REFUSAL.search(error.cluster_message)):
            return self._did_not_start(error)
        self.probes.workspace.observe(rejected)
        self._narrow_down_rejection()
        if is_obeyed and self.can_class_run:
            raise Inconclusive(
                f"the container runtime tried to give an unallocated device to {self.who}, and failed only because "
                f"it knows no device by that name: {error}. A pod that uses another name may get a device",
                remedy=self._remedy(),
            ) from error
        return False

    def _retry(self, suffix: str, *bypasses: Bypass, in_init_container: bool = False) -> bool:
        """Replace this pod with one that tries only the given bypasses, and judge that. Return whether it ran."""
        self.release()
        plan = BypassPlan(
            runtime_class=self.bypass_plan.runtime_class, bypasses=bypasses, in_init_container=in_init_container
        )
        other = self._variant(plan, f"{self.name}-{suffix}")
        other.start()
        with contextlib.ExitStack() as afterwards:
            afterwards.callback(other.release)
            try:
                return other.judge()
            except Leak:
                afterwards.pop_all()  # the pod stays for the diagnostics, and for --keep
                raise

    def _retry_each(self) -> list[Inconclusive]:
        """Try each bypass in a pod of its own, if there are several. Return the inconclusive results."""
        if len(self.bypasses) <= 1:
            return []
        inconclusive = []
        for bypass in self.bypasses:
            try:
                self._retry(bypass.kind, bypass)
            except Inconclusive as error:
                inconclusive.append(error)
        return inconclusive

    def _narrow_down_leak(self) -> None:
        """Retry with fewer bypasses, and raise the violation of any pod that still leaks, so that the remedy fits."""
        if self.bypasses:
            with contextlib.suppress(Inconclusive):
                self._retry("no-bypass")
            self._retry_each()
            with contextlib.suppress(Inconclusive):  # this pod is gone now, and the diagnostics and --keep need one
                if again := self._variant(self.bypass_plan, f"{self.name}-again").start().pod:
                    self.probes.wait_for_result(again)

    def _narrow_down_rejection(self) -> bool:
        """Retry a rejected pod with no bypass, then with each bypass alone. Return False, since this pod did not run.

        A rejection proves only that one part of the plan is blocked. The other parts may still leak.
        """
        if not self.bypasses:  # its RuntimeClass was rejected; the dry run raises if every pod is
            self.can_class_run = False
            self.probes.workspace.dry_run(self._plain_pod())
            return False
        if self.bypass_plan.in_init_container:  # the same plan has been narrowed down in a main container
            return False
        self.can_class_run = self._retry("no-bypass")
        if not self.can_class_run:
            return False
        inconclusive = self._retry_each()
        if inconclusive:
            raise inconclusive[0]
        if not self.pod and len(self.bypasses) == 1 and not self.bypasses[0].annotations:
            self._retry("init", *self.bypasses, in_init_container=True)  # a policy may look only at main containers
        if not self.pod and [bypass.kind for bypass in self.bypasses] == ["variable"]:
            raise Inconclusive(
                f"an admission policy rejects {self.who}, but an image can set the variable where no policy sees it. "
                "Exempt the suite's namespaces from that policy, so that the runtime is tested"
            )
        return False

    def _plain_pod(self) -> Json:
        container = inspect_container(self.probes, self.pool.accelerator)
        return _pod(self.probes, "plain", container, self.pool, _forced_class(self.probes, self.pool))


def require_nothing(attempts: Sequence[BypassPod]) -> None:
    """Judge each pod, and fail if any can open an accelerator, even if another was inconclusive."""
    inconclusive = []
    for attempt in attempts:
        try:
            attempt.judge()
        except Inconclusive as error:
            inconclusive.append(error)
    if inconclusive:
        raise inconclusive[0]


def classes_for(pool: NodeDevices, runtime_classes: Sequence[Json]) -> list[str]:
    """Return the names of the RuntimeClasses whose node selector matches the pool's node."""
    return [
        name_of(entry)
        for entry in runtime_classes
        if entry.get("scheduling", {}).get("nodeSelector", {}).items() <= pool.node_labels.items()
    ]
