"""Reads the node annotation in which HAMi's device plugin registers its GPUs."""

from pydantic import BaseModel, TypeAdapter, ValidationError


class RegisteredDevice(BaseModel):
    """A GPU, and how many slots HAMi makes of it."""

    id: str
    count: int = 0
    health: bool = False  # the JSON form leaves out false


_DEVICES = TypeAdapter(list[RegisteredDevice])
_FIELDS = ("id", "count", "memory", "cores", "type", "numa", "health")


def registered(annotation: str) -> list[RegisteredDevice]:
    """Return the annotation's devices, or none if it cannot be read.

    Newer releases write JSON. Older ones write each device's fields with commas, and end it with a colon.
    """
    try:
        if annotation.lstrip().startswith("["):
            return _DEVICES.validate_json(annotation)
        entries = [entry.split(",") for entry in annotation.strip().split(":") if entry]
        return _DEVICES.validate_python([dict(zip(_FIELDS, entry, strict=False)) for entry in entries])
    except ValidationError:
        return []
