"""Helpers for the stand-ins that run as pods: an API client, a control loop and an HTTP server."""

import json
import os
import queue
import ssl
import threading
import time
import traceback
import urllib.parse
from collections.abc import Callable
from http.client import HTTPException, HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]
ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
STOCK = os.environ.get("TIMING") == "stock"
_trust = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")
_idle: queue.SimpleQueue[HTTPSConnection] = queue.SimpleQueue()  # a TLS handshake costs more than the request


def _send(method: str, path: str, data: bytes | None, headers: dict[str, str]) -> tuple[int, bytes]:
    """Send a request on an idle connection, or else on a new one. Return the reply's status and body."""
    try:
        connection = _idle.get_nowait()
    except queue.Empty:
        connection = HTTPSConnection(os.environ["KUBERNETES_SERVICE_HOST"], timeout=10, context=_trust)
    is_reused = bool(connection.sock)
    try:
        connection.request(method, path, data, headers)
        with connection.getresponse() as reply:
            result = reply.status, reply.read()
    except (OSError, HTTPException) as error:
        connection.close()
        if is_reused:  # the API server may have restarted since
            return _send(method, path, data, headers)
        raise OSError(f"{method} {path} failed: {error!r}") from error
    _idle.put(connection)
    return result


def api(path: str, method: str = "GET", body: Json | None = None) -> Json:
    """Send a request to the API server as the pod's service account, and return the reply."""
    content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
    headers = {"Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}", "Content-Type": content_type}
    status, reply = _send(method, path, json.dumps(body).encode() if body else None, headers)
    if status >= 300:
        raise OSError(f"{method} {path} failed with HTTP {status}")
    return dict(json.loads(reply))


def items(path: str, selector: str = "") -> list[Json]:
    """List the objects at `path` that match the label selector."""
    return list(api(f"{path}?labelSelector={urllib.parse.quote(selector)}")["items"])


def faults() -> set[str]:
    """Return the names of the active faults."""
    return set(api("/api/v1/namespaces/lab-system/configmaps/faults").get("data", {}))


def forever(turn: Callable[[], None], pause: float) -> None:
    """Call `turn` repeatedly, `pause` seconds apart."""
    while True:
        try:
            turn()
        except (OSError, KeyError):  # objects come and go under a controller, and the next turn sees that
            traceback.print_exc(limit=0)
        time.sleep(pause)


def serve(port: int, answer: Callable[[str, Json], Json | str | None], *, tls: bool) -> None:
    """Answer requests in a background thread. If `answer` returns None, the reply is HTTP 404."""

    class Handler(BaseHTTPRequestHandler):
        """Passes each request's path and JSON body to `answer`."""

        def do_GET(self) -> None:
            reply = answer(self.path, json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}"))
            body = (reply if isinstance(reply, str) else json.dumps(reply or {})).encode()
            self.send_response_only(404 if reply is None else 200)
            self.send_header("Content-Type", "text/plain" if isinstance(reply, str) else "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

    class Server(ThreadingHTTPServer):
        """An HTTP server that starts without a DNS lookup."""

        request_queue_size = 64

        def server_bind(self) -> None:  # the inherited method does a DNS lookup
            self.socket.bind(self.server_address)

    server = Server(("", port), Handler)
    if tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain("/tls/tls.crt", "/tls/tls.key")
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, daemon=True).start()
