"""Reads the driver and runtime versions that accelerator nodes advertise."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from aiconform.config import Accelerator, Config
from aiconform.config.accelerators import VersionSource
from aiconform.errors import CapabilityAbsent, Inconclusive
from aiconform.inventory.profiles import offered_by, offers_of, profiles, with_resource
from aiconform.kube import dra
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, is_true, name_of, quantity

VersionBySource = dict[str, str]  # each version, keyed by where it is advertised, such as "label a/b=1.2"
_NodeAndProfile = tuple[str, str]
_Attribute = tuple[str, str]  # a DRA device attribute's name and value
_NAME = re.compile(r"(driver|runtime).*version", re.IGNORECASE)
ADVICE = (
    "If your nodes use another label, annotation or DRA attribute, "
    "name it under versions in the accelerator's profile in the config"
)


@dataclass(frozen=True)
class AdvertisedVersions:
    """The versions that one node advertises for one kind of accelerator."""

    node: str
    accelerator: Accelerator
    parts: dict[str, VersionBySource]  # keyed by "driver" and "runtime", if the profile has a source for them
    # If the config gives the sources: all that the node advertises and that may be a version of a driver or runtime.
    candidates: VersionBySource = field(default_factory=dict)

    def other_source(self, part: str, seen: str) -> str | None:
        """Return where the node advertises a version that a container read, other than where the profile says."""
        return next((where for where in self._with_version(seen) if where not in self.parts[part]), None)

    def _with_version(self, seen: str) -> list[str]:
        return [where for where, version in self.candidates.items() if agree(version, seen)]

    def swapped_with(self, part: str, source: str, seen: Mapping[str, str]) -> str | None:
        """Return where the node has the version that was read for `part`, if the profile mixes up the two parts.

        `source` advertises another version. `seen` has what a container read for each part.
        """
        opposite = "runtime" if part == "driver" else "driver"
        matching = self._with_version(seen[part])
        if _part_named(source) == opposite:  # the key is the other part's
            return next((where for where in matching if _part_named(where) != opposite), None)
        files = {entry.seen for entry in sources(self.accelerator).values()}
        for where in matching:  # the file is the other part's, unless both parts really have that version
            is_opposite = where in self.parts.get(opposite, {}) or _part_named(where) == opposite
            if is_opposite and not (len(files) > 1 and agree(self.candidates[where], seen.get(opposite, ""))):
                return where
        return None


def _part_named(where: str) -> str | None:
    """Return the part that a key is named for. The last counts, since a domain may have either word."""
    found = re.findall("driver|runtime", where.partition("=")[0].lower())
    return found[-1] if found else None


def numbers(text: str) -> list[int]:
    """Return the components of the first dotted version in the text. A word such as "latest" has none."""
    found = re.search(r"\d+(\.\d+)+", text)
    return list(map(int, found[0].split("."))) if found else []


def _build(text: str) -> tuple[str, str]:
    """Return the form and the value of what follows a version after a hyphen or a plus sign, as in 1.21.0-555."""
    found = re.search(r"\d+(?:\.\d+)+(?:[-+_](\w+))?", text)
    build = (found[1] or "").lower() if found else ""
    return "commit" if re.fullmatch(r"[0-9a-f]{7,}", build) else re.sub(r"\d+", "0", build), build


def _is_other_build(advertised: str, seen: str) -> bool:
    """Return whether both name a build in the same form, and not the same one. A commit ID may be abbreviated."""
    form, one = _build(advertised)
    other_form, other = _build(seen)
    if form == other_form == "commit" and not (one + other).isdigit():
        return not (one.startswith(other) or other.startswith(one))
    return form == other_form and one != other


def agree(advertised: str, seen: str) -> bool:
    """Return whether an advertised version matches the one that a container sees.

    They compare as numbers, so 580.95.05 is 580.95.5 and 13.0 is 13.0.0. The advertised one may be only a prefix.
    Two builds of one version, such as 1.21.0-555 and 1.21.0-556, do not match.
    """
    expected = numbers(advertised)
    actual = numbers(seen)
    if not actual or _is_other_build(advertised, seen):
        return False
    padded = actual + [0] * len(expected)
    return padded[: len(expected)] == expected


def sources(accelerator: Accelerator) -> dict[str, VersionSource]:
    """Return where to find the "driver" and "runtime" versions, for each that the profile describes."""
    return {part: source for part, source in accelerator.versions if source}


def _profile_of(device: dra.Device, known: list[Accelerator]) -> Accelerator | None:
    for accelerator in known:
        if any(offered_by(offer, [device]) for offer in offers_of(accelerator)):
            return accelerator
    return None


def _slice_attributes(cluster: Cluster, known: list[Accelerator]) -> dict[_NodeAndProfile, set[_Attribute]]:
    """Return the DRA attributes that may hold a version. Every node with a known DRA device has an entry."""
    wanted = {name for accelerator in known for source in sources(accelerator).values() for name in source.attributes}

    def parse(spec: Json) -> list[tuple[_NodeAndProfile, list[_Attribute]]]:
        found = []
        for entry in spec.get("devices") or []:
            device = dra.device_of(spec, entry)
            accelerator = _profile_of(device, known)
            values = {
                name.removeprefix(f"{device.driver}/"): value.get("version", value.get("string", ""))
                for name, value in entry.get("basic", entry).get("attributes", {}).items()
            }
            if accelerator and device.node:
                versions = [(name, value) for name, value in values.items() if name in wanted or _NAME.search(name)]
                found.append(((device.node, accelerator.name), versions))
        return found

    attributes: dict[_NodeAndProfile, set[_Attribute]] = defaultdict(set)
    if version := dra.served_version(cluster):
        for _, parsed_slices in dra.newest_slices(dra.each(cluster, version, "resourceslices"), parse):
            for devices in parsed_slices:
                for key, versions in devices:
                    attributes[key].update(versions)
    return attributes


def _versions_in(source: VersionSource, metadata: Mapping[str, Json], attributes: set[_Attribute]) -> VersionBySource:
    """Return the versions in a node's DRA attributes, labels and annotations, leaving out values that are none."""
    found = {f"attribute {name}={text}": text for name, text in sorted(attributes) if name in source.attributes}
    for kind, keys in (("label", source.labels), ("annotation", source.annotations)):
        values = metadata.get(f"{kind}s", {})
        found |= {f"{kind} {key}={values[key]}": values[key] for key in keys if key in values}
    return {where: text for where, text in found.items() if numbers(text)}


def _candidates(metadata: Mapping[str, Json], attributes: set[_Attribute], accelerator: Accelerator) -> VersionBySource:
    if accelerator.is_built_in("versions"):
        return {}
    labels = [key for key in metadata.get("labels", {}) if _NAME.search(key)]
    every = VersionSource(attributes=[name for name, _ in attributes], labels=labels, seen="/any")
    found = _versions_in(every, metadata, attributes)
    for source in sources(accelerator).values():
        found |= _versions_in(source, metadata, attributes)
    return found


def _rule_out_wrong_source(found: list[AdvertisedVersions]) -> None:
    """Raise Inconclusive if no node has the driver version where the config says, and one has it elsewhere."""
    advertising = {entry.accelerator.name for entry in found if entry.parts["driver"]}
    for entry in found:
        others = [where for where in entry.candidates if "driver" in where.lower()]
        if others and entry.accelerator.name not in advertising:
            raise Inconclusive(
                f"no node has a version where versions.driver in the accelerator profile {entry.accelerator.name} "
                f"says, but {entry.node} has the {' and the '.join(others[:4])}. Correct the profile in the config"
            )


def advertised(cluster: Cluster, config: Config) -> list[AdvertisedVersions]:
    """Return the versions for each kind of accelerator on each Ready node. Raise if there is nothing to check."""
    known = profiles(config)
    slice_attributes = _slice_attributes(cluster, known)
    found = []
    for node in cluster.each("/api/v1/nodes"):
        if not is_true(node.get("status", {}), "Ready"):
            continue
        resources = [name for name, amount in node["status"].get("capacity", {}).items() if quantity(amount)]
        by_plugin = [with_resource(known, name) for name in resources if "/" in name]
        for accelerator in known:
            key = (name_of(node), accelerator.name)
            if accelerator not in by_plugin and key not in slice_attributes:
                continue
            attributes = slice_attributes.get(key, set())
            parts = {
                part: _versions_in(source, node["metadata"], attributes)
                for part, source in sources(accelerator).items()
            }
            candidates = _candidates(node["metadata"], attributes, accelerator)
            found.append(AdvertisedVersions(name_of(node), accelerator, parts, candidates))
    if not found:
        raise Inconclusive(
            "no Ready node has an accelerator that aiconform knows. "
            "Add such a node, or describe your accelerator under accelerators in the config"
        )
    if profile := next((entry.accelerator.name for entry in found if "driver" not in entry.parts), None):
        raise Inconclusive(
            f"aiconform does not know where nodes advertise the driver version of {profile} accelerators. "
            "Set versions.driver in that accelerator's profile in the config"
        )
    _rule_out_wrong_source(found)
    if not any(versions for entry in found for versions in entry.parts.values()):
        raise CapabilityAbsent(f"no accelerator node advertises a driver or runtime version. {ADVICE}")
    return found
