"""Carries the files that the vendor's own evidence links name into the submission."""

import re
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from aiconform import user_files
from aiconform.submission import earlier, links, privacy, upstream
from aiconform.submission.template import Template


def named_by(template: Template, link: object) -> list[Path]:
    """Return the files beside the template that a link names: one file, those of a folder, or none for a URL.

    What aiconform wrote into a linked folder is left out, because it is from an earlier run.
    """
    local = links.local(template.home, link)
    if not local:
        return []
    source = template.home / local.name
    try:
        paths = [source]
        if source.is_dir():
            paths = [path for path in sorted(source.rglob("*")) if not earlier.is_our_file(template.home, path)]
        inside = [path for path in paths if path.is_file() and path.resolve().is_relative_to(template.home)]
    except OSError:  # validating the finished submission reports this link
        return []
    return [path for path in inside if path not in (template.home / "PRODUCT.yaml", template.path.resolve())]


def results(template: Template, entry: Any) -> list[upstream.ResultFile]:
    """Return the test result files that an entry links to."""
    theirs = (link for link in entry.get("evidence") or [] if not earlier.is_our_link(template, entry, link))
    paths = (path for link in theirs for path in named_by(template, link))
    return [found for path in paths if (found := upstream.linked(path))]


def drop_outdated_results(template: Template, release: str, *, has_new_results: bool) -> list[str]:
    """Remove the links to upstream results that are for another release, or that --upstream replaces.

    Return the notice to print, if there were any.
    """
    is_for_another_release = not template.is_for(release)

    def is_outdated(entry: Any, link: object) -> bool:
        if earlier.our_note(entry) and upstream.OUR_LINK.fullmatch(str(link)):
            return is_for_another_release or has_new_results
        paths = named_by(template, link) if is_for_another_release else []
        return bool(paths) and all(found and found.is_upstreams for found in map(upstream.linked, paths))

    removed = [link for e in template.entries() for link in template.remove_links(e, partial(is_outdated, e))]
    if not removed:
        return []
    names = ", ".join(dict.fromkeys(link.partition("#")[0] for link in removed))
    if is_for_another_release:
        why = f"They are not for Kubernetes {release}; give new ones with --upstream"
    else:
        why = "Those of --upstream replace them"
    return [f"The links to these results of the CNCF's suite were removed: {names}. {why}."]


def _content(path: Path) -> tuple[bytes, str]:
    """Return a file's bytes, and why it must stay out of the submission, which is empty if it may go in."""
    try:
        data = user_files.read(path, earlier.MAX_FILE_BYTES)
    except OSError as error:
        return b"", f"was not copied: {error.strerror}. Link to it by its URL instead."
    if line := privacy.line_of_credential(data):
        return b"", f"seems to contain a credential in line {line}, and was not copied. Check it, and add it yourself."
    return data, ""


def has_content(path: Path) -> bool:
    """Return whether a file is not blank, and may be copied."""
    return bool(_content(path)[0].strip())


def _free_prefix(template: Template, names: list[str], ours: Collection[str]) -> str:
    """Return the folder to put before the vendor's file names, so that they overwrite nothing: none, or own/."""
    if not any(name in ours for name in names):
        return ""
    prefix = "own/"
    while any((template.home / prefix / name).exists() for name in names):
        prefix += "own/"
    return prefix


def _left_behind(template: Template, linked: Collection[Path]) -> Iterator[str]:
    """Yield a notice of the vendor's files that are in their last submission's folder, but that no link names."""
    home = template.home
    if not re.fullmatch(r"v\d+\.\d+", home.parent.name):
        return
    others = (path for path in sorted(home.rglob("*")) if path.is_file() and path not in linked)
    own = (path for path in others if path != template.path.resolve() and not earlier.is_our_file(home, path))
    if names := [path.relative_to(home).as_posix() for path in own]:
        yield f"No evidence link names these files in {home}, so copy those that you still want: {', '.join(names)}."


def copy(template: Template, ours: Collection[str]) -> tuple[dict[str, bytes], list[str]]:
    """Return the linked files by their path in the submission, and the notices to print.

    A link is rewritten if it names the template's folder, or if its file has the path of one of `ours`.
    """
    home = template.home
    files = {}
    notices = []
    linked: set[Path] = set()
    for entry in template.entries():
        listed = entry.get("evidence") or []
        for number, link in enumerate(listed):
            paths = named_by(template, link)
            linked.update(paths)
            names = [path.relative_to(home).as_posix() for path in paths]
            prefix = _free_prefix(template, names, ours)
            if paths and (prefix or f"{home.parent.name}/{home.name}/" in link):
                local = links.resolve(home, link)
                fragment = f"#{local.fragment}" if local.fragment else ""
                listed[number] = f"{prefix}{local.name}{fragment}"
            for path, name in zip(paths, names, strict=True):
                data, problem = _content(path)
                if problem:
                    notices.append(f"{name} {problem}")
                    continue
                files[prefix + name] = data
                notices.append(f"Copied your {name} to {prefix}{name}" if prefix else f"Copied your {name}")
    return files, [*notices, *_left_behind(template, linked)]
