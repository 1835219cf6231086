"""What the doctor can tell of leaks before any pod is started."""

import pytest

from aiconform.checks.preflight import Preflight
from aiconform.checks.registry import readiness
from aiconform.framework.journal import Journal
from aiconform.framework.workspace import ReadOnlyWorkspace
from aiconform.providers.nvidia import ACCEPT_VARIABLE
from aiconform.report.model import Scenario
from tests.fake_cluster import objects


def examine(fake, requirement="secure_accelerator_access"):
    journal = Journal(fake.run.folder / "doctor", Scenario(name="doctor"))
    journal.begin_step("look")
    return readiness(
        Preflight(ReadOnlyWorkspace(fake.cluster, fake.run.config, "doctor", "doctor", journal)), requirement
    )


def add_policy(fake, spec):
    fake.cluster.serve("nvidia.com/v1", "ClusterPolicy", namespaced=False, plural="clusterpolicies")
    fake.cluster.add(objects.new("nvidia.com/v1", "ClusterPolicy", "cluster-policy", spec=spec))
    fake.cluster.add(objects.new("node.k8s.io/v1", "RuntimeClass", "nvidia", handler="nvidia"))


@pytest.mark.parametrize(
    ("spec", "cause", "remedy"),
    [
        (
            {"toolkit": {"enabled": True}},
            "lets the NVIDIA Container Toolkit accept",
            f"{ACCEPT_VARIABLE}=false under toolkit.env",
        ),
        (
            {"toolkit": {"env": [{"name": ACCEPT_VARIABLE, "value": "true"}]}},
            "lets the NVIDIA Container Toolkit",
            ACCEPT_VARIABLE,
        ),
        ({"cdi": {"nriPluginEnabled": True}}, "turns on the NRI plugin", "nvidia.cdi.k8s.io/"),
        ({"toolkit": {"enabled": False}}, "cannot be read through the API", "config.toml"),
    ],
)
def test_the_operators_settings_are_warned_of_and_do_not_block_a_run(fake, spec, cause, remedy):
    fake.add_node("gpu-1", gpus=2)
    add_policy(fake, spec)
    result = examine(fake)
    (leak,) = result.leaks
    assert cause in leak.cause
    assert remedy in leak.remedy
    assert not result.problems


def test_the_remedy_ends_the_warning(fake):
    fake.add_node("gpu-1", gpus=2)
    add_policy(fake, {"toolkit": {"env": [{"name": ACCEPT_VARIABLE, "value": "False"}]}})
    assert not examine(fake).leaks


@pytest.mark.parametrize(
    ("env", "warns"),
    [
        ({}, True),
        ({"DEVICE_LIST_STRATEGY": "envvar,cdi-cri"}, True),
        ({"DEVICE_LIST_STRATEGY": "cdi-cri"}, False),
        ({"CONFIG_FILE": "/config/config.yaml"}, False),
    ],
)
def test_a_plugin_that_passes_gpus_by_the_variable_is_warned_of(fake, env, warns):
    fake.add_node("gpu-1", gpus=2)
    pod = objects.pod("plugin", "kube-system", "gpu-1", {}, {})
    entries = [{"name": name, "value": value} for name, value in env.items()]
    pod["spec"]["containers"][0] |= {"name": "nvidia-device-plugin-ctr", "env": entries}
    fake.cluster.add(pod)
    assert ["kube-system/plugin" in leak.cause for leak in examine(fake).leaks] == [True] * warns


@pytest.mark.parametrize(("count", "warns"), [("2", True), ("4", False)])
def test_both_modes_are_warned_of_unless_the_node_has_devices_for_each(fake, count, warns):
    fake.add_node("gpu-1", gpus=2, dra_gpus=2, labels={"nvidia.com/gpu.count": count})
    assert ["two pods" in leak.cause for leak in examine(fake).leaks] == [True] * warns


def test_an_id_without_scenarios_is_a_problem_and_no_crash(fake):
    assert "cannot judge a_new_requirement" in examine(fake, "a_new_requirement").problems[0]


def test_gkes_device_injector_is_warned_of(fake):
    fake.add_node("gpu-1", gpus=2)
    pod = objects.pod("device-injector", "kube-system", "gpu-1", {}, {})
    pod["spec"]["containers"][0]["image"] = "registry.example.com/gke-release/nri-device-injector:1.0.25"
    fake.cluster.add(pod)
    (leak,) = examine(fake).leaks
    assert "kube-system/device-injector" in leak.cause
    assert "devices.gke.io/" in leak.remedy
