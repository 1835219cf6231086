"""composable_devices on the states and errors that CoHDI's operator 0.2.1 gives a request."""

import pytest

from aiconform.checks.accelerators.composability_request import GROUP, KIND, ComposabilityOperator
from aiconform.checks.accelerators.composed_devices import ComposedDevices
from aiconform.config.capabilities import ComposableDevice
from tests.fake_cluster import GPU, nvidia, objects

API = f"{GROUP}/v1alpha1"
NODE = "gpu-1"
DEVICE = ComposableDevice(
    type="gpu",
    model="A100",
    accelerator={"name": "fabric", "resources": [GPU], "devicePaths": ["/dev/nvidia*"], "identity": "pci"},
)
IN_USE = "found gpu load on gpu 'SIM-1': [GPUUUID: 'SIM-1', ProcessName: 'train']"
NO_SPARE = (
    "failed to process FM scaleup request. FM returned code: 'CONFLICT', "
    "error message: 'the fabric has no spare gpu of model A100'"
)


@pytest.fixture(autouse=True)
def operator(fake):
    for kind in (KIND, "ComposableResource"):
        fake.cluster.serve(API, kind, namespaced=False)
    fake.add_node(NODE, gpus=1)
    fake.configure(timeouts={"attach": 900})


def report(fake, state, size, *devices, error=None):
    """Set the request's status. A device's state is empty until the operator first copies it there."""
    entry = {"node_name": NODE} | ({"error": error} if error else {})
    resources = {f"gpu-{number}": entry | {"state": device} for number, device in enumerate(devices)}
    status = {"state": state, "scalarResource": {"size": size}} | ({"resources": resources} if devices else {})
    fake.cluster.one(KIND)["status"] = status


def judge(fake, then, sizes=(1,)):
    """Make a request, give it each size in turn, and call `then` with it."""

    def scenario(probes):
        devices = ComposedDevices(probes, ComposabilityOperator(probes.workspace), DEVICE).start()
        devices.request_devices(sizes[0], node=NODE)
        for size in sizes[1:]:
            probes.workspace.patch_spec(devices.request, {"resource": {"size": size}})
        then(devices)

    return fake.judge(scenario)


def wait_in(fake, *status, sizes=(1,), **options):
    def wait(devices):
        report(fake, *status, **options)
        devices.composer.wait_until_met(devices.request)

    return judge(fake, wait, sizes)


def test_a_request_that_grows_is_met_only_after_the_operators_slow_steps(fake):
    def wait(devices):
        report(fake, "Running", 1, "Online")
        fake.clock.after(1, lambda: report(fake, "NodeAllocating", 2, "Online"))
        fake.clock.after(2, lambda: report(fake, "Updating", 2, "Online", ""))
        fake.clock.after(32, lambda: report(fake, "Updating", 2, "Online", "Attaching"))
        fake.clock.after(92, lambda: report(fake, "Running", 2, "Online", "Online"))
        assert devices.composer.wait_until_met(devices.request) == {NODE: 2}

    judge(fake, wait, (1, 2)).assert_passed()
    assert fake.clock.elapsed > 92


@pytest.mark.parametrize("online", [1, 3])
@pytest.mark.parametrize(("sizes", "is_the_known_race"), [((1, 2, 1, 2), True), ((1, 2), False)])
def test_running_with_the_wrong_number_fails_without_the_long_wait(fake, sizes, is_the_known_race, online):
    verdict = wait_in(fake, "Running", 2, *["Online"] * online, sizes=sizes)
    verdict.assert_failed(f"has size 2, but is Running with {online} device")
    assert ("CoHDI's operator 0.2.1 miscounts" in verdict.error.remedy) == is_the_known_race
    assert fake.clock.elapsed < 60


def test_a_device_that_never_appears_fails_and_is_named_with_its_node(fake):
    wait_in(fake, "Updating", 1, "Attaching").assert_failed("reports no error.* Updating, .*: Attaching on gpu-1")


def test_a_fabric_with_no_spare_device_is_inconclusive(fake):
    wait_in(fake, "Updating", 1, "Attaching", error=NO_SPARE).assert_inconclusive("no spare gpu of model A100")


def shrink_and_keep_the_device(fake, owner=None, **status):
    """The request is Running at its new size, and only the device's own object says that it is still there."""

    def count(devices):
        labels = {"app.kubernetes.io/managed-by": owner or devices.request["metadata"]["name"]}
        fake.cluster.add(objects.new(API, "ComposableResource", "gpu-0", labels=labels, status=status))
        report(fake, "Running", 1, "Online")
        for key in ("capacity", "allocatable"):
            fake.cluster.stored("Node", NODE)["status"][key][GPU] = "3"
        devices.require_gained({NODE: 1})

    fake.configure(timeouts={"attach": 20})
    return judge(fake, count, (2, 1))


def test_a_device_that_another_workload_keeps_after_shrinking_is_inconclusive(fake):
    shrink_and_keep_the_device(fake, state="Detaching", error=IN_USE).assert_inconclusive("detaching .* found gpu load")


@pytest.mark.parametrize(
    "device",
    [
        {"state": "Detaching"},
        {"state": "Online", "error": IN_USE},
        {"state": "Detaching", "error": IN_USE, "owner": "another-request"},
    ],
)
def test_nothing_else_excuses_a_device_that_stays(fake, device):
    shrink_and_keep_the_device(fake, **device).assert_failed("count per node to rise by")


@pytest.mark.parametrize("status", [403, 404])
def test_the_devices_own_objects_are_optional(fake, status):
    fake.cluster.fail("GET", "composableresources", status)
    shrink_and_keep_the_device(fake, state="Detaching", error=IN_USE).assert_failed("count per node to rise by")


def shrink_with_a_tainted_device(fake, *, published_devices, is_detached=False):
    """The node starts with one device, and should end with two. The last that it publishes is tainted."""
    offer = {"driver": objects.DRIVER, "identityAttribute": "uuid"}
    profile = {"name": "fabric", "dra": [offer], "devicePaths": ["/dev/nvidia*"], "identity": "pci"}
    device = ComposableDevice(type="gpu", model="A100", accelerator=profile)

    def shrink(probes):
        devices = ComposedDevices(probes, ComposabilityOperator(probes.workspace), device).start()
        published = fake.cluster.one("ResourceSlice")["spec"]["devices"]
        published[:] = objects.resource_slice("dra-1", published_devices)["spec"]["devices"]
        nvidia.taint_rule(fake, device=published[-1]["name"])
        if is_detached:
            fake.clock.after(10, published.pop)
        devices.require_gained({"dra-1": 1})
        assert len(published) == 2

    fake.add_node("dra-1", dra_gpus=1)
    fake.configure(timeouts={"attach": 20})
    return fake.judge(shrink)


@pytest.mark.parametrize("is_detached", [True, False])
def test_a_device_that_is_tainted_for_detaching_counts_until_it_is_gone(fake, is_detached):
    verdict = shrink_with_a_tainted_device(fake, published_devices=3, is_detached=is_detached)
    verdict.assert_passed() if is_detached else verdict.assert_failed("on dra-1 is tainted, but still attached")


def test_a_taint_on_a_device_that_should_stay_is_not_the_operators_failure(fake):
    verdict = shrink_with_a_tainted_device(fake, published_devices=2)
    verdict.assert_inconclusive("the right number of devices is attached, but one on dra-1 was tainted")


@pytest.mark.parametrize("error", [None, IN_USE])
def test_a_request_that_is_never_removed(fake, error):
    def delete(devices):
        report(fake, "Cleaning", 1, "Detaching", error=error)
        fake.cluster.terminate = lambda _: None  # its finalizer holds it
        devices.delete_request()

    verdict = judge(fake, delete)
    if error:
        verdict.assert_inconclusive("error while detaching a device: found gpu load")
    else:
        verdict.assert_failed("did not finish deleting.* Cleaning, with these devices: Detaching on gpu-1")
