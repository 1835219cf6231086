"""The probe runs a profile's commands for identity and load, as real processes."""

import ast
import os
import time
from pathlib import Path

import pytest

from manifests.probe import commands, inspect, load
from tests.test_probe_devices import ARGS, make

PATHS = ["/dev/npu0", "/dev/npu1"]


def identities(*command, paths=PATHS, seconds=20):
    return commands.identities({"identity_command": list(command), "command_seconds": seconds}, paths)


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().rpartition(")")[2].split()[0] != "Z"


def test_a_command_with_the_path_runs_for_each_device_and_no_shell_reads_it():
    assert identities("echo", "ID$path;$HOME") == ["ID/dev/npu0;$HOME", "ID/dev/npu1;$HOME"]


def test_a_command_without_the_path_lists_the_devices():
    assert identities("printf", r" A\r\n\nB\n") == ["A", "B"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["no-such-program"], r"identityCommand \(no-such-program\) could not be started: No such file"),
        (["sh", "-c", "echo A; echo B; echo no licence >&2; exit 3"], "exited with status 3; its stderr: 'no licence'"),
        (["sh", "-c", "echo no device >&2"], "printed nothing; its stderr: 'no device'"),
        (["sh", "-c", "kill -9 $$"], "was killed by signal 9"),
        (["echo", "A"], "printed 'A', but must print a different ID for each of the 2"),
        (["printf", r"A\nB\nC\n"], "a different ID for each of the 2"),
        (["printf", r"A\nA\n"], "a different ID for each of the 2"),
        (["echo", "serial:", "$path"], "printed 'serial: /dev/npu0', but must print only the ID of /dev/npu0"),
        (["printf", r"SERIAL\n%s\n", "$path"], "only the ID of /dev/npu0"),
        (["printf", r"\000\377%s", "$path"], "only the ID of /dev/npu0"),
    ],
)
def test_a_command_that_gives_no_ids_says_why(command, message):
    with pytest.raises(commands.CommandFailed, match=message):
        identities(*command)


def test_a_command_that_hangs_is_stopped_with_its_child(tmp_path):
    with pytest.raises(commands.CommandFailed, match=r"did not end within 1 s \(timeouts.command\)"):
        identities("sh", "-c", f"sleep 60 & echo $! > {tmp_path}/pid; wait", seconds=1)
    assert not is_running((tmp_path / "pid").read_text().strip())


def test_a_failed_command_leaves_the_device_open_and_unidentified(monkeypatch):
    monkeypatch.setattr(inspect, "MEMORY_DEVICES", -1)  # so that /dev/null counts as a device
    args = {"identity": "none", "identity_command": ["false"], "command_seconds": 20}
    result = inspect.identify(args, [Path(os.devnull)])
    assert [(file["state"], file["identities"]) for file in result["device_files"]] == [("open", [])]
    assert "exited with status 1" in result["identity_error"]
    result = inspect.identify(args | {"identity_command": ["echo", "A"]}, [Path(os.devnull)])
    assert result["device_files"][0]["identities"] == ["A"]


@pytest.fixture
def device(tmp_path):
    (tmp_path / "npu0").touch()
    return tmp_path / "npu0"


def test_the_load_is_stopped_with_children_that_ignore_sigterm_or_leave_the_session(device, tmp_path, monkeypatch):
    monkeypatch.setattr(commands, "STOP_SECONDS", 0.3)
    pids = tmp_path / "pids"
    script = f"""trap '' TERM; setsid sleep 60 & a=$!; sleep 60 < "$1" & echo $$ $a $! > {pids}; wait"""
    opened = []
    deadline = time.monotonic() + 20

    def is_on():
        return time.monotonic() < deadline and not (opened and pids.exists() and pids.read_text())

    commands.keep_busy(["sh", "-c", script, "sh", "$path"], device, is_on, lambda: opened.append(True))
    assert opened == [True]
    assert list(map(is_running, pids.read_text().split())) == [False] * 3


def test_a_load_that_ends_is_started_again_and_one_that_opens_nothing_is_not_reported_to(device, tmp_path):
    runs = tmp_path / "runs"
    runs.touch()
    opened = []
    command = ["sh", "-c", f"echo >> {runs}; sleep 0.05"]
    commands.keep_busy(command, device, lambda: runs.stat().st_size < 3, lambda: opened.append(True))
    assert (runs.stat().st_size, opened) == (3, [])


def test_a_load_that_fails_is_answered_with_its_stderr(device, monkeypatch):
    monkeypatch.setattr(load, "signal", lambda: "on")
    monkeypatch.setattr(load, "device_nodes", lambda args: [device])
    answers = []
    load.run({"load_command": ["sh", "-c", "echo no kernel >&2; exit 2"]}, answers.append)
    assert answers == [{"signal": "on"}, {"cannot": "loadCommand (sh) exited with status 2; its stderr: 'no kernel'"}]


def test_the_files_that_the_profile_does_not_name_are_listed(tmp_path):
    own, other, _ = (make(tmp_path, name, minor) for minor, name in enumerate(["gpu0", "npu0", "ctl"]))
    make(tmp_path, "copy/gpu0", 0)
    args = ARGS | {"control_devices": ["ctl"]}
    assert inspect.unmatched(args, [own], (str(tmp_path),)) == [str(other)]


def test_the_probe_has_no_syntax_that_a_profiles_image_may_lack():
    sources = list(Path(commands.__file__).parent.glob("*.py"))
    assert all(ast.parse(path.read_text(), feature_version=(3, 10)).body for path in sources)
