"""Counts the MIG GPU instances behind a plugin's resources. Exporters report those, and not compute instances."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from aiconform.inventory.offers import DeviceCount, Offer

# 1c.3g.40gb has one of the three compute slices of a 3g.40gb GPU instance.
COMPUTE_INSTANCE = re.compile(r"mig-(?P<slices>\d+)c\.(?P<of>[1-9]\d*)g\.(?P<memory>\d+)gb", re.IGNORECASE)


def gpu_instances(partitions: Sequence[Offer], node_labels: Mapping[str, str]) -> DeviceCount:
    """Count the GPU instances behind these partition resources.

    Several compute instances can share a GPU instance. The lower bound packs them as tightly as possible, and the
    upper bound gives each its own.
    """
    counts = []
    slices: Counter[tuple[int, str]] = Counter()  # compute slices, by the GPU instance's size and memory
    for offer in partitions:
        # With the MIG strategy `single`, the MIG profile is in the product label instead of the resource name.
        product = node_labels.get(f"{offer.request.removesuffix('.shared')}.product", "")
        if profile := COMPUTE_INSTANCE.search(f"{offer.request} {product}"):
            slices[int(profile["of"]), profile["memory"]] += int(profile["slices"]) * offer.devices.at_least
            counts.append(DeviceCount(at_least=0, expected=0, at_most=offer.devices.at_most))
        else:
            counts.append(offer.devices)
    fewest = sum(math.ceil(taken / size) for (size, _), taken in slices.items())
    return DeviceCount.total([*counts, DeviceCount(at_least=fewest, expected=fewest, at_most=0)])
