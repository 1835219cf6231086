"""A stand-in inference gateway. It sends a request to the pool for its model, and picks a server there.

It prefers the shortest queue, then the emptiest KV cache, and then the server that has seen the first message.
"""

import contextlib
import itertools
import json
import re
import threading
import urllib.request
from email.message import Message
from typing import NamedTuple

from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, label_selector, name_of
from aiconform.lab.layout import CONTROL_IP, INFERENCE_PORT, Lab
from aiconform.lab.serving import forever, serve

API = "/apis/gateway.networking.k8s.io/v1"
POOLS = "/apis/inference.networking.k8s.io/v1"
GATEWAY = f"{API}/namespaces/lab-system/gateways/inference"
GAUGES = (b"num_requests_waiting", b"kv_cache_usage_perc")


class Load(NamedTuple):
    """What a server reports. Loads compare by queue first."""

    queue: float
    cache: float


def _conditions(obj: Json, *kinds: str) -> list[Json]:
    return [{"type": kind, "status": "True", "observedGeneration": obj["metadata"]["generation"]} for kind in kinds]


class Gateway:
    """The controller and the proxy of the Gateway lab-system/inference."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.cluster = Cluster.connect(lab.inner_kubeconfig, retry_seconds=0)
        self.routes: dict[str, dict[str, dict[str, Load]]] = {}  # by host and model, each server's load
        self.first_loads: dict[str, Load] = {}
        self.prefixes: dict[int, str] = {}  # by the hash of a first message, the server that got it last
        self.turns = itertools.count()
        self._last_turns: dict[str, int] = {}  # by server
        self._lock = threading.Lock()
        self.is_announced = False

    def _scrape(self, pod: Json, server: str) -> Load:
        with urllib.request.urlopen(f"{server}/metrics", timeout=2) as reply:
            page = reply.read()
        queue, cache = (float(re.findall(rb"(?m)^vllm:%s\S* (\S+)" % name, page)[0]) for name in GAUGES)
        first = self.first_loads.setdefault(pod["metadata"]["uid"], Load(queue, cache))
        faults = self.lab.active_faults()
        if "inference-load-stale" in faults:
            return first
        return Load(
            0 if "inference-queue-ignored" in faults else queue, 0 if "inference-cache-ignored" in faults else cache
        )

    def _loads(self, namespace: str, name: str) -> dict[str, Load]:
        """Scrape the servers of an InferencePool, and return each one's load by URL."""
        pool = self.cluster.get(f"{POOLS}/namespaces/{namespace}/inferencepools/{name}")["spec"]
        loads = {}
        selector = label_selector(pool["selector"]["matchLabels"])
        for pod in self.cluster.list(f"/api/v1/namespaces/{namespace}/pods", labelSelector=selector):
            server = f"http://{pod['status'].get('podIP')}:{pool['targetPorts'][0]['number']}"
            if pod["status"].get("podIP"):
                with contextlib.suppress(OSError):
                    loads[server] = self._scrape(pod, server)
        return loads

    def turn(self) -> None:
        """Reconcile once: accept the Gateway's routes, and refresh each server's load."""
        if not self.is_announced:
            status = {"conditions": _conditions(self.cluster.get(GATEWAY), "Accepted")}
            self.cluster.patch(f"{GATEWAY}/status", {"status": status | {"addresses": [{"value": CONTROL_IP}]}})
            self.is_announced = True
        routes = {}
        for route in self.cluster.list(f"{API}/httproutes"):
            namespace = route["metadata"]["namespace"]
            parent = route["spec"]["parentRefs"][0]
            if (parent.get("namespace"), parent["name"]) != ("lab-system", "inference"):
                continue
            routes[route["spec"]["hostnames"][0]] = {
                rule["matches"][0]["headers"][0]["value"]: self._loads(namespace, rule["backendRefs"][0]["name"])
                for rule in route["spec"]["rules"]
                if rule["backendRefs"][0].get("kind") == "InferencePool"
            }
            parents = [{"parentRef": parent, "conditions": _conditions(route, "Accepted", "ResolvedRefs")}]
            if route.get("status") != {"parents": parents}:
                path = f"{API}/namespaces/{namespace}/httproutes/{name_of(route)}/status"
                self.cluster.patch(path, {"status": {"parents": parents}})
        self.routes = routes

    def _least_recently_used(self, servers: list[str]) -> str:
        """Pick a server. They take turns evenly, however many requests go to other pools in between."""
        with self._lock:
            server = min(servers, key=lambda each: self._last_turns.get(each, -1))
            self._last_turns[server] = next(self.turns)
        return server

    def answer(self, request: Json, headers: Message) -> Json | None:
        """Forward a request to a server of its model, or return None if there is none."""
        faults = self.lab.active_faults()
        models = self.routes.get(headers["Host"], {})
        model = next(iter(models), "") if "inference-model-ignored" in faults else request["model"]
        if not (loads := models.get(model)):
            return None
        least = min(loads.values())
        servers = [server for server, load in loads.items() if load == least or "inference-round-robin" in faults]
        prefix = hash(json.dumps(request["messages"][0]))
        if self.prefixes.get(prefix) in servers and "inference-prefix-ignored" not in faults:
            servers = [self.prefixes[prefix]]
        server = self.prefixes[prefix] = self._least_recently_used(servers)
        url = f"{server}/v1/chat/completions"
        with urllib.request.urlopen(url, json.dumps(request).encode(), 5) as reply:
            return dict(json.load(reply))


if __name__ == "__main__":
    gateway = Gateway(Lab.from_env())
    serve(INFERENCE_PORT, gateway.answer)
    forever(gateway.turn, 1)
