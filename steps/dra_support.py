"""The steps of dra_support.feature."""

import re
from dataclasses import dataclass

from pytest_bdd import given, parsers, then, when

from aiconform.errors import CapabilityAbsent, Inconclusive, ObservedViolation, Skip, require
from aiconform.framework.workspace import Workspace
from aiconform.inventory.pools import AllocationMode
from aiconform.kube import dra
from aiconform.kube.objects import name_of
from aiconform.probes.accelerator_pods import AcceleratorPod, AcceleratorPods
from aiconform.runner.leases import Accelerators
from aiconform.runner.needs import InMode


@dataclass(frozen=True)
class Choice:
    """A device, and the pod whose claim selects it."""

    device: dra.Device
    accelerator_pod: AcceleratorPod


def _identity_attribute(pods: AcceleratorPods) -> str:
    """Return the attribute that claims select by. It identifies a device, so each device has a different value."""
    attribute = pods.pool.identity_attribute
    if not attribute or any(attribute not in device.attributes for device in pods.pool.devices):
        raise Inconclusive(
            f"no attribute is known to identify each device of DeviceClass {pods.pool.request}, so a claim cannot "
            "select one. In the config, set identityAttribute to a unique attribute that every such device has"
        )
    return attribute


def _claim_device(pods: AcceleratorPods, name: str, device: dra.Device) -> Choice:
    """Start a pod whose claim selects exactly this device."""
    attribute = _identity_attribute(pods)
    selector = dra.selector(device.driver, attribute, device.attributes[attribute])
    return Choice(device, pods.start(name, selector=selector))


def _claim_by_unused_value(pods: AcceleratorPods, name: str, *, equal: bool) -> AcceleratorPod:
    """Start a pod whose selector compares with a value that no device has: `equal` matches none, otherwise all."""
    value = f"no-such-device-{pods.workspace.run_id}"
    selector = dra.selector(pods.pool.devices[0].driver, _identity_attribute(pods), value, equal=equal)
    return pods.start(name, selector=selector)


@then("the cluster serves the DRA API, in its stable version from Kubernetes 1.34 on", target_fixture="version")
def api_is_served(workspace: Workspace) -> str:
    version = dra.served_version(workspace.cluster)
    if not version:
        raise CapabilityAbsent(
            f"the DRA API is not available: the cluster serves none of {dra.GROUP} {', '.join(dra.VERSIONS)}"
        )
    release = workspace.cluster.get("/version")["gitVersion"]
    workspace.observe(f"Kubernetes {release} serves {dra.GROUP}/{version}")
    major_and_minor = tuple(map(int, re.findall(r"\d+", release)[:2]))
    if major_and_minor >= (1, 34):
        require(
            version == "v1",
            f"Kubernetes {release} serves only {dra.GROUP}/{version}, not v1, which is required from 1.34 on. "
            f"Enable {dra.GROUP}/v1 in the API server",
        )
    return version


@then("a resource claim can be created and read back")
def api_stores_a_claim(workspace: Workspace, version: str) -> None:
    device_class = f"{workspace.run_id}.aiconform.example"
    stored = workspace.read(workspace.create(dra.claim(version, "stored", device_class)))
    require(
        device_class in str(stored["spec"]),
        f"ResourceClaim {name_of(stored)} was created for DeviceClass {device_class}, "
        f"but was read back without it: {stored['spec']}",
    )
    workspace.observe(f"ResourceClaim {name_of(stored)} was created and read back")


@given(parsers.re(r"(?P<count>\d+) free DRA devices? on a node"), converters={"count": int}, target_fixture="pods")
def free_devices(accelerators: Accelerators, count: int) -> AcceleratorPods:
    return accelerators.acquire(InMode(AllocationMode.DRA, count))


@given("all the free DRA devices of a node", target_fixture="pods")
def all_free_devices(accelerators: Accelerators) -> AcceleratorPods:
    return accelerators.acquire(InMode(AllocationMode.DRA, None))


@when(parsers.re(r"a pod claims (?P<count>\d+) devices?"), converters={"count": int}, target_fixture="pod")
def claim(pods: AcceleratorPods, count: int) -> AcceleratorPod:
    return pods.start("with-claim", count)


@then("its container can open the devices allocated to the claim, and no others")
def opens_what_was_allocated(pods: AcceleratorPods, pod: AcceleratorPod) -> None:
    pods.require_exact_access(pod)


@when("a pod claims the last of those devices, selecting it by an attribute", target_fixture="choice")
def claim_last(pods: AcceleratorPods) -> Choice:
    return _claim_device(pods, "last", pods.pool.devices[-1])


@when("that pod is deleted, and another selects the first of those devices", target_fixture="choice")
def claim_first(pods: AcceleratorPods, choice: Choice) -> Choice:
    # With the same devices free both times, an allocator that ignores selectors cannot be right twice.
    pods.delete_pod(choice.accelerator_pod)
    return _claim_device(pods, "first", pods.pool.devices[0])


@then("its container can open the selected device, and no others")
@then("the second pod's container can open that device")
def opens_the_chosen_device(pods: AcceleratorPods, choice: Choice) -> None:
    pods.require_exact_access(choice.accelerator_pod)
    allocated = pods.allocated(choice.accelerator_pod)[0]
    require(
        allocated.key == choice.device.key,
        f"a ResourceClaim's selector matches only the device {choice.device.key}, "
        f"but the claim was allocated {allocated.key}",
    )


@when("a pod claims a device by an attribute value that no device has", target_fixture="pending_pod")
def claim_nothing(pods: AcceleratorPods) -> AcceleratorPod:
    return _claim_by_unused_value(pods, "unmatched", equal=True)


@then("the scheduler reports that it cannot allocate the claim")
@then("the first pod is still pending")
def cannot_allocate(pods: AcceleratorPods, pending_pod: AcceleratorPod) -> None:
    if not pods.wait_unschedulable(pending_pod):
        allocated = pods.allocated(pending_pod)[0]
        raise ObservedViolation(
            f"pod {name_of(pending_pod.pod)} should stay Pending: "
            f"no free device matches the claim's selector, but it was allocated {allocated.key}"
        )


@then("a second pod, which accepts any other value, gets a device")
def control_gets_a_device(pods: AcceleratorPods) -> None:
    pods.require_exact_access(_claim_by_unused_value(pods, "matched", equal=False))


@given("a pod that is using the first of those devices", target_fixture="first")
def holds_first(pods: AcceleratorPods) -> Choice:
    if pods.pool.shared:
        raise Skip("the devices are declared as shared, so a second claim need not wait for the first to be released")
    first = _claim_device(pods, "first", pods.pool.devices[0])
    opens_the_chosen_device(pods, first)
    return first


@when("a second pod claims the same device", target_fixture="pending_pod")
def claim_the_same(pods: AcceleratorPods, first: Choice) -> AcceleratorPod:
    return _claim_device(pods, "second", first.device).accelerator_pod


@when("the pod that is using the device is deleted", target_fixture="choice")
def first_ends(pods: AcceleratorPods, first: Choice, pending_pod: AcceleratorPod) -> Choice:
    pods.release_to(first.accelerator_pod, pending_pod)
    return Choice(first.device, pending_pod)
