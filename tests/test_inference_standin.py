"""The stand-in inference gateway shares requests out evenly, so that its faults give the same counts in every run."""

import io
import json
from collections import Counter
from types import SimpleNamespace

import pytest

from aiconform.lab.standins import inference

IDLE, BUSY = inference.Load(0, 0), inference.Load(40, 0.75)


def name_the_server(url, *_):
    return io.StringIO(json.dumps({"server": url.partition("/")[0]}))


def gateway_with(monkeypatch, faults, routes):
    monkeypatch.setattr(inference.Cluster, "connect", lambda *_, **__: None)
    monkeypatch.setattr(inference.urllib.request, "urlopen", name_the_server)
    gateway = inference.Gateway(SimpleNamespace(inner_kubeconfig=None, active_faults=lambda: faults))
    gateway.routes = {host: {"model": loads} for host, loads in routes.items()}
    return gateway


def ask(gateway, host, opening):
    return gateway.answer({"model": "model", "messages": [opening]}, {"Host": host})["server"]


@pytest.mark.parametrize(
    ("faults", "loads", "expected"),
    [
        ({"inference-round-robin"}, {"a": IDLE, "b": BUSY, "c": BUSY}, {"a": 100, "b": 100, "c": 100}),
        (set(), {"a": IDLE, "b": IDLE, "c": BUSY}, {"a": 150, "b": 150}),
        (set(), {"a": inference.Load(0, 1), "b": IDLE}, {"b": 300}),
    ],
)
@pytest.mark.parametrize("requests_between", [0, 1, 2])
def test_traffic_to_another_pool_does_not_change_the_split(monkeypatch, faults, loads, expected, requests_between):
    gateway = gateway_with(monkeypatch, faults, {"ours": loads, "theirs": {"other": IDLE}})
    counts = Counter()
    for number in range(300):
        counts[ask(gateway, "ours", number)] += 1
        for _ in range(requests_between):
            ask(gateway, "theirs", "Hello?")
    assert counts == expected


@pytest.mark.parametrize(("faults", "second"), [(set(), "a"), ({"inference-prefix-ignored"}, "b")])
def test_a_conversation_returns_to_its_server(monkeypatch, faults, second):
    gateway = gateway_with(monkeypatch, faults, {"ours": {"a": IDLE, "b": IDLE}})
    assert [ask(gateway, "ours", "Hello?") for _ in range(2)] == ["a", second]
