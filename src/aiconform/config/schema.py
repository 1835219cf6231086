"""The JSON Schema of the config, which editors and the manual's table of keys use."""

import ast
import functools
import inspect
import itertools
from types import ModuleType
from typing import Any

from pydantic.alias_generators import to_camel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import ModelSchema

from aiconform.config.base import Section
from aiconform.providers import registry


@functools.cache
def _docstrings_in(module: ModuleType | None) -> dict[str, dict[str, str]]:
    """Return, by class and config key, the docstrings that follow the fields of a module's classes."""
    tree = ast.parse(inspect.getsource(module) if module else "")
    return {
        cls.name: {
            to_camel(ast.unparse(field.target)): " ".join(ast.literal_eval(text.value).split())
            for field, text in itertools.pairwise(cls.body)
            if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
        }
        for cls in ast.walk(tree)
        if isinstance(cls, ast.ClassDef)
    }


class _WithDocstrings(GenerateJsonSchema):
    """Describes each key by its docstring. pydantic's own option for that would slow the start of every command."""

    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        generated = super().model_schema(schema)
        for cls in (cls for cls in schema["cls"].__mro__ if issubclass(cls, Section)):
            for key, text in _docstrings_in(inspect.getmodule(cls)).get(cls.__name__, {}).items():
                if key in generated.get("properties", {}):
                    generated["properties"][key].setdefault("description", text)
        return generated


def schema() -> dict[str, Any]:
    """Return the config's JSON Schema. Rules that span several keys are checked only when the file is read."""
    generated = registry.config_model().model_json_schema(schema_generator=_WithDocstrings)
    for section in (generated, *generated["$defs"].values()):
        for entry in section.get("properties", {}).values():
            entry.pop("title", None)
            if "$ref" in entry:  # a section whose lines are all commented out is null
                entry.pop("default", None)
                entry["anyOf"] = [{"$ref": entry.pop("$ref")}, {"type": "null"}]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **generated, "title": "aiconform config"}
