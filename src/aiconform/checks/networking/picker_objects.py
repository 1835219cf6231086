"""Names the objects of one endpoint picker, and makes their references to each other follow."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from aiconform.documents import fill, overlay
from aiconform.framework.workspace import Workspace
from aiconform.kube.objects import Json

# The kind that a name refers to, by its field, or by the field above it. A reference may also have a `kind`.
NAME_FIELDS = {"serviceAccountName": "ServiceAccount", "secretName": "Secret"}
REFERENCE_FIELDS = {
    "configMap": "ConfigMap",
    "configMapRef": "ConfigMap",
    "configMapKeyRef": "ConfigMap",
    "secretRef": "Secret",
    "secretKeyRef": "Secret",
}


def _with_references(node: Any, names: Mapping[tuple[str, str], str], field: str = "") -> Any:
    """Return `node` with each reference to a kind and name in `names` changed to the new name."""
    if isinstance(node, list):
        return [_with_references(item, names, field) for item in node]
    if not isinstance(node, dict):
        return node
    kinds = NAME_FIELDS | {"name": str(node.get("kind") or REFERENCE_FIELDS.get(field))}
    return {
        key: names.get((kinds.get(key, ""), value), value)
        if isinstance(value, str)
        else _with_references(value, names, key)
        for key, value in node.items()
    }


def build(workspace: Workspace, templates: Sequence[Json], name: str, values: Json) -> list[Json]:
    """Return the objects to create. The first of each kind is called `name`, and later ones are numbered."""
    counts: Counter[tuple[str, str]] = Counter()
    names: dict[tuple[str, str], str] = {}
    objects = []
    for template in fill(list(templates), values):
        kind = (template["apiVersion"].rpartition("/")[0], template["kind"])
        counts[kind] += 1
        own_name = name if counts[kind] == 1 else f"{name}-{counts[kind]}"
        if given := template.get("metadata", {}).get("name"):
            names.setdefault((template["kind"], str(given)), workspace.name_for(template, own_name))
        objects.append(overlay(template, {"metadata": {"name": own_name}}))
    return [_with_references(obj, names) for obj in objects]
