"""Steps for features/ai_service_metrics.feature."""

from pytest_bdd import given, parsers, then, when

from aiconform.checks.observability.workload_metrics import MonitoredServer
from aiconform.kube.objects import Json, name_of
from aiconform.probes.model_server import BUCKETS, MODELS, QUEUE_DEPTH, REQUESTS, TOKENS
from aiconform.probes.pods import Probes
from aiconform.providers.monitoring import Series


def _requests(count: int) -> list[Json]:
    """Return requests of increasing size. Every third is for the second model, so the models' counts differ."""
    return [{"model": MODELS[1] if n % 3 == 0 else MODELS[0], "max_tokens": n * 4} for n in range(count)]


def _mismatch(series: list[Series], what: str, wanted: float) -> str | None:
    """Describe how the series differ from the wanted value, or return None if they all have it.

    Several collectors may scrape the same pod, and then each collector's copy must be correct.
    """
    values = {entry.value for entry in series}
    if values == {wanted}:
        return None
    return f"{what} should be {wanted:g}, but is {sorted(values) or 'missing'}"


@given("a new model server that the platform's monitoring system has discovered", target_fixture="service")
def discovered_server(probes: Probes) -> MonitoredServer:
    service = MonitoredServer(probes).start()
    service.add_replica()
    service.await_discovery()
    return service


@given(parsers.parse("the monitoring system reports that the server has served {count:d} requests"))
@then(parsers.parse("the monitoring system reports that the server has served {count:d} requests"))
def counter_is(service: MonitoredServer, count: int) -> None:
    def problem(series: list[Series]) -> str | None:
        totals: dict[str, float] = {}  # by collector: one collector's series differ only in their model label
        for entry in series:
            if entry.name == REQUESTS:
                collector = str(sorted((key, value) for key, value in entry.labels.items() if key != "model"))
                totals[collector] = totals.get(collector, 0) + entry.value
        return _mismatch([Series(REQUESTS, {}, total) for total in totals.values()], "the request counter", count)

    what = f"the monitoring system to report that the test model server has served {count} requests"
    service.expect(what, problem, service.workspace.timeouts.metric)


@when(parsers.parse("the server serves {count:d} requests"), target_fixture="sent")
def serves(service: MonitoredServer, count: int) -> list[Json]:
    service.send(_requests(count))
    return _requests(count)


@then("the monitoring system reports each model's request count under that model's exact name")
def labels_survive(service: MonitoredServer, sent: list[Json]) -> None:
    def problem(series: list[Series]) -> str | None:
        for model in MODELS:
            matching = [entry for entry in series if entry.name == REQUESTS and entry.labels.get("model") == model]
            expected = sum(request["model"] == model for request in sent)
            if mismatch := _mismatch(matching, f"the request count for model {model}", expected):
                return mismatch
        return None

    what = "the monitoring system to report the test model server's request count for each model"
    service.expect(what, problem, service.workspace.timeouts.metric)


@then("it reports the histogram of request sizes with the correct buckets, sum and count")
def histogram_survives(service: MonitoredServer, sent: list[Json]) -> None:
    sizes = [request["max_tokens"] for request in sent]
    # Bounds are compared as numbers, since Prometheus 3 rewrites le="10" as "10.0".
    wanted = {("bucket", float(le)): sum(size <= float(le) for size in sizes) for le in BUCKETS}
    wanted |= {("sum", 0): sum(sizes), ("count", 0): len(sizes)}

    def problem(series: list[Series]) -> str | None:
        for (part, bound), value in wanted.items():
            name = f"{TOKENS}_{part}"
            matching = [entry for entry in series if entry.name == name and float(entry.labels.get("le", 0)) == bound]
            description = f"the histogram bucket le={bound:g}" if bound else f"the histogram's {part}"
            if mismatch := _mismatch(matching, description, value):
                return mismatch
        return None

    what = f"the monitoring system to report the test model server's histogram {TOKENS}"
    service.expect(what, problem, service.workspace.timeouts.metric)


def _require_depths(service: MonitoredServer, depths: list[float]) -> None:
    """Give each replica its queue depth, and wait until the monitoring system reports them all."""
    wanted = dict(zip(map(name_of, service.replicas), depths, strict=True))
    for replica, depth in zip(service.replicas, depths, strict=True):
        service.probes.signal(replica, f"{depth:g}")

    def problem(series: list[Series]) -> str | None:
        for server, depth in wanted.items():
            matching = [entry for entry in series if entry.name == QUEUE_DEPTH and entry.labels["server"] == server]
            if mismatch := _mismatch(matching, f"the queue depth of pod {server}", depth):
                return mismatch
        return None

    what = f"the monitoring system to follow the test model server's gauge {QUEUE_DEPTH}"
    service.expect(what, problem, service.workspace.timeouts.metric)


@then(parsers.parse("the monitoring system follows its average queue depth to {high:g}, to {low:g} and to {last:g}"))
def gauge_is_followed(service: MonitoredServer, high: float, low: float, last: float) -> None:
    for depth in (high, low, last):
        _require_depths(service, [depth])


@when("a second replica of the server starts")
def second_replica(service: MonitoredServer) -> None:
    service.add_replica()


@then("the monitoring system collects metrics from both replicas")
def discovered_too(service: MonitoredServer) -> None:
    service.await_discovery()


@then("it reports each replica's own queue depth when they differ")
def own_depths(service: MonitoredServer) -> None:
    # The first one's changes too: a query returns the last value of a series for minutes after its scrapes end.
    _require_depths(service, [3, 8])
