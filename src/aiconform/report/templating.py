"""Sets up Jinja2 for the HTML pages, so that text from a user or a cluster stays text in all of them."""

from pathlib import Path

import jinja2

from aiconform.report.text import clean


def environment(*folders: Path) -> jinja2.Environment:
    """Return an environment with the shared templates, and those in these folders."""
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, Path(__file__).with_name("templates")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: clean(value) if type(value) is str else value,  # leave our own Markup objects alone
    )
