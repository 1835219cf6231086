"""The command on macOS and Windows, both simulated on Linux."""

import os
import platform
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.lab.scenarios import NO_POD, scenario
from tests.mishaps import runs
from tests.mishaps.interruptions import children
from tests.mishaps.server import HANG
from tests.mishaps.test_signals import our_pytest, stores_the_claim
from tests.products import product, written
from tests.reporting import run, saved
from tests.support import environment


@pytest.fixture
def macos(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")


def command_line(pid):
    return Path(f"/proc/{pid}/cmdline").read_text()


@pytest.mark.parametrize(("system", "is_forked"), [("Darwin", False), ("Linux", True)])
def test_on_macos_no_worker_is_a_fork(server, kubeconfig, monkeypatch, system, is_forked):
    forks = []

    def decide(request):
        if stores_the_claim(request):
            forks.extend(command_line(worker) == command_line(our_pytest()) for worker in children(our_pytest()))

    monkeypatch.setattr(platform, "system", lambda: system)
    server.decide = decide
    result = runs.run(kubeconfig, "-r", "dra_support", "-j", "1")
    assert set(forks) == {is_forked}
    assert (result.status, result.requirement("dra_support")["reason"]) == (0, "1 of 6 scenarios passed, 5 skipped")
    assert "no device was claimed" in result.output


@pytest.mark.usefixtures("macos")
def test_on_macos_a_worker_that_dies_is_replaced(server, kubeconfig):
    def decide(request):
        if stores_the_claim(request):
            os.kill(children(our_pytest())[0], signal.SIGKILL)
            return HANG
        return None

    server.decide = decide
    result = runs.run(kubeconfig, "-r", "dra_support", "-j", "1")
    assert "was killed by signal 9" in scenario(result, NO_POD)["reason"]
    assert scenario(result, "dra_support/A claim for two")["outcome"] == "skipped"


def on_windows(*arguments, **options):
    command = [sys.executable, Path(__file__).with_name("like_windows.py"), *arguments]
    env = environment(PYTHONSAFEPATH=1)
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=env, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def test_on_windows_every_module_outside_the_lab_can_be_imported():
    assert on_windows().returncode == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["run"], "Use it in WSL 2, or add --in-cluster"), (["run", "--lab"], "Use it in WSL 2")],
)
def test_on_windows_run_is_refused_in_one_line(arguments, words):
    done = on_windows(*arguments)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert words in done.stderr


def test_on_windows_the_doctor_and_the_job_reach_the_cluster(server, kubeconfig):
    reviewed = {"status": {"allowed": True}}
    server.decide = lambda request: (201, reviewed) if request.path.endswith("accessreviews") else None
    done = on_windows("doctor", "--kubeconfig", kubeconfig, "-r", "dra_support")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "Ready to run."), done.stdout
    done = on_windows("run", "--in-cluster", "--image", "example", "--kubeconfig", kubeconfig, cwd=kubeconfig.parent)
    assert (done.returncode, "setup" in done.stderr) == (2, True), done.stderr


def test_on_windows_a_report_can_be_submitted_and_validated(tmp_path):
    report = run()
    folder = saved(report, tmp_path)
    template = written(product(report.checklist), tmp_path / "last", report.checklist)
    submitted = f"submission/v{report.checklist}/acme/PRODUCT.yaml"
    for arguments in (
        ["--help"],
        ["report", folder, "-o", "merged"],
        ["submit", folder, "--template", template],
        ["validate", submitted],
    ):
        done = on_windows(*arguments, cwd=tmp_path)
        assert done.returncode == 0, done.stdout + done.stderr
