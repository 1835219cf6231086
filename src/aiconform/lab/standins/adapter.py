"""A stand-in metrics adapter: serves Prometheus' series through the custom and the external metrics API."""

import json
import re
import signal
import urllib.parse
import urllib.request
from datetime import UTC, datetime

from . import kit
from .kit import Json

PROMETHEUS = "http://prometheus.lab-system.svc:9090"
PATH = re.compile(r"/apis/((custom|external)\.metrics\.k8s\.io/\w+)(?:/namespaces/([\w-]+)/(?:pods/\*/)?(\w+))?")
first: dict[str, float] = {}
highest: dict[str, float] = {}


def _values(metric: str, labels: list[str]) -> dict[str, float]:
    """Query Prometheus, and return the metric's value for each pod, as the active faults distort it."""
    matchers = ",".join(f"{key}={json.dumps(value)}" for key, value in (label.split("=") for label in labels))
    query = urllib.parse.urlencode({"query": f"{metric}{{{matchers}}}"})
    with urllib.request.urlopen(f"{PROMETHEUS}/api/v1/query?{query}", timeout=5) as reply:
        values = {r["metric"].get("pod", ""): float(r["value"][1]) for r in json.load(reply)["data"]["result"]}
    faults = kit.faults()
    for pod, value in values.items():
        highest[pod] = max(highest.get(pod, 0), value)
        distorted = {
            "adapter-frozen": first.setdefault(pod, value),
            "adapter-never-falls": highest[pod],
            "adapter-inflates": value * 30,
            "adapter-adds-half": value * 1.5,
        }
        values[pod] = next((distorted[fault] for fault in faults if fault in distorted), value)
    return values


def answer(url: str, _: Json) -> Json | None:
    """Answer a request to the custom or the external metrics API, or return None for an unknown path."""
    path, _mark, query = url.partition("?")
    if not (found := PATH.fullmatch(urllib.parse.unquote(path))):
        return None
    version, kind, namespace, metric = found.groups()
    if not metric:
        resource = {"name": "pods/any" if kind == "custom" else "any", "kind": "MetricValueList", "namespaced": True}
        return {
            "kind": "APIResourceList",
            "apiVersion": "v1",
            "groupVersion": version,
            "resources": [resource | {"verbs": ["get"]}],
        }
    selector = dict(urllib.parse.parse_qsl(query)).get("labelSelector", "")
    values = _values(
        metric, [f"namespace={namespace}", *(filter(None, selector.split(",")) if kind == "external" else [])]
    )
    stamp = {"timestamp": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}
    entries: list[Json] = [stamp | {"metricName": metric, "value": f"{value:g}"} for value in values.values()]
    if kind == "custom":
        pods = [pod["metadata"]["name"] for pod in kit.items(f"/api/v1/namespaces/{namespace}/pods", selector)]
        entries = [
            stamp
            | {"describedObject": {"kind": "Pod", "apiVersion": "/v1", "namespace": namespace, "name": pod}}
            | {"metric": {"name": metric}, "value": f"{values[pod]:g}"}
            for pod in pods
            if pod in values
        ]
    list_kind = "ExternalMetricValueList" if kind == "external" else "MetricValueList"
    return {"kind": list_kind, "apiVersion": version, "items": entries}


if __name__ == "__main__":
    kit.serve(8443, answer, tls=True)
    signal.pause()
