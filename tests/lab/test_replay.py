"""The real kubectl replays a report's manifests, with the command at the top of each."""

import re
import shlex

import pytest

from tests.support import eventually

pytestmark = pytest.mark.lab


def replay(lab, path):
    arguments = shlex.split(re.search(r"(?m)^# kubectl (apply .*)", path.read_text())[1])
    return lab.run_kubectl(*arguments, cwd=path.parent.parent)


@pytest.mark.usefixtures("quiet")
def test_a_pod_opens_its_device_again_and_a_rejected_resource_is_rejected_again(lab):
    result = lab.run(scenarios=["opens the very device", "refuses a bad resource"], sweep=True)
    namespace = f"aiconform-{result.report['runId']}"
    assert namespace not in lab.our_namespaces()

    (with_device,) = result.folder.glob("dra_support/manifests/01-*")
    assert (done := replay(lab, with_device)).returncode == 0, done.stderr
    logs = ["logs", "-n", namespace, "-l", "aiconform.io/run"]
    eventually(lambda: "SIM-" in lab.kubectl(*logs, check=False))

    (dry_run,) = result.folder.glob("robust_controller/manifests/*.dry-run.yaml")
    assert "denied the request" in replay(lab, dry_run).stderr
    lab.kubectl("delete", "--wait=false", "-f", with_device)
