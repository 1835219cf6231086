"""The logic of `make mutate`, without a lab."""

import copy
import dataclasses
from collections import Counter

import pytest
import yaml

from aiconform.kube.wait import Timeout
from aiconform.runner.features import by_requirement
from aiconform.runner.plugin import outcome_of
from tests.support import ROOT

pytest.importorskip("fcntl")  # the lab needs Linux

from tests.mutate import batch, edits, fields, policies, summary
from tests.mutate.admission import patch_between
from tests.mutate.private_lab import PrivateLab
from tests.mutate.results import Mismatch, Results, next_batch, verdict
from tests.mutate.trials import ADMISSION, CODE, POLICY, Trial, can_share_a_run, may_disturb

LAB = ROOT / "src/aiconform/lab"
TITLES = [f"{name}/{spec.name}" for name, feature in by_requirement().items() for spec in feature.scenarios]


def pod(name="s00000a-worker"):
    container = {
        "name": "probe",
        "env": [{"name": "SEEN", "value": "all"}],
        "resources": {"limits": {"memory": "256Mi"}},
    }
    spec = {"nodeName": "node-1", "hostPID": False, "enableServiceLinks": False, "containers": [container]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


def mutants(healthy):
    return {trial.id: trial for trial, _, _ in fields.candidates(healthy)}


@pytest.mark.parametrize(
    ("text", "read", "value"),
    [
        ("spec.nodeName | swap", lambda spec: spec["nodeName"], "node-2"),
        ("spec.enableServiceLinks | flip", lambda spec: spec["enableServiceLinks"], True),
        ("spec.containers[probe].env[SEEN] | drop", lambda spec: spec["containers"][0]["env"], []),
        ("spec.containers[probe].env[SEEN].value | misspell", lambda s: s["containers"][0]["env"][0]["value"], "allx"),
        (
            "spec.containers[probe].resources.limits.memory | halve",
            lambda spec: spec["containers"][0]["resources"]["limits"]["memory"],
            "128Mi",
        ),
    ],
)
def test_an_admission_mutant_does_what_its_id_says(text, read, value):
    how = mutants({"a/One": [pod()]})[f"a/One | Pod worker | {text}"].how
    sent = pod()
    assert read(fields.changed(sent, how["path"], how["change"])["spec"]) == value
    assert sent == pod()


def test_ids_are_the_same_in_every_run_and_leave_names_and_host_access_alone():
    found = mutants({"a/One": [pod()]})
    assert found.keys() == mutants({"a/One": [pod("s123456-worker")]}).keys()
    assert not [text for text in found if "hostPID" in text or "metadata.name" in text]


def test_a_mutant_of_a_shared_object_runs_its_whole_requirement():
    found = mutants({"a/One": [pod("server-0123abcd")], "a/Two": [], "b/Three": []})
    assert found["a | Pod server | spec.nodeName | drop"].scenarios == ["a/One", "a/Two"]


def test_the_sample_follows_the_seed_skips_what_is_rejected_and_survives_a_new_scenario():
    healthy = {f"a/Number {n}": [pod()] for n in range(40)}

    def sample(seed, healthy=healthy):
        return [trial.id for trial in fields.sample(healthy, seed, 40, lambda trial, _: "nodeName" not in trial.id)]

    assert sample(1) == sample(1) != sample(2)
    assert len(sample(1)) == 40
    assert not [text for text in sample(1) if "nodeName" in text]
    assert max(Counter(text.split(" | ")[0] for text in sample(1)).values()) <= 2
    assert len(set(sample(1)) & set(sample(1, healthy | {"a/New": [pod()]}))) >= 36


SOURCE = """
def decide(asked, faults):
    is_broken = "gang-stalls" in faults and asked > 5
    if is_broken:
        return asked + 7
    if "gang-stalls" not in faults:
        log(asked)
    return min(asked, 3) > 2 or "gang-logic-off" in faults

def clean(path, age):
    if age > 1:
        path.unlink()
"""


def test_code_mutants_avoid_fault_branches_and_functions_that_change_the_machine():
    assert [text.removeprefix("f.py | decide | ") for text in edits.ids("f.py", SOURCE)] == [
        "log(asked) -> pass",
        "min(asked, 3) > 2 or 'gang-logic-off' in faults -> min(asked, 3) > 2 and 'gang-logic-off' in faults",
        "min(asked, 3) > 2 -> min(asked, 3) >= 2",
        "min(asked, 3) -> max(asked, 3)",
        "3 -> 6 in min(asked, 3)",
        "2 -> 4 in min(asked, 3) > 2",
    ]


def test_a_code_mutant_is_found_by_its_id_after_lines_have_moved():
    names = {"log": print}
    exec(edits.mutated("f.py", f"\n\n{SOURCE}", "f.py | decide | min(asked, 3) > 2 -> min(asked, 3) >= 2"), names)
    assert [names["decide"](asked, set()) for asked in (1, 2)] == [False, True]


@pytest.mark.parametrize("file", edits.TARGETS)
def test_each_target_has_mutants_that_compile_and_scenarios_that_exist(file):
    source = (LAB / file).read_text()
    found = edits.ids(file, source)
    assert len(found) == len(set(found)) > 0
    assert not [text for text in found if "Nics.edits" in text or "Autoscaler.remove" in text]
    compile(edits.mutated(file, source, found[0]), file, "exec")
    for start in edits.TARGETS[file].scenarios:
        assert any(title.startswith(start) for title in TITLES), start


def test_the_controls_exist():
    assert set(batch.CONTROLS) <= set(TITLES)


def admission(name, title="a/One", **rest):
    how = {"kind": "Pod", "name": "worker", "shared": False, "path": ["spec", "nodeName"], "change": "drop"}
    return Trial(name, ADMISSION, [title], how, **rest)


def seen(outcome, **rest):
    usual = {
        "reason": "timed out waiting for it to start",
        "applied": True,
        "rejected": False,
        "controls_passed": True,
        "disturbers": [],
    }
    return usual | {"outcome": outcome, "scenario": "a/One", "open": []} | rest


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([seen("passed")], "passed"),
        ([seen("failed")], None),
        ([seen("failed", reason="Insufficient devices", disturbers=["x"])], None),
        ([seen("failed", reason="no pod", scenario="gang_scheduling/A", disturbers=["gang_scheduling/B"])], None),
        ([seen("failed", reason="it sees no device")], "failed"),
        ([seen("failed", reason="it sees no device", controls_passed=False)], None),
        ([seen("failed"), seen("failed")], "failed"),
        ([seen("inconclusive"), seen("passed")], "passed"),
        ([seen("failed"), seen("failed", controls_passed=False)], None),
        ([seen("failed", disturbers=["x", "y"]), seen("failed", disturbers=["x"])], None),
        ([seen("failed", applied=False), seen("failed")], None),
        ([seen("failed", controls_passed=False)] * 4, "unsettled"),
        (
            [seen("inconclusive", reason="the cluster changed Pod s00000a-worker: timed out waiting for it to start")],
            "inconclusive",
        ),
        (
            [seen("inconclusive", reason="the cluster changed Pod s00000a-other: timed out waiting for it to start")],
            None,
        ),
        ([seen("passed", applied=False)], "discarded"),
        ([seen("inconclusive", rejected=True)], "discarded"),
    ],
)
def test_a_mutant_is_caught_only_when_no_slow_machine_or_neighbour_explains_it(runs, expected):
    assert verdict(admission("m"), runs) == expected


def test_a_policy_that_failed_once_has_failed():
    trial = Trial("p", POLICY, ["a/One"], {})
    assert verdict(trial, [seen("inconclusive")]) is None
    assert verdict(trial, [seen("inconclusive"), seen("failed")]) == "failed"


def planned(folder, *trials, wanted=10):
    results = Results(folder, {"seed": 1})
    results.add(plan=trials, wanted=wanted)
    return results


def ids_of_next(results):
    return [trial.id for trial in next_batch(results, (ADMISSION, CODE))]


def test_a_second_call_goes_on_after_half_a_line_and_refuses_another_seed(tmp_path):
    results = planned(tmp_path, admission("done"), admission("left"))
    results.add(trial="done", **seen("passed"))
    results.path.write_text(results.path.read_text() + '{"trial": "le')
    again = Results(tmp_path, {"seed": 1})
    assert ids_of_next(again) == ["left"]
    again.add(trial="left", **seen("passed"))
    assert ids_of_next(Results(tmp_path)) == []
    with pytest.raises(Mismatch, match="another seed"):
        Results(tmp_path, {"seed": 2})


def test_a_spare_replaces_a_mutant_that_never_applied(tmp_path):
    results = planned(tmp_path, admission("first"), admission("spare", "a/Two"), wanted=1)
    assert ids_of_next(results) == ["first"]
    results.add(trial="first", **seen("passed", applied=False))
    assert ids_of_next(results) == ["spare"]


def test_a_run_keeps_apart_what_would_meet_in_one_scenario(tmp_path):
    code = Trial("code", CODE, ["b/One"], {}, affects=["b", "c"])
    trials = [admission("1"), admission("2"), admission("3", "a/Two"), admission("4", "c/One"), code]
    assert ids_of_next(planned(tmp_path, *trials)) == ["code", "1", "3"]


def test_a_doubtful_mutant_runs_again_without_the_one_that_may_have_disturbed_it(tmp_path):
    victim, greedy = admission("victim"), admission("greedy", "b/One", may_disturb=True)
    assert may_disturb(greedy, victim) and not may_disturb(victim, greedy)
    results = planned(tmp_path, victim, greedy)
    results.add(trial="victim", **seen("failed", disturbers=["greedy"]))
    results.add(trial="greedy", **seen("failed", scenario="b/One"))
    assert len(ids_of_next(results)) == 1


def test_a_second_run_takes_each_scenario_that_has_not_passed(tmp_path):
    results = planned(tmp_path, Trial("code", CODE, ["a/One", "a/Two", "a/Three"], {}))
    results.add(trial="code", **seen("failed", open=["a/One", "a/Three"]))
    assert next_batch(results, (CODE,))[0].scenarios == ["a/One", "a/Three"]


def test_a_run_of_mutants_always_has_a_control():
    crowd = [admission(title, title) for title in (*batch.CONTROLS, "a/One")]
    assert batch.with_controls(crowd) == (crowd[1:], [batch.CONTROLS[0]])


def test_the_webhook_changes_only_the_object_of_the_mutants_own_scenario():
    applied = set()
    owners = {"s00000a-worker": "a/One", "s00000b-worker": "a/Two", "s00000a-other": "a/One"}
    rule = batch.rule_for([admission("m")], lambda obj: owners[obj["metadata"]["name"]], applied)
    for name in ("s00000b-worker", "s00000a-other"):
        assert patch_between(pod(name), rule(pod(name))) == []
    assert not applied
    (operation,) = patch_between(pod(), rule(pod()))
    assert operation["path"] == "/spec" and "nodeName" not in operation["value"]
    assert applied == {"m"}


def test_each_policy_changes_its_kinds_and_is_tried_alone_and_together():
    spec = pod()["spec"] | {"rules": [{}], "volumes": [{"emptyDir": {}}]}
    kinds = {kind for some, _ in policies.AT_ADMISSION.values() for kind in some}
    healthy = {f"a/{kind}": [pod() | {"kind": kind, "spec": spec}] for kind in kinds}
    before = copy.deepcopy(healthy)
    trials = policies.plan(healthy, 1)
    for name, (some, _) in policies.AT_ADMISSION.items():
        for kind in some:
            assert [policies.applied(name, *healthy[f"a/{kind}"])] != healthy[f"a/{kind}"] == before[f"a/{kind}"]
            assert f"{name} | a/{kind}" in [trial.id for trial in trials]
    together = [trial for trial in trials if trial.how["policy"] == policies.TOGETHER]
    assert len(together) == len(healthy) and len(together[0].how["everywhere"]) >= 20
    assert not can_share_a_run(together[0], dataclasses.replace(trials[0], scenarios=["b/Other"]))


def test_policies_that_run_together_all_reach_an_object_of_no_known_scenario():
    together = [t for t in policies.plan({"a/One": [pod()]}, 1) if t.how["policy"] == policies.TOGETHER]
    spec = batch.rule_for(together, lambda _: None, set())(pod("server-0123abcd"))["spec"]
    assert [each["name"] for each in spec["initContainers"] + spec["containers"]] == [
        *("fetch-secrets", "log-shipper", "mesh-proxy", "probe")
    ]


def test_the_exit_status_demands_a_reason_for_each_survivor_and_each_failure(tmp_path, monkeypatch, capsys):
    def status(**reasons):
        summary.REASONS.write_text(yaml.safe_dump({"harmless": [], "rightly_failed": []} | reasons))
        return summary.show(results)

    monkeypatch.setattr(summary, "REASONS", tmp_path / "reasons.yaml")
    results = planned(tmp_path, admission("a | x[0] | drop"), admission("b"))
    assert status() == 3
    results.add(trial="a | x[0] | drop", **seen("passed"))
    for _ in range(2):
        results.add(trial="b", **seen("failed", reason="the weights are wrong"))
    harmless, right = ([{"mutants": [text], "reason": "It is so."}] for text in ("* | x[0] | drop", "b"))
    assert [status(harmless=harmless), status(rightly_failed=right)] == [1, 1]
    capsys.readouterr()
    assert status(harmless=harmless, rightly_failed=right) == 0
    output = capsys.readouterr().out
    assert "failed: the weights are wrong" in output
    assert "1 of 2 caught (1 failed, 0 inconclusive), 1 survived (1 harmless, 0 not)" in output


def test_each_stored_reason_has_mutants_and_text():
    for entries in yaml.safe_load(summary.REASONS.read_text()).values():
        assert all(entry.keys() == {"mutants", "reason"} and entry["mutants"] and entry["reason"] for entry in entries)
        assert all(" | " in text for entry in entries for text in entry["mutants"])


def test_a_crash_of_the_suite_is_no_success(tmp_path, capsys):
    results = planned(tmp_path, admission("a"))
    reason = outcome_of(TypeError("a bug"))[1]
    results.add(trial="a", **seen("inconclusive", reason=reason))
    assert summary.show(results) == 1
    assert "The suite crashed: 1" in capsys.readouterr().out


@pytest.mark.parametrize(("outcome", "status"), [("passed", 0), ("skipped", 0), ("failed", 1), ("inconclusive", 1)])
def test_a_scenario_that_is_broken_on_the_unchanged_lab_is_no_success(tmp_path, outcome, status):
    results = planned(tmp_path, admission("a"))
    results.add(trial="a", **seen("inconclusive", reason="the cluster changed Pod worker"))
    results.add(healthy="a/Two", outcome=outcome, absent=False)
    assert summary.show(results) == status


def test_an_empty_plan_is_no_success(tmp_path):
    assert summary.show(planned(tmp_path)) == 1


def test_a_repeat_names_and_leaves_out_a_mutant_of_code_that_has_changed(capsys):
    file = "standins/gang.py"
    there = Trial(edits.ids(file, (LAB / file).read_text())[0], CODE, ["a/One"], {"file": file})
    gone = dataclasses.replace(there, id=f"{file} | turn | removed() -> pass")
    assert edits.still_possible(LAB, [there, gone, admission("a")]) == [there, admission("a")]
    assert gone.id in capsys.readouterr().out


@pytest.mark.parametrize("is_stuck", [False, True])
def test_a_mutant_is_unloaded_only_if_it_keeps_objects_from_being_deleted(is_stuck):
    class Lab(PrivateLab):
        def __init__(self):
            self.mutants = {"standins/composer.py": "it never removes its finalizer"}
            self.objects = ["a ComposabilityRequest"]

        def load(self, mutants):
            self.mutants = mutants

        def clear(self, seconds=120):
            if is_stuck and self.mutants:
                raise Timeout("still terminating")
            self.objects = []

    lab = Lab()
    lab.reset()
    assert lab.objects == []
    assert bool(lab.mutants) != is_stuck
