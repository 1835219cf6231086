"""A real API server fails for a while. tests/mishaps/test_retries.py has each kind of failure by itself."""

import itertools
import json
import os
import signal

import pytest

from aiconform.framework.labels import RUN_LABEL
from aiconform.kube.client import Cluster
from tests.lab.proxy import DROP, EXPIRE_WATCH, LOSE_REPLY, once, proxy
from tests.lab.scenarios import DRA_POD, GANG_STARTS, POD_SCALING, assert_passed, scenario
from tests.support import eventually

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("quiet")]
PATIENT = {"timeouts": {"api": 60}}


def test_a_run_outlasts_a_restart(lab):
    def pids(program):
        return {pid for pid, command in lab.processes().items() if command.startswith(program)}

    def is_claim_pod_scheduled():
        pods = lab.cluster.list("/api/v1/pods", labelSelector=RUN_LABEL)
        uids = [pod["metadata"]["uid"] for pod in pods if pod["spec"].get("resourceClaims")]
        selectors = (f"reason=Scheduled,involvedObject.uid={uid}" for uid in uids)
        return any(lab.cluster.list("/api/v1/events", fieldSelector=selector) for selector in selectors)

    # Long deadlines, since the kubelets back off for up to a minute after the restart.
    timeouts = PATIENT["timeouts"] | {"podStart": 150, "gang": 150, "grace": 45}
    (server,), (manager,) = pids("kube-apiserver"), pids("kube-controller-manager")
    run = lab.start(scenarios=[DRA_POD, GANG_STARTS], config={"timeouts": timeouts})
    # Not earlier: a scheduler that loses the reply to a binding unreserves the claim, and the pod may never start.
    eventually(is_claim_pod_scheduled, every=0.05)
    os.kill(server, signal.SIGKILL)  # the lab starts another
    result = run.result()
    assert_passed(result)
    assert max(scenario(result, text)["seconds"] for text in (DRA_POD, GANG_STARTS)) > 3, "it missed the restart"
    assert pids("kube-apiserver") - {server}
    assert pids("kube-controller-manager") - {manager}, "one that was not restarted may lag for the next test"


def test_errors_lost_replies_and_expired_watches_fail_nothing_and_excuse_nothing_that_was_seen(lab, tmp_path):
    watches = itertools.cycle([EXPIRE_WATCH, 500, DROP])
    errors = [429, 500, 502, 503, 504, DROP]
    count = itertools.count()
    lost = set()

    def decide(request):
        if request.is_watch:
            return next(watches)
        if request.method == "POST" and (key := (request.path, request.body["metadata"]["name"])) not in lost:
            lost.add(key)
            return LOSE_REPLY
        return errors.pop() if lost and errors and next(count) % 3 == 0 else None

    broken = "dra_support/A claim for two devices"
    with proxy(lab, tmp_path, decide) as (kubeconfig, requests), lab.broken("dra-count-ignored"):
        result = lab.run(scenarios=[DRA_POD, broken], kubeconfig=kubeconfig, config=PATIENT)
    assert_passed(result, DRA_POD)
    assert (result.status, scenario(result, broken)["outcome"]) == (1, "failed"), result.output
    assert {request.fate for request in requests} >= {429, 500, 502, 503, 504, DROP, LOSE_REPLY, EXPIRE_WATCH}
    stored = [r for r in requests if r.fate == LOSE_REPLY and r.status == 201 and "dryRun" not in r.path]
    assert stored
    for first in stored:
        again = [r.status for r in requests if r.body == first.body and r.status and r is not first]
        assert set(again) == {409}, first


def test_a_lost_create_that_used_up_the_quota_is_still_found(lab, tmp_path):
    lab.kubectl("create", "namespace", "tight")
    lab.kubectl("create", "quota", "one", "-n", "tight", "--hard=count/secrets=1")
    eventually(lambda: "used" in lab.kubectl("get", "quota", "one", "-n", "tight", "-o", "json"))
    fates = [LOSE_REPLY]
    with proxy(lab, tmp_path, lambda _: fates.pop() if fates else None) as (kubeconfig, requests):
        made = Cluster.connect(kubeconfig, retry_seconds=10).create(
            "/api/v1/namespaces/tight/secrets", {"metadata": {"name": "a"}}
        )
    assert list(dict.fromkeys(request.status for request in requests)) == [201, 403, 200]
    assert made["metadata"]["uid"]
    lab.kubectl("delete", "namespace", "tight", "--wait=false")


def test_aggregated_apis_that_are_down(lab, tmp_path):
    """An unrelated one is down throughout. The metrics API goes down under the autoscaler."""

    def point_metrics_at(name):
        lab.kubectl("patch", metrics, "-p", json.dumps({"spec": {"service": {"name": name}}}))

    (metrics,) = (name for name in lab.kubectl("get", "apiservices", "-o", "name").split() if "custom" in name)
    adapter = lab.kubectl("get", metrics, "-o", "jsonpath={.spec.service.name}")
    service = {"namespace": "default", "name": "absent"}
    spec = {"group": "down.example", "version": "v1", "service": service, "insecureSkipTLSVerify": True}
    spec |= {"groupPriorityMinimum": 1, "versionPriority": 1}
    head = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService"}
    lab.apply(head | {"metadata": {"name": "v1.down.example"}, "spec": spec})
    down = once(lambda request: request.creates("HorizontalPodAutoscaler"), lambda: point_metrics_at("absent"))
    config = {"timeouts": {"metric": 6, "grace": 1}, "podAutoscaling": {"api": "custom"}}
    try:
        with proxy(lab, tmp_path, down) as (kubeconfig, _):
            result = lab.run(scenarios=[DRA_POD, POD_SCALING], kubeconfig=kubeconfig, config=config, sweep=True)
    finally:
        lab.kubectl("delete", "apiservice", "v1.down.example")
        point_metrics_at(adapter)
        lab.kubectl("wait", "--for=condition=Available", metrics)
    assert_passed(result, DRA_POD)
    assert result.verdicts()["pod_autoscaling"] == "inconclusive", result.output
    assert "the metrics API was down" in scenario(result, POD_SCALING)["reason"]
    assert "Could not clean up: still terminating" in result.output
    assert "down.example/v1" in result.output
