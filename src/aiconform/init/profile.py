"""Builds an accelerator's profile from what its nodes advertise, and from what only a pod with a device has."""

import glob
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from aiconform.config import built_in_accelerators
from aiconform.errors import Inconclusive
from aiconform.init.candidates import Candidate
from aiconform.init.device_pods import Comparison, DeviceFile
from aiconform.inventory.nodes import DRAINING_TAINTS, STARTUP_TAINTS
from aiconform.kube import dra
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, name_of

PCI_ADDRESS = re.compile(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
READABLE_ID = re.compile(r"[\w:.-]{4,}", re.ASCII)
VISIBLE_DEVICES = re.compile(r"\w+_VISIBLE_DEVICES")
# Only a library inside the container reads these, so they cannot make a container runtime add a device.
LIBRARY_VARIABLES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
UNKNOWN_PATH = "/dev/replace-me[0-9]*"


@dataclass
class Learned:
    """A profile, with what the user should be told about it."""

    profile: Json
    seen: list[str] = field(default_factory=list)  # what each setting rests on
    warnings: list[str] = field(default_factory=list)


def _device_class(cluster: Cluster, driver: str) -> str:
    """Return the DeviceClass with the driver's name, or else the least specific one whose selectors name the driver."""
    classes = dra.each(cluster, str(dra.served_version(cluster)), "deviceclasses")
    selectors = {name_of(entry): " ".join(dra.class_selectors(entry)) for entry in classes}
    if driver in selectors:
        return driver
    naming = [name for name, text in selectors.items() if re.search(f"""["']{re.escape(driver)}["']""", text)]
    if not naming:
        raise Inconclusive(f"no DeviceClass selects the devices of the DRA driver {driver}, so no pod can claim one")
    return min(naming, key=lambda name: len(selectors[name]))


def outline(cluster: Cluster, chosen: Sequence[Candidate]) -> Json:
    """Return the part of a profile that needs no pod."""
    profile: Json = {"name": chosen[0].name}
    for candidate in chosen:
        if candidate.is_driver:
            device_class = _device_class(cluster, candidate.name)
            own_class = {} if device_class == candidate.name else {"deviceClass": device_class}
            profile["dra"] = [{"driver": candidate.name, **own_class}]
        else:
            profile["resources"] = [candidate.name]
            label = f"{candidate.name}.count"
            if all(label in node["metadata"].get("labels", {}) for node in candidate.nodes.values()):
                profile["countLabel"] = label
    return profile | {"devicePaths": [UNKNOWN_PATH]}


def common_taints(chosen: Sequence[Candidate]) -> list[str]:
    """Return the keys of the taints that mark every node of the accelerator, without those of a node's state."""
    keys = [
        {taint["key"] for taint in node["spec"].get("taints", []) if taint["effect"] != "PreferNoSchedule"}
        for candidate in chosen
        for node in candidate.nodes.values()
    ]
    of_state = ("node.kubernetes.io/", *STARTUP_TAINTS, *DRAINING_TAINTS)
    return sorted(key for key in set.intersection(*keys) if not key.startswith(of_state))


def pattern_for(path: str) -> str:
    """Return a pattern that matches a device file, and those of the node's other devices."""
    if address := PCI_ADDRESS.search(path):
        return f"{glob.escape(path[: address.start()])}*{glob.escape(path[address.end() :])}"
    return re.sub(r"\d+", "[0-9]*", glob.escape(path))


def _identity_attribute(identity: str, devices: Sequence[dra.Device]) -> str | None:
    """Return the attribute that has this value on one of a node's devices, and a different value on each.

    It need not be the allocated device: if the driver passed another one, a run must be able to say so.
    """
    for name in devices[0].attributes if devices else []:
        values = [str(device.attributes.get(name, "")).lower() for device in devices]
        if identity.lower() in values and "" not in values and len(set(values)) == len(values):
            return name
    return None


def _identity(files: Sequence[DeviceFile], devices: Sequence[dra.Device]) -> tuple[str, str | None, list[DeviceFile]]:
    """Return the best kind of identity, the DRA attribute that has the same value, and the files that give it."""
    for kind in ("pci", "read"):
        attributes = [_identity_attribute(file.identities.get(kind, ""), devices) for file in files]
        if attribute := next(filter(None, attributes), None):
            return kind, attribute, [file for file, its in zip(files, attributes, strict=True) if its == attribute]
    for kind, form in (("pci", PCI_ADDRESS), ("read", READABLE_ID)):
        if giving := [file for file in files if form.fullmatch(file.identities.get(kind, ""))]:
            return kind, None, giving
    return "pci", None, list(files)


def _nothing_new(comparison: Comparison) -> Inconclusive:
    shared = [file.path for file in comparison.without_device.files if not file.is_standard]
    start = f"on {comparison.node}, the pod with a device has no device file that the pod without one lacks"
    if shared:
        return Inconclusive(
            f"{start}. Both have {', '.join(shared[:8])}. If those are accelerators, every pod gets them, which fails "
            "secure_accelerator_access: write the profile by hand, with those files under devicePaths"
        )
    return Inconclusive(
        f"{start}. If it is no accelerator, choose another with --accelerator. If its pods need a RuntimeClass, set "
        "probe.runtimeClass in a file and pass that with --config. Otherwise, read the driver's log on that node"
    )


def _as_nvidia(profile: Json) -> Json:
    """Return the built-in profile's name with these offers added, for NVIDIA GPUs under another name."""
    built_in = built_in_accelerators()["nvidia"]
    added: Json = {key: [*built_in[key], *profile[key]] for key in ("resources", "dra", "taints") if key in profile}
    return {"name": "nvidia", **added}


def complete(outlined: Json, comparison: Comparison, devices: Sequence[dra.Device]) -> Learned:
    """Fill in the device files and the identity. `devices` are those that a DRA driver publishes for the node."""
    new = comparison.new_files
    if not new:
        raise _nothing_new(comparison)
    seen = [f"On {comparison.node}, only the pod with a device has {', '.join(file.path for file in new)}."]
    if any(PurePosixPath(file.path).match("/dev/nvidia[0-9]*") for file in new):
        return Learned(_as_nvidia(outlined), [*seen, "These are NVIDIA GPUs, so the built-in profile is extended."])

    # A file with no number, such as /dev/kfd, is taken to be the driver's control device.
    files = [file for file in new if file.is_numbered] or new
    kind, attribute, identifying = _identity(files, devices)
    patterns = list(dict.fromkeys(pattern_for(file.path) for file in identifying))
    learned = Learned(outlined | {"devicePaths": patterns, "identity": kind}, seen)
    first = identifying[0]
    if kind in first.identities:
        same = f", as the attribute {attribute} does" if attribute else ""
        learned.seen.append(f"With identity: {kind}, {first.path} gives {first.identities[kind]}{same}.")
    else:
        cause = first.error or "it is /dev/null or the like under another name"
        learned.warnings.append(f"The pod could not use {first.path}: {cause}. So identity is a guess.")
    if attribute:
        learned.profile["dra"] = [offer | {"identityAttribute": attribute} for offer in outlined["dra"]]
    elif devices:
        learned.warnings.append(
            f"No attribute has an identity that the container can read (the attributes are "
            f"{', '.join(devices[0].attributes) or 'none'}). dra_support is inconclusive until the profile has an "
            "identityAttribute, and a command that prints its value."
        )
    leaked = [
        file.path for file in comparison.without_device.files if any(map(PurePosixPath(file.path).match, patterns))
    ]
    if leaked:
        learned.warnings.append(f"The pod without a device has {', '.join(leaked)}, so isolation is likely to fail.")
    _add_bypass(learned, comparison)
    return learned


def _add_bypass(learned: Learned, comparison: Comparison) -> None:
    """Have the isolation tests set each variable with which the driver seems to pass devices."""
    added = set(comparison.with_device.variables) - {*comparison.without_device.variables, *LIBRARY_VARIABLES}
    if names := sorted(filter(VISIBLE_DEVICES.fullmatch, added)):
        learned.profile["allDevicesEnv"] = dict.fromkeys(names, "all")
        learned.seen.append(f"Only that pod has {', '.join(names)}, so the isolation tests will try to set it.")
