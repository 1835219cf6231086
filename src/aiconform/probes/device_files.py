"""A container's device files, and what they show about a mistake in the profile's devicePaths or controlDevices.

Only a profile that the config wrote or changed is doubted. Drivers number the file of each device, as in /dev/npu0,
and do not number the files that all devices share, such as /dev/npuctl.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from typing import Literal

from pydantic import BaseModel

from aiconform.config import Accelerator

# What container runtimes and sandboxes put in every container, besides memory devices such as /dev/null.
ORDINARY = ("/dev/tty", "/dev/console", "/dev/ptmx", "/dev/pts/*", "/dev/fuse", "/dev/net/tun")
DEVICE_NUMBER = re.compile(r"\d+:\d+")  # what `identity: pci` reads from a file that has no hardware behind it
MOST_SHOWN = 8


class DeviceFile(BaseModel):
    """A file under /dev, and what happened when a container tried to open it."""

    path: str
    state: Literal["open", "busy", "denied", "dummy", "dead", "unknown"]
    identities: list[str] = []
    error: str = ""
    kind: str = ""
    number: str = ""  # of an open device: its type, driver, and major and minor numbers

    def __str__(self) -> str:
        return self.as_read

    @property
    def as_read(self) -> str:
        """The path and all that the container read. Keep the format: a profile's `seen` pattern is matched to it."""
        details = [self.state, self.error, self.kind, *self.identities]
        return f"{self.path} ({', '.join(filter(None, details))})"

    @property
    def is_openable(self) -> bool:
        """Whether the container may open it. A busy one counts: it is only in use by another process."""
        return self.state in ("open", "busy")


def listed(items: Iterable[object]) -> str:
    """Join the first few items for a message."""
    texts = list(map(str, items))
    more = f" and {len(texts) - MOST_SHOWN} more" if len(texts) > MOST_SHOWN else ""
    return ", ".join(texts[:MOST_SHOWN]) + more


def matches(path: str, patterns: Iterable[str]) -> bool:
    return any(PurePosixPath(path).match(pattern) for pattern in patterns if PurePosixPath(pattern).parts)


def is_ordinary(path: str) -> bool:
    return matches(path, ORDINARY)


def family(path: str) -> str:
    """Return a path or a pattern without its numbers and wildcards. /dev/npu0 and /dev/npu[1-3] are one family."""
    return re.sub(r"\[[^]]*\]|[\d*?]", "", path)


def is_numbered(path: str) -> bool:
    return bool(re.search(r"\d", path))


def numbered(paths: Iterable[str]) -> list[str]:
    """Return the paths that may each stand for one device."""
    return list(filter(is_numbered, paths))


def longest_series(paths: Iterable[str]) -> list[str]:
    """Return the most paths that differ only in their numbers."""
    by_family = defaultdict(list)
    for path in numbered(paths):
        by_family[family(path)].append(path)
    return max(by_family.values(), key=len, default=[])


def any_number(path: str) -> str:
    """Return a pattern that matches the path with any other numbers in it."""
    return re.sub(r"\d+", "[0-9]*", path)


def _pattern_for(paths: Iterable[str]) -> str:
    """Return devicePaths patterns for the numbered ones among these files, or else for all, as YAML."""
    patterns = [any_number(path) for path in numbered(paths)]
    return "[" + ", ".join(f'"{pattern}"' for pattern in dict.fromkeys(patterns or paths)) + "]"


def pattern_mistake(accelerator: Accelerator) -> str | None:
    """Return what is wrong with a profile's patterns on any cluster."""
    if all(matches(pattern, accelerator.control_devices) for pattern in accelerator.device_paths):
        return (
            f"controlDevices ({listed(accelerator.control_devices)}) covers every file that devicePaths matches. "
            "List only the files that give access to no one device"
        )
    if matches("/dev/ptmx", accelerator.device_paths) and not matches("/dev/ptmx", accelerator.control_devices):
        return (
            f"devicePaths ({listed(accelerator.device_paths)}) matches /dev/ptmx, which every container has. "
            "Make it match only the accelerator's device files"
        )
    return None


def too_wide(accelerator: Accelerator, files: Sequence[DeviceFile]) -> str | None:
    """Return why a file that the container opened seems to be no accelerator."""
    opened = [file for file in files if file.state == "open"]
    if ordinary := [file.path for file in opened if is_ordinary(file.path)]:
        return f"devicePaths matches {listed(ordinary)}, which any container may have. Make it match only accelerators"
    patterns = accelerator.device_paths
    named = [file for file in opened if matches(file.path, patterns)]  # the others were found by their numbers
    suspects = []
    for file in named:
        others = [other for other in named if family(other.path) != family(file.path)]
        is_same_device = file.identities and any(file.identities == other.identities for other in others)
        has_own_id = file.identities and not DEVICE_NUMBER.fullmatch(file.identities[0])
        if others and not is_same_device and not (has_own_id and is_numbered(file.path)):
            suspects.append(file.path)
    if not suspects:
        return None
    likeliest = [path for path in suspects if not is_numbered(path)] or suspects
    return (
        f"devicePaths ({listed(patterns)}) matches more than one kind of file, and {listed(likeliest)} may not be an "
        "accelerator. List each control device under controlDevices, or make devicePaths match one file for each device"
    )


def too_narrow(accelerator: Accelerator, files: Sequence[DeviceFile], unmatched: Sequence[str]) -> str | None:
    """Return why a file that devicePaths does not match seems to be an accelerator like those that it matches."""
    families = {*map(family, accelerator.device_paths), *(family(file.path) for file in files)}
    siblings = [path for path in unmatched if family(path) in families]
    if not siblings:
        return None
    return (
        f"it also has {listed(siblings)}, which devicePaths ({listed(accelerator.device_paths)}) does not match. "
        f"Set devicePaths to {_pattern_for(siblings)}, or list what is no accelerator under controlDevices"
    )


def wrong_files(accelerator: Accelerator, files: Sequence[DeviceFile], unmatched: Sequence[str]) -> str | None:
    """For a container that was allocated a device, return why that device seems to be among the unmatched files."""
    if any(is_numbered(file.path) for file in files):
        return None
    is_any_open = any(file.is_openable for file in files)
    if not (any(map(is_numbered, unmatched)) if is_any_open else unmatched):
        return None
    return not_matched(accelerator, unmatched)


def not_matched(accelerator: Accelerator, unmatched: Sequence[str]) -> str:
    """Return what to change in the profile, for files that may be accelerators."""
    return (
        f"it has {listed(unmatched)}, which devicePaths ({listed(accelerator.device_paths)}) does not match. "
        f"If that is the accelerator, set devicePaths to {_pattern_for(unmatched)}. "
        "If not, list it under controlDevices"
    )
