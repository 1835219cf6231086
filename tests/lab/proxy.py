"""A proxy on loopback in front of the lab's real API server. A test decides what befalls each request."""

import contextlib
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import urllib3
import yaml

from aiconform.kube import kubeconfig
from aiconform.kube.connection import Connection

DROP = "drop"
LOSE_REPLY = "lose the reply"
EXPIRE_WATCH = "expire the watch"  # after its first event
EXPIRED = {"type": "ERROR", "object": {"kind": "Status", "code": 410, "reason": "Expired", "metadata": {}}}


@dataclass
class Request:
    method: str
    path: str
    body: dict
    fate: object = None
    status: int = 0  # the real server's

    @property
    def is_watch(self):
        return "watch=true" in self.path

    def creates(self, kind, name=""):
        return self.method == "POST" and self.body.get("kind") == kind and name in self.body["metadata"]["name"]


@contextlib.contextmanager
def proxy(lab, folder, decide):
    """`decide` gives None, an HTTP status, or one of the fates above. Yields a kubeconfig and the requests so far."""
    real = Connection(kubeconfig.load(Path(lab.status("kubeconfig")), None, None)[0])
    requests = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def begin(self, status):
            self.send_response_only(status)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()

        def send(self, *chunks):
            self.wfile.write(b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks))

        def relay(self, request, body):
            kind = self.headers["Content-Type"]
            with real.send(self.command, self.path, None, json.loads(body or "null"), kind, 300) as reply:
                request.status = reply.status
                if request.fate == LOSE_REPLY:
                    raise ConnectionError
                self.begin(reply.status)
                for line in reply:
                    self.send(line)
                    if request.fate == EXPIRE_WATCH:
                        self.send(json.dumps(EXPIRED).encode() + b"\n")
                        break
                self.send(b"")

        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            requests.append(request := Request(self.command, self.path, json.loads(body or "{}")))
            request.fate = decide(request)
            try:
                if request.fate == DROP:
                    raise ConnectionError
                if isinstance(request.fate, int):
                    self.begin(request.fate)
                    self.send(b'{"message": "the test says no"}', b"")
                else:
                    self.relay(request, body)
            except (OSError, urllib3.exceptions.HTTPError):
                self.close_connection = True

        do_POST = do_PATCH = do_DELETE = do_GET

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

        def handle_error(self, *_):  # a client that was killed
            pass

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        document = yaml.safe_load(Path(lab.status("kubeconfig")).read_text())
        document["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{server.server_port}"}
        (folder / "proxied").write_text(yaml.safe_dump(document))
        try:
            yield folder / "proxied", requests
        finally:
            server.shutdown()


def once(condition, act):
    """A `decide` that lets all pass, and acts just before the first request that meets the condition."""
    lock, done = threading.Lock(), []

    def decide(request):
        with lock:
            if not done and condition(request):
                done.append(act())

    return decide
