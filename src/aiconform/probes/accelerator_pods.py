"""Starts pods that request accelerators from one pool, by device plugin or DRA, and checks what they can open."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from aiconform.config import Accelerator
from aiconform.errors import Inconclusive, Violation, require
from aiconform.framework.labels import RUN_LABEL
from aiconform.framework.namespace import AdmissionDenied
from aiconform.inventory import detection
from aiconform.inventory.offers import Form
from aiconform.inventory.pools import AllocationMode, NodeDevices
from aiconform.kube import dra
from aiconform.kube.conditions import unschedulable_message
from aiconform.kube.objects import Json, name_of
from aiconform.kube.wait import NotYet, Timeout, quiet_window
from aiconform.probes import interference
from aiconform.probes.device_access import NOT_DELIVERED, DeviceAccess
from aiconform.probes.pods import RUNTIME_CLASSES, DidNotStart, NotScheduled, Probes
from aiconform.suite import manifest

DEVICE_FAILURE = re.compile(r"FailedPrepareDynamicResources|UnexpectedAdmissionError|CDI device")
CONTAINER = "probe"
NO_CONTROL = "the control pod could not open its accelerator, so the rest of the scenario was not tested"
DRA_UNSCHEDULABLE = "cannot allocate all claims"
Task = tuple[str, Json]  # the probe's verb and args
# A pod that a scheduler extender rejected may have to wait for kube-scheduler's periodic retry.
SCHEDULER_RETRY_SECONDS = 330
MAX_PODS_TO_FILL = 32  # the most pods that a scenario starts to fill a node
INSPECT: Task = ("inspect", {})


@dataclass(frozen=True)
class AcceleratorPod:
    """A pod, the number of accelerators that it requests, and its ResourceClaim if it uses DRA."""

    pod: Json
    count: int
    claim: Json | None
    has_selector: bool = False  # whether its claim has a selector in addition to the pool's


PodsWithAccess = list[tuple[AcceleratorPod, DeviceAccess]]


def inspect_container(
    probes: Probes, accelerator: Accelerator, name: str = CONTAINER, task: Task = INSPECT, **fields: Any
) -> Json:
    """Build a container that reports which accelerators it can open, and then runs its task."""
    args = accelerator.model_dump(include={"device_paths", "control_devices", "identity", "library_paths"})
    if accelerator.library_paths:  # the driver's libraries load each other by bare name
        search_path = {"name": "LD_LIBRARY_PATH", "value": ":".join(accelerator.library_paths)}
        fields["env"] = [search_path, *(fields.get("env") or [])]
    verb, task_args = task
    return probes.container(name, verb, args | task_args, **fields)


class AcceleratorPods:
    """Starts and checks the pods that use one pool, of which the scenario has leased `leased` devices."""

    def __init__(self, probes: Probes, pool: NodeDevices, leased: int) -> None:
        self.probes = probes
        self.pool = pool
        self.leased = leased
        self.workspace = probes.workspace
        # The part of the scheduler's Unschedulable message that means that this pool has no free device.
        if pool.mode is AllocationMode.DRA or pool.backed_by_dra:
            self._no_device_message = DRA_UNSCHEDULABLE
        else:
            self._no_device_message = f"Insufficient {pool.request}"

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
        trial = AcceleratorPods(self.probes, self.pool, self.leased)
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
        return stored["spec"].get("schedulerName") not in (None, "default-scheduler")

    def recount(self) -> NodeDevices:
        """Return the pool with its free devices counted again."""
        return detection.recount(self.workspace.cluster, self.workspace.config, self.pool)

    def failure_unless_contended(self, what: str, remedy: str = "") -> Exception:
        """Return a Violation for `what`, or Inconclusive if something else may have changed the free capacity."""
        cause = interference.interference(self.workspace, self.pool)
        if cause:
            return Inconclusive(f"{cause}, which may be why {what}. Run again when the cluster is idle")
        return Violation(what, remedy=remedy)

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

    def fill(self, name: str = "with-device") -> list[AcceleratorPod]:
        """Create pods that together request every free device, split as evenly as possible."""
        pods = min(self.pool.free, MAX_PODS_TO_FILL)
        return [self.start(f"{name}-{index}", len(range(index, self.pool.free, pods))) for index in range(pods)]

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

    def require_working(self, accelerator_pod: AcceleratorPod) -> DeviceAccess:
        """Return what a control pod can open. Raise Inconclusive if it cannot open a device.

        Use this where the scenario needs a working pod, but is testing something else.
        """
        try:
            access = self.device_access(accelerator_pod)
        except Violation as error:
            raise Inconclusive(f"{NO_CONTROL}: {error}") from error
        if not access.openable:
            raise Inconclusive(f"{NO_CONTROL}: {access}")
        return access

    def device_access(self, accelerator_pod: AcceleratorPod, container: str = "probe") -> DeviceAccess:
        """Wait for a container of the pod to report which devices it can open.

        If the pod does not start, that is a Violation only when its device is the cause.
        """
        try:
            try:
                answer = self.probes.wait_for_result(accelerator_pod.pod, container)
            except NotScheduled as error:
                self._require_free_device(accelerator_pod, error)
                answer = self.probes.wait_for_result(
                    accelerator_pod.pod, container
                )  # a device may have just been freed
        except NotScheduled as error:
            self._require_free_device(accelerator_pod, error)
            raise self.failure_unless_contended(
                f"{self.pool} has a free device, but {error}",
                "Check the scheduler's log to see why it does not count the devices that the node advertises.",
            ) from error
        except DidNotStart as error:
            known_rejection = self.pool.accelerator.refusal
            if known_rejection and known_rejection.search(error.cluster_message):
                raise Inconclusive(
                    f"the device plugin is configured to reject pods like the suite's: {error}"
                ) from error
            if DEVICE_FAILURE.search(error.cluster_message):
                raise Violation(
                    f"an allocated accelerator could not be attached to its container: {error}", remedy=NOT_DELIVERED
                ) from error
            raise
        who = f"pod {name_of(accelerator_pod.pod)}" if container == "probe" else f"container {container}"
        access = DeviceAccess(who=f"{who} on {self.pool.node or 'the new node'}", **answer)
        self.workspace.observe(str(access))
        return access

    def _require_free_device(self, accelerator_pod: AcceleratorPod, error: NotScheduled) -> None:
        """Raise Inconclusive unless the scheduler reports a lack of devices while the pool has enough free."""
        if self._no_device_message not in error.cluster_message:
            raise error
        # A selector picks one particular device, which is known to be free only if none has been taken.
        wanted = self.pool.free if accelerator_pod.has_selector else accelerator_pod.count
        if self.recount().free < min(wanted, self.pool.free):
            raise Inconclusive(f"other workloads took {self.pool}; run again when it is free ({error})") from error

    def allocated_name(self, accelerator_pod: AcceleratorPod) -> str:
        """Return the driver's name for the first device in the pod's ResourceClaim."""
        keys = dra.allocated_to(self.workspace.read(accelerator_pod.claim)) if accelerator_pod.claim else []
        return keys[0].rpartition("/")[2] if keys else ""

    def allocated(self, accelerator_pod: AcceleratorPod) -> list[dra.Device]:
        """Return the devices allocated to the pod's ResourceClaim, as the driver publishes them."""
        keys = dra.allocated_to(self.workspace.read(accelerator_pod.claim)) if accelerator_pod.claim else []
        self.workspace.observe(
            f"devices allocated to pod {name_of(accelerator_pod.pod)}: {', '.join(keys) or 'nothing'}"
        )
        unpublished = (
            f"the ResourceClaim was allocated {keys}, which the DRA driver does not publish in a ResourceSlice"
        )

        def listed() -> list[dra.Device]:
            devices = dra.published(self.workspace.cluster, self.pool.dra_version, self.pool.node)
            published = {device.key: device for device in devices}
            if keys and published.keys() >= set(keys):
                return [published[key] for key in keys]
            # A driver that restarts deletes its ResourceSlices, and publishes them again one by one.
            of_driver = [device for device in devices if any(key.startswith(f"{device.driver}/") for key in keys)]
            if keys and (not of_driver or any(device.is_partial for device in of_driver)):
                message = f"{unpublished} at the moment. The driver may be restarting; run again when it is ready"
                raise NotYet(unpublished, Inconclusive(message))
            raise NotYet(unpublished, Violation(unpublished))

        what = "the DRA driver to list the allocated devices in its ResourceSlices"
        return self.workspace.wait(what, listed, self.workspace.timeouts.grace)

    def require_exact_access(self, accelerator_pod: AcceleratorPod) -> set[str]:
        """Require that the pod opens the devices allocated to it and no others. Return their identities."""
        access = self.device_access(accelerator_pod)
        opened = access.identities()
        if accelerator_pod.claim:
            self._require_claimed_devices(accelerator_pod, access, opened)
        count = accelerator_pod.count * self.pool.unit
        if self.pool.accelerator.whole_nodes and not accelerator_pod.claim:
            # The pod has the whole node, so nothing can leak. One chip may have two device files.
            is_right_count = len(opened) >= count
        elif self.pool.shared:
            is_right_count = len(opened) <= count
        else:
            is_right_count = len(opened) == count
        require(
            is_right_count,
            f"a pod was allocated {count} of {self.pool.request}, but can open {len(opened)} device(s): {access}",
            remedy=self._remedy(len(opened), count),
        )
        return opened

    def _require_claimed_devices(self, accelerator_pod: AcceleratorPod, access: DeviceAccess, opened: set[str]) -> None:
        """Require that the pod's ResourceClaim got as many devices as it requested, and that the pod opened those."""
        devices = self.allocated(accelerator_pod)
        attribute = self.pool.identity_attribute
        require(
            len(devices) == accelerator_pod.count,
            f"a ResourceClaim for {accelerator_pod.count} device(s) was allocated {len(devices)}",
        )
        if attribute and all(attribute in device.attributes for device in devices):
            allocated = {str(device.attributes[attribute]) for device in devices}
            require(
                opened == {identity.lower() for identity in allocated},
                f"the ResourceClaim was allocated {', '.join(sorted(allocated))}, but {access}",
                remedy=self._remedy(len(opened), len(allocated)),
            )
        elif Form.ON_DEMAND_PARTITION not in self.pool.forms:  # such a partition has no identity until it is created
            raise Inconclusive(
                f"the suite cannot check that the pod opened its allocated DRA device, {devices[0].key}. "
                "Set identityAttribute in the config to the ResourceSlice attribute that holds the ID "
                f"which the container read ({access.display(opened)})"
            )

    def _remedy(self, opened: int, allocated: int) -> str:
        return self.pool.accelerator.remedies.unrequested if opened > allocated else NOT_DELIVERED

    def wait_unschedulable(
        self, accelerator_pod: AcceleratorPod, *, for_any_reason: bool = False, hold: float = 0
    ) -> str | None:
        """Wait until the pod is Unschedulable for lack of a device, and return the scheduler's message.

        Return None if the pod is scheduled instead. With `hold`, it must stay Unschedulable for that many seconds.
        """
        is_hold_over = quiet_window(self.workspace.cluster, hold)

        def decided() -> str | None:
            is_final_check = is_hold_over()
            pod = self.workspace.get_cached(accelerator_pod.pod)
            # The cache may lag, so the final Unschedulable is confirmed with the API server.
            if not pod or (is_final_check and unschedulable_message(pod) is not None):
                pod = self.workspace.read(accelerator_pod.pod)
            if pod["spec"].get("nodeName"):
                return None
            message = unschedulable_message(pod)
            if message is None:
                raise NotYet("the scheduler has not processed the pod")
            if self._no_device_message not in message and not (for_any_reason or self._is_scheduled_by_hami):
                other_cause = Inconclusive(
                    f"pod {name_of(pod)} should be Unschedulable for lack of an accelerator, "
                    f"but the scheduler reports another reason: {message}"
                )
                raise NotYet(message, other_cause)
            if not (is_final_check and is_hold_over()):
                raise NotYet(message)
            return message

        name = name_of(accelerator_pod.pod)
        reason = self.workspace.wait(
            f"pod {name} to be scheduled or marked Unschedulable", decided, self.workspace.timeouts.pod_start + hold
        )
        self.workspace.observe(f"pod {name} is Unschedulable: {reason}" if reason else f"pod {name} was scheduled")
        return reason

    def delete_pod(self, accelerator_pod: AcceleratorPod) -> None:
        self.workspace.remove(accelerator_pod.pod)

    def delete_pod_and_claim(self, accelerator_pod: AcceleratorPod) -> None:
        """Delete the pod and its ResourceClaim, and wait until they are gone, which frees their devices."""
        self.delete_pod(accelerator_pod)
        if accelerator_pod.claim:
            self.workspace.remove(accelerator_pod.claim)

    def release_to(self, leaving: AcceleratorPod, waiting: AcceleratorPod) -> None:
        """Delete the `leaving` pod, and require that the `waiting` pod is then scheduled."""

        def scheduled() -> None:
            pod = self.workspace.get_cached(waiting.pod) or self.workspace.read(waiting.pod)
            if not pod["spec"].get("nodeName"):
                raise NotYet(unschedulable_message(pod) or "the pod is Pending")

        free_before = self.recount().free
        seconds = self.workspace.timeouts.release
        if self._is_scheduled_by_hami:
            seconds += SCHEDULER_RETRY_SECONDS
        self.delete_pod(leaving)
        try:
            what = f"pod {name_of(waiting.pod)} to be scheduled after pod {name_of(leaving.pod)} was deleted"
            self.workspace.wait(what, scheduled, seconds)
        except Timeout as error:
            still_allocated = leaving.claim and dra.allocated_to(self.workspace.read(leaving.claim))
            if not still_allocated and self.recount().free <= free_before:
                raise Inconclusive(
                    f"another workload took the released device before the suite's pod could; run again ({error})"
                ) from error
            remedy = "Look for a finalizer or a reservation that outlives the deleted pod, and check the driver's log."
            raise self.failure_unless_contended(
                f"a released device was not allocated again: {error}", remedy
            ) from error
