"""An API server on loopback that stores objects and has no controller. A test decides each request's response."""

import contextlib
import json
import threading
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import yaml

from aiconform.kube.objects import plural_of

DROP = "close the connection"
HANG = "never answer"
LOSE_REPLY = "act, and close the connection"
NAMESPACES = "/api/v1/namespaces"
DRA = "/apis/resource.k8s.io/v1"
FIXED = {
    "/api": {},
    "/version": {"gitVersion": "v1.34.0"},
    "/apis": {"groups": [{"name": "resource.k8s.io", "versions": [{"version": "v1"}]}]},
    DRA: {
        "resources": [
            {"kind": kind, "name": plural_of(kind), "namespaced": "Claim" in kind}
            for kind in ("DeviceClass", "ResourceClaim", "ResourceClaimTemplate", "ResourceSlice")
        ]
    },
    f"{NAMESPACES}/kube-system": {"metadata": {"name": "kube-system", "uid": "1"}},
}
LISTED = ("namespaces", "nodes", "pods", "events", "limitranges", "resourcequotas", "resourceclaims")
LISTED += ("resourceclaimtemplates", "deviceclasses", "resourceslices")


@dataclass
class Request:
    method: str
    path: str
    query: dict
    body: dict
    headers: Message
    certificate: dict | None


@dataclass
class Watch:
    """An answer that streams these events, and then ends or stays open in silence."""

    events: list = field(default_factory=list)
    hangs: bool = False


@dataclass
class RetryAfter:
    """An error response with a Retry-After header."""

    status: int
    value: str


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        certificate = self.connection.getpeercert() if hasattr(self.connection, "getpeercert") else None
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), body, self.headers, certificate)
        self.server.requests.append(request)
        fate = self.server.decide(request) or self.server.answer(request)
        if fate == HANG:
            self.server.ended.wait()
        elif fate == LOSE_REPLY:
            self.server.answer(request)
        if fate in (DROP, HANG, LOSE_REPLY):
            self.close_connection = True
        elif isinstance(fate, Watch):
            self.reply(200, fate.events, hangs=fate.hangs)
        elif isinstance(fate, RetryAfter):
            self.reply(fate.status, [{"message": "try later"}], retry_after=fate.value)
        elif isinstance(fate, int):
            self.reply(fate, [{"message": "the test says no"}])
        else:
            self.reply(fate[0], [fate[1]])

    do_POST = do_PATCH = do_DELETE = do_GET

    def reply(self, status, documents, hangs=False, retry_after=None):
        self.send_response_only(status)
        if retry_after is not None:
            self.send_header("Retry-After", retry_after)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for line in (json.dumps(document).encode() + b"\n" for document in documents):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))
        if hangs:
            self.server.ended.wait()
        self.wfile.write(b"0\r\n\r\n")


class Server(ThreadingHTTPServer):
    """`decide` returns None for the usual response, or else what to do instead.

    That is an HTTP status, a status and a body, a Watch, a RetryAfter, DROP, HANG or LOSE_REPLY.
    """

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.decide = lambda request: None
        self.requests = []
        self.objects = {}  # by path
        self.ended = threading.Event()

    def handle_error(self, *_):  # a client that was killed, or that refuses our certificate
        pass

    @contextlib.contextmanager
    def serving(self):
        with self:
            threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield self
            finally:
                self.ended.set()
                self.shutdown()

    def kubeconfig(self, path):
        document = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{self.server_port}"}}],
            "users": [{"name": "c", "user": {"token": "t"}}],
        }
        path.write_text(yaml.safe_dump(document))
        return path

    def within(self, collection):
        return [obj for path, obj in self.objects.copy().items() if path.rpartition("/")[0] == collection]

    def answer(self, request):
        path = request.path
        if request.method == "POST" and "dryRun" in request.query:
            return 201, request.body
        if request.method == "POST":
            return self._create(path, request.body)
        if request.method == "DELETE" and path in self.objects:
            return 200, self.objects.pop(path)
        if path in FIXED or path in self.objects:
            return 200, (FIXED | self.objects)[path]
        if path.endswith(LISTED):  # label selectors are ignored
            return 200, {"metadata": {}, "items": self.within(path)}
        return 404, {"message": "not found"}

    def _create(self, collection, obj):
        path = f"{collection}/{obj['metadata']['name']}"
        if path in self.objects:
            return 409, {"message": "already exists"}
        self.objects[path] = obj | {"metadata": obj["metadata"] | {"uid": f"uid-{len(self.requests)}"}}
        if collection == NAMESPACES:
            self.objects[f"{path}/serviceaccounts/default"] = {"metadata": {"name": "default"}}
        return 201, self.objects[path]
