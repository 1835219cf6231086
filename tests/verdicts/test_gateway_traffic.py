"""The probe's own sampling and the scenarios' verdicts together, against gateways that are functions."""

import itertools
import random
from types import SimpleNamespace

import pytest

from manifests import probe
from manifests.probe import infer, sampling, traffic
from tests.fake_cluster.gateways import GatewayApi
from tests.verdicts.exporters import findings
from tests.verdicts.test_gateway_classes import INGRESS

SPLIT = "Traffic is split"
CHANGE = "Changed weights"
EXACT = "must match exactly"
SECONDS = 0.002  # that a request takes


class Proxy:
    """A correct gateway. `fault` gets each request and the right reply, and may return another."""

    def __init__(self, fake):
        self.fake = fake
        self.random = random.Random(1)
        self.fault = lambda request, right: None
        self.matches = str.__eq__
        self.now = 0
        self.results = {}

    def run(self, container):
        """Run the probe once for each pod. Its clock starts at 0."""
        if (uid := container.pod["metadata"]["uid"]) not in self.results:
            self.now = 0
            self.numbers = itertools.count()
            (self.route,) = self.fake.cluster.all("HTTPRoute")
            self.results[uid] = {"traffic": traffic, "infer": infer}[container.verb].measure(container.args)
        return self.results[uid]

    def sleep(self, seconds):
        self.now += seconds

    def _right_reply(self, args, path, headers):
        def fits(rule):
            (match,) = rule["matches"]
            wanted = [(header["name"].lower(), header["value"]) for header in match.get("headers", [])]
            has_headers = all(name in headers and self.matches(headers[name], value) for name, value in wanted)
            return match["path"]["value"] == path and has_headers

        if not (rule := next(filter(fits, self.route["spec"]["rules"]), None)):
            return "HTTP 404"
        (backend,) = self.random.choices(rule["backendRefs"], [each.get("weight", 1) for each in rule["backendRefs"]])
        if backend["kind"] == "Service":
            return backend["name"].partition("-")[0]
        return next(servers[0] for model, servers in args["models"].items() if model.endswith(backend["name"][-5:]))

    def exchange(self, client, path, _, headers=None):
        self.now += SECONDS
        if direct := [name for name, address in client.args["direct"].items() if address == client.address]:
            return direct[0], {}
        headers = {name.lower(): value for name, value in (headers or {}).items()}
        right = self._right_reply(client.args, path, headers)
        if "/only/" in path:
            return right, {}
        vars(client).setdefault("first_reply", right)
        request = SimpleNamespace(
            number=next(self.numbers),
            at=self.now,
            first_on_connection=client.first_reply,
            is_changed=self.route["metadata"]["generation"] > 1,
            chance=self.random.random(),
        )
        return self.fault(request, right) or right, {}


@pytest.fixture
def proxy(fake, monkeypatch):
    GatewayApi(fake).add_class("a", has_pools=True)
    fake.configure(timeouts={"traffic": 300, "quiet": 15}, inferenceIngress={"builtInPicker": True})
    proxy = Proxy(fake)
    fake.kubelet.programs |= {"traffic": proxy.run, "infer": proxy.run}
    for module in (probe, traffic, sampling, infer):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: proxy.now, sleep=proxy.sleep))
    in_turn = SimpleNamespace(Thread=lambda target: SimpleNamespace(start=target, join=lambda: None))
    monkeypatch.setattr(sampling, "threading", in_turn)
    monkeypatch.setattr(traffic.Client, "exchange", lambda *arguments: proxy.exchange(*arguments))
    return proxy


def judge(fake, title):
    return fake.scenario(INGRESS if title in ("by model", "follows the load") else "ai_inference", title)


def errors_at(rate):
    return lambda request, _: "HTTP 503" if request.chance < rate else None


@pytest.mark.parametrize("title", [SPLIT, CHANGE, EXACT, "OpenAI header", "case-sensitive", "by model"])
def test_a_correct_gateway_passes_with_no_extra_request(fake, proxy, title):
    verdict = judge(fake, title).assert_passed()
    assert "further requests" not in verdict.observed
    assert not findings(verdict)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("title", [SPLIT, "by model"])
def test_a_steady_rate_just_over_the_limit_fails_every_time(fake, proxy, title, seed):
    proxy.random.seed(seed)
    proxy.fault = errors_at(0.012)
    judge(fake, title).assert_failed(r"more than 1% of the requests .* reached no model server.*from HTTP 503")


@pytest.mark.parametrize("rate", [0.02, 0.04, 0.06, 0.3])
def test_a_higher_steady_rate_is_not_taken_for_an_interruption(fake, proxy, rate):
    proxy.fault = errors_at(rate)
    judge(fake, SPLIT).assert_failed("more than 1% of the requests")


@pytest.mark.parametrize("rate", [0.001, 0.005, 0.008])
def test_a_steady_rate_under_the_limit_passes_and_the_split_is_judged_on_the_stated_sample(fake, proxy, rate):
    proxy.fault = errors_at(rate)
    judge(fake, SPLIT).assert_passed(r"stable answered \d+ of 2[45]\d\d requests")


def test_a_rate_at_the_limit_is_inconclusive(fake, proxy):
    proxy.fault = lambda request, _: "HTTP 503" if request.number % 101 == 100 else None
    judge(fake, SPLIT).assert_inconclusive(r"not clear whether more than 1%.*\(0.99%\)")


@pytest.mark.parametrize("share", [1, 0.1])
@pytest.mark.parametrize("title", [SPLIT, "OpenAI header", "by model"])
def test_one_interruption_is_a_finding(fake, proxy, title, share):
    start = 300 if title == SPLIT else 160
    proxy.fault = lambda request, _: "HTTP 404" if 0 <= request.number - start < 1000 and request.chance < share else ""
    assert "were not counted" in findings(judge(fake, title).assert_passed())


@pytest.mark.parametrize(
    "is_down",
    [
        pytest.param(lambda number: number > 500, id="for good"),
        pytest.param(lambda number: number % 2000 > 1800, id="again and again"),
        pytest.param(lambda number: number % 600 > 500, id="too often to recover"),
        pytest.param(lambda number: 300 < number < 400 or number % 83 == 82, id="once, beside a steady rate"),
    ],
)
def test_any_more_interruptions_fail(fake, proxy, is_down):
    proxy.fault = lambda request, _: "HTTP 503" if is_down(request.number) else None
    judge(fake, SPLIT).assert_failed("more than 1% of the requests")


def test_a_wrong_server_counts_also_during_an_interruption(fake, proxy):
    proxy.fault = lambda request, _: (
        {0: "next", 1: "HTTP 503"}[request.number % 2] if 400 < request.number < 450 else ""
    )
    judge(fake, SPLIT).assert_failed("next has weight 0, but answered")


def test_a_proxy_that_lags_behind_a_change_is_waited_for(fake, proxy):
    proxy.fault = lambda request, _: "stable" if request.is_changed and request.at < 4 and request.chance < 0.03 else ""
    assert "from stable" in findings(judge(fake, CHANGE).assert_passed())


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (lambda request, _: request.at > 2 and "stable", "stable has weight 0"),
        (lambda request, _: request.chance < 0.002 and "stable", "stable has weight 0"),
        (lambda request, _: request.at > 12 and "stable", "stable has weight 0, but .* sent after a pause"),
        (
            lambda request, _: request.at > 12 and ("next" if request.chance < 0.5 else "canary"),
            r"canary answered 2\d\d of 500 requests sent after a pause; with 70%",
        ),
        (lambda request, _: request.first_on_connection, "canary answered (0|500) of 500 .* on one connection"),
    ],
    ids=["reverts at once", "a rare old reply", "reverts later", "evens out later", "splits connections"],
)
def test_changed_weights_must_last_and_apply_to_each_request(fake, proxy, fault, reason):
    proxy.fault = lambda request, right: request.is_changed and fault(request, right)
    judge(fake, CHANGE).assert_failed(reason)


NEAR_MATCHES = {
    "starts with it": str.startswith,
    "ends with it": str.endswith,
    "is the start of it": lambda sent, wanted: wanted.startswith(sent),
    "is the end of it": lambda sent, wanted: wanted.endswith(sent),
}


@pytest.mark.parametrize("matches", NEAR_MATCHES.values(), ids=list(NEAR_MATCHES))
@pytest.mark.parametrize(
    ("title", "reason"), [(EXACT, "does not match headers exactly"), ("by model", "does not match model names exactly")]
)
def test_a_value_that_nearly_matches_must_not(fake, proxy, matches, title, reason):
    proxy.matches = matches
    judge(fake, title).assert_failed(reason)


def test_ignoring_case_fails_only_the_advisory_scenario(fake, proxy):
    proxy.matches = lambda sent, wanted: sent.lower() == wanted.lower()
    judge(fake, EXACT).assert_passed()
    judge(fake, "case-sensitive").assert_failed("with OpenAI-Project: PROJ_.* must reach model server stable")
    assert proxy.now < 1, "a good gateway must not wait for timeouts.route"


@pytest.mark.parametrize(
    ("title", "fault", "reason"),
    [
        (EXACT, lambda request, _: request.at > 12 and "stable", "after a pause .* must reach model server canary"),
        (EXACT, lambda request, _: request.first_on_connection, "on one connection must reach model server stable"),
        (
            "by model",
            lambda request, right: request.at > 12 and right == "large-1" and "small-1",
            "model large reached",
        ),
    ],
)
def test_routing_must_last_and_apply_to_each_request(fake, proxy, title, fault, reason):
    proxy.fault = fault
    judge(fake, title).assert_failed(reason)


def test_each_server_of_a_pool_must_get_the_traffic_when_it_is_idle(fake, proxy):
    judge(fake, "follows the load").assert_passed()
    proxy.fault = lambda _, right: right == "second" and "first"
    judge(fake, "follows the load").assert_failed(r"the only idle server \(second\) answered 0 of 300")
