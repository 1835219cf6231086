"""Renders the history as a single file, with no scripts and no external resources."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from urllib.parse import quote

from aiconform.report.history import changes, trends
from aiconform.report.history.fleet import Fleet
from aiconform.report.history.runs import Run
from aiconform.report.model import Verdict
from aiconform.report.templating import environment

# How many of each the page shows, so that a browser can open it whatever the reports hold.
LIMITS = {"strip": 14, "columns": 6, "unfolded": 5, "failing": 500, "rows": 200}


def _by_verdict(run: Run) -> list[tuple[Verdict, list[str]]]:
    names = {
        verdict: [name for name, result in run.results.items() if result.verdict is verdict] for verdict in Verdict
    }
    return [(verdict, names[verdict]) for verdict in Verdict if names[verdict]]


def render(fleet: Fleet, folder: Path) -> Iterator[str]:
    """Return the HTML page, in pieces. Its links are relative to `folder`, which must hold no symbolic link."""

    @functools.cache
    def link(run: Run) -> str:
        return quote(os.fsencode(os.path.relpath(run.page, folder))) if run.page else ""

    templates = environment(Path(__file__).with_name("templates"))
    templates.filters |= {
        "age": lambda when: f"{(fleet.now - when).days} days ago",
        "day": lambda when: when.date().isoformat(),
        "minute": lambda when: when.isoformat(" ")[:16],
        "link": link,
        "median": median,
        "results": lambda runs, name: [run.results.get(name) for run in runs],
        "results_in": lambda names, run: [run.results.get(name) for name in names],
        "by_verdict": _by_verdict,
    }
    templates.globals |= {
        "fleet": fleet,
        "limits": LIMITS,
        "rules": trends,
        "between": functools.cache(changes.between),
    }
    return templates.get_template("history.html").generate()
