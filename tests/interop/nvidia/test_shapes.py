"""Runs the suite, with no config, against each way of installing NVIDIA's software.

Where a shape leaks, the test applies the remedy that the report gives, and the whole requirement must then pass.
"""

import re

import pytest

from tests.interop.nvidia import admission
from tests.interop.nvidia.stack import NRI_CONTAINERD

pytestmark = pytest.mark.lab

ISOLATION = "secure_accelerator_access"
VERSIONS = "driver_runtime_management"
BY_VARIABLE = "The all-devices variable grants nothing (device plugin)"
BY_CLASS = "No runtime class grants unrequested devices (device plugin)"
BY_ANNOTATION = "Device annotations grant nothing (device plugin)"
BY_POD_WITH_DEVICE = "A pod with one device cannot get another (device plugin)"
BY_BOTH_MODES = "No device is handed out by both the device plugin and DRA"
DISTINCT = "Concurrent holders have distinct devices (device plugin)"

CDI_PLUGIN = {"DEVICE_LIST_STRATEGY": "cdi-cri"}
# What GPU Operator 26.7.0 sets with its chart's default values.
OPERATOR_PLUGIN = {"DEVICE_LIST_STRATEGY": "cdi-annotations,cdi-cri", "PASS_DEVICE_SPECS": "true"}
OPERATOR_TOOLKIT = {
    "CDI_ENABLED": "true",
    "NVIDIA_CONTAINER_RUNTIME_MODE": "cdi",
    "NVIDIA_CONTAINER_RUNTIME_MODES_CDI_DEFAULT_KIND": "management.nvidia.com/gpu",
    "NRI_NAMESPACE": "gpu-operator",
}

ACCEPT_VARIABLE_ENV = "ACCEPT_NVIDIA_VISIBLE_DEVICES_ENVVAR_WHEN_UNPRIVILEGED"
ACCEPT_VARIABLE = "accept-nvidia-visible-devices-envvar-when-unprivileged"
ACCEPT_MOUNTS = "accept-nvidia-visible-devices-as-volume-mounts"


def assert_passes(stack, *requirements):
    """Run whole requirements, and return the result."""
    result = stack.run(*(f"--requirement={name}" for name in requirements))
    assert result.verdicts() == dict.fromkeys(requirements, "passed"), result.output
    assert result.status == 0, result.output
    return result


def assert_leaks(stack, title, reason):
    """Run one scenario of isolation, which must fail for this reason. Return its remedy."""
    result = stack.run("-r", ISOLATION, "--scenario", title)
    assert result.verdicts() == {ISOLATION: "failed"}, result.output
    assert result.status == 1, result.output
    scenario = result.scenarios(ISOLATION)[title]
    assert re.search(reason, scenario["reason"]), result.output
    return scenario["remedy"]


def with_outcome(result, outcome):
    return {title for title, scenario in result.scenarios(ISOLATION).items() if scenario["outcome"] == outcome}


def setting(remedy, name):
    """Return the first value that a remedy gives a setting, as {name: value}."""
    found = re.search(rf"{name} ?= ?([\w-]+)", remedy)
    assert found, f"{name} is not in the remedy: {remedy}"
    return {name: found[1]}


def install_operator_defaults(stack):
    stack.install_toolkit(OPERATOR_TOOLKIT)
    stack.add_runtime_classes()
    stack.start_plugin(OPERATOR_PLUGIN)
    stack.label_node()


def install_as_default_runtime(stack, toolkit, plugin):
    stack.install_toolkit(toolkit)
    stack.make_runtime_the_default()
    stack.start_plugin(plugin)


def close_variable_with_cdi(stack, remedy):
    stack.configure_toolkit(setting(remedy, ACCEPT_VARIABLE))
    stack.start_plugin(setting(remedy, "DEVICE_LIST_STRATEGY"))


def close_variable_with_mounts(stack, remedy):
    assert "DEVICE_LIST_STRATEGY=volume-mounts" in remedy
    stack.configure_toolkit(setting(remedy, ACCEPT_VARIABLE) | setting(remedy, ACCEPT_MOUNTS))
    stack.start_plugin({"DEVICE_LIST_STRATEGY": "volume-mounts"})


def test_plugin_by_cdi_on_runc_passes(stack):
    stack.start_plugin(CDI_PLUGIN)
    stack.label_node()
    result = assert_passes(stack, ISOLATION, VERSIONS)
    assert with_outcome(result, "passed") >= {BY_VARIABLE, BY_ANNOTATION, BY_POD_WITH_DEVICE, DISTINCT}


def test_dra_alone_passes(stack):
    stack.start_dra_driver()
    result = assert_passes(stack, ISOLATION, "dra_support", VERSIONS)
    assert "A pod with one device cannot get another (DRA)" in with_outcome(result, "passed")
    assert not result.requirement("dra_support")["findings"]


def test_runtime_class_with_no_handler_passes(stack):
    stack.add_runtime_class("nvidia")
    stack.start_plugin(CDI_PLUGIN)
    assert BY_CLASS in with_outcome(assert_passes(stack, ISOLATION), "passed")


def test_operator_defaults_fail_until_the_remedy_is_applied(stack):
    install_operator_defaults(stack)
    result = stack.run("-r", ISOLATION)
    assert result.verdicts() == {ISOLATION: "failed"}, result.output
    assert result.status == 1
    assert with_outcome(result, "failed") == {BY_CLASS}
    assert not with_outcome(result, "inconclusive")
    scenario = result.scenarios(ISOLATION)[BY_CLASS]
    assert re.search("NVIDIA_VISIBLE_DEVICES=all under RuntimeClass nvidia.* every accelerator", scenario["reason"])
    assert f"{ACCEPT_VARIABLE_ENV}=false" in result.output
    assert "--strictness baseline" in " ".join(result.output.split())

    stack.install_toolkit(OPERATOR_TOOLKIT | setting(scenario["remedy"], ACCEPT_VARIABLE_ENV))
    assert BY_CLASS in with_outcome(assert_passes(stack, ISOLATION), "passed")


def test_operator_defaults_pass_at_baseline_with_a_finding(stack):
    install_operator_defaults(stack)
    result = stack.run("-r", ISOLATION, "--strictness", "baseline")
    requirement = result.requirement(ISOLATION)
    assert requirement["verdicts"] == {"baseline": "passed", "full": "failed", "strict": "failed"}, result.output
    assert requirement["verdict"] == "passed"
    assert result.status == 0
    assert "RuntimeClass nvidia" in str(requirement["findings"])


@pytest.mark.parametrize("cure", [close_variable_with_cdi, close_variable_with_mounts])
def test_plugin_by_envvar_fails(stack, cure):
    install_as_default_runtime(stack, toolkit={}, plugin={"DEVICE_LIST_STRATEGY": "envvar"})
    cure(stack, assert_leaks(stack, BY_VARIABLE, "NVIDIA_VISIBLE_DEVICES=all .* every accelerator"))
    assert_passes(stack, ISOLATION)


def test_cdi_mode_fails_though_all_is_unresolvable(stack):
    install_as_default_runtime(stack, toolkit={"NVIDIA_CONTAINER_RUNTIME_MODE": "cdi"}, plugin=CDI_PLUGIN)
    remedy = assert_leaks(stack, BY_VARIABLE, r"NVIDIA_VISIBLE_DEVICES=runtime\.nvidia\.com/gpu=all .* can open")
    stack.configure_toolkit(setting(remedy, ACCEPT_VARIABLE))
    assert_passes(stack, ISOLATION)


def test_webhook_that_spares_gpu_containers_fails(stack):
    install_as_default_runtime(stack, toolkit={}, plugin={"DEVICE_LIST_STRATEGY": "envvar"})
    with admission.voiding_webhook(stack.lab):
        remedy = assert_leaks(
            stack, BY_POD_WITH_DEVICE, "NVIDIA_VISIBLE_DEVICES=all was allocated one accelerator, but can open"
        )
        close_variable_with_cdi(stack, remedy)
        # The leak is closed, but pods that the webhook alters cannot show it.
        result = stack.run("-r", ISOLATION, "--scenario", BY_VARIABLE)
        scenario = result.scenarios(ISOLATION)[BY_VARIABLE]
        assert scenario["outcome"] == "inconclusive", result.output
        assert "Exempt the suite's namespaces from the mutating webhook" in scenario["remedy"]
    assert_passes(stack, ISOLATION)


@pytest.mark.parametrize("keep", ["plugin", "dra"])
def test_both_modes_on_the_same_gpus_fail(stack, keep):
    stack.start_plugin(CDI_PLUGIN)
    stack.label_node()
    stack.start_dra_driver()
    remedy = assert_leaks(stack, BY_BOTH_MODES, "GPU-.* by device plugin, and at the same time .* by DRA")
    if keep == "plugin":
        assert "resources.gpus.enabled=false" in remedy
        stack.remove_dra_driver()
    else:
        assert "devicePlugin.enabled=false" in remedy
        assert "unless its kubelet is restarted" in remedy
        stack.remove_plugin()
        stack.wait_for_slices()
    assert_passes(stack, ISOLATION)


def test_time_slicing_is_inconclusive_until_it_is_labelled(stack):
    stack.start_plugin(CDI_PLUGIN, replicas=2)
    result = stack.run("-r", ISOLATION, "--scenario", DISTINCT, "--scenario", "One holder too many")
    assert not with_outcome(result, "failed"), result.output
    assert DISTINCT in with_outcome(result, "inconclusive"), result.output
    assert "run GPU Feature Discovery with the plugin's config" in result.scenarios(ISOLATION)[DISTINCT]["remedy"]

    stack.label_node(replicas=2)
    assert_passes(stack, ISOLATION, "gpu_sharing")


@pytest.fixture
def nri_programs(programs):
    if not (programs / NRI_CONTAINERD).is_file():
        pytest.skip(f"$AICONFORM_NVIDIA has no {NRI_CONTAINERD} for the NRI plugin; see docs/reference/lab.md")


@pytest.mark.parametrize("cure", ["policy", "disable"])
def test_nri_plugin_fails(nri_programs, stack, cure):
    stack.enable_nri()
    stack.install_toolkit(OPERATOR_TOOLKIT | {"ENABLE_NRI_PLUGIN": "true"})
    stack.start_plugin(OPERATOR_PLUGIN)
    remedy = assert_leaks(stack, BY_ANNOTATION, r"nvidia\.cdi\.k8s\.io/container.*=GPU-.* can open")
    if cure == "policy":
        admission.refuse_annotations(stack.lab, re.search(r"begin with (\S+/)", remedy)[1])
    else:
        assert "cdi.nriPluginEnabled=false" in remedy
        stack.install_toolkit(OPERATOR_TOOLKIT | setting(remedy, ACCEPT_VARIABLE_ENV))
        stack.add_runtime_classes()  # as the Operator does without NRI
    assert_passes(stack, ISOLATION)


@pytest.mark.parametrize("cure", ["containerd", "policy"])
def test_pod_annotations_that_reach_the_runtime_fail(stack, cure):
    install_as_default_runtime(stack, toolkit={ACCEPT_VARIABLE_ENV: "false"}, plugin=CDI_PLUGIN)
    stack.node.pass_pod_annotations("cdi.k8s.io/*")
    remedy = assert_leaks(stack, BY_ANNOTATION, r"cdi\.k8s\.io/aiconform.* can open")
    if cure == "policy":
        assert "ValidatingAdmissionPolicy" in remedy
        admission.refuse_annotations(stack.lab, "cdi.k8s.io/")
    else:
        assert re.search(r"cdi\.k8s\.io/\* .*out of pod_annotations", remedy)
        stack.node.pass_pod_annotations()
    assert_passes(stack, ISOLATION)


def test_vgpu_by_plugin_passes(stack):
    stack.become_vgpu_guest()
    stack.start_plugin(CDI_PLUGIN)
    stack.label_node()
    stack.add_labels("nvidia.com/vgpu.present=true")  # feature discovery reads this from the PCI bus, which has no mock
    assert_passes(stack, "virtualized_accelerator")


def test_vgpu_by_dra_passes(stack):
    stack.become_vgpu_guest()
    stack.start_dra_driver()
    assert_passes(stack, "virtualized_accelerator")
