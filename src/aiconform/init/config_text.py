"""Renders the config that `aiconform init` writes: its settings, and then suggestions that are commented out."""

import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from aiconform import yaml_output
from aiconform.checks.advice import Advice
from aiconform.doctor.starter_config import commented
from aiconform.kube.objects import Json

EXAMPLES = Path(__file__).with_name("examples.yaml")
WIDTH = 117  # of a comment's text


def _examples(settings: Json) -> Iterator[str]:
    """Yield the commented example for each add-on that the settings do not describe."""
    for block in EXAMPLES.read_text().split("\n\n"):
        if settings.keys().isdisjoint(yaml.safe_load(block)):
            yield ""
            yield from (f"#{line}" if line.startswith("#") else f"# {line}" for line in block.splitlines())


def render(heading: Sequence[str], settings: Json, advice: Sequence[Advice]) -> str:
    """Return the file. No key is in it twice, so that any block can be uncommented."""
    unset = [entry for entry in advice if settings.keys().isdisjoint(entry.lines)]
    wrapped = [line for text in heading for line in textwrap.wrap(text, WIDTH, break_on_hyphens=False)]
    lines = list(commented(wrapped, unset))
    end_of_heading = len(wrapped)
    if settings:
        lines[end_of_heading:end_of_heading] = ["", *yaml_output.dump(settings, sort_keys=False).splitlines(), ""]
    return "\n".join([*lines, *_examples(settings)]) + "\n"
