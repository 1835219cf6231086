"""The features under plain pytest, with no `aiconform run` around them."""

import subprocess
import sys

import pytest
import yaml

from aiconform.documents import overlay
from tests.support import ROOT, environment

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("quiet")]


def test_plain_pytest_runs_the_features_and_deletes_its_namespace(lab, tmp_path):
    (tmp_path / "c").write_text(yaml.safe_dump(overlay(lab.settings(), {"timeouts": {"sweep": 0.01}})))
    env = environment(KUBECONFIG=lab.status("kubeconfig"), AICONFORM_CONFIG=tmp_path / "c")
    command = [sys.executable, "-m", "pytest", "features", "-n2", "-k", "opens_the_very_device or api_is_served"]
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert "2 passed" in done.stdout, done.stdout + done.stderr
    (namespace,) = lab.our_namespaces()
    assert "Terminating" in lab.kubectl("get", namespace)
