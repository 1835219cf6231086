"""Finds the features, steps, manifests and deployment files, in a checkout or inside the installed package."""

import functools
from pathlib import Path
from typing import Any

import yaml

from aiconform.documents import fill

PACKAGE = Path(__file__).resolve().parent
_checkout = PACKAGE.parents[1]
ROOT = _checkout if PACKAGE.parent.name == "src" and (_checkout / "conftest.py").is_file() else PACKAGE / "_suite"
FEATURES = ROOT / "features"
MANIFESTS = ROOT / "manifests"
DEPLOY = ROOT / "deploy"


@functools.cache
def _template(file: str) -> Any:
    return yaml.load((MANIFESTS / f"{file}.yaml").read_text(), yaml.CSafeLoader)


def load_manifests() -> None:
    """Parse every manifest now, and not when it is first used."""
    for path in MANIFESTS.rglob("*.yaml"):
        _template(path.relative_to(MANIFESTS).with_suffix("").as_posix())


def manifest(file: str, /, **values: Any) -> dict[str, Any]:
    """Return the object in manifests/<file>.yaml, with each `$name` replaced by its value."""
    return dict(fill(_template(file), values))


def deployment(file: str, /, **values: Any) -> list[dict[str, Any]]:
    """Return the objects in deploy/<file>.yaml, with each `$name` replaced by its value."""
    return [fill(document, values) for document in yaml.safe_load_all((DEPLOY / f"{file}.yaml").read_text())]
