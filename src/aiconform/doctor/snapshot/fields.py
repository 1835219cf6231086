"""The fields of an object that a snapshot keeps, and their types. `data/snapshot-fields.yaml` lists them."""

import functools
import re
from collections.abc import Collection, Iterator
from typing import Any

import yaml

from aiconform.config.base import DATA
from aiconform.documents import overlay
from aiconform.kube.objects import Json
from aiconform.providers.monitoring import remote_write
from aiconform.submission import privacy

Location = tuple[str | int, ...]

_QUANTITY = re.compile(r"[+-]?(\d{1,30}\.?\d{0,30}|\.\d{1,30})([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d{1,2})?", re.ASCII)
_WORD = re.compile(r"[\w-]+")
_URL_FLAG = re.compile(r"(?P<flag>[\w-]+)=(?P<scheme>https?://)(?:.*@)?(?P<host>[\w.-]+(?::\d+)?)(?:[/?#].*)?")
_TEXT = ("text", "flags", "status", "cloud", "remoteWrite")
_EXPECTED = {"int": "a whole number", "bool": "true or false", "port": "a number or a name", "quantity": "a quantity"}
_STORED_AS = {"env": [{"name": "text", "value": "text"}], "isSet": {}, "defaults": {}}
# The API server adds a timeout to the URL of a webhook, and its errors quote that.
_QUERY = re.compile(r"(/[^\s/?\"']*\?)(?!timeout=\d+s(?![\w&]))[\w.%-]+=[^\s\"']*")


@functools.lru_cache(maxsize=100_000)  # most labels repeat on every node
def scrub(text: str) -> str:
    """Remove what looks like a credential, and the login and query of each URL, which need not look like one."""
    return _QUERY.sub(rf"\1{privacy.REMOVED}", privacy.URL_LOGIN.sub(privacy.REMOVED, privacy.scrub(text)))


@functools.cache
def _table() -> Json:
    return dict(yaml.load((DATA / "snapshot-fields.yaml").read_text(), yaml.CSafeLoader))


@functools.cache
def shape_of(resource: str) -> Json:
    """Return the fields that are kept of a resource, such as v1/pods, in any version of its API."""
    *group, _, plural = resource.split("/")
    table = _table()
    return dict(overlay(table["everyObject"], table["resources"].get(".".join([plural, *group]), table["otherwise"])))


def _is_leaf_of(value: Any, kind: str) -> bool:
    if kind == "quantity":
        return type(value) in (str, int) and bool(_QUANTITY.fullmatch(str(value)))
    if type(value) is int:
        return kind in ("int", "port") and abs(value) < 2**63
    return kind == "bool" if type(value) is bool else type(value) is str and kind in (*_TEXT, "port")


def _known_words(text: str, words: Collection[str]) -> str:
    return ",".join(word for word in _WORD.findall(text.lower()) if word in words)


def _variables(entries: list[Any]) -> list[Json]:
    """Keep the variables that detection asks about, each with only the known words of its value."""
    known = _table()["variables"]
    return [
        {"name": entry["name"], "value": _known_words(str(entry.get("value", "")), known[entry["name"]])}
        for entry in entries
        if isinstance(entry, dict) and str(entry.get("name")) in known
    ]


def _text(text: str, kind: str) -> str:
    if kind == "flags":
        if (found := _URL_FLAG.fullmatch(text)) and found["flag"] in _table()["urlFlags"]:
            return "{flag}={scheme}{host}".format_map(found.groupdict())
        return " ".join(flag for flag in _table()["flags"] if flag in text)
    if kind == "cloud":
        return f"{text.partition('://')[0]}://removed/" if "://" in text else ""
    if kind == "remoteWrite":
        return remote_write.outline(text)
    if kind == "status":
        return "\n".join(re.findall(_table()["statusLines"], text, re.MULTILINE))
    return scrub(text)


def _fits(value: Any, shape: Any) -> bool:
    """Return whether a value has the right type, without looking inside it."""
    if value is None:
        return True
    if isinstance(shape, dict) or shape in ("isSet", "defaults"):
        return isinstance(value, dict)
    return isinstance(value, list) if isinstance(shape, list) or shape == "env" else _is_leaf_of(value, shape)


def _item_shape(item: Any, alternatives: list[Any]) -> Any:
    return next((shape for shape in alternatives if _fits(item, shape)), alternatives[0])


def _defaults(schema: Json) -> Json:
    """Return the parts of an OpenAPI schema that lead to a default."""
    properties = {name: _defaults(inner) for name, inner in (schema.get("properties") or {}).items()}
    kept = {"default": schema["default"]} if "default" in schema else {}
    if with_defaults := {name: inner for name, inner in properties.items() if inner}:
        kept["properties"] = with_defaults
    return kept


def _kept(value: Any, shape: Any) -> Any:
    if value is None:
        return None
    if shape == "env":
        return _variables(value)
    if shape == "isSet":
        return {"isSet": True} if value else {}
    if shape == "defaults":
        return _defaults(value)
    if isinstance(shape, list):
        items = [_kept(item, inner) for item in value if _fits(item, inner := _item_shape(item, shape))]
        return list(filter(None, items)) if shape[0] == "flags" else items
    if not isinstance(shape, dict):
        return _text(value, shape) if isinstance(value, str) else value
    kept = {}
    for key, item in value.items():
        inner = shape.get(key, shape.get("*"))
        if inner and _fits(item, inner):
            is_credential = key not in shape and inner == "text" and _is_secret_name(key)
            kept[key] = privacy.REMOVED if is_credential else _kept(item, inner)
    return kept


@functools.lru_cache(maxsize=10_000)
def _is_secret_name(key: str) -> bool:
    return bool(privacy.SECRET_NAME.search(key))


def kept(resource: str, obj: Json, named_annotations: Collection[str]) -> Json:
    """Return the fields of an object that a snapshot keeps. Nodes and Gateways also keep `named_annotations`."""
    shape = shape_of(resource)
    if resource.endswith(("/nodes", "/gateways")):
        shape = overlay(shape, {"metadata": {"annotations": dict.fromkeys(named_annotations, "text")}})
    return dict(_kept(obj, shape))


def _wrong(value: Any, shape: Any, location: Location) -> Iterator[tuple[Location, str]]:
    shape = _STORED_AS.get(shape, shape) if isinstance(shape, str) else shape
    if not _fits(value, shape):
        if isinstance(shape, str):
            yield location, f"expected {_EXPECTED.get(shape, 'text, which may need quotes')}"
        else:
            yield location, "expected a list" if isinstance(shape, list) else "expected keys and values"
    elif isinstance(value, list):
        for index, item in enumerate(value):
            if item is None:
                yield (*location, index), "an item of a list cannot be empty"
            yield from _wrong(item, _item_shape(item, shape), (*location, index))
    elif isinstance(value, dict):
        for key, item in value.items():
            if not isinstance(key, str):
                yield (*location, str(key)), "expected a key that is text, which may need quotes"
            elif inner := shape.get(key, shape.get("*")):
                yield from _wrong(item, inner, (*location, key))


def first_wrong(resource: str, obj: Json) -> tuple[Location, str] | None:
    """Return the first field that has the wrong type, and what was expected. A field that is not listed may be any."""
    if wrong := next(_wrong(obj, shape_of(resource), ()), None):
        return wrong
    return None if (obj.get("metadata") or {}).get("name") else (("metadata", "name"), "every object needs a name")
