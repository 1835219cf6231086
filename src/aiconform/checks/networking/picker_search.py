"""Finds the endpoint pickers of the platform's own InferencePools. It only reads."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from aiconform.checks.networking.gateway_classes import API
from aiconform.errors import Inconclusive
from aiconform.framework.labels import RUN_LABEL
from aiconform.kube import discovery
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json, is_true, name_of

GROUP = "inference.networking.k8s.io"
KIND = "InferencePool"
MOST_POOLS = 10  # a platform may have one for each of its tenants' models


def reference_of(obj: Json) -> str:
    """Return an object's `namespace/name`."""
    return f"{obj['metadata']['namespace']}/{name_of(obj)}"


@dataclass(frozen=True)
class FoundPicker:
    """One of the platform's InferencePools, the picker that it names, and the Gateways that route to it."""

    pool: Json
    service: Json
    port: Json  # the entry of the Service that the pool names
    deployment: Json
    gateways: list[Json]  # those that are Accepted, the Programmed ones first

    @property
    def namespace(self) -> str:
        return str(self.pool["metadata"]["namespace"])

    @property
    def pod_spec(self) -> Json:
        return dict(self.deployment["spec"]["template"]["spec"])

    @property
    def config_maps(self) -> list[str]:
        """The names of the ConfigMaps that the picker mounts."""
        return [each["configMap"]["name"] for each in self.pod_spec.get("volumes", []) if "configMap" in each]

    def __str__(self) -> str:
        return f"the endpoint picker of {KIND} {reference_of(self.pool)} (Deployment {name_of(self.deployment)})"


@dataclass
class Search:
    """What a search for pickers has found."""

    pickers: list[FoundPicker] = field(default_factory=list)
    dead_ends: list[str] = field(default_factory=list)  # why a pool led to no picker
    namespaces: list[str] = field(default_factory=list)  # those in which it looked for a Deployment


def _pools_and_gateways(route: Json) -> Iterator[tuple[str, str]]:
    """Yield the `namespace/name` of each InferencePool of an HTTPRoute, with that of each Gateway that takes it."""
    home = route["metadata"]["namespace"]

    def target(reference: Json) -> str:
        return f"{reference.get('namespace', home)}/{reference['name']}"

    refusing = [
        target(entry["parentRef"])
        for entry in route.get("status", {}).get("parents") or []
        if any(each.get("reason") == "InvalidKind" for each in entry.get("conditions", []))
    ]
    parents = [target(each) for each in route["spec"].get("parentRefs", []) if each.get("kind", "Gateway") == "Gateway"]
    for rule in route["spec"].get("rules", []):
        for backend in rule.get("backendRefs", []):
            if (backend.get("group"), backend.get("kind")) == (GROUP, KIND):
                yield from ((target(backend), parent) for parent in parents if parent not in refusing)


def _gateways_by_pool(cluster: Cluster) -> dict[str, list[Json]]:
    found: dict[str, list[Json]] = {}
    with contextlib.suppress(ApiError):  # without them, a run tries each GatewayClass
        routes = cluster.list(f"{API}/httproutes", labelSelector=f"!{RUN_LABEL}")
        used = {pair for route in routes for pair in _pools_and_gateways(route)}
        gateways = cluster.list(f"{API}/gateways", labelSelector=f"!{RUN_LABEL}")
        gateways = [gateway for gateway in gateways if is_true(gateway.get("status", {}), "Accepted")]
        gateways.sort(key=lambda gateway: not is_true(gateway["status"], "Programmed"))
        for pool, _ in used:
            found[pool] = [gateway for gateway in gateways if (pool, reference_of(gateway)) in used]
    return found


def _follow(cluster: Cluster, pool: Json, gateways: list[Json]) -> FoundPicker:
    """Follow a pool's endpointPickerRef to a Deployment, or raise Inconclusive."""
    namespace = pool["metadata"]["namespace"]
    reference = pool["spec"]["endpointPickerRef"]
    name = reference["name"]
    if reference.get("kind", "Service") != "Service":
        raise Inconclusive(f"it names a {reference['kind']}, and not a Service")
    service = cluster.find(f"/api/v1/namespaces/{namespace}/services/{name}")
    if not service:
        raise Inconclusive(f"there is no Service {name}")
    number = reference.get("port", {}).get("number")
    port = next((each for each in service["spec"].get("ports", []) if each["port"] == number), None)
    if not port:
        raise Inconclusive(f"Service {name} has no port {number}")
    selector = service["spec"].get("selector") or {}
    deployments = cluster.list(f"/apis/apps/v1/namespaces/{namespace}/deployments")
    # After a blue-green rollout, the Service also selects the old one, which is scaled to zero.
    for deployment in sorted(deployments, key=lambda each: each["spec"].get("replicas") == 0):
        if selector and selector.items() <= deployment["spec"]["template"]["metadata"].get("labels", {}).items():
            return FoundPicker(pool, service, port, deployment, gateways)
    raise Inconclusive(f"Service {name} selects the pods of no Deployment")


def search(cluster: Cluster, only: str | None) -> Search:
    """Look for pickers, first those of the pools that have a route. `only` is the `namespace/name` of one pool."""
    result = Search()
    if not discovery.served(cluster, GROUP, KIND, ["v1"]):
        return result
    try:
        pools = cluster.list(f"/apis/{GROUP}/v1/inferencepools", labelSelector=f"!{RUN_LABEL}")
    except ApiError as error:
        if error.status != 403:
            raise
        result.dead_ends.append(f"the platform's InferencePools could not be listed: {error}")
        return result
    pools = [pool for pool in pools if pool["spec"].get("endpointPickerRef") and only in (None, reference_of(pool))]
    gateways = _gateways_by_pool(cluster) if pools else {}
    pools.sort(key=lambda pool: (not gateways.get(reference_of(pool)), reference_of(pool)))
    for pool in pools[:MOST_POOLS]:
        result.namespaces.append(pool["metadata"]["namespace"])
        try:
            result.pickers.append(_follow(cluster, pool, gateways.get(reference_of(pool), [])))
        except Inconclusive as error:
            result.dead_ends.append(f"{KIND} {reference_of(pool)} leads to no endpoint picker: {error}")
    if pools[MOST_POOLS:]:
        result.dead_ends.append(f"only the first {MOST_POOLS} of {len(pools)} InferencePools were looked at")
    return result
