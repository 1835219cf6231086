"""Reads a file that the user names, which may be huge or endless."""

import errno
from pathlib import Path
from typing import IO

MAX_BYTES = 20_000_000  # for a file that has no limit of its own


class TooLarge(OSError):
    """The file exceeds its limit. It is an OSError, so it is reported like any other file that cannot be read."""

    def __init__(self, max_bytes: int, name: str) -> None:
        super().__init__(errno.EFBIG, f"it is larger than {max_bytes // 10**6} MB", name)


def read_stream(stream: IO[bytes], name: str, max_bytes: int = MAX_BYTES) -> bytes:
    """Read a stream to its end, or raise TooLarge. A pipe or a device has no size to check beforehand."""
    data = stream.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise TooLarge(max_bytes, name)
    return data


def read(path: Path, max_bytes: int = MAX_BYTES) -> bytes:
    """Return a file's bytes, or raise TooLarge."""
    with path.open("rb") as stream:
        return read_stream(stream, str(path), max_bytes)
