"""Finds the placeholders in a config's templates that would be sent to the cluster unreplaced.

Only a whole value is replaced. Any other `$` may belong to a shell, nginx or a Go template, so it is an error only
where the text must be a Kubernetes name. Elsewhere one that looks like a placeholder gives a warning.
"""

import re
from collections.abc import Iterator, Sequence

from aiconform import suggestions

Location = tuple[str, ...]

VARIABLE = re.compile(r"(?<!\$)\$\{?([A-Za-z]\w*)")
DERIVED_NAME = re.compile(r"[a-z0-9-]+-\$[a-z]+(-[a-z0-9-]+)?|\$[a-z]+-[a-z0-9-]+")  # such as $gang-pg
OBJECT_NAMES = ("gang", "queue", "pool", "picker")  # the suite names these, so a name made from one refers to nothing
NAME_LIKE = re.compile(r"[a-z0-9./${}-]+")
# Under these keys, text is read by a program that may have variables of its own.
PROGRAM_KEYS = {"command", "args", "env", "data", "stringData"}
# In a Prometheus relabeling, `$name` is a group of the regular expression.
RELABELING_KEYS = {"regex", "replacement", "targetLabel"}
SIMILARITY = 0.7  # two swapped letters in a word of four give 0.75


def check(field: str, template: object, known: Sequence[str], unset: Sequence[str]) -> None:
    """Raise ValueError at the first `$` that cannot work. `unset` are the known ones with no value in this field."""
    available = [name for name in known if name not in unset]
    for location, text, name in _unreplaced(field, template, known, unset):
        meant = _meant(name, known)
        is_derived = meant in OBJECT_NAMES and DERIVED_NAME.fullmatch(text) and not PROGRAM_KEYS.intersection(location)
        if not is_derived and _own_path(location)[:2] != ["metadata", "labels"]:  # the API refuses a `$` in a label
            continue
        if text == f"${name}" and name in unset:
            problem = f"{text} has no value in {field}"
        elif name in known:
            problem = f"{text!r} would be sent as it is, since ${name} is replaced only where it is the whole value"
        else:
            problem = f"unknown placeholder ${name} in {text!r}{_hint(meant)}"
        raise ValueError(f"{'.'.join(location)}: {problem}; placeholders here: {', '.join(available)}")


def warnings(field: str, template: object, known: Sequence[str], unset: Sequence[str]) -> Iterator[str]:
    """Yield a line for each text that may hold a placeholder. It leaves out the text, which may be a secret."""
    for location, text, name in _unreplaced(field, template, known, unset):
        if text == f"${name}" and name in unset:
            problem = f"${name} has no value in {field}, and is sent as it is"
        elif name in known:
            problem = f"${name} is sent as it is, since only a whole value is replaced"
        else:
            problem = f"${name} is sent as it is{_hint(_meant(name, known))}"
        yield f"{'.'.join(location)}: {problem}"


def _unreplaced(
    field: str, template: object, known: Sequence[str], unset: Sequence[str]
) -> Iterator[tuple[Location, str, str]]:
    """Yield the location, the text and the placeholder's name, for each text that seems to hold a placeholder."""
    for location, text in _texts(template, (field,)):
        if text.startswith("$") and text[1:] in known:
            name = text[1:] if text[1:] in unset else None
        else:
            name = _placeholder_inside(text, location, known)
        if name:
            yield location, text, name


def _meant(name: str, known: Sequence[str]) -> str | None:
    return suggestions.nearest(name, known, SIMILARITY)


def _hint(meant: str | None) -> str:
    return f" (is it ${meant}, which must be the whole value?)" if meant else ""


def _texts(node: object, location: Location) -> Iterator[tuple[Location, str]]:
    """Yield each key and each string in a template, with the keys that lead to it."""
    if isinstance(node, str):
        yield location, node
    elif isinstance(node, list):
        for index, item in enumerate(node):
            is_script = index > 0 and re.fullmatch(r"-[a-z]*c", str(node[index - 1]))
            if not is_script:
                yield from _texts(item, (*location, str(index)))
    elif isinstance(node, dict):
        for key, value in node.items():
            yield location, key
            if _own_path((*location, key)) != ["metadata", "name"]:  # the suite overwrites that
                yield from _texts(value, (*location, key))


def _own_path(location: Location) -> list[str]:
    """Return the keys from the top of the object or pod fragment."""
    return [key for key in location[1:] if not key.isdigit()]


def _placeholder_inside(text: str, location: Location, known: Sequence[str]) -> str | None:
    is_script = re.search(r"\s", text) and "annotations" not in location
    if is_script or RELABELING_KEYS.intersection(location):
        return None
    is_name = NAME_LIKE.fullmatch(text) and not PROGRAM_KEYS.intersection(location)
    return next((name for name in VARIABLE.findall(text) if is_name or _meant(name, known)), None)
