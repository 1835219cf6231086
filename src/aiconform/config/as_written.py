"""Turns a loaded config back into the settings that a person would write."""

from typing import Any

from pydantic import BaseModel, ValidationError

from aiconform.config import Config, built_in_accelerators
from aiconform.config.exporters import built_in_exporters


def _given(section: BaseModel) -> dict[str, Any]:
    return section.model_dump(mode="json", by_alias=True, exclude_unset=True)


def _loads_as(entry: dict[str, Any], section: BaseModel) -> bool:
    try:
        return type(section).model_validate(entry).model_dump() == section.model_dump()
    except ValidationError:
        return False


def _changes(section: BaseModel) -> dict[str, Any]:
    """Return what an entry changes in the built-in profile that has its name. It was merged over that."""
    entry = _given(section)
    built_in = _given(type(section).model_validate({"name": entry["name"]}))
    changes = {key: value for key, value in entry.items() if key == "name" or value != built_in.get(key)}
    # A key can matter though it has the built-in value: an exporter's `pod` turns off the built-in `nodeLabels`.
    return changes if _loads_as(changes, section) else entry


def as_written(config: Config, *, keep_defaults: bool = False) -> dict[str, Any]:
    """Return what a config sets, without what its profiles take from the built-in ones, which may change.

    With `keep_defaults`, a key that was given with its default value stays.
    """
    data = _given(config) if keep_defaults else config.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    for index, profile in enumerate(config.accelerators):
        if profile.name in built_in_accelerators():
            data["accelerators"][index] = _changes(profile)
    for index, exporter in enumerate(config.exporters):
        if exporter.name in built_in_exporters():
            data["exporters"][index] = _changes(exporter)
    return data
