"""Kubeflow's real profile controller, with Katib and the Training Operator, and with Trainer if the lab has it."""

import contextlib
import json
import re
import signal
import subprocess

import pytest
import yaml

from aiconform.config import Config, images
from aiconform.documents import overlay
from tests.interop.breakage import having, stopped
from tests.interop.checks.base import DEPLOYMENTS, IDLE, KATIB, PROFILES, TRAINER, TRAINING
from tests.interop.test_products import PATIENT
from tests.support import ROOT, Result, aiconform, environment, eventually

NAME = "kf-profile"  # the other checks use the default name, and may have left it terminating
PROFILE = f"/apis/kubeflow.org/v1/profiles/{NAME}"
NAMESPACE = f"/api/v1/namespaces/{NAME}"
OWNER = f"system:serviceaccount:{NAME}:kf-conformance"
CONFIG = {"kubeflow": {"namespace": NAME}, "use": {"training": "trainingOperator"}, "timeouts": PATIENT}
BOTH = ("kubeflow_katib", "kubeflow_training")
TF = "A TensorFlow job's"
THEIR_PROFILE = {
    "apiVersion": "kubeflow.org/v1",
    "kind": "Profile",
    "metadata": {"name": NAME},
    "spec": {"owner": {"kind": "User", "name": "someone@example.com"}},
}


def left(lab):
    return [path for path in (PROFILE, NAMESPACE) if lab.cluster.find(path)]


@pytest.fixture(autouse=True)
def free_name(lab, present):
    if absent := {PROFILES, KATIB, TRAINING} - present:
        pytest.skip(f"{', '.join(sorted(absent))} is absent")
    yield
    lab.cluster.delete(PROFILE)
    eventually(lambda: not left(lab), 120)


def start(lab, *requirements, config=None, sweep=True, **options):
    return lab.start(*requirements, config=overlay(CONFIG, config), bare=True, sweep=sweep, **options)


def run_tf_job(lab, **options):
    """Return the result of the quickest scenario."""
    result = start(lab, scenarios=[TF], **options).result()
    (scenario,) = result.scenarios("kubeflow_training").values()
    return scenario


def assert_passed_as(result, username, *requirements):
    assert result.verdicts() == dict.fromkeys(requirements, "passed"), result.output
    for name in requirements:
        assert f"read and deleted as {username}" in (result.folder / name / "evidence.md").read_text()


def test_healthy(lab):
    running = start(lab, *BOTH)
    quota = eventually(lambda: lab.cluster.find(f"{NAMESPACE}/resourcequotas/kf-resource-quota"))
    assert quota["spec"]["hard"] == Config().kubeflow.quota
    assert lab.cluster.get(NAMESPACE)["metadata"]["labels"]["istio-injection"] == "enabled"
    injection = {}
    while running.process.poll() is None:
        for pod in lab.cluster.list(f"{NAMESPACE}/pods"):
            injection[pod["metadata"]["name"]] = pod["metadata"]["labels"].get("sidecar.istio.io/inject")
        with contextlib.suppress(subprocess.TimeoutExpired):
            running.process.wait(1)
    result = running.result()
    assert_passed_as(result, OWNER, *BOTH)
    assert set(injection.values()) == {"false"}, injection
    assert "Experiment name: random-search\n" in (result.folder / "kubeflow_katib/katib-conformance.log").read_text()
    assert left(lab) == []


def test_trainer_whose_users_may_not_create_a_runtime(lab, present):
    if TRAINER not in present:
        pytest.skip(f"{TRAINER} is absent")
    result = start(lab, "kubeflow_training", config={"use": {"training": "trainer"}}).result()
    assert_passed_as(result, OWNER, "kubeflow_training")


def test_controller_stopped(lab):
    with stopped(DEPLOYMENTS[PROFILES])(lab):
        scenario = run_tf_job(lab, config={"timeouts": {"controller": 5}})
        assert (scenario["outcome"], left(lab)) == ("inconclusive", [])
    assert f"{PROFILES} {IDLE}" in scenario["reason"]


def test_users_role_emptied(lab):
    path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/kubeflow-admin"
    aggregation = lab.cluster.get(path)["aggregationRule"]
    try:
        lab.cluster.patch(path, {"aggregationRule": None, "rules": []})
        result = start(lab, *BOTH, config={"timeouts": {"controller": 10}}).result()
    finally:
        lab.cluster.patch(path, {"aggregationRule": aggregation})
    assert result.verdicts() == dict.fromkeys(BOTH, "failed"), result.output
    assert all(re.search(f"{OWNER}.* may not create", result.requirement(name)["reason"]) for name in BOTH)


def test_runner_that_may_not_impersonate(lab, tmp_path):
    head = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": NAME}}
    rule = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "create", "delete"]}
    subject = {"kind": "ServiceAccount", "name": NAME, "namespace": "default"}
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": NAME}
    with having(
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": NAME, "namespace": "default"}},
        head | {"kind": "ClusterRole", "rules": [rule]},
        head | {"kind": "ClusterRoleBinding", "roleRef": role, "subjects": [subject]},
    )(lab):
        scenario = run_tf_job(lab, kubeconfig=lab.kubeconfig_of(NAME, tmp_path / "kubeconfig"))
    assert (scenario["outcome"], left(lab)) == ("inconclusive", [])
    assert "the verb impersonate" in scenario["remedy"]


def test_profile_there_before(lab):
    lab.apply(THEIR_PROFILE)
    before = eventually(lambda: (found := lab.cluster.get(PROFILE))["metadata"].get("finalizers") and found)
    scenario = run_tf_job(lab)
    assert scenario["outcome"] == "passed", scenario["reason"]
    assert f"deleted as system:serviceaccount:{NAME}:default-editor" in json.dumps(scenario["steps"])
    assert lab.cluster.get(PROFILE) == before
    assert "deletionTimestamp" not in lab.cluster.get(NAMESPACE)["metadata"]


def test_namespace_without_a_profile(lab):
    with having({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAME}})(lab):
        scenario = run_tf_job(lab)
        assert (scenario["outcome"], left(lab)) == ("inconclusive", [NAMESPACE])


@pytest.mark.parametrize("quota", [{"pods": 1}, {"cpu": "55m"}, {"services": 1}, {"limits.cpu": "100m"}], ids=str)
def test_quota_too_small(lab, quota):
    timeouts = {"reconcile": 25, "release": 15, "podStart": 30}
    result = start(lab, *BOTH, config={"kubeflow": {"quota": quota}, "timeouts": timeouts}).result()
    scenarios = [scenario for name in BOTH for scenario in result.scenarios(name).values()]
    not_passed = [scenario for scenario in scenarios if scenario["outcome"] != "passed"]
    assert not_passed
    for scenario in not_passed:
        assert (scenario["outcome"], "kubeflow.quota" in scenario["remedy"]) == ("inconclusive", True), result.output


def test_two_runs_at_once_take_turns(lab):
    for running in [start(lab, scenarios=[TF], config={"timeouts": {"reconcile": 120}}) for _ in range(2)]:
        result = running.result()
        (scenario,) = result.scenarios("kubeflow_training").values()
        assert scenario["outcome"] == "passed", result.output
        assert "which this run created" in json.dumps(scenario["steps"])
    assert left(lab) == []


def test_ctrl_c(lab):
    running = start(lab, "kubeflow_katib")
    eventually(lambda: lab.cluster.list(f"{NAMESPACE}/pods"))
    running.process.send_signal(signal.SIGTERM)  # a test run in the background ignores SIGINT; both do the same
    assert running.result().report["interrupted"]
    assert not lab.cluster.find(PROFILE)


def test_keep_and_cleanup(lab):
    config = {"kubeflow": {"quota": {"pods": 1}}, "timeouts": {"reconcile": 5}}
    result = start(lab, scenarios=[TF], config=config, flags=["--keep"]).result()
    assert lab.kubectl("get", "tfjobs", "-n", NAME, "-o", "name"), result.output
    assert left(lab) == [PROFILE, NAMESPACE]
    aiconform("cleanup", "--run", result.report["runId"], "--kubeconfig", lab.status("kubeconfig"), check=True)
    assert left(lab) == []


def test_as_a_job(lab, tmp_path):
    """The Job's image must be in the lab: `make image`, and then `aiconform lab load`."""
    image = images.runner(Config()).name
    if not any(image in str(node["status"].get("images")) for node in lab.cluster.list("/api/v1/nodes")):
        pytest.skip(f"the image {image} is not in the lab")
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(CONFIG))
    env = environment(KUBECONFIG=lab.status("kubeconfig"), AICONFORM_CONFIG=tmp_path / "config.yaml")

    def make(*arguments):
        done = subprocess.run(["make", "--silent", "-C", ROOT, *arguments], capture_output=True, text=True, env=env)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    try:
        assert f"Applied Profile {NAME}" in make("setup")
        for target, name in zip(("run-katib", "run-training-operator"), BOTH, strict=True):
            output = make(target, "IN_CLUSTER=1", f"ARGS=-o {tmp_path / name}")
            assert "Could not" not in output
            assert_passed_as(Result(0, output, tmp_path / name), OWNER, name)
        assert left(lab) == [PROFILE, NAMESPACE]
    finally:
        make("cleanup")
    assert left(lab) == []
