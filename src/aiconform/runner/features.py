"""Reads the scenarios that the feature files define. A run expects a result for every one."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gherkin.parser import Parser
from gherkin.pickles.compiler import Compiler

from aiconform import suite
from aiconform.report.model import Scenario

REQUIREMENT_TAG = "@requirement:"
_KINDS = {"Context": "given", "Action": "when", "Outcome": "then"}


@dataclass(frozen=True)
class ScenarioSpec:
    """A scenario as its feature file defines it."""

    name: str
    advisory: bool
    steps: tuple[tuple[str, str], ...]  # kind (given, when, then) and text
    baseline: bool = False  # tagged @baseline: the CNCF's test plan asks for it
    tags: tuple[str, ...] = ()  # with those of its feature


@dataclass(frozen=True)
class Feature:
    """A parsed feature file."""

    path: Path
    title: str
    description: str
    tags: tuple[str, ...]
    scenarios: tuple[ScenarioSpec, ...]  # outlines have one per row
    empty_outlines: tuple[str, ...]

    @property
    def requirements(self) -> list[str]:
        return [tag.removeprefix(REQUIREMENT_TAG) for tag in self.tags if tag.startswith(REQUIREMENT_TAG)]

    @property
    def has_test_plan(self) -> bool:
        """Whether the CNCF has a test plan for the requirement, which @baseline scenarios follow."""
        return any(scenario.baseline for scenario in self.scenarios)

    def unstarted(self, name: str, product: str = "") -> Scenario:
        """Return the record of a scenario that has not run.

        If the requirement has no test plan, every scenario that is not advisory counts as baseline.
        """
        spec = next(scenario for scenario in self.scenarios if scenario.name == name)
        baseline = spec.baseline if self.has_test_plan else not spec.advisory
        return Scenario(name=name, product=product, baseline=baseline, advisory=spec.advisory)


OF_EXTENSIONS: dict[str, Feature] = {}  # by id, once they are loaded


def _empty_outlines(parent: dict[str, Any]) -> list[str]:
    """Return the names of the scenario outlines that have no example rows, and so would never run."""
    names = []
    for child in parent.get("children", []):
        names += _empty_outlines(child.get("rule", {}))
        if scenario := child.get("scenario"):
            is_outline = scenario["examples"] or scenario["keyword"].endswith(("Outline", "Template"))
            if is_outline and not any(examples["tableBody"] for examples in scenario["examples"]):
                names.append(scenario["name"])
    return names


def read(path: Path) -> Feature:
    """Parse a feature file, expanding each outline into one scenario per row."""
    return _parse(path, path.read_text("utf-8-sig"))


@functools.cache
def _parse(path: Path, text: str) -> Feature:
    document = Parser().parse(text)
    feature = document.get("feature", {})
    scenarios = tuple(
        ScenarioSpec(
            pickle["name"],
            any(tag["name"] == "@advisory" for tag in pickle["tags"]),
            tuple((_KINDS.get(step["type"], "unknown"), step["text"]) for step in pickle["steps"]),
            any(tag["name"] == "@baseline" for tag in pickle["tags"]),
            tuple(tag["name"] for tag in pickle["tags"]),
        )
        for pickle in Compiler().compile({**document, "uri": str(path)})
    )
    return Feature(
        path,
        feature.get("name", ""),
        " ".join(feature.get("description", "").split()),
        tuple(tag["name"] for tag in feature.get("tags", [])),
        scenarios,
        tuple(_empty_outlines(feature)),
    )


def features(folder: Path = suite.FEATURES) -> list[Feature]:
    return [read(path) for path in sorted(folder.rglob("*.feature"))]


def by_requirement() -> dict[str, Feature]:
    """Return the features by requirement id, with those of the loaded extensions."""
    return {requirement: feature for feature in features() for requirement in feature.requirements} | OF_EXTENSIONS
