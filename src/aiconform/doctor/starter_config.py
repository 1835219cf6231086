"""The commented config that `aiconform doctor --print-config` prints."""

import functools
from collections.abc import Iterator, Sequence

from aiconform.checks.advice import Advice
from aiconform.documents import overlay
from aiconform.report.text import one_line

NAMESPACE = Advice(
    "An existing namespace to run in. By default, each run creates its own.", {"namespace": "my-namespace"}
)
MIRROR = Advice(
    "A registry that mirrors the images in `aiconform images`, and its pull Secrets, as namespace/name.",
    {"images": {"registry": "mirror.example/library", "pullSecrets": ["default/mirror"]}},
)


def commented(heading: Sequence[str], advice: Sequence[Advice]) -> Iterator[str]:
    """Yield the lines of a config that sets nothing. Any block can be uncommented, since no two have the same key."""
    yield from (f"## {one_line(line)}" for line in heading)
    yield "## Lines with one # are settings: remove the # from those that you want."
    for key in dict.fromkeys(key for entry in advice for key in entry.lines):
        entries = [entry for entry in advice if key in entry.lines]
        yield ""
        yield from dict.fromkeys(f"## {one_line(entry.why)}" for entry in entries)
        merged = functools.reduce(overlay, (entry.lines for entry in entries))
        yield from (f"# {line}" for line in Advice("", merged).text)
