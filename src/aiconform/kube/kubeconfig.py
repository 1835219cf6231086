"""Turns a kubeconfig into client settings, or into one message that names what is wrong with it."""

import logging
import os
from pathlib import Path
from typing import Any

import yaml
from kubernetes import client, config

from aiconform.errors import UsageError


class _Complaints(logging.Handler):
    """The client library only logs a failed credential plugin, and would carry on as anonymous."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


def _files(explicit: Path | None) -> list[Path]:
    listed = [Path(part) for part in os.environ.get("KUBECONFIG", "").split(os.pathsep) if part]
    candidates = [explicit] if explicit else listed or [Path.home() / ".kube/config"]
    if found := [path for path in candidates if path.is_file()]:
        return found
    raise UsageError(
        f"no kubeconfig at {', '.join(map(str, candidates))}.\n"
        "Set KUBECONFIG or pass --kubeconfig. To try the suite without a cluster, use `make demo`."
    )


def _read(path: Path) -> dict[str, Any]:
    try:
        document = yaml.safe_load(path.read_bytes()) or {}
    except OSError as error:
        raise UsageError(f"cannot read the kubeconfig {path}: {error.strerror}") from error
    except yaml.YAMLError as error:  # its text quotes the file, which may hold a token
        line = f" (line {mark.line + 1})" if (mark := getattr(error, "problem_mark", None)) else ""
        raise UsageError(f"the kubeconfig {path} is not valid YAML{line}") from None
    if not isinstance(document, dict):
        raise UsageError(f"{path} is not a kubeconfig")
    return document


def load(explicit: Path | None, context: str | None, scratch: Path | None) -> tuple[Any, str]:
    """Returns the client's settings and the context's name. Inline keys are written under `scratch`."""
    documents = {path: document for path in _files(explicit) if (document := _read(path))}
    where = ", ".join(map(str, documents or _files(explicit)))
    # As in kubectl, the first file wins. The library would take the last, which can be another cluster.
    context = context or next((d["current-context"] for d in documents.values() if d.get("current-context")), None)
    if not context:
        raise UsageError(f"the kubeconfig {where} has no current context; pass --context")
    settings, complaints = client.Configuration(), _Complaints()
    logging.getLogger().addHandler(complaints)
    try:
        known = [entry["name"] for document in documents.values() for entry in document.get("contexts") or []]
        if context not in known:
            raise UsageError(f"no context {context!r} in {where}; it has: {', '.join(known) or 'none'}")
        config.load_kube_config(
            os.pathsep.join(map(str, documents)),
            context,
            settings,
            persist_config=False,
            temp_file_path=str(scratch) if scratch else None,
        )
    except UsageError:
        raise
    except Exception as error:  # other errors' text can hold a credential
        cause = error if isinstance(error, config.ConfigException) else f"it is malformed ({type(error).__name__})"
        raise UsageError(f"cannot use the kubeconfig {where}: {str(cause).splitlines()[0]}") from None
    finally:
        logging.getLogger().removeHandler(complaints)
    if complaints.messages:
        raise UsageError(f"the credentials of context {context!r} failed: {complaints.messages[0].splitlines()[0]}")
    settings.retries = False
    return settings, context
