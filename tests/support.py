"""Runs the product the way a user does, and reads what it leaves."""

import contextlib
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from aiconform.checklist import CATEGORIES, CATEGORY_OF, LEVELS
from aiconform.documents import overlay

ROOT = Path(__file__).parents[1]
COMMAND = str(Path(sys.executable).with_name("aiconform"))
IN_CI = os.environ.get("CI", "").lower() not in ("", "0", "false")
IDLE = "disaggregated_inference"  # the lab does not offer it, so a run of it creates nothing
OPTIONAL = [name for name in CATEGORY_OF if name not in LEVELS["1.34"] and name not in CATEGORIES["kubeflow"]]
LAB_OPTIONS = os.environ.get("AICONFORM_TEST_LAB_OPTIONS", "").split()


def environment(**extra):
    theirs = ("KUBECONFIG", "AICONFORM_CONFIG", "ARGS", "MAKEFLAGS")  # `make test ARGS=-x` exports the last two
    inherited = {key: value for key, value in os.environ.items() if key not in theirs}
    return inherited | {key: str(value) for key, value in extra.items()}


def aiconform(*arguments, env=None, check=False, **options):
    done = subprocess.run(
        [COMMAND, *map(str, arguments)], capture_output=True, text=True, env=environment(**env or {}), **options
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def missing(what):
    """For a tool that `make test` cannot install. CI must have it."""
    (pytest.fail if IN_CI else pytest.skip)(f"{what} is not installed")


def eventually(check, seconds=60, every=0.2):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(every)
    return result


@dataclass
class Result:
    status: int
    output: str
    folder: Path

    @property
    def report(self):
        assert (self.folder / "report.json").exists(), self.output
        return json.loads((self.folder / "report.json").read_text())

    def requirement(self, name):
        return next(entry for entry in self.report["requirements"] if entry["id"] == name)

    def scenarios(self, name):
        return {scenario["name"]: scenario for scenario in self.requirement(name)["scenarios"]}

    def applied(self):
        scenarios = [scenario for entry in self.report["requirements"] for scenario in entry["scenarios"]]
        return [obj for scenario in scenarios for step in scenario["steps"] for obj in step["applied"]]

    def verdicts(self):
        return {entry["id"]: entry["verdict"] for entry in self.report["requirements"]}


@dataclass
class Running:
    process: subprocess.Popen
    folder: Path

    def result(self, seconds=None):
        return Result(self.process.wait(seconds), self.folder.with_name("output").read_text(), self.folder)


class LabHandle:
    def __init__(self, name, folders):
        self.env, self.folders = {"AICONFORM_LAB": name}, folders

    def __call__(self, *arguments, check=True, **options):
        return aiconform("lab", *arguments, env=self.env, check=check, **options)

    def kubectl(self, *arguments, **options):
        return self("exec", "--", "kubectl", *arguments, **options).stdout

    def apply(self, *objects):
        self.kubectl("apply", "-f", "-", input=yaml.safe_dump_all(objects))

    def status(self, key):
        return dict(line.split(": ", 1) for line in self("status").stdout.splitlines()[1:])[key]

    def settings(self):
        return yaml.safe_load(Path(self.status("config")).read_text())

    def kubeconfig_of(self, account, path, namespace="default"):
        document = yaml.safe_load(Path(self.status("kubeconfig")).read_text())
        document["users"][0]["user"] = {"token": self.kubectl("create", "token", account, "-n", namespace).strip()}
        path.write_text(yaml.safe_dump(document))
        return path

    def processes(self):
        """The command line of each of its processes, by id."""
        found = {}
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if f"AICONFORM_LAB={self.env['AICONFORM_LAB']}\0".encode() in (process / "environ").read_bytes():
                    found[int(process.name)] = (process / "cmdline").read_text().replace("\0", " ")
        return found

    def our_namespaces(self):
        return self.kubectl("get", "namespaces", "-l", "aiconform.io/run", "-o", "name").split()

    def our_pods(self):
        return self.kubectl("get", "pods", "-A", "-l", "aiconform.io/run", "--no-headers")

    @contextlib.contextmanager
    def broken(self, *faults):
        try:
            self("fault", "on", *faults)
            yield
        finally:
            self("fault", "off", *faults)

    def run(self, *requirements, **options):
        return self.start(*requirements, **options).result()

    def start(self, *requirements, config=None, flags=(), kubeconfig=None, sweep=False, bare=False, env=None):
        """Without `sweep`, the run deletes its namespace but does not wait the seconds until it has gone.

        With `bare`, the config describes no add-on: only the accelerator, and the lab's deadlines.
        """
        folder = self.folders.mktemp("run")
        kubeconfig = kubeconfig or (self.status("kubeconfig") if bare else None)
        base = self.settings() if kubeconfig else {}
        config = overlay({key: base[key] for key in base if not bare or key in ("accelerators", "timeouts")}, config)
        (folder / "config.yaml").write_text(
            yaml.safe_dump(overlay(config, {} if sweep else {"timeouts": {"sweep": 0.01}}))
        )
        arguments = [part for name in requirements for part in ("-r", name)]
        arguments += ["--kubeconfig", kubeconfig] if kubeconfig else ["--lab"]
        command = [COMMAND, "run", *arguments, *flags, "--config", folder / "config.yaml", "-o", folder / "out"]
        with (folder / "output").open("w") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, env=environment(**self.env, **env or {}))
        return Running(process, folder / "out")
