"""Checks that pods which request accelerators are scheduled when they should be, and what they can open."""

import re

from aiconform.errors import Inconclusive, Leak, ObservedViolation, Violation, require
from aiconform.inventory import detection, dra_attributes
from aiconform.inventory.offers import Form
from aiconform.inventory.pools import AllocationMode, NodeDevices
from aiconform.kube import dra
from aiconform.kube.conditions import is_scheduled, unschedulable_message
from aiconform.kube.objects import name_of
from aiconform.kube.wait import NotYet, Timeout, quiet_window
from aiconform.probes import claimed_identity, interference
from aiconform.probes.accelerator_pod_factory import (
    CONTAINER,
    INSPECT,
    MAX_PODS_TO_FILL,
    AcceleratorPod,
    AcceleratorPodFactory,
    Task,
    assigned_scheduler,
    inspect_container,
)
from aiconform.probes.device_access import NOT_DELIVERED, DeviceAccess
from aiconform.probes.pods import DidNotStart, NotScheduled, Probes

__all__ = [
    "CONTAINER",
    "DEVICE_FAILURE",
    "INSPECT",
    "MAX_PODS_TO_FILL",
    "AcceleratorPod",
    "AcceleratorPods",
    "PodsWithAccess",
    "Task",
    "inspect_container",
]
DEVICE_FAILURE = re.compile(r"FailedPrepareDynamicResources|UnexpectedAdmissionError|CDI device")
NO_CONTROL = "the control pod could not open its accelerator, so the rest of the scenario was not tested"
DRA_UNSCHEDULABLE = "cannot allocate all claims"
UNKNOWN_CAUSE = "It does not say which resource the pod lacks, so the cause is unknown. Check the quota of its queue"
# A pod that a scheduler extender rejected may have to wait for kube-scheduler's periodic retry.
SCHEDULER_RETRY_SECONDS = 330


PodsWithAccess = list[tuple[AcceleratorPod, DeviceAccess]]


def _has_only_its_claim(accelerator_pod: AcceleratorPod, access: DeviceAccess) -> bool:
    """Return whether the stored pod requests devices through its own ResourceClaim, and in no other way."""
    names = [entry.get("resourceClaimName") for entry in accelerator_pod.pod["spec"].get("resourceClaims", [])]
    return not access.requested and bool(accelerator_pod.claim and names == [name_of(accelerator_pod.claim)])


class AcceleratorPods(AcceleratorPodFactory):
    """Starts and checks the pods that use one pool, of which the scenario has leased `leased` devices."""

    def __init__(self, probes: Probes, pool: NodeDevices, leased: int) -> None:
        super().__init__(probes, pool, leased)
        self._handed_over: set[str] = set()  # pods that were scheduled once another was deleted

    @property
    def _no_device_message(self) -> str:
        """The part of kube-scheduler's Unschedulable message that means that this pool has no free device."""
        if self.pool.mode is AllocationMode.DRA or self.pool.backed_by_dra:
            return DRA_UNSCHEDULABLE
        return f"Insufficient {self.pool.request}"

    def recount(self) -> NodeDevices:
        """Return the pool with its free devices counted again."""
        return detection.recount(self.workspace.cluster, self.workspace.config, self.pool)

    def failure_unless_contended(self, what: str, remedy: str = "") -> Exception:
        """Return a Violation for `what`, or Inconclusive if something else may have changed the free capacity."""
        cause = interference.interference(self.workspace, self.pool)
        if cause:
            return Inconclusive(f"{cause}, which may be why {what}. Run again when the cluster is idle")
        return Violation(what, remedy=remedy)

    def failure_to_schedule(self, refused: AcceleratorPod, what: str) -> Exception:
        """Return the error for a pod that `wait_unschedulable` found refused, though its device is free."""
        if refused.unexplained_refusals:
            return Inconclusive(f"{what}. Admission gave the pod to another scheduler. {UNKNOWN_CAUSE}")
        return self.failure_unless_contended(what)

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
            if image := self.pool.accelerator.image:
                error.remedy = error.remedy or (
                    f"Check that the profile's image, {image}, has python3 (3.10 or later) on its PATH, "
                    "and that a user other than root can run it."
                )
            raise
        who = f"pod {name_of(accelerator_pod.pod)}" if container == "probe" else f"container {container}"
        who += f" on {self.pool.node or 'the new node'}"
        access = DeviceAccess.of(who, answer, accelerator_pod.pod, self.pool, container)
        self.workspace.observe(str(access))
        if access.requested or access.has_claim:
            access.require_fitting_paths()
            if not access.device_files:
                self._rule_out_wrong_request(access)
        return access

    def _rule_out_wrong_request(self, access: DeviceAccess) -> None:
        """Raise Inconclusive if the profile may be why a container that was allocated a device has none."""
        profile = self.pool.accelerator
        lacks_class = profile.runtime_class and not (self._vendor_class or self.probes.settings.runtime_class)
        if lacks_class and not profile.is_built_in("runtime_class"):
            raise access.profile_mistake(f"runtimeClass names {profile.runtime_class}, which does not exist")
        is_by_wildcard = self.pool.mode is AllocationMode.PLUGIN and self.pool.request not in profile.every_resource
        if is_by_wildcard and not self.pool.backed_by_dra and not profile.is_built_in("resources", "fractions"):
            raise access.profile_mistake(
                f"it requested {self.pool.request}, which only a wildcard under resources matches. "
                "List the names of the accelerator's resources in full"
            )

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
        count = accelerator_pod.count * self.pool.unit
        access.rule_out_extra_files(count)
        opened = access.identities()
        if accelerator_pod.claim:
            self._require_claimed_devices(accelerator_pod, access, opened)
        if self.pool.accelerator.whole_nodes and not accelerator_pod.claim:
            # The pod has the whole node, so nothing can leak. One chip may have two device files.
            is_right_count = len(opened) >= count
        elif self.pool.shared:
            is_right_count = len(opened) <= count
        else:
            is_right_count = len(opened) == count
        if not is_right_count:
            raise access.violation(
                f"a pod was allocated {count} of {self.pool.request}, but can open {len(opened)} device(s): {access}",
                self._remedy(len(opened), count),
            )
        if not self.pool.accelerator.whole_nodes:
            access.rule_out_unmatched_devices(count)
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
            own = {identity.lower() for identity in allocated}
            if opened != own:
                self._rule_out_other_kind_of_id(access, devices)
                error = Leak if opened - own and _has_only_its_claim(accelerator_pod, access) else ObservedViolation
                raise error(
                    f"the ResourceClaim was allocated {', '.join(sorted(allocated))}, but {access}",
                    remedy=self._remedy(len(opened), len(allocated)),
                )
        elif Form.ON_DEMAND_PARTITION not in self.pool.forms:  # such a partition has no identity until it is created
            raise Inconclusive(
                f"the suite cannot check that the pod opened its allocated DRA device, {devices[0].key}. "
                "Set identityAttribute in the config to the ResourceSlice attribute that holds the ID "
                f"which the container read ({access.display(opened)}). "
                f"The device's attributes are {dra_attributes.shown(devices[0])}"
            )

    def _rule_out_other_kind_of_id(self, access: DeviceAccess, allocated: list[dra.Device]) -> None:
        if claimed_identity.is_from_config(self.pool):
            published = dra.published(self.workspace.cluster, self.pool.dra_version, self.pool.node)
            if mistake := claimed_identity.mistake(self.pool, allocated, published, access.identities()):
                raise access.profile_mistake(mistake)

    def _remedy(self, opened: int, allocated: int) -> str:
        return self.pool.accelerator.remedies.unrequested if opened > allocated else NOT_DELIVERED

    def wait_unschedulable(
        self, accelerator_pod: AcceleratorPod, *, for_any_reason: bool = False, hold: float = 0
    ) -> str | None:
        """Wait until the pod is Unschedulable for lack of a device, and return the scheduler's message.

        Return None if the pod is scheduled instead. With `hold`, it must stay Unschedulable for that many seconds.
        """
        is_hold_over = quiet_window(self.workspace.cluster, hold)
        other_scheduler = None

        def decided() -> str | None:
            nonlocal other_scheduler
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
            is_explained = self._no_device_message in message or for_any_reason or self._is_scheduled_by_hami
            other_scheduler = None if is_explained else assigned_scheduler(pod)
            if not is_explained and not other_scheduler:
                other_cause = Inconclusive(
                    f"pod {name_of(pod)} should be Unschedulable for lack of an accelerator, "
                    f"but the scheduler reports another reason: {message}"
                )
                raise NotYet(message, other_cause)
            if not (is_final_check and is_hold_over()):
                raise NotYet(message)
            return message or "the scheduler gives no reason"

        name = name_of(accelerator_pod.pod)
        reason = self.workspace.wait(
            f"pod {name} to be scheduled or marked Unschedulable", decided, self.workspace.timeouts.pod_start + hold
        )
        self.workspace.observe(f"pod {name} is Unschedulable: {reason}" if reason else f"pod {name} was scheduled")
        if reason and other_scheduler and not accelerator_pod.unexplained_refusals:
            self._require_fits_without_device(name, other_scheduler, reason)
            accelerator_pod.unexplained_refusals.append(reason)
        return reason

    def _require_fits_without_device(self, refused: str, scheduler: str, reason: str) -> None:
        """Show that a pod was refused for its accelerator, where the scheduler has its own words and does not say so.

        The control is a like pod that requests none. A lack of CPU, or a taint, would keep that one pending too.
        """
        control = self.start("no-device", 0, extra={"spec": {"schedulerName": scheduler}}).pod

        def scheduled() -> None:
            pod = self.workspace.get_cached(control) or self.workspace.read(control)
            if is_scheduled(pod):
                return
            if unschedulable_message(pod) is None:
                raise NotYet("the scheduler has not processed the pod")
            message = (
                f"pod {refused} should be Unschedulable for lack of an accelerator, but the scheduler {scheduler} "
                f"also refuses a pod that requests none: {reason}. Make room for pods on node {self.pool.node}"
            )
            raise NotYet(reason, Inconclusive(message))

        self.workspace.wait(f"pod {name_of(control)} to be scheduled", scheduled, self.workspace.timeouts.pod_start)
        self.workspace.observe(
            f"admission gave pod {refused} to the scheduler {scheduler}, which does schedule a pod with no accelerator"
        )
        self.workspace.remove(control)

    def confirm_refusal(self, leaving: AcceleratorPod, waiting: AcceleratorPod) -> None:
        """If the scheduler did not say that `waiting` lacks a device, show it by releasing that of `leaving`."""
        if waiting.unexplained_refusals:
            self.release_to(leaving, waiting)

    def release_to(self, leaving: AcceleratorPod, waiting: AcceleratorPod) -> None:
        """Delete the `leaving` pod, and require that the `waiting` pod is then scheduled."""

        def scheduled() -> None:
            pod = self.workspace.get_cached(waiting.pod) or self.workspace.read(waiting.pod)
            if not pod["spec"].get("nodeName"):
                raise NotYet(unschedulable_message(pod) or "the pod is Pending")

        if name_of(waiting.pod) in self._handed_over:
            return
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
            if not still_allocated and waiting.unexplained_refusals:
                message = f"the scheduler still refuses the pod now that a device is free: {error}. {UNKNOWN_CAUSE}"
                raise Inconclusive(message) from error
            remedy = "Look for a finalizer or a reservation that outlives the deleted pod, and check the driver's log."
            raise self.failure_unless_contended(
                f"a released device was not allocated again: {error}", remedy
            ) from error
        self._handed_over.add(name_of(waiting.pod))
