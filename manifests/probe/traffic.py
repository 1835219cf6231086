"""Sends inference requests through a gateway, and counts who answers."""

import json
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection, HTTPException

from . import Answer, Json, until

STREAK = 50
NO_CONNECTION = "no connection"


def ask(args: Json, address: str, path: str, headers: dict[str, str] | None = None, **fields: object) -> str:
    """One request, on a connection of its own. Returns the name of the server that answered, or what went wrong."""
    nonce = os.urandom(8).hex()
    body = json.dumps({"model": "probe", "messages": [{"role": "user", "content": "Hello?"}], "user": nonce} | fields)
    connection = HTTPConnection(address, timeout=5)
    try:
        sent = {"Host": args["host"], "Content-Type": "application/json", **(headers or {})}
        connection.request("POST", path, body.encode(), sent)
        response = connection.getresponse()
        if response.status != 200:
            return f"HTTP {response.status}"
        reply = json.loads(response.read(65536))
        if (reply["id"], reply["run"]) == (nonce, args["run"]):
            return str(reply["backend"])
    except (OSError, HTTPException) as error:
        return f"{NO_CONNECTION} ({getattr(error, 'strerror', None) or type(error).__name__})"
    except (ValueError, KeyError, TypeError):
        pass
    finally:
        connection.close()
    return "a server that is not this run's"


def no_address_works(problem: str, replies: list[str]) -> Json:
    """Return the answer for a gateway that routes no request. `replies` has what each of its addresses gave."""
    is_unreachable = all(reply.startswith(NO_CONNECTION) for reply in replies)
    return {"unreachable" if is_unreachable else "unrouted": problem, "replies": replies}


def measure(args: Json) -> Json:
    last_reply: dict[str, str] = {}  # by address

    def first_miss(targets: dict[str, tuple[str, str]]) -> str:
        for server, (address, path) in targets.items():
            last_reply[address] = ask(args, address, path)
            if last_reply[address] != server:
                return f"{address} gave {last_reply[address]} for {server}"
        return ""

    direct = {server: (address, args["path"]) for server, address in args["direct"].items()}
    if problem := until(time.monotonic() + args["settle_seconds"], lambda: first_miss(direct)):
        return {"direct": problem}

    misses: dict[str, str] = {}

    def no_way_in() -> str:
        for address in args["addresses"]:
            misses[address] = first_miss({server: (address, path) for server, path in args["controls"].items()})
            if not misses[address]:
                return ""
        return "; ".join(misses.values())

    if problem := until(time.monotonic() + args["settle_seconds"], no_way_in):
        return no_address_works(problem, [last_reply[address] for address in misses])
    address = next(address for address, miss in misses.items() if not miss)

    def unsettled() -> str:
        # Asks only who answers, never how often, so that this cannot pick a lucky sample.
        for batch in args["batches"]:
            for _ in range(STREAK):
                if (reply := ask(args, address, args["path"], batch["headers"])) not in batch["servers"]:
                    return reply
        return ""

    def sample(batch: Json) -> Counter[str]:
        end = time.monotonic() + args["sample_seconds"]

        def one(_: int) -> str | None:
            return ask(args, address, args["path"], batch["headers"]) if time.monotonic() < end else None

        with ThreadPoolExecutor(8) as pool:
            return Counter(filter(None, pool.map(one, range(batch["count"]))))

    def still_rolling_out(batch: Json, counts: Counter[str]) -> bool:
        # A proxy that lags gives errors for a new route, and the old servers for a changed one.
        errors = sum(count for reply, count in counts.items() if reply not in direct)
        stale = args["changed"] and any(counts[server] for server in direct if server not in batch["servers"])
        return bool(stale or errors > args["tolerated_errors"] * batch["count"])

    deadline = time.monotonic() + args["settle_seconds"]
    while True:
        until(deadline, unsettled)  # if it never settles, the sample shows how
        counts = [sample(batch) for batch in args["batches"]]
        if time.monotonic() > deadline or not any(map(still_rolling_out, args["batches"], counts)):
            return {"address": address, "counts": counts}


def run(args: Json, answer: Answer) -> None:
    answer(measure(args))
