"""Tells a cluster that has no DRA driver for accelerators from one whose driver is broken or unknown."""

import functools
import re

import yaml

from aiconform.config import Accelerator, Config, built_in_accelerators
from aiconform.config.base import DATA
from aiconform.errors import Inconclusive
from aiconform.inventory.pools import Inventory
from aiconform.inventory.profiles import offers_of
from aiconform.kube import dra
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, name_of

_DRIVER = re.compile(r"""device\.driver\s*==\s*["']([^"']+)""")
_ATTRIBUTE_DOMAIN = re.compile(r"""device\.attributes\[\s*["']([^"']+)""")


@functools.cache
def other_drivers() -> frozenset[str]:
    """Return the DRA drivers that are known to have no accelerators."""
    return frozenset(yaml.safe_load((DATA / "other_dra_drivers.yaml").read_bytes()))


def _is_only_for(device_class: Json, drivers: set[str]) -> bool:
    """Return whether a DeviceClass's selectors name some of these drivers, and no other."""
    text = " ".join(dra.class_selectors(device_class))
    named = set(_DRIVER.findall(text) or _ATTRIBUTE_DOMAIN.findall(text))
    return bool(named) and named <= drivers


def _configured_drivers(config: Config) -> list[str]:
    """Return the DRA drivers that the config names, without those that its profiles take from the built-in ones."""
    built_in = map(Accelerator.model_validate, built_in_accelerators().values())
    inherited = {offer.driver for profile in built_in for offer in offers_of(profile)}
    return sorted({offer.driver for profile in config.accelerators for offer in offers_of(profile)} - inherited)


def has_none(cluster: Cluster, config: Config, found: Inventory) -> bool:
    """Return whether the cluster serves the DRA API, and shows no sign of a DRA driver for accelerators.

    `found` is the inventory of DRA devices. Raise Inconclusive for a driver that seems installed and publishes none.
    """
    version = dra.served_version(cluster)
    others = {*other_drivers(), config.networking.driver or ""}
    if not version or found.with_fractions or found.all_unusable or found.unknown_drivers - others:
        return False
    publishing = {entry["spec"]["driver"] for entry in dra.each(cluster, version, "resourceslices")}
    allocating = {key.partition("/")[0] for key in dra.allocated_devices(cluster, version)}
    classes = [
        name_of(entry)
        for entry in dra.each(cluster, version, "deviceclasses")
        if name_of(entry) != config.networking.device_class and not _is_only_for(entry, others)
    ]
    signs = [
        *(f"the DRA driver {name} has a ResourceSlice" for name in sorted(publishing - others)),
        *(f"the DeviceClass {name} exists" for name in classes),
        *(f"a ResourceClaim has a device of the DRA driver {name}" for name in sorted(allocating - others)),
        *(f"the config names the DRA driver {name}" for name in _configured_drivers(config)),
    ]
    if signs:
        raise Inconclusive(
            f"no node has an accelerator in a ResourceSlice, although {' and '.join(signs[:3])}. "
            "Check that the driver's pods are running on an accelerator node, and read their logs. "
            "If the cluster is meant to have no DRA driver, remove what is left of it"
        )
    return True
