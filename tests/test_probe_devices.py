"""The probe finds device files under other paths, opens those that allow one direction, and notices changes."""

import errno
import os
import stat
import time
from pathlib import Path

import pytest

from manifests.probe import inspect, watch

EXPERIMENTAL = 60  # a major number with no driver behind it
ARGS = {"device_paths": ["/dev/gpu[0-9]*", "/dev/vfio/[0-9]*"], "control_devices": ["/dev/gpu9"], "identity": "pci"}


def make(folder, name, minor):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.mknod(path, stat.S_IFCHR, os.makedev(EXPERIMENTAL, minor))
    except PermissionError:
        pytest.skip("this user may not create device files")
    return path


def test_a_device_is_found_in_another_folder_and_by_its_number(tmp_path):
    names = ["host/dev/gpu0", "vfio/7", "renamed", "gpu9", "pts/7", "other"]
    paths = [make(tmp_path, name, minor) for minor, name in enumerate(names)]
    (tmp_path / "gpu1").write_text("a regular file")
    args = ARGS | {"known_devices": [inspect.number_of(paths[2].stat())]}
    assert set(inspect.elsewhere(args, [], (str(tmp_path),))) == set(paths[:3])


def test_a_second_path_to_a_pods_own_device_is_not_another_device(tmp_path):
    own = make(tmp_path, "gpu0", 0)
    make(tmp_path, "copy/gpu0", 0)
    assert inspect.elsewhere(ARGS, [own], (str(tmp_path),)) == []


@pytest.mark.parametrize("allowed", [os.O_RDONLY, os.O_WRONLY])
def test_a_device_that_opens_in_one_direction_is_open(monkeypatch, allowed):
    def cgroup(path, access, deadline):
        if access != allowed:
            raise PermissionError(errno.EPERM, "Operation not permitted")
        return os.open(os.devnull, access)

    monkeypatch.setattr(inspect, "open_when_ready", cgroup)
    monkeypatch.setattr(inspect, "MEMORY_DEVICES", -1)  # so that /dev/null counts as a device
    assert inspect.try_open(Path("/dev/gpu0"), "pci")["state"] == "open"


def test_a_file_that_comes_and_goes_is_reported_after_the_restart(tmp_path, monkeypatch, clock):
    def sleep(seconds):
        pass_time(seconds)
        late.touch() if 2 <= time.monotonic() - start < 4 else late.unlink(missing_ok=True)

    late = tmp_path / "gpu0"
    start = time.monotonic()
    pass_time = time.sleep
    monkeypatch.setattr(time, "sleep", sleep)
    args = ARGS | {"device_paths": [f"{tmp_path}/gpu*"], "seconds": 6, "folder": str(tmp_path)}
    answers = []
    with pytest.raises(SystemExit):
        watch.run(args, answers.append)
    watch.run(args, answers.append)
    assert [answer["restarted"] for answer in answers] == [False, True]
    assert [len(view["device_files"]) for view in answers[1]["views"]] == [0, 1, 0]
