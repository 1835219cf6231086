"""A lab that runs from a copy of the package, so that its programs can be changed without editing a checkout."""

import contextlib
import os
import shutil
import signal
import subprocess
import sysconfig
import tempfile
import time
import uuid
import venv
from pathlib import Path

from aiconform.kube.client import ApiError
from aiconform.kube.objects import name_of
from aiconform.kube.wait import NotYet, Timeout, wait_for
from aiconform.lab import addons, health
from aiconform.lab.layout import NODES
from tests.mutate import edits
from tests.support import LabHandle, environment

SYSTEM = "/api/v1/namespaces/lab-system"
MODULES = {"driver": "sim.driver"} | {name: f"standins.{name}" for name in ("autoscaler", "composer", "inference")}


class PrivateLab(LabHandle):
    def __init__(self, suite, folder):
        super().__init__("mutate", None)
        self.folder = folder
        self.original = suite.package / "lab"
        self.copy = folder / "src/aiconform/lab"
        self.mutants = {}  # by file, the id of the mutant that it holds
        shutil.copytree(suite.package, self.copy.parent)
        venv.create(folder / "venv", symlinks=True)  # the lab's programs get no PYTHONPATH
        packages = Path(sysconfig.get_path("purelib", vars={"base": str(folder / "venv")}))
        (packages / "copy.pth").write_text("\n".join([str(folder / "src"), *suite.import_path]))

    def command(self, verb):
        program = [self.folder / "venv/bin/python", "-P", "-c", "from aiconform.cli import main; main()"]
        # In a session of its own, so that a Ctrl-C does not leave the lab half stopped.
        subprocess.run([*program, "lab", verb], env=environment(**self.env), check=True, start_new_session=True)

    def wait_until_healthy(self, seconds):
        wait_for("the lab", lambda: health.check(self.layout, self.cluster), seconds, tolerate_api_errors=True)

    def _pods(self, program):
        apps = addons.PHASES if program == "engine" else [program]
        return self.cluster.list(f"{SYSTEM}/pods", labelSelector=f"app in ({','.join(apps)})")

    def _restart(self, program):
        if program not in MODULES:
            for pod in self._pods(program):
                self.cluster.delete(f"{SYSTEM}/pods/{name_of(pod)}", at_once=True)
            return
        for pid, command in self.processes().items():  # the lab starts it again
            if f" -m aiconform.lab.{MODULES[program]} " in command:
                os.kill(pid, signal.SIGKILL)
        if program == "driver":  # the new driver would not replace a slice that it does not publish
            self.cluster.delete(health.SLICES)

    def _logs(self, program):
        if program == "driver":
            return [(self.layout.logs / f"{node.name}-driver.log").read_text(errors="replace") for node in NODES]
        if program in MODULES:
            return [(self.layout.logs / f"{program}.log").read_text(errors="replace")]
        return [self.cluster.text(f"{SYSTEM}/pods/{name_of(pod)}/log") for pod in self._pods(program)] or [""]

    def load(self, mutants):
        """Make the lab run these mutants, given by file, and no others. Return the ids of those that started."""
        marks = {}
        for file in mutants.keys() | self.mutants.keys():
            source = (self.original / file).read_text()
            marks[file] = uuid.uuid4().hex
            if file in mutants:
                source = edits.mutated(file, source, mutants[file])
            path = self.copy / file
            path.write_text(f"print({marks[file]!r}, flush=True)\n{source}")
            for compiled in path.parent.glob(f"__pycache__/{path.stem}.*"):
                compiled.unlink()
            if file.startswith("standins/"):
                self.cluster.patch(f"{SYSTEM}/configmaps/stand-ins", {"data": {path.name: path.read_text()}})
        self.mutants = mutants
        for program in {edits.TARGETS[file].program for file in marks}:
            self._restart(program)

        def started():
            for file, mark in list(marks.items()):
                with contextlib.suppress(ApiError):
                    if all(mark in log for log in self._logs(edits.TARGETS[file].program)):
                        del marks[file]
            if marks:
                raise NotYet(f"{', '.join(marks)} did not start")

        if marks:
            with contextlib.suppress(Timeout):
                wait_for("the changed programs", started, 40)
            time.sleep(2)  # for them to listen, and for the kubelet to report what the new driver advertises
        with contextlib.suppress(*[Timeout] if mutants else []):  # a mutant may well keep the lab from being healthy
            self.wait_until_healthy(12 if mutants else 90)
        return {mutant for file, mutant in mutants.items() if file not in marks}

    def reset(self):
        """Delete what a run left. If a mutant keeps something from going, restore the lab's own programs first."""
        if self.mutants:
            with contextlib.suppress(Timeout):
                self.clear(seconds=40)
                return
            self.load({})  # such as an operator that never removes its finalizer
        self.clear()


@contextlib.contextmanager
def running(suite):
    with tempfile.TemporaryDirectory(prefix="mutate-") as folder:
        lab = PrivateLab(suite, Path(folder))
        try:
            if lab.layout.state.exists():
                lab.command("down")
            lab.command("up")
            yield lab
        finally:
            shutil.copytree(lab.original, lab.copy, dirs_exist_ok=True)  # `lab down` imports files that have mutants
            lab.command("down")
