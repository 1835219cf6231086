"""A mistake in an accelerator's profile is neither a failure nor a pass, and a real fault is still a failure."""

import re
from unittest import mock

import pytest

from aiconform.config import Config
from aiconform.doctor import checkup
from aiconform.doctor.snapshot import settings
from aiconform.runner.selection import Selected
from tests.fake_cluster import objects
from tests.fake_cluster.add_ons import NodeAutoscaler
from tests.fake_cluster.kubelet import terminated
from tests.verdicts import exporters
from tests.verdicts.test_doctor_warnings import examine

ACCESS = "secure_accelerator_access"
EXACT = "A holder opens exactly what it was granted (device plugin)"
NOTHING = "A pod that asked for nothing gets nothing (device plugin)"
DISTINCT = "Concurrent holders have distinct devices (device plugin)"
OFFER = {"driver": objects.DRIVER, "identityAttribute": "uuid"}
PROFILE = {"name": "acme", "resources": [objects.GPU], "dra": [OFFER], "devicePaths": ["/dev/nvidia[0-9]*"]}
COMMANDS = {"image": "r.example/tools:1", "identityCommand": ["smi", "$path"], "loadCommand": ["burn"]}


def describe(fake, *, dra=False, labels=None, **keys):
    fake.configure(accelerators=[PROFILE | {"identity": "read"} | keys])
    fake.add_node("gpu-1", **{"dra_gpus" if dra else "gpus": 2}, labels={"nvidia.com/gpu.count": "2"} | (labels or {}))


def file(path, *identities, state="open", number=""):
    return {"path": path, "state": state, "identities": list(identities), "number": number}


def holders_see(fake, *files, unmatched=()):
    fake.kubelet.visible = lambda container: list(files) if container.granted else []
    fake.kubelet.unmatched = lambda container: ["/dev/tty", *(unmatched if container.granted else [])]


def claimed(fake):
    return fake.scenario("dra_support", "opens the very device")


def set_attributes(fake, **values):
    for index, device in enumerate(fake.cluster.one("ResourceSlice")["spec"]["devices"]):
        device["attributes"] |= {name: {"string": value.format(index)} for name, value in values.items()}


GPU = file("/dev/nvidia0", "A")


@pytest.mark.parametrize("title", [EXACT, NOTHING])
@pytest.mark.parametrize(
    ("keys", "files", "unmatched", "reason"),
    [
        ({}, [], ["/dev/npu0", "/dev/npuctl"], r'has /dev/npu0, /dev/npuctl, .* devicePaths to \["/dev/npu\[0-9]\*"]'),
        ({"devicePaths": ["/dev/kfd"]}, [file("/dev/kfd", "A")], ["/dev/dri/renderD128"], "has /dev/dri/renderD128"),
        ({"devicePaths": ["/dev/*"]}, [GPU, file("/dev/ptmx")], [], "matches /dev/ptmx"),
        ({"devicePaths": ["/dev/[fn]*"]}, [GPU, file("/dev/fuse", "B")], [], "matches /dev/fuse"),
        ({"controlDevices": ["/dev/nvidia*"]}, [], [], "controlDevices .* covers every file"),
        ({"devicePaths": ["/dev/nvidia*"]}, [GPU, file("/dev/nvidiactl", "195:255")], [], "/dev/nvidiactl may not be"),
        ({"devicePaths": ["/dev/nvidia*"]}, [GPU, file("/dev/nvidia-mgmt0")], [], "/dev/nvidia-mgmt0 may not be"),
        ({"runtimeClass": "acmee"}, [], [], "runtimeClass names acmee, which does not exist"),
        ({"resources": ["nvidia.com/*"]}, [], [], "only a wildcard under resources matches"),
    ],
)
def test_the_wrong_files_prove_nothing(fake, title, keys, files, unmatched, reason):
    describe(fake, **keys)
    holders_see(fake, *files, unmatched=unmatched)
    fake.scenario(ACCESS, title).assert_inconclusive(reason).assert_remedy("Correct the profile acme")


def test_a_narrow_pattern_does_not_hide_a_holders_extra_device(fake):
    describe(fake, devicePaths=["/dev/nvidia0"])
    holders_see(fake, GPU, unmatched=["/dev/nvidia1"])
    fake.scenario(ACCESS, EXACT).assert_inconclusive("also has /dev/nvidia1")


def test_a_narrow_pattern_does_not_hide_a_leak(fake):
    describe(fake, devicePaths=["/dev/nvidia[0-3]"])
    fake.kubelet.unmatched = lambda container: [] if container.granted else ["/dev/nvidia4"]
    fake.scenario(ACCESS, NOTHING).assert_inconclusive("requests no accelerator .* also has /dev/nvidia4")


@pytest.mark.parametrize(
    ("files", "unmatched", "reason"),
    [
        ([], [], "cannot be opened: .* sees no accelerator device file"),
        (
            [file("/dev/nvidia0", state="dead")],
            ["/dev/nvidiactl"],
            r"\(dead\). Its other device files are /dev/nvidiactl",
        ),
        ([file("/dev/nvidia0", state="dummy")], ["/dev/nvidiactl"], "cannot be opened"),
        ([GPU, file("/dev/nvidia1", "B")], ["/dev/nvidiactl"], "but can open 2 device"),
        ([GPU, file("/dev/extra/unit", "B")], [], "but can open 2 device"),
    ],
)
def test_a_fault_with_a_correct_profile_fails(fake, files, unmatched, reason):
    describe(fake)
    holders_see(fake, *files, unmatched=unmatched)
    fake.scenario(ACCESS, EXACT).assert_failed(reason)


def test_a_built_in_profile_is_not_doubted(fake):
    fake.configure(accelerators=[{"name": "nvidia", "load": "none"}])
    fake.add_node("gpu-1", gpus=2)
    holders_see(fake, unmatched=["/dev/nvidiactl"])
    fake.scenario(ACCESS, EXACT).assert_failed("cannot be opened")


@pytest.mark.parametrize("title", [EXACT, NOTHING])
def test_unlisted_control_files_and_a_devices_second_file_do_no_harm(fake, title):
    describe(fake, devicePaths=["/dev/nvidia[0-9]*", "/dev/mgmt*"])
    holders_see(fake, GPU, file("/dev/mgmt0", "A"), unmatched=["/dev/nvidiactl", "/dev/infiniband/uverbs0"])
    fake.scenario(ACCESS, title).assert_passed()


@pytest.mark.parametrize(
    ("read", "attribute", "reason"),
    [
        ([], "uuid", "identity: read reads no ID from /dev/nvidia0"),
        (["7:1024"], "uuid", r"\(open, 7:1024\).* has uuid=GPU-gpu-1-0. No published device .* pci=0000:00"),
        (["0000:00"], "uuid", "Set identityAttribute to pci"),
        (["GPU-gpu-1-0"], "type", "Set identityAttribute to uuid"),
        (["GPU-gpu-1-0"], "serial", "Set identityAttribute .* attributes are type=gpu, uuid=GPU-gpu-1-0"),
        (["1"], "index", "may number its devices differently"),
    ],
)
def test_an_id_of_another_kind_is_not_the_wrong_device(fake, read, attribute, reason):
    describe(fake, dra=True)
    fake.configure(accelerators=[PROFILE | {"identity": "read", "dra": [OFFER | {"identityAttribute": attribute}]}])
    set_attributes(fake, pci="0000:0{}", index="{}")
    holders_see(fake, file("/dev/nvidia0", *read))
    claimed(fake).assert_inconclusive(reason)


def test_a_changed_built_in_identity_is_doubted(fake):
    fake.configure(accelerators=[{"name": "nvidia", "identity": "pci"}])
    fake.add_node("gpu-1", dra_gpus=2)
    holders_see(fake, file("/dev/nvidia0", "0000:3b:00.0"))
    claimed(fake).assert_inconclusive("read by identity: pci")


def test_the_id_of_another_published_device_fails(fake):
    describe(fake, dra=True)
    holders_see(fake, file("/dev/nvidia1", "GPU-gpu-1-1"))
    claimed(fake).assert_failed("the ResourceClaim was allocated GPU-gpu-1-0, but")


def test_one_id_for_two_devices_does_not_count_them_as_one(fake):
    describe(fake)
    holders_see(fake, file("/dev/nvidia0", "A", number="1:0"), file("/dev/nvidia1", "A", number="1:1"))
    fake.scenario(ACCESS, EXACT).assert_inconclusive("different devices with the same ID")


@pytest.mark.parametrize(
    ("identity", "number", "outcome", "reason"),
    [
        ("model", "{}", "inconclusive", "another device with the same ID"),
        ("{}", "1:0", "inconclusive", "the same device with another ID"),
        ("A", "1:0", "failed", "both opened the device A"),
        ("{}", "{}", "passed", ""),
    ],
)
def test_device_numbers_check_the_ids_of_two_pods(fake, identity, number, outcome, reason):
    describe(fake)
    fake.kubelet.visible = lambda container: [
        file("/dev/nvidia0", identity.format(uuid), number=number.format(uuid)) for uuid in container.granted
    ]
    getattr(fake.scenario(ACCESS, DISTINCT), f"assert_{outcome}")(reason)


def with_offer(fake, **keys):
    describe(fake, dra=True)
    # No built-in profile may take over the devices that this one misses.
    fake.configure(accelerators=[PROFILE | {"dra": [OFFER | keys]}, {"name": "nvidia", "dra": [], "fractions": []}])


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"identityAttribute": "serial"}, "identityAttribute is serial, which no device .* has type=gpu, uuid="),
        ({"identityAttribute": "type"}, "2 devices of one node have type=gpu"),
        ({"parentAttribute": "parent"}, "parentAttribute is parent, which no device"),
        ({"match": {"type": "GPU"}}, "match asks for .* type=GPU, .* has type=gpu"),
        ({"driver": "gpu.nvidia.org"}, "Did you mean gpu.nvidia.com"),
        ({"deviceClass": "gpus"}, "gpus does not exist.* The cluster has gpu.nvidia.com"),
    ],
)
@pytest.mark.parametrize("requirement", ["dra_support", ACCESS])
def test_doctor_finds_what_no_device_has(fake, requirement, keys, reason):
    with_offer(fake, **keys)
    assert re.search(reason, "\n".join(examine(fake, requirement).problems))


def test_doctor_has_nothing_against_a_correct_profile(fake, tmp_path):
    describe(fake, dra=True, countLabel="nvidia.com/gpu.count")
    (result,) = doctor(fake, tmp_path).requirements.values()
    assert (result.problems, result.warnings) == ([], [])


def test_a_value_that_devices_share_cannot_select_one(fake):
    with_offer(fake, identityAttribute="type")
    fake.scenario("dra_support", "A selector picks").assert_inconclusive("2 devices of one node have type=gpu")


@pytest.mark.parametrize(
    ("expression", "is_wrong"),
    [
        ('device.driver == "nic.example.com"', True),
        ("device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'mig'", True),
        ("device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'gpu'", False),
        ('device.driver == "nic.example.com" && true || device.driver == "gpu.nvidia.com"', False),
    ],
)
def test_a_class_that_leaves_out_the_profiles_devices(fake, expression, is_wrong):
    with_offer(fake, deviceClass="other")
    fake.cluster.add(
        objects.new(objects.DRA, "DeviceClass", "other", spec={"selectors": [{"cel": {"expression": expression}}]})
    )
    assert ["leaves out the device" in problem for problem in examine(fake, "dra_support").problems] == [
        True
    ] * is_wrong
    if is_wrong:
        claimed(fake).assert_inconclusive("the DeviceClass other requires .* set deviceClass or match")


def test_a_misspelled_resource_is_not_a_mode_that_the_cluster_lacks(fake):
    fake.configure(accelerators=[PROFILE | {"resources": ["acme.example/npus"]}])
    fake.add_node("gpu-1", dra_gpus=2, resources={"acme.example/npu": 2})
    fake.scenario(ACCESS, EXACT).assert_inconclusive(r"Did you mean acme.example/npu\?")
    assert ["Did you mean" in problem for problem in examine(fake).problems] == [True]


def test_a_mode_that_the_cluster_lacks_is_skipped(fake):
    describe(fake, dra=True)
    fake.scenario(ACCESS, EXACT).assert_skipped("no known accelerator through device plugin")


def doctor(fake, folder, checklist=None):
    with mock.patch.object(checkup, "missing", return_value=[]):  # the fake cluster has no RBAC
        return checkup.take(fake.cluster, fake.run.config, [Selected("dra_support", "MUST", True)], folder, checklist)


def test_doctor_warns_of_a_label_and_a_class_that_do_not_exist(fake, tmp_path):
    describe(fake, dra=True, countLabel="acme.example/count", runtimeClass="acme")
    (result,) = doctor(fake, tmp_path).requirements.values()
    assert [warning.split()[5] for warning in result.warnings] == ["countLabel", "runtimeClass"]
    assert not result.problems


@pytest.mark.parametrize(
    ("server", "checklist", "warning"),
    [
        ("v1.34.2", "1.33", "The checklist is 1.33, but the cluster runs Kubernetes 1.34"),
        ("v1.34.2-gke.1", "1.37", "Only checklist 1.34 makes dra_support a MUST"),
        ("v1.34.2", "1.34", None),
        ("v1.99.0", "1.37", None),
    ],
)
def test_doctor_warns_of_another_releases_checklist(fake, tmp_path, server, checklist, warning):
    fake.cluster.handlers["^/version$"] = lambda path, query: {"gitVersion": server}
    (result,) = doctor(fake, tmp_path, checklist).requirements.values()
    assert [warning in line for line in result.warnings] == ([True] if warning else [])


@pytest.mark.parametrize(
    "keys", [{"pool": "gpu"}, {"label": "example.com/pools"}, {"label": "cloud.example/node-group"}]
)
def test_a_pool_with_nearly_the_name_of_one_is_not_the_autoscalers_failure(fake, keys):
    NodeAutoscaler(fake, nodes=1)
    fake.configure(clusterAutoscaling=keys)
    assert "Did you mean example.com/pool=gpus?" in examine(fake, "cluster_autoscaling").warnings
    fake.scenario("cluster_autoscaling").assert_inconclusive("Should clusterAutoscaling name example.com/pool=gpus")


@pytest.mark.parametrize(
    ("label", "seen", "outcome", "reason"),
    [
        ("acme/driver_version", "2.0", "inconclusive", "but gpu-1 has the label acme/driver-version=2.0"),
        ("acme/runtime-version", "2.0", "inconclusive", "which is the node's label acme/driver-version=2.0"),
        ("acme/driver-version", "7.1", "inconclusive", "which is the node's label acme/runtime-version=7.1"),
        ("acme/driver-version", "1.9", "failed", "advertises the wrong driver version"),
    ],
)
def test_a_version_under_another_key(fake, label, seen, outcome, reason):
    labels = {"acme/driver-version": "2.0", "acme/runtime-version": "7.1"}
    describe(fake, labels=labels, versions={"driver": {"labels": [label], "seen": "/opt/version"}})
    fake.kubelet.programs["versions"] = lambda _: {"versions": {"driver": {"version": seen}}}
    getattr(fake.scenario("driver_runtime_management", "a container sees"), f"assert_{outcome}")(reason)


@pytest.fixture
def network(fake):
    fake.configure(timeouts={"metric": 3, "grace": 1})
    return exporters.Network(fake)


def test_an_id_that_the_exporter_does_not_use(fake, network):
    describe(fake, identity="pci", load="cuda")
    network.add_pod(network.following(0, 100))
    holders_see(fake, file("/dev/nvidia0", "0000:3b:00.0"))
    exporters.load(fake).assert_inconclusive("read the ID 0000:3b:00.0 by identity: pci, but no label")


def test_an_attribute_that_the_exporter_does_not_use(fake, network):
    describe(fake, dra=True)
    set_attributes(fake, uuid="serial-{}")
    network.add_pod(exporters.page())
    exporters.devices(fake).assert_inconclusive("no label with any ID that the node advertises, such as serial-0")


def add_exporter(fake, network, label, unit):
    describe(fake)
    metrics = {"utilisation": {"acme_busy": unit}, "memory": {"acme_memory": "MiB"}}
    fake.configure(exporters=[{"pod": "acme-exporter", "port": 9400, "identity": [label], **metrics}])
    network.add_pod("".join(exporters.series(exporters.ACME, model="x", serial=n) for n in "ab"), "a/acme-exporter")


def test_a_unit_from_the_config_is_named_in_the_remedy(fake, network):
    add_exporter(fake, network, "serial", "ratio")
    exporters.values(fake).assert_failed("outside the possible range").assert_remedy("each metric's true unit")


def test_an_exporters_label_that_is_the_same_for_every_device(fake, network):
    add_exporter(fake, network, "model", "percent")
    exporters.devices(fake).assert_inconclusive(r"1 value\(s\) of model, and 2 of serial")


@pytest.mark.parametrize(
    ("keys", "answer", "busy", "outcome", "reason"),
    [
        (COMMANDS, {"has_opened": True}, 100, "passed", "100% busy"),
        (COMMANDS, {"has_opened": True}, 0, "failed", "the exporter reports 0%"),
        (COMMANDS, {"has_opened": True}, 30, "inconclusive", "loadCommand may be too light"),
        (COMMANDS, {}, 0, "inconclusive", "never seen to have the device file open"),
        (COMMANDS, {"cannot": "exited with status 1"}, 0, "inconclusive", "status 1.* Correct loadCommand"),
        ({"load": "read"}, {}, 0, "inconclusive", "leaves most accelerators idle"),
    ],
)
def test_a_load_from_the_config(fake, network, keys, answer, busy, outcome, reason):
    describe(fake, **keys)
    network.add_pod(network.following(0, busy))
    signal = fake.kubelet.programs["load"]
    fake.kubelet.programs["load"] = lambda container: signal(container) | answer
    getattr(exporters.load(fake), f"assert_{outcome}")(reason)


def test_only_a_container_with_a_request_gets_the_image_and_the_command(fake, tmp_path):
    describe(fake, dra=True, **COMMANDS)
    fake.configure(images={"registry": "m.example"})
    seen = set()

    def visible(container):
        seen.add((bool(container.granted), container.spec["image"], "identity_command" in container.args))
        return container.granted

    fake.kubelet.visible = visible
    fake.scenario(ACCESS, "Access is per container, not per pod (DRA)").assert_passed()
    assert seen == {(True, "m.example/tools:1", True), (False, "m.example/python:3.12-slim", False)}
    assert "pull m.example/python:3.12-slim and m.example/tools:1" in doctor(fake, tmp_path).costs


@pytest.mark.parametrize("title", [EXACT, DISTINCT, "A pod with one device cannot get another (device plugin)"])
def test_a_failed_identity_command_proves_nothing(fake, title):
    describe(fake, **COMMANDS)
    holders_see(fake, file("/dev/nvidia0"))
    fake.kubelet.programs["inspect"] = lambda _: {"identity_error": "identityCommand (smi) printed nothing"}
    fake.scenario(ACCESS, title).assert_inconclusive("printed nothing")


def test_an_image_without_python(fake):
    describe(fake, **COMMANDS)
    fake.kubelet.state = lambda _: terminated("StartError", 'exec: "python3": executable file not found', 128)
    fake.scenario(ACCESS, EXACT).assert_inconclusive("not found").assert_remedy("r.example/tools:1, has python3")


def test_a_snapshot_has_no_argument_of_a_command():
    config = Config(accelerators=[PROFILE | {"identityCommand": ["smi", "-k", "hunter2"]}])
    assert Config.model_validate(settings.stored(config)).accelerators[0].identity_command == ["removed"]
