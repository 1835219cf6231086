"""Requirement ids, their categories, and their level in each Kubernetes release."""

from pathlib import Path

import yaml

_DATA = yaml.safe_load(Path(__file__).with_name("checklists.yaml").read_text())

CATEGORIES: dict[str, list[str]] = _DATA["categories"]
CATEGORY_OF = {requirement: category for category, ids in CATEGORIES.items() for requirement in ids}
EXTENSIONS = "extensions"  # the category of the ids that extensions add to those two, when they are loaded
WAIVABLE: list[str] = _DATA["waivable"]
PROVISIONAL: list[str] = _DATA["provisional"]
LEVELS: dict[str, dict[str, str]] = {
    release: dict.fromkeys(_DATA["mustInEveryRelease"], "MUST")
    | {requirement: level for level, ids in levels.items() for requirement in ids}
    for release, levels in _DATA["releases"].items()
}
