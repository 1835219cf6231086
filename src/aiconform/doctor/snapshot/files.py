"""Reads and writes a snapshot's file. It may come from a stranger, so nothing in it is trusted."""

import contextlib
import json
import os
import signal
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import ValidationError

from aiconform import yaml_file
from aiconform.config.base import UnknownKey
from aiconform.doctor.snapshot import fields
from aiconform.doctor.snapshot.model import VERSION, Snapshot
from aiconform.errors import Inconclusive, UsageError
from aiconform.report.text import one_line
from aiconform.yaml_file import Unreadable

MAX_BYTES = 64_000_000
MAX_YAML_BYTES = 2_000_000
CPU_SECONDS = 10.0  # for a replay, and as much again for each megabyte of objects, which takes about 1 s


def refusal(path: Path, problem: object, line: int | None = None) -> Unreadable:
    """Return the error that refuses a file, as one short line whatever the file's own text is."""
    return Unreadable("snapshot", path, one_line(str(problem))[:500], line)


def read(path: Path) -> Snapshot:
    """Return the snapshot in a file, or raise a UsageError that names the file and what is wrong with it."""
    try:
        document = yaml_file.read_json_or_yaml(path, "snapshot", MAX_BYTES, MAX_YAML_BYTES)
    except Unreadable as error:
        raise refusal(path, error.problem, error.line) from error

    def wrong(location: Sequence[object], problem: str) -> Unreadable:
        return refusal(path, f"{'.'.join(str(part)[:100] for part in location)}: {problem}", document.line_of(location))

    version = document.data.get("snapshotVersion") if isinstance(document.data, dict) else None
    if version is None:
        raise refusal(path, "it is not a snapshot, since it has no snapshotVersion. `doctor --save-snapshot` makes one")
    if type(version) is not int or version < 1:
        raise wrong(["snapshotVersion"], f"expected a whole number, such as {VERSION}, with no quotes")
    if version > VERSION:
        raise refusal(path, f"its snapshotVersion is newer than {VERSION}, which this release reads. Upgrade aiconform")
    try:
        snapshot = Snapshot.model_validate(document.data)
    except ValidationError as invalid:
        first = invalid.errors(include_input=False)[0]
        cause = first.get("ctx", {}).get("error")
        if isinstance(cause, UnknownKey):
            raise wrong([*first["loc"], cause.key], str(cause)) from None
        problem = "expected keys and values" if first["type"] == "model_type" else first["msg"]
        raise wrong(first["loc"], problem) from None
    for resource, objects in snapshot.objects.items():
        for index, obj in enumerate(objects):
            try:
                found = fields.first_wrong(resource, obj)
            except ValueError:  # YAML can hold a number that Python refuses to print
                found = (), "a number has too many digits"
            if found:
                raise wrong(["objects", resource, index, *found[0]], found[1])
    return snapshot


class _OutOfTime(BaseException):
    """A replay used up its time. It is no Exception, so that detection cannot catch it."""


@contextlib.contextmanager
def _cpu_limit(seconds: float) -> Iterator[None]:
    def stop(*_: object) -> None:
        raise _OutOfTime

    if not hasattr(signal, "setitimer"):  # Windows
        yield
        return
    before = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


@contextlib.contextmanager
def blamed(path: Path, snapshot: Snapshot) -> Iterator[None]:
    """Refuse the file by name if replaying it fails, or never ends, as a regular expression in its config may not.

    Detection relies on the API server having validated each object, and a file's objects never passed one.
    """
    try:
        seconds = CPU_SECONDS * (1 + len(json.dumps(snapshot.objects, default=str, skipkeys=True)) // 10**6)
        with _cpu_limit(seconds):
            yield
    except _OutOfTime:
        raise refusal(path, f"replaying it did not end within {seconds:g} s of CPU time") from None
    except (UsageError, Inconclusive) as error:
        raise refusal(path, error) from error
    except KeyError as error:
        raise refusal(path, f"it is damaged: an object lacks the field {error}") from error
    except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise refusal(path, f"it is damaged: an object has a value that no API server gives ({error})") from error


def check_writable(path: Path) -> None:
    """Raise UsageError if a snapshot cannot be saved there. Call it before reading a cluster, which can be slow."""
    with _saving(path):
        if path.exists() and not path.is_file():
            raise UsageError(f"cannot save the snapshot {path}: it exists, and is not a regular file")
        tempfile.TemporaryFile(dir=Path(os.path.realpath(path)).parent).close()


@contextlib.contextmanager
def _saving(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot save the snapshot {path}: {error.strerror}") from error


def write(path: Path, snapshot: Snapshot) -> None:
    """Save a snapshot. A file that is there already is replaced only once the new one is whole."""
    data = snapshot.text().encode()
    if len(data) > MAX_BYTES:
        raise UsageError(
            f"cannot save the snapshot {path}: it would take {len(data) / 10**6:.0f} MB, and one may take "
            f"{MAX_BYTES // 10**6} MB. Save one of a smaller cluster that has the same add-ons"
        )
    target = Path(os.path.realpath(path))
    with _saving(path), tempfile.TemporaryDirectory(dir=target.parent, prefix=".aiconform-") as folder:
        draft = Path(folder) / "snapshot"
        with draft.open("wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
