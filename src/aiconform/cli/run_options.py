"""Saves the options of a run beside its report, for `run --rerun-failed`.

They name files on the user's machine, so they are not in report.json, which is published. That file has the rest:
the label, the strictness, the checklist and the requirements.
"""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from aiconform import user_files
from aiconform.cli import output
from aiconform.cli.options import JOBS
from aiconform.errors import UsageError
from aiconform.report.model import Model

FILE = output.RUN_OPTIONS
MAX_BYTES = 1_000_000


def _require_valid_path(path: Path) -> Path:
    if "\0" in str(path):
        raise ValueError("a path cannot hold a NUL character")
    return path


def _as_list(given: object) -> object:
    """Accept one path or none, as an earlier release saved its config."""
    return [given] if isinstance(given, str | Path) else given or []


_Path = Annotated[Path, AfterValidator(_require_valid_path)]
_Paths = Annotated[list[_Path], BeforeValidator(_as_list)]


class RunOptions(Model):
    """Where and how a run ran. It names files, and holds nothing from them."""

    config: _Paths = Field(default_factory=list)
    known_failures: _Paths = Field(default_factory=list)
    kubeconfig: _Path | None = None
    context: str | None = None
    lab: bool = False
    in_cluster: bool = False
    image: str | None = None
    jobs: int = Field(default=JOBS, ge=1)
    keep: bool = False

    def pinned_to(self, context: str) -> Self:
        """Return options that reach the same cluster from another folder or shell, whatever context is current."""
        changes: dict[str, object] = {
            "config": [path.absolute() for path in self.config],
            "known_failures": [path.absolute() for path in self.known_failures],
        }
        if not self.lab:
            listed = os.environ.get("KUBECONFIG", "")
            kubeconfig = self.kubeconfig or (Path(listed) if listed and os.pathsep not in listed else None)
            changes |= {"kubeconfig": kubeconfig and kubeconfig.absolute(), "context": context}
        return self.model_copy(update=changes)

    def cluster_arguments(self) -> list[str]:
        """Return the options that choose the cluster. kubectl and aiconform spell them alike."""
        named = {"kubeconfig": self.kubeconfig, "context": self.context}
        return [f"--{option}={value}" for option, value in named.items() if value]

    def arguments(self) -> list[str]:
        """Return these options as a command line has them."""
        named: dict[str, Sequence[object]] = {
            "config": self.config,
            "known-failures": self.known_failures,
            "image": [self.image],
            "jobs": [self.jobs],
        }
        flags = {"--lab": self.lab, "--in-cluster": self.in_cluster, "--keep": self.keep}
        given = [f"--{option}={value}" for option, values in named.items() for value in values if value]
        return [*self.cluster_arguments(), *given, *(flag for flag, is_on in flags.items() if is_on)]


class _File(Model):
    """The options, with the id of the report that they belong to."""

    run_id: str
    options: RunOptions


def save(options: RunOptions, folder: Path, run_id: str) -> None:
    """Write the options of the report `run_id`. A failure costs no result, and a rerun says that they are missing."""
    with contextlib.suppress(OSError, ValueError):  # JSON cannot hold a path that is not Unicode
        (folder / FILE).write_text(_File(run_id=run_id, options=options).model_dump_json(indent=2) + "\n", "utf-8")


def load(folder: Path, run_id: str) -> RunOptions | None:
    """Return the options of the report `run_id`, or None if the folder has none, or has another report's."""
    path = folder / FILE
    advice = "Delete it, and give the run's options on the command line"
    try:
        saved = _File.model_validate_json(user_files.read(path, MAX_BYTES).decode("utf-8-sig"))
    except FileNotFoundError:
        return None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}. {advice}") from error
    except UnicodeError as error:
        raise UsageError(f"{path} is damaged: it is not UTF-8 text. {advice}") from error
    except ValidationError as invalid:
        first = invalid.errors(include_input=False)[0]
        problem = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise UsageError(f"{path} is damaged: {problem}. {advice}") from None
    return saved.options if saved.run_id == run_id else None
