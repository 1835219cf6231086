"""`aiconform list`."""

import json
from enum import StrEnum
from typing import Annotated

import typer


class Format(StrEnum):
    TABLE = "table"
    YAML = "yaml"
    JSON = "json"


def command(output: Annotated[Format, typer.Option("--format")] = Format.TABLE) -> None:
    """List the requirements, their level in each checklist, and the scenarios that judge them."""
    import yaml
    from rich.table import Table

    from aiconform.checklist import CATEGORY_OF, LEVELS
    from aiconform.cli.terminal import console
    from aiconform.runner import catalog

    features = catalog.by_requirement()
    levels = {name: {release: ids[name] for release, ids in LEVELS.items() if name in ids} for name in CATEGORY_OF}
    scenarios = {name: features[name].scenarios if name in features else () for name in CATEGORY_OF}
    if output is Format.TABLE:
        table = Table("Requirement", *LEVELS, "Scenarios", box=None, pad_edge=False, collapse_padding=True)
        for name in CATEGORY_OF:
            table.add_row(name, *(levels[name].get(r, "-") for r in LEVELS), str(len(scenarios[name]) or "none yet"))
        console().print(table)
        return
    requirements = [
        {
            "id": name,
            "category": category,
            "levels": levels[name],
            "title": features[name].title if name in features else None,
            "description": features[name].description if name in features else None,
            "scenarios": [
                {"name": s.name, "advisory": s.advisory, "steps": [f"{kind.title()} {text}" for kind, text in s.steps]}
                for s in scenarios[name]
            ],
        }
        for name, category in CATEGORY_OF.items()
    ]
    document = {"requirements": requirements}
    as_json = output is Format.JSON
    typer.echo(json.dumps(document, indent=2) if as_json else yaml.safe_dump(document, sort_keys=False).rstrip())
