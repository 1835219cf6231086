"""Runs the product the way a user does, and reads what it leaves."""

import contextlib
import dataclasses
import functools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

from aiconform import yaml_output
from aiconform.checklist import CATEGORIES, CATEGORY_OF, LEVELS
from aiconform.config import Config
from aiconform.documents import overlay
from aiconform.framework.labels import RUN_LABEL
from aiconform.kube.client import Cluster
from aiconform.kube.objects import name_of
from aiconform.lab.layout import Lab
from aiconform.runner import cleanup as sweeping
from aiconform.runner import leftovers

ROOT = Path(__file__).parents[1]
COMMAND = str(Path(sys.executable).with_name("aiconform"))
IN_CI = os.environ.get("CI", "").lower() not in ("", "0", "false")
IDLE = "disaggregated_inference"  # unless the config describes a deployment, a run of it creates nothing
OPTIONAL = [name for name in CATEGORY_OF if name not in LEVELS["1.34"] and name not in CATEGORIES["kubeflow"]]
LAB_OPTIONS = os.environ.get("AICONFORM_TEST_LAB_OPTIONS", "").split()


def environment(**extra):
    theirs = ("KUBECONFIG", "AICONFORM_CONFIG", "ARGS", "MAKEFLAGS")  # `make test ARGS=-x` exports the last two
    inherited = {key: value for key, value in os.environ.items() if key not in theirs}
    inherited.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of hundreds of commands compiles the package again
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


@dataclasses.dataclass
class Result:
    status: int
    output: str
    folder: Path
    left_behind: list | None = None  # what was in the cluster as the run ended, if that was looked at
    disturbed_tenants: list | None = None  # likewise, the other users' pods that no longer ran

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


@dataclasses.dataclass
class Running:
    process: subprocess.Popen
    folder: Path

    def result(self, seconds=None):
        return Result(self.process.wait(seconds), self.folder.with_name("output").read_text(), self.folder)


class LabHandle:
    """A lab. Calling it runs `aiconform lab ...`, which costs a second of CPU; its other methods avoid that."""

    def __init__(self, name, folders):
        self.env = {"AICONFORM_LAB": name}
        self.folders = folders
        self.layout = dataclasses.replace(Lab.from_env(), name=name)
        self.kubectl_cache = self.layout.state / "kubectl-cache"
        self._cleared_namespaces = set()

    def __call__(self, *arguments, check=True, **options):
        if arguments[0] in ("up", "down"):
            vars(self).pop("cluster", None)  # a new lab has a new port and new keys
        return aiconform("lab", *arguments, env=self.env, check=check, **options)

    def connect(self):
        """Return a new client. The suite caches API discovery for each client, so use one after adding a CRD."""
        return Cluster.connect(self.layout.kubeconfig, retry_seconds=10)

    @functools.cached_property
    def cluster(self):
        return self.connect()

    def kubectl(self, *arguments, check=True, **options):
        return self.run_kubectl(*arguments, check=check, **options).stdout

    def run_kubectl(self, *arguments, check=False, **options):
        """Run kubectl and return the finished process, for its status and its errors."""
        env = environment(KUBECONFIG=self.layout.kubeconfig, KUBECACHEDIR=self.kubectl_cache)
        command = [self.layout.programs / "bin/kubectl", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, env=env, **options)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def apply(self, *objects):
        self.kubectl("apply", "-f", "-", input=yaml_output.dump(*objects))

    def status(self, key):
        """Return what `aiconform lab status` prints for a key."""
        return {
            "nodes": ", ".join(node.name for node in self.layout.wanted_nodes()),
            "faults": ", ".join(sorted(self.layout.active_faults())) or "none",
            "kubeconfig": str(self.layout.kubeconfig),
            "config": str(self.layout.config),
            "logs": str(self.layout.logs),
        }[key]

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
        """Return the runs' namespaces as `namespace/NAME`, but not those that `clear` left terminating."""
        names = leftovers.run_namespaces(self.cluster).keys() - self._cleared_namespaces
        return [f"namespace/{name}" for name in sorted(names)]

    def our_objects(self):
        """Return the title of each namespace of a run, and of each of its objects outside them."""
        namespaces, others, errors = leftovers.find_leftovers(self.connect(), Config(), None)
        assert not errors
        return [*namespaces, *(other.title for other in others)]

    def our_pods(self):
        """Return a line for each pod of a run: its namespace, name and phase."""
        lines = []
        for pod in self.cluster.list("/api/v1/pods", labelSelector=RUN_LABEL):
            phase = "Terminating" if "deletionTimestamp" in pod["metadata"] else pod["status"]["phase"]
            lines.append(f"{pod['metadata']['namespace']} {name_of(pod)} {phase}\n")
        return "".join(lines)

    def clear(self, wait=False, seconds=120):
        """Delete what runs have left, and wait until their pods and claims are gone.

        An empty namespace takes 7 s more to go. Only `wait=True` waits for that. Objects outside the namespaces get
        `seconds` to go.
        """
        cluster = self.connect()
        namespaces, others, _ = leftovers.find_leftovers(cluster, Config(), None)
        collections = [f"/api/v1/namespaces/{name}/pods" for name in namespaces]
        collections += [f"/apis/resource.k8s.io/v1/namespaces/{name}/resourceclaims" for name in namespaces]
        for path in [*(f"/api/v1/namespaces/{name}" for name in namespaces), *collections]:
            cluster.delete(path)
        sweeping.delete_and_wait(cluster, namespaces if wait else [], seconds, others)
        eventually(lambda: not any((cluster.find(path) or {}).get("items") for path in collections), 120)
        self._cleared_namespaces.update(namespaces)

    def switch(self, *faults, on):
        from aiconform.lab import switch  # it needs Linux

        switch.turn(self.layout, faults, on)

    @contextlib.contextmanager
    def broken(self, *faults):
        try:
            self.switch(*faults, on=True)
            yield
        finally:
            self.switch(*faults, on=False)

    def run(self, *requirements, **options):
        return self.start(*requirements, **options).result()

    def start(
        self, *requirements, scenarios=(), config=None, flags=(), kubeconfig=None, sweep=False, bare=False, env=None
    ):
        """Start `aiconform run`, with `-r` for each requirement and `--scenario` for each of `scenarios`.

        Without `sweep`, the run deletes its namespace but does not wait the seconds until it has gone.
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
        arguments += [part for text in scenarios for part in ("--scenario", text)]
        arguments += ["--kubeconfig", kubeconfig] if kubeconfig else ["--lab"]
        command = [COMMAND, "run", *arguments, *flags, "--config", folder / "config.yaml", "-o", folder / "out"]
        with (folder / "output").open("w") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, env=environment(**self.env, **env or {}))
        return Running(process, folder / "out")
