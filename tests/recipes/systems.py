"""Runs the shell steps of each recipe in deploy/ci/, by its CI system's rules for failures, signals and uploads."""

import json
import os
import re
import signal
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

import yaml

from tests.support import ROOT, eventually

RECIPES = ROOT / "deploy/ci"
FLAVOUR = "edge"
KUBECONFIG = "users: [{name: ci, user: {token: hunter2}}]"
FAKES = {
    "aiconform": f'exec "{sys.executable}" -IS "{Path(__file__).with_name("fake_aiconform.py")}" "$@"',
    "pip": 'test "$3" = aiconform.whl',
    "python3": 'mkdir -p .venv && cp -R "$(dirname "$0")" .venv/',  # the recipes use it only to create .venv
}
GITHUB_CONTEXT = {
    "github.token": "t",
    "matrix.flavour": FLAVOUR,
    "secrets.KUBECONFIG": KUBECONFIG,
    "secrets.REGISTRY_PASSWORD": "hunter2",
    "secrets.REGISTRY_USERNAME": "robot",
    "vars.REGISTRY": "mirror.example/team",
}


def read(name):
    return yaml.safe_load((RECIPES / name).read_text())


@dataclass
class Job:
    """One job on a machine of its own, and what its CI system gets from it."""

    home: Path
    run_ends: str
    status: int = 0
    junit: list = field(default_factory=list)  # the files that the system reads test cases from
    artifacts: list = field(default_factory=list)

    def __post_init__(self):
        self.workspace = self.home / "workspace"
        self.workspace.mkdir()
        self.env = {
            "PATH": f"{self.home / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "AICONFORM_PACKAGE": "aiconform.whl",
            "CALLS": str(self.home / "calls"),
            "RUN_ENDS": self.run_ends,
        }
        for name, script in FAKES.items():
            self.install(name, script)

    def install(self, name, script):
        program = self.home / "bin" / name
        program.parent.mkdir(exist_ok=True)
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)

    def mount_kubeconfig(self):
        self.env["KUBECONFIG"] = str(self.home / "kubeconfig")
        (self.home / "kubeconfig").write_text(KUBECONFIG)

    @property
    def was_cancelled(self):
        return (self.home / "waiting").exists()

    @property
    def calls(self):
        return [json.loads(line) for line in (self.home / "calls").read_text().splitlines()]

    def shell(self, *command, cancel=None):
        """Run a step and return its status. If the run starts to wait for a signal, call `cancel` with its shell."""
        was_cancelled = self.was_cancelled
        options = {"cwd": self.workspace, "env": self.env, "stdout": subprocess.PIPE, "start_new_session": True}
        with subprocess.Popen(command, **options) as shell:
            eventually(lambda: shell.poll() is not None or self.was_cancelled != was_cancelled, every=0.005)
            if shell.poll() is None:
                cancel(shell)
        return shell.returncode

    def files(self, pattern):
        """Return the files that a glob matches, and those in the folders that it matches."""
        matches = self.workspace.glob(pattern.removesuffix("/**"))
        return [path for match in matches for path in (match, *match.rglob("*")) if path.is_file()]


def stop_every_process(shell):
    os.killpg(shell.pid, signal.SIGTERM)
    shell.communicate()  # the output closes when the last of them ends


def github(job, name="conformance", recipe=RECIPES / "github.yaml"):
    """A step runs unless an earlier one failed, or as its `if` says. Cancelling signals only the step's shell."""

    def expand(text):
        return re.sub(r"\$\{\{ (.+?) \}\}", lambda found: GITHUB_CONTEXT[found[1]], text)

    exported = job.home / "exported"
    exported.touch()
    job.env |= {"RUNNER_TEMP": str(job.home), "GITHUB_ENV": str(exported), "GITHUB_STEP_SUMMARY": "summary.md"}
    definition = yaml.safe_load(recipe.read_text())["jobs"][name]
    for step in definition["steps"]:
        conditions = {"always()": True, "cancelled()": job.was_cancelled, None: not job.status}
        if not conditions[step.get("if")]:
            continue
        if "run" in step:
            job.env |= {key: expand(value) for key, value in (definition.get("env", {}) | step.get("env", {})).items()}
            job.env |= dict(line.split("=", 1) for line in exported.read_text().splitlines())
            (job.home / "step").write_text(step["run"])
            status = job.shell("bash", "-e", job.home / "step", cancel=lambda shell: shell.send_signal(signal.SIGINT))
            if not job.status and not step.get("continue-on-error"):
                job.status = status
        elif step["uses"].startswith("actions/upload-artifact@"):
            path = expand(step["with"]["path"])
            job.artifacts += job.files(path)
            job.junit += job.files(f"{path}/junit.xml")


def gitlab(job):
    """The script stops at its first failure. after_script always runs, and does not change the status."""
    definition = read("gitlab.yaml")["aiconform"]
    job.mount_kubeconfig()
    job.env["FLAVOUR"] = FLAVOUR
    bash = ("bash", "-eo", "pipefail", "-c")
    job.status = job.shell(*bash, "\n".join(definition["script"]), cancel=stop_every_process)
    job.env["CI_JOB_STATUS"] = "canceled" if job.was_cancelled else "failed" if job.status else "success"
    job.shell(*bash, "\n".join(definition["after_script"]))
    artifacts = definition["artifacts"]
    job.junit += job.files(Template(artifacts["reports"]["junit"]).substitute(job.env))
    if not job.status or artifacts.get("when") == "always":
        job.artifacts += [file for path in artifacts["paths"] for file in job.files(Template(path).substitute(job.env))]


def jenkins_block(name):
    """Return the text of the Jenkinsfile's block with this name."""
    return re.search(rf"(?ms)^( +){name} {{$(.*?)^\1}}", (RECIPES / "Jenkinsfile").read_text())[2]


def jenkins(job):
    """The steps stop at the first failure, and then `post` runs. The workspace is that of the last build."""
    earlier = job.workspace / "reports" / FLAVOUR / "junit.xml"
    earlier.parent.mkdir(parents=True)
    earlier.write_text("last night")
    job.mount_kubeconfig()
    job.env["FLAVOUR"] = FLAVOUR

    def run(block):
        for _, script in re.findall(r"(?s)\bsh ('''|')(.+?)\1", jenkins_block(block)):
            if status := job.shell("sh", "-xe", "-c", script, cancel=stop_every_process):
                return status
        return 0

    def files(parameter):
        pattern = re.search(rf'{parameter}: "(.+?)"', jenkins_block("always"))[1]
        return job.files(pattern.replace("${env.FLAVOUR}", FLAVOUR))

    job.status = run("steps")
    job.junit += files("junit testResults")
    job.artifacts += files("archiveArtifacts artifacts")
    if job.was_cancelled:
        run("aborted")


def prow(job):
    """All of $ARTIFACTS is uploaded, and each junit*.xml in it is read. An abort sends the command two signals."""
    (periodic,) = [entry for entry in read("prow.yaml")["periodics"] if entry["name"].endswith(FLAVOUR)]
    (container,) = periodic["spec"]["containers"]
    artifacts = job.home / "artifacts"
    artifacts.mkdir()
    job.mount_kubeconfig()
    job.env |= {"JOB_NAME": periodic["name"], "ARTIFACTS": str(artifacts)}

    def abort(shell):
        shell.send_signal(signal.SIGINT)
        shell.send_signal(signal.SIGTERM)

    job.status = job.shell(*container["command"], *container["args"], cancel=abort)
    job.junit += artifacts.rglob("junit*.xml")
    job.artifacts += [path for path in artifacts.rglob("*") if path.is_file()]
