"""Other ways of running."""

import subprocess
import sys

import pytest

from tests.support import ROOT, aiconform, environment

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("quiet")]


def test_an_id_with_no_feature_is_inconclusive_unless_declared_not_applicable(lab):
    result = lab.run("gpu_sharing", "workload_sandboxing", config={"notApplicable": {"gpu_sharing": "whole GPUs"}})
    assert (result.status, result.verdicts()) == (
        3,
        {"gpu_sharing": "not-applicable", "workload_sandboxing": "inconclusive"},
    )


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
