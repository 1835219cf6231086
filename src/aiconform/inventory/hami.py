"""Reads the node annotation in which HAMi's device plugin registers its GPUs."""

from pydantic import BaseModel, TypeAdapter, ValidationError


class RegisteredDevice(BaseModel):
    """A GPU that HAMi registered. `count` is the number of pods that can share it."""

    id: str
    count: int = 0
    health: bool = False  # the JSON form leaves out false


_DEVICES = TypeAdapter(list[RegisteredDevice])


def annotation_keys(key: str) -> list[str]:
    """Return the key, and then the one that releases from before the project's renaming use."""
    return list(dict.fromkeys([key, key.replace("hami.io/", "4pd.io/")]))


def _from_text(entry: str) -> dict[str, object]:
    """Parse one device in the comma-separated format.

    Releases differ in how many fields come before the health, but it is the only field that is true or false.
    """
    fields = entry.split(",")
    return dict(zip(("id", "count"), fields, strict=False)) | {"health": "true" in fields[2:]}


def registered(annotation: str) -> list[RegisteredDevice]:
    """Return the annotation's devices, or none if it cannot be read.

    Newer releases write JSON. Older ones write each device's fields with commas, and end it with a colon.
    """
    try:
        if annotation.lstrip().startswith("["):
            return _DEVICES.validate_json(annotation)
        return _DEVICES.validate_python([_from_text(entry) for entry in annotation.strip().split(":") if entry])
    except ValidationError:
        return []
