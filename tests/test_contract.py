"""The features, steps and faults agree, and each way of drifting apart is noticed."""

import pytest
from pytest_bdd import parsers
from pytest_bdd.steps import StepFunctionContext, step_function_context_registry

from aiconform.lab.faults import FAULTS
from aiconform.runner import contract, features
from tests.interop.checks import CHECKS

GOOD = """\
@conformance @requirement:gpu_sharing
Feature: Sharing
  Scenario: One
    Given a device
    Then it works
"""
STEPS = [("given", "a device"), ("then", "it works")]


def test_the_suite_keeps_its_contract():
    definitions = [d for d in step_function_context_registry.values() if d.step_func.__module__.startswith("steps.")]
    broken = {(fault.requirement, scenario) for fault in FAULTS.values() for scenario in fault.breaks}
    # Kubeflow has no stand-ins, so `make interop` breaks its scenarios, and CI plays recordings of that.
    broken |= {(check.requirement, scenario) for check in CHECKS for scenario in check.breaks}
    assert definitions
    assert list(contract.problems(features.features(), definitions, broken)) == []


def problems(folder, text, steps=STEPS, broken=("One",)):
    (folder / "gpu_sharing.feature").write_text(text)
    definitions = [StepFunctionContext(kind, lambda: None, parsers.parse(pattern)) for kind, pattern in steps]
    return list(contract.problems(features.features(folder), definitions, {("gpu_sharing", name) for name in broken}))


def test_a_sound_feature_has_no_problems(tmp_path):
    assert problems(tmp_path, GOOD) == []


OUTLINE = GOOD + "  Scenario Outline: Two <n>\n    Then it works\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (GOOD.replace("@conformance ", ""), "lacks the tag @conformance"),
        (GOOD.replace(" @requirement:gpu_sharing", ""), "exactly one @requirement"),
        (GOOD.replace("gpu_sharing", "gpu_shearing"), "with a known id"),
        (GOOD.replace("gpu_sharing", "dra_support"), "must be named dra_support.feature"),
        (GOOD + "    And it sings\n", "'it sings' is unbound"),
        (GOOD + "    When it works\n", "'it works' is unbound"),
        (GOOD + "  Scenario: One\n    Then it works\n", "2 scenarios are named 'One'"),
        (GOOD + "  Rule: R\n  Scenario: One\n    Then it works\n", "2 scenarios are named 'One'"),
        (GOOD + "  Scenario: Two\n", "'Two' has no steps"),
        (GOOD.replace("  Scenario", "  Background:\n    Then it works\n  Scenario: Two\n  Scenario"), "has no steps"),
        (GOOD + "  Scenario: Two\n    Given a device\n", "'Two' has no Then"),
        (OUTLINE, "outline 'Two <n>' has no rows"),
        (OUTLINE + "    Examples:\n      | n |\n", "outline 'Two <n>' has no rows"),
        (OUTLINE + "    Examples:\n      | n |\n      | 1 |\n", "no lab fault is declared to break 'Two 1'"),
        (GOOD.replace("  Scenario", "  @advisory\n  Scenario"), "no required scenario"),
    ],
)
def test_a_drifted_feature_is_noticed(tmp_path, text, expected):
    assert any(expected in problem for problem in problems(tmp_path, text))


def test_an_ambiguous_step_is_noticed(tmp_path):
    found = problems(tmp_path, GOOD, [*STEPS, ("then", "it {does}")])
    assert found == ["gpu_sharing.feature: the step 'it works' is ambiguous: several definitions match"]


def test_an_unused_step_is_noticed(tmp_path):
    assert problems(tmp_path, GOOD, [*STEPS, ("when", "it rains")]) == ["the step definition 'it rains' is unused"]


def test_another_wording_of_a_used_step_is_not_unused(tmp_path):
    (tmp_path / "gpu_sharing.feature").write_text(GOOD)
    wordings = [*STEPS, ("then", "it used to work")]
    definitions = [StepFunctionContext(kind, print, parsers.parse(pattern)) for kind, pattern in wordings]
    assert list(contract.problems(features.features(tmp_path), definitions, {("gpu_sharing", "One")})) == []


def test_a_fault_must_name_a_real_scenario(tmp_path):
    assert problems(tmp_path, GOOD, broken=["Won"]) == [
        "gpu_sharing.feature: no lab fault is declared to break 'One'",
        "a fault is declared to break 'Won', which gpu_sharing does not have",
    ]
