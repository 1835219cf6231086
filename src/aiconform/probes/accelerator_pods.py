"""Pods that hold accelerators from one pool, in either allocation mode."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from aiconform.config import Accelerator
from aiconform.errors import Inconclusive, Violation, require
from aiconform.framework.labels import RUN_LABEL
from aiconform.framework.namespace import AdmissionDenied
from aiconform.inventory import pools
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
NO_CONTROL = "the control pod could not open its accelerator, so the scenario could not go on"
DRA_UNSCHEDULABLE = "cannot allocate all claims"
Task = tuple[str, Json]  # the probe's verb and args
SCHEDULER_RETRY_SECONDS = 330  # a pod that an extender refused may wait for kube-scheduler's periodic retry
MAX_PODS_TO_FILL = 32  # the most pods that a scenario starts to fill a node
INSPECT: Task = ("inspect", {})


@dataclass(frozen=True)
class AcceleratorPod:
    pod: Json
    count: int
    claim: Json | None
    has_selector: bool = False  # its claim has a selector of its own


PodsWithAccess = list[tuple[AcceleratorPod, DeviceAccess]]


def inspect_container(
    probes: Probes, accelerator: Accelerator, name: str = CONTAINER, task: Task = INSPECT, **fields: Any
) -> Json:
    """A container that says which accelerators it can open, and then does its task."""
    args = accelerator.model_dump(include={"device_paths", "control_devices", "identity", "library_paths"})
    if accelerator.library_paths:  # the driver's libraries load each other by bare name
        search_path = {"name": "LD_LIBRARY_PATH", "value": ":".join(accelerator.library_paths)}
        fields["env"] = [search_path, *(fields.get("env") or [])]
    return probes.container(name, task[0], args | task[1], **fields)


class AcceleratorPods:
    def __init__(self, probes: Probes, pool: NodeDevices, leased: int) -> None:
        self.probes, self.pool, self.leased, self.workspace = probes, pool, leased, probes.workspace
        self._no_room = (
            DRA_UNSCHEDULABLE
            if pool.mode is AllocationMode.DRA or pool.backed_by_dra
            else f"Insufficient {pool.request}"
        )

    @functools.cached_property
    def _vendors_class(self) -> str | None:
        """The profile's RuntimeClass, if the cluster has it and the config names no other."""
        name = None if self.probes.settings.runtime_class else self.pool.accelerator.runtime_class
        return name if name and self.workspace.cluster.find(f"{RUNTIME_CLASSES}/{name}") else None

    @functools.cached_property
    def runtime_class(self) -> str | None:
        """The config's class, or the vendor's if a pod needs it. A class can exist with no handler behind it."""
        if not (self._vendors_class and self.pool.node):
            return self.probes.settings.runtime_class
        try:
            works = self.workspace.share(f"{self.pool} without a RuntimeClass", self._works_without_class)
        except NotScheduled:  # the scenario's own pod will say why
            return None
        if not works:
            self.workspace.observe(f"pods need the RuntimeClass {self._vendors_class} to use {self.pool}")
        return None if works else self._vendors_class

    def _works_without_class(self) -> bool:
        """Start a pod with one device and no RuntimeClass, as a tenant would. It has to come before other holders."""
        trial = AcceleratorPods(self.probes, self.pool, self.leased)
        trial.runtime_class = None
        try:
            holder = trial.start(f"classless-{len(self.workspace.own)}")
        except AdmissionDenied:
            return False
        try:
            return trial._is_usable(holder)
        finally:
            trial.delete_pod_and_claim(holder)

    def _is_usable(self, holder: AcceleratorPod) -> bool:
        """Whether a holder starts, opens a device, and has the libraries that identify it."""
        try:
            access = DeviceAccess(who=f"pod {name_of(holder.pod)}", **self.probes.wait_for_result(holder.pod))
        except DidNotStart as error:
            self.workspace.observe(str(error))
            return False
        return bool(access.openable) and not access.identity_error

    def with_class_if_needed(self, holder: AcceleratorPod, extra: Json | None = None) -> AcceleratorPod:
        """Replace a holder on a new node, where no trial could come first, if it needs the vendor's RuntimeClass."""
        if self.runtime_class or not self._vendors_class or self._is_usable(holder):
            return holder
        self.workspace.observe(f"trying again under the RuntimeClass {self._vendors_class}")
        self.runtime_class = self._vendors_class
        self.delete_pod_and_claim(holder)
        return self.start("under-class", holder.count, extra=extra)

    @functools.cached_property
    def _is_scheduled_by_hami(self) -> bool:
        """Whether HAMi's webhook hands pods to its own scheduler, which counts memory and has its own messages."""
        if Form.HAMI not in self.pool.forms:
            return False
        container = inspect_container(self.probes, self.pool.accelerator, limits={self.pool.request: "1"})
        stored = self.workspace.dry_run(self.probes.pod("dry-run", [container], pool=self.pool))
        return stored["spec"].get("schedulerName") not in (None, "default-scheduler")

    def recount(self) -> NodeDevices:
        return pools.recount(self.workspace.cluster, self.workspace.config, self.pool)

    def failure_unless_contended(self, what: str, remedy: str = "") -> Exception:
        """For what would be the platform's failure, if the pool had the room that was counted."""
        cause = interference.interference(self.workspace, self.pool)
        return (
            Inconclusive(f"{cause}, which may be why {what}. Run again when it is quiet")
            if cause
            else Violation(what, remedy=remedy)
        )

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
        pool, limits = self.pool, {"memory": "2Gi"} if task[0] == "load" else {}  # a CUDA context is large
        if count and not source:
            limits[pool.request] = str(count * pool.unit)
            if pool.accelerator.hami and self._is_scheduled_by_hami:
                limits |= pool.accelerator.hami.share_limits
        claims = [{"name": "accelerator"}] if source else []
        holder = inspect_container(self.probes, pool.accelerator, task=task, limits=limits, claims=claims, **fields)
        others = [inspect_container(self.probes, pool.accelerator, other) for other in beside]
        return self.probes.pod(
            name,
            [*others[:1], holder, *others[1:]],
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
        """A holder whose claim exists, and whose pod is yet to be created.

        `beside` names containers that ask for nothing. The first comes before the holder, the rest after it.
        `fields` are the holder container's `env` and `mounts`.
        """
        pool, claim = self.pool, None
        if pool.mode is AllocationMode.DRA and count:
            claim = self.workspace.create(self._claim(name, count, selector))
        source = {"resourceClaimName": name_of(claim)} if claim else None
        return AcceleratorPod(
            self._pod(name, count, source, task, beside, extra, **fields or {}), count, claim, bool(selector)
        )

    def start(self, name: str, count: int = 1, **options: Any) -> AcceleratorPod:
        planned = self.plan(name, count, **options)
        return replace(planned, pod=self.workspace.create(planned.pod))

    def fill(self, name: str = "holder") -> list[AcceleratorPod]:
        """Pods that together ask for every free device."""
        pods = min(self.pool.free, MAX_PODS_TO_FILL)
        return [self.start(f"{name}-{n}", len(range(n, self.pool.free, pods))) for n in range(pods)]

    def template(self, task: Task, extra: Json) -> Json:
        """A template for pods that each hold one device."""
        pool, source = self.pool, None
        if pool.mode is AllocationMode.DRA:
            claim = self._claim("each")
            labels = {RUN_LABEL: self.workspace.run_id}
            each = manifest(
                "claim-template", version=claim["apiVersion"], name="each", spec=claim["spec"], labels=labels
            )
            source = {"resourceClaimTemplateName": name_of(self.workspace.create(each))}
        return self.probes.template(self._pod("model", 1, source, task, (), extra))

    def require_working(self, holder: AcceleratorPod) -> DeviceAccess:
        """For a scenario that rests on a working holder, and judges something else."""
        try:
            access = self.device_access(holder)
        except Violation as error:
            raise Inconclusive(f"{NO_CONTROL}: {error}") from error
        if not access.openable:
            raise Inconclusive(f"{NO_CONTROL}: {access}")
        return access

    def device_access(self, holder: AcceleratorPod, container: str = "probe") -> DeviceAccess:
        """A holder that does not start is the platform's failure only if its device is the cause."""
        try:
            try:
                answer = self.probes.wait_for_result(holder.pod, container)
            except NotScheduled as error:
                self._require_room(holder, error)
                answer = self.probes.wait_for_result(holder.pod, container)  # the room may be only just free
        except NotScheduled as error:
            self._require_room(holder, error)
            raise self.failure_unless_contended(
                f"{self.pool} has a free device, but {error}",
                "Read the scheduler's log: it does not count the devices that the node offers.",
            ) from error
        except DidNotStart as error:
            if (refusal := self.pool.accelerator.refusal) and refusal.search(error.cluster_message):
                raise Inconclusive(
                    f"the device plugin is set up not to serve pods like the suite's: {error}"
                ) from error
            if DEVICE_FAILURE.search(error.cluster_message):
                raise Violation(f"a granted accelerator was not delivered: {error}", remedy=NOT_DELIVERED) from error
            raise
        who = f"pod {name_of(holder.pod)}" if container == "probe" else f"container {container}"
        access = DeviceAccess(who=f"{who} on {self.pool.node or 'the new node'}", **answer)
        self.workspace.observe(str(access))
        return access

    def _require_room(self, holder: AcceleratorPod, error: NotScheduled) -> None:
        if self._no_room not in error.cluster_message:
            raise error
        # With a selector, it is the one chosen device that has to be free.
        wanted = self.pool.free if holder.has_selector else holder.count
        if self.recount().free < min(wanted, self.pool.free):
            raise Inconclusive(f"other workloads took {self.pool}; run again when it is free ({error})") from error

    def allocated_name(self, holder: AcceleratorPod) -> str:
        """Return the driver's name for the first device in the holder's claim."""
        keys = dra.allocated_to(self.workspace.read(holder.claim)) if holder.claim else []
        return keys[0].rpartition("/")[2] if keys else ""

    def allocated(self, holder: AcceleratorPod) -> list[dra.Device]:
        """The devices that the scheduler wrote into the holder's claim."""
        keys = dra.allocated_to(self.workspace.read(holder.claim)) if holder.claim else []
        self.workspace.observe(f"allocated to {name_of(holder.pod)}: {', '.join(keys) or 'nothing'}")
        unpublished = f"the claim holds {keys}, which the driver does not publish"

        def listed() -> list[dra.Device]:
            devices = dra.published(self.workspace.cluster, self.pool.dra_version, self.pool.node)
            published = {device.key: device for device in devices}
            if keys and published.keys() >= set(keys):
                return [published[key] for key in keys]
            # A driver that restarts withdraws its slices, and publishes them again one by one.
            ours = [device for device in devices if any(key.startswith(f"{device.driver}/") for key in keys)]
            if keys and (not ours or any(device.is_partial for device in ours)):
                raise NotYet(unpublished, Inconclusive(f"{unpublished} just now. Run again when it has settled"))
            raise NotYet(unpublished, Violation(unpublished))

        return self.workspace.wait("the driver's slices", listed, self.workspace.timeouts.grace)

    def require_exact_access(self, holder: AcceleratorPod) -> set[str]:
        """Requires that the holder opens what it was granted and nothing else. Returns the identities."""
        access = self.device_access(holder)
        opened = access.identities()
        if holder.claim:
            devices, attribute = self.allocated(holder), self.pool.identity_attribute
            require(len(devices) == holder.count, f"a claim for {holder.count} was allocated {len(devices)}")
            is_named = attribute and all(attribute in device.attributes for device in devices)
            if not is_named and Form.ON_DEMAND_PARTITION not in self.pool.forms:  # which has no identity beforehand
                raise Inconclusive(
                    f"cannot tell which device {devices[0].key} is: set identityAttribute in the config to the "
                    f"attribute that holds what a container reads ({access.display(opened)})"
                )
            if attribute and is_named:
                granted = {str(device.attributes[attribute]) for device in devices}
                said = f"the claim was allocated {', '.join(sorted(granted))}, but {access}"
                is_same = opened == {identity.lower() for identity in granted}
                require(is_same, said, remedy=self._remedy(len(opened), len(granted)))
        count = holder.count * self.pool.unit
        fits = len(opened) <= count if self.pool.shared else len(opened) == count
        if self.pool.accelerator.whole_nodes and not holder.claim:  # nothing is left to leak; a chip may have two nodes
            fits = len(opened) >= count
        require(
            fits,
            f"a pod was granted {count} of {self.pool.request}, but {access}",
            remedy=self._remedy(len(opened), count),
        )
        return opened

    def _remedy(self, opened: int, granted: int) -> str:
        return self.pool.accelerator.remedies.unrequested if opened > granted else NOT_DELIVERED

    def wait_unschedulable(
        self, holder: AcceleratorPod, *, for_any_reason: bool = False, hold: float = 0
    ) -> str | None:
        """The scheduler's reason for having no device for this pod, or None if it placed the pod.

        With `hold`, the refusal must also stand for that many seconds.
        """
        has_stood = quiet_window(self.workspace.cluster, hold)

        def decided() -> str | None:
            is_last, pod = has_stood(), self.workspace.get_cached(holder.pod)
            if not pod or (is_last and unschedulable_message(pod) is not None):
                pod = self.workspace.read(holder.pod)
            if pod["spec"].get("nodeName"):
                return None
            message = unschedulable_message(pod)
            if message is None:
                raise NotYet("the scheduler has not looked at it")
            if self._no_room not in message and not (for_any_reason or self._is_scheduled_by_hami):
                raise NotYet(message, Inconclusive(f"pod {name_of(pod)} waits, but not for a device: {message}"))
            if not (is_last and has_stood()):
                raise NotYet(message)
            return message

        name = name_of(holder.pod)
        reason = self.workspace.wait(
            f"the scheduler's word on {name}", decided, self.workspace.timeouts.pod_start + hold
        )
        self.workspace.observe(f"{name} waits: {reason}" if reason else f"{name} was placed on a node")
        return reason

    def delete_pod(self, holder: AcceleratorPod) -> None:
        self.workspace.remove(holder.pod)

    def delete_pod_and_claim(self, holder: AcceleratorPod) -> None:
        """Returns once its devices are free."""
        self.delete_pod(holder)
        if holder.claim:
            self.workspace.remove(holder.claim)

    def release_to(self, leaving: AcceleratorPod, waiting: AcceleratorPod) -> None:
        """Ends one holder, and requires that the waiting one is then placed."""

        def placed() -> None:
            pod = self.workspace.get_cached(waiting.pod) or self.workspace.read(waiting.pod)
            if not pod["spec"].get("nodeName"):
                raise NotYet(unschedulable_message(pod) or "pending")

        before = self.recount().free
        seconds = self.workspace.timeouts.release + (SCHEDULER_RETRY_SECONDS if self._is_scheduled_by_hami else 0)
        self.delete_pod(leaving)
        try:
            self.workspace.wait("the released device to be allocated again", placed, seconds)
        except Timeout as error:
            kept = leaving.claim and dra.allocated_to(self.workspace.read(leaving.claim))
            if not kept and self.recount().free <= before:
                raise Inconclusive(f"another workload took the released device; run again ({error})") from error
            remedy = "Look for a finalizer or a reservation that outlives the pod, and at the driver's log."
            raise self.failure_unless_contended(
                f"a released device was not allocated again: {error}", remedy
            ) from error
