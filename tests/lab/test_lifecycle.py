"""Starting and stopping. These use a lab of their own."""

import contextlib
import json
import os
import signal
import subprocess
import tarfile
from pathlib import Path

import pytest

from tests.in_process import invoke
from tests.lab.scenarios import NO_POD, assert_passed
from tests.support import COMMAND, LabHandle, Result, aiconform, environment, eventually

pytestmark = [pytest.mark.lab, pytest.mark.install]
SYSCTLS = ("kernel/panic", "kernel/panic_on_oops", "vm/overcommit_memory", "vm/panic_on_oom", "net/ipv4/ip_forward")


def machine():
    """What a lab could leave behind or change, seen without the lab's own code."""
    namespaces = set()
    for link in Path("/proc").glob("[0-9]*/ns/net"):
        with contextlib.suppress(OSError):
            namespaces.add(link.readlink())
    return {
        "network namespaces": namespaces,
        "mounts": Path("/proc/self/mounts").read_text(),
        "cgroups": {path for path, _, _ in os.walk("/sys/fs/cgroup") if "aiconform" in path or "kubepods" in path},
        "interfaces": set(Path("/sys/class/net").iterdir()),
        "block devices": set(Path("/sys/block").iterdir()),
        "sysctls": [Path("/proc/sys", name).read_text() for name in SYSCTLS],
        "folders": {
            path for top in ("/etc", "/opt", "/run", "/var/lib", "/usr/libexec") for path in Path(top).glob("*/")
        },
    }


def verb(lab, *arguments, check=True):
    return invoke("lab", *arguments, env=lab.env, check=check)


@pytest.fixture
def own(tmp_path_factory):
    lab = LabHandle("lifecycle", tmp_path_factory)
    verb(lab, "down")
    before = machine()
    yield lab
    verb(lab, "down")
    assert lab.processes() == {}
    assert machine() == before
    assert verb(lab, "status", check=False).stdout == "down\n"


def renamed_image(source, target, name):
    with tarfile.open(source) as old, tarfile.open(target, "w") as new:
        old.extractall(target.parent / "image", filter="data")
        manifest = target.parent / "image/manifest.json"
        manifest.write_text(json.dumps([json.loads(manifest.read_text())[0] | {"RepoTags": [name]}]))
        for member in old.getnames():
            new.add(target.parent / "image" / member, member)
    return target


def test_every_verb_and_then_a_crash(own, tmp_path):
    assert "not running" in verb(own, "kubeconfig", check=False).stderr
    own("up")
    assert "already up" in verb(own, "up").stderr
    kubeconfig = Path(verb(own, "kubeconfig").stdout.strip())
    assert kubeconfig.stat().st_mode & 0o077 == 0
    assert own("exec", "--", "kubectl", "get", "nodes", "-o", "name").stdout.split() == ["node/node-1", "node/node-2"]
    echoed = own("exec", "--", "sh", "-c", "cat; exit 7", input="in", check=False)
    assert (echoed.stdout, echoed.returncode) == ("in", 7)

    verb(own, "fault", "on", "dead-device")
    assert "faults: dead-device\n" in verb(own, "status").stdout
    verb(own, "fault", "off", "dead-device")
    assert "faults: none\n" in verb(own, "status").stdout

    (tmp_path / "junk.tar").write_text("not an image")
    assert verb(own, "load", tmp_path / "junk.tar", check=False).returncode == 2
    python = own.layout.images / "python.tar"
    verb(own, "load", renamed_image(python, tmp_path / "mine.tar", "mine:1"))
    program = "import socket, time; print(socket.gethostbyname('kubernetes.default'), flush=True); time.sleep(600)"
    for node in ("node-1", "node-2"):
        placed = "--overrides=" + json.dumps({"spec": {"nodeName": node}})
        own.kubectl("run", node, "--image=mine:1", placed, "--", "python3", "-c", program)
        assert eventually(lambda node=node: own.kubectl("logs", node, check=False)) == "10.96.0.1\n"

    for pid, command in own.processes().items():
        if "aiconform.lab.control" in command:
            os.kill(pid, signal.SIGKILL)
    eventually(lambda: "crashed" in verb(own, "status", check=False).stdout)


def test_down_clears_an_up_that_was_killed(own):
    with subprocess.Popen([COMMAND, "lab", "up"], env=environment(**own.env)) as up:
        eventually(lambda: any("containerd" in command for command in own.processes().values()), 600)
        up.kill()
    assert own.processes()
    assert verb(own, "status", check=False).returncode == 1


def test_a_run_stops_the_lab_that_it_started(own, tmp_path):
    (tmp_path / "c").write_text("timeouts: {sweep: 0.01}")
    done = aiconform("run", "--lab", "--scenario", NO_POD, "--config", "c", env=own.env, cwd=tmp_path)
    assert_passed(Result(done.returncode, done.stdout + done.stderr, tmp_path / "reports/latest"))
    assert own.processes() == {}
