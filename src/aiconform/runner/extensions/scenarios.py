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
from aiconform.errors import Inconclusive
from aiconform.report.model import EXTENSION_PREFIX
from aiconform.runner import contract, features
from aiconform.runner.extensions import gherkin_mistakes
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
def _built_in(package: str) -> list[ModuleType]:
    sys.path.insert(0, str(suite.ROOT))
    try:
        paths = sorted((suite.ROOT / package).glob("[a-z]*.py"))
        return [importlib.import_module(f"{package}.{path.stem}") for path in paths]
    finally:
        sys.path.remove(str(suite.ROOT))


def _built_in_steps() -> list[StepFunctionContext]:
    return _steps_in(_built_in("steps"))


def _fixture_problems(modules: Sequence[ModuleType]) -> Iterator[str]:
    built_in = {fixture.name for fixture in fixtures_in(_built_in("fixtures"))}
    fixtures = fixtures_in(modules)
    for fixture in fixtures:
        about = f"the fixture {fixture.name!r}"
        options = fixture._fixture_function_marker
        if fixture.name in built_in:
            yield f"{about} would replace a built-in one. Give it another name"
        if sum(other.name == fixture.name for other in fixtures) > 1:
            step = step_function_context_registry.get(inspect.unwrap(fixture))
            yield f"{f'the step {step.parser.name!r}' if step else about} is defined twice"
        if options.params is not None:
            yield f"{about} has params, but a scenario has only one result. Use a Scenario Outline"
        if options.scope != "function":
            yield f"{about} has a scope, but scenarios run in separate processes, and share no fixture. Remove it"


def _refuse_results(definition: StepFunctionContext) -> None:
    """Make a Then step inconclusive if it returns something, such as False, since nothing would look at that."""
    function = definition.step_func
    if definition.type not in (None, "then") or definition.target_fixture or inspect.isgeneratorfunction(function):
        return

    @functools.wraps(function)
    def checked(**arguments: object) -> None:
        if (result := function(**arguments)) is not None:
            raise Inconclusive(
                f"the step {definition.parser.name!r} returned {result!r:.100}, which decides nothing. "
                "Use api.require or assert, and return nothing"
            )

    definition.step_func = checked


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
    problems = [*_step_problems(own), *_fixture_problems(modules)]
    found = []
    for path in files.under("features", ".feature"):
        feature = _read_feature(files, path)
        found.append(feature)
        of_feature = [
            *_tag_problems(feature),
            *gherkin_mistakes.find(files.contents[path].decode("utf-8-sig")),
            *contract.scenario_problems(feature),
            *contract.binding_problems(feature, [*own, *_built_in_steps()]),
        ]
        problems += [f"{path}: {problem}" for problem in of_feature]
    ids = Counter(name for feature in found for name in feature.requirements)
    problems += [f"{count} features have the id {name}" for name, count in ids.items() if count > 1]
    if problems:
        raise BadExtension(files.folder, problems[0])
    for definition in own:
        _refuse_results(definition)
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
