"""Finds the features, steps and manifests, in a checkout or inside the installed package."""

from pathlib import Path
from typing import Any

import yaml

PACKAGE = Path(__file__).resolve().parent
_checkout = PACKAGE.parents[1]
ROOT = _checkout if PACKAGE.parent.name == "src" and (_checkout / "conftest.py").is_file() else PACKAGE / "_suite"
FEATURES = ROOT / "features"
MANIFESTS = ROOT / "manifests"


def _fill(node: Any, values: dict[str, Any]) -> Any:
    if isinstance(node, dict):
        return {key: filled for key, value in node.items() if (filled := _fill(value, values)) not in (None, [])}
    if isinstance(node, list):
        return [_fill(item, values) for item in node]
    return values[node[1:]] if isinstance(node, str) and node.startswith("$") else node


def manifest(file: str, /, **values: Any) -> dict[str, Any]:
    """Loads a manifest and replaces each `$name` by its value, after parsing, so that text stays text.

    A field whose value is None or an empty list is left out.
    """
    return dict(_fill(yaml.safe_load((MANIFESTS / f"{file}.yaml").read_text()), values))
