"""Describes what a step sent to the API server, and what became of it."""

import json
import re
from dataclasses import dataclass
from typing import Any

import yaml

from aiconform import yaml_output
from aiconform.report.model import Answer, Request, Step
from aiconform.report.text import one_line

_PATH = re.compile(
    r"/(?:api|apis/(?P<group>[^/]+))/[^/]+(?:/namespaces/(?P<namespace>[^/]+))?"
    r"/(?P<plural>[^/]+)/(?P<name>[^/]*)(?:/(?P<subresource>[^/]+))?"
)
_DONE = {"create": "Created", "patch": "Patched", "delete": "Deleted"}


class _Dumper(yaml.CSafeDumper):
    """A YAML dumper that writes no anchors or aliases."""

    def ignore_aliases(self, data: object) -> bool:
        """Return True, so that the page is identical when it is rebuilt from report.json."""
        return True


_Dumper.add_representer(str, yaml_output.represent_string)


def title_of(applied: dict[str, Any]) -> str:
    """Return the kind and name of an applied object."""
    metadata = applied.get("metadata")
    name = metadata.get("name") or metadata.get("generateName", "") if isinstance(metadata, dict) else ""
    return f"{applied.get('kind')} {name}"


def as_yaml(applied: dict[str, Any], *, compact: bool = False) -> str:
    """Return an object as YAML, with its keys in their original order. `compact` puts each innermost part on a line."""
    style = None if compact else False
    return yaml.dump(applied, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1000, default_flow_style=style)


@dataclass(frozen=True)
class Sent:
    """A request, and the object that it was to create, if any."""

    request: Request
    obj: dict[str, Any] | None = None

    @property
    def place(self) -> dict[str, str]:
        """The group, namespace, plural, name and subresource in the request's path. Some may be missing."""
        found = _PATH.fullmatch(self.request.path)
        return {key: value for key, value in found.groupdict().items() if value} if found else {}

    @property
    def title(self) -> str:
        place = self.place
        return one_line(title_of(self.obj) if self.obj else f"{place.get('plural')}/{place.get('name')}")

    @property
    def is_stored(self) -> bool:
        """Whether it was meant to take effect, and the API server did not reject it."""
        return not self.request.dry_run and self.request.answer is not Answer.REJECTED

    @property
    def label(self) -> str:
        """What became of it, such as "Created" or "Dry run, rejected"."""
        request = self.request
        if request.dry_run:
            return f"Dry run, {request.answer}"
        if request.answer is Answer.ACCEPTED:
            return _DONE[request.verb]
        if request.answer is Answer.UNKNOWN:
            return "Sent"
        return f"{request.verb.capitalize()} {request.answer}"

    def __str__(self) -> str:
        patch = f" with {json.dumps(self.request.patch)}" if self.request.patch else ""
        message = f" ({self.request.message})" if self.request.message else ""
        return one_line(f"{self.label}: {self.title}{patch}{message}")


def in_step(step: Step) -> list[Sent]:
    """Return a step's requests in order. An older report has only the objects, and no answers."""
    objects = dict(enumerate(step.applied))
    found = [Sent(each, None if each.index is None else objects.pop(each.index, None)) for each in step.requests]
    for obj in objects.values():
        if "apiVersion" in obj:
            found.append(Sent(Request(verb="create"), obj))
        elif not step.requests:  # else it is among them already
            found.append(Sent(Request(verb="patch"), obj))
    return found
