"""Reads an extension's files, and gives their digest."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

from aiconform import user_files
from aiconform.errors import UsageError

SUBFOLDERS = ("features", "steps", "providers", "manifests")
MAX_BYTES = 1_000_000  # a Job gets the files in a Secret, which holds 1 MiB
MAX_ENTRIES = 1000


class BadExtension(UsageError):
    """An extension that cannot be loaded."""

    def __init__(self, folder: Path, problem: str) -> None:
        super().__init__(f"extension {folder}: {problem}")


def _is_ignored(name: str) -> bool:
    """Return whether a file or folder is left by an editor, by Python or by a ConfigMap volume."""
    return name.startswith(".") or name.endswith("~") or name == "__pycache__"


def _entries(folder: Path) -> Iterator[Path]:
    """Yield everything below a folder. Symbolic links are followed, as Python's imports follow them."""
    for name in sorted(os.listdir(folder)):  # noqa: PTH208
        if not _is_ignored(name):
            yield folder / name
            if (folder / name).is_dir():
                yield from _entries(folder / name)


def _subfolders(folder: Path) -> list[Path]:
    """Return the subfolders to read. A check in a wrong place is refused, since it would drop out of runs unnoticed."""
    entries = sorted(folder.iterdir())
    for entry in entries:
        meant = "features" if entry.suffix == ".feature" else f"{entry.name.lower().removesuffix('s')}s"
        if meant in SUBFOLDERS and entry.name != meant and not _is_ignored(entry.name):
            raise BadExtension(folder, f"{entry.name} would not be read. Such files belong in {meant}/")
    return [entry for entry in entries if entry.name in SUBFOLDERS]


@dataclass(frozen=True)
class Files:
    """The contents of an extension's folder, by their paths within it."""

    folder: Path
    contents: dict[PurePosixPath, bytes]

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read the four subfolders, and nothing that lies beside them, such as a kubeconfig."""
        contents = {}
        size = 0
        try:
            subfolders = _subfolders(folder)
            for number, path in enumerate((path for top in subfolders for path in _entries(top)), 1):
                if number > MAX_ENTRIES:
                    raise BadExtension(folder, f"it has more than {MAX_ENTRIES:,} files and folders")
                if path.is_dir():
                    continue
                if not path.is_file():
                    raise BadExtension(folder, f"{path.relative_to(folder)} is a broken link, or not a regular file")
                data = user_files.read(path, MAX_BYTES)
                size += len(data)
                if size > MAX_BYTES:
                    raise BadExtension(folder, f"its files add up to more than {MAX_BYTES // 10**6} MB")
                contents[PurePosixPath(path.relative_to(folder).as_posix())] = data
        except OSError as error:
            raise BadExtension(folder, f"cannot read {error.filename}: {error.strerror}") from error
        for name in contents:
            if name.parts[0] == "features" and name.suffix not in (".feature", ".md"):
                raise BadExtension(folder, f"{name} would not be read. The name of a feature must end in .feature")
        return cls(folder, contents)

    @property
    def name(self) -> str:
        """The extension's name in reports."""
        return self.folder.name

    @property
    def digest(self) -> str:
        """The SHA-256 of what `sha256sum` prints for the files, in the order of their paths."""
        by_path = sorted((os.fsencode(path), data) for path, data in self.contents.items())
        lines = (b"%s  %s\n" % (hashlib.sha256(data).hexdigest().encode(), path) for path, data in by_path)
        return f"sha256:{hashlib.sha256(b''.join(lines)).hexdigest()}"

    def under(self, subfolder: str, *suffixes: str) -> list[PurePosixPath]:
        """Return the paths in a subfolder that have one of these endings."""
        return [path for path in self.contents if path.parts[0] == subfolder and path.suffix in suffixes]
