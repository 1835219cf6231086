"""Finds the cluster's names in the fields of a report that are known to hold one: its objects, platform and config."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from aiconform.report.model import Report, Source

# A host with no dot is taken with its port, since alone it may be an ordinary word.
_REGISTRY = re.compile(r"([\w-]+(?:\.[\w-]+)+)(?::\d+)?/|(?!localhost:)([\w-]+:\d+)/")
_HOST = re.compile(r"(?:\*\.)?([\w-]+(?:\.[\w-]+)+)")
_POOL_LABEL = re.compile(r"(?i)(?:pool|node-?group)(?:-?(?:name|id))?$")
_NODE_FIELDS = ("nodeName", "node", "kubernetes.io/hostname")
_HOST_FIELDS = ("hostname", "hostnames", "host")


def _fields(node: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield each text in a document, with its key. The values of a selector's expression have its label's key."""
    if isinstance(node, str):
        yield key, node
    elif isinstance(node, list):
        for item in node:
            yield from _fields(item, key)
    elif isinstance(node, dict):
        for inner, item in node.items():
            yield from _fields(item, _meaning(node, inner))


def _meaning(parent: dict[str, Any], key: str) -> str:
    return str(parent["key"]) if key in ("values", "value") and "key" in parent else key


@dataclass(frozen=True)
class Pools:
    """The names of node pools, and the keys under which a value is such a name."""

    names: set[str]
    keys: set[str]

    def masked(self, node: Any, masks: Mapping[str, str], key: str = "") -> Any:
        """Mask names only where they mean a pool. A pool called gpu or h100 must not rename a resource or a model."""
        if isinstance(node, list):
            return [self.masked(item, masks, key) for item in node]
        if isinstance(node, dict):
            return {inner: self.masked(item, masks, _meaning(node, inner)) for inner, item in node.items()}
        if not isinstance(node, str):
            return node
        if key in self.keys and node in masks:
            return masks[node]
        for name in (name for name in masks if name in node):
            labels = "|".join(map(re.escape, self.keys))
            before = rf"(?:(?i:pool|node group) |(?:{labels})[\"']?[=:] ?[\"']?)"
            node = re.sub(rf"({before}){re.escape(name)}(?![\w-])", rf"\g<1>{masks[name]}", node)
        return node


class Fields:
    """The texts of a report, each with its key."""

    def __init__(self, report: Report) -> None:
        self._runs: list[Report | Source] = [report, *report.runs]
        self._fields = set(_fields(report.model_dump(mode="json")))

    def _under(self, *keys: str) -> set[str]:
        return {text for key, text in self._fields if key in keys and text and "$" not in text}

    def nodes(self) -> set[str]:
        return self._under(*_NODE_FIELDS)

    def hosts(self) -> set[str]:
        """Return the registries of images, and the names under keys such as `hostname`."""
        products = (product for run in self._runs if run.platform for product in run.platform.products)
        images = self._under("image") | {image.name for product in products for image in product.images}
        images |= {f"{registry}/" for registry in self._under("registry")}
        registries = {found[1] or found[2] for found in map(_REGISTRY.match, images) if found}
        return registries | {found[1] for found in map(_HOST.fullmatch, self._under(*_HOST_FIELDS)) if found}

    def pools(self) -> Pools:
        """Return the pools that the config or a node selector names."""
        sections = ((run.config or {}).get("clusterAutoscaling") for run in self._runs)
        keys = {str(section["label"]) for section in sections if isinstance(section, dict) and "label" in section}
        keys |= {key for key, _ in self._fields if _POOL_LABEL.search(key)}
        return Pools(self._under(*keys), keys)

    def versions(self) -> set[str]:
        """Return the platform's versions. One with four parts looks like an IP address."""
        platforms = [run.platform for run in self._runs if run.platform]
        drivers = (each for platform in platforms for each in platform.accelerators)
        found = {version for each in drivers for version in (each.driver_version, each.runtime_version)}
        return found | {product.version for platform in platforms for product in platform.products}
