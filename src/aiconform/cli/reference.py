"""`aiconform images` and `aiconform schema`. They need no cluster."""

import json
from enum import StrEnum
from typing import Annotated

import typer

from aiconform.cli import options


class Format(StrEnum):
    """The output formats of `aiconform images`."""

    NAMES = "names"
    PAIRS = "pairs"
    TABLE = "table"


class Described(StrEnum):
    """The files that `aiconform schema` has a JSON Schema for."""

    CONFIG = "config"
    REPORT = "report"


def images(
    config: options.Config = None,
    output: Annotated[
        Format,
        typer.Option("--format", help="pairs: each image's source and its name in your registry, for mirroring."),
    ] = Format.NAMES,
) -> None:
    """List the container images that a run may pull. The config's registry and overrides are applied."""
    from rich.table import Table

    from aiconform.cli.terminal import console
    from aiconform.config import loader
    from aiconform.providers import registry

    listed = registry.images(loader.load(config))
    if output is Format.TABLE:
        table = Table("Image", "Override", "Needed", box=None, pad_edge=False)
        for image in listed:
            table.add_row(image.name, image.key, image.needed)
        console().print(table)
        return
    for image in listed:
        typer.echo(f"{image.source} {image.name}" if output is Format.PAIRS else image.name)


def schema(of: Annotated[Described, typer.Argument()] = Described.CONFIG) -> None:
    """Print the JSON Schema of the config, or of report.json."""
    from aiconform.config.schema import schema as config_schema
    from aiconform.report import folder

    typer.echo(json.dumps(config_schema() if of is Described.CONFIG else folder.schema(), indent=2))
