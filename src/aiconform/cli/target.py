"""Connects to the cluster, or finds the lab, that a command's options name."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from aiconform.cli import lab as lab_command
from aiconform.errors import UsageError
from aiconform.lab.layout import Lab

if TYPE_CHECKING:
    from aiconform.config import Config
    from aiconform.kube.client import Cluster


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """Provide a temporary folder, and delete it afterwards."""
    with tempfile.TemporaryDirectory(prefix="aiconform-") as folder:
        yield Path(folder)


def connect(kubeconfig: Path | None, context: str | None, config: "Config") -> "Cluster":
    """Return a client for the cluster, after checking that its API server answers."""
    from aiconform.kube.client import Cluster

    cluster = Cluster.connect(kubeconfig, context, retry_seconds=config.timeouts.api)
    cluster.version()
    return cluster


def lab_if(wanted: bool, kubeconfig: Path | None, context: str | None, *, running: bool) -> Lab | None:
    """Return the lab if --lab was given, and otherwise None."""
    if wanted and (kubeconfig or context):
        raise UsageError("--lab uses the lab's own kubeconfig, so it cannot be combined with --kubeconfig or --context")
    return lab_command.this_lab(running=running) if wanted else None
