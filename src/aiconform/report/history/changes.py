"""What changed from one run to a later one: in the platform, and in how it was tested."""

from collections.abc import Iterator
from dataclasses import dataclass

from aiconform.report import platform
from aiconform.report.history.runs import Run, short

LINES = 20
WIDTH = 240


@dataclass(frozen=True)
class Changes:
    """The differences between two runs, and what could not be compared."""

    lines: list[str]
    unknown: list[str]


def _differences(before: dict[str, str], after: dict[str, str], absent: str) -> Iterator[str]:
    for name in before | after:
        old = before.get(name, absent)
        new = after.get(name, absent)
        if old != new:
            yield f"{name}: from {old} to {new}" if len(old + new) < WIDTH else f"{name} changed"


def _parts(seen: platform.Platform) -> dict[str, str]:
    """Return the version of each part by its name, also of a product whose images are not known."""
    versions = {part: ", ".join(found) for part, found in seen.versions().items() if not part.startswith("digest of ")}
    return {product.name: product.version or "found" for product in seen.products} | versions


def _looked_for(run: Run, unread: list[str], requirements: list[str]) -> bool:
    """Return whether a run would have found a part. A product is found only by testing one of its requirements."""
    if not requirements:
        return not unread
    tested = (name for name in requirements if name in run.results and run.results[name].scenarios)
    return not run.is_interrupted and any(name not in " ".join(unread) for name in tested)


def _in_only_one(before: Run, old: platform.Platform, after: Run, new: platform.Platform) -> Changes:
    """Return the parts that came or went. One that a run did not look for is not called a change."""
    found = Changes([], [])
    for which, has, run, lacks in (("earlier", old, after, new), ("later", new, before, old)):
        requirements = {product.name: product.requirements for product in has.products}
        others = _parts(lacks)
        unrecorded = others.keys() & (has.versions().keys() - lacks.versions().keys())  # only one has its images
        for part, version in _parts(has).items():
            if part in others:
                continue
            if not _looked_for(run, lacks.unread, requirements.get(part, [])):
                unrecorded.add(part)
            elif has is old:
                found.lines.append(f"{part}: from {version} to not found")
            else:
                found.lines.append(f"{part}: from not found to {version}")
        if unrecorded:
            found.unknown.append(f"Only the {which} run recorded: {', '.join(sorted(unrecorded))}")
    return found


def _unrecorded(run: Run) -> str:
    parts = {"the platform": run.platform, "the config": run.config}
    return " or ".join(name for name, part in parts.items() if part is None)


def _at_most(lines: list[str]) -> list[str]:
    more = [f"and {len(lines) - LINES} more"] if len(lines) > LINES else []
    return [*(short(line, WIDTH) for line in lines[:LINES]), *more]


def between(before: Run, after: Run) -> Changes:
    """Return what changed from one run to another."""
    lines = list(_differences(before.facts, after.facts, "none"))
    unknown: list[str] = []
    if before.platform and after.platform:
        if before.platform != after.platform:
            lines += platform.changes([before.platform, after.platform])
            only = _in_only_one(before, before.platform, after, after.platform)
            lines += only.lines
            unknown += only.unknown
        unknown += (f"Could not read {what}" for what in sorted({*before.platform.unread, *after.platform.unread}))
    if before.config is not None and after.config is not None:
        lines += _differences(before.config, after.config, "the default")
    earlier = _unrecorded(before)
    later = _unrecorded(after)
    if earlier and earlier == later:
        unknown.append(f"Neither run recorded {earlier}")
    else:
        sides = {"earlier": earlier, "later": later}
        unknown += (f"The {which} run did not record {parts}" for which, parts in sides.items() if parts)
    return Changes(_at_most(lines), _at_most(unknown))
