"""The API server fails for a while, or for good. Neither gives a false verdict."""

import json
import os
import random
import signal
import time
from pathlib import Path

import pytest
import yaml

from aiconform.kube.client import Cluster
from tests.lab.proxy import DROP, EXPIRE_WATCH, LOSE_REPLY, STALL_WATCH, once, proxy
from tests.support import eventually

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("quiet")]
ACCESS = "secure_accelerator_access"
PATIENT = {"timeouts": {"api": 60}}


def assert_passed(result):
    assert (result.status, set(result.verdicts().values())) == (0, {"passed"}), result.output


def test_a_run_outlasts_a_restart(lab):
    run = lab.start("dra_support", "gang_scheduling", "pod_autoscaling", config=PATIENT, sweep=True)
    eventually(lambda: "Running" in lab.our_pods())
    (server,) = (pid for pid, command in lab.processes().items() if command.startswith("kube-apiserver"))
    os.kill(server, signal.SIGKILL)  # the lab starts another
    assert_passed(run.result())
    assert server not in lab.processes()
    assert lab.our_namespaces() == []


def test_a_run_outlasts_throttling_errors_dropped_connections_and_expired_watches(lab, tmp_path):
    dice, lost = random.Random(7), set()

    def decide(request):
        if request.is_watch:
            return dice.choice([EXPIRE_WATCH, EXPIRE_WATCH, 500, DROP])
        if request.method == "POST" and (key := (request.path, request.body["metadata"]["name"])) not in lost:
            lost.add(key)
            return LOSE_REPLY
        return dice.choice([429, 500, 502, 503, 504, DROP]) if lost and dice.random() < 0.15 else None

    with proxy(lab, tmp_path, decide) as (kubeconfig, requests):
        assert_passed(lab.run("dra_support", kubeconfig=kubeconfig, config=PATIENT, sweep=True))
    assert {request.fate for request in requests} >= {429, 500, 503, DROP, LOSE_REPLY, EXPIRE_WATCH}
    stored = [r for r in requests if r.fate == LOSE_REPLY and r.status == 201 and "dryRun" not in r.path]
    assert stored
    for first in stored:
        again = [r.status for r in requests if r.body == first.body and r.status and r is not first]
        assert set(again) == {409}, first
    assert lab.our_namespaces() == []


def test_a_lost_create_that_used_up_the_quota_is_still_found(lab, tmp_path):
    lab.kubectl("create", "namespace", "tight")
    lab.kubectl("create", "quota", "one", "-n", "tight", "--hard=count/secrets=1")
    eventually(lambda: "used" in lab.kubectl("get", "quota", "one", "-n", "tight", "-o", "json"))
    fates = [LOSE_REPLY]
    with proxy(lab, tmp_path, lambda _: fates.pop() if fates else None) as (kubeconfig, requests):
        made = Cluster.connect(kubeconfig, patience=10).create(
            "/api/v1/namespaces/tight/secrets", {"metadata": {"name": "a"}}
        )
    assert list(dict.fromkeys(request.status for request in requests)) == [201, 403, 200]
    assert made["metadata"]["uid"]
    lab.kubectl("delete", "namespace", "tight", "--wait=false")


@pytest.mark.parametrize("fate", [STALL_WATCH, 403])
def test_a_watch_that_hangs_or_is_forbidden_hides_no_fault(lab, tmp_path, fate):
    with (
        proxy(lab, tmp_path, lambda r: fate if r.is_watch else None) as (kubeconfig, requests),
        lab.broken("gang-logic-off"),
    ):
        result = lab.run("dra_support", "gang_scheduling", kubeconfig=kubeconfig)
    assert result.verdicts() == {"dra_support": "passed", "gang_scheduling": "failed"}, result.output
    assert any(request.is_watch for request in requests)


def test_trouble_excuses_a_missed_deadline_but_not_what_was_seen(lab, tmp_path):
    def decide(request):  # each worker meets it
        if request.method == "POST" and (key := request.body["metadata"]["name"]) not in met:
            met.add(key)
            return 503
        return None

    met = set()
    with proxy(lab, tmp_path, decide) as (kubeconfig, _), lab.broken("dra-count-ignored", "operator-only-claims"):
        result = lab.run(
            "dra_support", "robust_controller", kubeconfig=kubeconfig, config={"timeouts": {"reconcile": 4}}
        )
    assert result.verdicts() == {"dra_support": "failed", "robust_controller": "inconclusive"}, result.output
    assert "the API server was failing" in result.requirement("robust_controller")["reason"]


def test_a_long_outage_is_inconclusive(lab, tmp_path):
    since = []

    def decide(request):
        since.extend([time.monotonic()] * request.creates("HorizontalPodAutoscaler"))
        return DROP if since else None

    with proxy(lab, tmp_path, decide) as (kubeconfig, _):
        result = lab.run(kubeconfig=kubeconfig, config={"timeouts": {"api": 3}})
    assert time.monotonic() - since[0] < 45, "each request waited for the server anew"
    assert (result.status, result.verdicts()["pod_autoscaling"]) == (3, "inconclusive"), result.output
    assert f"Try `aiconform cleanup --run {result.report['runId']}`" in result.output


@pytest.mark.parametrize("is_renewed", [True, False])
def test_a_token_that_expires(lab, tmp_path, is_renewed):
    """A token lasts ten minutes at least, so this one is bound to a Secret, and ends with it."""
    name = f"expiring-{is_renewed}".lower()
    lab.kubectl("create", "serviceaccount", name)
    lab.kubectl("create", "clusterrolebinding", name, "--clusterrole=cluster-admin", f"--serviceaccount=default:{name}")
    lab.kubectl("create", "secret", "generic", name)

    def issue(*options):
        status = {"token": lab.kubectl("create", "token", name, *options).strip()}
        reply = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}
        (tmp_path / "reply").write_text(json.dumps(reply))

    issue("--bound-object-kind=Secret", f"--bound-object-name={name}")
    document = yaml.safe_load(Path(lab.status("kubeconfig")).read_text())
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never", "command": "sh"}
    document["users"][0]["user"] = {"exec": plugin | {"args": ["-c", f"echo >>{tmp_path}/calls; cat {tmp_path}/reply"]}}
    (tmp_path / "k").write_text(yaml.safe_dump(document))
    run = lab.start("dra_support", kubeconfig=tmp_path / "k", flags=["-j1"])
    eventually(lab.our_namespaces)
    if is_renewed:
        issue()
    lab.kubectl("delete", "secret", name)
    result = run.result()
    assert len((tmp_path / "calls").read_text()) > 1
    assert result.verdicts() == {"dra_support": "passed" if is_renewed else "inconclusive"}, result.output
    assert is_renewed or "HTTP 401" in result.requirement("dra_support")["reason"]


def test_an_unrelated_aggregated_api_that_is_down(lab):
    service = {"namespace": "default", "name": "absent"}
    spec = {"group": "down.example", "version": "v1", "service": service, "insecureSkipTLSVerify": True}
    spec |= {"groupPriorityMinimum": 1, "versionPriority": 1}
    lab.apply(
        {
            "apiVersion": "apiregistration.k8s.io/v1",
            "kind": "APIService",
            "metadata": {"name": "v1.down.example"},
            "spec": spec,
        }
    )
    try:
        result = lab.run("dra_support", "gang_scheduling", sweep=True)
    finally:
        lab.kubectl("delete", "apiservice", "v1.down.example")
    assert_passed(result)
    assert "Could not clean up: still terminating" in result.output
    assert "down.example/v1" in result.output


def test_a_metrics_api_that_goes_down_under_the_autoscaler(lab, tmp_path):
    def point_at(name):
        patch = json.dumps({"spec": {"service": {"name": name}}})
        lab.kubectl("patch", "apiservice", api, "-p", patch)

    (api,) = (
        name.partition("/")[2] for name in lab.kubectl("get", "apiservices", "-o", "name").split() if "custom" in name
    )
    before = lab.kubectl("get", "apiservice", api, "-o", "jsonpath={.spec.service.name}")
    down = once(lambda request: request.creates("HorizontalPodAutoscaler"), lambda: point_at("absent"))
    try:
        with proxy(lab, tmp_path, down) as (kubeconfig, _):
            config = {"timeouts": {"metric": 6}, "podAutoscaling": {"api": "custom"}}
            result = lab.run("pod_autoscaling", kubeconfig=kubeconfig, config=config)
    finally:
        point_at(before)
    assert result.verdicts() == {"pod_autoscaling": "inconclusive"}, result.output
    assert "the metrics API was down" in result.output
