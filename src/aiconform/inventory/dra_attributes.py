"""Compares the attributes that a profile or a DeviceClass names with those that DRA devices have."""

import re
from collections import Counter
from collections.abc import Sequence

from aiconform.kube import dra
from aiconform.kube.objects import Json

_DRIVER_IS = re.compile(r"""device\.driver\s*==\s*["']([^"']+)["']""")
_ATTRIBUTE_IS = re.compile(r"""device\.attributes\[\s*["']([^"']+)["']\s*\]\.(\w+)\s*==\s*["']([^"'\\]*)["']""")
MOST_SHOWN = 12


def shown(device: dra.Device) -> str:
    """Return a device's attributes for a message."""
    pairs = [f"{name}={value}" for name, value in device.attributes.items()]
    more = f" and {len(pairs) - MOST_SHOWN} more" if len(pairs) > MOST_SHOWN else ""
    return (", ".join(pairs[:MOST_SHOWN]) or "none") + more


def not_unique(devices: Sequence[dra.Device], attribute: str) -> str | None:
    """Return why an attribute cannot identify these devices of one node.

    Partitions that are created on demand may repeat a value, such as their parent's address.
    """
    fixed = [device for device in devices if not device.counter_sets and attribute in device.attributes]
    for value, count in Counter(device.attributes[attribute] for device in fixed).most_common(1):
        if count > 1:
            return (
                f"{count} devices of one node have {attribute}={value}. In the config, set identityAttribute to an "
                f"attribute that is different for each. The first has {shown(fixed[0])}"
            )
    return None


def excluding_condition(device_class: Json, device: dra.Device) -> str | None:
    """Return a condition of a DeviceClass that the device does not meet.

    Only comparisons of the driver or an attribute with a text, joined by &&, are understood.
    """
    for expression in dra.class_selectors(device_class):
        if re.search(r"\|\||[?(]", expression):
            continue
        for condition in map(str.strip, expression.split("&&")):
            if (driver := _DRIVER_IS.fullmatch(condition)) and driver[1] != device.driver:
                return condition
            if compared := _ATTRIBUTE_IS.fullmatch(condition):
                name = f"{compared[1]}/{compared[2]}".removeprefix(f"{device.driver}/")
                if device.attributes.get(name) != compared[3]:
                    return condition
    return None
