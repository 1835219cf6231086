"""disaggregated_inference: how much of the work each phase must do, and that a new replica must last, and headers."""

import json

import pytest

from aiconform import rbac
from aiconform.config import Config
from tests.fake_cluster import objects

ID = "disaggregated_inference"
USAGE = {"prompt_tokens": 800, "completion_tokens": 32}
HEALTHY = {"prefill": {"prompt": 800, "generated": 1}, "decode": {"prompt": 800, "generated": 31, "transferred": 800}}
NOTHING = {"prompt": 0, "generated": 0}
SECRET = "Bearer $(HOME) $prefil hunter2"


def add_pod(fake, phase, name=None):
    pod = fake.add_tenant("cpu-1", name=name or phase, namespace="edge", labels={"role": phase})
    objects.set_condition(pod, "Ready", "True")
    return pod


@pytest.fixture(autouse=True)
def deployment(fake):
    settings = {"namespace": "edge", "url": "http://router", "model": "m", "mayScale": True}
    for phase in ("prefill", "decode"):
        add_pod(fake, phase)
        workload = {"apiVersion": "apps/v1", "kind": "Deployment", "name": phase}
        settings[phase] = {"podLabels": {"role": phase}, "workload": workload}
    fake.configure(disaggregatedInference=settings)


@pytest.mark.parametrize(
    ("prefill", "decode", "outcome", "text"),
    [
        ({}, {}, "passed", "increased by"),
        ({}, {"transferred": 512}, "passed", "increased by"),
        ({"prompt": 480}, {}, "failed", "prefill pods counted 480 of the prompt's 800 tokens"),
        ({"generated": 15}, {}, "failed", "prefill pods generated 15 tokens"),
        ({}, {"generated": 17}, "failed", "decode pods generated 17 of the answer's 32"),
        ({}, {"transferred": 16}, "failed", "received only 16 of the prompt's 800 tokens"),
        ({}, {"transferred": -9000}, "inconclusive", "counter of pod decode fell"),
        (NOTHING, {}, "failed", "A missing or wrong request header can cause this"),
        (NOTHING, NOTHING | {"transferred": 0}, "inconclusive", "no prefill or decode pod counted a token"),
        ({"generated": 32}, {"generated": 1}, "inconclusive", "are swapped"),
        ({"generated": 32}, NOTHING, "failed", "url is the router's, and not prefill's"),
    ],
)
def test_each_phase_must_do_most_of_its_work(fake, prefill, decode, outcome, text):
    rises = {"prefill": HEALTHY["prefill"] | prefill, "decode": HEALTHY["decode"] | decode}
    fake.kubelet.programs["phases"] = lambda _: {"usage": USAGE, "rises": rises}
    getattr(fake.scenario(ID, "One request passes"), f"assert_{outcome}")(text)


def sent_with(fake, headers, result=None):
    """Run the request's scenario with these headers. Return its verdict, and the client's container."""
    fake.configure(disaggregatedInference={"headers": headers, "prefill": {"port": 8200}})
    fake.kubelet.programs["phases"] = lambda _: result or {"usage": USAGE, "rises": HEALTHY}
    verdict = fake.scenario(ID, "One request passes")
    (pod,) = [obj for step in verdict.journal.scenario.steps for obj in step.applied if obj["kind"] == "Pod"]
    return verdict, pod["spec"]["containers"][0]


def test_the_placeholder_becomes_the_address_of_a_prefill_pod_and_needs_no_secret(fake):
    verdict, container = sent_with(fake, {"x-prefiller-host-port": "$prefill"})
    verdict.assert_passed("aiconform chose the prefill pod prefill")
    address = fake.cluster.stored("Pod", "prefill", "edge")["status"]["podIP"]
    assert json.loads(container["command"][-1])["headers"] == {"x-prefiller-host-port": f"{address}:8200"}
    assert "Secret" not in verdict.journal.scenario.model_dump_json()


def test_any_other_value_is_only_in_a_secret_as_it_was_written(fake):
    stored = []
    fake.before_step("the prefill instances", lambda: stored.extend(fake.cluster.list("/api/v1/secrets")))
    verdict, container = sent_with(fake, {"Authorization": SECRET})
    verdict.assert_passed()
    (secret,) = stored
    assert secret["stringData"] == {"Authorization": SECRET}
    (variable,) = container["env"]
    assert variable["valueFrom"] == {"secretKeyRef": {"name": secret["metadata"]["name"], "key": "Authorization"}}
    assert json.loads(container["command"][-1])["header_variables"] == {"Authorization": variable["name"]}
    assert "hunter2" not in verdict.journal.scenario.model_dump_json()


@pytest.mark.parametrize(("value", "needs_secrets"), [("$prefill", False), ("a", True)])
def test_only_a_literal_value_needs_permissions_for_secrets(fake, value, needs_secrets):
    fake.configure(disaggregatedInference={"headers": {"X-A": value}})
    needed = rbac.needed(fake.cluster, Config.model_validate(fake.settings))
    assert any(permission.resource == "secrets" for permission in needed) is needs_secrets


@pytest.mark.parametrize(
    ("headers", "status", "outcome", "text"),
    [
        ({"x-prefiller-host-port": "$prefill"}, 502, "failed", "a completion request failed"),
        ({"x-prefiller-host-port": "prefill:1"}, 502, "inconclusive", "the value of x-prefiller-host-port under"),
        ({"Authorization": SECRET}, 500, "failed", "a completion request failed"),
        ({"Authorization": SECRET}, 401, "inconclusive", "Check the URL, model, headers and ports"),
    ],
)
def test_an_error_that_a_header_could_have_caused_fails_no_platform(fake, headers, status, outcome, text):
    verdict, _ = sent_with(fake, headers, {"status": status, "url": "http://router/v1/completions", "error": "no"})
    getattr(verdict, f"assert_{outcome}")(text)


@pytest.mark.parametrize(
    ("prefill", "is_wrong", "outcome", "text"),
    [
        (NOTHING, True, "inconclusive", "nothing listens at the address"),
        (NOTHING, False, "failed", "did not pass through prefill"),
        (HEALTHY["prefill"], True, "passed", "increased by"),  # only the router need be able to reach it
    ],
)
def test_a_router_that_skips_a_wrong_prefill_address_fails_no_platform(fake, prefill, is_wrong, outcome, text):
    result = {"usage": USAGE, "rises": HEALTHY | {"prefill": prefill}, "wrong_address": is_wrong}
    verdict, _ = sent_with(fake, {"x-prefiller-host-port": "prefill:1"}, result)
    getattr(verdict, f"assert_{outcome}")(text)


@pytest.mark.parametrize("lasts", [True, False])
def test_a_new_replica_must_last(fake, monkeypatch, lasts):
    replicas = {"prefill": 1, "decode": 1}
    get = fake.cluster.get

    def scale(phase, count):
        replicas[phase] = count
        if count > 1:
            add_pod(fake, phase, f"{phase}-new")
        elif pod := fake.cluster.stored("Pod", f"{phase}-new", "edge"):
            pod["metadata"]["labels"] = {}

    def read(path, **query):
        return {"spec": {"replicas": replicas[path.split("/")[-2]]}} if path.endswith("/scale") else get(path, **query)

    def patch(path, change):
        scale(phase := path.split("/")[-2], change["spec"]["replicas"])
        if not lasts:
            fake.clock.after(2, lambda: scale(phase, 1))

    monkeypatch.setattr(fake.cluster, "get", read)
    monkeypatch.setattr(fake.cluster, "patch", patch)
    verdict = fake.scenario(ID, "scale independently")
    if lasts:
        verdict.assert_passed("decode scaled up from 1 to 2")
    else:
        verdict.assert_inconclusive("the prefill workload did not keep its new replica")
