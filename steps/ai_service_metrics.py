from pytest_bdd import given, parsers, then, when

from aiconform.checks.observability.workload_metrics import MonitoredServer
from aiconform.kube.objects import Json
from aiconform.probes.model_server import BUCKETS, MODELS, REQUESTS, TOKENS
from aiconform.probes.pods import Probes
from aiconform.providers.monitoring import Series


def _requests(count: int) -> list[Json]:
    return [{"model": MODELS[n % 3 == 0], "max_tokens": n * 4} for n in range(count)]


def _differs(series: list[Series], what: str, wanted: float) -> str | None:
    """A pod may be scraped by several collectors. Then each copy must be right."""
    values = {entry.value for entry in series}
    return None if values == {wanted} else f"{what} should be {wanted}, and is {sorted(values) or 'missing'}"


@given("a new model server that the platform's monitoring discovers", target_fixture="service")
def discovered_server(probes: Probes) -> MonitoredServer:
    service = MonitoredServer(probes).start()
    service.add_replica()
    service.await_discovery()
    return service


@given(parsers.parse("its request counter stands at {count:d}"))
@then(parsers.parse("its request counter stands at {count:d}"))
def counter_is(service: MonitoredServer, count: int) -> None:
    def wrong(series: list[Series]) -> str | None:
        totals: dict[str, float] = {}  # per collector: the models' series differ in no other label
        for entry in (entry for entry in series if entry.name == REQUESTS):
            copy = str(sorted((key, value) for key, value in entry.labels.items() if key != "model"))
            totals[copy] = totals.get(copy, 0) + entry.value
        return _differs([Series(REQUESTS, {}, total) for total in totals.values()], "the counter", count)

    service.expect(f"the counter to be {count}", wrong, service.workspace.timeouts.metric)


@when(parsers.parse("it serves {count:d} requests"), target_fixture="sent")
def serves(service: MonitoredServer, count: int) -> list[Json]:
    service.send(_requests(count))
    return _requests(count)


@then("the requests are counted under each model's exact name")
def labels_survive(service: MonitoredServer, sent: list[Json]) -> None:
    def wrong(series: list[Series]) -> str | None:
        for model in MODELS:
            own = [entry for entry in series if entry.name == REQUESTS and entry.labels.get("model") == model]
            if problem := _differs(own, f"the count for model {model}", sum(r["model"] == model for r in sent)):
                return problem
        return None

    service.expect("each model's count", wrong, service.workspace.timeouts.metric)


@then("the histogram of their sizes has every bucket, its sum and its count")
def histogram_survives(service: MonitoredServer, sent: list[Json]) -> None:
    sizes = [request["max_tokens"] for request in sent]
    # Bounds are compared as numbers, since Prometheus 3 rewrites le="10" as "10.0".
    wanted = {("bucket", float(le)): sum(size <= float(le) for size in sizes) for le in BUCKETS}
    wanted |= {("sum", 0): sum(sizes), ("count", 0): len(sizes)}

    def wrong(series: list[Series]) -> str | None:
        for (part, bound), value in wanted.items():
            own = [s for s in series if s.name == f"{TOKENS}_{part}" and float(s.labels.get("le", 0)) == bound]
            if problem := _differs(own, f"the bucket up to {bound:g}" if bound else f"the {part}", value):
                return problem
        return None

    service.expect("the histogram", wrong, service.workspace.timeouts.metric)


@when("a second replica starts")
def second_replica(service: MonitoredServer) -> None:
    service.add_replica()


@then("monitoring has both of them")
def discovered_too(service: MonitoredServer) -> None:
    service.await_discovery()
