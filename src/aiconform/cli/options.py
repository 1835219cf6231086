"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Kubeconfig = Annotated[Path | None, typer.Option(metavar="FILE", help="Default: $KUBECONFIG, or ~/.kube/config.")]
Context = Annotated[str | None, typer.Option(metavar="NAME", help="Default: the kubeconfig's current context.")]
