import pytest

from tests.mishaps.server import Server


@pytest.fixture
def server():
    with Server().serving() as serving:
        yield serving


@pytest.fixture
def kubeconfig(server, tmp_path):
    return server.kubeconfig(tmp_path / "kubeconfig")
