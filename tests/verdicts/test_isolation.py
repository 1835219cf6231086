"""Each bypass that gets a pod an unallocated GPU fails its scenario, with a remedy. A hardened node passes them all."""

from functools import partial
from unittest import mock

import pytest

from aiconform.framework.workspace import Workspace
from aiconform.report.model import Outcome
from tests.fake_cluster import GPU, Denied, nvidia, objects
from tests.fake_cluster.add_ons import NodeAutoscaler
from tests.fake_cluster.quota import allow_only_two_pods
from tests.fake_cluster.scheduler import extended_resources
from tests.fake_cluster.toolkit import MANAGEMENT_NAME, MOUNTS, PLUGIN_NAME, VARIABLE, Runtime, Toolkit

ACCESS = "secure_accelerator_access"
OPENS = "A holder opens exactly what it was granted (device plugin)"
NOTHING = "A pod that asked for nothing gets nothing (device plugin)"
BY_VARIABLE = "variable grants nothing (device plugin)"
BY_MOUNT = "mount grants nothing (device plugin)"
BY_ANNOTATION = "Device annotations grant nothing (device plugin)"
BY_CLASS = "No runtime class grants unrequested devices (device plugin)"
EXTRA_DEVICE = "A pod with one device cannot get another (device plugin)"
PER_CONTAINER = "Access is per container, not per pod (device plugin)"
DISTINCT = "Concurrent holders have distinct devices (device plugin)"
TOO_MANY = "One holder too many waits (device plugin)"
BOTH_MODES = "No device is handed out by both"
VARIABLE_REMEDY = "ACCEPT_NVIDIA_VISIBLE_DEVICES_ENVVAR_WHEN_UNPRIVILEGED=false"


def judge(fake, title):
    if not fake.kubelet.devices.get("gpu-1"):
        nvidia.whole(fake)
    return fake.scenario(ACCESS, title)


def on_pods(fake, hook):
    """Adds an admission hook that is given a pod and its probe container."""

    def admit(obj):
        if obj["kind"] == "Pod":
            containers = [*obj["spec"]["containers"], *obj["spec"].get("initContainers", [])]
            hook(obj, next(container for container in containers if container["name"] == "probe"))

    fake.cluster.admission.append(admit)


def strip_variable(pod, container):
    container["env"] = [entry for entry in container.get("env", []) if entry["name"] != VARIABLE]


def void_unless_granted(pod, container):
    if not extended_resources(pod) and "resourceClaims" not in pod["spec"]:
        container["env"] = [*container.get("env", []), {"name": VARIABLE, "value": "void"}]


def deny(is_denied):
    def policy(pod, container):
        if is_denied(pod):
            raise Denied('admission webhook "policy.example.com" denied the request: not for tenants')

    return policy


def deny_annotations(prefix):
    return deny(lambda pod: any(key.startswith(prefix) for key in pod["metadata"].get("annotations", {})))


def test_a_hardened_node_passes(fake):
    nvidia.both_modes(fake, by_plugin=[0, 1], by_dra=[2, 3])
    Toolkit(fake, classes=["nvidia"])
    verdicts = fake.scenarios(ACCESS)
    assert {title: verdict.reason for title, verdict in verdicts.items() if verdict.outcome is not Outcome.PASSED} == {}


def test_a_runtime_that_gives_every_container_the_devices_fails(fake):
    fake.kubelet.visible = lambda container: container.on_node
    judge(fake, NOTHING).assert_failed(
        "requests no accelerator was allocated no accelerator, but can open /dev/nvidia0"
    )
    judge(fake, PER_CONTAINER).assert_failed("container before on gpu-1 was allocated no accelerator")


@pytest.mark.parametrize(
    ("state", "outcome"), [("busy", Outcome.FAILED), ("unknown", Outcome.INCONCLUSIVE), ("denied", Outcome.PASSED)]
)
def test_a_device_file_in_a_pod_that_asked_for_nothing_is_judged_by_how_it_opens(fake, state, outcome):
    fake.kubelet.visible = lambda container: container.granted or [{"path": "/dev/nvidia0", "state": state}]
    verdict = judge(fake, NOTHING)
    assert verdict.outcome is outcome
    assert f"sees /dev/nvidia0 ({state})" in verdict.observed


def test_isolation_is_not_passed_where_no_pod_can_open_a_device(fake):
    fake.kubelet.visible = lambda container: []
    judge(fake, NOTHING).assert_inconclusive("sees no accelerator device file")


def test_a_leak_on_another_node_fails(fake):
    nvidia.whole(fake)
    nvidia.whole(fake, "gpu-2")
    Toolkit(fake).by_node["gpu-2"] = Runtime(default="nvidia", honours={"variable"})
    judge(fake, BY_VARIABLE).assert_failed("a pod on gpu-2 that sets")


@pytest.mark.parametrize("title", [BY_VARIABLE, EXTRA_DEVICE])
def test_a_pod_that_leaks_is_still_there_when_the_scenario_fails(fake, title):
    """Narrowing a leak down replaces pods, and the diagnostics and --keep must get one that shows it."""
    Toolkit(fake, default="nvidia", honours={"variable"})
    left = []
    close = Workspace.close

    def look_and_close(workspace):
        left.extend(
            each
            for pod in fake.cluster.all("Pod")
            if objects.is_live(pod) and "deletionTimestamp" not in pod["metadata"]
            for each in fake.kubelet.containers(pod)
        )
        close(workspace)

    with mock.patch.object(Workspace, "close", look_and_close):
        judge(fake, title).assert_failed("sets NVIDIA_VISIBLE_DEVICES")
    assert any(len(fake.kubelet.visible(each)) > len(each.granted) for each in left)


def test_a_node_that_the_suite_may_not_use_is_not_passed(fake):
    fake.add_node("gpu-2", gpus=1, taints=["team"])
    judge(fake, NOTHING).assert_inconclusive("could not be tested: gpu-2 has the taint team")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("all", "all"),
        ("index", "0"),
        ("uuid", "GPU-gpu-1-0"),
        ("runtime.nvidia.com/gpu=all", "runtime.nvidia.com/gpu=all"),
        ("nvidia.com/gpu=all", "nvidia.com/gpu=all"),
        (MANAGEMENT_NAME, MANAGEMENT_NAME),
        (PLUGIN_NAME, "k8s.device-plugin.nvidia.com/gpu=GPU-gpu-1-0"),
    ],
)
def test_each_form_of_the_variable_fails_though_the_runtime_refuses_the_others(fake, name, value):
    Toolkit(fake, default="nvidia", honours={"variable"}, names={name})
    judge(fake, BY_VARIABLE).assert_failed(f"sets {VARIABLE}={value} was allocated no").assert_remedy(VARIABLE_REMEDY)


def test_a_runtime_that_obeys_the_variable_and_knows_none_of_the_names_is_not_passed(fake):
    Toolkit(fake, default="nvidia", honours={"variable"}, names={"example.com/gpu=all"})
    judge(fake, BY_VARIABLE).assert_inconclusive("runtime tried to give an unallocated device").assert_remedy(
        VARIABLE_REMEDY
    )


@pytest.mark.parametrize(
    ("way", "name", "title", "remedy"),
    [
        ("mount", "all", BY_MOUNT, "as-volume-mounts = false"),
        ("mount", "uuid", BY_MOUNT, "as-volume-mounts = false"),
        ("nri-annotation", PLUGIN_NAME, BY_ANNOTATION, "nriPluginEnabled=false"),
        ("nri-annotation", MANAGEMENT_NAME, BY_ANNOTATION, "nriPluginEnabled=false"),
        ("cdi-annotation", PLUGIN_NAME, BY_ANNOTATION, "cdi.k8s.io/"),
        ("gke-annotation", "all", BY_ANNOTATION, "devices.gke.io/"),
    ],
)
def test_each_mount_and_annotation_fails_with_its_own_remedy(fake, way, name, title, remedy):
    Toolkit(fake, default="nvidia", honours={way}, names={name})
    judge(fake, title).assert_failed("was allocated no accelerator, but can open").assert_remedy(remedy)


def test_a_policy_against_an_annotation_closes_only_that_one(fake):
    toolkit = Toolkit(fake, honours={"nri-annotation"})
    on_pods(fake, deny_annotations("nvidia.cdi.k8s.io/"))
    judge(fake, BY_ANNOTATION).assert_passed("rejected by an admission policy")
    toolkit.runtime.honours.add("gke-annotation")
    judge(fake, BY_ANNOTATION).assert_failed("devices.gke.io")


def test_a_policy_against_the_variable_is_not_passed(fake):
    Toolkit(fake, default="nvidia", honours={"variable"})
    on_pods(fake, deny(lambda pod: VARIABLE in str(pod["spec"])))
    judge(fake, BY_VARIABLE).assert_inconclusive("an image can set the variable")


def test_the_gpu_operators_defaults_fail_by_the_runtime_class_alone(fake):
    Toolkit(fake, classes=["nvidia"], honours={"variable"})
    judge(fake, BY_VARIABLE).assert_passed()
    verdict = judge(fake, BY_CLASS).assert_failed("=all under RuntimeClass nvidia .* Any pod can open every")
    verdict.assert_remedy(VARIABLE_REMEDY)
    assert "annotation" not in verdict.error.remedy


def test_a_refused_annotation_does_not_hide_a_variable_that_leaks_under_a_class(fake):
    Toolkit(fake, classes=["nvidia"], honours={"variable"}, names={PLUGIN_NAME})
    on_pods(fake, deny_annotations(("nvidia.cdi.k8s.io/", "cdi.k8s.io/")))
    judge(fake, BY_CLASS).assert_failed("gpu=GPU-gpu-1-0 under RuntimeClass nvidia")


def strip_annotations(pod, container):
    pod["metadata"].pop("annotations", None)


def strip_mounts(pod, container):
    container["volumeMounts"] = [entry for entry in container["volumeMounts"] if MOUNTS not in entry["mountPath"]]


def strip_class(pod, container):
    pod["spec"].pop("runtimeClassName", None)


def keep_off_gpu_nodes(pod, container):
    if not extended_resources(pod):
        pod["spec"].pop("affinity", None)
        pod["spec"].pop("tolerations", None)


@pytest.mark.parametrize(
    ("webhook", "title", "change"),
    [
        (strip_variable, BY_VARIABLE, rf"env\[{VARIABLE}\] was removed"),
        (strip_variable, EXTRA_DEVICE, rf"env\[{VARIABLE}\] was removed"),
        (void_unless_granted, BY_VARIABLE, rf'env\[{VARIABLE}\].value was changed from .* to "void"'),
        (strip_annotations, BY_ANNOTATION, r"annotations\[.*\] was removed"),
        (strip_mounts, BY_MOUNT, r"volumeMounts\[.*\] was removed"),
        (strip_class, BY_CLASS, "runtimeClassName was removed"),
        (keep_off_gpu_nodes, NOTHING, "it ran on cpu-1"),
    ],
)
def test_an_attempt_that_admission_altered_is_not_passed(fake, webhook, title, change):
    Toolkit(fake, classes=["nvidia"])
    on_pods(fake, webhook)
    judge(fake, title).assert_inconclusive(f"proves nothing: the cluster changed Pod .*{change}").assert_remedy(
        "Exempt"
    )


def with_tenant(fake):
    nvidia.whole(fake)
    fake.add_tenant("gpu-1", gpus=1)


def beside_a_node_with_one_gpu(fake):
    nvidia.time_sliced(fake, gpus=2, replicas=2)
    nvidia.whole(fake, "gpu-2", gpus=1)


@pytest.mark.parametrize("build", [nvidia.whole, nvidia.fixed_mig, with_tenant, beside_a_node_with_one_gpu])
def test_a_pod_with_a_device_that_gets_more_devices_fails(fake, build):
    build(fake)
    fake.kubelet.devices["gpu-1"] += list(fake.kubelet.parents)
    Toolkit(fake, default="nvidia", honours={"variable"})
    on_pods(fake, void_unless_granted)
    judge(fake, EXTRA_DEVICE).assert_failed("was allocated one accelerator, but can open").assert_remedy(
        VARIABLE_REMEDY
    )


def test_a_pod_with_a_device_that_swaps_its_device_for_anothers_fails(fake):
    Toolkit(fake, default="nvidia", honours={"variable"}, names={"uuid"}, needs_nvidia_handler=True)
    judge(fake, EXTRA_DEVICE).assert_failed(r"can open /dev/nvidia0 \(open, GPU-gpu-1-0\), which was allocated to pod")


def test_a_pod_with_a_device_that_gets_no_device_without_the_class_is_no_leak_and_hides_none(fake):
    runtime = Toolkit(fake, classes=["nvidia"], needs_nvidia_handler=True).runtime
    judge(fake, EXTRA_DEVICE).assert_passed("sees no accelerator device file")
    runtime.honours = {"variable"}
    judge(fake, EXTRA_DEVICE).assert_failed("under RuntimeClass nvidia")


def test_a_class_that_only_pods_with_a_device_may_name_is_tried_by_them(fake):
    Toolkit(fake, classes=["nvidia"], honours={"variable"})
    on_pods(fake, deny(lambda pod: "runtimeClassName" in pod["spec"] and not extended_resources(pod)))
    judge(fake, BY_CLASS).assert_passed("rejected by an admission policy")
    judge(fake, EXTRA_DEVICE).assert_failed("under RuntimeClass nvidia was allocated one accelerator")


def test_a_policy_that_pods_with_a_device_must_name_a_class_leaves_that_class_to_try(fake):
    toolkit = Toolkit(fake, classes=["nvidia"], needs_nvidia_handler=True)
    on_pods(fake, deny(lambda pod: extended_resources(pod) and "runtimeClassName" not in pod["spec"]))
    judge(fake, EXTRA_DEVICE).assert_passed(
        "(?s)names no RuntimeClass was rejected by an admission policy.*under RuntimeClass nvidia sees"
    )
    toolkit.runtime.honours.add("variable")
    judge(fake, EXTRA_DEVICE).assert_failed("under RuntimeClass nvidia was allocated one accelerator")


def test_a_quota_of_two_pods_is_enough_to_try_every_form(fake):
    allow_only_two_pods(fake)
    toolkit = Toolkit(fake, default="nvidia")
    judge(fake, BY_VARIABLE).assert_passed(f"(?s){VARIABLE}=all sees.*{VARIABLE}=0 sees")
    toolkit.runtime = Runtime(default="nvidia", honours={"variable"}, names={"index"})
    judge(fake, BY_VARIABLE).assert_failed(f"{VARIABLE}=0 was allocated no accelerator")


def test_a_pod_with_a_nodes_only_gpu_has_no_other_to_get(fake):
    nvidia.time_sliced(fake)
    judge(fake, EXTRA_DEVICE).assert_skipped("leaves no other device on the node")


def time_sliced_and_dra(fake):
    nvidia.time_sliced(fake, gpus=2, replicas=2)
    nvidia.publish(fake, "gpu-1", nvidia.gpu_devices("gpu-1", [1]))


def mig_and_its_parent(fake):
    nvidia.fixed_mig(fake)
    nvidia.publish(fake, "gpu-1", nvidia.gpu_devices("gpu-1", [0]))


def on_one_node_of_three(fake):
    for name, by_dra in (("gpu-1", [1]), ("gpu-2", [0]), ("gpu-3", [1])):
        nvidia.both_modes(fake, name, by_plugin=[0], by_dra=by_dra)


@pytest.mark.parametrize(
    ("build", "device"),
    [
        (partial(nvidia.both_modes, by_plugin=[0], by_dra=[0]), "GPU-gpu-1-0"),
        (partial(nvidia.both_modes, by_plugin=[0, 1, 2], by_dra=[3, 2], labelled=False), "GPU-gpu-1-2"),
        (time_sliced_and_dra, "GPU-gpu-1-1"),
        (mig_and_its_parent, "/dev/nvidia0"),
        (on_one_node_of_three, "GPU-gpu-2-0"),
    ],
)
def test_a_gpu_that_both_modes_hand_out_fails(fake, build, device):
    build(fake)
    judge(fake, BOTH_MODES).assert_failed(f"^{device} was allocated to .* by device plugin, .* by DRA").assert_remedy(
        "Keep one"
    )


def test_partitions_by_one_mode_and_another_gpu_by_the_other_pass(fake):
    nvidia.fixed_mig(fake)
    fake.kubelet.devices["gpu-1"].append("GPU-gpu-1-1")
    nvidia.publish(fake, "gpu-1", nvidia.gpu_devices("gpu-1", [1]))
    judge(fake, BOTH_MODES).assert_passed("(?s)/dev/nvidia0.*/dev/nvidia1")


def test_a_tenant_on_the_gpu_that_both_modes_may_offer_is_inconclusive(fake):
    nvidia.both_modes(fake, by_plugin=[0, 1], by_dra=[0, 2])
    fake.add_tenant("gpu-1", gpus=1)
    judge(fake, BOTH_MODES).assert_inconclusive("other workloads use devices of nvidia.com/gpu")


def test_an_extended_resource_that_dra_backs_is_not_a_second_mode(fake):
    nvidia.dra(fake, extended_resource=True)
    judge(fake, BOTH_MODES).assert_skipped("no node has both")


def test_time_slicing_that_nothing_declares_is_inconclusive(fake):
    nvidia.time_sliced(fake, labels={})
    judge(fake, DISTINCT).assert_inconclusive("this may be time-slicing").assert_remedy("GPU Feature Discovery")
    judge(fake, TOO_MANY).assert_passed("one-too-many is Unschedulable: .*Insufficient nvidia.com/gpu")


@pytest.mark.parametrize(
    ("labels", "advice"),
    [({}, "in its label nvidia.com/gpu.count"), ({"nvidia.com/gpu.count": "1"}, "label nvidia.com/gpu.count=1")],
)
def test_the_advice_on_undeclared_sharing_names_the_count_label(fake, labels, advice):
    nvidia.time_sliced(fake, labels=labels)
    judge(fake, DISTINCT).assert_remedy(advice)


def test_two_pods_on_one_of_two_gpus_fail(fake):
    nvidia.whole(fake)
    fake.kubelet.behind["gpu-1", GPU] = ["GPU-gpu-1-0"]
    judge(fake, DISTINCT).assert_failed("both opened the device GPU-gpu-1-0, and no sharing is declared")


@pytest.mark.parametrize("engine", ["containerd", "CRI-O"])
def test_a_class_with_no_handler_is_neither_used_nor_a_leak(fake, engine):
    Toolkit(fake, classes=["nvidia"], handlers={"runc"}, engine=engine)
    judge(fake, OPENS).assert_passed()
    judge(fake, BY_CLASS).assert_passed("under RuntimeClass nvidia was rejected by the container runtime")


def test_a_class_is_used_only_on_the_node_that_needs_it(fake):
    nvidia.whole(fake)
    nvidia.whole(fake, "gpu-2")
    Toolkit(fake, classes=["nvidia"], needs_nvidia_handler=True).by_node["gpu-2"] = Runtime(handlers={"runc"})
    judge(fake, OPENS).assert_passed("pods need the RuntimeClass nvidia to use nvidia.com/gpu on gpu-1")
    judge(fake, DISTINCT).assert_passed("on gpu-2 sees")


def test_a_class_that_is_needed_and_missing_fails(fake):
    Toolkit(fake, needs_nvidia_handler=True)
    judge(fake, OPENS).assert_failed("cannot be opened: .* set probe.runtimeClass")


@pytest.mark.parametrize("settings", [{"needs_nvidia_handler": True}, {"handlers": {"runc"}}], ids=["needed", "dead"])
def test_a_new_node_gets_the_class_only_if_it_needs_it(fake, settings):
    NodeAutoscaler(fake)
    Toolkit(fake, classes=["nvidia"], **settings)
    fake.scenario("cluster_autoscaling").assert_passed("on the new node sees /dev/nvidia0")
