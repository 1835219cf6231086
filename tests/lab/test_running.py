"""Runs that are cut short, cleaning up, and other ways of running."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import COMMAND, ROOT, Result, aiconform, environment, eventually

pytestmark = pytest.mark.lab


@pytest.fixture(autouse=True)
def earlier_runs_are_gone(lab):
    eventually(lambda: not lab.our_namespaces())


def test_an_id_with_no_feature_is_inconclusive_unless_declared_not_applicable(lab):
    result = lab.run("gpu_sharing", "workload_sandboxing", config={"notApplicable": {"gpu_sharing": "whole GPUs"}})
    assert (result.status, result.verdicts()) == (
        3,
        {"gpu_sharing": "not-applicable", "workload_sandboxing": "inconclusive"},
    )


def start_run(lab, folder):
    run = subprocess.Popen(
        [COMMAND, "run", "--lab", "-r", "secure_accelerator_access", "-j", "2"],
        env=environment(**lab.env, TMPDIR=folder),
        cwd=folder,
        stdout=subprocess.PIPE,
        text=True,
    )
    eventually(lambda: lab.kubectl("get", "pods", "-A", "-l", "aiconform.io/run", "-o", "name"))
    return run


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_reports_and_cleans_up(lab, tmp_path, number):
    run = start_run(lab, tmp_path)
    run.send_signal(number)
    output = run.communicate(timeout=60)[0]
    result = Result(run.returncode, output, tmp_path / "reports/latest")
    assert (result.status, result.verdicts()) == (3, {"secure_accelerator_access": "inconclusive"})
    assert "interrupted" in result.requirement("secure_accelerator_access")["reason"]
    assert "This run is partial" in output
    assert lab.our_namespaces() == []


def test_a_run_whose_pytest_dies_is_inconclusive_and_cleans_up(lab, tmp_path):
    run = start_run(lab, tmp_path)
    os.kill(int(Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text()), signal.SIGKILL)
    output = run.communicate(timeout=60)[0]
    assert run.returncode == 3
    assert "pytest ended before" in output
    assert lab.our_namespaces() == []


def test_cleanup_removes_ours_and_only_ours(lab):
    ours = {"name": "aiconform-left", "labels": {"aiconform.io/run": "left"}}
    lab.apply(*({"apiVersion": "v1", "kind": "Namespace", "metadata": m} for m in (ours, {"name": "aiconform-theirs"})))
    env = {"KUBECONFIG": lab.status("kubeconfig")}
    assert "Would remove namespace aiconform-left" in aiconform("cleanup", "--dry-run", env=env, check=True).stdout
    assert "Nothing to remove" in aiconform("cleanup", "--run", "other", env=env, check=True).stdout
    assert lab.our_namespaces() == ["namespace/aiconform-left"]
    aiconform("cleanup", env=env, check=True)
    assert lab.our_namespaces() == []
    assert "deleted" in lab.kubectl("delete", "namespace", "aiconform-theirs", "--wait=false")


def test_plain_pytest_runs_the_features(lab):
    env = environment(KUBECONFIG=lab.status("kubeconfig"), AICONFORM_CONFIG=lab.status("config"))
    command = [sys.executable, "-m", "pytest", "features", "-n2", "-k", "opens_the_very_device or api_is_served"]
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert "2 passed" in done.stdout, done.stdout + done.stderr
    assert lab.our_namespaces() == []


def test_an_earlier_report_in_the_folder_is_set_aside_whole(lab, tmp_path):
    for name in ("gpu_sharing", "workload_sandboxing"):
        assert aiconform("run", "--lab", "-r", name, "-o", tmp_path / "out", env=lab.env).returncode == 3
    assert not (tmp_path / "out/gpu_sharing").exists()
    (earlier,) = tmp_path.glob("out.before-*")
    assert {path.name for path in earlier.iterdir()} == {"report.json", "junit.xml", "report.html", "gpu_sharing"}
