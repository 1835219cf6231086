"""Steps of features/advanced_inference_ingress.feature."""

from typing import NamedTuple

from pytest_bdd import given, parsers, then, when

from aiconform.checks.networking import gateway_fallback, pool_balancing
from aiconform.checks.networking.httproute import tally
from aiconform.checks.networking.inference_pool import InferencePoolRoute
from aiconform.probes.pods import Probes

QUEUE = "40"  # the queue length that a busy server reports
IDLE = "queue=0,cache=0"


class Contrast(NamedTuple):
    """How two servers differ in the load that they report."""

    signal: str
    better_server: str


@given("a gateway in front of two models, each served by its own pool of two servers", target_fixture="pools")
def two_pools(probes: Probes) -> InferencePoolRoute:
    gateway = gateway_fallback.for_pools(probes.workspace)
    return InferencePoolRoute(probes, {"small": ["small-1", "small-2"], "large": ["large-1", "large-2"]}).start(gateway)


@when(
    parsers.parse("{count:d} requests are sent for each model, half of them after a pause"), target_fixture="by_model"
)
def send_for_each(pools: InferencePoolRoute, count: int) -> dict[str, dict[str, int]]:
    return pools.send_for_each_model(count)


@then("no request is answered by a server of another model")
def only_its_servers(pools: InferencePoolRoute, by_model: dict[str, dict[str, int]]) -> None:
    for model, counts in by_model.items():
        misrouted = {server: count for server, count in counts.items() if count and server not in pools.models[model]}
        if misrouted:
            raise pools.gateway.failure(
                f"the gateway does not route by model: requests for model {model} reached another model's servers. "
                f"The wrong replies were {tally(misrouted)}"
            )


@then("no server answers for a model whose name only nearly matches")
def no_near_match(pools: InferencePoolRoute) -> None:
    for model, replies in pools.unknown_models.items():
        if answered := {server: count for server, count in replies.items() if server in pools.pods}:
            raise pools.gateway.failure(
                f"the gateway does not match model names exactly: the HTTPRoute has no rule for model {model}, "
                f"so no pool should answer for it, but the replies included {tally(answered)}"
            )


@given("a gateway in front of a pool of three model servers", target_fixture="pools")
def one_pool(probes: Probes) -> InferencePoolRoute:
    gateway = gateway_fallback.for_pools(probes.workspace)
    return InferencePoolRoute(probes, {"model": ["first", "second", "last"]}).start(gateway)


@when(parsers.parse("all servers except the {server} report a long queue and a full cache"), target_fixture="idle")
def load_the_others(pools: InferencePoolRoute, server: str) -> str:
    for name, pod in pools.pods.items():
        # Below 0.8, from which a picker may count a server as saturated whatever its queue.
        pools.probes.signal(pod, IDLE if name == server else f"queue={QUEUE},cache=0.75")
    return server


@then(parsers.parse("the idle server answers clearly more than an even share of {count:d} requests"))
def idle_one_answers(pools: InferencePoolRoute, idle: str, count: int) -> None:
    pool_balancing.require_preferred(pools, idle, count, "load", "the only idle server")


@given("a gateway in front of a pool of two model servers", target_fixture="pools")
def pool_of_two(probes: Probes) -> InferencePoolRoute:
    gateway = gateway_fallback.for_pools(probes.workspace)
    return InferencePoolRoute(probes, {"model": ["first", "second"]}).start(gateway)


def _load_one(pools: InferencePoolRoute, server: str, load: str) -> str:
    """Have one server report `load`, and the other none. Return the other."""
    for name, pod in pools.pods.items():
        pools.probes.signal(pod, load if name == server else IDLE)
    return next(name for name in pools.pods if name != server)


@when(
    parsers.parse("only the {server} server reports a long queue, and both report an empty KV cache"),
    target_fixture="contrast",
)
def lengthen_a_queue(pools: InferencePoolRoute, server: str) -> Contrast:
    return Contrast("queue length", _load_one(pools, server, f"queue={QUEUE},cache=0"))


@when(
    parsers.parse("only the {server} server reports a full KV cache, and both report an empty queue"),
    target_fixture="contrast",
)
def fill_a_cache(pools: InferencePoolRoute, server: str) -> Contrast:
    return Contrast("KV cache usage", _load_one(pools, server, "queue=0,cache=1"))


@then(parsers.parse("the other server answers clearly more than half of {count:d} requests"))
def other_one_answers(pools: InferencePoolRoute, contrast: Contrast, count: int) -> None:
    which = f"the server with the lower {contrast.signal}"
    pool_balancing.require_preferred(pools, contrast.better_server, count, contrast.signal, which)


@when(
    parsers.parse("{count:d} conversations are begun, and then continued in a random order"),
    target_fixture="conversations",
)
def converse(pools: InferencePoolRoute, count: int) -> dict[str, dict[str, int]]:
    return pools.converse("model", count)


@then("each server gets back clearly more than half of the conversations that it began")
def conversations_return(pools: InferencePoolRoute, conversations: dict[str, dict[str, int]]) -> None:
    pool_balancing.require_prefix_affinity(pools, conversations)
