"""Runs the programs that the lab is made of."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from aiconform.errors import UsageError


class LabError(UsageError):
    """The lab cannot do what was asked."""


def run(*argv: str | Path, **options: Any) -> str:
    """Run a command and return its output. Raise LabError if it fails."""
    try:
        done = subprocess.run(argv, capture_output=True, text=True, errors="replace", check=False, **options)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise LabError(f"cannot run {argv[0]}: {error}") from error
    if done.returncode:
        said = " ".join((done.stderr or done.stdout).strip().splitlines()[-3:])
        raise LabError(f"`{' '.join(map(str, argv))}` failed: {said}")
    return str(done.stdout)


def mount(*argv: str | Path) -> None:
    run("mount", "--no-mtab", *argv)  # otherwise it creates /run/mount on the host


class Services:
    """Keeps a set of programs running, and restarts one whose command line changed."""

    def __init__(self, logs: Path, prefix: str = "") -> None:
        self.logs = logs
        self.prefix = prefix
        self.running: dict[str, subprocess.Popen[bytes]] = {}

    def keep(self, wanted: Mapping[str, Sequence[str]]) -> set[str]:
        """Start the wanted programs, restart those that exited or changed, and stop the rest.

        Return the names of those that were started.
        """
        for name, process in list(self.running.items()):
            if process.poll() is not None or process.args != wanted.get(name):
                process.kill()
                process.wait()
                del self.running[name]
        missing = wanted.keys() - self.running.keys()
        for name in missing:
            with (self.logs / f"{self.prefix}{name}.log").open("ab") as log:
                self.running[name] = subprocess.Popen(wanted[name], stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        return missing
