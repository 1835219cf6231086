"""The accelerator profiles in force, and which of them describes a resource or a DRA device."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from aiconform.config import Accelerator, Config, DraOffer, built_in_accelerators
from aiconform.config.accelerators import Fraction
from aiconform.inventory import extended_resources
from aiconform.kube import dra
from aiconform.kube.objects import Json


def profiles(config: Config) -> list[Accelerator]:
    own = {accelerator.name for accelerator in config.accelerators}
    others = (data for name, data in built_in_accelerators().items() if name not in own)
    return [*config.accelerators, *map(Accelerator.model_validate, others)]


def matches_any(resource: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(resource, pattern) for pattern in patterns)


def with_resource(known: Sequence[Accelerator], resource: str) -> Accelerator | None:
    as_whole = (a for a in known if matches_any(resource, a.resources))
    as_fraction = (a for a in known for fraction in a.fractions if matches_any(resource, fraction.resources))
    return next(itertools.chain(as_whole, as_fraction), None)


def offers_of(accelerator: Accelerator) -> list[DraOffer]:
    return [*accelerator.dra, *(offer for fraction in accelerator.fractions for offer in fraction.dra)]


def offered_by(offer: DraOffer, devices: list[dra.Device]) -> list[dra.Device]:
    return [d for d in devices if d.driver == offer.driver and offer.match.items() <= d.attributes.items()]


def declares_sharing(node: Json, accelerator: Accelerator, resource: str) -> bool:
    return extended_resources.sharing_form(node, accelerator, resource) is not None


def kinds_of(fractions: Iterable[Fraction], traits: Mapping[str, object], *, shared: bool) -> list[str]:
    holding = (
        f for f in fractions if not f.when or any(p.fullmatch(str(traits.get(k, ""))) for k, p in f.when.items())
    )
    return sorted({*(fraction.kind for fraction in holding), *["shared"] * shared})
