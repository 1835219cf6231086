from pytest_bdd import given, then, when

from aiconform.checks.networking.secondary_interfaces import Attached, Network
from aiconform.errors import Inconclusive, SkipWithFinding, Violation, require
from aiconform.kube import dra
from aiconform.kube.objects import Json
from aiconform.probes.pods import Probes
from aiconform.runner.leases import Accelerators

LINK = {"port": 7700, "bytes": 2**18}


@given("free network devices", target_fixture="network")
def free_network_devices(accelerators: Accelerators, probes: Probes) -> Network:
    accelerators.lock("the network devices")
    return Network(probes).start()


@when("a pod asks for one of them by its attributes", target_fixture="wanted")
def ask_by_attributes(network: Network) -> tuple[dra.Device, Attached]:
    if not network.offer:
        raise SkipWithFinding("without DRA, the network devices have no attributes to find them by")
    device = network.offer.devices[-1]
    network.workspace.observe(f"{len(network.offer.devices)} are free, such as {device.key}: {device.attributes}")
    require(device.attributes, f"{device.key} is published with no attribute")
    return device, network.attach("chooser", device, {})


@then("it gets that very device, as a second interface")
def gets_that_device(network: Network, wanted: tuple[dra.Device, Attached]) -> None:
    device, attached = wanted
    twins = (
        [other.key for other in network.offer.devices if other.attributes == device.attributes] if network.offer else []
    )
    require(set(attached.keys) & set(twins), f"the selector matches {device.key}, but the claim got {attached.keys}")
    macs = [entry["mac"] for entry in attached.added.values()]
    if mac := str(device.attributes.get("mac", "")).lower():
        require(mac in macs, f"{device.key} is published with the address {mac}, but the pod got {', '.join(macs)}")


@when("two pods each get a second interface, and one sends data to the other's", target_fixture="exchange")
def send_data(network: Network) -> Json:
    workspace, (one, other) = network.workspace, network.pair()
    listener = network.attach("listener", one, LINK)
    if not (peers := [address for entry in listener.added.values() for address in entry["addresses"]]):
        raise Inconclusive(
            "the second interface has no IP address. Name a class that gives one in networking.deviceClass"
        )
    args = LINK | {"peers": peers, "nonce": workspace.nonce, "seconds": workspace.timeouts.grace}
    return network.attach("caller", other, args).answer


@then("the data comes back, and passes over the second interface both ways")
def comes_back(network: Network, exchange: Json) -> None:
    if problem := exchange.get("problem"):
        said = f"two pods cannot reach each other over their second interfaces: {problem}"
        if not (network.settings.match or network.settings.pod):
            raise Inconclusive(f"{said}. The suite chose the devices: pick those of one network with networking.match")
        raise Violation(said)
    said = f"{LINK['bytes']} bytes to {exchange['peer']} and back; {exchange['over']} counted {exchange['counted']}"
    network.workspace.observe(said)
    require(min(exchange["counted"]) >= LINK["bytes"], f"the data took another way: {said}")
