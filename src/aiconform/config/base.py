"""The base classes and value types of the config's sections."""

import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, JsonValue, StringConstraints, model_validator
from pydantic.alias_generators import to_camel

from aiconform.config import placeholders
from aiconform.suggestions import did_you_mean

DATA = Path(__file__).parent.with_name("data")  # the built-in accelerator and exporter profiles

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
# These go into request paths, so they are checked strictly.
Name = Annotated[str, StringConstraints(pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$")]
NAMESPACE_PATTERN = r"^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$"
Namespace = Annotated[str, StringConstraints(pattern=NAMESPACE_PATTERN)]
Seconds = Annotated[float, Field(gt=0, le=86400, strict=True)]


class UnknownKey(ValueError):
    """A config key that does not exist. The message suggests the nearest one."""

    def __init__(self, key: object, known: list[str]) -> None:
        hint = did_you_mean(str(key), known, f"the keys here are {', '.join(known)}")
        super().__init__(f"unknown key {key!r}; {hint}")
        self.key = key


class Section(BaseModel):
    """A mapping in the config. Its keys are in camelCase, and an unknown one is an error."""

    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data:
            if key not in known and cls.model_config["extra"] == "forbid":
                raise UnknownKey(key, known)
        # A section whose lines are all commented out reads as null.
        return {key: value for key, value in data.items() if value is not None}


def _is_object(template: dict[str, Any]) -> dict[str, Any]:
    if not all(re.fullmatch(r"[\w./-]+", str(template.get(key, ""))) for key in ("apiVersion", "kind")):
        raise ValueError("an object needs an apiVersion and a kind")
    return template


UNNAMED = "unnamed"
Patch = dict[str, JsonValue]
Template = Annotated[Patch, AfterValidator(_is_object)]


class Product(Section):
    """A section that describes one product, possibly with templates for its objects."""

    name: Text = UNNAMED
    """The name to show in reports."""
    stand_in: bool = False
    """Makes the reports say that this is not a real product."""
    PLACEHOLDERS: ClassVar[tuple[str, ...]] = ()
    NOT_FILLED: ClassVar[tuple[str, ...]] = ()  # fields whose own types check their placeholders
    # The fields that are filled in, each with the placeholders that have no value there.
    TEMPLATES: ClassVar[dict[str, tuple[str, ...]]] = {}

    @model_validator(mode="after")
    def _known_placeholders(self) -> Self:
        # Upper case is left for the shell variables of a command.
        for name in re.findall(r'"\$([a-z]\w*)"', self.model_dump_json(exclude=set(self.NOT_FILLED))):
            if name not in self.PLACEHOLDERS:
                raise ValueError(f"unknown placeholder ${name}; placeholders here: {', '.join(self.PLACEHOLDERS)}")
        for field, unset in self.TEMPLATES.items():
            placeholders.check(to_camel(field), getattr(self, field), self.PLACEHOLDERS, unset)
        return self

    @property
    def is_named(self) -> bool:
        """Whether the config gives the product a name."""
        return self.name != UNNAMED

    def warnings(self) -> list[str]:
        """Return a line for each `$` in a template that may be meant as a placeholder, and is not replaced."""
        return [
            line
            for field, unset in self.TEMPLATES.items()
            for line in placeholders.warnings(to_camel(field), getattr(self, field), self.PLACEHOLDERS, unset)
        ]
