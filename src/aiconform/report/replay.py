"""Writes each scenario's objects as manifests that `kubectl apply` can replay."""

import base64
import json
import re
import shlex
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from aiconform.report import sent
from aiconform.report.model import Requirement, Scenario, Source
from aiconform.report.sent import Sent
from aiconform.report.text import one_line

FOLDER = "manifests"
PROBE = f"{FOLDER}/00-probe.yaml"
DRY_RUN = ".dry-run.yaml"
NAMES = re.compile(rf"{FOLDER}/\d\d+-[a-z0-9.-]*\.yaml")  # of every file that is written here
Json = dict[str, Any]


@dataclass
class _File:
    """A file's comments and documents, and the objects in it by their identity."""

    parts: list[str] = field(default_factory=list)
    objects: dict[tuple[str, ...], Json] = field(default_factory=dict)

    def comment(self, text: str) -> None:
        self.parts.append(f"# {one_line(text)}\n")

    def add(self, obj: Json, *comments: str) -> None:
        self.parts.append("---\n")
        for text in comments:
            self.comment(text)
        self.parts.append(sent.as_yaml(obj))
        self.objects[_identity(obj)] = obj


def _metadata(obj: Json) -> Json:
    metadata = obj.get("metadata")
    return metadata if isinstance(metadata, dict) else {}


def _identity(obj: Json) -> tuple[str, ...]:
    metadata = _metadata(obj)
    return tuple(map(str, (obj.get("apiVersion"), obj.get("kind"), metadata.get("namespace"), metadata.get("name"))))


def _for_kubectl(obj: Json, namespace: str, number: int = 0) -> Json:
    """Return an object with a name and its namespace. Its owners are gone, and would have it garbage-collected."""
    metadata = {key: value for key, value in _metadata(obj).items() if key != "ownerReferences"}
    if (start := metadata.pop("generateName", "")) and not metadata.get("name"):
        metadata["name"] = f"{start}{number}"
    metadata = {"name": metadata.get("name")} | ({"namespace": namespace} if namespace else {}) | metadata
    return obj | {"metadata": metadata}


def _with_names(value: Any, names: dict[str, str]) -> Any:
    """Replace the addresses of Services by their DNS names, since a replay's Services get other addresses."""
    if isinstance(value, dict):
        return {key: _with_names(item, names) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_names(item, names) for item in value]
    for address, name in names.items() if isinstance(value, str) else ():
        # With its port, where a name does as well. An IPv6 address is then in brackets.
        value = re.sub(
            rf"(?<![\w.])(\[{re.escape(address)}\]|{re.escape(address)})(?=:\d)", name.replace("\\", ""), value
        )
    return value


def _command(change: Sent) -> str:
    """Return the kubectl command that makes a patch or a deletion."""
    place = change.place
    resource = ".".join(place[key] for key in ("plural", "group") if key in place)
    words = ["kubectl", change.request.verb, f"{resource}/{place.get('name')}"]
    words += [f"--{key}={place[key]}" for key in ("namespace", "subresource") if key in place]
    if change.request.verb == "patch":
        # A comment's white space is collapsed, so a value's own spaces are escaped.
        patch = json.dumps(change.request.patch, separators=(",", ":")).replace("  ", " \\u0020")
        return shlex.join([*words, "--type=merge", f"--patch={patch}"])
    return shlex.join(words)


def _is_probe(obj: Json) -> bool:
    return obj.get("kind") == "ConfigMap" and "data" not in obj


def _secret_note(secret: Json) -> str:
    keys = [key for part in ("data", "stringData") if isinstance(secret.get(part), dict) for key in secret[part]]
    return (
        f"Create the {sent.title_of(secret)} yourself, since no report has its values. "
        f"Its type is {secret.get('type', 'Opaque')}, and its keys are: {', '.join(keys)}."
    )


class _Replay:
    """The files of one scenario."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._stored = [_File()]  # another begins when a name is used again, for a different object
        self._unstored = [_File()]
        self._service_names: dict[str, str] = {}  # by address
        self._step = ""  # the current step's text, until a comment has named it

    def _add_prerequisites(self) -> None:
        for obj in sorted(self._scenario.prerequisites, key=lambda obj: obj.get("kind") != "Namespace"):
            if obj.get("kind") == "Secret":
                self._stored[0].comment(_secret_note(obj))
            elif not _is_probe(obj):
                self._stored[0].add(_for_kubectl(obj, ""))

    def _step_comment(self) -> list[str]:
        comments = [self._step] if self._step else []
        self._step = ""
        return comments

    def _note(self, text: str) -> None:
        for line in (*self._step_comment(), text):
            self._stored[-1].comment(line)

    def _add_object(self, each: Sent, obj: Json, step: str) -> None:
        files = self._stored if each.is_stored else self._unstored
        before = files[-1].objects.get(_identity(obj))
        if before == obj:
            if each.is_stored:
                self._note(f"The {each.title} was created again. Apply this file again.")
            return
        if before:
            files.append(_File())
        comments = self._step_comment() if each.is_stored else [step]
        if each.request.message or not each.is_stored:
            comments.append(str(each))
        files[-1].add(obj, *comments)

    def build(self) -> None:
        self._add_prerequisites()
        requests = ((step, each) for step in self._scenario.steps for each in sent.in_step(step))
        current = None
        for number, (step, each) in enumerate(requests):
            if step is not current:
                current = step
                self._step = f"Step: {step.text}"
            if each.request.verb != "create":
                self._note(f"Then: {_command(each)}" if each.place else f"Then: {each} {json.dumps(each.obj)}")
            elif each.obj and each.obj.get("kind") == "Secret":
                self._note(_secret_note(each.obj))
            elif each.obj:
                obj = _for_kubectl(each.obj, each.place.get("namespace", ""), number)
                self._add_object(each, _with_names(obj, self._service_names), f"Step: {step.text}")
                if each.request.cluster_ip:
                    name = f"{each.place.get('name')}.{each.place.get('namespace')}.svc"
                    self._service_names[each.request.cluster_ip] = name

    def files(self, stem: str, run_id: str) -> Iterator[tuple[str, str]]:
        """Yield the path and text of each file that has an object, in the order in which to apply them."""
        scenario = self._scenario
        for files, suffix, flag in ((self._stored, ".yaml", ""), (self._unstored, DRY_RUN, " --dry-run=server")):
            for number, file in enumerate((file for file in files if file.objects), 1):
                path = f"{FOLDER}/{stem}{f'.{number}' if number > 1 else ''}{suffix}"
                head = _File()
                head.comment(f"{scenario.name}: {scenario.outcome} in run {run_id}")
                if flag:
                    head.comment("These objects were never stored: they were sent in a dry run, or rejected.")
                elif number > 1:
                    head.comment("This continues the file before it. Run that file's commands first.")
                else:
                    head.comment("These are its objects as they were sent, in order. What it changed or deleted in")
                    head.comment(
                        "between is in comments, as commands. Nodes, addresses and generated names are that run's."
                    )
                if not any(step.requests for step in scenario.steps):
                    head.comment("An earlier release recorded them, without their namespace and the probe program.")
                    head.comment("Some may have been dry runs.")
                probe = f" -f {PROBE}" if not flag and any(map(_is_probe, scenario.prerequisites)) else ""
                head.comment(f"  kubectl apply{flag}{probe} -f {path}")
                yield path, "".join(head.parts + file.parts)


def _probe(scenarios: list[Scenario], program: dict[str, str]) -> str:
    """Return the manifest of the probe program in each namespace that uses it, or "" if none does."""
    file = _File()
    needed = [obj for scenario in scenarios for obj in scenario.prerequisites]
    homes = {str(_metadata(obj).get("namespace")): obj for obj in needed if _is_probe(obj)}
    namespaces = {str(_metadata(obj).get("name")): obj for obj in needed if obj.get("kind") == "Namespace"}
    if not homes or not program:
        return ""
    try:
        sources = {name: base64.b64decode(encoded).decode() for name, encoded in program.items()}
    except ValueError:  # the report was edited
        return ""
    # Each source file takes one line, as a JSON string, so that a pull request is not mostly this program.
    data = "".join(f"  {json.dumps(name)}: {json.dumps(text)}\n" for name, text in sources.items())
    file.comment("The program that the test pods run. It is easier to read in aiconform's source, in manifests/probe/.")
    for home, config_map in homes.items():
        if home in namespaces:
            file.add(namespaces[home])
        file.add(_for_kubectl(config_map, ""))
        file.parts.append(f"data:\n{data}")
    return "".join(file.parts)


@dataclass(frozen=True)
class Manifests:
    """The manifests of a requirement."""

    files: dict[str, str]  # by path in the requirement's folder
    paths: list[list[str]]  # those of each scenario in `Requirement.all_scenarios`


def manifests(run: Source, requirement: Requirement) -> Manifests:
    """Return the manifests of the attempt that counts. Those of a superseded one are in that run's own report."""
    files: dict[str, str] = {}
    paths = []
    scenarios = requirement.all_scenarios
    for number, scenario in enumerate(scenarios, 1):
        words = re.findall(r"[a-z0-9]+", scenario.name.lower())
        replay = _Replay(scenario)
        replay.build()
        name = textwrap.shorten(" ".join(words), 56, placeholder="").replace(" ", "-")
        own = dict(replay.files(f"{number:02}-{name}", run.run_id))
        files |= own
        paths.append(list(own))
    if files and (probe := _probe(scenarios, run.probe_program)):
        files = {PROBE: probe} | files
    return Manifests(files, paths)
