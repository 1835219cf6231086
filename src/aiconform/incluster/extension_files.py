"""Sends the extensions to the Job. A Secret's keys cannot hold a path, so its volume maps each key to one."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path

from aiconform.errors import UsageError
from aiconform.kube.objects import Json
from aiconform.runner.extensions import loading

FOLDER = "extensions"  # beside the Job's config
MAX_SECRET_BYTES = 2**20  # Kubernetes' limit


def in_config(folders: Sequence[Path]) -> list[str]:
    """Return the value of `extensions` in the Job's config."""
    return [f"{FOLDER}/{extension.files.name}" for extension in loading.load(folders)]


def for_secret(folders: Sequence[Path], others: Mapping[str, str]) -> tuple[dict[str, str], list[Json]]:
    """Return the Secret's `data`, and the `items` of its volume. `others` are the files in its `stringData`."""
    files = {
        f"{FOLDER}/{extension.files.name}/{path}": content
        for extension in loading.load(folders)
        for path, content in extension.files.contents.items()
    }
    if not files:
        return {}, []
    if sum(map(len, files.values())) + sum(len(text.encode()) for text in others.values()) > MAX_SECRET_BYTES:
        raise UsageError("the extensions and the config add up to more than 1 MiB, which the Job's Secret cannot hold")
    keys = {f"extension-file-{number}": path for number, path in enumerate(files)}
    data = {key: base64.b64encode(files[path]).decode() for key, path in keys.items()}
    paths = keys | {name: name for name in others}
    return data, [{"key": key, "path": path} for key, path in paths.items()]
