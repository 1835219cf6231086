"""`doctor --snapshot`: what it answers from a file, and which files it refuses."""

import json
import random
import re

import pytest
import yaml

from aiconform.config import Config, loader
from aiconform.doctor.snapshot import files
from aiconform.doctor.snapshot.model import Snapshot
from aiconform.doctor.snapshot.replay import NotInSnapshot, Replay
from aiconform.kube.client import ApiError
from tests.in_process import invoke
from tests.snapshots.support import NAMES, PLATFORMS, answer, assert_refused, fixes, platform, replay, rows, written
from tests.support import ROOT

LEAST = {"snapshotVersion": 1, "kubernetes": "v1.37.0", "apis": {}}
PODS = "/api/v1/pods"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "theirs.json"


def pod(name, namespace, node, **labels):
    return {"metadata": {"name": name, "namespace": namespace, "labels": labels}, "spec": {"nodeName": node}}


def client(**parts):
    pods = [pod("a", "x", "n1", app="web"), pod("b", "x", "n2", app="db"), pod("c", "y", "n1")]
    return Replay(Snapshot.model_validate(LEAST | {"objects": {"v1/pods": pods}} | parts))


@pytest.mark.parametrize(
    ("where", "selectors", "names"),
    [
        (PODS, {}, "abc"),
        ("/api/v1/namespaces/x/pods", {}, "ab"),
        (PODS, {"labelSelector": "app in (web, db),app!=db"}, "a"),
        (PODS, {"labelSelector": "app notin (web)"}, "bc"),
        (PODS, {"labelSelector": "!app"}, "c"),
        (PODS, {"labelSelector": "app", "fieldSelector": "spec.nodeName==n1"}, "a"),
        (PODS, {"fieldSelector": "spec.nodeName!=n1,status.phase="}, "b"),
        (PODS, {"fieldSelector": "metadata.name=d"}, ""),
    ],
)
def test_a_list_that_was_read_answers_any_narrower_one(where, selectors, names):
    found = client(reads=[{"path": PODS}]).list(where, **selectors)
    assert "".join(each["metadata"]["name"] for each in found) == names


def test_what_was_never_read_is_not_taken_to_be_absent():
    cluster = client(reads=[{"path": "/api/v1/namespaces/x/pods", "labelSelector": "app in (web,db)"}])
    assert len(cluster.list("/api/v1/namespaces/x/pods", labelSelector="app=web")) == 1
    assert cluster.find("/api/v1/namespaces/y/pods/c")["spec"] == {"nodeName": "n1"}
    for ask in (
        lambda: cluster.list(PODS, labelSelector="app=web"),
        lambda: cluster.list("/api/v1/namespaces/x/pods"),
        lambda: cluster.list("/api/v1/namespaces/x/pods", labelSelector="app!=web"),
        lambda: cluster.find("/api/v1/namespaces/x/pods/d"),
        lambda: cluster.find("/api/v1/namespaces/x/pods/a/log"),
        lambda: client(apis={"ray.io/v1": None}).find("/apis/ray.io/v1"),
    ):
        with pytest.raises(NotInSnapshot):
            ask()
    assert client(reads=[{"path": PODS}]).find("/api/v1/namespaces/x/pods/d") is None
    assert cluster.find("/apis/ray.io/v1") is None


def test_a_forbidden_list_is_forbidden_with_any_selector():
    cluster = client(errors=[{"path": PODS, "labelSelector": "a=b", "status": 403, "message": "no"}])
    with pytest.raises(ApiError, match=r"GET /api/v1/pods failed: no \(HTTP 403\)"):
        cluster.list(PODS, labelSelector="c=d")


def test_the_doctor_says_what_the_snapshot_lacks_and_does_not_say_ready(path):
    document = platform("eks") | {"complete": False, "permissions": []}
    done = replay(written(path, document))
    assert "gatewayclasses is not in the snapshot" in fixes(done)["ai_inference"]
    assert "unknown (whether the user may" in done.stdout
    assert "nstall" not in fixes(done)["ai_inference"] + fixes(done)["robust_controller"]
    done = replay(path, "-r", "pod_autoscaling", "--print-config")
    assert (done.returncode, "## Not in the snapshot: /api/v1/nodes" in done.stdout) == (3, True)


def test_a_config_is_laid_over_the_stored_one(path, tmp_path):
    written(path, platform("talos") | {"config": {"notApplicable": {"cluster_autoscaling": "Bare metal."}}})
    (config := tmp_path / "config").write_text("monitoring: {url: 'http://prometheus.monitoring.svc:9090'}")
    done = replay(path, "--config", config)
    assert rows(done)["cluster_autoscaling"] == ("not-applicable", "Bare metal.")
    assert rows(done)["ai_service_metrics"][0] == "ready"
    config.write_text("namspace: x")
    done = replay(path, "--config", config)
    assert (done.returncode, done.stderr.startswith(f"aiconform: config {config}, line 1")) == (2, True)


@pytest.mark.parametrize(
    "options", [["--lab"], ["--kubeconfig", "k"], ["--context", "c"], ["--save-snapshot", "other"], ["--mask"]]
)
def test_options_for_a_cluster_are_refused(options):
    done = replay(PLATFORMS / "eks.yaml", *options)
    assert (done.returncode, f"cannot be combined with {options[0]}" in done.stderr) == (2, True)


def test_mask_needs_a_file():
    done = invoke("doctor", "--mask")
    assert (done.returncode, "needs --save-snapshot" in done.stderr) == (2, True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_windows_saved_again_gives_the_same_answer(path, encoding):
    path.write_text("\n" + json.dumps(platform("talos"), indent=2), encoding, newline="\r\n")
    assert answer(replay(path)) == answer(replay(PLATFORMS / "talos.yaml"))


def with_node(**status):
    return json.dumps(LEAST | {"objects": {"v1/nodes": [{"metadata": {"name": "n"}, "status": status}]}})


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
NODE = yaml.safe_dump(LEAST) + "objects:\n  v1/nodes:\n  - metadata:\n      name: a\n"
HUGE = "0x" + "f" * 5000
REFUSED = {
    "empty": ("", "it is not a snapshot"),
    "a kubeconfig": ("apiVersion: v1\nkind: Config\n", "it is not a snapshot"),
    "a list": ("[1]", "it is not a snapshot"),
    "gzip": (b"\x1f\x8b\x08\x00\xff\xfe", "not UTF-8"),
    "cut short": (json.dumps(LEAST)[:-3], "its JSON is cut short"),
    "newer": ('{"snapshotVersion": 2, "new": 1}', "Upgrade aiconform"),
    "a version that is true": ("snapshotVersion: true", "snapshotVersion: expected a whole number"),
    "a key twice": ('{"snapshotVersion": 1, "apis": {}, "apis": {}}', "'apis' is there twice"),
    "a typo": ("snapshotVersion: 1\nobject: {}", "line 2: object: unknown key 'object'; did you mean 'objects'?"),
    "aliases": (BOMB, "over 100,000 values"),
    "deep YAML": ("a: " + "[" * 50_000, "depth"),
    "deep JSON": ('{"a":' * 100_000, "cannot be read"),
    "large YAML": ("a: " + "x" * files.MAX_YAML_BYTES, "larger than 2 MB"),
    "a wrong type": (with_node(conditions="Ready"), "objects.v1/nodes.0.status.conditions: expected a list"),
    "a huge amount": (with_node(capacity={"nvidia.com/gpu": "1e999999999"}), "expected a quantity"),
    "a huge number": (f"{NODE}      other: {HUGE}", "it is damaged"),
    "a huge key": (f"{NODE}      ? {HUGE}\n      : a", "objects.v1/nodes.0: a number has too many digits"),
    "no name": (json.dumps(LEAST | {"objects": {"v1/pods": [{}]}}), "every object needs a name"),
    "no checklist": (json.dumps(LEAST | {"kubernetes": "v1.2.3"}), "--checklist"),
    "a bad config": (json.dumps(LEAST | {"config": {"namespace": "A B"}}), "config: namespace: String should"),
    "a local file": (json.dumps(LEAST | {"config": {"monitoring": {"caFile": "/dev/zero"}}}), "monitoring.caFile"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_damaged_file_is_refused_by_name(path, case):
    content, words = REFUSED[case]
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    assert_refused(replay(path), path, words)


def test_a_file_that_is_too_large_or_is_none_is_refused_by_name(path):
    assert_refused(replay(path), path, "No such file")
    assert_refused(replay(path.parent), path.parent, "Is a directory")
    with path.open("wb") as stream:
        stream.truncate(20 * files.MAX_BYTES)
    assert_refused(replay(path), path, "larger than 64 MB")


def test_an_object_that_lacks_a_field_is_refused_by_name(path):
    document = platform("eks")
    del document["objects"]["resource.k8s.io/v1/resourceslices"][0]["spec"]["pool"]
    assert_refused(replay(written(path, document)), path, "an object lacks the field 'pool'")


def test_a_regular_expression_that_never_ends_is_refused_by_name(path, monkeypatch):
    monkeypatch.setattr(files, "CPU_SECONDS", 0.5)
    document = platform("eks") | {"config": {"exporters": [{"name": "dcgm", "pod": "(.*.*)*!"}]}}
    assert_refused(replay(written(path, document)), path, "did not end within 0.5 s")


def test_its_text_stays_text(path, tmp_path):
    hostile = (
        "x\x1b]0;title\x07\x1b[2J[bold]\ud800\r\nnamespace: theirs\u2028namespace: theirs\x85\n# namespace: theirs"
    )
    document = platform("eks")
    document["context"] = document["reconstruction"]["of"] = hostile.replace("\ud800", "")
    document["configWarnings"] = [document["context"]]
    node = document["objects"]["v1/nodes"][0]
    node["spec"]["taints"] = [{"key": hostile, "effect": "NoSchedule"}]
    node["status"]["capacity"][f"example.com/{hostile}"] = "1"
    document["objects"]["gateway.networking.k8s.io/v1/gatewayclasses"][0]["metadata"]["name"] = hostile
    shown = replay(written(path, document))
    printed = replay(path, "--print-config")
    for done in (shown, printed):
        assert done.returncode == 3, done.stderr
        assert "[bold]" in done.stdout
        assert (done.stdout + done.stderr).replace("\n", "").isprintable()
        assert not re.search(r"(?m)^namespace", done.stdout)
    (config := tmp_path / "config").write_text(printed.stdout)
    assert loader.load(config) == Config()
    assert yaml.safe_load(re.sub(r"(?m)^# ", "", printed.stdout))["namespace"] == "my-namespace"


def _places(value):
    """Every container and key inside a document."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


@pytest.mark.parametrize("seed", range(4))
def test_a_mutated_snapshot_is_answered_or_refused_by_name(path, seed):
    chance = random.Random(seed)
    odd = [
        None,
        True,
        -1,
        0,
        2**62,
        2**70,
        1.5,
        float("nan"),
        "",
        "\x1b[2J\n",
        "9" * 29,
        [],
        [None],
        [[]],
        {},
        {"": {}},
    ]
    statuses = set()
    for _ in range(25):
        document = platform(chance.choice(NAMES))
        for container, key in chance.sample(list(_places(document)), 2):
            if chance.random() < 0.4 and isinstance(container, dict):
                del container[key]
            else:
                container[key] = chance.choice(odd)
        done = replay(written(path, document), "--all", *chance.choice([[], ["--print-config"]]))
        statuses.add(done.returncode)
        assert "\x1b" not in done.stdout + done.stderr
        if done.returncode == 2:
            assert_refused(done, path, "snapshot")
    assert statuses == {2, 3}


def test_the_manuals_example_is_a_snapshot(path):
    path.write_text(re.search(r"```yaml\n(.*?)```", (ROOT / "docs/reference/snapshots.md").read_text(), re.S)[1])
    done = replay(path, "-r", "ai_inference")
    assert (done.returncode, rows(done)) == (0, {"ai_inference": ("ready", "GatewayClass traefik")})
