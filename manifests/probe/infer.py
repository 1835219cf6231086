"""Sends requests for each model through a gateway, and counts the replies of each model server.

Every prompt is random, so routing by prefix cache can influence only the second turn of a conversation.
"""

import functools
import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable

from . import Answer, Json, until
from .sampling import Sample, Sampler
from .traffic import ask, no_address_works

TRIAL = 20  # requests for each model, in each check of whether the routing has taken effect
STRAYS = 5  # requests for each model that has no route
OPENING_BYTES = 1024  # twice as many characters, so that the prefix fills many blocks of a KV cache


def message(random_bytes: int) -> Json:
    return {"role": "user", "content": os.urandom(random_bytes).hex()}


def converse(send: Callable[[list[Json]], str], count: int, seconds: float) -> dict[str, Counter[str]]:
    """Begin conversations, and then continue each. Count them by their first reply, then by their second."""
    began = time.monotonic()
    openings = (message(OPENING_BYTES) for _ in range(count) if time.monotonic() < began + seconds / 2)
    begun = [(opening, send([opening])) for opening in openings]
    # The contents are random, so this shuffles them. In their first order, round robin would return each one too.
    begun.sort(key=lambda each: each[0]["content"])
    replies: dict[str, Counter[str]] = defaultdict(Counter)
    for opening, first in begun:
        if time.monotonic() < began + seconds:
            replies[first][send([opening, {"role": "assistant", "content": "Hello."}, message(16)])] += 1
    return replies


def measure(args: Json) -> Json:
    """Check the servers directly, find a working address of the gateway, and then sample each model through it."""

    def send_one(address: str, model: str, messages: list[Json] | None = None) -> str:
        messages = messages or [message(64)]
        return ask(args, address, args["path"], {args["header"]: model}, model=model, messages=messages)

    def settle_deadline() -> float:
        return float(time.monotonic() + args["settle_seconds"])

    def first_direct_failure() -> str:
        for name, address in args["direct"].items():
            reply = send_one(address, "any")
            if reply != name:
                return f"a request to {address} should reach model server {name}, but got: {reply}"
        return ""

    if problem := until(settle_deadline(), first_direct_failure):
        return {"direct": problem}
    failures: dict[str, str] = {}  # by address of the gateway

    def try_each_address() -> str:
        for address in args["addresses"]:
            replies = (send_one(address, model) for model in args["models"])
            failures[address] = next((reply for reply in replies if reply not in args["direct"]), "")
            if not failures[address]:
                return ""
        return "; ".join(f"a request to {address} got: {reply}" for address, reply in failures.items())

    if problem := until(settle_deadline(), try_each_address):
        return no_address_works(problem, list(failures.values()))
    address = next(address for address, failure in failures.items() if not failure)

    def first_misrouted_model() -> str:
        expected_replies = {
            model: sum(send_one(address, model) in servers for _ in range(TRIAL))
            for model, servers in args["models"].items()
        }
        return next((model for model, count in expected_replies.items() if count < 0.75 * TRIAL), "")

    # These requests are not part of the sample. If the routing never takes effect, the sample shows what happens.
    is_settled = not until(settle_deadline(), first_misrouted_model)
    if count := args.get("conversations"):
        send = functools.partial(send_one, address, *args["models"])
        return {"conversations": converse(send, count, args["sample_seconds"])}
    samples = [Sample(batch, functools.partial(send_one, address, batch["model"])) for batch in args["batches"]]
    result = Sampler(args, is_settled=is_settled).take(samples)
    strays = {model: Counter(send_one(address, model) for _ in range(STRAYS)) for model in args["unknown_models"]}
    return result | {"unknown_models": strays}


def run(args: Json, answer: Answer) -> None:
    answer(measure(args))
