"""`aiconform init` on the in-memory cluster."""

import copy
import io
import re
import signal
import sys
import time
from pathlib import Path

import pytest
import yaml

from aiconform.cli import target
from aiconform.config import loader
from aiconform.doctor import checkup
from aiconform.init import config_text, profile
from aiconform.kube import permissions
from aiconform.kube.objects import name_of
from aiconform.runner import cleanup
from manifests.probe import devices as probe
from tests.fake_cluster import objects
from tests.in_process import invoke

DRIVER = "npu.acme.example"
RESOURCE = "acme.example/npu"
NULL = {"path": "/dev/null", "is_standard": True}
CONTROL = {"path": "/dev/npuctl", "identities": {"pci": "240:255"}}


def npu(index, **identities):
    return {"path": f"/dev/npu{index}", "identities": {"pci": f"240:{index}"} | identities}


class Init:
    """Runs the command. `files` and `variables` are those that only a container with a device has."""

    def __init__(self, fake, folder, monkeypatch):
        self.fake = fake
        self.path = folder / "config.yaml"
        self.monkeypatch = monkeypatch
        self.files = lambda container: [CONTROL, npu(0, read=container.granted[0])]
        self.variables = []
        self.everywhere = [NULL]
        self.cleaned = []
        monkeypatch.setattr(checkup, "missing", lambda *_: [])  # the in-memory cluster has no RBAC
        fake.kubelet.programs["devices"] = self._answer
        monkeypatch.setattr(target, "connect", lambda *_: copy.copy(fake.cluster))
        monkeypatch.setattr(cleanup, "clean_up_run", lambda _, run_id, *__: self.cleaned.append(run_id))

    def _answer(self, container):
        if not container.granted:
            return {"files": self.everywhere, "variables": ["PATH"]}
        assert container.args["known"] == [file["path"] for file in self.everywhere]
        return {"files": [*self.everywhere, *self.files(container)], "variables": ["PATH", *self.variables]}

    def __call__(self, *arguments, answers=None):
        self.monkeypatch.setattr(sys, "stdin", io.StringIO("".join(f"{answer}\n" for answer in answers or [])))
        return invoke("init", "-o", self.path, *arguments, *(["--yes"] if answers is None else []))

    def settings(self, *arguments, **options):
        done = self(*arguments, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        self.output = done.stdout
        loader.load(self.path)
        return yaml.safe_load(self.path.read_text()) or {}

    def profile(self, *arguments, **options):
        (found,) = self.settings(*arguments, **options)["accelerators"]
        return found

    def refusal(self, *arguments, **options):
        done = self(*arguments, **options)
        assert (done.returncode, self.path.exists()) == (2, False), done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done.stderr

    @property
    def pods(self):
        return [obj for obj in self.fake.cluster.created if obj["kind"] == "Pod"]

    @property
    def writes(self):
        return [request for request in self.fake.cluster.requests if request[0] != "GET"]

    def add_node(self, name="npu-1", resources=None, **options):
        self.fake.add_node(name, resources=resources or {RESOURCE: 2}, **options)
        self.fake.kubelet.devices[name] = ["NPU-aaaa", "NPU-bbbb"]

    def add_driver(self, driver=DRIVER, node="npu-1", device_class=None, **attributes):
        attributes = attributes or {"model": ["big", "big"], "uuid": ["NPU-aaaa", "NPU-bbbb"]}
        listed = [
            {
                "name": f"{driver[:3]}-{index}",
                "attributes": {key: {"string": of[index]} for key, of in attributes.items()},
            }
            for index in range(2)
        ]
        pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
        spec = {"driver": driver, "nodeName": node, "pool": pool, "devices": listed}
        self.fake.cluster.add(objects.new(objects.DRA, "ResourceSlice", f"{node}-{driver}", spec=spec))
        selectors = [{"cel": {"expression": f'device.driver == "{driver}"'}}]
        self.fake.cluster.add(
            objects.new(objects.DRA, "DeviceClass", device_class or driver, spec={"selectors": selectors})
        )


@pytest.fixture
def init(fake, tmp_path, monkeypatch):
    return Init(fake, tmp_path, monkeypatch)


def uncommented(text):
    return re.sub(r"(?m)^# ", "", text)


def test_it_learns_a_profile_from_two_pods_on_one_node(init):
    init.add_node(labels={f"{RESOURCE}.count": "2"})
    init.add_driver()
    init.variables = ["ACME_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ACME_HOME"]
    assert init.profile() == {
        "name": DRIVER,
        "dra": [{"driver": DRIVER, "identityAttribute": "uuid"}],
        "resources": [RESOURCE],
        "countLabel": f"{RESOURCE}.count",
        "devicePaths": ["/dev/npu[0-9]*"],
        "identity": "read",
        "allDevicesEnv": {"ACME_VISIBLE_DEVICES": "all"},
        "bypasses": [{"env": {"ACME_VISIBLE_DEVICES": "0"}}],
    }
    assert [name_of(pod) for pod in init.pods] == ["init-without-device", "init-with-device"]
    assert not init.fake.cluster.all("Pod")
    assert (len(init.cleaned), bool(init.writes)) == (1, True)
    assert "Ready: secure_accelerator_access." in init.output
    assert "Not ready: gang_scheduling: no gang scheduler was found" in init.output


def test_a_pci_address_is_matched_to_its_attribute_in_any_case(init):
    init.add_node()
    init.add_driver(**{"uuid": ["a", "b"], "resource.kubernetes.io/pciBusID": ["0000:3B:00.0", "0000:5E:00.0"]})
    init.files = lambda _: [
        {"path": path, "identities": {"pci": pci}}
        for path, pci in [("/dev/dri/renderD129", "0000:5e:00.0"), ("/dev/caps/cap1", "508:1"), ("/dev/kfd", "5:0")]
    ]
    found = init.profile()
    assert (found["identity"], found["devicePaths"]) == ("pci", ["/dev/dri/renderD[0-9]*"])
    assert found["dra"][0]["identityAttribute"] == "resource.kubernetes.io/pciBusID"


def test_a_driver_that_passes_the_wrong_device_still_gets_its_attribute(init):
    """Without it, a run would be inconclusive where it should fail."""
    init.add_node()
    init.add_driver()
    init.files = lambda container: [npu(1, read=({"NPU-aaaa", "NPU-bbbb"} - set(container.granted)).pop())]
    assert init.profile()["dra"][0]["identityAttribute"] == "uuid"


def test_an_attribute_that_all_devices_share_is_no_identity(init):
    init.add_node()
    init.add_driver(model=["big-one", "big-one"])
    init.files = lambda _: [npu(0, read="big-one")]
    assert init.profile()["dra"] == [{"driver": DRIVER}]
    assert "the attributes are model" in init.output


@pytest.mark.parametrize(
    ("path", "pattern"),
    [
        ("/dev/npu12", "/dev/npu[0-9]*"),
        ("/dev/vfio/7", "/dev/vfio/[0-9]*"),
        ("/dev/acme/0000:3b:00.0/mem", "/dev/acme/*/mem"),
        ("/dev/a[x]*0", "/dev/a[[]x][*][0-9]*"),
    ],
)
def test_a_pattern_matches_the_nodes_other_devices(path, pattern):
    assert profile.pattern_for(path) == pattern


def test_a_leak_is_not_hidden_by_the_pattern(init):
    init.add_node()
    init.everywhere = [NULL, {"path": "/dev/npu7"}]
    assert init.profile()["devicePaths"] == ["/dev/npu[0-9]*"]
    assert "Warning: The pod without a device has /dev/npu7" in init.path.read_text()


def test_a_leak_of_another_kind_of_file_is_not_hidden_either(init):
    init.add_node()
    init.everywhere = [NULL, {"path": "/dev/fuse"}, {"path": "/dev/acme_dev0"}, {"path": "/dev/acme_dev1"}]
    init.files = lambda _: [{"path": "/dev/acme_ipcm0", "identities": {"pci": "241:0"}}]
    assert init.profile()["devicePaths"] == ["/dev/acme_ipcm[0-9]*", "/dev/acme_dev[0-9]*"]
    assert "secure_accelerator_access will not pass" in init.output


def test_a_network_card_that_comes_with_the_device_is_not_taken_for_it(init):
    init.add_node()
    init.files = lambda _: [{"path": "/dev/infiniband/uverbs0", "identities": {"pci": "0000:5e:00.0"}}, npu(0)]
    assert init.profile()["devicePaths"] == ["/dev/npu[0-9]*"]
    assert "devicePaths leaves out /dev/infiniband/uverbs0" in init.output


def test_several_kinds_of_file_are_asked_about(init):
    """A run takes both together for two devices."""
    init.add_node()
    init.files = lambda _: [npu(0), {"path": "/dev/npu0mgmt", "identities": {"pci": "241:0"}}]
    assert init.profile(answers=["1", "yes", "2", "", ""])["devicePaths"] == ["/dev/npu[0-9]*mgmt"]
    assert "devicePaths leaves out /dev/npu0," in init.output
    assert "No bypass is known" in init.output


def test_known_hardware_under_another_name_gets_its_bypass(init):
    init.add_node()
    names = ["dri/renderD128", "dri/card1", "kfd"]
    init.files = lambda _: [{"path": f"/dev/{name}", "identities": {"pci": "0000:5e:00.0"}} for name in names]
    found = init.profile()
    assert found["devicePaths"] == ["/dev/dri/card[0-9]*", "/dev/dri/renderD[0-9]*"]
    assert found["allDevicesEnv"] == {"AMD_VISIBLE_DEVICES": "all"}


def test_a_second_run_adds_to_a_built_in_profile_and_copies_none_of_it(init, tmp_path):
    init.add_node(resources={"acme.example/a100": 2})
    init.files = lambda _: [{"path": "/dev/nvidia3"}]
    (base := tmp_path / "base.yaml").write_text("accelerators: [{name: nvidia, resources: [acme.example/h100]}]\n")
    base.chmod(0o600)
    found = init.profile("--config", base)
    assert list(found) == ["name", "resources"]
    assert {"acme.example/h100", "acme.example/a100"} < set(found["resources"])
    assert init.path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("everywhere", "words"), [([NULL], "set probe.runtimeClass"), ([NULL, npu(0)], "Both have /dev/npu0. If those")]
)
def test_pods_that_do_not_differ_give_the_likely_causes(init, everywhere, words):
    init.add_node()
    init.files = lambda _: []
    init.everywhere = everywhere
    assert words in init.refusal()
    assert init.cleaned


def test_a_device_file_that_needs_a_group_is_tried_again_with_it(init):
    init.add_node()

    def files(container):
        has_group = 44 in container.pod["spec"]["securityContext"].get("supplementalGroups", [])
        return [npu(0, read="NPU-aaaa") if has_group else {"path": "/dev/npu0", "needs_group": 44}]

    init.files = files
    settings = init.settings()
    assert (settings["probe"], settings["accelerators"][0]["identity"]) == ({"supplementalGroups": [44]}, "read")


def test_a_device_that_does_not_open_is_said_to_be_a_guess(init):
    init.add_node()
    init.files = lambda _: [{"path": "/dev/npu0", "error": "No such device"}]
    init.profile()
    assert "could not use /dev/npu0: No such device" in init.output


def test_nvidia_gpus_under_another_name_keep_the_built_in_bypasses(init):
    init.add_node(resources={"acme.example/h100": 2})
    init.files = lambda _: [{"path": "/dev/nvidia3"}, {"path": "/dev/nvidiactl"}]
    assert init.profile()["resources"][-1] == "acme.example/h100"
    (loaded,) = loader.load(init.path).accelerators
    assert (loaded.identity, loaded.resources[0], bool(loaded.bypasses)) == ("nvml", "nvidia.com/gpu", True)


def test_a_known_accelerator_needs_no_pod_and_no_question_about_it(init):
    init.fake.add_node("gpu-1", gpus=2, resources={RESOURCE: 1, "rdma/hca": 1})
    assert init.settings() == {}
    assert not init.writes
    assert "Which of these" not in init.output
    assert f"Not tested: {RESOURCE}." in init.output


def test_the_default_is_no_network_device_or_partition(init):
    init.add_node(resources={RESOURCE: 2, f"{RESOURCE}-half": 4, "a.io/nic": 1, "rdma/a": 1})
    init.add_driver("a.io", mac=["1", "2"])
    assert init.profile()["resources"] == [RESOURCE]


def test_network_devices_alone_are_not_taken_by_default(init):
    init.add_node(resources={"acme.example/nic": 2})
    assert init.settings() == {}
    assert not init.pods


def test_the_option_chooses_and_a_class_of_another_name_is_found(init):
    init.add_node(resources={"a.io/x": 2})
    init.add_driver("a.io")
    init.add_driver("accel.other.example", device_class="other")
    assert "several vendors, so name the accelerator with --accelerator" in init.refusal()
    found = init.profile("--accelerator", "accel.other.example")
    assert found["dra"] == [{"driver": "accel.other.example", "deviceClass": "other", "identityAttribute": "uuid"}]
    assert "resources" not in found


def test_an_unknown_name_lists_what_there_is(init):
    init.add_node()
    assert f"The nodes offer: {RESOURCE}" in init.refusal("--accelerator", "acme.example/npus")


def test_without_consent_nothing_is_created(init):
    init.add_node()
    assert init.settings(answers=["1", "no", "", ""]) == {}
    assert not init.writes
    assert f"Not tested: {RESOURCE}." in init.output
    assert yaml.safe_load(uncommented(init.path.read_text()))["accelerators"][0]["resources"] == [RESOURCE]


def test_no_answer_is_no_consent(init):
    init.add_node()
    assert "--yes takes the defaults" in init.refusal(answers=["1"])
    assert not init.writes


def test_a_bad_answer_is_asked_again(init):
    init.add_node()
    assert init.profile(answers=["9", "x", "1", "maybe", "y", "", ""])["resources"] == [RESOURCE]
    assert init.output.count("Answer with a number from 1 to 2.") == 2
    assert "Answer yes or no." in init.output


def test_busy_devices_are_named_as_the_cause(init):
    init.add_node(resources={RESOURCE: 1})
    init.fake.cluster.add(objects.pod("job", "tenant", "npu-1", {RESOURCE: "1"}, None))
    assert f"other workloads use every device of {RESOURCE}" in init.refusal()


def test_taints_are_tolerated_only_with_consent(init):
    init.add_node(taints=["acme.example/npu"])
    assert "has the taint acme.example/npu" in init.refusal(answers=["1", "no", "yes"])
    assert init.profile()["taints"] == ["acme.example/npu"]


def test_a_known_accelerators_taint_is_asked_about(init):
    init.fake.add_node("gpu-1", gpus=2, taints=["dedicated"])
    assert init.settings() == {"probe": {"tolerations": [{"key": "dedicated", "operator": "Exists"}]}}
    assert re.search("Ready: .*secure_accelerator_access", init.output)


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        (
            ["2", "", "pool", "", "a100", ""],
            {"clusterAutoscaling": {"label": "pool", "pool": "a100", "resource": objects.GPU}},
        ),
        (["3", "no"], {"notApplicable": {"cluster_autoscaling": "no"}}),
    ],
)
def test_the_decision_about_autoscaling(init, answers, expected):
    init.fake.add_node("gpu-1", gpus=2)
    assert init.settings(answers=["", *answers]) == expected


def test_the_monitoring_url_is_checked(init):
    init.fake.add_node("gpu-1", gpus=2)
    settings = init.settings(
        answers=["https://me:secret@a.example", "https://a.example", "eyJhbGci.e30.c2ln", "TOKEN", ""]
    )
    assert settings == {"monitoring": {"url": "https://a.example", "tokenEnv": "TOKEN"}}


def test_a_config_to_start_from_is_used_for_the_pods_and_carried_over(init, tmp_path):
    init.add_node()
    (base := tmp_path / "base.yaml").write_text("images: {registry: mirror.example}\nprobe: {labels: {v: 1.40}}\n")
    settings = init.settings("--config", base)
    assert (settings["images"], settings["probe"]) == ({"registry": "mirror.example"}, {"labels": {"v": "1.40"}})
    assert {pod["spec"]["containers"][0]["image"].partition("/")[0] for pod in init.pods} == {"mirror.example"}


@pytest.mark.parametrize("base", ["", "gang: {member: {a: b}, noRoom: full}\nimages: {registry: a.example}\n"])
def test_every_block_can_be_uncommented_at_once(init, tmp_path, base):
    init.add_node()
    (tmp_path / "base.yaml").write_text(base)
    init.settings("--config", tmp_path / "base.yaml")
    init.path.write_text(uncommented(init.path.read_text()))
    config = loader.load(init.path)  # it refuses a key that is given twice
    assert config.gang and config.exporters and config.operator


def test_the_examples_have_no_placeholder_that_would_stay_text():
    config = loader.load(config_text.EXAMPLES)
    assert config.gang.warnings() + config.operator.warnings() == []


def test_text_from_a_container_stays_in_its_comment(init):
    init.add_node()
    init.files = lambda _: [npu(0), {"path": "/dev/x\nnamespace: evil\u2028gang: {}\x1b[31m"}]
    assert list(init.settings()) == ["accelerators"]
    assert "\x1b" not in init.output


def test_what_was_learned_is_written_if_the_rest_cannot_be_read(init):
    init.add_node()
    init.monkeypatch.setattr(checkup, "missing", permissions.missing)
    assert init.profile()["identity"] == "read"
    assert "Could not check the rest of the cluster" in init.output


def test_an_existing_config_is_kept(init):
    init.add_node()
    init.path.write_text("namespace: mine\n")
    done = init()
    assert (done.returncode, init.path.read_text(), init.pods) == (2, "namespace: mine\n", [])
    assert "never overwrites" in done.stderr


def test_a_missing_folder_is_refused_before_any_pod_starts(init):
    init.add_node()
    init.path = init.path.parent / "absent/config.yaml"
    assert "its folder does not exist" in init.refusal()
    assert not init.pods


def test_the_probe_opens_no_standard_device_and_prints_no_variables_value(monkeypatch):
    monkeypatch.setattr(probe, "every_device_file", lambda _: [(Path("/dev/zero"), Path("/dev/zero").stat())])
    monkeypatch.setattr(probe, "try_open", lambda *_: pytest.fail("it was opened"))
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setenv("A_TOKEN", "hunter2")
    answers = []
    probe.run({"known": []}, answers.append)
    assert answers[0]["files"] == [{"path": "/dev/zero", "is_standard": True, "identities": {}}]
    assert "A_TOKEN" in answers[0]["variables"]
    assert "hunter2" not in str(answers)


def test_the_probe_gives_up_on_a_device_that_blocks(monkeypatch, tmp_path):
    def blocks(*_):
        try:
            time.sleep(30)
        except OSError as error:
            return {"error": error.strerror}

    monkeypatch.setattr(probe, "try_open", blocks)
    monkeypatch.setattr(signal, "alarm", lambda seconds: signal.setitimer(signal.ITIMER_REAL, seconds / 100))
    before = signal.signal(signal.SIGALRM, probe.time_out)
    try:
        assert probe.examine(tmp_path, tmp_path.stat(), may_open=True)["error"] == "no answer in 5 seconds"
    finally:
        signal.signal(signal.SIGALRM, before)
