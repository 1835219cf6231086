"""An entry of `evidence`: a URL, or a file in the submission's folder."""

import posixpath
import re
from dataclasses import dataclass
from pathlib import Path

PRODUCT_FOLDER = re.compile(r"v\d+\.\d+/[^/]+/")


class BadLink(Exception):
    pass


@dataclass(frozen=True)
class Local:
    name: str  # relative to the folder
    fragment: str


def is_url(link: str) -> bool:
    return link.startswith(("http://", "https://"))


def resolve(folder: Path, link: str) -> Local:
    """`folder` is absolute. Unlike the validator, this also refuses a symbolic link that leads out."""
    name, _, fragment = link.strip().removeprefix("file://").partition("#")
    name, own = name.strip().removeprefix("/"), f"{folder.parent.name}/{folder.name}/"
    if PRODUCT_FOLDER.match(name) and not name.startswith(own):
        raise BadLink("is in another product's or release's folder")
    name = posixpath.relpath(posixpath.normpath(f"{folder.as_posix()}/{name.removeprefix(own)}"), folder.as_posix())
    if name == "." or "\0" in name:
        raise BadLink("names no file")
    if name.partition("/")[0] == ".." or not Path(posixpath.realpath(folder / name)).is_relative_to(folder.resolve()):
        raise BadLink("leaves the submission's folder")
    return Local(name, fragment)
