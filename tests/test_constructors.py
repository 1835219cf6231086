"""Constructors only store their arguments, so that objects can be made in a test and started side by side."""

import ast

import pytest

from tests.support import ROOT

# What a constructor would have to call, directly or through a workspace, to reach the cluster.
ACTING = {"create", "start", "wait", "expect", "ensure", "find", "list", "each", "served", "name_for", "pod"}
SOURCES = [path for path in (ROOT / "src/aiconform").rglob("*.py") if "lab" not in path.relative_to(ROOT).parts]


def acting_constructors(source):
    return [
        f"{owner.name} calls {call.func.attr}"
        for owner in ast.walk(ast.parse(source))
        if isinstance(owner, ast.ClassDef)
        for method in owner.body
        if isinstance(method, ast.FunctionDef) and method.name in ("__init__", "__post_init__")
        for call in ast.walk(method)
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and call.func.attr in ACTING
    ]


def test_no_constructor_acts_on_the_cluster():
    assert [found for path in SOURCES for found in acting_constructors(path.read_text())] == []


@pytest.mark.parametrize("call", ["probes.start('pod')", "self.workspace.cluster.list(path)"])
def test_the_check_finds_one_that_does(call):
    assert acting_constructors(f"class Eager:\n  def __init__(self):\n    self.made = {call}")
