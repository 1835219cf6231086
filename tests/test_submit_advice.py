"""A submission's notes hold what was found, and none of the advice for whoever ran the suite."""

import ast
import re

import pytest

from aiconform.runner.merge import merge
from aiconform.submission import advice
from tests.reporting import files, run
from tests.submitting import GANG, accepted
from tests.support import ROOT


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        (
            "Other classes were not tested (a, b). To test one, set gateway.className",
            "Other classes were not tested (a, b)",
        ),
        ("Set up: no pod ran. If it is slow, raise timeouts.podStart.", "Set up: no pod ran"),
        ("it is unknown. Label the node. Set countLabel. The cause was: x", "it is unknown. The cause was: x"),
        ("not counted; to count them, set operator.workers in the config", "not counted"),
        ("it is opt-in: set composable.attach in the config", "it is opt-in"),
        ("it waits: a taint (to tolerate a taint, set probe.tolerations in the config)", "it waits: a taint"),
        ("a has a taint; add it to probe.tolerations in the config; b is cordoned", "a has a taint; b is cordoned"),
        ("untested (a has a taint; add it to probe.tolerations) today", "untested (a has a taint) today"),
        ("it was taken; run again when it is free (3 pods (of 4) wait)", "it was taken (3 pods (of 4) wait)"),
        ("the API was down. Run again (HTTP 503)", "the API was down (HTTP 503)"),
        ("only A was tried; run again. With A, it failed: a leak", "only A was tried. With A, it failed: a leak"),
    ],
)
def test_advice_is_removed(text, kept):
    assert advice.removed_from(text) == kept


@pytest.mark.parametrize(
    "text",
    [
        "List the devices: a pod opened 4 devices. It requested none",
        "it exists. If it has the default settings, any pod can open every GPU",
        "the pod failed: create container: no such device; start failed. Check failed with status 1",
        "it was not tested. The config lists its RuntimeClass in probe.unusableRuntimeClasses: it needs a GPU",
    ],
)
def test_what_was_found_stays(text):
    assert advice.removed_from(text) == text


def messages():
    """Yield the text of each string in the code that scenarios run, with X for each value in it."""
    packages = ("checks", "providers", "probes", "framework", "inventory", "runner")
    for folder in (ROOT / "steps", *(ROOT / "src/aiconform" / package for package in packages)):
        for path in folder.rglob("*.py"):
            for call in ast.walk(ast.parse(path.read_text())):
                if isinstance(call, ast.Call) and re.search("finding|Inconclusive|Skip", ast.unparse(call.func), re.I):
                    for text in call.args:
                        parts = text.values if isinstance(text, ast.JoinedStr) else [text]
                        yield "".join(str(part.value) if isinstance(part, ast.Constant) else "X" for part in parts)


def test_no_message_of_the_suite_keeps_its_hint():
    hint = re.compile(r"(?i:\brun (it )?again)|[.,;:] (?i:set|raise|correct|check) [a-z]+[.A-Z]\w|describe \w+ under")
    advising = [text for text in messages() if hint.search(text)]
    assert len(advising) > 50
    assert [text for text in advising if hint.search(advice.removed_from(text))] == []


def test_the_notes_have_each_finding_without_its_hint_and_the_evidence_has_both(tmp_path):
    first = run(gang_scheduling="inconclusive", cluster_autoscaling="not-applicable", gpu_sharing="not-offered")
    results = {requirement.id: requirement for requirement in first.requirements}
    results[GANG].reason = "no queue was found. Set gang.queue in the config"
    results["gpu_sharing"].reason = "nothing is shared. If it is, describe it under fractions in the config"
    results["ai_inference"].findings = ["One: a class was not tested. To test it, set gateway.className"]
    results["cluster_autoscaling"].reason = "We sell fixed racks. Add nodes by hand."
    _, folder, now = accepted(tmp_path, merge([first, run(2, only=[GANG])]))
    assert now[GANG]["notes"].endswith("inconclusive in the earlier run run1: no queue was found]")
    assert now["gpu_sharing"]["notes"].endswith("Reason: nothing is shared]")
    assert now["ai_inference"]["notes"].endswith("Finding: One: a class was not tested]")
    assert now["cluster_autoscaling"]["notes"].endswith("We sell fixed racks. Add nodes by hand]")
    assert b"gateway.className" in files(folder)["ai_inference/evidence.md"]
