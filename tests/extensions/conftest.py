import contextlib
from unittest import mock

import pytest

from aiconform import checklist
from aiconform.checks.registry import REQUIREMENTS
from aiconform.runner import features
from aiconform.runner.extensions import loading, providers
from tests.mishaps.conftest import kubeconfig, server  # noqa: F401


@pytest.fixture(autouse=True)
def unloaded_afterwards():
    """A command loads its extensions for good, and these tests run commands in their own process."""
    with contextlib.ExitStack() as stack:
        for table in (
            checklist.CATEGORIES,
            checklist.CATEGORY_OF,
            REQUIREMENTS,
            features.OF_EXTENSIONS,
            loading.LOADED,
        ):
            stack.enter_context(mock.patch.dict(table))
        for listed in providers.KINDS.values():
            stack.callback(listed.__setitem__, slice(None), list(listed))
        yield
