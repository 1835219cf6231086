"""Network devices for pods, and pods that have one as a second interface."""

import json
from dataclasses import dataclass
from typing import Self

from aiconform.errors import CapabilityAbsent, Inconclusive, Violation, require
from aiconform.framework.workspace import Workspace
from aiconform.inventory import nodes
from aiconform.inventory.profiles import profiles
from aiconform.kube import discovery, dra
from aiconform.kube.objects import Json, name_of
from aiconform.probes import scheduling
from aiconform.probes.accelerator_pods import DEVICE_FAILURE
from aiconform.probes.pods import DidNotStart, Probes
from aiconform.suite import manifest

DRIVERS = ("dra.net", "sriovnetwork.k8snetworkplumbingwg.io")
MULTUS = ("k8s.cni.cncf.io", "NetworkAttachmentDefinition")


@dataclass(frozen=True)
class Offer:
    version: str
    device_class: str
    devices: list[dra.Device]  # the free ones, on nodes that a probe can use
    taints: list[str]


def _device_class(workspace: Workspace, version: str, driver: str) -> str:
    classes = {name_of(c): json.dumps(c["spec"]) for c in dra.each(workspace.cluster, version, "deviceclasses")}
    named = workspace.config.networking.device_class
    # The shortest has the fewest conditions, and so holds the most of the driver's devices.
    fitting = sorted(
        (n for n in classes if (n == named if named else driver in classes[n])), key=lambda n: len(classes[n])
    )
    if not fitting:
        raise Inconclusive(
            f"there is no DeviceClass {named or f'for {driver}'}. Create one, or set networking.deviceClass"
        )
    return fitting[0]


def offer(workspace: Workspace) -> Offer | None:
    """None where the config says how a pod asks for an interface without DRA."""
    cluster, config, settings = workspace.cluster, workspace.config, workspace.config.networking
    if settings.pod:
        return None
    version = dra.served_version(cluster) or ""
    drivers = [settings.driver] if settings.driver else DRIVERS
    selectors = (f"spec.driver={driver}" for driver in drivers if version)
    found = (list(dra.devices_in(dra.each(cluster, version, "resourceslices", fieldSelector=s))) for s in selectors)
    if not (devices := next(filter(None, found), None)):
        if settings.driver or settings.device_class:
            raise Inconclusive(f"no device of {' or '.join(drivers)} is published. Check networking.driver")
        if (multus := discovery.served(cluster, *MULTUS)) and cluster.list(
            f"/apis/{multus}/network-attachment-definitions"
        ):
            raise Inconclusive("Multus has networks. Give the annotation that attaches a pod under networking.pod")
        raise CapabilityAbsent("no known DRA driver publishes network devices. If another does, set networking.driver")
    taints = [key for accelerator in profiles(config) for key in accelerator.taints]
    usable, held = set(nodes.usable(cluster, taints, config)), dra.allocated_devices(cluster, version)
    free = [d for d in devices if d.node in usable and d.key not in held and not d.tainted]
    free = [device for device in free if settings.match.items() <= device.attributes.items()]
    if devices[0].driver == DRIVERS[0] and not settings.match:  # it also publishes interfaces that the node is using
        free = [device for device in free if device.attributes.get("rdma")]
        if not any(device.attributes.get("rdma") for device in devices):
            raise Inconclusive("no network device has RDMA. Name those that pods may take with networking.match")
    if len(free) < 2:
        raise Inconclusive(f"{len(free)} network device(s) are free on nodes that the suite can use, and it needs two")
    return Offer(version, _device_class(workspace, version, free[0].driver), free, taints)


@dataclass(frozen=True)
class Attached:
    answer: Json
    added: Json  # the interfaces that a pod without the device lacks
    keys: list[str]  # of the devices allocated to it


class Network:
    offer: Offer | None

    def __init__(self, probes: Probes) -> None:
        self.probes, self.workspace, self.settings = probes, probes.workspace, probes.workspace.config.networking

    def start(self) -> Self:
        """Find the free network devices."""
        self.offer = offer(self.workspace)
        self.workspace.journal.scenario.simulated = self.settings.simulated
        return self

    def pair(self) -> tuple[dra.Device | None, dra.Device | None]:
        """On two nodes if it can be, and as alike as they come, since unlike ones may be on different networks."""
        if not self.offer:
            return None, None
        first, *others = self.offer.devices
        return first, max(
            others, key=lambda d: (d.node != first.node, len(d.attributes.items() & first.attributes.items()))
        )

    def _pod(self, name: str, args: Json, device: dra.Device | None, claim: Json | None, extra: Json | None) -> Json:
        container = self.probes.container("probe", "link", args, claims=[{"name": "nic"}] * bool(claim))
        claims = [{"name": "nic", "resourceClaimName": name_of(claim)}] if claim else []
        pod = self.probes.pod(name, [container], claims=claims, extra=extra)
        if device and self.offer:
            pod["spec"]["affinity"] = manifest("pin-to-node", node=device.node)
            pod["spec"]["tolerations"] = scheduling.tolerations(self.workspace.config, self.offer.taints)
        return self.workspace.create(pod)

    def attach(self, name: str, device: dra.Device | None, args: Json) -> Attached:
        """Starts a pod that asks for the device by its attributes, after one that shows what pods have anyway."""
        usual, claim = (
            list(self.probes.wait_for_result(self._pod(f"{name}-control", {}, device, None, None))["interfaces"]),
            None,
        )
        if device and self.offer:
            selector = dra.all_of(device.driver, device.attributes)
            claim = self.workspace.create(dra.claim(self.offer.version, name, self.offer.device_class, 1, selector))
        pod = self._pod(name, args | {"usual": usual}, device, claim, self.settings.pod)
        try:
            answer = self.probes.wait_for_result(pod, extra_seconds=args.get("seconds", 0))
        except DidNotStart as error:
            if DEVICE_FAILURE.search(error.cluster_message):
                raise Violation(f"a granted network device was not delivered: {error}") from error
            raise
        added = {key: entry for key, entry in answer["interfaces"].items() if key not in usual}
        self.workspace.observe(f"pod {name_of(pod)} has {added or 'nothing'} besides {', '.join(usual)}")
        if not added and device and device.attributes.get("rdma") and "ifName" not in device.attributes:
            raise Inconclusive(f"{device.key} is for RDMA alone, and gives no interface. Choose with networking.match")
        require(added, f"a pod that was granted a network device has only the usual interfaces: {', '.join(usual)}")
        return Attached(answer, added, dra.allocated_to(self.workspace.read(claim)) if claim else [])
