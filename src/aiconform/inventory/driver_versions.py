"""The driver and runtime versions that accelerator nodes advertise."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from aiconform.config import Accelerator, Config
from aiconform.config.accelerators import VersionSource
from aiconform.errors import CapabilityAbsent, Inconclusive
from aiconform.inventory.profiles import offered_by, offers_of, profiles, with_resource
from aiconform.kube import dra
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, is_true, name_of, quantity

VersionBySource = dict[str, str]  # a version by where it stands
ADVICE = "If they stand elsewhere, say where under versions in the accelerator's profile"


@dataclass(frozen=True)
class AdvertisedVersions:
    node: str
    accelerator: Accelerator
    parts: dict[str, VersionBySource]  # for each of driver and runtime that the profile has a source for


def numbers(text: str) -> list[int]:
    """Empty for a word such as "latest"."""
    found = re.search(r"\d+(\.\d+)+", text)
    return list(map(int, found[0].split("."))) if found else []


def agree(advertised: str, seen: str) -> bool:
    """As semantic versions, 580.95.05 is 580.95.5 and 13.0 is 13.0.0. A shorter one may leave the rest unsaid."""
    said = numbers(advertised)
    return bool(numbers(seen)) and (numbers(seen) + [0] * len(said))[: len(said)] == said


def sources(accelerator: Accelerator) -> dict[str, VersionSource]:
    return {part: source for part, source in accelerator.versions if source}


def _in_slices(cluster: Cluster, known: list[Accelerator]) -> dict[tuple[str, str], set[tuple[str, str]]]:
    """By node and accelerator, the attributes that may hold a version."""
    wanted = {name for accelerator in known for source in sources(accelerator).values() for name in source.attributes}

    def parse(spec: Json) -> list[tuple[tuple[str, str], list[tuple[str, str]]]]:
        found = []
        for entry in spec.get("devices") or []:
            device, raw = dra.device_of(spec, entry), entry.get("basic", entry).get("attributes", {})
            owner = next((a for a in known if any(offered_by(o, [device]) for o in offers_of(a))), None)
            texts = {k.removeprefix(f"{device.driver}/"): v.get("version", v.get("string", "")) for k, v in raw.items()}
            if owner and device.node:
                found.append(((device.node, owner.name), [pair for pair in texts.items() if pair[0] in wanted]))
        return found

    attributes: dict[tuple[str, str], set[tuple[str, str]]] = defaultdict(set)
    if version := dra.served_version(cluster):
        for _, parts in dra.newest_slices(dra.each(cluster, version, "resourceslices"), parse):
            for key, pairs in (entry for part in parts for entry in part):
                attributes[key] |= set(pairs)
    return attributes


def _said(source: VersionSource, metadata: Mapping[str, Json], attributes: set[tuple[str, str]]) -> VersionBySource:
    said = {f"attribute {name}={text}": text for name, text in sorted(attributes) if name in source.attributes}
    for kind, keys in (("label", source.labels), ("annotation", source.annotations)):
        given = metadata.get(f"{kind}s", {})
        said |= {f"{kind} {key}={given[key]}": given[key] for key in keys if key in given}
    return {where: text for where, text in said.items() if numbers(text)}


def advertised(cluster: Cluster, config: Config) -> list[AdvertisedVersions]:
    """One for each accelerator of each Ready node. It raises if there is nothing to judge."""
    known, adverts = profiles(config), []
    in_slices = _in_slices(cluster, known)
    for node in (node for node in cluster.each("/api/v1/nodes") if is_true(node.get("status", {}), "Ready")):
        resources = (name for name, amount in node["status"].get("capacity", {}).items() if quantity(amount))
        by_plugin = [with_resource(known, name) for name in resources if "/" in name]
        for accelerator in (a for a in known if a in by_plugin or (name_of(node), a.name) in in_slices):
            attributes = in_slices.get((name_of(node), accelerator.name), set())
            parts = {part: _said(source, node["metadata"], attributes) for part, source in sources(accelerator).items()}
            adverts.append(AdvertisedVersions(name_of(node), accelerator, parts))
    if not adverts:
        raise Inconclusive("no Ready node has a known accelerator. Add one, or describe yours under accelerators")
    if unknown := next((advert.accelerator.name for advert in adverts if "driver" not in advert.parts), None):
        raise Inconclusive(
            f"the suite does not know where the driver version of {unknown} is. Set versions in its profile"
        )
    if not any(said for advert in adverts for said in advert.parts.values()):
        raise CapabilityAbsent(f"no accelerator node advertises a driver or runtime version. {ADVICE}")
    return adverts
