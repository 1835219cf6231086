"""Judges how a gateway divides requests among the servers of one InferencePool."""

from collections.abc import Mapping

from aiconform.checks.networking import binomial
from aiconform.checks.networking.inference_pool import InferencePoolRoute
from aiconform.errors import Inconclusive
from aiconform.report.model import Share

FEWEST_CONVERSATIONS = 50  # for each server; with fewer, nearly every one would have to return


def _least_above_even(pools: InferencePoolRoute, server: str, count: int, total: int) -> int:
    """Return one more than the most that a server could plausibly get from an even split, and record its share."""
    least = binomial.bounds(total, 1 / len(pools.pods))[1] + 1
    pools.workspace.journal.scenario.steps[-1].shares.append(Share(name=server, count=count, low=least, high=total))
    return least


def require_preferred(pools: InferencePoolRoute, server: str, count: int, signal: str, which: str) -> None:
    """Send `count` requests, and raise unless `server` answers clearly more than an even share.

    In the message, `signal` is what the servers report, and `which` describes this server.
    """
    counts = pools.send(count, {"model": [server]})["model"]
    total = sum(counts.values())
    least = _least_above_even(pools, server, counts[server], total)
    if counts[server] < least:
        raise pools.picker_failure(
            f"traffic to the InferencePool does not follow the {signal} that its servers report: "
            f"{which} ({server}) answered {counts[server]} of {total} requests, and should answer at least {least}"
        )


def require_prefix_affinity(pools: InferencePoolRoute, conversations: Mapping[str, Mapping[str, int]]) -> None:
    """Raise unless conversations return to each server. They are counted by their first reply, then by their second.

    Each server is judged apart, since a gateway that favours one server returns most conversations to it too.
    """
    for server in pools.pods:
        continued = conversations.get(server, {})
        total = sum(continued.get(name, 0) for name in pools.pods)
        if total < FEWEST_CONVERSATIONS:
            raise Inconclusive(
                f"only {total} conversations began on server {server} and got a second answer, which is too few to "
                "tell whether they return to it. Find out why the gateway avoids an idle server, or gives errors. "
                "If few requests were sent, raise timeouts.traffic"
            )
        returned = continued.get(server, 0)
        least = _least_above_even(pools, server, returned, total)
        if returned < least:
            raise pools.picker_failure(
                f"traffic to the InferencePool does not follow the prefix cache: of {total} conversations that began "
                f"on server {server}, {returned} returned to it, and at least {least} should"
            )
