"""Which nodes must advertise which versions."""

import pytest

from aiconform.errors import CapabilityAbsent, SkipWithFinding

REQUIREMENT = "driver_runtime_management"
DRIVER = {"nvidia.com/cuda.driver-version.full": "580.95.05"}
RUNTIME = {"nvidia.com/cuda.runtime-version.full": "13.0"}


def sees(fake, driver):
    fake.kubelet.programs["versions"] = lambda _: {
        "versions": {"driver": {"version": driver}, "runtime": {"version": "13.0"}}
    }


def add_gke_node(fake, name):
    node = fake.add_node(name, gpus=1)
    node["metadata"]["annotations"] = {"cloud.google.com/cuda.driver-version.full": "580.95.05"}


def test_a_runtime_that_no_node_names_is_a_finding(fake):
    add_gke_node(fake, "gpu-1")
    add_gke_node(fake, "gpu-2")
    sees(fake, "580.95.05")
    fake.scenario(REQUIREMENT, "its driver version").assert_passed(r"2 node\(s\): annotation cloud.google.com")
    runtime = fake.scenario(REQUIREMENT, "its runtime version").assert_skipped("no nvidia node advertises a runtime")
    assert isinstance(runtime.error, SkipWithFinding)
    fake.scenario(REQUIREMENT, "a container sees").assert_passed("sees driver 580.95.05")


def test_the_driver_is_still_compared_where_no_node_names_a_runtime(fake):
    add_gke_node(fake, "gpu-1")
    sees(fake, "570.86.15")
    fake.scenario(REQUIREMENT, "a container sees").assert_failed("580.95.05, and .* sees driver 570.86.15")


def test_a_node_that_lacks_the_runtime_which_another_names_fails(fake):
    fake.add_node("gpu-1", gpus=1, labels=DRIVER | RUNTIME)
    fake.add_node("gpu-2", gpus=1, labels=DRIVER)
    fake.scenario(REQUIREMENT, "its runtime version").assert_failed("advertise no runtime version, such as gpu-2")


def test_a_driver_that_no_node_names_fails(fake):
    fake.add_node("gpu-1", gpus=1, labels=RUNTIME)
    fake.scenario(REQUIREMENT, "its driver version").assert_failed("advertise no driver version, such as gpu-1")
    fake.scenario(REQUIREMENT, "its runtime version").assert_passed()


def test_a_word_is_no_version(fake):
    fake.add_node("gpu-1", gpus=1, labels=dict.fromkeys(DRIVER, "latest"))
    verdict = fake.scenario(REQUIREMENT, "its driver version").assert_failed("no accelerator node advertises")
    assert isinstance(verdict.error, CapabilityAbsent)


@pytest.mark.parametrize("advertised", ["580.95.05", "580.95.5", "580.95"])
def test_a_version_may_be_shorter_or_lack_a_leading_zero(fake, advertised):
    fake.add_node("gpu-1", gpus=1, labels=dict.fromkeys(DRIVER, advertised) | RUNTIME)
    sees(fake, "580.95.05")
    fake.scenario(REQUIREMENT, "a container sees").assert_passed("sees driver 580.95.05")


@pytest.mark.parametrize("wrong_node", ["gpu-1", "gpu-2"])
def test_a_version_that_nearly_matches_fails_on_any_node(fake, wrong_node):
    for name in ("gpu-1", "gpu-2"):
        advertised = "580.95.50" if name == wrong_node else "580.95.05"
        fake.add_node(name, gpus=1, labels=dict.fromkeys(DRIVER, advertised) | RUNTIME)
    sees(fake, "580.95.05")
    fake.scenario(REQUIREMENT, "a container sees").assert_failed(f"{wrong_node} has .*580.95.50")
