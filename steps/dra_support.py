"""The steps of dra_support.feature."""

from dataclasses import dataclass

from pytest_bdd import given, parsers, then, when

from aiconform.checks.accelerators import dra_api
from aiconform.errors import Inconclusive, ObservedViolation, Skip, require
from aiconform.framework.workspace import Workspace
from aiconform.inventory import dra_attributes, dra_drivers
from aiconform.inventory.pools import AllocationMode
from aiconform.kube import dra
from aiconform.kube.objects import Json, name_of
from aiconform.probes import claimed_identity
from aiconform.probes.accelerator_pods import AcceleratorPod, AcceleratorPods
from aiconform.probes.pods import Probes
from aiconform.runner import other_nodes
from aiconform.runner.leases import Accelerators
from aiconform.runner.needs import InMode
from aiconform.runner.shared_pods import SharedHolder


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
            "select one. In the config, set identityAttribute to a unique attribute that every such device has. "
            f"The first has {dra_attributes.shown(pods.pool.devices[0])}"
        )
    if claimed_identity.is_from_config(pods.pool) and (why := dra_attributes.not_unique(pods.pool.devices, attribute)):
        raise Inconclusive(f"a claim cannot select one device of {pods.pool}: {why}")
    return attribute


def _claim_device(pods: AcceleratorPods, name: str, device: dra.Device) -> Choice:
    """Start a pod whose claim selects exactly this device."""
    attribute = _identity_attribute(pods)
    selector = dra.selector(device.driver, attribute, device.attributes[attribute])
    return Choice(device, pods.start(name, selector=selector))


def _claim_by_unused_value(pods: AcceleratorPods, name: str, *, equal: bool) -> AcceleratorPod:
    """Start a pod whose selector compares with a value that no device has: `equal` matches none, otherwise all."""
    device = pods.pool.devices[0]
    attribute = _identity_attribute(pods)
    selector = dra.selector(device.driver, attribute, f"{device.attributes[attribute]}-x", equal=equal)
    return pods.start(name, selector=selector)


def _need(accelerators: Accelerators, count: int | None) -> InMode:
    """Return a need for DRA devices. Skip the scenario, with a finding, if the cluster has no driver for them."""
    workspace = accelerators.probes.workspace
    if dra_drivers.has_none(workspace.cluster, workspace.config, accelerators.inventory(AllocationMode.DRA)):
        workspace.journal.add_finding(dra_api.ONLY_THE_API)
        raise Skip("the cluster has no DRA driver for accelerators, so there is no device to claim")
    return InMode(AllocationMode.DRA, count)


@then("the cluster serves the DRA API, in its stable version from Kubernetes 1.34 on", target_fixture="version")
def api_is_served(workspace: Workspace) -> str:
    version = dra_api.required_version(workspace.cluster)
    workspace.observe(f"the API server serves {dra.GROUP}/{version}, with {', '.join(dra_api.KINDS)}")
    dra_api.list_published(workspace, version)
    return version


@then("a resource claim can be created and read back", target_fixture="stored_claim")
def api_stores_a_claim(workspace: Workspace, version: str) -> Json:
    return dra_api.store_claim(workspace, version)


@then("so can a template for such claims")
def api_stores_a_template(workspace: Workspace, version: str) -> None:
    dra_api.store_template(workspace, version)


@then("the API server accepts a pod that uses the claim")
def api_keeps_a_pods_claim(probes: Probes, stored_claim: Json) -> None:
    dra_api.require_pod_keeps_claim(probes, stored_claim)


@given(parsers.re(r"(?P<count>\d+) free DRA devices? on a node"), converters={"count": int}, target_fixture="pods")
def free_devices(accelerators: Accelerators, count: int) -> AcceleratorPods:
    return accelerators.acquire(_need(accelerators, count))


@given("a DRA device for one ordinary pod", target_fixture="pods")
def a_device_for_a_holder(accelerators: Accelerators) -> AcceleratorPods:
    return SharedHolder.acquire(accelerators, _need(accelerators, 1))


@given("all the free DRA devices of a node", target_fixture="pods")
def all_free_devices(accelerators: Accelerators) -> AcceleratorPods:
    return accelerators.acquire(_need(accelerators, None))


@when(parsers.re(r"a pod claims (?P<count>\d+) devices?"), converters={"count": int}, target_fixture="pod")
def claim(pods: AcceleratorPods, count: int) -> AcceleratorPod:
    return pods.start("with-claim", count)


@then("its container can open the devices allocated to the claim, and no others")
def opens_what_was_allocated(pods: AcceleratorPods, pod: AcceleratorPod) -> None:
    pods.require_exact_access(pod)


@then("the same is true of a claim on each other sampled node")
def opens_it_on_other_nodes(accelerators: Accelerators, pods: AcceleratorPods) -> None:
    pools = other_nodes.sampled(accelerators, pods.pool, lambda pool: pool.request == pods.pool.request)
    other_nodes.check_each_holder(
        accelerators, pools, lambda there, name: there.require_exact_access(there.start(name))
    )


@when("a pod claims the last of those devices, selecting it by an attribute", target_fixture="choice")
def claim_last(pods: AcceleratorPods) -> Choice:
    return _claim_device(pods, "last", pods.pool.devices[-1])


@when("that pod is deleted, and another selects the first of those devices", target_fixture="choice")
def claim_first(pods: AcceleratorPods, choice: Choice) -> Choice:
    if len(pods.pool.devices) == 1:
        pods.workspace.observe("the node has one free device, so the pod has already selected the first")
        return choice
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


@when(
    "a pod claims a device by an attribute value that is nearly, but not quite, a device's",
    target_fixture="pending_pod",
)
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


@then("it keeps that pod pending for a while")
def stays_pending(pods: AcceleratorPods, first: Choice, pending_pod: AcceleratorPod) -> None:
    # A driver may publish an allocated device again once it sees a Pending pod.
    if not pods.wait_unschedulable(pending_pod, hold=pods.workspace.timeouts.quiet):
        pods.probes.require_running(first.accelerator_pod.pod)
        cannot_allocate(pods, pending_pod)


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
