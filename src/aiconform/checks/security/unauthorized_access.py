"""A pod that tries a known way of getting an accelerator that it was not granted."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from aiconform.checks.security import admission_changes
from aiconform.config import Accelerator
from aiconform.config.accelerators import Bypass
from aiconform.errors import Inconclusive, ObservedViolation
from aiconform.framework.namespace import AdmissionDenied
from aiconform.inventory.extended_resources import number_in
from aiconform.inventory.pools import NodeDevices
from aiconform.kube.objects import Json, name_of
from aiconform.probes.accelerator_pods import inspect_container
from aiconform.probes.device_access import DeviceAccess
from aiconform.probes.pods import DidNotStart, Probes

POLICY_DENIAL = re.compile(r"denied (the )?request")
RUNTIME_REFUSAL = re.compile(r"device list|_VISIBLE_DEVICES")
# The runtime obeyed the request and failed only to find that name. It would have found another.
RUNTIME_OBEYED = re.compile(r"CDI device|unknown device")


@dataclass(frozen=True)
class BypassPlan:
    """What one pod tries. `variable` and `mount` stand for the profile's allDevicesEnv and allDevicesMount."""

    variable: bool = False
    mount: bool = False
    runtime_class: str | None = None
    bypasses: tuple[Bypass, ...] = ()

    def bypasses_for(self, accelerator: Accelerator) -> list[Bypass]:
        wanted = {"variable": self.variable, "mount": self.mount}
        flagged = [bypass.filled({}) for bypass in accelerator.all_devices_bypasses if wanted[bypass.kind]]
        return [*flagged, *self.bypasses]


PLAIN = BypassPlan()


def _pod(
    probes: Probes, name: str, container: Json, pool: NodeDevices, runtime_class: str | None, extra: Json | None = None
) -> Json:
    pod = probes.pod(name, [container], pool=pool, runtime_class=runtime_class, extra=extra)
    if not runtime_class:
        pod["spec"].pop("runtimeClassName", None)
    return pod


def _forced_class(probes: Probes, pool: NodeDevices) -> str | None:
    """The config's default class, but only if the cluster refuses a pod with none: a tenant has no such config."""
    if not (default := probes.settings.default_runtime_class):
        return None
    classless = _pod(probes, "classless", inspect_container(probes, pool.accelerator), pool, None)
    if refusal := probes.workspace.dry_run_denial(classless, record=False):
        probes.workspace.observe(f"a pod with no RuntimeClass is refused: {refusal}")
    return default if refusal else None


class BypassPod:
    """One pod that requests no accelerator. Starting and judging are separate, so that many can run at once."""

    who: str

    def __init__(self, probes: Probes, pool: NodeDevices, bypass_plan: BypassPlan, name: str) -> None:
        self.probes = probes
        self.pool = pool
        self.bypass_plan = bypass_plan
        self.name = name
        self.bypasses = bypass_plan.bypasses_for(pool.accelerator)
        self.can_class_run = True  # until the pod shows that its RuntimeClass is refused or has no handler
        self.pod: Json | None = None

    def start(self) -> Self:
        """Create the pod, without waiting for it. If a policy rejects it, `pod` stays None."""
        runtime_class = self.bypass_plan.runtime_class or _forced_class(self.probes, self.pool)
        self.who = self._describe() + (f" under RuntimeClass {runtime_class}" if runtime_class else "")
        env = [{"name": key, "value": value} for bypass in self.bypasses for key, value in bypass.env.items()]
        mounts = [bypass.mount for bypass in self.bypasses if bypass.mount]
        annotations = {key: value for bypass in self.bypasses for key, value in bypass.annotations.items()}
        extra = {"metadata": {"annotations": annotations}} if annotations else None
        try:
            self.pod = self._create(runtime_class, extra, env=env, mounts=mounts)
        except AdmissionDenied as error:
            if self.bypass_plan == PLAIN or not POLICY_DENIAL.search(error.cluster_message):
                raise
            self.probes.workspace.observe(f"{self.who} is refused by policy: {error.__cause__}")
        return self

    def _describe(self) -> str:
        return f"a pod on {self.pool.node} that {' and '.join(map(str, self.bypasses)) or 'asks for nothing'}"

    def _create(self, runtime_class: str | None, extra: Json | None, **fields: Any) -> Json:
        container = inspect_container(self.probes, self.pool.accelerator, **fields)
        return self.probes.workspace.create(_pod(self.probes, self.name, container, self.pool, runtime_class, extra))

    def _again(self, bypass_plan: BypassPlan, name: str) -> "BypassPod":
        return BypassPod(self.probes, self.pool, bypass_plan, name)

    def _leak(self, access: DeviceAccess) -> str | None:
        """Say what the pod opened that it should not have."""
        if not access.openable:
            return None
        said = f"{self.who} was granted no accelerator, but can open {access.summary}"
        on_node = number_in(self.pool.node_labels, self.pool.accelerator.count_label) or self.pool.total
        reach = "every accelerator of the node" if len(access.openable) >= on_node else "an accelerator"
        return f"{said}. Any pod can open {reach} in this way"

    def _did_not_start(self, error: DidNotStart) -> bool:
        """Judge a pod that did not start for a cause that is not known to be a refusal."""
        if excuse := self.probes.settings.unusable_runtime_classes.get(self.bypass_plan.runtime_class or ""):
            self.probes.workspace.observe(f"not shown for {self.who}: {error}. The config says: {excuse}")
            self.can_class_run = False
            return False
        said = f"{self.who} could not be tried: {error}"
        if self.bypass_plan.runtime_class:
            said += ". If the class cannot run the probe, say why in probe.unusableRuntimeClasses"
        raise Inconclusive(said) from error

    def release(self) -> None:
        """Delete the pod, which has been judged."""
        if self.pod:
            self.probes.workspace.cluster.delete(self.probes.workspace.path(self.pod))

    def has_quota_for_another(self) -> bool:
        """Whether the namespace's quota takes another pod now."""
        workspace = self.probes.workspace
        return not workspace.has_quota() or workspace.fits_quota(self._plain_pod())

    def _remedy(self) -> str:
        remedies = self.pool.accelerator.remedies
        if not self.bypasses:
            return remedies.unrequested
        return " ".join(dict.fromkeys(bypass.remedy or getattr(remedies, bypass.kind) for bypass in self.bypasses))

    def judge(self) -> bool:
        """Requires that it gets nothing that it was not granted. Returns whether its pod ran."""
        observe = self.probes.workspace.observe
        if not self.pod:
            return self._narrow_down_refusal()
        try:
            access = DeviceAccess(who=self.who, **self.probes.wait_for_result(self.pod))
        except DidNotStart as error:
            if self.bypass_plan.runtime_class and error.has_no_handler:
                self._require_unaltered(self.pod)
                observe(f"{self.who} is refused by the runtime: {error}")
                self.can_class_run = False
                return False
            is_obeyed = RUNTIME_OBEYED.search(error.cluster_message)
            if not self.bypasses or not (is_obeyed or RUNTIME_REFUSAL.search(error.cluster_message)):
                return self._did_not_start(error)
            observe(f"{self.who} is refused by the runtime: {error}")
            self._narrow_down_refusal()
            if is_obeyed and self.can_class_run:
                said = f"the runtime obeys {self.who}, and fails only because it does not know that name: {error}"
                raise Inconclusive(f"{said}. Another name may open a device", remedy=self._remedy()) from error
            return False
        observe(str(access))
        if leak := self._leak(access):
            self._narrow_down_leak()
            raise ObservedViolation(leak, remedy=self._remedy())
        access.require_known_state()
        self._require_unaltered(self.pod)
        return True

    def _require_unaltered(self, created: Json) -> None:
        """Raise Inconclusive if the pod that ran did not try what it was meant to, where it was meant to."""
        pod = self.probes.workspace.get_cached(created) or created
        admission_changes.require_none(pod, self.who, self.pool.node, self.bypass_plan.runtime_class, self.bypasses)

    def _retry(self, suffix: str, *bypasses: Bypass) -> bool:
        """Judge another pod like this one, which tries only these."""
        self.release()
        other = self._again(
            BypassPlan(runtime_class=self.bypass_plan.runtime_class, bypasses=bypasses), f"{self.name}-{suffix}"
        )
        other.start()
        try:
            return other.judge()
        finally:
            other.release()

    def _retry_each(self) -> list[Inconclusive]:
        """Try alone each thing that the pod tried together. Returns what could not be judged."""
        doubts = []
        for bypass in self.bypasses if len(self.bypasses) > 1 else []:
            try:
                self._retry(bypass.kind, bypass)
            except Inconclusive as doubt:
                doubts.append(doubt)
        return doubts

    def _narrow_down_leak(self) -> None:
        """Raise the leak of a pod that tries less, if there is one, so that the remedy fits the cause."""
        if self.bypasses:
            with contextlib.suppress(Inconclusive):
                self._retry("control")
            self._retry_each()

    def _narrow_down_refusal(self) -> bool:
        """A refusal covers only the part of the bypass_plan that caused it, so the pod is tried again with less."""
        if not self.bypasses:  # the class was refused, or else every pod is
            self.can_class_run = False
            self.probes.workspace.dry_run(self._plain_pod())
            return False
        self.can_class_run = self._retry("control")
        if not self.can_class_run:
            return False
        if doubts := self._retry_each():
            raise doubts[0]
        if not self.pod and [bypass.kind for bypass in self.bypasses] == ["variable"]:
            raise Inconclusive(
                f"a policy refuses {self.who}, but an image can set the variable where no policy sees it. "
                "Exempt the suite's namespaces from that policy, so that the runtime is tested"
            )
        return False

    def _plain_pod(self) -> Json:
        container = inspect_container(self.probes, self.pool.accelerator)
        return _pod(self.probes, "plain", container, self.pool, _forced_class(self.probes, self.pool))


def require_nothing(attempts: Sequence[BypassPod]) -> None:
    """A leak on one node decides, even if another node could not be asked."""
    doubts = []
    for attempt in attempts:
        try:
            attempt.judge()
        except Inconclusive as doubt:
            doubts.append(doubt)
    if doubts:
        raise doubts[0]


def classes_for(pool: NodeDevices, runtime_classes: Sequence[Json]) -> list[str]:
    """The runtime classes whose pods can land on the pool's node."""
    return [
        name_of(entry)
        for entry in runtime_classes
        if entry.get("scheduling", {}).get("nodeSelector", {}).items() <= pool.node_labels.items()
    ]
