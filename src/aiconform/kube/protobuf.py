"""Reads a few fields of a list in Kubernetes' protobuf encoding, which an API server writes far faster than JSON.

The field numbers are those of `generated.proto` in k8s.io/api and k8s.io/apimachinery, where they never change.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal, NamedTuple

from aiconform.kube.objects import Json

CONTENT_TYPE = "application/vnd.kubernetes.protobuf"
MAGIC = b"k8s\0"  # begins a response in this encoding
_LENGTH_DELIMITED = 2
_FIXED_SIZES = {1: 8, 5: 4}  # by wire type


class Field(NamedTuple):
    """A field to read: its name in JSON, and what it holds."""

    name: str
    kind: Literal["scalar", "message", "repeated", "quantities"] = "scalar"  # a scalar is a string or an integer
    fields: "Message" = MappingProxyType({})  # of a message, or of each of the repeated messages


Message = Mapping[int, Field]  # by field number

_QUANTITY_ENTRY = {1: Field("key"), 2: Field("value", "message", {1: Field("string")})}
_CONTAINER = {8: Field("resources", "message", {1: Field("limits", "quantities")}), 24: Field("restartPolicy")}
_NODE_NAME = {10: Field("nodeName")}
_CONTAINERS = {2: Field("containers", "repeated", _CONTAINER), 20: Field("initContainers", "repeated", _CONTAINER)}
POD_LIMITS = {2: Field("spec", "message", _NODE_NAME | _CONTAINERS)}
POD_PRIORITY = {
    1: Field("metadata", "message", {1: Field("name"), 3: Field("namespace")}),
    2: Field("spec", "message", _NODE_NAME | {25: Field("priority")}),
}


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Return the number at an offset, and the offset after it."""
    value = 0
    for shift in range(0, 70, 7):
        value |= (data[at] & 0x7F) << shift
        at += 1
        if data[at - 1] < 0x80:
            return value, at
    raise ValueError("a number is too long")


def _message(data: bytes, at: int, end: int, fields: Message) -> Json:
    """Return the wanted fields of the message between two offsets, and skip the others."""
    found: Json = {}
    while at < end:
        # This loop runs millions of times, so it reads the usual numbers, of one or two bytes, without a call.
        tag = data[at]
        if tag < 0x80:
            at += 1
        elif data[at + 1] < 0x80:
            tag += (data[at + 1] - 1) * 0x80
            at += 2
        else:
            tag, at = _varint(data, at)
        wire_type = tag % 8
        if wire_type in _FIXED_SIZES:
            at += _FIXED_SIZES[wire_type]
            continue
        number = data[at]  # an integer, or the length of anything else
        if number < 0x80:
            at += 1
        elif data[at + 1] < 0x80:
            number += (data[at + 1] - 1) * 0x80
            at += 2
        else:
            number, at = _varint(data, at)
        if wire_type == _LENGTH_DELIMITED:
            if tag // 8 in fields:
                _store(found, fields[tag // 8], data, at, at + number)
            at += number
        elif tag // 8 in fields:
            found[fields[tag // 8].name] = number - 2**64 if number >= 2**63 else number
    if at != end or end > len(data):
        raise ValueError("a field is cut short")
    return found


def _store(found: Json, field: Field, data: bytes, at: int, end: int) -> None:
    name, kind, fields = field
    if kind == "scalar":
        found[name] = data[at:end].decode()
    elif kind == "message":
        found[name] = _message(data, at, end, fields)
    elif kind == "repeated":
        found.setdefault(name, []).append(_message(data, at, end, fields))
    else:
        entry = _message(data, at, end, _QUANTITY_ENTRY)
        found.setdefault(name, {})[entry["key"]] = entry["value"]["string"]


def _object(data: bytes, fields: Message) -> Json:
    """Return these fields of the object in a response. Raise ValueError if it is damaged."""
    try:
        return dict(_message(data, len(MAGIC), len(data), {2: Field("raw", "message", fields)})["raw"])
    except LookupError:
        raise ValueError("a field is cut short or missing") from None


def status_message(data: bytes) -> str:
    """Return the message of the Status that comes with an error."""
    return str(_object(data, {3: Field("message")}).get("message", ""))


def page_of(data: bytes, fields: Message) -> Json:
    """Return a page of a list as JSON has it, with only these fields of each item."""
    page = {1: Field("metadata", "message", {3: Field("continue")}), 2: Field("items", "repeated", fields)}
    return {"metadata": {}, "items": []} | _object(data, page)
