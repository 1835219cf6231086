"""The rules of style that ruff does not have. They apply to the source, and not to the tests."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SOURCES = sorted(
    path for folder in ("src", "steps", "fixtures", "manifests", "scripts") for path in (ROOT / folder).rglob("*.py")
)
CONDITIONS = (ast.Compare, ast.BoolOp)


def is_condition(node):
    if isinstance(node, ast.UnaryOp):
        return isinstance(node.op, ast.Not)
    if isinstance(node, ast.Call):
        return isinstance(node.func, ast.Name) and node.func.id in ("bool", "any", "all", "isinstance")
    name = getattr(node, "id", None) or getattr(node, "attr", "")
    return isinstance(node, CONDITIONS) or name.lstrip("_").startswith(("is_", "has_", "are_"))


def breaches(source):
    """Yield the line and the rule for each place where the source breaks one."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ClassDef) and not ast.get_docstring(node):
            yield node.lineno, "give the class a docstring"
        if (
            isinstance(node, ast.Assign)
            and isinstance(node.targets[0], ast.Tuple)
            and isinstance(node.value, ast.Tuple)
        ):
            yield node.lineno, "write one assignment to a line"
        if isinstance(node, ast.Attribute) and node.attr in ("safe_dump", "safe_dump_all"):
            yield node.lineno, "use yaml_output.dump, which quotes what kubectl would read as a number"
        is_product = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)
        if is_product and (is_condition(node.left) or is_condition(node.right)):
            yield node.lineno, "use an if, and do not multiply by a bool"


def test_the_source_keeps_the_rules():
    found = [
        f"{path.relative_to(ROOT)}:{line}: {rule}" for path in SOURCES for line, rule in breaches(path.read_text())
    ]
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    "source",
    [
        "class Bare: pass",
        "a, b = 1, 2",
        "a = [b] * (not c)",
        "a = 's' * (b > 1)",
        "a = b * c.is_ready",
        "[a] * bool(b)",
        "yaml.safe_dump(a)",
    ],
)
def test_each_rule_can_be_broken(source):
    assert len(list(breaches(source))) == 1
