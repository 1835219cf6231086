"""Builds, starts and deletes pods that request accelerators from one pool, by device plugin or DRA."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from aiconform.config import Accelerator, images
from aiconform.framework.labels import RUN_LABEL
from aiconform.framework.namespace import AdmissionDenied
from aiconform.framework.workspace import Workspace
from aiconform.inventory.offers import Form
from aiconform.inventory.pools import AllocationMode, NodeDevices
from aiconform.kube import dra
from aiconform.kube.objects import Json, name_of
from aiconform.probes.device_access import DeviceAccess
from aiconform.probes.pods import RUNTIME_CLASSES, DidNotStart, NotScheduled, Probes
from aiconform.suite import manifest

CONTAINER = "probe"
Task = tuple[str, Json]  # the probe's verb and args
MAX_PODS_TO_FILL = 32  # the most pods that a scenario starts to fill a node
INSPECT: Task = ("inspect", {})
SCRATCH = "/tmp"  # the one folder in which a profile's commands can write


@dataclass(frozen=True)
class AcceleratorPod:
    """A pod, the number of accelerators that it requests, and its ResourceClaim if it uses DRA."""

    pod: Json
    count: int
    claim: Json | None
    has_selector: bool = False  # whether its claim has a selector in addition to the pool's
    # What its scheduler said, if it refused the pod and did not name the accelerator.
    unexplained_refusals: list[str] = field(default_factory=list, compare=False)

    @property
    def objects(self) -> list[Json]:
        """The pod, and its ResourceClaim if it has one."""
        return [self.pod, self.claim] if self.claim else [self.pod]


def remove_together(workspace: Workspace, objects: Sequence[Json]) -> None:
    """Delete pods and ResourceClaims so that they terminate side by side, and wait until all are gone."""
    pods_first = sorted(objects, key=lambda obj: obj["kind"] != "Pod")
    for obj in pods_first:  # a claim's finalizer keeps it for as long as its pod needs it
        workspace.cluster.delete(workspace.path(obj))
    for obj in pods_first:
        workspace.wait_until_removed(obj)


def inspect_container(
    probes: Probes, accelerator: Accelerator, name: str = CONTAINER, task: Task = INSPECT, **fields: Any
) -> Json:
    """Build a container that reports which accelerators it can open, and then runs its task.

    Only one that requests a device gets the profile's image and commands. A vendor's image may set the variable that
    asks for all devices, and whether a container can open a device must not depend on the vendor's tools.
    """
    args = accelerator.model_dump(include={"device_paths", "control_devices", "identity", "library_paths"})
    if accelerator.library_paths:  # the driver's libraries load each other by bare name
        search_path = {"name": "LD_LIBRARY_PATH", "value": ":".join(accelerator.library_paths)}
        fields["env"] = [search_path, *(fields.get("env") or [])]
    has_request = fields.get("claims") or any("/" in resource for resource in fields.get("limits", {}))
    if accelerator.identity_command:
        args["identity"] = "none"
    if has_request and (accelerator.identity_command or accelerator.load_command):
        args |= {"identity_command": accelerator.identity_command, "command_seconds": probes.workspace.timeouts.command}
        fields["env"] = [*(fields.get("env") or []), {"name": "HOME", "value": SCRATCH}]
        fields["mounts"] = [*fields.get("mounts", []), SCRATCH]
    verb, task_args = task
    container = probes.container(name, verb, args | task_args, **fields)
    if has_request:
        container["image"] = images.of_accelerator(probes.workspace.config, accelerator).qualified
    return container


def assigned_scheduler(pod: Json) -> str | None:
    """Return the name of a stored pod's scheduler, unless it is the default one."""
    name: str | None = pod["spec"].get("schedulerName")
    return None if name == "default-scheduler" else name


class AcceleratorPodFactory:
    """Makes the pods that use one pool, of which the scenario has leased `leased` devices."""

    def __init__(self, probes: Probes, pool: NodeDevices, leased: int) -> None:
        self.probes = probes
        self.pool = pool
        self.leased = leased
        self.workspace = probes.workspace

    @functools.cached_property
    def _vendor_class(self) -> str | None:
        """The profile's RuntimeClass, if the cluster has it and the config names no other."""
        name = None if self.probes.settings.runtime_class else self.pool.accelerator.runtime_class
        return name if name and self.workspace.cluster.find(f"{RUNTIME_CLASSES}/{name}") else None

    @functools.cached_property
    def runtime_class(self) -> str | None:
        """The RuntimeClass for pods that request accelerators: the config's, or the vendor's if pods need it.

        The vendor's is not used merely because it exists, since the node may have no handler for it.
        """
        if not (self._vendor_class and self.pool.node):
            return self.probes.settings.runtime_class
        try:
            works = self.workspace.share(f"{self.pool} without a RuntimeClass", self._works_without_class)
        except NotScheduled:  # the scenario's own pod will report the cause
            return None
        if works:
            return None
        self.workspace.observe(f"pods need the RuntimeClass {self._vendor_class} to use {self.pool}")
        return self._vendor_class

    def _works_without_class(self) -> bool:
        """Return whether a pod with no RuntimeClass can use a device.

        The trial pod needs a free device, so this must run before the scenario starts its own pods.
        """
        trial = AcceleratorPodFactory(self.probes, self.pool, self.leased)
        trial.runtime_class = None
        try:
            pod = trial.start(f"classless-{len(self.workspace.own)}")
        except AdmissionDenied:
            return False
        try:
            return trial._is_usable(pod)
        finally:
            trial.delete_pod_and_claim(pod)

    def _is_usable(self, accelerator_pod: AcceleratorPod) -> bool:
        """Return whether the pod starts, opens a device, and has the libraries needed to identify the device."""
        try:
            access = DeviceAccess(
                who=f"pod {name_of(accelerator_pod.pod)}", **self.probes.wait_for_result(accelerator_pod.pod)
            )
        except DidNotStart as error:
            self.workspace.observe(str(error))
            return False
        return bool(access.openable) and not access.identity_error

    def with_class_if_needed(self, accelerator_pod: AcceleratorPod, extra: Json | None = None) -> AcceleratorPod:
        """Return the pod or, if it cannot use its device, a replacement under the vendor's RuntimeClass.

        This is for a node that an autoscaler has just added, where no trial pod could run first.
        """
        if self.runtime_class or not self._vendor_class or self._is_usable(accelerator_pod):
            return accelerator_pod
        self.workspace.observe(
            f"the pod could not use its accelerator; trying again under RuntimeClass {self._vendor_class}"
        )
        self.runtime_class = self._vendor_class
        self.delete_pod_and_claim(accelerator_pod)
        return self.start("under-class", accelerator_pod.count, extra=extra)

    @functools.cached_property
    def _is_scheduled_by_hami(self) -> bool:
        """Whether HAMi's webhook assigns pods to its own scheduler, which counts memory and has its own messages."""
        if Form.HAMI not in self.pool.forms:
            return False
        container = inspect_container(self.probes, self.pool.accelerator, limits={self.pool.request: "1"})
        stored = self.workspace.dry_run(self.probes.pod("dry-run", [container], pool=self.pool))
        return bool(assigned_scheduler(stored))

    def _claim(self, name: str, count: int = 1, selector: str | None = None) -> Json:
        expression = " && ".join(f"({part})" for part in (self.pool.match, selector) if part)
        return dra.claim(self.pool.dra_version, name, self.pool.request, count, expression, self.pool.small_share)

    def _pod(
        self,
        name: str,
        count: int,
        source: Json | None,
        task: Task,
        beside: Sequence[str],
        extra: Json | None,
        **fields: Any,
    ) -> Json:
        """Build a pod that requests `count` devices: through the claim that `source` names, or else by limits."""
        pool = self.pool
        limits = {"memory": "2Gi"} if task[0] == "load" else {}  # a CUDA context is large
        if count and not source:
            limits[pool.request] = str(count * pool.unit)
            if pool.accelerator.hami and self._is_scheduled_by_hami:
                limits |= pool.accelerator.hami.share_limits
        claims = [{"name": "accelerator"}] if source else []
        main = inspect_container(self.probes, pool.accelerator, task=task, limits=limits, claims=claims, **fields)
        others = [inspect_container(self.probes, pool.accelerator, other) for other in beside]
        return self.probes.pod(
            name,
            [*others[:1], main, *others[1:]],
            pool=pool,
            runtime_class=self.runtime_class if count else self.probes.settings.runtime_class,
            claims=[claim | (source or {}) for claim in claims],
            extra=extra,
        )

    def plan(
        self,
        name: str,
        count: int = 1,
        *,
        selector: str | None = None,
        beside: Sequence[str] = (),
        task: Task = INSPECT,
        extra: Json | None = None,
        fields: Json | None = None,
    ) -> AcceleratorPod:
        """Build a pod without creating it. Its ResourceClaim, if it needs one, is created now.

        `beside` names more containers, which request no accelerator. The first is listed before the main container,
        and the rest after it. `fields` are the main container's `env` and `mounts`.
        """
        claim = None
        if self.pool.mode is AllocationMode.DRA and count:
            claim = self.workspace.create(self._claim(name, count, selector))
        source = {"resourceClaimName": name_of(claim)} if claim else None
        pod = self._pod(name, count, source, task, beside, extra, **(fields or {}))
        return AcceleratorPod(pod, count, claim, has_selector=bool(selector))

    def start(self, name: str, count: int = 1, **options: Any) -> AcceleratorPod:
        """Create a pod that requests `count` devices, without waiting for it. `options` are those of `plan`."""
        planned = self.plan(name, count, **options)
        return replace(planned, pod=self.workspace.create(planned.pod))

    def fill_counts(self) -> list[int]:
        """Split the free devices among pods, as evenly as possible."""
        pods = min(self.pool.free, MAX_PODS_TO_FILL)
        return [len(range(index, self.pool.free, pods)) for index in range(pods)]

    def fill(self, name: str = "with-device") -> list[AcceleratorPod]:
        """Create pods that together request every free device."""
        return [self.start(f"{name}-{index}", count) for index, count in enumerate(self.fill_counts())]

    def template(self, task: Task, extra: Json) -> Json:
        """Return a pod template that requests one device. With DRA, also create its ResourceClaimTemplate."""
        source = None
        if self.pool.mode is AllocationMode.DRA:
            claim = self._claim("each")
            labels = {RUN_LABEL: self.workspace.run_id}
            claim_template = manifest(
                "claim-template", version=claim["apiVersion"], name="each", spec=claim["spec"], labels=labels
            )
            source = {"resourceClaimTemplateName": name_of(self.workspace.create(claim_template))}
        return self.probes.template(self._pod("model", 1, source, task, (), extra))

    def delete_pod(self, accelerator_pod: AcceleratorPod) -> None:
        self.workspace.remove(accelerator_pod.pod)

    def delete_pod_and_claim(self, accelerator_pod: AcceleratorPod) -> None:
        """Delete the pod and its ResourceClaim, and wait until they are gone, which frees their devices."""
        remove_together(self.workspace, accelerator_pod.objects)
