import contextlib
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from pytest_bdd import given, parsers, then, when

from aiconform.checks.accelerators.composability_request import DIFFERENT, SAME, ComposabilityOperator, errors_of
from aiconform.checks.accelerators.composed_devices import ComposedDevices
from aiconform.errors import Inconclusive, Skip, Violation, require
from aiconform.framework.workspace import Workspace
from aiconform.kube.objects import Json
from aiconform.probes.pods import Probes
from aiconform.runner.leases import Accelerators

POLICIES = {"the same node": SAME, "different nodes": DIFFERENT}
SIZES = (2, 1, 2, 1, 2)


@contextlib.contextmanager
def _undone(attachments: ComposedDevices) -> Iterator[ComposedDevices]:
    """The next scenario counts the nodes' devices, so this one's must be gone. The sweep deletes what is left."""
    try:
        yield attachments
    finally:
        if attachments.request:
            attachments.workspace.close()
            try:
                attachments.delete_request()
            except (Inconclusive, Violation) as error:
                attachments.workspace.journal.announce(f"Devices may still be attached: {error}")


@given("an operator of composable devices", target_fixture="composer")
def an_operator(workspace: Workspace) -> ComposabilityOperator:
    return ComposabilityOperator(workspace).start()


@given("leave to attach devices", target_fixture="attachments")
def leave_to_attach(probes: Probes, accelerators: Accelerators) -> Iterator[ComposedDevices]:
    (composer := ComposabilityOperator(probes.workspace).start()).require_opt_in()
    accelerators.lock("the device fabric")
    names = {device.accelerator.name for device in composer.settings.devices}
    accelerators.lease_all(lambda pool: pool.accelerator.name in names)  # the operator restarts their plugins
    with _undone(ComposedDevices(probes, composer, composer.settings.devices[0]).start()) as attachments:
        yield attachments


@when("1 device is requested for a named node", target_fixture="node")
def for_a_node(attachments: ComposedDevices) -> str:
    attachments.require_idle(node := attachments.composer.nodes()[0])
    attachments.request_devices(1, node=node)
    places = attachments.composer.wait_until_met(attachments.request)
    require(places == {node: 1}, f"a request for {node} was met on {', '.join(places)}")
    return node


@then(parsers.re(r"a pod on that node can open (?P<count>\d+) more devices? than before"), converters={"count": int})
def opens_more(attachments: ComposedDevices, node: str, count: int) -> None:
    attachments.require_gained({node: count} if count else {})
    attachments.require_openable(node, count)


@when("the request is deleted")
@then("deleting the request detaches them")
def deleted(attachments: ComposedDevices) -> None:
    attachments.delete_request()


@when(parsers.parse("2 devices are requested for the cluster, on {nodes}"), target_fixture="places")
def for_the_cluster(attachments: ComposedDevices, nodes: str) -> Counter[str]:
    if POLICIES[nodes] == DIFFERENT and len(attachments.composer.nodes()) < 2:
        raise Skip("the cluster has one usable node")
    attachments.request_devices(2, POLICIES[nodes])
    return attachments.composer.wait_until_met(attachments.request)


@then(parsers.parse("its status places them on {nodes}"))
def policy_holds(places: Counter[str], nodes: str) -> None:
    require(all(places), "its status does not say on which node a device is")
    require(len(places) == (1 if POLICIES[nodes] == SAME else 2), f"devices for {nodes} were placed as {dict(places)}")


@then("pods can open them where its status says")
def opens_where_said(attachments: ComposedDevices, places: Counter[str]) -> None:
    if unusable := places.keys() - set(attachments.composer.nodes()):
        raise Inconclusive(f"the operator chose {', '.join(unusable)}, where the suite's pods cannot run")
    attachments.require_gained(places)
    for node, count in places.items():
        attachments.require_openable(node, count)


@when(parsers.parse("the size is changed to {size:d}"))
def resize(attachments: ComposedDevices, size: int) -> None:
    attachments.workspace.patch_spec(attachments.request, {"resource": {"size": size}})
    attachments.composer.wait_until_met(attachments.request)


@when("several clients change its size at once", target_fixture="size")
def resize_at_once(workspace: Workspace, attachments: ComposedDevices) -> int:
    def resize(size: int) -> None:
        workspace.patch_spec(attachments.request, {"resource": {"size": size}})

    def generation() -> int:
        return int(workspace.read(attachments.request)["metadata"]["generation"])

    # An update to the size that it already has changes nothing, so there are rounds until enough have counted.
    with ThreadPoolExecutor(len(SIZES)) as clients:
        for _ in range(10):
            if generation() <= 3:
                list(clients.map(resize, SIZES))
    size = int(workspace.read(attachments.request)["spec"]["resource"]["size"])
    workspace.observe(f"after {generation() - 1} changes, the stored size is {size}")
    return size


@then("a pod on that node can open as many more devices as the stored size")
def ends_at_stored_size(attachments: ComposedDevices, node: str, size: int) -> None:
    attachments.steady()  # the status has no generation, and may be from before the last updates
    attachments.composer.wait_until_met(attachments.request)
    opens_more(attachments, node, size)


@then("a device of each declared type is attached, opened by a pod and detached")
def each_type(probes: Probes, attachments: ComposedDevices) -> None:
    for device in attachments.composer.settings.devices:
        probes.workspace.observe(f"type {device.type}, model {device.model}")
        with _undone(ComposedDevices(probes, attachments.composer, device).start()) as one:
            opens_more(one, for_a_node(one), 1)
            one.delete_request()


@when("a device is requested on each of more nodes than there are")
def too_many(workspace: Workspace, attachments: ComposedDevices) -> None:
    attachments.request_devices(1 + sum(1 for _ in workspace.cluster.each("/api/v1/nodes")), DIFFERENT)


@then("its status gives an error, and is not that of a request that is met")
def says_so(workspace: Workspace, attachments: ComposedDevices) -> None:
    def unsaid(status: Json) -> str | None:
        return None if errors_of(status) and status["state"] != "Running" else f"its status is {status}"

    what, seconds = "a request that cannot be met to say so", workspace.timeouts.controller
    status = workspace.expect(what, lambda: attachments.composer.status(attachments.request), unsaid, seconds)
    workspace.observe(f"it is {status['state']}: {errors_of(status)}")


@then("it refuses a request that names a node and is to be spread over nodes")
def refuses_contradiction(composer: ComposabilityOperator) -> None:
    composer.require_accepted(composer.request("spread", 1, DIFFERENT))
    bad = composer.request("contradiction", 1, DIFFERENT, composer.nodes()[0])
    composer.require_webhook_denial(bad, "a request for different nodes that names one node")


@then("it refuses a second request for the same devices on the same node")
def refuses_duplicate(composer: ComposabilityOperator) -> None:
    composer.require_opt_in()  # the first request has to be a real one
    node = composer.nodes()[0]
    composer.require_accepted(composer.request("alone", 0, node=node))
    composer.workspace.create(composer.request("first", 0, node=node))  # of size 0, so nothing is attached
    composer.require_webhook_denial(composer.request("second", 0, node=node), "a second request for the same devices")


@then("it refuses a request for a type that does not exist, and accepts one that does")
def refuses_unknown_type(composer: ComposabilityOperator) -> None:
    node, unknown = composer.nodes()[0], f"no-such-type-{composer.workspace.run_id}"
    composer.require_accepted(composer.request("known", 0, node=node))
    require(
        composer.dry_run_denial(composer.request("unknown", 0, node=node, type=unknown)),
        f"the type {unknown} is accepted",
    )
