"""Groups a cluster's nodes by their software and by their accelerators, for the report's `platform`."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import yaml

from aiconform.config import Accelerator
from aiconform.config.accelerators import VersionSource
from aiconform.config.base import DATA
from aiconform.inventory.profiles import offers_of, with_resource
from aiconform.kube import dra
from aiconform.kube.objects import Json, name_of, quantity
from aiconform.report.platform import AcceleratorModel, NodeSoftware

_NODE_INFO = {
    "os_image": "osImage",
    "kernel": "kernelVersion",
    "container_runtime": "containerRuntimeVersion",
    "kubelet": "kubeletVersion",
    "architecture": "architecture",
}


class Kind(NamedTuple):
    """What tells one group of accelerators from another."""

    profile: str
    model: str
    driver_version: str
    runtime_version: str


@functools.cache
def _model_sources() -> Json:
    return dict(yaml.safe_load((DATA / "accelerator_models.yaml").read_text()))


def version_annotations(known: Sequence[Accelerator]) -> list[str]:
    """Return the node annotations that may hold a version."""
    return [key for profile in known for _, source in profile.versions if source for key in source.annotations]


def software(nodes: Iterable[Json]) -> list[NodeSoftware]:
    """Return each combination of OS image, kernel, runtime, kubelet and architecture, with its number of nodes."""
    infos = (node["status"].get("nodeInfo", {}) for node in nodes)
    counts = Counter(tuple(info.get(key, "") for key in _NODE_INFO.values()) for info in infos)
    return [
        NodeSoftware(nodes=count, **dict(zip(_NODE_INFO, values, strict=True)))
        for values, count in sorted(counts.items())
    ]


def _first(keys: Iterable[str], values: Mapping[str, Any]) -> str:
    return next((str(values[key]) for key in keys if values.get(key)), "")


def _kind(profile: Accelerator, metadata: Json, attributes: Mapping[str, Any]) -> Kind:
    """Describe an accelerator by its DRA attributes, and where it has none, by its node's labels and annotations."""
    labels = metadata.get("labels", {})

    def version(source: VersionSource | None, usual_attribute: str) -> str:
        if not source:
            return _first([usual_attribute], attributes)
        annotated = _first(source.annotations, metadata.get("annotations", {}))
        return _first(source.attributes, attributes) or _first(source.labels, labels) or annotated

    sources = _model_sources()
    model = _first(sources["attributes"], attributes) or _first(sources["labels"].get(profile.name, []), labels)
    versions = profile.versions
    driver = version(versions.driver, "driverVersion")
    return Kind(profile.name, model, driver, version(versions.runtime, "runtimeVersion"))


class Accelerators:
    """The accelerators of a cluster, by model and driver version."""

    def __init__(self, known: Sequence[Accelerator], nodes: Sequence[Json]) -> None:
        self._known = known
        self._nodes = {name_of(node): node for node in nodes}
        self._offers = [(offer, profile) for profile in known for offer in offers_of(profile)]
        self._on_nodes: dict[Kind, set[str]] = defaultdict(set)
        self._offered_by: dict[Kind, set[str]] = defaultdict(set)

    def _add(self, kind: Kind, node: str, offered_by: str) -> None:
        self._on_nodes[kind].add(node)
        self._offered_by[kind].add(offered_by)

    def add_extended_resources(self) -> None:
        profile_of = functools.cache(functools.partial(with_resource, self._known))
        for name, node in self._nodes.items():
            for resource, amount in node["status"].get("capacity", {}).items():
                if (profile := profile_of(resource)) and quantity(amount):
                    self._add(_kind(profile, node["metadata"], {}), name, resource)

    def add_slices(self, slices: Iterable[Json]) -> None:
        for _, parsed in dra.newest_slices(slices, self._in_slice):
            for found in set().union(*parsed):
                self._add(*found)

    def _in_slice(self, spec: Json) -> set[tuple[Kind, str, str]]:
        driver = spec["driver"]
        offers = [(offer, profile) for offer, profile in self._offers if offer.driver == driver]
        found = set()
        for entry in spec.get("devices") or [] if offers else []:
            fields = entry.get("basic", entry)
            attributes = {
                name.removeprefix(f"{driver}/"): next(iter(value.values()), "")
                for name, value in fields.get("attributes", {}).items()
            }
            profile = next((profile for offer, profile in offers if offer.match.items() <= attributes.items()), None)
            if profile:
                node = spec.get("nodeName") or fields.get("nodeName", "")
                found.add((_kind(profile, self._nodes.get(node, {}).get("metadata", {}), attributes), node, driver))
        return found

    def models(self) -> list[AcceleratorModel]:
        simulated = {profile.name for profile in self._known if profile.simulated}
        return [
            AcceleratorModel(
                **kind._asdict(),
                offered_by=sorted(self._offered_by[kind]),
                simulated=kind.profile in simulated,
                nodes=len(nodes - {""}),
            )
            for kind, nodes in sorted(self._on_nodes.items())
        ]

    def sample_nodes(self, most: int) -> list[str]:
        """Return a node with each kind of accelerator."""
        return list(dict.fromkeys(max(nodes) for _, nodes in sorted(self._on_nodes.items()) if any(nodes)))[:most]
