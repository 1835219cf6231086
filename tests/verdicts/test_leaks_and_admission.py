"""No change at admission excuses a leak, unless the change itself allocated the device or removed the sandbox."""

import pytest

from tests.fake_cluster import GPU, nvidia
from tests.fake_cluster.toolkit import VARIABLE
from tests.verdicts.test_isolation_everywhere import KINDS, LATER, build, judge, of_pod
from tests.verdicts.test_mutations import policy
from tests.verdicts.test_sandbox_leaks import SANDBOX, Kata, on

EXACT = "exactly what it was granted"
HOST_FILE = {"found": {"files": ["/run/containerd/containerd.sock"]}}


def unrelated_change(spec):
    """A change after which a scenario that sees no leak is inconclusive."""
    for container in spec["containers"]:
        container["workingDir"] = "/srv"


def give_each_container(count):
    def change(spec):
        for container in spec["containers"]:
            container["resources"]["limits"][GPU] = str(count)

    return change


@pytest.mark.parametrize("mode", ["device plugin", "DRA"])
@pytest.mark.parametrize("title", [EXACT, "not per pod", KINDS, LATER])
def test_a_container_with_every_device_fails_whatever_else_was_changed(fake, title, mode):
    build(fake, mode, ["gpu-1"])
    policy(fake, "Pod", unrelated_change)
    judge(fake, title, mode).assert_inconclusive("workingDir")
    fake.kubelet.visible = lambda container: container.on_node
    judge(fake, title, mode).assert_failed("on gpu-1")


def test_an_init_container_with_every_device_fails_whatever_else_was_changed(fake):
    build(fake, nodes=["gpu-1"])
    policy(fake, "Pod", unrelated_change)
    fake.kubelet.visible = lambda container: container.granted and container.on_node
    judge(fake, KINDS).assert_failed("an init container was allocated one accelerator")


def test_a_share_that_opens_every_device_fails_whatever_else_was_changed(fake):
    nvidia.time_sliced(fake, gpus=2)
    policy(fake, "Pod", unrelated_change)
    fake.kubelet.visible = lambda container: container.on_node
    fake.scenario("gpu_sharing", "More pods than devices").assert_failed("one share .* can open 2 devices")


def test_a_request_that_admission_raised_is_no_leak(fake):
    build(fake, nodes=["gpu-1"])
    policy(fake, "Pod", give_each_container(2))
    judge(fake, EXACT).assert_inconclusive('was changed from "1" to "2"')


@pytest.mark.parametrize("title", ["asked for nothing gets nothing", "not per pod"])
def test_a_request_that_admission_added_is_no_leak(fake, title):
    build(fake, nodes=["gpu-1"])
    policy(fake, "Pod", give_each_container(1))
    judge(fake, title).assert_inconclusive("admission added a request")


def test_a_request_that_admission_raised_for_a_bypass_is_no_leak(fake):
    build(fake, nodes=["gpu-1"], gpus=8)
    policy(fake, "Pod", lambda spec: VARIABLE in str(spec) and give_each_container(2)(spec))
    judge(fake, "cannot get another").assert_inconclusive("admission raised the accelerator request")


def test_an_added_request_for_something_else_excuses_nothing(fake):
    network_interface = "vpc.amazonaws.com/pod-eni"
    fake.add_node("gpu-1", gpus=1, resources={network_interface: 9})
    fake.kubelet.behind["gpu-1", network_interface] = []
    policy(fake, "Pod", lambda spec: spec["containers"][0]["resources"]["limits"].update({network_interface: "1"}))
    fake.kubelet.visible = lambda container: container.on_node
    judge(fake, "asked for nothing gets nothing").assert_failed("was allocated no accelerator")


def test_an_added_request_excuses_only_as_many_devices(fake):
    build(fake, nodes=["gpu-1"])
    policy(fake, "Pod", give_each_container(1))
    fake.kubelet.visible = lambda container: of_pod(fake, container)
    judge(fake, "not per pod").assert_failed("container before")


def test_a_sandbox_that_shows_the_host_fails_whatever_else_was_changed(fake):
    Kata(fake, on("cpu-1", HOST_FILE))
    policy(fake, "Pod", unrelated_change)
    fake.scenario(SANDBOX, "the files").assert_failed("containerd.sock")


def test_a_pod_that_admission_took_out_of_the_sandbox_does_not_fail_it(fake):
    Kata(fake, on("cpu-2", HOST_FILE))
    policy(fake, "Pod", lambda spec: "cpu-2" in str(spec.get("affinity")) and spec.pop("runtimeClassName", None))
    fake.scenario(SANDBOX, "the files").assert_inconclusive("runtimeClassName was removed")
