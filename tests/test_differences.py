"""What counts as a difference between a sent and a stored object."""

import copy
import random

import pytest

from aiconform.kube import node_selectors
from aiconform.kube.differences import differences
from aiconform.suite import manifest


def changes(sent, stored):
    return [str(found) for found in differences({"spec": sent}, {"spec": stored})]


@pytest.mark.parametrize(
    ("sent", "stored"),
    [
        ({"cpu": "1000m", "count": 2, "memory": "1024Mi"}, {"cpu": "1", "count": "2", "memory": "1Gi"}),
        ({"min": 0, "on": False, "list": [], "map": {}, "text": ""}, {}),
        ({"env": [{"name": "A"}, {"name": "B"}]}, {"env": [{"name": "B"}, {"name": "A"}]}),
        ({"tolerations": [{"key": "a"}, {"key": "b"}]}, {"tolerations": [{"key": "b"}, {"key": "a"}]}),
    ],
    ids=["quantities", "empty values", "named items reordered", "other items reordered"],
)
def test_the_same_meaning_is_no_difference(sent, stored):
    assert changes(sent, stored) == []


@pytest.mark.parametrize(
    ("sent", "stored", "change"),
    [
        ({"weight": 0}, {"weight": 1}, "spec.weight was changed from 0 to 1"),
        ({"limits": {"a.io/gpu": "1"}}, {}, "spec.limits[a.io/gpu] was removed"),
        ({"command": ["a", "b"]}, {"command": ["b", "a"]}, 'spec.command was changed from ["a", "b"] to ["b", "a"]'),
        ({"terms": [{"a": 1}]}, {"terms": [{"b": 2}, {"a": 1}]}, 'spec.terms[0] was added as {"b": 2}'),
        ({"terms": [{"a": 1}]}, {"terms": [{"a": 2}]}, "spec.terms[0].a was changed from 1 to 2"),
        ({"size": {"a": 1}}, {"size": "large"}, 'spec.size was changed from {"a": 1} to "large"'),
        (
            {"env": [{"name": "N", "value": "1"}]},
            {"env": [{"name": "N", "value": "1"}, {"name": "N", "value": "1.0"}]},
            'spec.env[N].value was changed from "1" to "1.0"',
        ),
        (
            {"mounts": [{"name": "empty", "mountPath": "/a"}, {"name": "empty", "mountPath": "/b"}]},
            {"mounts": [{"name": "empty", "mountPath": "/b"}]},
            "spec.mounts[/a] was removed",
        ),
    ],
)
def test_a_change_is_named_by_its_field(sent, stored, change):
    assert changes(sent, stored) == [change]


def test_a_long_value_is_cut():
    assert len(changes({"program": "a" * 10_000}, {"program": "b" * 10_000})[0]) < 400


def leaves(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(value, dict | list):
            yield from leaves(value)
        else:
            yield node, key


@pytest.mark.parametrize(
    "file", ["probe-pod", "probe-container", "route", "claim", "autoscaler", "kueue/cluster-queue"]
)
def test_a_change_to_any_one_value_is_found(file):
    sent = {"spec": manifest(file)}
    choose = random.Random(file)
    for index in range(len(list(leaves(sent)))):
        stored = copy.deepcopy(sent)
        parent, key = list(leaves(stored))[index]
        parent[key] = f"other-{choose.random()}"
        assert any(not found.is_added for found in differences(sent, stored)), key


def required(*terms):
    return {"affinity": {"nodeAffinity": {node_selectors.REQUIRED: {"nodeSelectorTerms": list(terms)}}}}


def label(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize(
    ("spec", "is_selected"),
    [
        ({}, True),
        ({"nodeSelector": {"pool": "gpu"}}, True),
        ({"nodeSelector": {"pool": "gpu-2"}}, False),
        (required(label("pool", "NotIn", "gpu")), False),
        (required(label("pool", "NotIn", "gpu"), label("pool", "Exists")), True),
        (required(label("spot", "DoesNotExist")), True),
        (required(label("gpus", "Gt", "3")), True),
        (required(label("gpus", "Lt", "4")), False),
        (required(label("pool", "Gt", "3")), False),
        (required({}), False),
        ({"affinity": manifest("pin-to-node", node="other")}, False),
        ({"affinity": node_selectors.excluding({}, {"other", "node"})}, False),
        ({"affinity": node_selectors.excluding(required(label("pool", "Exists")), {"other"})}, True),
    ],
)
def test_a_node_is_selected_as_the_scheduler_would(spec, is_selected):
    assert node_selectors.selects(spec, "node", {"pool": "gpu", "gpus": "4"}) == is_selected
