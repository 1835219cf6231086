"""A pytest plugin that collects the extensions' scenarios.

Each extension becomes one test module, which holds its steps and fixtures. So no other scenario can see them. Its
files are never pytest plugins, so no hook in them runs.
"""

from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest
import pytest_bdd

from aiconform.errors import UsageError
from aiconform.runner.extensions import loading, scenarios
from aiconform.runner.extensions.loading import Extension
from aiconform.runner.plugin import RUN


def _scenario() -> None:
    pass


class _Module(pytest.Module):
    """One extension's scenarios, steps and fixtures."""

    def __init__(self, *, extension: Extension, **options: Any) -> None:
        super().__init__(**options)
        self._extension = extension

    def _getobj(self) -> ModuleType:
        module = ModuleType(self.nodeid)
        for fixture in scenarios.fixtures_in(self._extension.modules):
            setattr(module, fixture.name, fixture)
        for feature in self._extension.features:
            base = str(feature.path.parent)
            parsed = pytest_bdd.feature.get_feature(base, feature.path.name, "utf-8-sig")
            for number, title in enumerate(parsed.scenarios, 1):
                bind = pytest_bdd.scenario(feature.path.name, title, "utf-8-sig", base)
                setattr(module, f"test_{feature.requirements[0]}_{number}", bind(_scenario))
        return module


class _Extensions(pytest.File):
    """The extensions that the run's config names."""

    def collect(self) -> Iterator[pytest.Module]:
        for extension in loading.load(self.config.stash[RUN].config.extensions):
            nodeid = f"{self.nodeid}/{extension.files.name}"
            yield _Module.from_parent(self, path=self.path, nodeid=nodeid, extension=extension)


def pytest_sessionstart(session: pytest.Session) -> None:
    """Load the extensions, and stop unless they are what the report will say that they were."""
    run = session.config.stash[RUN]
    try:
        for extension, recorded in zip(loading.load(run.config.extensions), loading.in_report(run), strict=True):
            if extension.in_report != recorded:
                raise UsageError(f"the extension {recorded.name} changed after the run began; run again")
    except UsageError as error:
        raise pytest.UsageError(str(error)) from error


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.File | None:
    """Collect the extensions wherever the built-in scenarios are collected."""
    if file_path.match("features/test_features.py") and parent.config.stash[RUN].config.extensions:
        return _Extensions.from_parent(parent, path=file_path, nodeid="extensions")
    return None
