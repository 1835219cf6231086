"""Finds the gateway controllers that served a requirement's routes, for the report's `platform`."""

from collections.abc import Sequence

from aiconform.checks.networking.gateway_classes import API
from aiconform.kube import pod_lookup
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, name_of
from aiconform.providers import gateway_controllers


def behind(cluster: Cluster, applied: Sequence[Json]) -> dict[str, list[str]]:
    """Return the label selectors for each controller's own pods, by its name, given the objects that a run sent."""
    created = {name_of(obj): obj for obj in applied if obj.get("kind") == "Gateway" and "apiVersion" in obj}
    gateways = list(created.values())
    routes = (obj for obj in applied if obj.get("kind") == "HTTPRoute")
    parents = {(ref.get("namespace"), ref["name"]) for route in routes for ref in route["spec"].get("parentRefs", [])}
    for namespace, name in parents:
        if name not in created and (existing := cluster.find(f"{API}/namespaces/{namespace}/gateways/{name}")):
            gateways.append(existing)
    class_names = {gateway["spec"]["gatewayClassName"] for gateway in gateways}
    found = {}
    for entry in cluster.list(f"{API}/gatewayclasses") if class_names else []:
        if name_of(entry) in class_names:
            controller = entry["spec"]["controllerName"]
            selector = gateway_controllers.lookup(controller, name_of(entry)).pods
            found[controller] = [selector] if selector else pod_lookup.by_app_name(name_of(entry))
    return found
