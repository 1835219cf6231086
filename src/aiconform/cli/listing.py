"""`aiconform list`: prints the requirements and their scenarios."""

import json
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aiconform.lab.faults import FAULTS

if TYPE_CHECKING:
    from aiconform.runner.features import Feature

NO_STAND_IN = (
    "The lab has no stand-in for it. `make interop` breaks the real product, and `make check` sees each `Then` step "
    "fail on recordings of that product."
)


class Format(StrEnum):
    """The output formats of `aiconform list`."""

    TABLE = "table"
    YAML = "yaml"
    JSON = "json"
    MARKDOWN = "markdown"


def _page(features: "dict[str, Feature]") -> Iterator[str]:
    """Yield the paragraphs of the Markdown page that lists every scenario."""
    from aiconform.report.model import EXTENSION_PREFIX

    yield "# Scenarios"
    yield "What each scenario proves, and the lab faults that it catches. `make docs` generates this page."
    for requirement, feature in features.items():
        faults = [fault for fault in FAULTS.values() if fault.requirement == requirement]
        yield f"## `{requirement}`"
        if faults or requirement.startswith(EXTENSION_PREFIX):
            yield feature.description
        else:
            yield f"{feature.description} {NO_STAND_IN}"
        for scenario in feature.scenarios:
            yield f"### {scenario.name}{' (advisory)' if scenario.advisory else ''}"
            if scenario.baseline:
                yield "It is in the [baseline](strictness.md)."
            yield "\n".join(["```gherkin", *(f"{kind.title()} {text}" for kind, text in scenario.steps), "```"])
            yield "\n".join(f"- Catches `{f.name}`: {f.does}." for f in faults if scenario.name in f.breaks)
        inconclusive = [fault for fault in faults if not fault.breaks]
        if inconclusive:
            yield f"### Faults that leave `{requirement}` inconclusive"
            yield "\n".join(f"- `{fault.name}`: {fault.does}." for fault in inconclusive)


def command(
    output: Annotated[Format, typer.Option("--format", help="The output format.")] = Format.TABLE,
    config: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Also list the checks of this config's extensions.")
    ] = None,
) -> None:
    """List the requirements and their scenarios. Shows each one's level (MUST or SHOULD) in each checklist."""
    from rich.table import Table

    from aiconform import yaml_output
    from aiconform.checklist import CATEGORY_OF, LEVELS
    from aiconform.cli.terminal import console
    from aiconform.config import loader
    from aiconform.runner.features import by_requirement

    loader.load(config)
    features = by_requirement()
    if output is Format.MARKDOWN:
        typer.echo("\n\n".join(filter(None, _page(features))))
        return
    levels = {name: {release: ids[name] for release, ids in LEVELS.items() if name in ids} for name in CATEGORY_OF}
    scenarios = {name: features[name].scenarios if name in features else () for name in CATEGORY_OF}
    if output is Format.TABLE:
        table = Table("Requirement", *LEVELS, "Scenarios", box=None, pad_edge=False, collapse_padding=True)
        for name in CATEGORY_OF:
            table.add_row(name, *(levels[name].get(r, "-") for r in LEVELS), str(len(scenarios[name])))
        console().print(table)
        return
    requirements = [
        {
            "id": name,
            "category": category,
            "levels": levels[name],
            "title": features[name].title if name in features else "",
            "description": features[name].description if name in features else "",
            "scenarios": [
                {
                    "name": s.name,
                    "baseline": s.baseline,
                    "advisory": s.advisory,
                    "steps": [f"{kind.title()} {text}" for kind, text in s.steps],
                }
                for s in scenarios[name]
            ],
        }
        for name, category in CATEGORY_OF.items()
    ]
    document = {"requirements": requirements}
    as_json = output is Format.JSON
    typer.echo(json.dumps(document, indent=2) if as_json else yaml_output.dump(document, sort_keys=False).rstrip())
