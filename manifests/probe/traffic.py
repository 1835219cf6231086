"""Sends inference requests through a gateway, and counts the replies of each model server."""

import contextlib
import functools
import json
import os
import ssl
import time
from http.client import HTTPConnection, HTTPException, HTTPResponse

from . import Answer, Json, until
from .sampling import Sample, Sampler

STREAK = 50  # a route has taken effect after this many replies in a row from the expected servers
NO_CONNECTION = "no connection"
STRANGER = "a server that this run did not start"

# Routing is under test, and not the certificate, which is rarely for the test's host name. Nothing secret is sent.
UNVERIFIED = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
UNVERIFIED.check_hostname = False
UNVERIFIED.verify_mode = ssl.CERT_NONE


def chat(**fields: object) -> Json:
    """Return a request for a chat completion. Its `user` is a nonce, which the model server sends back."""
    return {"model": "probe", "messages": [{"role": "user", "content": "Hello?"}], "user": os.urandom(8).hex()} | fields


def why_no_reply(error: Exception) -> str:
    """Describe an error of the connection."""
    if isinstance(error, ssl.SSLError):
        return f"{NO_CONNECTION} (TLS: {error.reason or type(error).__name__})"
    return f"{NO_CONNECTION} ({getattr(error, 'strerror', None) or type(error).__name__})"


class Client:
    """One connection to a gateway or a model server. It is opened again if the other side closes it."""

    def __init__(self, args: Json, address: str, timeout: float = 5) -> None:
        self.args = args
        self.address = address
        self.connection = HTTPConnection(address, timeout=timeout)

    def close(self) -> None:
        self.connection.close()

    def post(self, path: str, request: Json, headers: dict[str, str] | None = None) -> HTTPResponse:
        """Send a request, and return the response once its headers have arrived."""
        connection = self.connection
        if not connection.sock:
            connection.connect()
            if self.args.get("tls") and self.address in self.args["addresses"]:
                # The gateway chooses a listener by this name, so it must be the route's and not the address.
                connection.sock = UNVERIFIED.wrap_socket(connection.sock, server_hostname=self.args["host"])
        sent = {"Host": self.args["host"], "Content-Type": "application/json", **(headers or {})}
        # A gateway may refuse a large body and close the connection before it is all sent. Its reply says why.
        with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
            connection.request("POST", path, json.dumps(request).encode(), sent)
        return connection.getresponse()

    def exchange(self, path: str, request: Json, headers: dict[str, str] | None = None) -> tuple[str, Json]:
        """Send a request. Return the name of the server that answered and its reply, or else what went wrong."""
        is_reused = bool(self.connection.sock)
        problem = STRANGER
        try:
            with self.post(path, request, headers) as response:
                if response.status == 200:
                    reply = json.loads(response.read(65536))
                    if (reply["id"], reply["run"]) == (request["user"], self.args["run"]):
                        return str(reply["backend"]), reply
                else:
                    problem = f"HTTP {response.status}"
        except (OSError, HTTPException) as error:
            if is_reused and isinstance(error, ConnectionError | ssl.SSLEOFError):  # a proxy may close one at any time
                self.close()
                return self.exchange(path, request, headers)
            problem = why_no_reply(error)
        except (ValueError, KeyError, TypeError):
            pass
        self.close()
        return problem, {}


def ask(args: Json, address: str, path: str, headers: dict[str, str] | None = None, **fields: object) -> str:
    """Send one request on a new connection. Return the name of the server that answered, or what went wrong."""
    with contextlib.closing(Client(args, address)) as client:
        return client.exchange(path, chat(**fields), headers)[0]


def no_address_works(problem: str, replies: list[str]) -> Json:
    """Return the result for a gateway that routes no request. `replies` has the last reply from each address."""
    is_unreachable = all(reply.startswith(NO_CONNECTION) for reply in replies)
    return {"unreachable" if is_unreachable else "unrouted": problem, "replies": replies}


def find_gateway(args: Json) -> Json:
    """Check the servers directly, and find an `address` of the gateway that reaches each. Or return the problem."""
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
    return {"address": next(address for address, failure in failures.items() if not failure)}


def await_route(args: Json, address: str) -> bool:
    """Wait until the route has taken effect for each batch, and return whether it has.

    These requests are not part of any sample, so repeating them cannot select a lucky one.
    """
    waiting = [batch for batch in args["batches"] if batch["is_awaited"] and not batch["later"]]

    def unexpected_reply() -> str:
        while waiting:
            for _ in range(STREAK):
                reply = ask(args, address, args["path"], waiting[0]["headers"])
                if reply not in waiting[0]["servers"]:
                    return reply
            waiting.pop(0)
        return ""

    return not until(time.monotonic() + args["settle_seconds"], unexpected_reply)


def measure(args: Json) -> Json:
    """Find a working address of the gateway, and then sample each batch through it."""
    found = find_gateway(args)
    if not (address := found.get("address")):
        return found
    is_settled = await_route(args, address)  # if it is not, the sample shows what happens

    with contextlib.closing(Client(args, address)) as kept:

        def sample_of(batch: Json) -> Sample:
            if batch.get("one_connection"):
                return Sample(batch, lambda: kept.exchange(args["path"], chat(), batch["headers"])[0])
            return Sample(batch, functools.partial(ask, args, address, args["path"], batch["headers"]), threads=8)

        return found | Sampler(args, is_settled=is_settled).take(list(map(sample_of, args["batches"])))


def run(args: Json, answer: Answer) -> None:
    answer(measure(args))
