from pytest_bdd import given, parsers, then, when

from aiconform.checks.networking import binomial
from aiconform.checks.networking.httproute import tally
from aiconform.checks.networking.inference_pool import InferencePoolRoute
from aiconform.probes.pods import Probes
from aiconform.report.model import Share

QUEUE = "40"


@given("a gateway in front of two pools, each of two servers of its own model", target_fixture="pools")
def two_pools(probes: Probes) -> InferencePoolRoute:
    return InferencePoolRoute(probes, {"small": ["small-1", "small-2"], "large": ["large-1", "large-2"]}).start()


@when(parsers.parse("{count:d} requests are sent for each model"), target_fixture="by_model")
def send_for_each(pools: InferencePoolRoute, count: int) -> dict[str, dict[str, int]]:
    return pools.send(count, pools.models)


@then("only the servers of a model answer for it")
def only_its_servers(pools: InferencePoolRoute, by_model: dict[str, dict[str, int]]) -> None:
    for model, counts in by_model.items():
        if strays := {server: n for server, n in counts.items() if n and server not in pools.models[model]}:
            raise pools.gateway.failure(f"requests for model {model} reached another model's servers: {tally(strays)}")


@given("a gateway in front of a pool of three servers", target_fixture="pools")
def one_pool(probes: Probes) -> InferencePoolRoute:
    return InferencePoolRoute(probes, {"model": ["first", "second", "last"]}).start()


@when(parsers.parse("all but the {server} advertise a long queue and a full cache"), target_fixture="idle")
def load_the_others(pools: InferencePoolRoute, server: str) -> str:
    for name, pod in pools.pods.items():
        pools.probes.signal(pod, "0" if name == server else QUEUE)
    return server


@then(parsers.parse("of {count:d} requests, the idle server answers more than an even split would give it"))
def idle_one_answers(pools: InferencePoolRoute, idle: str, count: int) -> None:
    counts = pools.send(count, {"model": [idle]})["model"]
    total = sum(counts.values())
    least = binomial.bounds(total, 1 / len(counts))[1] + 1
    pools.workspace.journal.scenario.steps[-1].shares.append(
        Share(name=idle, count=counts[idle], low=least, high=total)
    )
    if counts[idle] < least:
        said = (
            f"the idle server, {idle}, answered {counts[idle]} of {total} requests, and {least} would show a preference"
        )
        raise pools.picker_failure(f"traffic does not follow the advertised load: {said}")
