"""Reads and builds Dynamic Resource Allocation (DRA) objects, in each version of the API."""

import itertools
import json
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from aiconform.kube import dra_capacity
from aiconform.kube.client import Cluster
from aiconform.kube.dra_capacity import Capacity
from aiconform.kube.objects import Json
from aiconform.kube.resource import Resource
from aiconform.suite import manifest

T = TypeVar("T")
GROUP = "resource.k8s.io"
VERSIONS = ("v1", "v1beta2", "v1beta1")


@dataclass(slots=True)  # there can be 40,000
class Device:
    """One device of a ResourceSlice."""

    driver: str
    pool: str
    name: str
    node: str | None
    attributes: dict[str, str | int | bool]
    shareable: bool
    tainted: bool
    counter_sets: list[str]
    is_partial: bool = False  # some slices of its pool are missing, as while a driver republishes them
    capacities: dict[str, Capacity] | None = None  # of a shareable device
    has_capacity_left: bool = False  # claims share it, and another would fit

    @property
    def key(self) -> str:
        return f"{self.driver}/{self.pool}/{self.name}"


def served_version(cluster: Cluster) -> str | None:
    """Return the newest version of the DRA API that the cluster serves, or None."""
    return next((version for version in VERSIONS if cluster.find(f"/apis/{GROUP}/{version}")), None)


def _attributes(driver: str, raw: Json) -> dict[str, str | int | bool]:
    """Return a device's attributes as plain values, without the driver's own domain in their names."""
    # Versions and lists are left out: a selector cannot compare them with ==.
    values = {name: value[kind] for name, value in raw.items() for kind in ("string", "int", "bool") if kind in value}
    return {sys.intern(name.removeprefix(f"{driver}/")): value for name, value in values.items()}


def device_of(spec: Json, entry: Json) -> Device:
    """Parse one entry of `devices` in a ResourceSlice's spec."""
    fields = entry.get("basic", entry)
    return Device(
        driver=spec["driver"],
        pool=spec["pool"]["name"],
        name=entry["name"],
        node=spec.get("nodeName") or fields.get("nodeName"),
        attributes=_attributes(spec["driver"], fields.get("attributes", {})),
        shareable=fields.get("allowMultipleAllocations", False),
        tainted=any(map(blocks_scheduling, fields.get("taints", []))),
        capacities=dra_capacity.of_device(fields) if fields.get("allowMultipleAllocations") else None,
        counter_sets=[used["counterSet"] for used in fields.get("consumesCounters", [])],
    )


def newest_slices(slices: Iterable[Json], parse: Callable[[Json], T]) -> Iterator[tuple[int, list[T]]]:
    """Return, for each pool, its resourceSliceCount and the slices of its newest generation.

    To save memory, only what `parse` returns for a slice's spec is kept.
    """
    newest: dict[tuple[str, str], tuple[Json, list[T]]] = {}
    for resource_slice in slices:
        spec = resource_slice["spec"]
        pool = spec["pool"]
        key = (spec["driver"], pool["name"])
        if key not in newest or pool["generation"] > newest[key][0]["generation"]:
            newest[key] = (pool, [])
        newest_pool, parsed = newest[key]
        if pool["generation"] == newest_pool["generation"]:
            parsed.append(parse(spec))
    return ((pool.get("resourceSliceCount", 0), parsed) for pool, parsed in newest.values())


def devices_in(slices: Iterable[Json]) -> Iterator[Device]:
    """Yield the devices in the newest generation of each pool."""

    def parse(spec: Json) -> list[Device]:
        return [device_of(spec, entry) for entry in spec.get("devices") or []]

    for expected, devices_by_slice in newest_slices(slices, parse):
        for device in itertools.chain(*devices_by_slice):
            device.is_partial = len(devices_by_slice) < expected
            yield device


def each(cluster: Cluster, version: str, plural: str, **selectors: str) -> Iterator[Json]:
    """Yield the objects of a DRA resource, from all namespaces."""
    return cluster.each(Resource(GROUP, version, plural).collection(), **selectors)


def allocated_devices(cluster: Cluster, version: str, counted: str = "") -> set[str]:
    """Return the keys of the devices allocated to the claims that the label selector `counted` matches."""
    return set(allocations(cluster, version, counted))


def allocations(cluster: Cluster, version: str, counted: str = "") -> dict[str, list[Json]]:
    """Return, by device key, the shares allocated to the claims that the label selector `counted` matches."""
    found: dict[str, list[Json]] = defaultdict(list)
    for claim in each(cluster, version, "resourceclaims", labelSelector=counted):
        for key, result in _results(claim):
            found[key].append({field: result[field] for field in ("shareID", "consumedCapacity") if field in result})
    return dict(found)


def published(cluster: Cluster, version: str, node: str | None = None) -> list[Device]:
    """Return the devices in the cluster's ResourceSlices. Given a node, those of other nodes may be left out."""
    return published_on(cluster, version, [node] if node else [])


def published_on(cluster: Cluster, version: str, nodes: Sequence[str]) -> list[Device]:
    """Do the same as `published`, for any number of nodes."""
    path = Resource(GROUP, version, "resourceslices").collection()
    if nodes:
        slices = (entry for node in nodes for entry in cluster.each(path, fieldSelector=f"spec.nodeName={node}"))
        own = list(devices_in(slices))
        if not any(device.is_partial for device in own):  # else a pool spans nodes
            return [*own, *devices_in(cluster.each(path, fieldSelector="spec.nodeName="))]
    return list(devices_in(cluster.each(path)))


def _results(claim: Json) -> list[tuple[str, Json]]:
    """Return a claim's allocation results with their device keys. Admin access reserves no device, so is left out."""
    allocation = (claim.get("status") or {}).get("allocation") or {}
    results = allocation.get("devices", {}).get("results", [])
    return [
        (f"{result['driver']}/{result['pool']}/{result['device']}", result)
        for result in results
        if not result.get("adminAccess")
    ]


def allocated_to(claim: Json) -> list[str]:
    """Return the keys of the devices allocated to a claim."""
    return [key for key, _ in _results(claim)]


def selector(driver: str, attribute: str, value: str | int | bool, *, equal: bool = True) -> str:
    """Return a CEL expression that compares a device attribute with a value.

    It first tests that the attribute exists, because reading a missing one aborts scheduling.
    """
    domain, _, name = attribute.rpartition("/")
    attributes = f"device.attributes[{json.dumps(domain or driver)}]"
    key = json.dumps(name)
    literal = json.dumps(value, ensure_ascii=False)
    return f"{key} in {attributes} && {attributes}[{key}] {'==' if equal else '!='} {literal}"


def of_driver(driver: str) -> str:
    """Return a CEL expression that matches a driver's devices."""
    return f"device.driver == {json.dumps(driver)}"


def all_of(driver: str, attributes: Mapping[str, str | int | bool]) -> str | None:
    """Return a CEL expression that matches all of these attributes, or None if there are none."""
    return " && ".join(selector(driver, *pair) for pair in attributes.items()) or None


def claim(
    version: str,
    name: str,
    device_class: str,
    count: int = 1,
    expression: str | None = None,
    amounts: Mapping[str, str] | None = None,
) -> Json:
    """Build a ResourceClaim. `amounts` is the consumable capacity that it asks of each device."""
    selectors = [{"cel": {"expression": expression}}] if expression else None
    obj = manifest(
        "claim", version=f"{GROUP}/{version}", name=name, device_class=device_class, count=count, selectors=selectors
    )
    request = obj["spec"]["devices"]["requests"][0]
    if amounts:
        request["exactly"]["capacity"] = {"requests": dict(amounts)}
    if version == "v1beta1":
        request |= request.pop("exactly")
    return obj


def blocks_scheduling(taint: Json) -> bool:
    """Return whether a device taint keeps claims away. The API says to treat an unknown effect as None."""
    return taint.get("effect") in ("NoSchedule", "NoExecute")


def class_selectors(device_class: Json) -> list[str]:
    """Return the CEL expressions that a device must all match to be in a DeviceClass."""
    selectors = device_class.get("spec", {}).get("selectors") or []
    return [selector.get("cel", {}).get("expression", "") for selector in selectors]
