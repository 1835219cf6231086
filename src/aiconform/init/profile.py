"""Builds an accelerator's profile from what its nodes advertise, and from what only a pod with a device has."""

import glob
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from aiconform.config import built_in_accelerators
from aiconform.errors import Inconclusive
from aiconform.init import identity
from aiconform.init.candidates import Candidate
from aiconform.init.device_pods import Comparison, DeviceFile
from aiconform.inventory.nodes import DRAINING_TAINTS, STARTUP_TAINTS
from aiconform.kube import dra
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, name_of
from aiconform.probes.device_files import any_number, is_ordinary, listed, matches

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
    if address := identity.PCI_ADDRESS.search(path):
        return f"{glob.escape(path[: address.start()])}*{glob.escape(path[address.end() :])}"
    return any_number(glob.escape(path))


def _nothing_new(comparison: Comparison) -> Inconclusive:
    shared = [file.path for file in comparison.without_device.files if not (file.is_standard or is_ordinary(file.path))]
    start = f"on {comparison.node}, the pod with a device has no device file that the pod without one lacks"
    if shared:
        return Inconclusive(
            f"{start}. Both have {listed(shared)}. If those are accelerators, every pod gets them, which fails "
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


def complete(outlined: Json, comparison: Comparison, devices: Sequence[dra.Device], choose: identity.Choose) -> Learned:
    """Fill in the device files and the identity. `devices` are those that a DRA driver publishes for the node."""
    paths = [file.path for file in comparison.new_files]
    if not paths:
        raise _nothing_new(comparison)
    seen = [f"On {comparison.node}, only the pod with a device has {', '.join(paths)}."]
    if any(matches(path, built_in_accelerators()["nvidia"]["devicePaths"]) for path in paths):
        return Learned(_as_nvidia(outlined), [*seen, "These are NVIDIA GPUs, so the built-in profile is extended."])
    learned = Learned(dict(outlined), seen)
    found = identity.find(comparison.new_files, devices, choose)
    _add_paths(learned, comparison, found.files)
    _add_identity(learned, found, devices)
    _add_bypasses(learned, comparison)
    return learned


def _add_paths(learned: Learned, comparison: Comparison, files: Sequence[DeviceFile]) -> None:
    """Set devicePaths. It also covers what every pod has, so that a platform that leaks already cannot pass."""
    leaked = [
        file.path
        for file in comparison.without_device.files
        if file.is_numbered and not file.is_standard and not is_ordinary(file.path)
    ]
    patterns = list(dict.fromkeys(map(pattern_for, [*(file.path for file in files), *leaked])))
    learned.profile["devicePaths"] = patterns
    if leaked:
        learned.warnings.append(
            f"The pod without a device has {listed(leaked)}, so secure_accelerator_access will not pass. "
            "If those are no accelerators, move their patterns from devicePaths to controlDevices."
        )
    if left := [file.path for file in comparison.new_files if file.is_numbered and not matches(file.path, patterns)]:
        learned.warnings.append(
            f"devicePaths leaves out {listed(left)}, so the isolation tests do not look for those. "
            "Add a file's pattern there if it gives access to the accelerator by itself, or else to controlDevices."
        )


def _add_identity(learned: Learned, found: identity.Identity, devices: Sequence[dra.Device]) -> None:
    learned.profile["identity"] = found.kind
    first = found.files[0]
    if found.kind in first.identities:
        same = f", as the attribute {found.attribute} does" if found.attribute else ""
        learned.seen.append(f"With identity: {found.kind}, {first.path} gives {first.identities[found.kind]}{same}.")
    else:
        cause = first.error or "it is /dev/null or the like under another name"
        learned.warnings.append(f"The pod could not use {first.path}: {cause}. So identity is a guess.")
    if found.attribute:
        learned.profile["dra"] = [offer | {"identityAttribute": found.attribute} for offer in learned.profile["dra"]]
    elif devices:
        learned.warnings.append(
            f"No attribute has an identity that the container can read (the attributes are "
            f"{', '.join(devices[0].attributes) or 'none'}). dra_support is inconclusive until the profile has an "
            "identityAttribute, and an identityCommand that prints its value."
        )


def _add_bypasses(learned: Learned, comparison: Comparison) -> None:
    """Have the isolation tests set the variables that the driver sets, and those of built-in profiles like this."""
    added = set(comparison.with_device.variables) - {*comparison.without_device.variables, *LIBRARY_VARIABLES}
    variables = dict.fromkeys(sorted(filter(VISIBLE_DEVICES.fullmatch, added)), "all")
    if variables:
        learned.seen.append(f"Only that pod has {', '.join(variables)}, so the isolation tests will try to set it.")
        learned.profile["bypasses"] = [{"env": {name: "0"}} for name in variables]  # some runtimes take only indexes
    for built_in in built_in_accelerators().values():
        if any(matches(file.path, built_in["devicePaths"]) for file in comparison.new_files):
            variables |= built_in.get("allDevicesEnv", {})
    if variables:
        learned.profile["allDevicesEnv"] = variables
    else:
        learned.warnings.append(
            "No bypass is known for this accelerator. If its container runtime passes devices by an environment "
            "variable, a mount or an annotation, the isolation tests will not try that until the profile has it, "
            "as in allDevicesEnv: {ACME_VISIBLE_DEVICES: all} or bypasses: [{env: {ACME_VISIBLE_DEVICES: $identity}}]."
        )
