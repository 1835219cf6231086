"""Finds what the config's accelerator profiles name, and the cluster does not have. It only reads."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from aiconform import suggestions
from aiconform.config import Accelerator, Config, DraOffer
from aiconform.inventory import dra_attributes, spelling
from aiconform.inventory.pools import AllocationMode, Inventory
from aiconform.inventory.profiles import matches_any, offered_by, offers_of
from aiconform.kube import dra
from aiconform.kube.client import Cluster


@dataclass(frozen=True)
class Mistake:
    """Something in a profile that does not fit the cluster."""

    accelerator: Accelerator
    detail: str
    offer: DraOffer | None = None

    def __str__(self) -> str:
        return f"in the accelerator profile {self.accelerator.name}, {self.detail}"


def _nearest(name: str, alike: Iterable[str]) -> str | None:
    return suggestions.nearest(name, alike, similarity=0)


def _similar_resource(pattern: str, known: Iterable[str]) -> str | None:
    start = re.split(r"[*?[]", pattern)[0]

    def is_alike(resource: str) -> bool:
        # A wildcard stands for the rest of the name, so the resource may end at any of its words.
        ends = [match.start() for match in re.finditer(r"(?<=/)|[-_.\d]", resource)] if start != pattern else []
        return any(spelling.is_same_key(start, resource[:end]) for end in [*ends, len(resource)])

    return _nearest(pattern, filter(is_alike, known))


def _similar_driver(driver: str, known: Iterable[str]) -> str | None:
    def as_key(text: str) -> str:  # gpu.acme.example is the name gpu in the domain acme.example
        name, _, domain = text.partition(".")
        return f"{domain}/{name}"

    return _nearest(driver, (other for other in known if spelling.is_same_key(as_key(driver), as_key(other))))


def _own_offers(accelerator: Accelerator) -> list[DraOffer]:
    return [offer for offer in offers_of(accelerator) if not accelerator.has_built_in(offer)]


def _published(cluster: Cluster) -> list[dra.Device]:
    version = dra.served_version(cluster)
    return dra.published(cluster, version) if version else []


def _misspelled_resources(config: Config, found: Inventory) -> Iterator[Mistake]:
    for accelerator in config.accelerators:
        if accelerator.is_built_in("resources", "fractions"):
            continue
        offered = {pool.request for pool in found.with_fractions}
        for pattern in accelerator.every_resource:
            is_matched = any(matches_any(resource, [pattern]) for resource in offered)
            if not is_matched and (meant := _similar_resource(pattern, found.unknown_resources)):
                yield Mistake(accelerator, f"resources has {pattern}, which no node offers. Did you mean {meant}?")


def _unmatched_offers(cluster: Cluster, config: Config, found: Inventory) -> Iterator[Mistake]:
    offers = [(accelerator, offer) for accelerator in config.accelerators for offer in _own_offers(accelerator)]
    devices = _published(cluster) if offers and found.unknown_drivers else []
    for accelerator, offer in offers:
        if offered_by(offer, devices):
            continue
        example = next((device for device in devices if device.driver == offer.driver), None)
        if example and offer.driver in found.unknown_drivers:
            wanted = ", ".join(f"{name}={value}" for name, value in offer.match.items())
            yield Mistake(
                accelerator,
                f"match asks for the text attributes {wanted}, which no device of {offer.driver} has. "
                f"The first has {dra_attributes.shown(example)}",
            )
        elif not example and (meant := _similar_driver(offer.driver, found.unknown_drivers)):
            yield Mistake(accelerator, f"the driver {offer.driver} publishes no device. Did you mean {meant}?")


def not_found(cluster: Cluster, config: Config, mode: AllocationMode, found: Inventory) -> list[Mistake]:
    """Return the profiles' entries that match nothing, although the cluster has something like what they name.

    With nothing like it, the entry may be for a pool that has no node now, or for another cluster.
    """
    if mode is AllocationMode.DRA:
        return list(_unmatched_offers(cluster, config, found))
    return list(_misspelled_resources(config, found))


def _attribute_mistake(offer: DraOffer, devices: Sequence[dra.Device]) -> str | None:
    fixed = [device for device in devices if not device.counter_sets]  # the others may have no identity yet
    for key, name in (("identityAttribute", offer.identity_attribute), ("parentAttribute", offer.parent_attribute)):
        if name and fixed and not any(name in device.attributes for device in devices):
            return (
                f"{key} is {name}, which no device of {offer.driver} has. "
                f"The first has {dra_attributes.shown(fixed[0])}"
            )
    by_pool = defaultdict(list)
    for device in devices:
        by_pool[device.node, device.pool].append(device)
    repeats = (dra_attributes.not_unique(group, offer.identity_attribute or "") for group in by_pool.values())
    return next(filter(None, repeats), None)


def wrong_attributes(cluster: Cluster, config: Config) -> list[Mistake]:
    """Return the profiles' attributes that their DRA devices lack, or that do not tell those devices apart."""
    offers = [(accelerator, offer) for accelerator in config.accelerators for offer in _own_offers(accelerator)]
    devices = _published(cluster) if offers else []
    return [
        Mistake(accelerator, detail, offer)
        for accelerator, offer in offers
        if (detail := _attribute_mistake(offer, offered_by(offer, devices)))
    ]
