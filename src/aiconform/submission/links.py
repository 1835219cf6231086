"""Resolves the entries of `evidence` in a PRODUCT.yaml. Each is a URL, or a file in the submission's folder."""

import posixpath
import re
from dataclasses import dataclass
from pathlib import Path

PRODUCT_FOLDER = re.compile(r"v\d+\.\d+/[^/]+/")


class BadLink(Exception):
    """An evidence link that cannot be a file of this submission."""

    pass


@dataclass(frozen=True)
class Local:
    """A link to a file of the submission, and the text after its #."""

    name: str  # relative to the folder
    fragment: str


def is_url(link: str) -> bool:
    return link.startswith(("http://", "https://"))


def resolve(folder: Path, link: str) -> Local:
    """Return the file that a link names inside `folder`, which must be absolute.

    Unlike the CNCF's validator, this also rejects a symbolic link that points outside the folder.
    """
    name, _, fragment = link.strip().removeprefix("file://").partition("#")
    name = name.strip().removeprefix("/")
    own = f"{folder.parent.name}/{folder.name}/"
    if PRODUCT_FOLDER.match(name) and not name.startswith(own):
        raise BadLink("is in another product's or Kubernetes version's folder")
    name = posixpath.relpath(posixpath.normpath(f"{folder.as_posix()}/{name.removeprefix(own)}"), folder.as_posix())
    if name == "." or "\0" in name:
        raise BadLink("names no file")
    if name.partition("/")[0] == ".." or not Path(posixpath.realpath(folder / name)).is_relative_to(folder.resolve()):
        raise BadLink("points outside the submission's folder")
    return Local(name, fragment)


def local(folder: Path, link: object) -> Local | None:
    """Return the file that an entry of `evidence` names, or None for a URL or anything else that cannot be one."""
    if not isinstance(link, str) or is_url(link):
        return None
    try:
        return resolve(folder, link)
    except (BadLink, OSError):
        return None
