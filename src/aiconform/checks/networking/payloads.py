"""Streamed replies and large prompts through a Gateway, each with a control straight to the model servers."""

import statistics
from collections import Counter
from dataclasses import dataclass

from aiconform.checks.networking.httproute import DROPPED, tally
from aiconform.checks.networking.traffic_split import WeightedRoute
from aiconform.errors import Inconclusive, Violation
from aiconform.kube.objects import Json, flow_yaml

REQUESTS = 6
TOLERATED_LOSSES = 1  # any request may meet an error now and then
MAX_DELAY_SECONDS = 0.5  # that a gateway may add to the median token
BUFFERING_REMEDY = "Turn off response buffering for inference routes, such as proxy_buffering in NGINX"
BODY_REMEDY = "Raise the gateway's limit on the size of a request's body, such as client_max_body_size in NGINX"


@dataclass(frozen=True)
class Sent:
    """The probe's result for each request."""

    controls: list[Json]  # straight to each model server
    results: list[Json]  # through the Gateway

    def first(self, problem: str) -> Json | None:
        """Return the first request through the Gateway that has this kind of problem."""
        return next((result for result in self.results if result.get("problem") == problem), None)


def send(route: WeightedRoute, what: str, args: Json) -> Sent:
    """Send the requests that `args` describe, and raise Inconclusive unless the model servers did their part."""
    patience = route.workspace.timeouts.grace
    answer = route.run_payloads(args | {"count": REQUESTS, "patience": patience})
    sent = Sent(answer["controls"], answer["results"])
    broken = next((control for control in sent.controls if "problem" in control), sent.first("stalled"))
    if broken:
        raise Inconclusive(
            f"{what} failed between the client pod and a model server itself, so the Gateway was not tested: "
            f"{flow_yaml(broken)}. "
            "Check the pod network and any service mesh. If the cluster is only slow, raise timeouts.grace"
        )
    route.workspace.observe(f"{what} works when it is sent straight to each model server")
    replies = Counter(result["server"] for result in sent.results)
    route.workspace.observe(f"replies through {answer['address']}: {tally(replies)}")
    return sent


def _with_remedy(error: Exception, remedy: str) -> Exception:
    if isinstance(error, Violation | Inconclusive):
        error.remedy = error.remedy or remedy
    return error


def _require_answered(route: WeightedRoute, sent: Sent, what: str) -> None:
    """Raise if the Gateway refused one of the requests, or lost more than it may."""
    lost = Counter(result["server"] for result in sent.results if result.get("problem") == "lost")
    message = (
        f"small requests pass through Gateway {route.gateway.reference}, but {lost.total()} of {len(sent.results)} "
        f"{what} got no whole answer from a model server. The replies were {tally(lost)}"
    )
    if "HTTP 429" in lost:
        raise route.gateway.unusable(message, "The Gateway limits the request rate. Use a listener that does not")
    if lost.total() > TOLERATED_LOSSES or not all(map(DROPPED.fullmatch, lost)):
        raise _with_remedy(route.gateway.failure(message), BODY_REMEDY if "HTTP 413" in lost else "")
    if len(sent.results) < REQUESTS:
        raise Inconclusive(
            f"only {len(sent.results)} of {REQUESTS} {what} could be sent in time. Raise timeouts.traffic"
        )


def require_streamed(route: WeightedRoute, sent: Sent) -> None:
    """Require that each token arrived before the next was made, unchanged and without much delay."""
    if held := sent.first("held"):
        error = route.gateway.failure(
            f"the gateway buffers streamed replies: model server {held['server']} had sent {held['made']} token(s), "
            f"and the client had {held['received']} after waiting {route.workspace.timeouts.grace:g} s. "
            "Straight from the server, each token arrived at once"
        )
        raise _with_remedy(error, BUFFERING_REMEDY)
    if altered := sent.first("altered"):
        raise route.gateway.failure(
            f"the gateway does not pass a streamed reply on unchanged: after {altered['received']} token(s), "
            f"the client got {altered['instead']!r} and not what the model server sent next"
        )
    whole = [result["delay"] for result in sent.results if "problem" not in result]
    direct = statistics.median(control["delay"] for control in sent.controls)
    through = statistics.median(whole or [0])
    summary = f"the median token took {through:.3f} s through the Gateway, and {direct:.3f} s straight from the server"
    if through - direct > MAX_DELAY_SECONDS:
        error = route.gateway.failure(
            f"the gateway delays streamed replies: {summary}. It should add at most {MAX_DELAY_SECONDS} s"
        )
        raise _with_remedy(error, BUFFERING_REMEDY)
    _require_answered(route, sent, "requests for a streamed reply")
    route.workspace.observe(summary)


def require_whole(route: WeightedRoute, sent: Sent) -> None:
    """Require that the large prompts reached the model servers, with the content that was sent."""
    if altered := sent.first("altered"):
        raise route.gateway.failure(
            f"the gateway changes large prompts: the one that model server {altered['server']} received has another "
            "SHA-256 hash than the one that was sent"
        )
    _require_answered(route, sent, "requests with a large prompt")
