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
    device: dra.Device
    holder: AcceleratorPod


def _attribute(holders: AcceleratorPods) -> str:
    """The attribute to select by. It tells the devices apart, since it is what identifies them."""
    attribute = holders.pool.identity_attribute
    if not attribute or any(attribute not in device.attributes for device in holders.pool.devices):
        raise Inconclusive(f"set identityAttribute in the config to an attribute that every {holders.pool.request} has")
    return attribute


def _choose(holders: AcceleratorPods, name: str, device: dra.Device) -> Choice:
    attribute = _attribute(holders)
    return Choice(
        device, holders.start(name, selector=dra.selector(device.driver, attribute, device.attributes[attribute]))
    )


def _by_missing_value(holders: AcceleratorPods, name: str, *, equal: bool) -> AcceleratorPod:
    value = f"no-such-device-{holders.workspace.run_id}"
    return holders.start(
        name, selector=dra.selector(holders.pool.devices[0].driver, _attribute(holders), value, equal=equal)
    )


@then("the cluster serves the DRA API, in its stable version from Kubernetes 1.34 on", target_fixture="version")
def api_is_served(workspace: Workspace) -> str:
    if not (version := dra.served_version(workspace.cluster)):
        raise CapabilityAbsent(f"the cluster serves none of {dra.GROUP} {', '.join(dra.VERSIONS)}")
    release = workspace.cluster.get("/version")["gitVersion"]
    workspace.observe(f"Kubernetes {release} serves {dra.GROUP}/{version}")
    has_stable = tuple(map(int, re.findall(r"\d+", release)[:2])) >= (1, 34)
    require(version == "v1" or not has_stable, f"Kubernetes {release} serves only {dra.GROUP}/{version}, not v1")
    return version


@then("the API stores a claim")
def api_stores_a_claim(workspace: Workspace, version: str) -> None:
    device_class = f"{workspace.run_id}.aiconform.example"
    stored = workspace.read(workspace.create(dra.claim(version, "stored", device_class)))
    require(device_class in str(stored["spec"]), f"the claim read back differs from the one sent: {stored['spec']}")
    workspace.observe(f"claim {name_of(stored)} was read back")


@given(parsers.re(r"(?P<count>\d+) free DRA devices? on a node"), converters={"count": int}, target_fixture="holders")
def free_devices(accelerators: Accelerators, count: int) -> AcceleratorPods:
    return accelerators.acquire(InMode(AllocationMode.DRA, count))


@given("all the free DRA devices of a node", target_fixture="holders")
def all_free_devices(accelerators: Accelerators) -> AcceleratorPods:
    return accelerators.acquire(InMode(AllocationMode.DRA, None))


@when(parsers.re(r"a pod claims (?P<count>\d+) devices?"), converters={"count": int}, target_fixture="holder")
def claim(holders: AcceleratorPods, count: int) -> AcceleratorPod:
    return holders.start("holder", count)


@then("its container opens what was allocated to the claim, and nothing else")
def opens_what_was_allocated(holders: AcceleratorPods, holder: AcceleratorPod) -> None:
    holders.require_exact_access(holder)


@when("a pod claims the last of them by an attribute", target_fixture="choice")
def claim_last(holders: AcceleratorPods) -> Choice:
    return _choose(holders, "last", holders.pool.devices[-1])


@when("that pod ends, and another claims the first of them by an attribute", target_fixture="choice")
def claim_first(holders: AcceleratorPods, choice: Choice) -> Choice:
    # With the same devices free both times, an allocator that ignores selectors cannot be right twice.
    holders.delete_pod(choice.holder)
    return _choose(holders, "first", holders.pool.devices[0])


@then("its container opens the chosen device")
@then("the second pod's container opens that device")
def opens_the_chosen_device(holders: AcceleratorPods, choice: Choice) -> None:
    holders.require_exact_access(choice.holder)
    got = holders.allocated(choice.holder)[0]
    require(got.key == choice.device.key, f"the selector matches only {choice.device.key}, but the claim got {got.key}")


@when("a pod claims a device with an attribute value that none has", target_fixture="waiter")
def claim_nothing(holders: AcceleratorPods) -> AcceleratorPod:
    return _by_missing_value(holders, "unmatched", equal=True)


@then("the scheduler says that it cannot allocate the claim")
@then("the first pod still waits")
def cannot_allocate(holders: AcceleratorPods, waiter: AcceleratorPod) -> None:
    if not holders.wait_unschedulable(waiter):
        got = holders.allocated(waiter)[0]
        raise ObservedViolation(f"no free device matches the claim's selector, but it was allocated {got.key}")


@then("a pod that claims any other value gets its device")
def control_gets_a_device(holders: AcceleratorPods) -> None:
    holders.require_exact_access(_by_missing_value(holders, "matched", equal=False))


@given("a pod that holds the first of them", target_fixture="first")
def holds_first(holders: AcceleratorPods) -> Choice:
    if holders.pool.shared:
        raise Skip("the devices are declared as shared, so a second claim does not wait for a release")
    first = _choose(holders, "first", holders.pool.devices[0])
    opens_the_chosen_device(holders, first)
    return first


@when("a second pod claims the same device", target_fixture="waiter")
def claim_the_same(holders: AcceleratorPods, first: Choice) -> AcceleratorPod:
    return _choose(holders, "second", first.device).holder


@when("the first pod ends", target_fixture="choice")
def first_ends(holders: AcceleratorPods, first: Choice, waiter: AcceleratorPod) -> Choice:
    holders.release_to(first.holder, waiter)
    return Choice(first.device, waiter)
