"""Fixtures for the tests that save a snapshot."""

import json

import pytest
import yaml

from tests.snapshots.support import SECRET


@pytest.fixture
def saved(tmp_path):
    return tmp_path / "snapshot.json"


@pytest.fixture
def config(tmp_path):
    def write(**settings):
        (path := tmp_path / "config.yaml").write_text(yaml.safe_dump(settings))
        return ["--config", path]

    return write


@pytest.fixture
def cluster(fake):
    """The in-memory cluster with a GPU node. Its user may do everything but what is in `cluster.denied`."""
    cluster = fake.cluster
    cluster.denied = set()
    send = cluster._send_once

    def with_reviews(method, path, query=None, body=None, *rest, **options):
        if not path.endswith("subjectaccessreviews"):
            return send(method, path, query, body, *rest, **options)
        resource = body["spec"]["resourceAttributes"]["resource"]
        is_allowed = not cluster.denied or resource not in {"*", *cluster.denied}
        return json.dumps({"status": {"allowed": is_allowed, "reason": f"bound to {SECRET}"}}).encode()

    cluster._send_once = with_reviews
    fake.add_node("gpu-1", gpus=2, dra_gpus=2)
    return cluster
