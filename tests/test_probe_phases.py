"""The probe's completion request, against a server on loopback."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from manifests.probe import phases

SECRET = 'Bearer hunter2 $(HOME) "quoted"'
USAGE = {"prompt_tokens": 400, "completion_tokens": 32}


class Engine(BaseHTTPRequestHandler):
    """It notes each request's headers. Its answer to a POST depends on the path, and repeats the credential."""

    def reply(self, status, body, **headers):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self):
        self.server.seen.append((self.path, self.headers))
        self.reply(200, f"tokens {sum(path == '/healthy' for path, _ in self.server.seen)}\n")

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.seen.append((self.path, self.headers))
        echo = f"you sent {self.headers['Authorization']}"
        match self.path:
            case "/healthy":
                self.reply(200, json.dumps({"usage": USAGE | {"echo": echo}}))
            case "/refuses":
                self.reply(401, echo)
            case "/redirects":
                self.reply(302, "", Location="/elsewhere")
            case "/no-usage":
                self.reply(200, json.dumps({"usage": dict.fromkeys(USAGE, echo)}))
            case "/not-http":
                self.wfile.write(f"{echo}\r\n".encode())


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("HEADER_0", SECRET)
    with ThreadingHTTPServer(("127.0.0.1", 0), Engine) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def ask(server, path, **changes):
    base = f"http://127.0.0.1:{server.server_port}"
    args = {"url": base + path, "model": "m", "tokens": 32, "quiet": 0, "seconds": 1, "retry_seconds": 10}
    args |= {"pages": {"pod": f"{base}/metrics"}, "counters": {"prompt": ["tokens"]}, "address_header": "x-prefill"}
    args |= {"headers": {"x-prefiller-host-port": "10.0.0.1:8000"}, "header_variables": {"Authorization": "HEADER_0"}}
    results = []
    phases.run(args | changes, results.append)
    (result,) = results
    return result


def test_the_headers_go_with_each_completion_request_and_with_no_scrape(server):
    assert ask(server, "/healthy") == {"usage": USAGE, "rises": {"pod": {"prompt": 1}}, "wrong_address": False}
    sent = {(path, headers["Authorization"], headers["x-prefiller-host-port"]) for path, headers in server.seen}
    assert sent == {("/healthy", SECRET, "10.0.0.1:8000"), ("/metrics", None, None)}


@pytest.mark.parametrize(
    ("value", "is_wrong"),
    [("{open}", False), ("http://{open}, {closed}", False), ("", False), ("{closed}", True), ("127.0.0.1:x", True)],
)
def test_it_says_whether_anything_listens_at_a_prefill_address_from_the_config(server, monkeypatch, value, is_wrong):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        ports = {"open": server.server_port, "closed": closed.getsockname()[1]}
        monkeypatch.setenv("HEADER_0", value.format(**{name: f"127.0.0.1:{port}" for name, port in ports.items()}))
        assert ask(server, "/healthy", header_variables={"X-Prefill": "HEADER_0"})["wrong_address"] is is_wrong


def test_the_host_can_be_set(server):
    ask(server, "/healthy", headers={"host": "llm.example"})
    assert [headers.get_all("Host") for path, headers in server.seen if path == "/healthy"] == [["llm.example"]] * 2


@pytest.mark.parametrize(
    ("path", "status", "problem"),
    [("/refuses", 401, "HTTP 401"), ("/no-usage", 200, "not with a completion"), ("/not-http", 0, "BadStatusLine")],
)
def test_a_reply_that_repeats_a_credential_is_not_quoted(server, path, status, problem):
    result = ask(server, path)
    assert (result["status"], problem in result["error"]) == (status, True), result
    assert "hunter2" not in str(result)


def test_with_no_secret_header_an_error_is_quoted(server):
    assert "you sent None" in ask(server, "/refuses", header_variables={})["error"]


def test_a_redirect_does_not_take_the_headers_along(server):
    assert "not with a completion" in ask(server, "/redirects")["error"]
    assert [headers["Authorization"] for path, headers in server.seen if path == "/elsewhere"] == [None]
