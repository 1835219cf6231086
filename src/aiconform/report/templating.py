"""Sets up Jinja2 for the HTML pages, so that text from a user or a cluster stays text in all of them."""

from pathlib import Path

import jinja2

from aiconform.report.text import clean


def _duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes >= 2 else f"{seconds:.1f} s"


def environment(*folders: Path) -> jinja2.Environment:
    """Return an environment with the shared templates, and those in these folders."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, Path(__file__).with_name("templates")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: clean(value) if type(value) is str else value,  # leave our own Markup objects alone
    )
    templates.filters["duration"] = _duration
    return templates
