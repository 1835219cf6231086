"""Finds the placeholders in a config's templates that would be sent to the cluster unreplaced.

Only a whole value is replaced. A `$` inside longer text may belong to a shell or a regular expression, so it is an
error only where it can hardly be anything but a placeholder.
"""

import difflib
import re
from collections.abc import Iterator, Sequence

Location = tuple[str, ...]

VARIABLE = re.compile(r"(?<!\$)\$\{?([A-Za-z]\w*)")
NAME_LIKE = re.compile(r"[a-z0-9./${}-]+")
# Under these keys, text is read by a program that may have variables of its own.
PROGRAM_KEYS = {"command", "args", "env", "data", "stringData"}
# In a Prometheus relabeling, `$name` is a group of the regular expression.
RELABELING_KEYS = {"regex", "replacement", "targetLabel"}
SIMILARITY = 0.7  # two swapped letters in a word of four give 0.75


def check(field: str, template: object, known: Sequence[str], unset: Sequence[str]) -> None:
    """Raises ValueError at the first such placeholder. `unset` are the known ones that have no value in this field."""
    available = [name for name in known if name not in unset]
    for location, text in _texts(template, (field,)):
        if text.startswith("$") and text[1:] in known:
            problem = f"{text} has no value in {field}" if text[1:] in unset else None
        else:
            problem = _problem_inside(text, location, known)
        if problem:
            raise ValueError(f"{'.'.join(location)}: {problem}; here there are: {', '.join(available)}")


def _texts(node: object, location: Location) -> Iterator[tuple[Location, str]]:
    """Yields each key and each string in a template, with the keys that lead to it."""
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
            if not _is_object_name((*location, key)):
                yield from _texts(value, (*location, key))


def _is_object_name(location: Location) -> bool:
    """Whether this is a template's own `metadata.name`, which the suite overwrites."""
    return [key for key in location[1:] if not key.isdigit()] == ["metadata", "name"]


def _problem_inside(text: str, location: Location, known: Sequence[str]) -> str | None:
    is_script = re.search(r"\s", text) and "annotations" not in location
    if is_script or RELABELING_KEYS.intersection(location):
        return None
    is_name = NAME_LIKE.fullmatch(text) and not PROGRAM_KEYS.intersection(location)
    for name in VARIABLE.findall(text):
        if name in known:
            return f"{text!r} would be sent as it is, since ${name} is replaced only where it is the whole value"
        if nearest := difflib.get_close_matches(name, known, 1, SIMILARITY):
            return f"unknown placeholder ${name} in {text!r} (is it ${nearest[0]}, which must be the whole value?)"
        if is_name:
            return f"unknown placeholder ${name} in {text!r}"
    return None
