"""Other ways of running."""

import subprocess
import sys

import pytest

from tests.support import IDLE, ROOT, aiconform, environment

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("quiet")]


def test_what_is_not_offered_or_not_applicable_never_exits_with_0(lab):
    result = lab.run("gpu_sharing", IDLE, config={"notApplicable": {"gpu_sharing": "whole GPUs"}})
    assert (result.status, result.verdicts()) == (3, {"gpu_sharing": "not-applicable", IDLE: "not-offered"})


def test_plain_pytest_runs_the_features(lab):
    env = environment(KUBECONFIG=lab.status("kubeconfig"), AICONFORM_CONFIG=lab.status("config"))
    command = [sys.executable, "-m", "pytest", "features", "-n2", "-k", "opens_the_very_device or api_is_served"]
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert "2 passed" in done.stdout, done.stdout + done.stderr
    assert lab.our_namespaces() == []


def test_an_earlier_report_in_the_folder_is_set_aside_whole(lab, tmp_path):
    for name in (IDLE, "kubeflow_katib"):
        assert aiconform("run", "--lab", "-r", name, "-o", tmp_path / "out", env=lab.env).returncode == 3
    assert not (tmp_path / "out" / IDLE).exists()
    (earlier,) = tmp_path.glob("out.before-*")
    assert {path.name for path in earlier.iterdir()} == {"report.json", "junit.xml", "report.html", IDLE}
