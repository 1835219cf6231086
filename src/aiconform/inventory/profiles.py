"""Lists the accelerator profiles, and finds the one that describes an extended resource or a DRA device."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from aiconform.config import Accelerator, Config, DraOffer, built_in_accelerators
from aiconform.config.accelerators import Fraction
from aiconform.inventory import extended_resources
from aiconform.kube import dra
from aiconform.kube.objects import Json


def profiles(config: Config) -> list[Accelerator]:
    """Return the config's accelerator profiles, followed by the built-in ones that it does not replace."""
    configured = {accelerator.name for accelerator in config.accelerators}
    built_in = (data for name, data in built_in_accelerators().items() if name not in configured)
    return [*config.accelerators, *map(Accelerator.model_validate, built_in)]


def matches_any(resource: str, patterns: Sequence[str]) -> bool:
    """Return whether the resource's name matches one of the glob patterns."""
    return any(fnmatchcase(resource, pattern) for pattern in patterns)


def with_resource(known: Sequence[Accelerator], resource: str) -> Accelerator | None:
    """Return the first profile that lists the extended resource, or else the first that lists it under fractions."""
    for accelerator in known:
        if matches_any(resource, accelerator.resources):
            return accelerator
    for accelerator in known:
        if any(matches_any(resource, fraction.resources) for fraction in accelerator.fractions):
            return accelerator
    return None


def offers_of(accelerator: Accelerator) -> list[DraOffer]:
    """Return the profile's DRA entries, followed by those under its fractions."""
    return [*accelerator.dra, *(offer for fraction in accelerator.fractions for offer in fraction.dra)]


def offered_by(offer: DraOffer, devices: list[dra.Device]) -> list[dra.Device]:
    """Return the devices that have the driver and the attributes of a profile's DRA entry."""
    return [
        device
        for device in devices
        if device.driver == offer.driver and offer.match.items() <= device.attributes.items()
    ]


def declares_sharing(node: Json, accelerator: Accelerator, resource: str) -> bool:
    """Return whether the node or the profile declares that pods share the resource's devices."""
    return extended_resources.sharing_form(node, accelerator, resource) is not None


def _applies(fraction: Fraction, traits: Mapping[str, object]) -> bool:
    """Return whether the fraction has no `when` conditions, or one of them matches."""
    if not fraction.when:
        return True
    return any(pattern.fullmatch(str(traits.get(key, ""))) for key, pattern in fraction.when.items())


def kinds_of(fractions: Iterable[Fraction], traits: Mapping[str, object], *, shared: bool) -> list[str]:
    """Return the kinds of the fractions that apply, given `traits`: a node's labels and a device's attributes."""
    kinds: set[str] = {fraction.kind for fraction in fractions if _applies(fraction, traits)}
    if shared:
        kinds.add("shared")
    return sorted(kinds)
