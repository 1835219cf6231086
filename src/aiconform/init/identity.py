"""Decides which of a pod's new device files are the accelerator's, and how a container can identify the device."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from aiconform.init.device_pods import DeviceFile
from aiconform.kube import dra
from aiconform.probes.device_files import family

PCI_ADDRESS = re.compile(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
FORMS = {"pci": PCI_ADDRESS, "read": re.compile(r"[\w:.-]{4,}", re.ASCII)}  # of a real ID, by the profile's `identity`
NETWORK_FILES = "/dev/infiniband/"  # a driver may pass the accelerator's network card with it

Choose = Callable[[str, Sequence[str], int], int]  # given a question, its choices and the default's index


@dataclass(frozen=True)
class Identity:
    """The files of one device, the profile's `identity` for them, and the DRA attribute that has the same value."""

    files: list[DeviceFile]
    kind: str
    attribute: str | None = None


def _attribute(identity: str, devices: Sequence[dra.Device]) -> str | None:
    """Return the attribute that has this value on one of a node's devices, and a different value on each.

    It need not be the allocated device: if the driver passed another one, a run must be able to say so.
    """
    for name in devices[0].attributes if devices else []:
        values = [str(device.attributes.get(name, "")).lower() for device in devices]
        if identity.lower() in values and "" not in values and len(set(values)) == len(values):
            return name
    return None


def _real_kind(file: DeviceFile) -> str | None:
    return next((kind for kind, form in FORMS.items() if form.fullmatch(file.identities.get(kind, ""))), None)


def find(new: Sequence[DeviceFile], devices: Sequence[dra.Device], choose: Choose) -> Identity:
    """Return the files that a DRA attribute confirms. Without one, ask if the files seem to be of several things."""
    files = [file for file in new if not file.path.startswith(NETWORK_FILES)] or list(new)
    # A file with no number, such as /dev/kfd, is taken to be the driver's control device.
    files = [file for file in files if file.is_numbered] or files
    for kind in FORMS:
        attributes = [_attribute(file.identities.get(kind, ""), devices) for file in files]
        if attribute := next(filter(None, attributes), None):
            confirmed = [file for file, its in zip(files, attributes, strict=True) if its == attribute]
            return Identity(confirmed, kind, attribute)

    groups: dict[str, list[DeviceFile]] = defaultdict(list)  # by their real ID, or else by their names
    for file in sorted(files, key=lambda each: (not _real_kind(each), len(each.path), each.path)):
        real_kind = _real_kind(file)
        groups[file.identities[real_kind] if real_kind else family(file.path)].append(file)
    choices = list(groups.values())
    titles = [", ".join(file.path for file in group) for group in choices]
    chosen = choices[choose("Which of these gives access to the accelerator?", titles, 0) if len(choices) > 1 else 0]
    return Identity(chosen, _real_kind(chosen[0]) or "pci")
