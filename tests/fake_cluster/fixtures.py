"""The `clock` and `fake` fixtures."""

import pytest

from aiconform.framework import workspace
from aiconform.framework.journal import Entry
from tests.fake_cluster.api import PodCache
from tests.fake_cluster.clock import Clock
from tests.fake_cluster.harness import Fake


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    clock.install(monkeypatch)
    return clock


@pytest.fixture
def fake(clock, monkeypatch, tmp_path):
    monkeypatch.setattr(workspace, "Informer", PodCache)
    monkeypatch.setattr(Entry, "save", lambda entry, path: None)  # nothing reads it, and it is a third of the time
    (folder := tmp_path / "fake-run").mkdir()
    return Fake(clock, folder)
