from pytest_bdd import given, parsers, then, when

from aiconform.checks.networking import binomial
from aiconform.checks.networking.httproute import tally
from aiconform.checks.networking.traffic_split import SERVERS, Batch, WeightedRoute
from aiconform.probes.pods import Probes
from aiconform.report.model import Share

HEADER = "OpenAI-Project"
ORDINALS = {"first": SERVERS[0], "second": SERVERS[1]}
Counts = dict[str, int]


def _weighted(weights: Counts) -> list[str]:
    return [server for server, weight in weights.items() if weight]


def _project(route: WeightedRoute) -> str:
    return f"proj_{route.workspace.run_id}"


@given("a gateway in front of three model servers", target_fixture="route")
def gateway(probes: Probes) -> WeightedRoute:
    return WeightedRoute(probes).start()


@given(parsers.parse("a route that weighs them {first:d}, {second:d} and {third:d}"), target_fixture="weights")
@when(parsers.parse("the weights are changed to {first:d}, {second:d} and {third:d}"), target_fixture="weights")
def weigh(route: WeightedRoute, first: int, second: int, third: int) -> Counts:
    weights = dict(zip(SERVERS, (first, second, third), strict=True))
    route.weigh(weights)
    return weights


@given("the route carries traffic")
def carries_traffic(route: WeightedRoute, weights: Counts) -> None:
    route.send(Batch(_weighted(weights), 100))


@when(parsers.parse("{count:d} inference requests are sent"), target_fixture="counts")
def send(route: WeightedRoute, weights: Counts, count: int) -> Counts:
    counts = route.send(Batch(_weighted(weights), count))[0]
    for server, weight in weights.items():
        low, high = binomial.bounds(sum(counts.values()), weight / sum(weights.values())) if weight else (0, 0)
        route.workspace.journal.scenario.steps[-1].shares.append(
            Share(name=server, count=counts[server], low=low, high=high)
        )
    return counts


@then("the server with no weight answers none of them")
def zero_weight_gets_nothing(route: WeightedRoute, weights: Counts, counts: Counts) -> None:
    for server, weight in weights.items():
        if counts[server] and not weight:
            raise route.gateway.failure(
                f"{server} has weight 0, but answered {counts[server]} of {sum(counts.values())} requests"
            )


@then("the others' shares match their weights")
def shares_match(route: WeightedRoute, weights: Counts, counts: Counts) -> None:
    total = sum(counts.values())
    for server in _weighted(weights):
        share = weights[server] / sum(weights.values())
        low, high = binomial.bounds(total, share)
        said = f"{server} answered {counts[server]} of {total} requests; a share of {share:.0%} gives {low} to {high}"
        route.workspace.observe(said)
        if not low <= counts[server] <= high:
            raise route.gateway.failure(f"the split does not follow the weights: {said}")


@given("a route that sends one OpenAI project to the second server, and all else to the first")
def header_route(route: WeightedRoute) -> None:
    route.send_by_header({HEADER: _project(route)}, matching=SERVERS[1], others=SERVERS[0])


@when("requests are sent for that project, for another project and for none", target_fixture="by_project")
def send_for_projects(route: WeightedRoute) -> dict[str, Counts]:
    # The other value starts with the right one, which also catches a match by prefix.
    batches = {
        "that project": Batch([SERVERS[1]], 100, {HEADER: _project(route)}),
        "another project": Batch([SERVERS[0]], 100, {HEADER: f"{_project(route)}-other"}),
        "no project": Batch([SERVERS[0]], 100),
    }
    return dict(zip(batches, route.send(*batches.values()), strict=True))


@then(parsers.parse("those for {project} reach the {ordinal} server"))
def reach(route: WeightedRoute, by_project: dict[str, Counts], project: str, ordinal: str) -> None:
    if strays := {server: n for server, n in by_project[project].items() if n and server != ORDINALS[ordinal]}:
        raise route.gateway.failure(
            f"requests for {project} must reach {ORDINALS[ordinal]}, but replies were {tally(strays)}"
        )


@then("the route's status accepts the change")
def status_follows(route: WeightedRoute) -> None:
    route.await_status()
