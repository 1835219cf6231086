import re
from dataclasses import dataclass

from pytest_bdd import given, parsers, then, when

from aiconform.errors import Absent, Inconclusive, NotNeeded, Seen, require
from aiconform.framework.workspace import Workspace
from aiconform.inventory.pools import Mode
from aiconform.kube import dra
from aiconform.kube.objects import name_of
from aiconform.probes.accelerator_pods import Holder, Holders
from aiconform.runner.leases import Accelerators
from aiconform.runner.needs import InMode


@dataclass(frozen=True)
class Choice:
    device: dra.Device
    holder: Holder


def _attribute(holders: Holders) -> str:
    """The attribute to select by. It tells the devices apart, since it is what identifies them."""
    attribute = holders.pool.identity_attribute
    if not attribute or any(attribute not in device.attributes for device in holders.pool.devices):
        raise Inconclusive(f"set identityAttribute in the config to an attribute that every {holders.pool.request} has")
    return attribute


def _choose(holders: Holders, name: str, device: dra.Device) -> Choice:
    attribute = _attribute(holders)
    return Choice(
        device, holders.start(name, selector=dra.selector(device.driver, attribute, device.attributes[attribute]))
    )


def _by_missing_value(holders: Holders, name: str, *, equal: bool) -> Holder:
    value = f"no-such-device-{holders.workspace.run_id}"
    return holders.start(
        name, selector=dra.selector(holders.pool.devices[0].driver, _attribute(holders), value, equal=equal)
    )


@then("the cluster serves the DRA API, in its stable version from Kubernetes 1.34 on", target_fixture="version")
def api_is_served(workspace: Workspace) -> str:
    if not (version := dra.served_version(workspace.cluster)):
        raise Absent(f"the cluster serves none of {dra.GROUP} {', '.join(dra.VERSIONS)}")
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
def free_devices(accelerators: Accelerators, count: int) -> Holders:
    return accelerators.acquire(InMode(Mode.DRA, count))


@given("all the free DRA devices of a node", target_fixture="holders")
def all_free_devices(accelerators: Accelerators) -> Holders:
    return accelerators.acquire(InMode(Mode.DRA, None))


@when(parsers.re(r"a pod claims (?P<count>\d+) devices?"), converters={"count": int}, target_fixture="holder")
def claim(holders: Holders, count: int) -> Holder:
    return holders.start("holder", count)


@then("its container opens what was allocated to the claim, and nothing else")
def opens_what_was_allocated(holders: Holders, holder: Holder) -> None:
    holders.verify(holder)


@when("a pod claims the last of them by an attribute", target_fixture="choice")
def claim_last(holders: Holders) -> Choice:
    return _choose(holders, "last", holders.pool.devices[-1])


@when("that pod ends, and another claims the first of them by an attribute", target_fixture="choice")
def claim_first(holders: Holders, choice: Choice) -> Choice:
    # With the same devices free both times, an allocator that ignores selectors cannot be right twice.
    holders.end(choice.holder)
    return _choose(holders, "first", holders.pool.devices[0])


@then("its container opens the chosen device")
@then("the second pod's container opens that device")
def opens_the_chosen_device(holders: Holders, choice: Choice) -> None:
    holders.verify(choice.holder)
    got = holders.allocated(choice.holder)[0]
    require(got.key == choice.device.key, f"the selector matches only {choice.device.key}, but the claim got {got.key}")


@when("a pod claims a device with an attribute value that none has", target_fixture="waiter")
def claim_nothing(holders: Holders) -> Holder:
    return _by_missing_value(holders, "unmatched", equal=True)


@then("the scheduler says that it cannot allocate the claim")
@then("the first pod still waits")
def cannot_allocate(holders: Holders, waiter: Holder) -> None:
    if not holders.refusal(waiter):
        got = holders.allocated(waiter)[0]
        raise Seen(f"no free device matches the claim's selector, but it was allocated {got.key}")


@then("a pod that claims any other value gets its device")
def control_gets_a_device(holders: Holders) -> None:
    holders.verify(_by_missing_value(holders, "matched", equal=False))


@given("a pod that holds the first of them", target_fixture="first")
def holds_first(holders: Holders) -> Choice:
    if holders.pool.shared:
        raise NotNeeded("the devices are declared as shared, so a second claim does not wait for a release")
    first = _choose(holders, "first", holders.pool.devices[0])
    opens_the_chosen_device(holders, first)
    return first


@when("a second pod claims the same device", target_fixture="waiter")
def claim_the_same(holders: Holders, first: Choice) -> Holder:
    return _choose(holders, "second", first.device).holder


@when("the first pod ends", target_fixture="choice")
def first_ends(holders: Holders, first: Choice, waiter: Holder) -> Choice:
    holders.hand_over(first.holder, waiter)
    return Choice(first.device, waiter)
