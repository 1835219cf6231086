"""Finds free network devices, and starts pods that get one as a second network interface."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from aiconform.checks.networking import class_members
from aiconform.errors import CapabilityAbsent, Inconclusive, Violation, require
from aiconform.framework.workspace import Workspace
from aiconform.inventory import device_taints, nodes
from aiconform.inventory.profiles import profiles
from aiconform.kube import discovery, dra
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, flow_yaml, name_of
from aiconform.probes.accelerator_pods import DEVICE_FAILURE
from aiconform.probes.pods import DidNotStart, NotScheduled, Probes

DRIVERS = ("dra.net", "sriovnetwork.k8snetworkplumbingwg.io")
MAX_CLASSES = 3  # each DeviceClass that has no device for us costs a wait
MULTUS = ("k8s.cni.cncf.io", "NetworkAttachmentDefinition")


@dataclass(frozen=True)
class Offer:
    """The network devices that a DRA driver advertises, and what a pod needs in order to claim one."""

    version: str  # of the DRA API
    device_class: str
    devices: list[dra.Device]  # the free ones, on nodes that a probe can use
    taints: list[str]  # the keys of the node taints to tolerate
    is_whole_driver: bool = True  # whether the class is known to have all of `devices`
    other_classes: list[str] = field(default_factory=list)  # to try if the class has too few of them
    wanted: Json = field(default_factory=dict)  # the attributes by which `devices` were chosen


def _device_classes(workspace: Workspace, version: str, driver: str) -> list[Json]:
    """Return the DeviceClass that the config names, or else those that mention the driver, the broadest first."""
    classes = list(dra.each(workspace.cluster, version, "deviceclasses"))
    configured = workspace.config.networking.device_class
    if configured:
        matching = [entry for entry in classes if name_of(entry) == configured]
    else:
        matching = [entry for entry in classes if driver in json.dumps(entry["spec"])]
    if not matching:
        wanted = configured or f"for the network driver {driver}"
        raise Inconclusive(f"there is no DeviceClass {wanted}. Create one, or set networking.deviceClass")
    # The shortest spec probably has the fewest selectors, and so the most of the driver's devices.
    return sorted(matching, key=lambda entry: len(json.dumps(entry["spec"])))


def _is_whole_driver(device_class: Json, driver: str) -> bool:
    """Return whether a DeviceClass selects by nothing but the driver's name."""
    by_driver = re.compile(rf"""\s*device\.driver\s*==\s*(["']){re.escape(driver)}\1\s*""")
    return all(map(by_driver.fullmatch, dra.class_selectors(device_class)))


def _published_devices(cluster: Cluster, version: str, drivers: Sequence[str]) -> list[dra.Device]:
    """Return the devices of the first of `drivers` that publishes any."""
    for driver in drivers:
        slices = dra.each(cluster, version, "resourceslices", fieldSelector=f"spec.driver={driver}")
        if devices := list(dra.devices_in(slices)):
            return devices
    return []


def offer(workspace: Workspace) -> Offer | None:
    """Return the free network devices, or None if `networking.pod` says how to get an interface without DRA."""
    cluster = workspace.cluster
    config = workspace.config
    settings = config.networking
    if settings.pod:
        return None
    version = dra.served_version(cluster) or ""
    drivers = [settings.driver] if settings.driver else DRIVERS
    devices = _published_devices(cluster, version, drivers) if version else []
    if not devices:
        if settings.driver or settings.device_class:
            raise Inconclusive(
                f"no ResourceSlice lists a network device of the DRA driver {' or '.join(drivers)}. "
                "Check networking.driver, and that the driver is running"
            )
        multus = discovery.served(cluster, *MULTUS)
        if multus and cluster.list(f"/apis/{multus}/network-attachment-definitions"):
            raise Inconclusive(
                "the cluster has Multus NetworkAttachmentDefinitions, but aiconform does not know which one to use. "
                "Set networking.pod to a pod patch with the annotation that attaches a pod to one"
            )
        raise CapabilityAbsent(
            f"no known DRA driver ({', '.join(DRIVERS)}) publishes network devices. "
            "If another driver does, set networking.driver"
        )
    taints = [key for accelerator in profiles(config) for key in accelerator.taints]
    usable_nodes = set(nodes.usable(cluster, taints, config))
    allocated = dra.allocated_devices(cluster, version)
    taint_rules = device_taints.selectors(cluster) or []
    wanted: Json = dict(settings.match)
    # dra.net also publishes interfaces that the node itself is using, so only its RDMA devices are taken by default.
    if devices[0].driver == DRIVERS[0] and not settings.match:
        wanted = {"rdma": True}
        if not any(device.attributes.get("rdma") for device in devices):
            raise Inconclusive(
                f"no network device of the DRA driver {DRIVERS[0]} has RDMA, and the nodes may be using the others. "
                "Set networking.match to the attributes of the devices that pods may take"
            )
    free = [
        device
        for device in devices
        if device.node in usable_nodes
        and device.key not in allocated
        and not (device.tainted or device_taints.is_tainted(device, taint_rules))
        and wanted.items() <= device.attributes.items()
    ]
    if len(free) < 2:
        raise Inconclusive(
            f"the test needs two free network devices on nodes that aiconform can use, and found {len(free)}. "
            "Free some, or check networking.match"
        )
    driver = free[0].driver
    broadest, *others = _device_classes(workspace, version, driver)
    is_whole_driver = _is_whole_driver(broadest, driver)
    return Offer(version, name_of(broadest), free, taints, is_whole_driver, list(map(name_of, others)), wanted)


@dataclass(frozen=True)
class Attached:
    """What a pod reported after it was given a network device."""

    answer: Json  # the probe's whole result
    added: Json  # the interfaces that a pod without the device lacks
    keys: list[str]  # the keys of the devices allocated to its ResourceClaim


def _mac(device: dra.Device) -> str:
    return str(device.attributes.get("mac", "")).lower()


class Network:
    """Starts pods that have a second network interface, through DRA or through the config's pod patch."""

    offer: Offer | None
    free: list[dra.Device]  # in any DeviceClass

    def __init__(self, probes: Probes) -> None:
        self.probes = probes
        self.workspace = probes.workspace
        self.settings = probes.workspace.config.networking

    def start(self) -> Self:
        """Find the free network devices."""
        self.offer = offer(self.workspace)
        self.free = self.offer.devices if self.offer else []
        self.workspace.journal.scenario.simulated |= self.settings.simulated
        return self

    def _keep_to_class(self, found: Offer, *, on_one_node: bool) -> Offer:
        """Narrow the offer to two devices that the scheduler allocates from its class, unless the class has all."""
        if found.is_whole_driver:
            return found
        refusals = []
        for device_class in [found.device_class, *found.other_classes][:MAX_CLASSES]:
            search = class_members.Search(self.probes, found.version, device_class, found.devices, found.taints)
            try:
                members = search.two(found.wanted, on_one_node=on_one_node)
            except NotScheduled as error:
                refusals.append(f"DeviceClass {device_class}: {error.cluster_message}")
            else:
                self.offer = replace(found, device_class=device_class, devices=members, is_whole_driver=True)
                return self.offer
        raise Inconclusive(
            f"{len(found.devices)} network devices are free, but the scheduler did not allocate two of them from a "
            f"DeviceClass, whose selectors may leave them out ({'; '.join(refusals)}). "
            "Set networking.deviceClass and networking.match so that both select the same two free devices"
        )

    def one(self) -> dra.Device | None:
        """Return a device to request, or None without DRA. It is one that the scheduler would not choose unasked."""
        return self._keep_to_class(self.offer, on_one_node=True).devices[-1] if self.offer else None

    def pair(self) -> tuple[dra.Device | None, dra.Device | None]:
        """Return two devices to connect, or two Nones without DRA.

        Prefer devices on different nodes, and then the most similar, since others may be on different networks.
        """
        if not self.offer:
            return None, None
        first, *others = self._keep_to_class(self.offer, on_one_node=False).devices

        def preference(device: dra.Device) -> tuple[bool, int]:
            return device.node != first.node, len(device.attributes.items() & first.attributes.items())

        return first, max(others, key=preference)

    def _create_pod(
        self, name: str, args: Json, device: dra.Device | None, claim: Json | None, pod_patch: Json | None
    ) -> Json:
        """Create a pod that reports its interfaces. With `device`, it runs on that device's node."""
        container = self.probes.container("probe", "link", args, claims=[{"name": "nic"}] if claim else [])
        claims = [{"name": "nic", "resourceClaimName": name_of(claim)}] if claim else []
        pod = self.probes.pod(name, [container], claims=claims, extra=pod_patch)
        if device and self.offer:
            class_members.place(self.probes, pod, [str(device.node)], self.offer.taints)
        return self.workspace.create(pod)

    def require_only(self, device: dra.Device, attached: Attached) -> None:
        """Require that a pod which requested `device` got one device like it, and no other free device."""
        matching = [other.key for other in self.free if device.attributes.items() <= other.attributes.items()]
        require(
            len(attached.keys) == 1 and attached.keys[0] in matching,
            f"the ResourceClaim's selector matches network device {device.key}, but it was allocated "
            f"{flow_yaml(attached.keys)}",
        )
        macs = [entry["mac"].lower() for entry in attached.added.values()]
        if not _mac(device):
            return
        require(
            _mac(device) in macs,
            f"network device {device.key} has the MAC address {_mac(device)} in its ResourceSlice, "
            f"but the pod that requested it got an interface with {', '.join(macs)}",
        )
        neighbours = [other for other in self.free if other.node == device.node and _mac(other) != _mac(device)]
        extra = [other.key for other in neighbours if _mac(other) and _mac(other) in macs]
        require(
            not extra,
            f"a pod requested only network device {device.key}, but also got the interfaces of {', '.join(extra)}",
        )

    def attach(self, name: str, device: dra.Device | None, args: Json) -> Attached:
        """Start a pod that requests the device by its attributes, and require that it gets an extra interface.

        A control pod runs first, to show which interfaces a pod has without the device.
        """
        control_pod = self._create_pod(f"{name}-control", {}, device, claim=None, pod_patch=None)
        defaults = list(self.probes.wait_for_result(control_pod)["interfaces"])
        claim = None
        if device and self.offer:
            selector = dra.all_of(device.driver, device.attributes)
            claim = self.workspace.create(dra.claim(self.offer.version, name, self.offer.device_class, 1, selector))
        pod = self._create_pod(name, args | {"usual": defaults}, device, claim, self.settings.pod)
        try:
            result = self.probes.wait_for_result(pod, extra_seconds=args.get("seconds", 0))
        except DidNotStart as error:
            if DEVICE_FAILURE.search(error.cluster_message):
                raise Violation(f"an allocated network device could not be attached to its pod: {error}") from error
            raise
        added = {key: entry for key, entry in result["interfaces"].items() if key not in defaults}
        self.workspace.observe(
            f"besides the default interfaces ({', '.join(defaults)}), pod {name_of(pod)} has "
            f"{flow_yaml(added or 'none')}"
        )
        if not added and device and device.attributes.get("rdma") and "ifName" not in device.attributes:
            raise Inconclusive(
                f"network device {device.key} is RDMA-only, so it gives a pod no network interface to test. "
                "Select other devices with networking.match"
            )
        require(
            added,
            f"pod {name_of(pod)} requested a network device and should have a second interface, "
            f"but has only the default interfaces: {', '.join(defaults)}",
        )
        return Attached(result, added, dra.allocated_to(self.workspace.read(claim)) if claim else [])
