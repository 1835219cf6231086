"""Reads the parts that all Kubernetes objects have in common."""

from decimal import Decimal
from typing import Any

from kubernetes.utils.quantity import parse_quantity

Json = dict[str, Any]


def name_of(obj: Json) -> str:
    return str(obj["metadata"]["name"])


def path_of(obj: Json) -> str:
    """For a kind whose plural is regular, so that no discovery is needed."""
    api, kind = "api/v1" if obj["apiVersion"] == "v1" else f"apis/{obj['apiVersion']}", obj["kind"].lower()
    scope = f"/namespaces/{namespace}" if (namespace := obj["metadata"].get("namespace")) else ""
    return f"/{api}{scope}/{kind}{'es' if kind.endswith('s') else 's'}/{name_of(obj)}"


def condition(status: Json, kind: str, generation: int | None = None) -> Json | None:
    """With a generation, a condition that was written for an earlier one does not count."""
    for entry in status.get("conditions") or []:
        if entry["type"] == kind and (generation is None or entry.get("observedGeneration", generation) >= generation):
            return dict(entry)
    return None


def is_true(status: Json, kind: str, generation: int | None = None) -> bool:
    return (condition(status, kind, generation) or {}).get("status") == "True"


def describe_condition(entry: Json) -> str:
    return f"{entry['type']}={entry['status']} ({entry.get('reason')}: {entry.get('message') or 'no message'})"


def lingering_sidecars(pod: Json, container: str) -> list[str]:
    """The containers that keep a pod running after this one has ended."""
    states = {status["name"]: status["state"] for status in pod["status"].get("containerStatuses", [])}
    return [name for name in states if "terminated" in states.get(container, {}) and "terminated" not in states[name]]


def amount(text: str) -> Decimal:
    return Decimal(parse_quantity(text))


def quantity(text: str) -> int:
    """The API server writes 1000 as "1k"."""
    return int(amount(text))


def host_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def label_selector(labels: dict[str, str]) -> str:
    return ",".join(map("=".join, labels.items()))
