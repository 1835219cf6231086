"""`aiconform init`, given only the lab's kubeconfig."""

import pytest
import yaml

from aiconform.documents import overlay
from tests.support import Result, aiconform

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("quiet")]


def test_its_config_passes_dra_support(lab, tmp_path):
    path = tmp_path / "config.yaml"
    aiconform("init", "--yes", "--kubeconfig", lab.status("kubeconfig"), "-o", path, check=True)
    assert lab.our_objects() == []
    settings = yaml.safe_load(path.read_text())
    assert settings["accelerators"][0]["devicePaths"] == ["/dev/simaccel[0-9]*"]

    path.write_text(yaml.safe_dump(overlay(settings, {"timeouts": {"quiet": 2, "sweep": 0.01}})))
    folder = tmp_path / "report"
    done = aiconform(
        "run", "-r", "dra_support", "--config", path, "--kubeconfig", lab.status("kubeconfig"), "-o", folder
    )
    result = Result(done.returncode, done.stdout + done.stderr, folder)
    assert {scenario["outcome"] for scenario in result.scenarios("dra_support").values()} == {"passed"}, result.output
    assert result.status == 0
