"""A fake model server, whose replies name the server and the run.

With `nonce`, it exposes metrics of the requests that it served, and a queue depth that aiconform sets.
With `gauges`, it exposes the queue depth under those names too, and with `metrics_port` it also listens there.
With `model`, it exposes its load as vLLM does.
A streamed reply has its next token only when the client asks for it, with a POST to /next.
"""

import hashlib
import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from . import Answer, Json, signal, signals

ABANDONED_SECONDS = 600  # a stream ends if its client asks for no token for this long
# A proxy written in Go, such as Traefik, cuts off a stream whose headers arrive before it has finished with the
# request's body. On a busy node, that happens to about 1 in 40 streams that are answered at once.
HEADER_DELAY_SECONDS = 0.2


class Stream:
    """A reply that is being streamed."""

    def __init__(self) -> None:
        self.made = 0  # how many tokens were written to the connection
        self.allowed = threading.Semaphore()


def token(nonce: str, number: int) -> str:
    """Return a token of a streamed reply. The client computes it too, to check what arrives."""
    return f" {nonce}-{number}-ü"


def digest(messages: object) -> str:
    """Return a hash of a prompt. It ignores how the JSON was formatted, which a gateway may change."""
    return hashlib.sha256(json.dumps(messages, sort_keys=True).encode()).hexdigest()


def metrics(args: Json, served: list[Json], depth: str | None) -> str:
    """Return the queue depth, request counter and token histogram in the Prometheus text format."""

    def series(name: str, value: object, **labels: str) -> str:
        labels |= {"nonce": args["nonce"], "server": socket.gethostname()}
        pairs = ",".join(f"{key}={json.dumps(text, ensure_ascii=False)}" for key, text in labels.items())
        return f"{name}{{{pairs}}} {value}"

    def requests_for(model: str) -> int:
        return sum(request["model"] == model for request in served)

    tokens = [request["max_tokens"] for request in served]
    lines = []
    for gauge in dict.fromkeys(["aiconform_queue_depth", *args.get("gauges", [])]):
        lines += [f"# TYPE {gauge} gauge", series(gauge, depth or 0)]
    lines.append("# TYPE aiconform_requests_total counter")
    for model in args["models"]:
        lines.append(series("aiconform_requests_total", requests_for(model), model=model))
    lines.append("# TYPE aiconform_tokens histogram")
    for le in args["buckets"]:
        lines.append(series("aiconform_tokens_bucket", sum(count <= float(le) for count in tokens), le=le))
    lines += [series("aiconform_tokens_sum", sum(tokens)), series("aiconform_tokens_count", len(tokens))]
    return "\n".join(lines) + "\n"


def load(model: str) -> str:
    """Return the load metrics that an endpoint picker reads, under vLLM's names.

    The signal sets them, as in `queue=40,cache=0.75`.
    """
    wanted = dict(pair.split("=") for pair in (signal() or "queue=0,cache=0").split(","))
    gauges = dict.fromkeys(("num_requests_waiting", "num_requests_running"), wanted["queue"])
    # Pickers up to 1.2 read the second name by default.
    gauges |= dict.fromkeys(("kv_cache_usage_perc", "gpu_cache_usage_perc"), wanted["cache"])
    series = {name: (f'model_name="{model}"', value) for name, value in gauges.items()}
    # A picker logs an error at every scrape that lacks these two.
    series["lora_requests_info"] = ('max_lora="0",running_lora_adapters="",waiting_lora_adapters=""', "1")
    # A picker remembers only as many blocks of prompts for a server as its cache has.
    series["cache_config_info"] = ('block_size="16",num_gpu_blocks="32768"', "1")
    return "".join(
        f"# TYPE vllm:{name} gauge\nvllm:{name}{{{labels}}} {value}\n" for name, (labels, value) in series.items()
    )


class Server(ThreadingHTTPServer):
    """An HTTP server that listens on IPv4, and on IPv6 too where that is available."""

    request_queue_size = 128
    address_family = socket.AF_INET6 if socket.has_dualstack_ipv6() else socket.AF_INET

    def server_bind(self) -> None:  # the inherited method does a DNS lookup, which can hang
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        self.socket.bind(self.server_address)


def run(args: Json, answer: Answer) -> None:
    served: list[Json] = []
    streams: dict[str, Stream] = {}  # by the request's nonce

    class Handler(BaseHTTPRequestHandler):
        """Answers a GET with metrics, and a POST with a chat completion."""

        protocol_version = "HTTP/1.1"
        wbufsize = -1  # one packet per reply
        disable_nagle_algorithm = True

        def handle_expect_100(self) -> bool:  # the inherited method leaves its reply in the buffer
            super().handle_expect_100()
            self.wfile.flush()
            return True

        def reply(self, text: str, content_type: str = "application/json", status: int = 200) -> None:
            self.send_response_only(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

        def do_GET(self) -> None:  # a scrape, or a load balancer's health check
            if self.path == "/queue":
                return self.reply(json.dumps({"depth": int(signal() or 0)}))
            text = metrics(args, list(served), signal()) if "nonce" in args else ""
            text += load(args["model"]) if "model" in args else ""
            self.reply(text, "text/plain; version=0.0.4; charset=utf-8")

        def body(self) -> bytes:
            """Read the request's body, which a gateway may send in chunks."""
            if "chunked" not in self.headers.get("Transfer-Encoding", ""):
                return self.rfile.read(int(self.headers.get("Content-Length", 0)))
            chunks = []
            while size := int(self.rfile.readline().split(b";")[0], 16):
                chunks.append(self.rfile.read(size + 2)[:size])
            while self.rfile.readline().strip():  # trailers
                pass
            return b"".join(chunks)

        def stream(self, request: Json, origin: Json) -> None:
            """Send server-sent events. Like vLLM, set no header that asks a proxy not to buffer them."""
            time.sleep(HEADER_DELAY_SECONDS)
            is_chunked = self.request_version != "HTTP/1.0"
            self.send_response_only(200)
            self.send_header("Content-Type", "text/event-stream; charset=utf-8")
            self.send_header(*(("Transfer-Encoding", "chunked") if is_chunked else ("Connection", "close")))
            self.end_headers()

            def write(text: str) -> None:
                data = text.encode()
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data) if is_chunked else data)
                self.wfile.flush()

            stream = streams[request["user"]] = Stream()
            for number in range(request["max_tokens"]):
                stream.allowed.acquire(timeout=ABANDONED_SECONDS)
                choices = [{"index": 0, "delta": {"content": token(request["user"], number)}}]
                event = origin | {"object": "chat.completion.chunk", "choices": choices}
                write(f"data: {json.dumps(event, ensure_ascii=False)}\n\n")
                stream.made += 1
            write("data: [DONE]\n\n")
            write("")

        def do_POST(self) -> None:
            try:
                request = json.loads(self.body())
                origin = {"id": request["user"], "backend": args["name"], "run": args["run"]}
            except (ValueError, KeyError, TypeError):
                self.close_connection = True
                return self.reply(json.dumps({"error": "the request was cut short or damaged"}), status=400)
            if self.path == "/next":
                stream = streams.get(request["user"], Stream())
                made = stream.made
                stream.allowed.release(request["count"])
                return self.reply(json.dumps(origin | {"made": made}))
            if request.get("stream"):
                return self.stream(request, origin)
            if "nonce" in args:
                served.append(request)
            choices = [{"index": 0, "message": {"role": "assistant", "content": "Hello."}, "finish_reason": "stop"}]
            completion = {"object": "chat.completion", "choices": choices, "prompt": digest(request.get("messages"))}
            self.reply(json.dumps(origin | completion))

    server = Server(("", args["port"]), Handler)
    if "metrics_port" in args:
        threading.Thread(target=Server(("", args["metrics_port"]), Handler).serve_forever, daemon=True).start()
    if not args.keys() & {"nonce", "model"}:
        answer({})
        server.serve_forever()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for value in signals():
        answer({"signal": value})
