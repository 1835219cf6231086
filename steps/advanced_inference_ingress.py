"""Steps of features/advanced_inference_ingress.feature."""

from pytest_bdd import given, parsers, then, when

from aiconform.checks.networking import binomial, gateway_fallback
from aiconform.checks.networking.httproute import tally
from aiconform.checks.networking.inference_pool import InferencePoolRoute
from aiconform.probes.pods import Probes
from aiconform.report.model import Share

QUEUE = "40"  # the queue length that a busy server reports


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
        pools.probes.signal(pod, "0" if name == server else QUEUE)
    return server


@then(parsers.parse("the idle server answers clearly more than an even share of {count:d} requests"))
def idle_one_answers(pools: InferencePoolRoute, idle: str, count: int) -> None:
    counts = pools.send(count, {"model": [idle]})["model"]
    total = sum(counts.values())
    # One more than the most that the server could plausibly get from an even split.
    least = binomial.bounds(total, 1 / len(counts))[1] + 1
    pools.workspace.journal.scenario.steps[-1].shares.append(
        Share(name=idle, count=counts[idle], low=least, high=total)
    )
    if counts[idle] < least:
        raise pools.picker_failure(
            "traffic to the InferencePool does not follow the load that its servers report: "
            f"the only idle server ({idle}) answered {counts[idle]} of {total} requests, "
            f"and should answer at least {least}"
        )
