"""Each kubeconfig is given to the real kubectl and to the suite, and the real server says who each of them is."""

import json
import subprocess

import pytest

from tests.mishaps.kubeconfigs import CASES, WHOAMI, lay_out, open_world, who_we_are

pytestmark = pytest.mark.lab


@pytest.fixture(scope="module")
def world(lab):
    for name in ("one", "two"):
        lab.kubectl("create", "serviceaccount", name)
    tokens = [lab.kubectl("create", "token", name).strip() for name in ("one", "two")]
    with open_world(lab.layout.kubeconfig, *tokens) as made:
        yield made


@pytest.mark.parametrize("case", CASES)
def test_as_kubectl(world, case, tmp_path, monkeypatch):
    expected, files = CASES[case]
    lay_out(files(world), tmp_path, monkeypatch)
    world.proxy.seen.clear()
    kubectl = [world.state / "bin/kubectl", "create", "--raw", WHOAMI, "-f", tmp_path / "review"]
    (tmp_path / "review").write_text('{"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}')
    oracle = subprocess.run(kubectl, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    theirs, their_way = (
        None if oracle.returncode else json.loads(oracle.stdout)["status"]["userInfo"],
        set(world.proxy.seen),
    )
    assert (theirs and theirs["username"]) == expected, oracle.stderr

    world.proxy.seen.clear()
    ours = who_we_are(tmp_path)
    assert (ours, set(world.proxy.seen)) == (theirs, their_way)
