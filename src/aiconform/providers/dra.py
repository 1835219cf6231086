"""The Dynamic Resource Allocation API, in each of its served versions."""

import json
from collections.abc import Iterable, Iterator

from pydantic import BaseModel

from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json
from aiconform.suite import manifest

GROUP = "resource.k8s.io"
VERSIONS = ("v1", "v1beta2", "v1beta1")


class Device(BaseModel):
    driver: str
    pool: str
    name: str
    node: str | None
    attributes: dict[str, str | int | bool]
    shareable: bool
    tainted: bool
    counter_sets: list[str]

    @property
    def key(self) -> str:
        return f"{self.driver}/{self.pool}/{self.name}"


def served_version(cluster: Cluster) -> str | None:
    return next((version for version in VERSIONS if cluster.find(f"/apis/{GROUP}/{version}")), None)


def _attributes(driver: str, raw: Json) -> dict[str, str | int | bool]:
    # Versions and lists are left out: a selector cannot compare them with ==.
    values = {name: value[kind] for name, value in raw.items() for kind in ("string", "int", "bool") if kind in value}
    return {name.removeprefix(f"{driver}/"): value for name, value in values.items()}


def devices_in(slices: Iterable[Json]) -> Iterator[Device]:
    """The devices of each pool's newest generation."""
    specs = [entry["spec"] for entry in slices]
    newest = {
        (s["driver"], s["pool"]["name"]): s["pool"]["generation"]
        for s in sorted(specs, key=lambda s: s["pool"]["generation"])
    }
    for spec in specs:
        if spec["pool"]["generation"] == newest[spec["driver"], spec["pool"]["name"]]:
            for entry in spec.get("devices") or []:
                fields = entry.get("basic", entry)
                yield Device(
                    driver=spec["driver"],
                    pool=spec["pool"]["name"],
                    name=entry["name"],
                    node=spec.get("nodeName") or fields.get("nodeName"),
                    attributes=_attributes(spec["driver"], fields.get("attributes", {})),
                    shareable=fields.get("allowMultipleAllocations", False),
                    tainted=any(taint["effect"] != "None" for taint in fields.get("taints", [])),
                    counter_sets=[used["counterSet"] for used in fields.get("consumesCounters", [])],
                )


def published(cluster: Cluster, version: str) -> list[Device]:
    return list(devices_in(cluster.list(f"/apis/{GROUP}/{version}/resourceslices")))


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
