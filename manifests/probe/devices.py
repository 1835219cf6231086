"""Describes every device file in the container, for `aiconform init`, which has no profile to go by."""

import os
import signal
import stat
from pathlib import Path

from . import Answer, Json
from .inspect import every_device_file, try_open

STANDARD_MAJORS = (1, 5, 136)  # /dev/null and its kin, and terminals. Reading one tells nothing, and may block
SECONDS_PER_FILE = 5


def time_out(*_: object) -> None:
    raise TimeoutError(0, f"no answer in {SECONDS_PER_FILE} seconds")


def examine(path: Path, info: os.stat_result, *, may_open: bool) -> Json:
    """Return a file's group and, if it may be opened, what each kind of identity gives for it."""
    is_standard = stat.S_ISCHR(info.st_mode) and os.major(info.st_rdev) in STANDARD_MAJORS
    found: Json = {"path": str(path), "is_standard": is_standard, "identities": {}}
    if info.st_mode & stat.S_IRGRP and not os.access(path, os.R_OK):
        found["needs_group"] = info.st_gid
    if may_open and not is_standard:
        for identity in ("pci", "read"):
            signal.alarm(SECONDS_PER_FILE)  # an unknown driver may ignore O_NONBLOCK
            result = try_open(path, identity)
            signal.alarm(0)
            if result.get("identities"):
                found["identities"][identity] = result["identities"][0]
            elif identity == "pci":
                found["error"] = result.get("error") or ""
    return found


def run(args: Json, answer: Answer) -> None:
    """Open only the files that are not in `known`, the paths that a pod with no accelerator has too."""
    signal.signal(signal.SIGALRM, time_out)
    known = args.get("known")
    files = [
        examine(path, info, may_open=known is not None and str(path) not in known)
        for path, info in every_device_file("/dev")
    ]
    answer({"files": files, "variables": sorted(os.environ)})  # a variable's value may be a secret
