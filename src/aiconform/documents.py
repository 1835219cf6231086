"""Fills in and merges YAML documents after parsing, so that a value can never change a document's structure."""

from typing import Any


def fill(node: Any, values: dict[str, Any]) -> Any:
    """Replace each scalar `$name` by its value. A field whose value is None or an empty list is left out."""
    if isinstance(node, dict):
        filled = {fill(key, values): fill(value, values) for key, value in node.items()}
        return {key: value for key, value in filled.items() if value not in (None, [])}
    if isinstance(node, list):
        return [fill(item, values) for item in node]
    if isinstance(node, str) and node.startswith("$"):
        return values.get(node[1:], node)
    return node


def overlay(base: Any, over: Any) -> Any:
    """Merge mappings key by key. Anything else in `over` replaces what `base` has, unless it is None."""
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: overlay(base.get(key), value) for key, value in over.items()}
    return base if over is None else over
