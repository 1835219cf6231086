"""The steps of composable_devices.feature."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from pytest_bdd import given, parsers, then, when

from aiconform.checks.accelerators.composability_request import DIFFERENT, SAME, ComposabilityOperator, errors_of
from aiconform.checks.accelerators.composed_devices import ComposedDevices
from aiconform.errors import Inconclusive, Skip, Violation, require
from aiconform.framework.workspace import Workspace
from aiconform.kube.objects import Json, flow_yaml
from aiconform.probes.pods import Probes
from aiconform.runner.leases import Accelerators

POLICIES = {"the same node": SAME, "different nodes": DIFFERENT}
SIZES = (2, 1, 2, 1, 2)  # what the concurrent clients set the request's size to


@contextlib.contextmanager
def _detached_afterwards(devices: ComposedDevices) -> Iterator[ComposedDevices]:
    """Delete the request on exit, because the next scenario counts the nodes' devices.

    If that fails, the run's cleanup deletes what is left.
    """
    try:
        yield devices
    finally:
        if devices.request:
            devices.workspace.close()
            try:
                devices.delete_request()
            except (Inconclusive, Violation) as error:
                devices.workspace.journal.announce(f"Composable devices may still be attached to a node: {error}")


@given("an operator that attaches composable devices", target_fixture="composer")
def an_operator(workspace: Workspace) -> ComposabilityOperator:
    return ComposabilityOperator(workspace).start()


@given("the config allows attaching devices", target_fixture="attachments")
def leave_to_attach(probes: Probes, accelerators: Accelerators) -> Iterator[ComposedDevices]:
    composer = ComposabilityOperator(probes.workspace).start()
    composer.require_opt_in()
    accelerators.lock("the device fabric")
    # Keep other scenarios off these accelerators, because the operator restarts their device plugins.
    profiles = {device.accelerator.name for device in composer.settings.devices}
    accelerators.lease_all(lambda pool: pool.accelerator.name in profiles)
    with _detached_afterwards(ComposedDevices(probes, composer, composer.settings.devices[0]).start()) as attachments:
        yield attachments


@when("1 device is requested for a named node", target_fixture="node")
def for_a_node(attachments: ComposedDevices) -> str:
    node = attachments.composer.nodes()[0]
    attachments.require_idle(node)
    attachments.request_devices(1, node=node)
    by_node = attachments.composer.wait_until_met(attachments.request)
    require(
        by_node == {node: 1},
        f"a ComposabilityRequest asked for a device on {node}, but its status reports it on {', '.join(by_node)}",
    )
    return node


@then(
    parsers.re(r"a pod on that node can open (?P<count>\d+) more devices? than before the request"),
    converters={"count": int},
)
def opens_more(attachments: ComposedDevices, node: str, count: int) -> None:
    attachments.require_gained({node: count} if count else {})
    attachments.require_openable(node, count)


@then(
    parsers.re(r"after a while, that node still has (?P<count>\d+) more devices? and the other nodes have none"),
    converters={"count": int},
)
def still_has_more(attachments: ComposedDevices, node: str, count: int) -> None:
    attachments.require_lasting({node: count} if count else {})


@when("the request is deleted")
@then("deleting the request detaches the devices")
def deleted(attachments: ComposedDevices) -> None:
    attachments.delete_request()


@when(parsers.parse("2 devices are requested on {nodes}, without naming a node"), target_fixture="devices_per_node")
def for_the_cluster(attachments: ComposedDevices, nodes: str) -> Counter[str]:
    if POLICIES[nodes] == DIFFERENT and len(attachments.composer.nodes()) < 2:
        raise Skip("attaching devices to different nodes needs two schedulable nodes, and the cluster has only one")
    attachments.request_devices(2, POLICIES[nodes])
    return attachments.composer.wait_until_met(attachments.request)


@then(parsers.parse("the request's status reports the devices on {nodes}"))
def policy_holds(devices_per_node: Counter[str], nodes: str) -> None:
    require(all(devices_per_node), "a ComposabilityRequest's status lists an online device without naming its node")
    expected_nodes = 1 if POLICIES[nodes] == SAME else 2
    require(
        len(devices_per_node) == expected_nodes,
        f"a ComposabilityRequest asked for 2 devices on {nodes}, "
        f"but its status reports these devices per node: {flow_yaml(dict(devices_per_node))}",
    )


@then("pods can open the devices on the reported nodes")
def opens_where_said(attachments: ComposedDevices, devices_per_node: Counter[str]) -> None:
    if unusable := devices_per_node.keys() - set(attachments.composer.nodes()):
        raise Inconclusive(
            f"the operator attached devices to node {', '.join(unusable)}, where test pods cannot be scheduled, "
            "so the devices could not be checked"
        )
    attachments.require_gained(devices_per_node)
    for node, count in devices_per_node.items():
        attachments.require_openable(node, count)


@when(parsers.parse("the request's size is changed to {size:d}"))
def resize(attachments: ComposedDevices, size: int) -> None:
    attachments.workspace.patch_spec(attachments.request, {"resource": {"size": size}})
    attachments.composer.wait_until_met(attachments.request)


@when("several clients change the request's size at once", target_fixture="size")
def resize_at_once(workspace: Workspace, attachments: ComposedDevices) -> int:
    def resize(size: int) -> None:
        workspace.patch_spec(attachments.request, {"resource": {"size": size}})

    def generation() -> int:
        return int(workspace.read(attachments.request)["metadata"]["generation"])

    # Setting the size that it already has is no change, so repeat until at least three updates have changed it.
    with ThreadPoolExecutor(len(SIZES)) as clients:
        for _ in range(10):
            if generation() <= 3:
                list(clients.map(resize, SIZES))
    size = int(workspace.read(attachments.request)["spec"]["resource"]["size"])
    workspace.observe(f"after {generation() - 1} concurrent changes, the ComposabilityRequest's size is {size}")
    return size


@then("the number of extra devices that a pod on that node can open equals the request's final size")
def ends_at_stored_size(attachments: ComposedDevices, node: str, size: int) -> None:
    attachments.steady()  # the status has no observedGeneration, so it may be from before the last updates
    attachments.composer.wait_until_met(attachments.request)
    opens_more(attachments, node, size)


@then("a device of each type in the config is attached, opened by a pod and detached")
def each_type(probes: Probes, attachments: ComposedDevices) -> None:
    for device in attachments.composer.settings.devices:
        probes.workspace.observe(f"testing a composable device of type {device.type}, model {device.model}")
        with _detached_afterwards(ComposedDevices(probes, attachments.composer, device).start()) as of_type:
            node = for_a_node(of_type)
            opens_more(of_type, node, 1)
            of_type.delete_request()


@when("devices are requested on more nodes than the cluster has")
def too_many(workspace: Workspace, attachments: ComposedDevices) -> None:
    node_count = sum(1 for _ in workspace.cluster.each("/api/v1/nodes"))
    attachments.request_devices(node_count + 1, DIFFERENT)


@then("the request's status reports an error, and does not report success")
def says_so(workspace: Workspace, attachments: ComposedDevices) -> None:
    def problem(status: Json) -> str | None:
        if errors_of(status) and status["state"] != "Running":
            return None
        return f"its status is {flow_yaml(status)}"

    status = workspace.expect(
        "an impossible ComposabilityRequest (for more nodes than exist) to report an error and not be Running",
        lambda: attachments.composer.status(attachments.request),
        problem,
        workspace.timeouts.controller,
    )
    workspace.observe(f"the ComposabilityRequest is {status['state']}, and reports the error: {errors_of(status)}")


@then("its webhook rejects a request that both names one node and asks for different nodes")
def refuses_contradiction(composer: ComposabilityOperator) -> None:
    composer.require_accepted(composer.request("spread", 1, DIFFERENT))
    invalid = composer.request("contradiction", 1, DIFFERENT, composer.nodes()[0])
    composer.require_webhook_denial(
        invalid, "a ComposabilityRequest that both names a node and asks for different nodes"
    )


@then("its webhook rejects a second request for the same devices on the same node")
def refuses_duplicate(composer: ComposabilityOperator) -> None:
    composer.require_opt_in()  # the first request has to be a real one
    node = composer.nodes()[0]
    composer.require_accepted(composer.request("alone", 0, node=node))
    composer.workspace.create(composer.request("first", 0, node=node))  # of size 0, so nothing is attached
    duplicate = composer.request("second", 0, node=node)
    composer.require_webhook_denial(duplicate, "a second ComposabilityRequest for the same devices on the same node")


@then("a request for an unknown type of device is rejected, and one for a known type is accepted")
def refuses_unknown_type(composer: ComposabilityOperator) -> None:
    node = composer.nodes()[0]
    unknown = f"no-such-type-{composer.workspace.run_id}"
    composer.require_accepted(composer.request("known", 0, node=node))
    require(
        composer.dry_run_denial(composer.request("unknown", 0, node=node, type=unknown)),
        f"a ComposabilityRequest for the made-up device type {unknown} is accepted, but should be rejected",
    )
