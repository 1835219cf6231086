"""The Dynamic Resource Allocation API, in each of its served versions."""

import itertools
import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json
from aiconform.suite import manifest

GROUP = "resource.k8s.io"
VERSIONS = ("v1", "v1beta2", "v1beta1")


@dataclass(slots=True)  # there can be 40,000
class Device:
    driver: str
    pool: str
    name: str
    node: str | None
    attributes: dict[str, str | int | bool]
    shareable: bool
    tainted: bool
    counter_sets: list[str]
    is_partial: bool = False  # some slices of its pool are missing, as while a driver publishes anew

    @property
    def key(self) -> str:
        return f"{self.driver}/{self.pool}/{self.name}"


def served_version(cluster: Cluster) -> str | None:
    return next((version for version in VERSIONS if cluster.find(f"/apis/{GROUP}/{version}")), None)


def _attributes(driver: str, raw: Json) -> dict[str, str | int | bool]:
    # Versions and lists are left out: a selector cannot compare them with ==.
    values = {name: value[kind] for name, value in raw.items() for kind in ("string", "int", "bool") if kind in value}
    return {sys.intern(name.removeprefix(f"{driver}/")): value for name, value in values.items()}


def _device(spec: Json, entry: Json) -> Device:
    fields = entry.get("basic", entry)
    return Device(
        driver=spec["driver"],
        pool=spec["pool"]["name"],
        name=entry["name"],
        node=spec.get("nodeName") or fields.get("nodeName"),
        attributes=_attributes(spec["driver"], fields.get("attributes", {})),
        shareable=fields.get("allowMultipleAllocations", False),
        tainted=any(taint["effect"] != "None" for taint in fields.get("taints", [])),
        counter_sets=[used["counterSet"] for used in fields.get("consumesCounters", [])],
    )


def devices_in(slices: Iterable[Json]) -> Iterator[Device]:
    """The devices of each pool's newest generation, over however many slices. No slice is kept in memory."""
    newest: dict[tuple[str, str], tuple[Json, list[list[Device]]]] = {}
    for spec in (entry["spec"] for entry in slices):
        pool, key = spec["pool"], (spec["driver"], spec["pool"]["name"])
        if key not in newest or pool["generation"] > newest[key][0]["generation"]:
            newest[key] = pool, []
        if pool["generation"] == newest[key][0]["generation"]:
            newest[key][1].append([_device(spec, entry) for entry in spec.get("devices") or []])
    for pool, parts in newest.values():
        for device in itertools.chain(*parts):
            device.is_partial = len(parts) < pool.get("resourceSliceCount", 0)
            yield device


def published(cluster: Cluster, version: str, node: str | None = None) -> list[Device]:
    """With a node, it may leave out those of other nodes."""
    path = f"/apis/{GROUP}/{version}/resourceslices"
    if node:
        own = list(devices_in(cluster.each(path, fieldSelector=f"spec.nodeName={node}")))
        if not any(device.is_partial for device in own):  # else a pool spans nodes
            return [*own, *devices_in(cluster.each(path, fieldSelector="spec.nodeName="))]
    return list(devices_in(cluster.each(path)))


def allocated_to(claim: Json) -> list[str]:
    """The keys of the devices that a claim holds. Administrative access takes a device from nobody."""
    results = ((claim.get("status") or {}).get("allocation") or {}).get("devices", {}).get("results", [])
    return [f"{r['driver']}/{r['pool']}/{r['device']}" for r in results if not r.get("adminAccess")]


def selector(driver: str, attribute: str, value: str | int | bool, *, equal: bool = True) -> str:
    """A CEL expression. It tests for the attribute first, because reading a missing one aborts scheduling."""
    domain, _, name = attribute.rpartition("/")
    attributes, key, literal = (
        f"device.attributes[{json.dumps(domain or driver)}]",
        json.dumps(name),
        json.dumps(value, ensure_ascii=False),
    )
    return f"{key} in {attributes} && {attributes}[{key}] {'==' if equal else '!='} {literal}"


def claim(version: str, name: str, device_class: str, count: int = 1, expression: str | None = None) -> Json:
    selectors = [{"cel": {"expression": expression}}] if expression else None
    obj = manifest(
        "claim", version=f"{GROUP}/{version}", name=name, device_class=device_class, count=count, selectors=selectors
    )
    if version == "v1beta1":
        request = obj["spec"]["devices"]["requests"][0]
        request |= request.pop("exactly")
    return obj
