"""Sends inference requests through a gateway, and counts the replies of each model server."""

import json
import os
import ssl
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection, HTTPException

from . import Answer, Json, until

STREAK = 50  # a route has taken effect after this many replies in a row from the expected servers
NO_CONNECTION = "no connection"

# Routing is under test, and not the certificate, which is rarely for the test's host name. Nothing secret is sent.
UNVERIFIED = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
UNVERIFIED.check_hostname = False
UNVERIFIED.verify_mode = ssl.CERT_NONE


def ask(args: Json, address: str, path: str, headers: dict[str, str] | None = None, **fields: object) -> str:
    """Send one request on a new connection. Return the name of the server that answered, or what went wrong."""
    nonce = os.urandom(8).hex()
    body = json.dumps({"model": "probe", "messages": [{"role": "user", "content": "Hello?"}], "user": nonce} | fields)
    connection = HTTPConnection(address, timeout=5)
    try:
        if args.get("tls") and address in args["addresses"]:
            connection.connect()
            # The gateway chooses a listener by this name, so it must be the route's and not the address.
            connection.sock = UNVERIFIED.wrap_socket(connection.sock, server_hostname=args["host"])
        sent = {"Host": args["host"], "Content-Type": "application/json", **(headers or {})}
        connection.request("POST", path, body.encode(), sent)
        response = connection.getresponse()
        if response.status != 200:
            return f"HTTP {response.status}"
        reply = json.loads(response.read(65536))
        if (reply["id"], reply["run"]) == (nonce, args["run"]):
            return str(reply["backend"])
    except ssl.SSLError as error:
        return f"{NO_CONNECTION} (TLS: {error.reason or type(error).__name__})"
    except (OSError, HTTPException) as error:
        return f"{NO_CONNECTION} ({getattr(error, 'strerror', None) or type(error).__name__})"
    except (ValueError, KeyError, TypeError):
        pass
    finally:
        connection.close()
    return "a server that this run did not start"


def no_address_works(problem: str, replies: list[str]) -> Json:
    """Return the result for a gateway that routes no request. `replies` has the last reply from each address."""
    is_unreachable = all(reply.startswith(NO_CONNECTION) for reply in replies)
    return {"unreachable" if is_unreachable else "unrouted": problem, "replies": replies}


def measure(args: Json) -> Json:
    """Check the servers directly, find a working address of the gateway, and then sample each batch through it."""
    last_reply: dict[str, str] = {}  # by address

    def first_failure(targets: dict[str, tuple[str, str]]) -> str:
        """Send a request to each server's address and path. Describe the first wrong reply, or return ""."""
        for server, (address, path) in targets.items():
            last_reply[address] = ask(args, address, path)
            if last_reply[address] != server:
                return f"a request to {address} should reach model server {server}, but got: {last_reply[address]}"
        return ""

    direct = {server: (address, args["path"]) for server, address in args["direct"].items()}
    if problem := until(time.monotonic() + args["settle_seconds"], lambda: first_failure(direct)):
        return {"direct": problem}

    failures: dict[str, str] = {}  # by address of the gateway

    def try_each_address() -> str:
        for address in args["addresses"]:
            failures[address] = first_failure({server: (address, path) for server, path in args["controls"].items()})
            if not failures[address]:
                return ""
        return "; ".join(failures.values())

    if problem := until(time.monotonic() + args["settle_seconds"], try_each_address):
        return no_address_works(problem, [last_reply[address] for address in failures])
    address = next(address for address, failure in failures.items() if not failure)

    def unexpected_reply() -> str:
        # This checks only which servers answer, never how often, so it cannot select a lucky sample.
        for batch in args["batches"]:
            for _ in range(STREAK):
                reply = ask(args, address, args["path"], batch["headers"])
                if reply not in batch["servers"]:
                    return reply
        return ""

    def sample(batch: Json) -> Counter[str]:
        end = time.monotonic() + args["sample_seconds"]

        def send_one(_: int) -> str | None:
            return ask(args, address, args["path"], batch["headers"]) if time.monotonic() < end else None

        with ThreadPoolExecutor(8) as pool:
            return Counter(filter(None, pool.map(send_one, range(batch["count"]))))

    def still_rolling_out(batch: Json, counts: Counter[str]) -> bool:
        # A proxy that is not yet updated returns errors for a new route, and uses the old servers for a changed one.
        errors = sum(count for reply, count in counts.items() if reply not in direct)
        stale = args["changed"] and any(counts[server] for server in direct if server not in batch["servers"])
        return bool(stale or errors > args["tolerated_errors"] * batch["count"])

    deadline = time.monotonic() + args["settle_seconds"]
    while True:
        until(deadline, unexpected_reply)  # if the route never takes effect, the sample shows what happens
        counts = [sample(batch) for batch in args["batches"]]
        if time.monotonic() > deadline or not any(map(still_rolling_out, args["batches"], counts)):
            return {"address": address, "counts": counts}


def run(args: Json, answer: Answer) -> None:
    answer(measure(args))
