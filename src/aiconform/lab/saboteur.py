"""Makes the real scheduler, gateway and Prometheus misbehave, by altering the objects and metrics that they read.

Its admission webhook is registered only while a fault needs it.
"""

import base64
import copy
import json
import re
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from aiconform.kube.client import Cluster
from aiconform.lab.gateway_faults import LowerCaseProxy
from aiconform.lab.layout import LOWER_CASE_PROXY_PORT, SCRAPE_PROXY_PORT, STALE_BACKEND_PORT, WEBHOOK_PORT, Lab
from aiconform.lab.serving import Server, serve

Json = dict[str, Any]
CANARY = "the saboteur is listening"  # the denial by which the lab knows that the webhook is in effect


class Refuse(Exception):
    """Raised to make the webhook deny a request, with this message."""


def _sabotage_weights(backends: list[Json], faults: set[str]) -> None:
    weighted = [backend for backend in backends if backend["weight"]]
    if "gateway-weights-ignored" in faults:
        for backend in weighted:
            backend["weight"] = 1
    if "gateway-weights-skewed" in faults:
        shift = round(0.08 * sum(backend["weight"] for backend in weighted))
        weighted[0]["weight"] -= shift
        weighted[-1]["weight"] += shift
    if "gateway-zero-weight-served" in faults:
        for backend in backends:
            backend["weight"] = backend["weight"] or 1


def _sabotage_route(route: Json, old: Json | None, faults: set[str]) -> None:
    if old and "gateway-updates-ignored" in faults:
        route["spec"] = old["spec"]
        return
    for rule in route["spec"]["rules"]:
        if len(rule["backendRefs"]) > 1:
            _sabotage_weights(rule["backendRefs"], faults)
        for match in rule["matches"]:
            for header in match.get("headers", []):
                if "gateway-header-any-value" in faults:
                    header.update(type="RegularExpression", value=".+")
                if "gateway-header-suffix" in faults:
                    header.update(type="RegularExpression", value=f"^.*{header['value']}$")
                if "gateway-header-never-matches" in faults:
                    header["name"] = "X-Never-Sent"
            if "gateway-header-ignored" in faults:
                match.pop("headers", None)


def _reject_route(status: Json) -> None:
    for parent in status["parents"]:
        for condition in parent["conditions"]:
            if condition["type"] == "Accepted":
                condition.update(status="False", reason="NoMatchingParent")


def _sabotage_claim(claim: Json, faults: set[str]) -> None:
    for request in claim["spec"]["devices"]["requests"]:
        if "dra-selectors-ignored" in faults:
            request["exactly"].pop("selectors", None)
        if "dra-count-ignored" in faults:
            request["exactly"]["count"] = 1


def _is_awaited(cluster: Cluster, claim: Json) -> bool:
    """Return whether the claim selects a particular device, and an identical claim is waiting for it."""
    others = cluster.list(f"/apis/resource.k8s.io/v1/namespaces/{claim['metadata']['namespace']}/resourceclaims")
    picks_a_device = "selectors" in claim["spec"]["devices"]["requests"][0]["exactly"]
    return picks_a_device and any(o["spec"] == claim["spec"] and "allocation" not in o["status"] for o in others)


def _is_stuck(cluster: Cluster, old: Json | None, claim: Json) -> bool:
    """Return whether this update releases a partition while another claim of the same scenario is waiting."""
    if not old or "parts.aiconform.example" not in str(old["status"]) or "allocation" in claim["status"]:
        return False
    others = cluster.list(f"/apis/resource.k8s.io/v1/namespaces/{claim['metadata']['namespace']}/resourceclaims")
    scenario_prefix = claim["metadata"]["name"].partition("-")[0]
    pending_name = f"{scenario_prefix}-pending"  # the name that the steps give to the waiting claim
    return any(o["metadata"]["name"] == pending_name and "allocation" not in o["status"] for o in others)


def review(request: Json, faults: set[str], cluster: Cluster) -> Json:
    """Return the object as the active faults alter it, or raise Refuse to deny the request."""
    changed: Json = copy.deepcopy(request["object"])
    old = request.get("oldObject")
    match request["resource"]["resource"], request.get("subResource"):
        case "configmaps", _:
            raise Refuse(CANARY)
        case "trainings", _ if "operator-foreign-webhook" in faults and changed["spec"]["workers"] < 1:
            raise Refuse("denied by a lab fault: this webhook is not the operator's own")
        case "httproutes", None:
            _sabotage_route(changed, old, faults)
        case "httproutes", "status" if "gateway-stale-status" in faults and changed["metadata"]["generation"] > 1:
            raise Refuse("status is frozen")
        case "httproutes", "status" if "gateway-route-rejected" in faults:
            _reject_route(changed["status"])
        case "resourceclaims", None if not old:
            _sabotage_claim(changed, faults)
        case "resourceclaims", "status" if "partition-never-released" in faults and _is_stuck(cluster, old, changed):
            raise Refuse("the partition is stuck")
        case "resourceclaims", "status" if "dra-never-handed-on" in faults and old:
            released = "allocation" in old["status"] and "allocation" not in changed["status"]
            if released and _is_awaited(cluster, changed):
                raise Refuse("the device is stuck")
    return changed


class Miscounter(BaseHTTPRequestHandler):
    """A proxy for Prometheus' scrapes, which subtracts one from every counter that is above zero."""

    def do_GET(self) -> None:
        with urllib.request.urlopen(self.path, timeout=5) as reply:
            page = re.sub(rb"(?m)^(\w+_total.* )([1-9]\d*)$", lambda m: b"%s%d" % (m[1], int(m[2]) - 1), reply.read())
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(page)


def main() -> None:
    """Serve the admission webhook, the stale backend and the scrape proxy."""
    lab = Lab.from_env()
    cluster = Cluster.connect(lab.inner_kubeconfig, retry_seconds=5)

    def admit(envelope: Json, _: object) -> Json:
        request = envelope.pop("request")
        try:
            part = request.get("subResource", "spec")
            value = review(request, lab.active_faults(), cluster)[part]
            patch = base64.b64encode(json.dumps([{"op": "replace", "path": f"/{part}", "value": value}]).encode())
            response = {"allowed": True, "patchType": "JSONPatch", "patch": patch.decode()}
        except Refuse as refusal:
            response = {"allowed": False, "status": {"message": str(refusal)}}
        return envelope | {"response": response | {"uid": request["uid"]}}

    # Answers as a backend of an earlier run would: it echoes the request's nonce, under another run's id.
    serve(STALE_BACKEND_PORT, lambda asked, _: {"backend": "stable", "run": "earlier", "id": asked.get("user")})
    lower_case = Server(("127.0.0.1", LOWER_CASE_PROXY_PORT), LowerCaseProxy)
    threading.Thread(target=lower_case.serve_forever, daemon=True).start()
    serve(WEBHOOK_PORT, admit, tls_of=lab)
    ThreadingHTTPServer(("127.0.0.1", SCRAPE_PROXY_PORT), Miscounter).serve_forever()


if __name__ == "__main__":
    main()
