import json
import socket
import subprocess
import sys

import pytest

from aiconform.checks.operators.katib_experiment import check_best
from aiconform.documents import overlay
from aiconform.errors import Violation
from aiconform.report import kubeflow
from aiconform.report.model import Scenario, Subject
from aiconform.runner.merge import merge
from aiconform.runner.selection import Request, Selected
from aiconform.runner.verdicts import judge
from aiconform.suite import MANIFESTS
from tests.reporting import run
from tests.support import ROOT, environment

SPACE = {"min": "0.1", "max": "0.9"}
PRINTED = {"a": {"x": 0.25, "score": 7}, "b": {"x": 0.5, "score": 900}}


def best(name="b", x="0.5", score="900"):
    observation = {"metrics": [{"name": "score", "max": score}]}
    return {"bestTrialName": name, "parameterAssignments": [{"name": "x", "value": x}], "observation": observation}


@pytest.mark.parametrize(
    ("reported", "printed", "words"),
    [
        (best("a", "0.25", "7"), {}, "best trial as a, but .* did not print the highest score, 900"),
        ({}, {}, "best trial as None"),
        (best(score="901"), {}, "score=901, but that trial printed"),
        (best(score="unavailable"), {}, "score=unavailable"),
        (best(x="0.25"), {}, "x=0.25"),
        (best(), {"a": {"x": 0.5}}, "no search"),
        (best(), {"a": {"x": 2}}, "outside of"),
    ],
)
def test_a_best_trial_must_agree_with_what_the_trials_printed(reported, printed, words):
    check_best(best(), PRINTED, SPACE)
    with pytest.raises(Violation, match=words):
        check_best(reported, overlay(PRINTED, printed), SPACE)


@pytest.mark.parametrize("checklist", ["1.33", "1.38"])
def test_the_profile_runs_both_ids_and_no_checklist_does(checklist):
    def ids(profile):
        return {
            s.id: s.deciding for s in Request([], [], None, False, profile, {}).select(checklist) if "kubeflow" in s.id
        }

    assert (ids("kubeflow"), ids(None)) == ({"kubeflow_katib": True, "kubeflow_training": True}, {})


@pytest.mark.parametrize(
    ("target", "name"), [("run-katib", "kubeflow_katib"), ("run-training-operator", "kubeflow_training")]
)
@pytest.mark.parametrize("variables", [[], ["IN_CLUSTER=1", "IMAGE=a:1"], ["IN_CLUSTER=no"]])
def test_kubeflows_make_targets_are_make_run_for_one_requirement(target, name, variables):
    def command(*arguments):
        make = ["make", "--silent", "--dry-run", "-C", ROOT, *arguments, *variables]
        return subprocess.check_output(make, text=True, env=environment()).splitlines()[-1].split()

    assert command(target, "ARGS=--keep") == command("run", f"ARGS=-r {name} --keep")


def test_the_text_report():
    scenarios = [
        Scenario(name="a", outcome="skipped"),
        Scenario(name="b", outcome="passed", subject=Subject(kind="TFJob", name="tf", status="It is done.")),
        Scenario(
            name="c",
            outcome="failed",
            reason="why",
            subject=Subject(kind="PyTorchJob", name="pt", status="x\nTest 3 - passed."),
        ),
    ]
    assert kubeflow.render(judge(Selected("kubeflow_training", "OPTIONAL", True), scenarios, False)).splitlines() == [
        *("Test 1 - passed.", "TFJob name: tf", "TFJob status: It is done.", ""),
        *("Test 2 - failed.", "PyTorchJob name: pt", "PyTorchJob status: x Test 3 - passed.", "Reason: why"),
    ]


def replica(nonce="n", **env):
    program = (MANIFESTS / "kubeflow/replica.py").read_text()
    return subprocess.Popen([sys.executable, "-c", program, nonce], env=env, stdout=subprocess.PIPE, text=True)


def last_answer(process):
    return json.loads(process.communicate(timeout=30)[0].splitlines()[-1].split(" ", 2)[2])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


@pytest.mark.parametrize("framework", ["tensorflow", "pytorch", "torchrun"])
def test_replicas_meet_by_each_kind_of_settings(framework):
    ports = [free_port(), free_port()]

    def settings(rank):
        cluster = {"worker": [f"127.0.0.1:{port}" for port in ports]}
        master = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": ports[0]}
        return {
            "tensorflow": {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"index": rank}})},
            "pytorch": master | {"RANK": str(rank), "WORLD_SIZE": "2"},
            "torchrun": {f"PET_{k}": v for k, v in (master | {"NODE_RANK": str(rank), "NNODES": "2"}).items()},
        }[framework]

    replicas = [replica(**settings(rank)) for rank in (0, 1)]
    assert [last_answer(process)["met"] for process in replicas] == [[1], [0]]


def test_a_replica_with_no_settings_says_so_and_fails():
    process = replica()
    assert ("unset" in last_answer(process), process.returncode) == (True, 1)


@pytest.mark.parametrize(
    ("products", "not_run", "words"),
    [(["A"], ["b"], "--scenario left out: b"), (["A", "B"], [], "found different products")],
)
def test_the_text_report_reads_as_a_pass_only_if_the_requirement_passed(products, not_run, words):
    scenarios = [Scenario(name="a", outcome="passed", product=product) for product in products]
    text = kubeflow.render(judge(Selected("kubeflow_training", "OPTIONAL", True), scenarios, False, not_run))
    assert f"Test {len(products) + 1} - inconclusive.\nReason: " in text
    assert words in text


def test_the_text_report_keeps_an_earlier_failure():
    merged = merge([run(1, only=[], kubeflow_katib="failed"), run(2, only=["kubeflow_katib"])])
    assert "It was failed in the earlier run run1" in kubeflow.render(merged.requirements[0])
