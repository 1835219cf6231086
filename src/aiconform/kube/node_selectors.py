"""Decides whether a pod's nodeSelector and required node affinity select a node."""

from collections.abc import Mapping

from aiconform.kube.objects import Json

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def _terms(pod_spec: Json) -> list[Json]:
    affinity = (pod_spec.get("affinity") or {}).get("nodeAffinity") or {}
    return list((affinity.get(REQUIRED) or {}).get("nodeSelectorTerms") or [])


def holds(requirement: Json, values_by_key: Mapping[str, str]) -> bool:
    """Return whether these labels or fields meet one of a selector's matchExpressions or matchFields."""
    value = values_by_key.get(requirement["key"])
    listed = requirement.get("values") or []
    match requirement["operator"]:
        case "In":
            return value in listed
        case "NotIn":
            return value not in listed
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case operator:
            try:
                excess = int(value or "") - int(listed[0])
            except ValueError:
                return False
            return excess > 0 if operator == "Gt" else excess < 0


def _matches(term: Json, node: str, labels: Mapping[str, str]) -> bool:
    results = [holds(one, labels) for one in term.get("matchExpressions") or []]
    results += [holds(one, {"metadata.name": node}) for one in term.get("matchFields") or []]
    return bool(results) and all(results)  # an empty term matches no node


def selects(pod_spec: Json, node: str, labels: Mapping[str, str]) -> bool:
    """Return whether the pod may be scheduled to the node with this name and these labels."""
    if not (pod_spec.get("nodeSelector") or {}).items() <= labels.items():
        return False
    terms = _terms(pod_spec)
    return not terms or any(_matches(term, node, labels) for term in terms)


def pinned_nodes(pod_spec: Json) -> set[str]:
    """Return the nodes to which the pod's affinity limits it by name. It is empty for a pod that has no such limit."""
    nodes = set()
    for term in _terms(pod_spec):
        named = [one["values"][0] for one in term.get("matchFields") or [] if one["operator"] == "In"]
        if not named:
            return set()
        nodes.add(named[0])
    return nodes


def excluding(pod_spec: Json, nodes: set[str]) -> Json:
    """Return an affinity like the pod's, which also keeps it off these nodes."""
    others = [{"key": "metadata.name", "operator": "NotIn", "values": [node]} for node in sorted(nodes)]
    terms = [term | {"matchFields": [*term.get("matchFields", []), *others]} for term in _terms(pod_spec) or [{}]]
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}
