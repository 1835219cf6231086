"""The fixtures that the tests of exporters and of monitoring share."""

import pytest

from aiconform.providers.monitoring import query
from tests.fake_cluster import nvidia
from tests.fake_cluster.monitoring import Stack
from tests.verdicts.exporters import Network


@pytest.fixture
def network(fake):
    fake.configure(timeouts={"metric": 3, "grace": 1})
    return Network(fake)


@pytest.fixture
def node(fake):
    return nvidia.whole(fake, gpus=2)


@pytest.fixture
def stack(fake, monkeypatch):
    stack = Stack(fake)
    monkeypatch.setattr(query, "fetch", stack.query)
    return stack
