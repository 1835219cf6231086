"""Finds the mistakes in a feature file that Gherkin accepts, and that would keep a step or a scenario from running."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from gherkin.parser import Parser

_LIKE_A_STEP = re.compile(r"^\s*(given|then) .*", re.IGNORECASE | re.MULTILINE)


def _parts(parent: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Yield each rule, background, scenario and table of examples, with its kind."""
    for child in parent.get("children", []):
        for kind, part in child.items():
            yield kind, part
            yield from _parts(part)
            yield from (("examples", examples) for examples in part.get("examples", []))


def find(text: str) -> Iterator[str]:
    """Yield each mistake. Gherkin reads a line with a misspelled keyword as a description, if no step is above it."""
    feature = Parser().parse(text).get("feature") or {}
    parts = [("feature", feature), *_parts(feature)]
    for kind, part in parts:
        description = part.get("description", "").strip()
        if kind in ("feature", "rule"):
            if step := _LIKE_A_STEP.search(description):
                yield (
                    f"the line {step[0].strip()!r} is read as part of the {kind}'s description, and would not run. "
                    "Check the spelling of `Scenario:` above it or, if it is no step, reword it"
                )
        elif description:
            yield (
                f"the line {description.splitlines()[0]!r} is read as a description, and would not run. "
                "Check the spelling and case of its keyword or, if it is no step, start it with #"
            )
    for title, count in Counter(part["name"] for kind, part in parts if kind == "scenario").items():
        if count > 1:
            yield f"{count} scenarios are named {title!r}"
