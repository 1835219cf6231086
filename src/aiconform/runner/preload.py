"""A pytest plugin that does once, before the workers are forked, the parsing that each of them would repeat."""

import pytest
from pytest_bdd.steps import step_function_context_registry

from aiconform import suite
from aiconform.runner import features


def pytest_collection_finish(session: pytest.Session) -> None:
    """Parse the features and manifests, and compile the steps' patterns."""
    if not session.config.getoption("--aiconform-jobs") or session.config.getoption("--aiconform-spawn"):
        return
    features.features()
    suite.load_manifests()
    for step in step_function_context_registry.values():
        step.parser.is_matching("")  # a pattern is compiled when it is first tried
