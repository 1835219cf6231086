"""Checks whether this machine can run the lab. It imports none of the packages of the `lab` extra."""

import importlib.util
import os
import platform
import shutil
from pathlib import Path

from aiconform.lab.shell import LabError

CAP_SYS_ADMIN = 21
NO_EXTRA = "it needs the lab extra: install aiconform[lab], as `pip install '.[lab]'` does in a clone"


def obstacle() -> str | None:
    """Return the reason that the lab cannot run on this machine, or None if it can."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return f"it needs Linux on x86-64, and this is {platform.system()} on {platform.machine()}"
    if not all(map(importlib.util.find_spec, ("cryptography", "grpc", "rattler"))):
        return NO_EXTRA
    if os.geteuid() != 0:
        return "it needs root"
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    if not int(status["CapEff"], 16) >> CAP_SYS_ADMIN & 1:
        return "it needs CAP_SYS_ADMIN, which a container has only when privileged"
    if not Path("/dev/loop-control").exists():
        return "it needs loop devices, and there is no /dev/loop-control"
    for program in ("apt-get", "dpkg-deb", "unshare", "nsenter", "mount", "ldd"):
        if not shutil.which(program):
            return f"it needs {program}, which is not on the PATH"
    return None


def check_extra(module: str) -> None:
    """Raise unless this module of the `lab` extra is installed."""
    if not importlib.util.find_spec(module):
        raise LabError(NO_EXTRA)


def check() -> None:
    """Raise unless the lab can run on this machine."""
    if reason := obstacle():
        raise LabError(f"the lab cannot run here: {reason}.\nTo test a cluster that you already have, use `make run`.")
