"""Runs the probe program on this machine's NVIDIA GPU as a pod would, with nvidia-smi as the independent witness."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from aiconform.config import Accelerator

PROBE = Path(__file__).parents[2] / "manifests/probe"
NVIDIA = Accelerator(name="nvidia")
POD_USER = 65532
# The probe needs no package, and a pod's user may be unable to read the virtual environment.
PYTHON = shutil.which("python3", path=os.defpath) or sys.executable


def eventually(read, holds, seconds=60):
    """Return the first reading that holds."""
    deadline = time.monotonic() + seconds
    while not holds(value := read()):
        assert time.monotonic() < deadline, f"the last reading was {value!r}"
        time.sleep(0.1)
    return value


class Probe:
    def __init__(self, folder, verb, args, env):
        shutil.copytree(PROBE, folder / "probe", ignore=shutil.ignore_patterns("__pycache__"))
        self.folder = folder
        self.send("")
        args = NVIDIA.model_dump(include={"device_paths", "control_devices", "identity", "library_paths"}) | args
        user = {"user": POD_USER, "group": 0, "extra_groups": []} if os.geteuid() == 0 else {}
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                [PYTHON, "-Es", "-m", "probe", verb, json.dumps(args | {"run": "gpu"})],
                cwd=folder,
                env={"HOME": "/", "LD_LIBRARY_PATH": ":".join(NVIDIA.library_paths)} | env,
                stdout=log,
                stderr=log,
                **user,
            )

    def send(self, value):
        """Replace the file in one step, as the kubelet does."""
        (self.folder / "next").write_text(value)
        (self.folder / "next").replace(self.folder / "probe/signal")

    def _latest(self):
        log = (self.folder / "log").read_text()
        assert self.process.poll() is None, log
        lines = [line for line in log.splitlines(keepends=True) if line.startswith("aiconform gpu ")]
        return json.loads(lines[-1].split(" ", 2)[2]) if lines and lines[-1].endswith("\n") else None

    def result(self):
        return eventually(self._latest, bool)

    def signal(self, value):
        self.send(value)
        result = eventually(self.result, lambda result: result.get("signal") == value or "cannot" in result)
        assert "cannot" not in result
        return result

    def peak_mib(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) // 1024


@pytest.fixture
def smi():
    """Return a function that reads one field of the GPU. Each test starts when the GPU is idle."""
    assert shutil.which("nvidia-smi"), "these tests need a machine with an NVIDIA GPU and nvidia-smi"

    def query(field):
        command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader,nounits"]
        first, *others = subprocess.check_output(command, text=True).splitlines()
        assert not others, "these tests need a machine or a container with exactly one GPU"
        return int(first) if first.isdigit() else first

    eventually(lambda: query("utilization.gpu"), lambda percent: percent == 0)
    return query


@pytest.fixture
def start(smi):
    started = []
    with tempfile.TemporaryDirectory() as folder:  # the pod's user cannot enter pytest's own folders
        Path(folder).chmod(0o755)

        def start(verb, env=None, **args):
            started.append(Probe(Path(folder, str(len(started))), verb, args, env or {}))
            return started[-1]

        yield start
        for probe in started:
            probe.process.kill()
            probe.process.wait()
