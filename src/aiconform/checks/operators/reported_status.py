"""Reads whether a custom resource's status says that it is ready, and whether its controller wrote that."""

import copy

from aiconform.config.operator import Ready
from aiconform.errors import Inconclusive
from aiconform.framework.workspace import Workspace
from aiconform.kube.client import ApiError
from aiconform.kube.objects import Json, flow_yaml
from aiconform.kube.permissions import Permission, cluster_wide

CRD_GROUP = "apiextensions.k8s.io"
BETTER_STATUS = "Set operator.ready in the config to a status that the operator writes only when the resource is ready"


def crd_permissions(group: str, plural: str) -> list[Permission]:
    """Return the permission to read the schema of a kind."""
    return cluster_wide(CRD_GROUP, "customresourcedefinitions", ["get"], name=f"{plural}.{group}", optional=True)


def as_text(resource: Json) -> str:
    """Return a resource's status as YAML, for a message."""
    return flow_yaml(resource.get("status") or "empty")


def _value_at(node: object, path: list[str]) -> object:
    for key in path:
        node = node.get(key) if isinstance(node, dict) else None
    return node


def _true_condition(resource: Json, ready: Ready) -> Json | None:
    conditions = _value_at(resource, ["status", "conditions"])
    for entry in conditions if isinstance(conditions, list) else []:
        if isinstance(entry, dict) and entry.get("type") == ready.condition and entry.get("status") in ("True", True):
            return entry
    return None


def says_ready(resource: Json, ready: Ready) -> bool:
    """Return whether the status has the condition or the value, whoever wrote it."""
    if not ready.field:
        return bool(_true_condition(resource, ready))
    value = _value_at(resource, ready.field.split("."))
    return any(type(value) is type(wanted) and value == wanted for wanted in ready.values)


def why_not_ready(resource: Json, created: Json, ready: Ready) -> str | None:
    """Return why a resource's status does not show that it is ready now, or None if it does."""
    if not says_ready(resource, ready):
        return f"it does not have {ready}; its status is {as_text(resource)}"

    def content(obj: Json) -> Json:
        return {key: value for key, value in obj.items() if key not in ("metadata", "status")}

    # Without a status subresource, writing the status raises the generation too.
    generation = (created if content(resource) == content(created) else resource)["metadata"].get("generation", 0)
    for part in (resource["status"], _true_condition(resource, ready)):
        observed = str(_value_at(part, ["observedGeneration"]))
        if observed.isdecimal() and int(observed) < generation:
            return f"its status is for generation {observed}, and the resource is at generation {generation}"
    return None


def _defaults_along(schema: Json, path: list[str]) -> list[object]:
    """Return an object for each default that a schema has for the field at `path`, or for one of its parents."""
    found: list[object] = [copy.deepcopy(schema["default"])] if "default" in schema else []
    if path and (child := schema.get("properties", {}).get(path[0])):
        found += [{path[0]: value} for value in _defaults_along(child, path[1:])]
    return found


def require_no_default(workspace: Workspace, kind: Json, ready: Ready) -> bool:
    """Raise Inconclusive if the CRD makes a resource ready by default. Return whether the CRD could be read.

    A default under `status` appears only once something has written a status, so a new resource does not show it.
    """
    group, _, version = kind["apiVersion"].rpartition("/")
    try:
        crd = workspace.cluster.find(f"/apis/{CRD_GROUP}/v1/customresourcedefinitions/{workspace.plural(kind)}.{group}")
    except ApiError as error:
        if error.status != 403:
            raise
        return False
    for served in (crd or {}).get("spec", {}).get("versions", []):  # a snapshot may lack the schema
        schema = served.get("schema", {}).get("openAPIV3Schema", {}) if served["name"] == version else {}
        defaults = _defaults_along(schema, (ready.field or "status.conditions").split("."))
        if any(isinstance(default, dict) and says_ready(default, ready) for default in defaults):
            raise Inconclusive(
                f"the schema of {kind['kind']} has {ready} as a default, so that proves nothing. {BETTER_STATUS}"
            )
    return True
