"""The probe's requests to an HTTPS listener, against a server on loopback."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from aiconform.lab import pki
from manifests.probe import traffic

HOST = "s1.ml.example"


class Echo(BaseHTTPRequestHandler):
    """Answers as a model server whose name is the request's Host header."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps({"id": request["user"], "run": "r1", "backend": self.headers["Host"]}).encode()
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def serve():
    servers = []

    def start(context=None):
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Echo))
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return f"127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture(scope="module")
def listener(tmp_path_factory):
    """A TLS context that accepts only HOST as the server name. Its certificate is untrusted, and for other names."""
    folder = tmp_path_factory.mktemp("pki")
    pki.for_stand_ins(folder)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "stand-ins.crt", folder / "stand-ins.key")
    context.sni_callback = lambda _, name, __: None if name == HOST else ssl.ALERT_DESCRIPTION_UNRECOGNIZED_NAME
    return context


def ask(gateway, address, host=HOST):
    return traffic.ask({"run": "r1", "host": host, "tls": True, "addresses": [gateway]}, address, "/")


def test_the_routes_host_is_both_the_server_name_and_the_host_header(serve, listener):
    gateway = serve(listener)
    assert ask(gateway, gateway) == HOST


def test_a_refused_handshake_is_no_connection_and_says_why(serve, listener):
    gateway = serve(listener)
    assert ask(gateway, gateway, "other.example") == "no connection (TLS: TLSV1_UNRECOGNIZED_NAME)"


def test_model_servers_are_still_asked_without_tls(serve, listener):
    assert ask(serve(listener), serve()) == HOST
