"""Faults that resemble a mistake in the config are not excused, and a mistake does not hide a leak."""

import pytest

from aiconform.inventory import spelling
from tests.fake_cluster import objects
from tests.fake_cluster.add_ons import NodeAutoscaler
from tests.verdicts.test_doctor_warnings import examine
from tests.verdicts.test_profile_mistakes import (
    ACCESS,
    EXACT,
    NOTHING,
    OFFER,
    PROFILE,
    describe,
    file,
    holders_see,
    set_attributes,
    with_offer,
)

INIT = "Init containers and sidecars get only what they requested (device plugin)"
ANOTHER = "A pod with one device cannot get another (device plugin)"
PER_CONTAINER = "Access is per container, not per pod (device plugin)"
LATER = "Access stays the same over time, and ends with the pod (device plugin)"
SIDE_FILES = {"devicePaths": ["/dev/accel/accel_controlD*"]}
CHIPS = ["/dev/accel/accel0", "/dev/accel/accel1"]
TWO_FILES = [file("/dev/nvidia0", number="1:0"), file("/dev/nvidia1", number="1:1")]


def with_side_files(fake, unmatched, **keys):
    describe(fake, **SIDE_FILES, **keys)
    fake.kubelet.visible = lambda container: [file("/dev/accel/accel_controlD0", uuid) for uuid in container.granted]
    fake.kubelet.unmatched = lambda container: ["/dev/tty", "/dev/pts/0", "/dev/kvm", *unmatched(container)]


@pytest.mark.parametrize("title", [EXACT, NOTHING, INIT, PER_CONTAINER, LATER])
def test_a_pattern_for_side_files_does_not_hide_a_leak_to_every_container(fake, title):
    with_side_files(fake, lambda _: CHIPS)
    fake.scenario(ACCESS, title).assert_inconclusive(r'set devicePaths to \["/dev/accel/accel\[0-9]\*"]')


def test_nor_a_leak_of_one_device(fake):
    with_side_files(fake, lambda _: CHIPS[:1])
    fake.scenario(ACCESS, NOTHING).assert_inconclusive("it has /dev/accel/accel0, .* under controlDevices")


def test_nor_a_leak_by_a_holders_bypass(fake):
    with_side_files(
        fake,
        lambda container: CHIPS[: len(container.granted) + ("EVERY" in str(container.spec.get("env")))],
        allDevicesEnv={"EVERY": "all"},
    )
    fake.scenario(ACCESS, ANOTHER).assert_inconclusive("it has /dev/accel/accel0, /dev/accel/accel1")


@pytest.mark.parametrize("title", [EXACT, NOTHING, INIT, ANOTHER])
def test_one_unmatched_file_for_each_allocated_device_does_no_harm(fake, title):
    with_side_files(fake, lambda container: CHIPS[: len(container.granted)], allDevicesEnv={"EVERY": "all"})
    fake.scenario(ACCESS, title).assert_passed()


def test_unmatched_files_do_not_excuse_a_leak(fake):
    with_side_files(fake, lambda _: CHIPS)
    fake.kubelet.visible = lambda _: [file(f"/dev/accel/accel_controlD{n}", f"ID-{n}") for n in range(2)]
    fake.scenario(ACCESS, NOTHING).assert_failed("was allocated no accelerator")
    fake.scenario(ACCESS, EXACT).assert_failed("can open 2 device")


@pytest.mark.parametrize(
    ("control", "outcome"),
    [
        ("/dev/nvidiactl", "failed"),
        ("/dev/nvidia-caps/*", "failed"),
        ("/dev/nvidia*", "inconclusive"),
        ("/dev/nvidia[1-3]", "inconclusive"),
        ("nvidia0", "inconclusive"),
    ],
)
def test_control_devices_cast_doubt_on_built_in_paths_only_where_they_overlap(fake, control, outcome):
    fake.configure(accelerators=[{"name": "nvidia", "controlDevices": [control]}])
    fake.add_node("gpu-1", gpus=2)
    holders_see(fake, unmatched=["/dev/nvidia-uvm"])
    getattr(fake.scenario(ACCESS, EXACT), f"assert_{outcome}")("sees no accelerator device file")


@pytest.mark.parametrize("published", ["{}", "1{}"])
def test_no_numbering_makes_two_devices_of_one(fake, published):
    describe(fake, dra=True)
    fake.configure(accelerators=[PROFILE | {"identity": "read", "dra": [OFFER | {"identityAttribute": "index"}]}])
    set_attributes(fake, index=published)
    holders_see(fake, file("/dev/nvidia0", "0"), file("/dev/nvidia1", "1"))
    fake.scenario(ACCESS, "A holder opens exactly what it was granted (DRA)").assert_failed("was allocated 1?0, but")


@pytest.mark.parametrize("title", [EXACT, INIT])
@pytest.mark.parametrize(
    ("profile", "files", "outcome", "reason"),
    [
        ({"name": "nvidia"}, TWO_FILES, "failed", r"allocated 1 device\(s\), but can open /dev/nvidia0, /dev/nvidia1"),
        (PROFILE, TWO_FILES, "inconclusive", "not its own, or each device has several such files.* printed 'A'"),
        ({"name": "nvidia"}, [one | {"number": "1:0"} for one in TWO_FILES], "inconclusive", "cannot identify it"),
    ],
)
def test_more_files_than_devices_and_no_ids(fake, title, profile, files, outcome, reason):
    fake.configure(accelerators=[profile | {"identityCommand": ["smi"]}])
    fake.add_node("gpu-1", gpus=2)
    holders_see(fake, *files)
    fake.kubelet.programs["inspect"] = lambda container: (
        {"identity_error": "identityCommand (smi) printed 'A'"} if container.granted else {}
    )
    getattr(fake.scenario(ACCESS, title), f"assert_{outcome}")(reason)


def broken_autoscaler(fake, pool, other, *, dra=False, **offer):
    NodeAutoscaler(fake, dra=dra).grows = False
    fake.configure(clusterAutoscaling={"pool": pool})
    fake.add_node("other-1", labels={objects.POOL_LABEL: other}, **offer)


@pytest.mark.parametrize(
    ("pool", "other", "gpus"),
    [("gpu-pool", "cpu-pool", 0), ("gpu-pool", "gpu-pools", 0), ("gpu-a100", "gpu-h100", 1), ("pool-2", "pool-1", 1)],
)
def test_another_pool_does_not_excuse_the_autoscaler(fake, pool, other, gpus):
    broken_autoscaler(fake, pool, other, gpus=gpus)
    assert f"has the values {other}." in examine(fake, "cluster_autoscaling").warnings[-1]
    result = fake.scenario("cluster_autoscaling")
    result.assert_failed("did not grow").assert_remedy(f"If you meant {objects.POOL_LABEL}={other},")


def test_a_misspelled_pool_of_dra_devices(fake):
    broken_autoscaler(fake, "gpu-pol", "gpu-pool", dra=True, dra_gpus=1)
    assert examine(fake, "cluster_autoscaling").warnings[-1] == f"Did you mean {objects.POOL_LABEL}=gpu-pool?"


def test_another_label_that_is_true_does_not_excuse_the_autoscaler(fake):
    NodeAutoscaler(fake).grows = False
    fake.configure(clusterAutoscaling={"label": "example.com/a100", "pool": "true"})
    fake.add_node("other-1", gpus=1, labels={"example.com/h100": "true"})
    fake.scenario("cluster_autoscaling").assert_failed("did not grow")


@pytest.mark.parametrize("other", ["gpu-pol", "GPU_pool", "gpupool", "gpu-poll", "gup-pool", "gpus-pool"])
def test_a_slip_of_the_keyboard(other):
    assert spelling.is_same_name("gpu-pool", other)


@pytest.mark.parametrize(
    "names", ["gpu-pool cpu-pool", "gpu-east gpu-west", "b200 gb200", "gpua100 gpuh100", "pool-a pool-b", "l40 l40s"]
)
def test_the_name_of_something_else(names):
    assert not spelling.is_same_name(*names.split())


@pytest.mark.parametrize(
    ("configured", "offered", "outcome"),
    [
        ("acme.example/gpu", "acme.example/sgx", "skipped"),
        ("acme.example/gpu", "zeta.example/gpu", "skipped"),
        ("acme.example/gpu-a100", "acme.example/gpu-h100", "skipped"),
        ("acme.example/slice-*", "acme.example/sgx", "skipped"),
        ("acme.example/slise-*", "acme.example/slice-1g.5gb", "inconclusive"),
        ("acme.org/gpu", "acme.example/gpu", "inconclusive"),
        ("amce.example/*", "acme.example/gpu", "inconclusive"),
    ],
)
def test_a_resources_domain_and_name_are_compared_separately(fake, configured, offered, outcome):
    fake.configure(accelerators=[{"name": "acme", "resources": [configured], "devicePaths": ["/dev/acme*"]}])
    fake.add_node("gpu-1", dra_gpus=2, resources={offered: 2})
    reason = f"Did you mean {offered}" if outcome == "inconclusive" else "no known accelerator through device plugin"
    getattr(fake.scenario(ACCESS, EXACT), f"assert_{outcome}")(reason)


def test_another_driver_of_the_vendor_is_no_misspelling(fake):
    with_offer(fake, driver="nic.nvidia.com")
    assert "Did you mean" not in str(examine(fake, "dra_support").problems)


def versions(fake, labels, keys, seen):
    sources = {part: {"labels": [key], "seen": f"/opt/{part}"} for part, key in zip(seen, keys, strict=True)}
    describe(fake, labels=labels, versions=sources)
    fake.kubelet.programs["versions"] = lambda _: {"versions": {part: {"version": seen[part]} for part in seen}}
    return fake.scenario("driver_runtime_management", "a container sees")


def test_a_similar_label_does_not_excuse_a_wrong_version(fake):
    labels = {"acme/driver-version": "1.0.0", "acme/driver-version-desired": "2.0.0"}
    result = versions(fake, labels, ["acme/driver-version"], {"driver": "2.0.0"})
    result.assert_failed("wrong driver version").assert_remedy("label acme/driver-version-desired=2.0.0")


@pytest.mark.parametrize(("runtime", "outcome"), [("2.0", "failed"), ("1.0", "inconclusive")])
def test_a_runtime_with_the_drivers_version_is_no_swap(fake, runtime, outcome):
    labels = {"acme/kmd": "1.0", "acme/sdk": "2.0"}
    result = versions(fake, labels, labels, {"driver": "2.0", "runtime": runtime})
    getattr(result, f"assert_{outcome}")("has the label acme/kmd=1.0")
