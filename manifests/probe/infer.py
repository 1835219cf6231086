"""Asks a gateway for models, and counts who answers. No two prompts begin alike, so no cache steers them."""

import os
import time
from collections import Counter

from . import Answer, Json, until
from .traffic import ask, no_address_works

TRIAL = 20


def measure(args: Json) -> Json:
    def one(address: str, model: str) -> str:
        messages = [{"role": "user", "content": os.urandom(64).hex()}]
        return ask(args, address, args["path"], {args["header"]: model}, model=model, messages=messages)

    def soon() -> float:
        return float(time.monotonic() + args["settle_seconds"])

    def not_direct() -> str:
        replies = ((name, one(address, "any")) for name, address in args["direct"].items())
        return next((f"{name} gave {reply}" for name, reply in replies if reply != name), "")

    if problem := until(soon(), not_direct):
        return {"direct": problem}
    misses: dict[str, str] = {}

    def no_way_in() -> str:
        for address in args["addresses"]:
            replies = (one(address, model) for model in args["models"])
            misses[address] = next((reply for reply in replies if reply not in args["direct"]), "")
            if not misses[address]:
                return ""
        return "; ".join(f"{address} gave {reply}" for address, reply in misses.items())

    if problem := until(soon(), no_way_in):
        return no_address_works(problem, list(misses.values()))
    address = next(address for address, miss in misses.items() if not miss)

    def unsettled() -> str:
        trials = {
            model: sum(one(address, model) in ours for _ in range(TRIAL)) for model, ours in args["models"].items()
        }
        return next((model for model, favoured in trials.items() if favoured < 0.75 * TRIAL), "")

    until(soon(), unsettled)  # no trial counts towards the sample, which shows how it is if it never settles
    end = time.monotonic() + args["sample_seconds"]

    def sample(model: str) -> Counter[str]:
        return Counter(one(address, model) for _ in range(args["count"]) if time.monotonic() < end)

    return {"counts": {model: sample(model) for model in args["models"]}}


def run(args: Json, answer: Answer) -> None:
    answer(measure(args))
