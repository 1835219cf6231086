"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer


def _requirements() -> list[str]:
    from aiconform.checklist import CATEGORY_OF

    return list(CATEGORY_OF)


Kubeconfig = Annotated[Path | None, typer.Option(metavar="FILE", help="Default: $KUBECONFIG, or ~/.kube/config.")]
Context = Annotated[str | None, typer.Option(metavar="NAME", help="Default: the kubeconfig's current context.")]
Config = Annotated[Path | None, typer.Option(metavar="FILE", envvar="AICONFORM_CONFIG", help="A YAML config.")]
Output = Annotated[
    Path | None, typer.Option("-o", "--output", metavar="DIR", help="Default: a new folder in reports/.")
]

Requirements = Annotated[
    list[str] | None,
    typer.Option("-r", "--requirement", metavar="ID", help="Take this id; repeatable.", autocompletion=_requirements),
]
Skip = Annotated[
    list[str] | None, typer.Option(metavar="ID", help="Leave this id out; repeatable.", autocompletion=_requirements)
]
Scenarios = Annotated[
    list[str] | None,
    typer.Option("--scenario", metavar="TEXT", help="Take the scenarios whose <id>/<name> has this text; repeatable."),
]
Strictness = Annotated[
    Literal["baseline", "full", "strict"] | None,
    typer.Option(
        help="Which scenarios count: those of the CNCF's test plans, also those of the requirements' text, "
        "or also the advisory ones. Default: full."
    ),
]
Checklist = Annotated[str | None, typer.Option(metavar="1.37", help="Default: the server's minor version.")]
Everything = Annotated[bool, typer.Option("--all", help="Take every known id, on the checklist or not.")]
Profile = Annotated[str | None, typer.Option(metavar="NAME", help="Take one category, such as kubeflow.")]
