"""Reads the parts that all Kubernetes objects have in common."""

from decimal import Decimal
from typing import Any

from kubernetes.utils.quantity import parse_quantity

Json = dict[str, Any]


def name_of(obj: Json) -> str:
    return str(obj["metadata"]["name"])


def condition(status: Json, kind: str, generation: int | None = None) -> Json | None:
    """With a generation, a condition that was written for an earlier one does not count."""
    for entry in status.get("conditions") or []:
        if entry["type"] == kind and (generation is None or entry.get("observedGeneration", generation) >= generation):
            return dict(entry)
    return None


def is_true(status: Json, kind: str, generation: int | None = None) -> bool:
    return (condition(status, kind, generation) or {}).get("status") == "True"


def explain(entry: Json) -> str:
    return f"{entry['type']}={entry['status']} ({entry.get('reason')}: {entry.get('message') or 'no message'})"


def amount(text: str) -> Decimal:
    return Decimal(parse_quantity(text))


def quantity(text: str) -> int:
    """The API server writes 1000 as "1k"."""
    return int(amount(text))
