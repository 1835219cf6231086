"""Detection asks only for fields that a snapshot keeps. A field that is dropped would read as one that is not set."""

import pytest

from aiconform.config import Config
from aiconform.doctor.snapshot import fields, settings
from aiconform.doctor.snapshot.model import Snapshot
from aiconform.doctor.snapshot.queries import Query
from aiconform.doctor.snapshot.replay import Replay
from tests.snapshots.support import NAMES, advised_config, examine, platform, written

# A replay makes up the first three. The profiles and gateways.yaml name the annotations.
KEPT_OTHERWISE = {"apiVersion", "kind", "uid", *settings.named_annotations(Config())}


class Watched(dict):
    """An object that notes each key which is asked for and is not in its shape, whether or not it has that key."""

    def _note(self, key):
        if "*" not in self.shape and key not in {*self.shape, *KEPT_OTHERWISE}:
            self.unlisted.add(f"{self.where}.{key}")

    def __getitem__(self, key):
        self._note(key)
        return super().__getitem__(key)

    def __contains__(self, key):
        self._note(key)
        return super().__contains__(key)

    def get(self, key, default=None):
        self._note(key)
        return super().get(key, default)


def watched(value, shape, where, unlisted):
    if isinstance(value, list) and isinstance(shape, list):
        return [watched(item, shape[0], where, unlisted) for item in value]
    if not isinstance(value, dict) or not isinstance(shape, dict):
        return value
    items = {
        key: watched(item, shape.get(key, shape.get("*")), f"{where}.{key}", unlisted) for key, item in value.items()
    }
    vars(result := Watched(items)).update(shape=shape, where=where, unlisted=unlisted)
    return result


class Watching(Replay):
    def __init__(self, document):
        super().__init__(Snapshot.model_validate(document))
        self.unlisted = set()

    def _json(self, method, path, *rest):
        response = super()._json(method, path, *rest)
        if method != "GET" or not (query := Query.parse(path)):
            return response
        shape = fields.shape_of(query.resource)
        if query.name:
            return watched(response, shape, query.resource, self.unlisted)
        return response | {"items": watched(response["items"], [shape], query.resource, self.unlisted)}


@pytest.mark.parametrize("name", NAMES)
def test_each_field_that_detection_asks_for_is_kept(name, tmp_path):
    cluster = Watching(platform(name))
    examine(cluster, "--all")
    examine(cluster, "--all", "--config", written(tmp_path / "config", advised_config(name)))
    assert not cluster.unlisted, "add these to data/snapshot-fields.yaml"


def test_a_field_that_is_not_kept_is_noticed():
    cluster = Watching(platform("talos"))
    assert cluster.list("/api/v1/nodes")[0]["spec"].get("podCIDR") is None
    assert cluster.unlisted == {"v1/nodes.spec.podCIDR"}
