"""The probe's real client against pickers that follow some signals and ignore others."""

import itertools
import json
import random
from types import SimpleNamespace

import pytest

from aiconform.checks.networking import binomial
from aiconform.probes.pods import SIGNAL
from manifests import probe
from manifests.probe import infer, sampling
from tests.fake_cluster.gateways import GatewayApi

LOAD, QUEUE, CACHE, PREFIX = "follows the load", "avoids a long queue", "avoids a full KV cache", "prefix cached"


class Picker:
    """Picks the server with the lowest sum of the signals that it follows. `tie` chooses among equals."""

    def __init__(self, fake):
        self.fake = fake
        self.follows = ()
        self.random = random.Random(1)
        self.tie = self.random.choice
        self.seen = {}
        self.now = 0
        self.results = {}

    def run(self, container):
        if (uid := container.pod["metadata"]["uid"]) not in self.results:
            pods = {name: self.fake.cluster.one("Pod", f"-{name}$") for name in container.args["direct"]}
            signals = {name: pod["metadata"].get("annotations", {}).get(SIGNAL, "") for name, pod in pods.items()}
            self.loads = {
                name: dict(pair.split("=") for pair in signal.split(",") if pair) for name, signal in signals.items()
            }
            self.results[uid] = infer.measure(container.args)
        return self.results[uid]

    def sleep(self, seconds):
        self.now += seconds

    def ask(self, args, address, path, headers, *, model, messages):
        self.now += 0.002
        if direct := [name for name, own in args["direct"].items() if own == address]:
            return direct[0]
        prefix = json.dumps(messages)[:1000]
        costs = {
            name: sum(float((load | {"prefix": self.seen.get(prefix) != name}).get(key, 0)) for key in self.follows)
            for name, load in self.loads.items()
        }
        self.seen[prefix] = self.tie([name for name, cost in costs.items() if cost == min(costs.values())])
        return self.seen[prefix]


@pytest.fixture
def picker(fake, monkeypatch):
    GatewayApi(fake).add_class("a", has_pools=True)
    fake.configure(timeouts={"route": 2}, inferenceIngress={"builtInPicker": True})
    picker = Picker(fake)
    fake.kubelet.programs["infer"] = picker.run
    for module in (probe, sampling, infer):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: picker.now, sleep=picker.sleep))
    monkeypatch.setattr(infer, "ask", picker.ask)
    monkeypatch.setattr(infer, "os", SimpleNamespace(urandom=picker.random.randbytes))
    return picker


def judge(fake, title):
    return fake.scenario("advanced_inference_ingress", title)


REASONS = {
    LOAD: r"does not follow the load .* the only idle server \(first\)",
    QUEUE: r"does not follow the queue length .* \(second\) answered \d+ of 600 requests, .* at least 355",
    CACHE: r"does not follow the KV cache usage .* \(second\) answered \d+ of 600",
    PREFIX: r"does not follow the prefix cache: of 1\d\d conversations that began on server first",
}


@pytest.mark.parametrize("title", REASONS)
@pytest.mark.parametrize(
    ("follows", "passes"),
    [
        (["queue", "cache", "prefix"], [LOAD, QUEUE, CACHE, PREFIX]),
        (["queue"], [LOAD, QUEUE]),
        (["cache"], [LOAD, CACHE]),
        (["prefix"], [PREFIX]),
        ([], []),
    ],
    ids=["all", "queue", "cache", "prefix", "none"],
)
def test_each_scenario_passes_only_by_its_own_signal(fake, picker, follows, passes, title):
    picker.follows = follows
    if title in passes:
        judge(fake, title).assert_passed()
    else:
        judge(fake, title).assert_failed(REASONS[title])


@pytest.mark.parametrize("title", [QUEUE, CACHE])
@pytest.mark.parametrize("favourite", [0, -1])
def test_a_favourite_server_is_not_taken_for_the_less_loaded_one(fake, picker, title, favourite):
    picker.tie = lambda servers: servers[favourite]
    judge(fake, title).assert_failed("answered 0 of 600")


def test_round_robin_is_not_taken_for_a_prefix_cache(fake, picker):
    turns = itertools.count()
    picker.tie = lambda servers: servers[next(turns) % len(servers)]
    judge(fake, PREFIX).assert_failed("of 150 conversations that began on server first")


def test_a_gateway_that_mostly_uses_one_server_is_not_taken_for_a_prefix_cache(fake, picker):
    picker.tie = lambda servers: picker.random.choices(servers, [3, 1])[0]
    judge(fake, PREFIX).assert_failed("that began on server second")


def test_a_gateway_that_uses_only_one_server_cannot_show_a_prefix_cache(fake, picker):
    picker.tie = lambda servers: servers[0]
    judge(fake, PREFIX).assert_inconclusive("only 0 conversations began on server second")


@pytest.mark.parametrize(("total", "share"), [(600, 2 / 3), (150, 0.82), (50, 0.96)])
def test_a_picker_that_only_leans_the_right_way_misses_the_bound_less_than_1_time_in_10000(total, share):
    least = binomial.bounds(total, 1 / 2)[1] + 1
    assert sum(binomial.probabilities(total, share)[:least]) < 1e-4
