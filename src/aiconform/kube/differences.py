"""Compares an object that was sent to the API server with the object that it stored, field by field."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from aiconform.kube.objects import Json, amount

_LONGEST_VALUE = 160
# The API server rewrites quantities, such as 1000m to 1. Under these fields, text is only text.
_TEXT_FIELDS = re.compile(r"\b(env|labels|annotations|nodeSelector|data|headers)\b")
# The API server leaves out most empty values, but not this one. Without it, an HPA waits 5 minutes.
_KEPT_WHEN_ZERO = ".stabilizationWindowSeconds"


@dataclass(frozen=True)
class Difference:
    """One field that differs. `sent` is None for an added field, and `stored` is None for a removed one."""

    field: str  # such as spec.containers[probe].env[TZ].value
    sent: Any
    stored: Any

    @property
    def is_added(self) -> bool:
        return self.sent is None

    def __str__(self) -> str:
        if self.is_added:
            return f"{self.field} was added as {_short(self.stored)}"
        if self.stored is None:
            return f"{self.field} was removed"
        return f"{self.field} was changed from {_short(self.sent)} to {_short(self.stored)}"


def _short(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."


def _is_same_quantity(field: str, sent: Any, stored: Any) -> bool:
    if _TEXT_FIELDS.search(field) or not all(isinstance(value, str | int | float) for value in (sent, stored)):
        return False
    try:
        return amount(str(sent)) == amount(str(stored))
    except (ValueError, ArithmeticError):
        return False


def _item_key(items: list[Any]) -> str | None:
    """Return the field that identifies each item of a list, as in a strategic merge patch, or None."""
    for key in ("mountPath", "name"):
        if all(isinstance(item, dict) and isinstance(item.get(key), str) for item in items):
            return key
    return None


def _pairs(field: str, sent: list[Any], stored: list[Any]) -> Iterator[tuple[Any, Any, Any]]:
    """Yield the label, the sent item and the stored item for each item of two lists. A missing one is None."""
    if key := _item_key([*sent, *stored]):
        # Of two items with one name the last wins, as it does among a container's variables.
        before, after = ({item[key]: item for item in items} for items in (sent, stored))
        yield from ((name, before.get(name), after.get(name)) for name in before | after)
        return
    unpaired = dict(enumerate(stored))
    altered = []
    for index, item in enumerate(sent):  # an item that only moved, or gained defaults, is still the same item
        for candidate in sorted(unpaired, key=lambda other: other != index):
            if all(difference.is_added for difference in _compare(field, item, unpaired[candidate])):
                yield index, item, unpaired.pop(candidate)
                break
        else:
            altered.append(index)
    for index in altered:
        yield index, sent[index], unpaired.pop(index, None)
    yield from ((index, None, item) for index, item in unpaired.items())


def _compare(field: str, sent: Any, stored: Any) -> Iterator[Difference]:
    if sent == stored or (stored is None and not sent and not field.endswith(_KEPT_WHEN_ZERO)):
        return
    present = [value for value in (sent, stored) if value is not None]
    if all(isinstance(value, dict) for value in present):
        for key in (sent or {}) | (stored or {}):
            inner = f"{field}.{key}" if key.isidentifier() else f"{field}[{key}]"
            yield from _compare(inner.lstrip("."), (sent or {}).get(key), (stored or {}).get(key))
    elif all(isinstance(value, list) and all(isinstance(item, dict) for item in value) for value in present):
        for label, before, after in _pairs(field, sent or [], stored or []):
            if before is None or after is None:
                yield Difference(f"{field}[{label}]", before, after)
            else:
                yield from _compare(f"{field}[{label}]", before, after)
    elif not _is_same_quantity(field, sent, stored):
        yield Difference(field, sent, stored)


def _settings(obj: Json) -> Json:
    """Return what the author of an object sets: not its status, and of its metadata only labels and annotations."""
    metadata = {key: obj.get("metadata", {}).get(key) for key in ("labels", "annotations")}
    own = {key: value for key, value in obj.items() if key not in ("apiVersion", "kind", "status")}
    return own | {"metadata": metadata}


def differences(sent: Json, stored: Json) -> list[Difference]:
    """Return each field that was added, changed or removed. The API server's defaults count as added."""
    return list(_compare("", _settings(sent), _settings(stored)))
