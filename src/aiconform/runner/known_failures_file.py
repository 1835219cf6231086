"""Reads the files of --known-failures, or says in one line where and what is wrong with one."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path

import yaml

from aiconform import yaml_file
from aiconform.checklist import CATEGORY_OF
from aiconform.config.base import UnknownKey
from aiconform.errors import UsageError
from aiconform.report.model import EXTENSION_PREFIX, KnownFailure
from aiconform.report.text import one_line
from aiconform.runner import features
from aiconform.suggestions import did_you_mean

WHAT = "known failures"
MAX_BYTES = 1_000_000
MAX_TEXT = 1_000  # characters in one value; a report repeats the reason for each scenario
KEYS = list(KnownFailure.model_fields)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)")


def _error(path: Path, node: yaml.Node, problem: str) -> UsageError:
    return yaml_file.Unreadable(WHAT, path, problem, node.start_mark.line + 1)


def _is_null(node: yaml.Node) -> bool:
    return node.tag.endswith(":null")


def _day(text: str) -> date | None:
    """Return the day, in UTC, of a date or timestamp that starts with its year."""
    with contextlib.suppress(ValueError, OverflowError):
        if match := _YEAR_FIRST.fullmatch(text):
            return date(*map(int, match.groups()))
        moment = datetime.fromisoformat(text)
        return (moment.astimezone(UTC) if moment.tzinfo else moment).date()
    return None


@dataclass(frozen=True)
class Written:
    """An entry, with the place of each of its values."""

    entry: KnownFailure
    path: Path
    nodes: dict[str, yaml.Node]


def _values(path: Path, item: yaml.Node) -> dict[str, yaml.Node]:
    """Return an entry's values by key. They are nodes, so that each has its line, and the text as it was written."""
    if not isinstance(item, yaml.MappingNode):
        raise _error(path, item, f"an entry must have keys and values. The keys are {', '.join(KEYS)}")
    try:
        yaml.SafeLoader("").flatten_mapping(item)
    except yaml.MarkedYAMLError as error:
        raise _error(path, item, str(error.problem)) from error
    nodes: dict[str, yaml.Node] = {}
    for key, value in item.value:
        name = key.value if isinstance(key, yaml.ScalarNode) else "?"
        if name not in KEYS:
            raise _error(path, key, str(UnknownKey(name, KEYS)))
        if not isinstance(value, yaml.ScalarNode):
            raise _error(path, key, f"{name} must be one text. Put it in quotes, or write an entry for each value")
        if _is_null(value) or not one_line(value.value):  # an empty scenario must not come to mean every scenario
            raise _error(path, key, f"{name} is empty. If its value starts with #, put it in quotes")
        if len(value.value) > MAX_TEXT:
            raise _error(path, key, f"{name} is longer than {MAX_TEXT:,} characters")
        nodes[name] = value
    for name, field in KnownFailure.model_fields.items():
        if field.is_required() and name not in nodes:
            raise _error(path, item, f"the entry has no {name}. Each needs requirement, reason and until")
    return nodes


def _entry(path: Path, item: yaml.Node) -> Written:
    nodes = _values(path, item)
    texts = {name: one_line(node.value) for name, node in nodes.items()}
    if not (until := _day(texts["until"])):
        problem = f"until is {texts['until']!r}, and must be a date as year-month-day, such as 2027-03-31"
        raise _error(path, nodes["until"], problem)
    # JUnit shows a title after `<id>/` or `<label>/<id>/`.
    title = re.sub(rf"^(.*?/)??{re.escape(texts['requirement'])}/(?=.)", "", texts.get("scenario", ""))
    entry = KnownFailure(requirement=texts["requirement"], scenario=title, reason=texts["reason"], until=until)
    return Written(entry, path, nodes)


def _entries(path: Path) -> Iterator[Written]:
    for root in yaml_file.compose(path, WHAT, MAX_BYTES):
        if isinstance(root, yaml.SequenceNode):
            yield from (_entry(path, item) for item in root.value if not _is_null(item))
        elif not _is_null(root):
            raise _error(path, root, "expected a list, in which each entry starts with `- requirement:`")


def read(paths: Sequence[Path]) -> list[Written]:
    """Return the entries of all the files. Their names are checked later, with `require_known_names`."""
    return [written for path in paths for written in _entries(path)]


def require_known_names(entries: Sequence[Written]) -> None:
    """Raise UsageError for an unknown requirement or scenario. Call it once the config's extensions are loaded."""
    by_requirement = features.by_requirement() if entries else {}
    for written in entries:
        name = written.entry.requirement
        if name not in CATEGORY_OF:
            if name.startswith(EXTENSION_PREFIX):  # another flavour, which shares the file, may load it
                continue
            hint = did_you_mean(name, CATEGORY_OF, "`aiconform list` shows them")
            raise _error(written.path, written.nodes["requirement"], f"unknown requirement {name!r}; {hint}")
        titles = [one_line(spec.name) for spec in by_requirement[name].scenarios] if name in by_requirement else []
        if (title := written.entry.scenario) and title not in titles:
            hint = did_you_mean(title, titles, "`aiconform list --format yaml` shows the titles")
            raise _error(written.path, written.nodes["scenario"], f"{name} has no scenario {title!r}; {hint}")
