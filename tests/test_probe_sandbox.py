"""The probe's search for what a sandbox must hide, run on this machine's loopback and in a temporary folder."""

import os
import socket
import stat
import uuid

import pytest

from manifests.probe import network, sandbox

ARGS = {"seek": "mark", "pods": [], "listeners": []}


def test_both_listeners_are_reached_and_known_by_their_answer():
    mark = uuid.uuid4().hex
    listener = network.listen(mark, 0)
    assert network.reachable([listener], mark) == [
        f"a listener on 127.0.0.1:{listener['port']}",
        f"the abstract socket @{listener['abstract']}",
    ]
    assert network.reachable([listener], "another run's mark") == []


def test_a_port_that_is_taken_gives_way_to_another():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert network.listen(uuid.uuid4().hex, port)["port"] != port


def test_the_view_has_the_loopback_interface_and_the_root_mount():
    view = sandbox.view()
    assert "127.0.0.1" in view["addresses"]
    assert "lo" in view["interfaces"]
    assert "/" in view["mounts"]


def test_a_folder_of_the_host_is_found_under_any_prefix(tmp_path):
    (tmp_path / "host/var/lib/kubelet").mkdir(parents=True)
    (tmp_path / "var/lib/kubelet-docs").mkdir(parents=True)
    assert sandbox.search(ARGS, tmp_path)["found"]["files"] == [f"{tmp_path}/host/var/lib/kubelet"]


@pytest.mark.parametrize("opens", [True, False])
def test_device_files_of_memory_and_disks_are_known_by_their_numbers(tmp_path, monkeypatch, opens):
    devices = {"ram": (stat.S_IFCHR, 1, 1), "mem": (stat.S_IFCHR, 1, 3), "disk": (stat.S_IFBLK, 8, 0)}
    try:
        for name, (kind, major, minor) in devices.items():
            os.mknod(tmp_path / name, kind, os.makedev(major, minor))
    except PermissionError:
        pytest.skip("this user may not create device files")
    monkeypatch.setattr(sandbox, "can_open", lambda path: opens)  # so that this machine's memory is never opened
    result = sandbox.search(ARGS, tmp_path)
    assert result["found" if opens else "devices"]["memory"] == [f"{tmp_path}/ram"]
    assert result["devices" if opens else "found"]["memory"] == []
    assert result["devices"]["files"] == [f"{tmp_path}/disk"]
