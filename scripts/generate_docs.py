"""Write the parts of the manual that come from the code. `make docs` runs this."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import typer
from typer.testing import CliRunner

from aiconform import rbac
from aiconform.cli import app
from aiconform.config import Config
from aiconform.kube.permissions import Permission

DOCS = Path(__file__).parents[1] / "docs"
GENERATED = "`make docs` generates this page."
LEVELS_TABLE = re.compile(r"(?<=<!-- make docs: levels -->\n).*?(?=\n<!-- end -->)", re.DOTALL)
PYTHON_TYPE = re.compile(r" <(path|file|list\[\w+\])>$")  # Typer puts it after an argument's name
TYPE_NAMES = {"string": "text", "object": "map", "array": "list"}

Schema = dict[str, Any]


def output_of(*arguments: str) -> str:
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    if result.exit_code != 0:
        raise SystemExit(f"aiconform {' '.join(arguments)} failed: {result.output}")
    return result.stdout


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def page(*blocks: str) -> str:
    return "\n\n".join(block for block in blocks if block) + "\n"


def command_sections(command: Any, name: str) -> Iterator[str]:
    """Yield the help of a command and of its subcommands. Typer does not export their class."""
    context = typer.Context(command, info_name=name)
    records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
    rows = [(f"`{PYTHON_TYPE.sub('', option)}`", text.replace("<", "&lt;")) for option, text in records]
    yield f"## `{name}`"
    yield command.help
    if rows:
        yield table(("Argument or option", "Meaning"), rows)
    for subname, subcommand in getattr(command, "commands", {}).items():
        if not subcommand.hidden:
            yield from command_sections(subcommand, f"{name} {subname}")


def commands_page() -> str:
    intro = f"This is the `--help` of every command. [Running](running.md) explains how a run behaves. {GENERATED}"
    return page("# Commands", intro, *command_sections(typer.main.get_command(app), "aiconform"))


class ConfigKeys:
    """Turns the config's JSON Schema into one table for each section."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.first_path: dict[str, str] = {}  # a section that occurs twice is listed where it first occurs

    def section_name(self, entry: Schema) -> str | None:
        """Return the name of the section that a key holds, alone or in a list."""
        for choice in entry.get("anyOf", [entry]):
            name: str = choice.get("items", choice).get("$ref", "").rpartition("/")[2]
            if "properties" in self.schema["$defs"].get(name, {}):
                return name
        return None

    def type_of(self, entry: Schema) -> str:
        if "anyOf" in entry:
            return " or ".join(self.type_of(choice) for choice in entry["anyOf"] if choice.get("type") != "null")
        if "const" in entry:
            return f"`{json.dumps(entry['const'])}`"
        if "enum" in entry:
            return ", ".join(f"`{value}`" for value in entry["enum"])
        if entry.get("format") == "regex":
            return "regular expression"
        kind: str = entry.get("type", "object")
        return TYPE_NAMES.get(kind, kind)

    def tables(self, section: Schema, path: str) -> Iterator[str]:
        # An accelerator or exporter with a built-in name may leave out what the first alternative requires.
        required = section.get("required", []) + section.get("anyOf", [{}])[0].get("required", [])
        rows = []
        children = []
        for key, entry in section["properties"].items():
            kind = self.type_of(entry)
            if name := self.section_name(entry):
                if name not in self.first_path:
                    self.first_path[name] = f"{path}.{key}".lstrip(".")
                    children.append(name)
                label = "list of sections" if kind == "list" else "section"
                kind = f"[{label}](#{self.first_path[name].replace('.', '').lower()})"
            default = ""
            if key in required:
                default = "required"
            elif entry.get("default") not in (None, "", [], {}):
                default = f"`{json.dumps(entry['default'])}`"
            rows.append((f"`{key}`", kind, default, entry.get("description", "")))
        yield f"## `{path}`" if path else "## Top level"
        yield section.get("description", "")
        yield table(("Key", "Type", "Default", "Meaning"), rows)
        for name in children:
            yield from self.tables(self.schema["$defs"][name], self.first_path[name])


def config_keys_page(schema: Schema) -> str:
    intro = (
        "These are all the keys of the [config file](configuration.md), including the [timeouts](#timeouts). "
        f"A required key is required only when you write its section. {GENERATED}"
    )
    return page("# Config keys", intro, *ConfigKeys(schema).tables(schema, ""))


def condition_of(permission: Permission) -> str:
    """Return the limits on when a permission is needed, or an empty string if it always is."""
    conditions = []
    if permission.optional:
        conditions.append("Optional.")
    if permission.only_with:
        conditions.append(f"Only if `{permission.only_with}` is served.")
    if permission.name:
        conditions.append(f"Only the object named `{permission.name}`.")
    if permission.home:
        conditions.append(f"Only in the namespace `{permission.home}`.")
    return " ".join(conditions)


def permissions_table(permissions: Iterable[Permission]) -> str:
    """Return a table in which resources that differ in nothing else share a row, as in an RBAC rule."""
    resources = defaultdict(list)
    for permission in permissions:
        group = f"`{permission.group}`" if permission.group else "core"
        resources[group, ", ".join(permission.verbs), condition_of(permission)].append(f"`{permission.resource}`")
    rows = [(group, ", ".join(names), verbs, condition) for (group, verbs, condition), names in resources.items()]
    return table(("API group", "Resources", "Verbs", "Notes"), rows)


def permissions_sections(permissions: Iterable[Permission]) -> Iterator[str]:
    """Yield a sentence and a table for each set of requirements that need the same permissions."""
    by_requirements = defaultdict(list)
    for permission in permissions:
        by_requirements[permission.requirements].append(permission)
    for requirements, shared in by_requirements.items():
        names = ", ".join(f"`{name}`" for name in requirements)
        yield f"For {names or 'every run'}:"
        yield permissions_table(shared)


def permissions_page() -> str:
    declared = rbac.declared(Config())
    return page(
        "# RBAC permissions",
        "These are the RBAC permissions that `aiconform run` uses. You need only those whose API your cluster serves. "
        "`aiconform doctor` lists the ones that you lack, including any for the objects and Secrets that your "
        f"config names. {GENERATED}",
        "Unless you [provide a namespace](platforms.md#a-user-provided-namespace), a run creates its own. You then "
        "also need get, list, create and delete on `namespaces`, and the permissions of the next section in all "
        "namespaces. `deletecollection` on `pods` and `events` is optional, and makes cleanup faster.",
        "## In the run's namespace",
        *permissions_sections(permission for permission in declared if permission.in_namespace),
        "## Across the cluster",
        *permissions_sections(permission for permission in declared if not permission.in_namespace),
    )


def levels_table() -> str:
    requirements = json.loads(output_of("list", "--format", "json"))["requirements"]
    releases = sorted({release for entry in requirements for release in entry["levels"]})
    rows = [
        (f"[`{entry['id']}`](#{entry['id']})", *(entry["levels"].get(release, "") for release in releases))
        for entry in requirements
    ]
    return table(("Requirement", *releases), rows)


def generated() -> dict[Path, str]:
    """Return what each generated file should contain."""
    config_schema = output_of("schema")
    requirements = DOCS / "requirements.md"
    return {
        DOCS / "config.schema.json": config_schema,
        DOCS / "report.schema.json": output_of("schema", "report"),
        DOCS / "reference/commands.md": commands_page(),
        DOCS / "reference/config-keys.md": config_keys_page(json.loads(config_schema)),
        DOCS / "reference/permissions.md": permissions_page(),
        DOCS / "reference/scenarios.md": output_of("list", "--format", "markdown"),
        requirements: LEVELS_TABLE.sub(lambda _: levels_table(), requirements.read_text()),
    }


if __name__ == "__main__":
    for file, text in generated().items():
        file.write_text(text)
