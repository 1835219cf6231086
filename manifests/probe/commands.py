"""Runs the commands of an accelerator's profile, which identify a device or put load on it."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from . import Any, Json

PATH = "$path"
MOST_BYTES = 16384  # of a command's output
MOST_SHOWN = 300
LONGEST_ID = 128
STOP_SECONDS = 2  # from SIGTERM to SIGKILL


class CommandFailed(OSError):
    """A profile's command gave no usable result."""


def _shown(text: str) -> str:
    return repr(text.strip()[-MOST_SHOWN:])


class Process:
    """One run of a command. Its output goes to files, so a child that outlives it cannot block the probe."""

    def __init__(self, key: str, command: list[str], path: str) -> None:
        self.command = [argument.replace(PATH, path) for argument in command]
        self.title = f"{key} ({self.command[0]})"

    @contextlib.contextmanager
    def running(self, stdout: Any = subprocess.DEVNULL) -> Iterator[None]:
        """Start the command, and afterwards stop it with its children."""
        with tempfile.TemporaryFile() as self._stderr:
            try:
                self.process = subprocess.Popen(
                    self.command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=self._stderr, start_new_session=True
                )
            except OSError as error:
                raise CommandFailed(f"{self.title} could not be started: {error.strerror}") from error
            try:
                yield
            finally:
                self._stop()

    def members(self) -> list[int]:
        """Return the live processes of the command: its session, and any descendant that has left the session."""
        parents = {}
        found = []
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                state, parent, _, session, *_ = (folder / "stat").read_bytes().rpartition(b")")[2].split()
                if state == b"Z":
                    continue
                pid = int(folder.name)
                # In a container the probe is process 1, so a daemon that the command started becomes its child.
                if int(session) == self.process.pid or int(parent) == os.getpid() == 1:
                    found.append(pid)
                else:
                    parents[pid] = int(parent)
        for member in found:  # the list grows
            found += [pid for pid, parent in parents.items() if parent == member]
        return found

    def _stop(self) -> None:
        for number in (signal.SIGTERM, signal.SIGKILL):
            members = self.members()
            for pid in members:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)
            deadline = time.monotonic() + STOP_SECONDS
            while members and self.members() and time.monotonic() < deadline:
                time.sleep(0.02)
        self.process.poll()
        with contextlib.suppress(ChildProcessError):
            while os.getpid() == 1 and os.waitpid(-1, os.WNOHANG)[0]:  # process 1 must reap the orphans
                pass

    def failure(self, what: str) -> CommandFailed:
        """Return an error that ends with the last of what the command wrote to stderr."""
        size = os.fstat(self._stderr.fileno()).st_size
        text = os.pread(self._stderr.fileno(), MOST_BYTES, max(size - MOST_BYTES, 0)).decode(errors="replace")
        return CommandFailed(f"{self.title} {what}" + (f"; its stderr: {_shown(text)}" if text.strip() else ""))

    def has_ended(self, seconds: float) -> bool:
        """Wait that long for the command to end. Raise CommandFailed if it ends with an error."""
        try:
            status = self.process.wait(seconds)
        except subprocess.TimeoutExpired:
            return False
        if status < 0:
            raise self.failure(f"was killed by signal {-status}, as when it exceeds the container's memory limit")
        if status:
            raise self.failure(f"exited with status {status}")
        return True

    def has_open(self, device: os.stat_result) -> bool:
        """Return whether one of the command's processes has the device open now."""
        for pid in self.members():
            with contextlib.suppress(OSError):
                for descriptor in Path(f"/proc/{pid}/fd").iterdir():
                    with contextlib.suppress(OSError):
                        if os.path.samestat(descriptor.stat(), device):
                            return True
        return False


def _printed_ids(args: Json, path: str, count: int) -> list[str]:
    """Run the identity command, and return the `count` different IDs that it must print."""
    run = Process("identityCommand", args["identity_command"], path)
    with tempfile.TemporaryFile() as output, run.running(output):
        if not run.has_ended(args["command_seconds"]):
            raise run.failure(f"did not end within {args['command_seconds']:g} s (timeouts.command)")
        text = os.pread(output.fileno(), MOST_BYTES, 0).decode(errors="replace")
        ids = [line.strip() for line in text.splitlines() if line.strip()]
        if not ids:
            raise run.failure("printed nothing")
        are_ids = all(" " not in line and line.isprintable() and len(line) <= LONGEST_ID for line in ids)
        if not are_ids or not len(ids) == len(set(ids)) == count:
            wanted = f"only the ID of {path}" if path else f"a different ID for each of the {count} open device file(s)"
            raise run.failure(f"printed {_shown(text)}, but must print {wanted}, as one word on a line")
        return ids


def identities(args: Json, paths: list[str]) -> list[str]:
    """Return the ID of each device file. The command runs once for each if it has $path, and otherwise once."""
    if any(PATH in argument for argument in args["identity_command"]):
        return [_printed_ids(args, path, 1)[0] for path in paths]
    return _printed_ids(args, "", len(paths))


def keep_busy(command: list[str], device: Path, is_on: Callable[[], bool], on_open: Callable[[], None]) -> None:
    """Run the load command over and over while `is_on`. Call `on_open` once it is seen to have the device open."""
    info = device.stat()
    was_open = False
    while is_on():
        run = Process("loadCommand", command, str(device))
        with run.running():
            while is_on() and not run.has_ended(0.1 if was_open else 0.01):
                if not was_open and run.has_open(info):
                    was_open = True
                    on_open()
