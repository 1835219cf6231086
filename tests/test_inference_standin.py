"""The stand-in inference gateway shares requests out evenly, so that its faults give the same counts in every run."""

import io
import json
from collections import Counter
from types import SimpleNamespace

import pytest

from aiconform.lab.standins import inference


def name_the_server(url, *_):
    return io.StringIO(json.dumps({"server": url.partition("/")[0]}))


@pytest.mark.parametrize(
    ("faults", "queues", "expected"),
    [
        ({"inference-round-robin"}, {"a": 0, "b": 40, "c": 40}, {"a": 100, "b": 100, "c": 100}),
        (set(), {"a": 0, "b": 0, "c": 40}, {"a": 150, "b": 150}),
    ],
)
@pytest.mark.parametrize("requests_between", [0, 1, 2])
def test_traffic_to_another_pool_does_not_change_the_split(monkeypatch, faults, queues, expected, requests_between):
    monkeypatch.setattr(inference.Cluster, "connect", lambda *_, **__: None)
    monkeypatch.setattr(inference.urllib.request, "urlopen", name_the_server)
    gateway = inference.Gateway(SimpleNamespace(inner_kubeconfig=None, active_faults=lambda: faults))
    gateway.routes = {"ours": {"model": queues}, "theirs": {"model": {"other": 0}}}

    counts = Counter()
    for _ in range(300):
        counts[gateway.answer({"model": "model"}, {"Host": "ours"})["server"]] += 1
        for _ in range(requests_between):
            gateway.answer({"model": "model"}, {"Host": "theirs"})

    assert counts == expected
