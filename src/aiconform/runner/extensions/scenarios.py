"""Reads an extension's features and steps, and refuses those that could not run or could replace a built-in one."""

import functools
import importlib
import inspect
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from types import ModuleType

from _pytest.fixtures import FixtureFunctionDefinition
from gherkin.errors import ParserError
from pytest_bdd.steps import StepFunctionContext, step_function_context_registry

from aiconform import suite
from aiconform.report.model import EXTENSION_PREFIX
from aiconform.runner import contract, features
from aiconform.runner.extensions.files import BadExtension, Files
from aiconform.runner.features import REQUIREMENT_TAG, Feature

ID = re.compile(rf"{EXTENSION_PREFIX}[a-z0-9][a-z0-9_-]{{0,59}}")
DECIDING_TAG = "@deciding"
FEATURE_TAGS = ("@conformance", DECIDING_TAG)  # besides the one that gives its id
SCENARIO_TAGS = ("@advisory",)


def fixtures_in(modules: Iterable[ModuleType]) -> list[FixtureFunctionDefinition]:
    """Return the pytest fixtures of these modules, once each. pytest-bdd keeps each step in one."""
    values = (value for module in modules for value in vars(module).values())
    return list({id(value): value for value in values if isinstance(value, FixtureFunctionDefinition)}.values())


def _steps_in(modules: Iterable[ModuleType]) -> list[StepFunctionContext]:
    found = (step_function_context_registry.get(inspect.unwrap(fixture)) for fixture in fixtures_in(modules))
    return list(filter(None, found))


@functools.cache
def _built_in_steps() -> list[StepFunctionContext]:
    sys.path.insert(0, str(suite.ROOT))
    try:
        paths = sorted((suite.ROOT / "steps").glob("[a-z]*.py"))
        return _steps_in([importlib.import_module(f"steps.{path.stem}") for path in paths])
    finally:
        sys.path.remove(str(suite.ROOT))


def _tag_problems(feature: Feature) -> Iterator[str]:
    """Yield what is wrong with the tags. pytest would act on others, such as @skip or another requirement's."""
    if len(feature.requirements) != 1 or not ID.fullmatch(feature.requirements[0]):
        yield (
            f"the line above `Feature:` needs exactly one tag such as {REQUIREMENT_TAG}{EXTENSION_PREFIX}my-check. "
            f"The id must start with {EXTENSION_PREFIX}, and have at most 62 lower-case letters, digits, - and _"
        )
    for tag in feature.tags:
        if tag not in FEATURE_TAGS and not tag.startswith(REQUIREMENT_TAG):
            yield f"the feature has the unknown tag {tag}. Besides its id, it may have {DECIDING_TAG}"
    for scenario in feature.scenarios:
        for tag in sorted({*scenario.tags} - {*feature.tags, *SCENARIO_TAGS}):
            yield f"the scenario {scenario.name!r} has the tag {tag}, but a scenario may have only @advisory"


def _step_problems(own: Sequence[StepFunctionContext]) -> Iterator[str]:
    built_in = {step for feature in features.features() for each in feature.scenarios for step in each.steps}
    patterns = {(definition.type, definition.parser.name) for definition in _built_in_steps()}
    for definition in own:
        about = f"the step definition {definition.parser.name!r}"
        function = definition.step_func
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            yield f"{about} is async, so its body would never run"
        if inspect.isgeneratorfunction(function) and definition.type in (None, "then"):
            yield f"{about} has a `yield`, after which a failed check would not count"
        replaced = sorted(text for kind, text in built_in if contract.is_matching(definition, kind, text))
        if replaced or (definition.type, definition.parser.name) in patterns:
            text = replaced[0] if replaced else definition.parser.name
            yield f"{about} would replace the built-in step {text!r}. Give it other words"


def _read_feature(files: Files, path: PurePosixPath) -> Feature:
    try:
        return features.read(files.folder / path)
    except (ParserError, UnicodeError) as error:
        cause = "it is not UTF-8 text" if isinstance(error, UnicodeError) else " ".join(str(error).splitlines()[:2])
        raise BadExtension(files.folder, f"{path}: {cause}") from error


def read(files: Files, modules: Sequence[ModuleType]) -> list[Feature]:
    """Return an extension's features, or raise BadExtension with the first problem in them or in its steps."""
    own = _steps_in(modules)
    problems = list(_step_problems(own))
    found = []
    for path in files.under("features", ".feature"):
        feature = _read_feature(files, path)
        found.append(feature)
        of_feature = [
            *_tag_problems(feature),
            *contract.scenario_problems(feature),
            *contract.binding_problems(feature, [*own, *_built_in_steps()]),
        ]
        problems += [f"{path}: {problem}" for problem in of_feature]
    ids = Counter(name for feature in found for name in feature.requirements)
    problems += [f"{count} features have the id {name}" for name, count in ids.items() if count > 1]
    if problems:
        raise BadExtension(files.folder, problems[0])
    return found


def uses_accelerators(feature: Feature, modules: Sequence[ModuleType]) -> bool:
    """Return whether a feature's steps ask for the fixture `accelerators`, directly or through their own fixtures."""
    steps = {step for scenario in feature.scenarios for step in scenario.steps}
    definitions = [*_steps_in(modules), *_built_in_steps()]
    functions = [each.step_func for each in definitions if any(contract.is_matching(each, *step) for step in steps)]
    fixtures = {fixture.name: inspect.unwrap(fixture) for fixture in fixtures_in(modules)}
    needed: set[str] = set()
    while functions:
        names = inspect.signature(functions.pop()).parameters.keys() - needed
        needed |= names
        functions += [fixtures[name] for name in names & fixtures.keys()]
    return "accelerators" in needed
