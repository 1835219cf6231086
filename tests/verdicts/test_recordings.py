"""The recordings of Kubeflow's controllers still fit the scenarios."""

import re

import pytest

from aiconform.kube.differences import differences
from aiconform.runner import features
from tests.fake_cluster.replay import RECORDINGS, Recording
from tests.verdicts import test_recorded_katib, test_recorded_training


@pytest.mark.parametrize("name", sorted(path.stem for path in RECORDINGS.glob("*.yaml")))
def test_the_suite_still_submits_the_resource_that_was_recorded(fake, name):
    """If this fails, record again. A recording has no pod template, and the runtime's name differs in each run."""
    recording = Recording(name)
    recording.play(fake)
    (sent,) = [obj for obj in fake.cluster.created if obj["kind"] == recording.resource["kind"]]
    changed = {each.field for each in differences(sent["spec"], recording.resource["spec"]) if not each.is_added}
    assert {field for field in changed if not re.search(r"\.template\b|runtimeRef.name", field)} == set()


@pytest.mark.parametrize(
    ("requirement", "tests"), [("kubeflow_katib", test_recorded_katib), ("kubeflow_training", test_recorded_training)]
)
def test_every_then_step_is_seen_to_fail(requirement, tests):
    (feature,) = [feature for feature in features.features() if feature.path.stem == requirement]
    steps = {text for scenario in feature.scenarios for kind, text in scenario.steps if kind == "then"}
    assert steps
    assert {step for step in steps if not any(words in step for _, words, _ in tests.FAILING_EDITS)} == set()
