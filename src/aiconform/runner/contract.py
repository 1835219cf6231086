"""Checks, with no cluster, that features, steps and lab faults still agree. pytest-bdd checks little of this."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from pytest_bdd.steps import StepFunctionContext

from aiconform.checklist import CATEGORY_OF
from aiconform.runner.features import Feature


def _name_problems(feature: Feature) -> Iterator[str]:
    """Yield the problems with a feature file's tags and name."""
    if "@conformance" not in feature.tags:
        yield "it lacks the tag @conformance"
    if len(feature.requirements) != 1 or feature.requirements[0] not in CATEGORY_OF:
        yield "it needs exactly one @requirement:<id> tag, with a known id"
    elif feature.requirements[0] != feature.path.stem:
        yield f"it must be named {feature.requirements[0]}.feature"


def scenario_problems(feature: Feature) -> Iterator[str]:
    """Yield the problems with a feature's scenarios."""
    if all(scenario.advisory for scenario in feature.scenarios):
        yield "it has no required scenario"
    for name in feature.empty_outlines:
        yield f"the outline {name!r} has no rows"
    for name, count in Counter(scenario.name for scenario in feature.scenarios).items():
        if count > 1:
            yield f"{count} scenarios are named {name!r}. The title of an outline needs a <column>"
    for scenario in feature.scenarios:
        if scenario.baseline and scenario.advisory:
            yield f"the scenario {scenario.name!r} is both @baseline and @advisory"
        if not scenario.steps:
            yield f"the scenario {scenario.name!r} has no steps"
        elif all(kind != "then" for kind, _ in scenario.steps):
            yield f"the scenario {scenario.name!r} has no Then"


def is_matching(definition: StepFunctionContext, kind: str, text: str) -> bool:
    """Return whether pytest-bdd could run a step with this definition."""
    return definition.type in (None, kind) and definition.parser.is_matching(text)


def _steps_of(feature: Feature) -> list[tuple[str, str]]:
    return list(dict.fromkeys(step for scenario in feature.scenarios for step in scenario.steps))


def binding_problems(feature: Feature, definitions: Sequence[StepFunctionContext]) -> Iterator[str]:
    """Yield a problem for each step that does not have exactly one definition."""
    for kind, text in _steps_of(feature):
        matches = sum(is_matching(definition, kind, text) for definition in definitions)
        if matches != 1:
            problem = "ambiguous: several definitions match" if matches else "unbound: no definition matches"
            yield f"the step {text!r} is {problem}"


def problems(
    features: Sequence[Feature], definitions: Sequence[StepFunctionContext], broken: Collection[tuple[str, str]]
) -> Iterator[str]:
    """Yield a message for each disagreement. `broken` has each (requirement, scenario) that a lab fault breaks."""
    for feature in features:
        found = [*_name_problems(feature), *scenario_problems(feature), *binding_problems(feature, definitions)]
        for scenario in feature.scenarios:
            if (feature.path.stem, scenario.name) not in broken:
                found.append(f"no lab fault is declared to break {scenario.name!r}")
        yield from (f"{feature.path.name}: {problem}" for problem in found)
    steps = {step for feature in features for step in _steps_of(feature)}
    # By function, since one may also keep a wording that an earlier release had.
    used = {each.step_func for each in definitions if any(is_matching(each, *step) for step in steps)}
    for definition in definitions:
        if definition.step_func not in used:
            yield f"the step definition {definition.parser.name!r} is unused"
    existing = {(feature.path.stem, scenario.name) for feature in features for scenario in feature.scenarios}
    for requirement, name in set(broken) - existing:
        yield f"a fault is declared to break {name!r}, which {requirement} does not have"
