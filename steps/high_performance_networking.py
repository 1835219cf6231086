"""Steps of features/high_performance_networking.feature."""

from pytest_bdd import given, then, when

from aiconform.checks.networking.secondary_interfaces import Attached, Network
from aiconform.errors import Inconclusive, SkipWithFinding, Violation, require
from aiconform.kube import dra
from aiconform.kube.objects import Json, flow_yaml
from aiconform.probes.pods import Probes
from aiconform.runner.leases import Accelerators

LINK = {"port": 7700, "bytes": 2**18}


@given("at least two free network devices", target_fixture="network")
def free_network_devices(accelerators: Accelerators, probes: Probes) -> Network:
    accelerators.lock("the network devices")
    return Network(probes).start()


@when("a pod requests one of the devices by its attributes", target_fixture="wanted")
def ask_by_attributes(network: Network) -> tuple[dra.Device, Attached]:
    device = network.one()
    if not device:
        raise SkipWithFinding(
            "selecting a network device by its attributes was not tested: only DRA publishes attributes, "
            "and the config attaches interfaces with networking.pod instead"
        )
    network.workspace.observe(
        f"network device {device.key} is free, and has the attributes {flow_yaml(device.attributes)}"
    )
    require(device.attributes, f"network device {device.key} has no attributes in its ResourceSlice to select it by")
    return device, network.attach("chooser", device, {})


@then("the pod gets the requested device as a second network interface")
def gets_that_device(network: Network, wanted: tuple[dra.Device, Attached]) -> None:
    network.require_only(*wanted)


@when(
    "two pods each get a second network interface, and one sends data to the other's second interface",
    target_fixture="exchange",
)
def send_data(network: Network) -> Json:
    workspace = network.workspace
    listener_device, caller_device = network.pair()
    listener = network.attach("listener", listener_device, LINK)
    peers = [address for entry in listener.added.values() for address in entry["addresses"]]
    if not peers:
        raise Inconclusive(
            "the pod's second network interface has no IP address, so no traffic can be sent to it. "
            "Set networking.deviceClass to a DeviceClass that assigns one"
        )
    args = LINK | {"peers": peers, "nonce": workspace.nonce, "seconds": workspace.timeouts.grace}
    caller = network.attach("caller", caller_device, args)
    return caller.answer | {"ends": [(listener_device, listener), (caller_device, caller)]}


@then("the data is sent back, and travels over the second interface in both directions")
def comes_back(network: Network, exchange: Json) -> None:
    if problem := exchange.get("problem"):
        message = f"two pods cannot reach each other over their second interfaces: {problem}"
        if not (network.settings.match or network.settings.pod):
            raise Inconclusive(
                f"{message}. aiconform chose the two devices itself, and they may be on different networks. "
                "Select the devices of one network with networking.match"
            )
        raise Violation(message)
    summary = (
        f"{LINK['bytes']} bytes were sent to {exchange['peer']} and back, and the [sent, received] byte counters "
        f"of interface {exchange['over']} increased by {exchange['counted']}"
    )
    network.workspace.observe(summary)
    require(
        min(exchange["counted"]) >= LINK["bytes"],
        f"the traffic between two pods did not use the second interface in both directions: {summary}",
    )


@then("each of the two pods has the device that it requested, and no other")
def each_has_its_device(network: Network, exchange: Json) -> None:
    for device, attached in exchange["ends"]:
        if device:
            network.require_only(device, attached)
