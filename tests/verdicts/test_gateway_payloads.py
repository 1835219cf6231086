"""Streamed replies and large prompts, from the probe's real client to its real server through a proxy on loopback."""

import contextlib
import http.client
import itertools
import json
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from aiconform.checks.networking import payloads as judging
from manifests.probe import payloads, traffic
from tests.fake_cluster.gateways import GatewayApi
from tests.support import ROOT

STREAM = "Tokens arrive"
LARGE = "1 MB"


@pytest.fixture(scope="module")
def server():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "probe", "serve", json.dumps({"run": "r", "name": "stable", "port": port})]
    with subprocess.Popen(command, cwd=ROOT / "manifests", stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield f"127.0.0.1:{port}"
        process.terminate()


class Proxy(BaseHTTPRequestHandler):
    """Forwards a request. A test replaces the hooks, which apply to streams and large requests."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    limit = 2**20  # NGINX's default
    upstream = ""
    refusal = staticmethod(lambda: None)
    on_request = staticmethod(lambda body: body)
    on_events = staticmethod(lambda events: events)

    def refuse(self, status):
        self.send_response_only(status)
        self.send_header("Connection", "close")
        self.end_headers()

    def do_POST(self):
        if (size := int(self.headers["Content-Length"])) > self.limit:
            return self.refuse(413)
        body = self.rfile.read(size)
        is_special = size > 1000 or b'"stream"' in body
        if is_special and (status := self.refusal()):
            return self.refuse(status)
        with contextlib.closing(http.client.HTTPConnection(self.upstream)) as link, contextlib.suppress(OSError):
            link.request("POST", self.path, self.on_request(body) if is_special else body)
            reply = link.getresponse()
            self.refuse(reply.status)
            events = (line + reply.readline() for line in iter(reply.readline, b""))
            for event in self.on_events(events) if b'"stream"' in body else [reply.read()]:
                self.wfile.write(event)
        return None


@contextlib.contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{listener.server_port}"
        listener.shutdown()


@pytest.fixture
def judge(fake, server, monkeypatch):
    GatewayApi(fake).add_class("a")
    monkeypatch.setattr(traffic, "STREAK", 1)

    def judged(title, *, in_front_of_server=False, patience=10, **hooks):
        hooks = {name: staticmethod(hook) if callable(hook) else hook for name, hook in hooks.items()}
        with serving(type("Faulty", (Proxy,), hooks | {"upstream": server})) as address:
            local = {"run": "r", "addresses": [address], "controls": {"stable": "/"}, "patience": patience}
            local["direct"] = {"stable": address if in_front_of_server else server}
            results = []

            def run(container):
                if not results:
                    with ThreadPoolExecutor(1) as thread:  # which has the real clock
                        results.append(thread.submit(payloads.measure, container.args | local).result())
                return results[0]

            fake.kubelet.programs["payloads"] = run
            return fake.scenario("ai_inference", title)

    return judged


def in_pairs(events):
    for event in events:
        yield event + next(events, b"")


def buffered_after(count):
    def pass_on(events):
        yield from itertools.islice(events, count)
        yield b"".join(events)

    return pass_on


def delayed(events):
    for event in events:
        time.sleep(0.02)
        yield event


def in_pieces(events):
    for event in events:
        yield from (b": keep-alive\n\n", event[:-40], event[-40:])


@pytest.mark.parametrize("hooks", [{}, {"on_events": in_pieces}], ids=["plain", "split, with comments"])
def test_a_gateway_that_streams_passes(judge, hooks):
    judge(STREAM, **hooks).assert_passed("6 from stable\nthe median token took")


@pytest.mark.parametrize(
    ("on_events", "sent"),
    [(buffered_after(0), 1), (in_pairs, 1), (buffered_after(5), 6)],
    ids=["all", "pairs", "later"],
)
def test_a_gateway_that_buffers_fails(judge, on_events, sent):
    verdict = judge(STREAM, on_events=on_events, patience=1)
    verdict.assert_failed(f"buffers streamed replies: .* had sent {sent} token.s., and the client had {sent - 1} after")
    verdict.assert_remedy("proxy_buffering")


def test_a_gateway_that_delays_each_token_fails(judge, monkeypatch):
    monkeypatch.setattr(judging, "MAX_DELAY_SECONDS", 0.005)
    monkeypatch.setattr(judging, "REQUESTS", 2)
    judge(STREAM, on_events=delayed).assert_failed("delays streamed replies: the median token took")


@pytest.mark.parametrize(
    ("on_events", "reason"),
    [
        (lambda events: itertools.islice(events, 10), "after 10 token.*the end of the reply"),
        (lambda events: itertools.islice(events, 16), "after 16 token.*the end of the reply"),
        (lambda events: (event * 2 for event in events), "after 1 token"),
        (lambda events: (event.replace("ü".encode(), b"?") for event in events), "after 0 token"),
    ],
    ids=["cut", "no end mark", "repeated", "recoded"],
)
def test_a_gateway_that_changes_a_stream_fails(judge, on_events, reason):
    judge(STREAM, on_events=on_events).assert_failed(f"does not pass a streamed reply on unchanged: {reason}")


@pytest.mark.parametrize(
    "hooks",
    [
        {},
        {"limit": 1_000_000},
        {"on_request": lambda body: json.dumps(json.loads(body), indent=1, sort_keys=True).encode()},
        {"on_request": lambda body: (body[at : at + 500] for at in range(0, len(body), 500))},
    ],
    ids=["a limit of 1 MiB", "a limit of 1 MB", "reformats the JSON", "sends small chunks"],
)
def test_a_gateway_that_passes_the_prompt_on_passes(judge, hooks):
    judge(LARGE, **hooks).assert_passed("6 from stable")


def test_a_lower_limit_fails_and_names_the_setting(judge):
    judge(LARGE, limit=999_999).assert_failed("6 of 6 .* 6 from HTTP 413").assert_remedy("client_max_body_size")


@pytest.mark.parametrize(
    ("on_request", "reason"),
    [
        (lambda body: body[:65536], "6 from HTTP 400"),
        (lambda body: body[:65536] + body[-100:], "changes large prompts"),
        (lambda body: body[:500_000] + b"z" + body[500_001:], "changes large prompts"),
    ],
    ids=["cut", "shortened", "one byte"],
)
def test_a_gateway_that_changes_a_prompt_fails(judge, on_request, reason):
    judge(LARGE, on_request=on_request).assert_failed(reason)


@pytest.mark.parametrize("title", [STREAM, LARGE])
@pytest.mark.parametrize(
    ("statuses", "outcome", "text"),
    [
        ([503], "passed", "1 from HTTP 503"),
        ([503, 0, 502], "failed", "2 of 6"),
        ([429], "inconclusive", "request rate"),
    ],
)
def test_one_lost_request_is_tolerated(judge, title, statuses, outcome, text):
    remaining = iter(statuses)
    getattr(judge(title, refusal=lambda: next(remaining, None)), f"assert_{outcome}")(text)


@pytest.mark.parametrize(
    ("title", "hooks"), [(STREAM, {"on_events": in_pairs, "patience": 1}), (LARGE, {"limit": 999})]
)
def test_a_mesh_in_front_of_the_servers_is_not_the_gateways_fault(judge, title, hooks):
    judge(title, in_front_of_server=True, **hooks).assert_inconclusive("so the Gateway was not tested")


def test_the_client_reuses_a_connection_and_opens_one_again_that_was_closed(server):
    with contextlib.closing(traffic.Client({"run": "r", "host": "h"}, server)) as client:
        client.exchange("/", traffic.chat())
        first = client.connection.sock
        assert (client.exchange("/", traffic.chat())[0], client.connection.sock) == ("stable", first)
        first.shutdown(socket.SHUT_WR)  # the server then closes its side
        assert client.exchange("/", traffic.chat())[0] == "stable"
