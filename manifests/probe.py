"""The probe: `probe.py VERB ORDERS`, run in a stock Python image. It prints one answer, as JSON on a marked line.

It uses the standard library alone, and each verb imports its own part, because a run starts it dozens of times.
"""

from __future__ import annotations

import errno
import json
import os
import signal
import stat
import sys
import time
from pathlib import Path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Json = dict[str, Any]

MEMORY_DEVICES = 1  # the major number of /dev/null and /dev/zero
STATES = {errno.EPERM: "denied", errno.EBUSY: "busy", errno.ENXIO: "dead", errno.ENODEV: "dead", errno.ENOENT: "dead"}
STREAK = 50
NO_CONNECTION = "no connection"


def answer(orders: Json, result: Json) -> None:
    print("aiconform", orders["run"], json.dumps(result), flush=True)


# Inspecting devices


def try_open(path: Path, identity: str) -> Json:
    failure = OSError()
    for access in (os.O_RDONLY, os.O_WRONLY):  # the device cgroup grants each on its own
        try:
            descriptor = os.open(path, access | os.O_NONBLOCK)
        except OSError as error:
            failure = error if failure.errno in (None, errno.EPERM) else failure
            continue
        try:
            return describe(descriptor, identity)
        finally:
            os.close(descriptor)
    return {"state": STATES.get(failure.errno or 0, "unknown"), "error": failure.strerror}


def describe(descriptor: int, identity: str) -> Json:
    info = os.fstat(descriptor)
    is_character, major, minor = stat.S_ISCHR(info.st_mode), os.major(info.st_rdev), os.minor(info.st_rdev)
    if not (is_character or stat.S_ISBLK(info.st_mode)) or (is_character and major == MEMORY_DEVICES):
        return {"state": "dummy"}
    found: Json = {"state": "open", "minor": minor, "identities": []}
    try:
        if identity == "read":
            found["identities"] = os.read(descriptor, 128).split(b"\0")[0].decode(errors="replace").split()[:1]
        elif identity == "pci":
            hardware = Path(f"/sys/dev/{'char' if is_character else 'block'}/{major}:{minor}/device")
            found["identities"] = [hardware.resolve().name if hardware.exists() else f"{major}:{minor}"]
    except OSError as error:
        found["error"] = error.strerror
    return found


def load_nvml(folders: list[str]) -> Any:
    import ctypes

    for folder in ["", *folders]:
        try:
            return ctypes.CDLL(str(Path(folder, "libnvidia-ml.so.1")))
        except OSError:
            continue
    raise OSError("libnvidia-ml.so.1 is not in the container; give its folder in libraryPaths")


def nvml_identities(nvml: Any) -> dict[int, list[str]]:
    """By device minor number: the GPU's UUID, or those of the MIG devices on it that this container has."""
    from ctypes import byref, c_uint, c_void_p, create_string_buffer

    def call(name: str, *arguments: object) -> None:
        if code := getattr(nvml, name)(*arguments):
            raise OSError(f"{name} failed with NVML error {code}")

    def uuid(handle: c_void_p) -> str:
        text = create_string_buffer(96)
        call("nvmlDeviceGetUUID", handle, text, c_uint(len(text)))
        return text.value.decode()

    found, count = {}, c_uint()
    call("nvmlInit_v2")
    call("nvmlDeviceGetCount_v2", byref(count))
    for index in range(count.value):
        gpu, minor, slots = c_void_p(), c_uint(), c_uint()
        if nvml.nvmlDeviceGetHandleByIndex_v2(c_uint(index), byref(gpu)):
            continue  # counted, but not this container's
        call("nvmlDeviceGetMinorNumber", gpu, byref(minor))
        nvml.nvmlDeviceGetMaxMigDeviceCount(gpu, byref(slots))  # stays 0 without MIG
        parts = []
        for slot in range(slots.value):
            part = c_void_p()
            if not nvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu, c_uint(slot), byref(part)):
                parts.append(uuid(part))
        found[minor.value] = parts or [uuid(gpu)]
    return found


def look(orders: Json) -> Json:
    paths = {path for pattern in orders["device_paths"] for path in Path("/").glob(pattern.lstrip("/"))}
    wanted = sorted(p for p in paths if not p.is_dir() and not any(map(p.match, orders["control_devices"])))
    nodes = [{"path": str(path), **try_open(path, orders["identity"])} for path in wanted]
    opened = [node for node in nodes if node["state"] == "open"]
    if orders["identity"] == "nvml" and opened:
        try:
            by_minor = nvml_identities(load_nvml(orders["library_paths"]))
        except (OSError, AttributeError) as error:
            return {"nodes": nodes, "identity_error": str(error)}
        for node in opened:
            node["identities"] = by_minor.get(node["minor"], [])
    return {"nodes": nodes}


def inspect(orders: Json) -> None:
    answer(orders, look(orders))
    signal.pause()  # a holder keeps its devices until it is deleted


# A model server


def serve(orders: Json) -> None:
    import socket
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        wbufsize = -1  # one packet per reply

        def reply(self, document: Json) -> None:
            body = json.dumps(document).encode()
            self.send_response_only(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self) -> None:  # a load balancer's health check
            self.reply({})

        def body(self) -> bytes:
            if "chunked" not in self.headers.get("Transfer-Encoding", ""):
                return self.rfile.read(int(self.headers.get("Content-Length", 0)))
            size = int(self.rfile.readline().split(b";")[0], 16)
            chunk = self.rfile.read(size + 2)[:size]
            return chunk + self.body() if size else b""

        def do_POST(self) -> None:
            nonce = json.loads(self.body())["user"]
            choices = [{"index": 0, "message": {"role": "assistant", "content": "Hello."}, "finish_reason": "stop"}]
            completion = {"id": nonce, "object": "chat.completion", "choices": choices}
            self.reply(completion | {"backend": orders["name"], "run": orders["run"]})

    class Server(ThreadingHTTPServer):
        request_queue_size = 128
        address_family = socket.AF_INET6 if socket.has_dualstack_ipv6() else socket.AF_INET

        def server_bind(self) -> None:  # the inherited one looks its own name up, which can hang
            if self.address_family == socket.AF_INET6:
                self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
            self.socket.bind(self.server_address)

    server = Server(("", orders["port"]), Handler)
    answer(orders, {"listening": orders["port"]})
    server.serve_forever()


# Sending traffic


def ask(orders: Json, address: str, path: str, headers: dict[str, str] | None = None) -> str:
    """One request, on a connection of its own. Returns the name of the server that answered, or what went wrong."""
    from http.client import HTTPConnection, HTTPException

    nonce = os.urandom(8).hex()
    body = json.dumps({"model": "probe", "messages": [{"role": "user", "content": "Hello?"}], "user": nonce})
    connection = HTTPConnection(address, timeout=5)
    try:
        sent = {"Host": orders["host"], "Content-Type": "application/json", **(headers or {})}
        connection.request("POST", path, body.encode(), sent)
        response = connection.getresponse()
        if response.status != 200:
            return f"HTTP {response.status}"
        reply = json.loads(response.read(65536))
        if (reply["id"], reply["run"]) == (nonce, orders["run"]):
            return str(reply["backend"])
    except (OSError, HTTPException) as error:
        return f"{NO_CONNECTION} ({getattr(error, 'strerror', None) or type(error).__name__})"
    except (ValueError, KeyError, TypeError):
        pass
    finally:
        connection.close()
    return "a server that is not this run's"


def until(deadline: float, problem: Callable[[], str]) -> str:
    """Repeats until there is no problem or no time. Returns the last problem."""
    while (last := problem()) and time.monotonic() < deadline:
        time.sleep(0.2)
    return last


def measure(orders: Json) -> Json:
    from collections import Counter
    from concurrent.futures import ThreadPoolExecutor

    def first_miss(targets: dict[str, tuple[str, str]]) -> str:
        replies = ((server, target, ask(orders, *target)) for server, target in targets.items())
        return next(
            (f"{target[0]} gave {reply} for {server}" for server, target, reply in replies if reply != server), ""
        )

    direct = {server: (address, orders["path"]) for server, address in orders["direct"].items()}
    if problem := until(time.monotonic() + orders["settle_seconds"], lambda: first_miss(direct)):
        return {"direct": problem}

    misses: dict[str, str] = {}

    def no_way_in() -> str:
        for address in orders["addresses"]:
            misses[address] = first_miss({server: (address, path) for server, path in orders["controls"].items()})
            if not misses[address]:
                return ""
        return "; ".join(misses.values())

    if problem := until(time.monotonic() + orders["settle_seconds"], no_way_in):
        return {"unreachable" if all(NO_CONNECTION in miss for miss in misses.values()) else "unrouted": problem}
    address = next(address for address, miss in misses.items() if not miss)

    def unsettled() -> str:
        # Asks only who answers, never how often, so that this cannot pick a lucky sample.
        for batch in orders["batches"]:
            for _ in range(STREAK):
                if (reply := ask(orders, address, orders["path"], batch["headers"])) not in batch["servers"]:
                    return reply
        return ""

    def sample(batch: Json) -> Counter[str]:
        end = time.monotonic() + orders["sample_seconds"]

        def one(_: int) -> str | None:
            return ask(orders, address, orders["path"], batch["headers"]) if time.monotonic() < end else None

        with ThreadPoolExecutor(8) as pool:
            return Counter(filter(None, pool.map(one, range(batch["count"]))))

    def still_rolling_out(batch: Json, counts: Counter[str]) -> bool:
        # A proxy that lags gives errors for a new route, and the old servers for a changed one.
        errors = sum(count for reply, count in counts.items() if reply not in direct)
        stale = orders["changed"] and any(counts[server] for server in direct if server not in batch["servers"])
        return bool(stale or errors > orders["tolerated_errors"] * batch["count"])

    deadline = time.monotonic() + orders["settle_seconds"]
    while True:
        until(deadline, unsettled)  # if it never settles, the sample shows how
        counts = [sample(batch) for batch in orders["batches"]]
        if time.monotonic() > deadline or not any(map(still_rolling_out, orders["batches"], counts)):
            return {"address": address, "counts": counts}


def traffic(orders: Json) -> None:
    answer(orders, measure(orders))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # process 1 ignores it otherwise
    {"inspect": inspect, "serve": serve, "traffic": traffic}[sys.argv[1]](json.loads(sys.argv[2]))
