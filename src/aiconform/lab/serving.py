"""HTTP servers for the programs that run beside the API server."""

import json
import socket
import ssl
import threading
import time
from collections.abc import Callable
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiconform.kube.client import ApiError
from aiconform.kube.objects import Json
from aiconform.lab.layout import Lab


class Server(ThreadingHTTPServer):
    """An HTTP server that starts without a DNS lookup."""

    request_queue_size = 128

    def server_bind(self) -> None:  # the inherited method does a DNS lookup
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)


def send_json(handler: BaseHTTPRequestHandler, status: int, reply: Json | None) -> None:
    """Answer the handler's request with a JSON body."""
    body = json.dumps(reply).encode()
    handler.send_response_only(status)
    handler.send_header("Content-Type", "application/json")
    handler.send_header("Content-Length", str(len(body)))
    handler.end_headers()
    handler.wfile.write(body)


def listen(port: int, handler: type[BaseHTTPRequestHandler], *, tls_of: Lab | None = None) -> Server:
    """Return a server that listens on the port. With `tls_of`, it uses that lab's certificate."""
    server = Server(("", port), handler)  # this network holds only the lab
    if tls_of:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(tls_of.pki / "server.crt", tls_of.pki / "server.key")
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    return server


def serve(port: int, answer: Callable[[Json, Message], Json | None], *, tls_of: Lab | None = None) -> None:
    """Answer POST requests in a background thread. If `answer` returns None, the reply is HTTP 503."""

    class Handler(BaseHTTPRequestHandler):
        """Passes each request's JSON body and headers to `answer`."""

        def do_POST(self) -> None:
            reply = answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.headers)
            send_json(self, 503 if reply is None else 200, reply)

    threading.Thread(target=listen(port, Handler, tls_of=tls_of).serve_forever, daemon=True).start()


def forever(turn: Callable[[], None], pause: float) -> None:
    """Call `turn` repeatedly, `pause` seconds apart. Log API errors and carry on."""
    while True:
        try:
            turn()
        except ApiError as error:
            print(error, flush=True)
        time.sleep(pause)
