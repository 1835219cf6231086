"""Steps of features/ai_inference.feature."""

import pytest
from pytest_bdd import given, parsers, then, when

from aiconform.checks.networking import binomial, gateway_fallback, payloads
from aiconform.checks.networking.httproute import tally
from aiconform.checks.networking.traffic_split import SERVERS, Batch, WeightedRoute
from aiconform.probes.pods import Probes
from aiconform.report.model import Share

HEADER = "OpenAI-Project"
ORDINALS = {"first": SERVERS[0], "second": SERVERS[1]}
Counts = dict[str, int]  # by server name
Replies = list[tuple[Batch, Counts]]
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


def _record_shares(route: WeightedRoute, weights: Counts, counts: Counts) -> Counts:
    """Record each server's count and allowed range for the HTML report, and return the counts."""
    total = sum(counts.values())
    for server, weight in weights.items():
        low, high = binomial.bounds(total, weight / sum(weights.values())) if weight else (0, 0)
        route.workspace.journal.scenario.steps[-1].shares.append(
            Share(name=server, count=counts[server], low=low, high=high)
        )
    return counts


@when(parsers.parse("{count:d} inference requests are sent"), target_fixture="counts")
def send(route: WeightedRoute, weights: Counts, count: int) -> Counts:
    return _record_shares(route, weights, route.send(Batch(_servers_with_weight(weights), count))[0])


@pytest.fixture
def after_pause() -> Replies:
    """Collect the replies to the requests that are sent after a pause."""
    return []


@when(
    parsers.parse(
        "{count:d} inference requests are sent, "
        "and after a pause {apart:d} on new connections and {together:d} on a single one"
    ),
    target_fixture="counts",
)
def send_and_repeat(
    route: WeightedRoute, weights: Counts, after_pause: Replies, count: int, apart: int, together: int
) -> Counts:
    servers = _servers_with_weight(weights)
    later = [Batch(servers, apart, later=True), Batch(servers, together, later=True, one_connection=True)]
    counts, *later_counts = route.send(Batch(servers, count), *later)
    after_pause += zip(later, later_counts, strict=True)
    return _record_shares(route, weights, counts)


def _require_none_without_weight(route: WeightedRoute, weights: Counts, counts: Counts, which: str = "") -> None:
    for server, weight in weights.items():
        if counts[server] and not weight:
            raise route.gateway.failure(
                f"{_WRONG_SPLIT}: model server {server} has weight 0, "
                f"but answered {counts[server]} of {sum(counts.values())} requests{which}"
            )


def _require_proportions(route: WeightedRoute, weights: Counts, counts: Counts, which: str = "") -> None:
    total = sum(counts.values())
    for server in _servers_with_weight(weights):
        share = weights[server] / sum(weights.values())
        low, high = binomial.bounds(total, share)
        summary = (
            f"model server {server} answered {counts[server]} of {total} requests{which}; "
            f"with {share:.0%} of the weight, it should answer {low} to {high}"
        )
        route.workspace.observe(summary)
        if not low <= counts[server] <= high:
            raise route.gateway.failure(f"{_WRONG_SPLIT}: {summary}")


@then("the server with weight 0 answers none of the requests")
def zero_weight_gets_nothing(route: WeightedRoute, weights: Counts, counts: Counts) -> None:
    _require_none_without_weight(route, weights, counts)


@then("the other servers answer in proportion to their weights")
def shares_match(route: WeightedRoute, weights: Counts, counts: Counts) -> None:
    _require_proportions(route, weights, counts)


@then("the requests after the pause are split by those weights too")
def split_lasts(route: WeightedRoute, weights: Counts, after_pause: Replies) -> None:
    for batch, counts in after_pause:
        _require_none_without_weight(route, weights, counts, str(batch))
        _require_proportions(route, weights, counts, str(batch))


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


def _send_headers(route: WeightedRoute, near: list[dict[str, str]], *more: Batch) -> Replies:
    """Send requests that match, that have no header, and that have each of the `near` headers; then `more`."""
    batches = [Batch([SERVERS[1]], 50, {HEADER: _project(route)}), Batch([SERVERS[0]], 50)]
    batches += [Batch([SERVERS[0]], 50, headers, is_awaited=False) for headers in near]
    batches += more
    return list(zip(batches, route.send(*batches), strict=True))


@when(
    "requests are sent for projects with similar names, and after a pause for several projects on one connection",
    target_fixture="replies",
)
def send_near_matches(route: WeightedRoute) -> Replies:
    project = _project(route)
    similar = (project[:-1], project[1:], f"{project}0", f"x{project}", project.replace("_", "-"))
    near = [{HEADER: value} for value in similar] + [{name: project} for name in (f"{HEADER}-Id", f"X-{HEADER}")]
    lower_case = Batch([SERVERS[1]], 50, {HEADER.lower(): project}, is_awaited=False)  # as HTTP/2 sends a name
    in_turn = [(SERVERS[1], project), (SERVERS[0], "proj_other"), (SERVERS[1], project)]
    later = [Batch([server], 50, {HEADER: value}, later=True, one_connection=True) for server, value in in_turn]
    return _send_headers(route, near, lower_case, *later)


@when("requests are sent for that project, and for one with the same name in capitals", target_fixture="replies")
def send_in_capitals(route: WeightedRoute) -> Replies:
    return _send_headers(route, [{HEADER: _project(route).upper()}])


@then("only the requests for that very project reach the second server")
def only_exact_matches(route: WeightedRoute, replies: Replies) -> None:
    for batch, counts in replies:
        misrouted = {server: count for server, count in counts.items() if count and server not in batch.servers}
        if misrouted:
            raise route.gateway.failure(
                f"the gateway does not match headers exactly: the HTTPRoute matches {HEADER}: {_project(route)}, so "
                f"requests{batch} must reach model server {batch.servers[0]}, "
                f"but other servers replied: {tally(misrouted)}"
            )


@then("the route's status shows that the gateway accepted the change")
def status_follows(route: WeightedRoute) -> None:
    route.await_status()


@when(
    parsers.parse(
        "replies of {tokens:d} tokens are streamed, "
        "and a server makes each token only once the client has the one before"
    ),
    target_fixture="sent",
)
def stream(route: WeightedRoute, tokens: int) -> payloads.Sent:
    return payloads.send(route, "a request for a streamed reply", {"tokens": tokens})


@then("every token arrives promptly, in order and unchanged")
def tokens_arrive(route: WeightedRoute, sent: payloads.Sent) -> None:
    payloads.require_streamed(route, sent)


@when(parsers.parse("requests with a body of {size:d} bytes are sent"), target_fixture="sent")
def send_large(route: WeightedRoute, size: int) -> payloads.Sent:
    return payloads.send(route, f"a request with a body of {size:,} bytes", {"bytes": size})


@then("the servers receive the prompts whole and unchanged")
def prompts_arrive(route: WeightedRoute, sent: payloads.Sent) -> None:
    payloads.require_whole(route, sent)
