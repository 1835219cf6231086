"""Options that several commands share."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from aiconform.errors import UsageError
from aiconform.report.text import clean

JOBS = 8  # the default of -j
MAX_LABEL = 100  # characters
MERGED = "Repeatable: a later file overrides an earlier one."


def _requirement_ids() -> list[str]:
    from aiconform.checklist import CATEGORY_OF

    return list(CATEGORY_OF)


def config_or_default(given: list[Path] | None) -> list[Path]:
    """Return the files of --config, or else $AICONFORM_CONFIG. That is one path, which Typer's `envvar` would split."""
    default = os.environ.get("AICONFORM_CONFIG")
    return given or ([Path(default)] if default else [])


def checked_label(given: str) -> str:
    """Return the value of --label without the spaces around it, or raise UsageError."""
    label = given.strip()
    if not label:
        raise UsageError("--label is empty. Name the flavour, as in --label eks-1.34, or leave out the option")
    if len(label) > MAX_LABEL:
        raise UsageError(f"--label has {len(label)} characters, and may have at most {MAX_LABEL}")
    if clean(label) != label or "\t" in label or len(label.splitlines()) > 1:
        raise UsageError(f"--label {label!r} has a control character, a line break or a byte that is not UTF-8")
    return label


Kubeconfig = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The kubeconfig. Default: $KUBECONFIG, or ~/.kube/config.")
]
Context = Annotated[
    str | None, typer.Option(metavar="NAME", help="The kubeconfig context. Default: the current context.")
]
CONFIG_HELP = f"aiconform's YAML config file. {MERGED} Default: $AICONFORM_CONFIG."
Config = Annotated[list[Path] | None, typer.Option(metavar="FILE", callback=config_or_default, help=CONFIG_HELP)]
Output = Annotated[
    Path | None,
    typer.Option("-o", "--output", metavar="DIR", help="The folder for the reports. Default: a new one in reports/."),
]

Requirements = Annotated[
    list[str] | None,
    typer.Option(
        "-r",
        "--requirement",
        metavar="ID",
        help="Select only this requirement (see `aiconform list`). Repeatable.",
        autocompletion=_requirement_ids,
    ),
]
Skip = Annotated[
    list[str] | None,
    typer.Option(metavar="ID", help="Skip this requirement. Repeatable.", autocompletion=_requirement_ids),
]
Scenarios = Annotated[
    list[str] | None,
    typer.Option(
        "--scenario",
        metavar="TEXT",
        help="Run only the scenarios whose <requirement>/<title> contains this text. Repeatable.",
    ),
]
Strictness = Annotated[
    Literal["baseline", "full", "strict"] | None,
    typer.Option(
        help="Which scenarios count towards a verdict. baseline: those in the CNCF's test plans. "
        "full (the default): also those that test the rest of each requirement's text. strict: also the advisory ones."
    ),
]
Label = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="Name the flavour of your product in every report and JUnit test name, such as eks-1.34. "
        f"Up to {MAX_LABEL} characters of any kind but control characters.",
    ),
]
KnownFailures = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="FILE",
        help="A YAML list of failures that keep their verdict, but do not decide the exit status. "
        "Repeatable: the lists add up.",
    ),
]
Checklist = Annotated[
    str | None,
    typer.Option(metavar="1.37", help="The Kubernetes version whose CNCF checklist to use. Default: the cluster's."),
]
Everything = Annotated[bool, typer.Option("--all", help="Select every requirement, even those not on the checklist.")]
Profile = Annotated[
    str | None, typer.Option(metavar="NAME", help="Select one category of requirements, such as kubeflow.")
]
