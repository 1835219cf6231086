"""A snapshot of a real API server gives the doctor's answer with no cluster, and has nothing secret."""

import json
import re

import pytest

from tests.in_process import invoke
from tests.snapshots.support import answer, replay, rows, written

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("quiet")]
SECRET = "planted-hunter2"
SAME = "it gives the same answer as the cluster"


@pytest.fixture
def planted(lab):
    """A Secret, and a pod on an accelerator node with the same text in its environment, arguments and annotations."""
    metadata = {"name": "planted", "namespace": "default", "annotations": {"note": SECRET}}
    container = {"name": "c", "image": "absent", "imagePullPolicy": "Never", "args": [f"--password={SECRET}"]}
    container["env"] = [{"name": "DATABASE", "value": SECRET}]
    spec = {"nodeName": "node-2", "terminationGracePeriodSeconds": 0, "containers": [container]}
    lab.apply(
        {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"key": SECRET}},
        {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec},
    )
    yield
    lab.kubectl("delete", "pod,secret", "planted", "--namespace=default", "--wait=false")


def test_the_lab_and_its_snapshot_give_one_answer(lab, planted, tmp_path):
    config = written(tmp_path / "config", {"images": {"pullSecrets": ["default/planted"]}})

    def doctor(*arguments):
        return invoke("doctor", "--lab", "--all", "--config", config, *arguments, env=lab.env)

    live = doctor("--save-snapshot", plain := tmp_path / "plain.json")
    assert (live.returncode, SAME in live.stderr) == (0, True), live.stdout + live.stderr
    assert answer(replay(plain, "--all")) == answer(live)
    printed = doctor("--print-config", "--save-snapshot", plain)
    assert answer(replay(plain, "--all", "--print-config")) == answer(printed)

    live = doctor("--save-snapshot", masked := tmp_path / "masked.json", "--mask")
    assert SAME in live.stderr, live.stderr
    replayed = replay(masked, "--all")
    assert replayed.returncode == live.returncode
    assert {name: row[0] for name, row in rows(replayed).items()} == {name: row[0] for name, row in rows(live).items()}

    objects = json.loads(plain.read_text())["objects"]
    assert objects["v1/secrets"] == [{"metadata": {"name": "planted", "namespace": "default"}}]
    assert "planted" in [pod["metadata"]["name"] for pod in objects["v1/pods"]]
    assert not re.search(f"{SECRET}|managedFields|last-applied|caBundle", plain.read_text() + masked.read_text())
    for node in objects["v1/nodes"]:
        for name in (node["metadata"]["name"], *(entry["address"] for entry in node["status"].get("addresses", []))):
            assert not re.search(rf"(?<!masked-)\b{re.escape(name)}\b", masked.read_text())


def test_the_snapshot_of_a_user_with_no_rights_gives_their_answer(lab, tmp_path):
    lab.kubectl("create", "serviceaccount", "outsider")
    kubeconfig = lab.kubeconfig_of("outsider", tmp_path / "kubeconfig")
    live = invoke("doctor", "--kubeconfig", kubeconfig, "--save-snapshot", saved := tmp_path / "s.json", env=lab.env)
    assert (live.returncode, "get, list nodes cluster-wide" in live.stdout) == (3, True), live.stdout + live.stderr
    assert answer(replay(saved)) == answer(live)
    assert "eyJ" not in saved.read_text()
