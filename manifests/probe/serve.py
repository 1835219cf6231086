"""A model server. Given a nonce, it also has metrics: what it served, and a queue depth that the suite sets.

Given a model, it advertises its load instead.
"""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from . import Answer, Json, signal, signals


def metrics(args: Json, served: list[Json]) -> str:
    def series(name: str, value: object, **labels: str) -> str:
        labels |= {"nonce": args["nonce"], "server": socket.gethostname()}
        pairs = ",".join(f"{key}={json.dumps(text, ensure_ascii=False)}" for key, text in labels.items())
        return f"aiconform_{name}{{{pairs}}} {value}"

    tokens = [request["max_tokens"] for request in served]
    lines = [
        "# TYPE aiconform_queue_depth gauge",
        series("queue_depth", signal() or 0),
        "# TYPE aiconform_requests_total counter",
        *(series("requests_total", sum(r["model"] == m for r in served), model=m) for m in args["models"]),
        "# TYPE aiconform_tokens histogram",
        *(series("tokens_bucket", sum(n <= float(le) for n in tokens), le=le) for le in args["buckets"]),
        series("tokens_sum", sum(tokens)),
        series("tokens_count", len(tokens)),
    ]
    return "\n".join(lines) + "\n"


def load(model: str) -> str:
    """What an endpoint picker reads, under vLLM's names. The signal is the length of the queue."""
    queue = int(signal() or 0)
    gauges = {"num_requests_waiting": queue, "num_requests_running": queue, "kv_cache_usage_perc": 0.75 * bool(queue)}
    return "".join(f'# TYPE vllm:{k} gauge\nvllm:{k}{{model_name="{model}"}} {v}\n' for k, v in gauges.items())


class Server(ThreadingHTTPServer):
    request_queue_size = 128
    address_family = socket.AF_INET6 if socket.has_dualstack_ipv6() else socket.AF_INET

    def server_bind(self) -> None:  # the inherited one looks its own name up, which can hang
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        self.socket.bind(self.server_address)


def run(args: Json, answer: Answer) -> None:
    served: list[Json] = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        wbufsize = -1  # one packet per reply

        def reply(self, text: str, content_type: str = "application/json") -> None:
            self.send_response_only(200)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

        def do_GET(self) -> None:  # a scrape, or a load balancer's health check
            if self.path == "/queue":
                return self.reply(json.dumps({"depth": int(signal() or 0)}))
            text = metrics(args, list(served)) if "nonce" in args else ""
            text += load(args["model"]) if "model" in args else ""
            self.reply(text, "text/plain; version=0.0.4; charset=utf-8")

        def body(self) -> bytes:
            if "chunked" not in self.headers.get("Transfer-Encoding", ""):
                return self.rfile.read(int(self.headers.get("Content-Length", 0)))
            size = int(self.rfile.readline().split(b";")[0], 16)
            chunk = self.rfile.read(size + 2)[:size]
            return chunk + self.body() if size else b""

        def do_POST(self) -> None:
            request = json.loads(self.body())
            if "nonce" in args:
                served.append(request)
            choices = [{"index": 0, "message": {"role": "assistant", "content": "Hello."}, "finish_reason": "stop"}]
            completion = {"id": request["user"], "object": "chat.completion", "choices": choices}
            self.reply(json.dumps(completion | {"backend": args["name"], "run": args["run"]}))

    server = Server(("", args["port"]), Handler)
    if not args.keys() & {"nonce", "model"}:
        answer({})
        server.serve_forever()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for value in signals():
        answer({"signal": value})
