"""Steps of features/ai_inference.feature."""

from pytest_bdd import given, parsers, then, when

from aiconform.checks.networking import binomial, gateway_fallback
from aiconform.checks.networking.httproute import tally
from aiconform.checks.networking.traffic_split import SERVERS, Batch, WeightedRoute
from aiconform.probes.pods import Probes
from aiconform.report.model import Share

HEADER = "OpenAI-Project"
ORDINALS = {"first": SERVERS[0], "second": SERVERS[1]}
Counts = dict[str, int]  # by server name
# How a failure describes each kind of request that the feature names.
_REQUESTS = {
    "that project": f"requests with the {HEADER} header that the HTTPRoute matches",
    "another project": f"requests with an {HEADER} header that the HTTPRoute does not match",
    "no project": f"requests with no {HEADER} header",
}
_WRONG_SPLIT = "the gateway does not split traffic by the HTTPRoute's weights"


def _servers_with_weight(weights: Counts) -> list[str]:
    return [server for server, weight in weights.items() if weight]


def _project(route: WeightedRoute) -> str:
    return f"proj_{route.workspace.run_id}"


@given("a gateway in front of three model servers", target_fixture="route")
def gateway(probes: Probes) -> WeightedRoute:
    return WeightedRoute(probes).start(gateway_fallback.for_services(probes.workspace))


@given(
    parsers.parse("a route that gives the servers the weights {first:d}, {second:d} and {third:d}"),
    target_fixture="weights",
)
@when(parsers.parse("the weights are changed to {first:d}, {second:d} and {third:d}"), target_fixture="weights")
def weigh(route: WeightedRoute, first: int, second: int, third: int) -> Counts:
    weights = dict(zip(SERVERS, (first, second, third), strict=True))
    route.weigh(weights)
    return weights


@given("requests already pass through that route")
def carries_traffic(route: WeightedRoute, weights: Counts) -> None:
    route.send(Batch(_servers_with_weight(weights), 100))


@when(parsers.parse("{count:d} inference requests are sent"), target_fixture="counts")
def send(route: WeightedRoute, weights: Counts, count: int) -> Counts:
    """Send the requests, and record each server's count and allowed range for the HTML report."""
    counts = route.send(Batch(_servers_with_weight(weights), count))[0]
    total = sum(counts.values())
    for server, weight in weights.items():
        low, high = binomial.bounds(total, weight / sum(weights.values())) if weight else (0, 0)
        route.workspace.journal.scenario.steps[-1].shares.append(
            Share(name=server, count=counts[server], low=low, high=high)
        )
    return counts


@then("the server with weight 0 answers none of the requests")
def zero_weight_gets_nothing(route: WeightedRoute, weights: Counts, counts: Counts) -> None:
    for server, weight in weights.items():
        if counts[server] and not weight:
            raise route.gateway.failure(
                f"{_WRONG_SPLIT}: "
                f"model server {server} has weight 0, but answered {counts[server]} of {sum(counts.values())} requests"
            )


@then("the other servers answer in proportion to their weights")
def shares_match(route: WeightedRoute, weights: Counts, counts: Counts) -> None:
    total = sum(counts.values())
    for server in _servers_with_weight(weights):
        share = weights[server] / sum(weights.values())
        low, high = binomial.bounds(total, share)
        summary = (
            f"model server {server} answered {counts[server]} of {total} requests; "
            f"with {share:.0%} of the weight, it should answer {low} to {high}"
        )
        route.workspace.observe(summary)
        if not low <= counts[server] <= high:
            raise route.gateway.failure(f"{_WRONG_SPLIT}: {summary}")


@given("a route that sends requests for one OpenAI project to the second server, and all others to the first")
def header_route(route: WeightedRoute) -> None:
    route.send_by_header({HEADER: _project(route)}, matching=SERVERS[1], others=SERVERS[0])


@when("requests are sent for that project, for another project and for no project", target_fixture="by_project")
def send_for_projects(route: WeightedRoute) -> dict[str, Counts]:
    # The other project's name starts with the routed one, so a gateway that matches by prefix fails too.
    batches = {
        "that project": Batch([SERVERS[1]], 100, {HEADER: _project(route)}),
        "another project": Batch([SERVERS[0]], 100, {HEADER: f"{_project(route)}-other"}),
        "no project": Batch([SERVERS[0]], 100),
    }
    return dict(zip(batches, route.send(*batches.values()), strict=True))


@then(parsers.parse("the requests for {project} reach the {ordinal} server"))
def reach(route: WeightedRoute, by_project: dict[str, Counts], project: str, ordinal: str) -> None:
    expected = ORDINALS[ordinal]
    misrouted = {server: count for server, count in by_project[project].items() if count and server != expected}
    if misrouted:
        raise route.gateway.failure(
            f"the gateway does not route by header: {_REQUESTS[project]} must reach model server {expected}, "
            f"but other servers replied: {tally(misrouted)}"
        )


@then("the route's status shows that the gateway accepted the change")
def status_follows(route: WeightedRoute) -> None:
    route.await_status()
