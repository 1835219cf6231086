"""Reads the parts that all Kubernetes objects have in common."""

import functools
import json
from decimal import Decimal
from typing import Any

from kubernetes.utils.quantity import parse_quantity

from aiconform import yaml_output
from aiconform.kube.resource import Resource

Json = dict[str, Any]


def name_of(obj: Json) -> str:
    return str(obj["metadata"]["name"])


def plural_of(kind: str) -> str:
    """Return a kind's plural without using discovery. It is right for every kind that is built into Kubernetes."""
    name = kind.lower()
    if name == "endpoints":
        return name
    if name.endswith("y") and not name.endswith(("ay", "ey", "oy")):
        return f"{name[:-1]}ies"
    return f"{name}es" if name.endswith("s") else f"{name}s"


def core_resource(kind: str) -> Json:
    """Return what discovery says of a kind in the core group: its plural, and whether it is namespaced."""
    is_cluster_scoped = kind in ("Namespace", "Node", "PersistentVolume", "ComponentStatus")
    return {"name": plural_of(kind), "namespaced": not is_cluster_scoped}


def path_of(obj: Json) -> str:
    """Return an object's API path without using discovery. A custom resource's plural must be regular."""
    resource = Resource.of(obj["apiVersion"], plural_of(obj["kind"]))
    return resource.path(name_of(obj), obj["metadata"].get("namespace"))


def condition(status: Json, kind: str, generation: int | None = None) -> Json | None:
    """Return the condition of type `kind`, or None. Given a generation, ignore one observed for an earlier one."""
    for entry in status.get("conditions") or []:
        if entry["type"] == kind and (generation is None or entry.get("observedGeneration", generation) >= generation):
            return dict(entry)
    return None


def is_true(status: Json, kind: str, generation: int | None = None) -> bool:
    """Return whether the condition of type `kind` is True."""
    return (condition(status, kind, generation) or {}).get("status") == "True"


def describe_condition(entry: Json) -> str:
    return f"{entry['type']}={entry['status']} ({entry.get('reason')}: {entry.get('message') or 'no message'})"


def container_statuses(status: Json) -> list[Json]:
    """Return the entries of a pod's status for its init containers, and then for its other containers."""
    return [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]


def container_status(pod: Json, container: str) -> Json:
    """Return the status of one of a pod's containers. It is empty before the pod has a node."""
    return next((each for each in container_statuses(pod.get("status", {})) if each["name"] == container), {})


def lingering_sidecars(pod: Json, container: str) -> list[str]:
    """Return the containers that keep a pod running after `container` has terminated."""
    states = {status["name"]: status["state"] for status in pod["status"].get("containerStatuses", [])}
    if "terminated" not in states.get(container, {}):
        return []
    return [name for name, state in states.items() if "terminated" not in state]


def requests_accelerator(pod: Json) -> bool:
    """Return whether a pod has a ResourceClaim or requests an extended resource."""
    containers = [*pod["spec"]["containers"], *pod["spec"].get("initContainers", [])]
    limits = [name for container in containers for name in container.get("resources", {}).get("limits", {})]
    return bool(pod["spec"].get("resourceClaims")) or any("/" in name for name in limits)


def amount(text: str) -> Decimal:
    """Parse a Kubernetes quantity, such as "500m" or "2Gi"."""
    return Decimal(parse_quantity(text))


@functools.lru_cache(maxsize=1000)  # the same few are on every node and pod
def quantity(text: str) -> int:
    """Parse a quantity that is a count. The API server writes 1000 as "1k", so `int` is not enough."""
    return int(amount(text))


def host_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def label_selector(labels: dict[str, str]) -> str:
    return ",".join(map("=".join, labels.items()))


def flow_yaml(value: object) -> str:
    """Return a state as YAML on one line, such as {phase: Pending}, for a message."""
    plain = json.loads(json.dumps(value, default=str))  # the YAML dumper refuses a Counter or a defaultdict
    listed = yaml_output.dump([plain], default_flow_style=True, sort_keys=False, allow_unicode=True, width=10**9)
    text = listed.strip()[1:-1]  # alone, a scalar would be followed by the marker of a document's end
    # JSON is YAML too, and escapes the line breaks in a string.
    return json.dumps(plain, ensure_ascii=False) if "\n" in text else text
