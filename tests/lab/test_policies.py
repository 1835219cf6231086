"""One run under policies that change what the suite sends, with a real API server and scheduler.

tests/verdicts/test_mutations.py has more cases.
"""

import contextlib
import json
import re
import threading

import pytest

from aiconform.framework.labels import RUN_LABEL
from aiconform.kube.node_selectors import REQUIRED
from aiconform.kube.objects import path_of
from aiconform.suite import manifest
from tests.lab.lockdowns import mutating
from tests.lab.scenarios import ACCESS, DRA_POD, NO_REQUEST, POD_SCALING, ROUTING, assert_passed, observed, scenario

pytestmark = pytest.mark.lab
VARIABLE = f"{ACCESS}/The all-devices variable grants nothing (device plugin)"
COMPETING_GANGS = "gang_scheduling/Two gangs that compete"
NODE_AFFINITY = "/spec/affinity/nodeAffinity"


def steering(lab, port, node, *, with_claim):
    """Append an affinity term for a node to the pods of the isolation or DRA scenarios, and make them prefer it."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    preferred = [{"weight": 100, "preference": term}]
    patch = [
        {"op": "add", "path": f"{NODE_AFFINITY}/{REQUIRED}/nodeSelectorTerms/-", "value": term},
        {"op": "add", "path": f"{NODE_AFFINITY}/preferredDuringSchedulingIgnoredDuringExecution", "value": preferred},
    ]
    name = "with-claim" if with_claim else "unauthorized"
    overrides = json.dumps({"spec": {"affinity": manifest("pin-to-node", node="none")}})
    example = ("run", name, "--image=x", f"--overrides={overrides}")
    only_if = f"has(object.spec.affinity) && object.metadata.?name.orValue('').contains('{name}')"
    return mutating(lab, "pods", port, patch, example, node, only_if)


def stripping_the_variable(lab):
    only_if = "object.spec.containers[0].?env.orValue([]).exists(one, one.name == 'SIM_VISIBLE_DEVICES')"
    patch = [{"op": "replace", "path": "/spec/containers/0/env", "value": [{"name": "STRIPPED"}]}]
    example = ("run", "example", "--image=x", "--env=SIM_VISIBLE_DEVICES=all")
    return mutating(lab, "pods", 9512, patch, example, "STRIPPED", only_if)


@contextlib.contextmanager
def raising_min_replicas(lab):
    patch = [{"op": "add", "path": "/spec/minReplicas", "value": 2}]
    example = ("autoscale", "deployment/idle", "--max=3")
    lab.kubectl("create", "deployment", "idle", "--image=x", "--replicas=0")
    with mutating(lab, "horizontalpodautoscalers", 9513, patch, example, '"minReplicas": 2'):
        yield
    lab.kubectl("delete", "deployment", "idle")


@contextlib.contextmanager
def janitor(lab):
    """Delete each pod of a run as soon as it has succeeded."""
    cluster = lab.connect()
    stop = threading.Event()

    def sweep():
        while not stop.wait(0.2):
            for pod in cluster.list("/api/v1/pods", labelSelector=RUN_LABEL, fieldSelector="status.phase=Succeeded"):
                cluster.delete(path_of(pod | {"apiVersion": "v1", "kind": "Pod"}), at_once=True)

    (thread := threading.Thread(target=sweep)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@pytest.fixture(scope="module")
def result(lab):
    lab.clear()
    with (
        lab.broken("one-node-leaks", "variable-grants-all"),
        steering(lab, 9510, "node-1", with_claim=False),
        steering(lab, 9511, "node-2", with_claim=True),
        stripping_the_variable(lab),
        raising_min_replicas(lab),
        janitor(lab),
    ):
        return lab.run(scenarios=[NO_REQUEST, VARIABLE, DRA_POD, POD_SCALING, COMPETING_GANGS, ROUTING])


def assert_inconclusive(result, title, reason):
    found = scenario(result, title)
    assert found["outcome"] == "inconclusive", found["reason"]
    assert re.search(reason, found["reason"]), found["reason"]


def test_a_pod_that_is_steered_off_the_node_that_leaks_is_no_pass(result):
    assert_inconclusive(
        result, NO_REQUEST, r"ran on node-1 instead of node-2, after .*nodeSelectorTerms\[1\] was added"
    )


def test_a_stripped_variable_is_no_pass(result):
    assert_inconclusive(result, VARIABLE, "did not run as it was sent")
    assert "env[SIM_VISIBLE_DEVICES] was removed" in observed(result, VARIABLE)


def test_steering_does_not_fail_healthy_dra(result):
    found = scenario(result, DRA_POD)
    assert found["outcome"] != "failed", found["reason"]
    assert "nodeSelectorTerms[1] was added" in observed(result, DRA_POD)


def test_a_raised_minimum_of_replicas_is_no_failure(result):
    assert_inconclusive(result, POD_SCALING, "spec.minReplicas was changed from 1 to 2")


def test_a_janitor_of_finished_pods_changes_no_outcome(result):
    assert_passed(result, COMPETING_GANGS, ROUTING)
