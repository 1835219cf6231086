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


def _in_only_one(before: platform.Platform, after: platform.Platform) -> Iterator[str]:
    """Yield the parts that one run did not record. It may not have tested them, so they are not called changes."""
    old, new = ({part for part in each.versions() if not part.startswith("digest of ")} for each in (before, after))
    for which, parts in (("earlier", old - new), ("later", new - old)):
        if parts:
            yield f"Only the {which} run recorded: {', '.join(sorted(parts))}"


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
            unknown += _in_only_one(before.platform, after.platform)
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
