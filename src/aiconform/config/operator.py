"""The config's section for an operator that is not built in."""

import json
import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, StrictBool, StrictInt, StrictStr, field_validator, model_validator

from aiconform.config.base import Name, Patch, Product, Seconds, Section, Template, Text
from aiconform.documents import overlay


def _status_path(text: str) -> str:
    if not re.fullmatch(r"status(\.[\w-]+)+", text):
        raise ValueError(f"{text!r} is not a path of keys under status, such as status.state. It cannot enter a list")
    return text


def _condition_type(text: str) -> str:
    if "=" in text:  # as kubectl wait takes it
        raise ValueError(f"give only the condition's type, such as Ready, and not {text!r}")
    return text


StatusField = Annotated[str, AfterValidator(_status_path)]


def _body(resource: Patch) -> Patch:
    """Return what a resource asks for. Most kinds have that under `spec`, but KAITO's Workspace does not."""
    return {key: value for key, value in resource.items() if key not in ("apiVersion", "kind", "metadata", "status")}


class Ready(Section):
    """How a resource's status says that it is ready, or has succeeded. Give `condition`, or `field` and `values`."""

    condition: Annotated[Text, AfterValidator(_condition_type)] | None = None
    """The type of the condition that becomes True, such as `Ready` or `Succeeded`."""
    field: StatusField | None = None
    """The path of a field, such as `status.state`."""
    values: list[StrictBool | StrictInt | StrictStr] = []
    """The values of that field that mean ready or succeeded."""
    seconds: Seconds = 1800
    """How long the resource may take, including pulling its images and loading a model."""

    @field_validator("values", mode="before")
    @classmethod
    def _has_known_types(cls, values: object) -> object:
        """Say what is allowed. The union's own error would ask only for a boolean, its first member."""
        if isinstance(values, list) and not all(isinstance(value, bool | int | str) for value in values):
            raise ValueError(
                "each value must be text, a whole number, true or false. "
                'If the status has text that looks like a number or a date, put it in quotes, such as "1.5"'
            )
        return values

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if bool(self.condition) == bool(self.field) or bool(self.field) != bool(self.values):
            raise ValueError("give either condition, or both field and values")
        return self

    def __str__(self) -> str:
        if self.condition:
            return f"the condition {self.condition}=True"
        return f"{self.field}={' or '.join(map(json.dumps, self.values))}"


class Operator(Product):
    """An operator that is not built in, described by templates."""

    PLACEHOLDERS = (
        "podSpec",
        "image",
        "command",
        "labels",
        "annotations",
        "nodeSelector",
        "tolerations",
        "priorityClassName",
    )
    TEMPLATES = dict.fromkeys(("resource", "invalid"), ())
    namespace: Name
    """The namespace of the operator's own pods."""
    pod_labels: dict[str, str] = Field(min_length=1)
    """The labels of the operator's own pods, including those that serve its webhook."""
    resource: Template
    """A resource that runs `$podSpec`, or `$command` in `$image` as its pod's first container. With `ready`, any
    resource that gets pods. Its pods should get `$labels`, `$annotations`, `$nodeSelector`, `$tolerations`
    and `$priorityClassName`."""
    invalid: Patch = Field(min_length=1)
    """Merged into `resource` to make one that fits the schema and that the operator's webhook rejects."""
    child_label: Text | None = None
    """The label that has the resource's name on its pods. It is required, unless `ready` is given."""
    ready: Ready | None = None
    """For an operator that cannot run `$command`: judge it by its resource's status and pods, a weaker proof."""
    running: Ready | None = None
    """With `childLabel`: the status that the resource has while its pods run. Its `seconds` is not used. Default: a
    usual condition or phase, such as Ready or Running."""
    workers: int | None = Field(default=None, ge=1)
    """With `childLabel`: how many of the resource's pods must run the program. Another count is `failed`, or
    `inconclusive` if no field of `resource` has this number. Default: at least one."""
    needs_accelerators: bool = False
    """With `ready`: reserve one node's accelerators for the resource, which must use `$nodeSelector`."""
    webhook_advice: Text = (
        "Turn them on in its installation. Or install Kubeflow Trainer, which comes with webhooks, "
        "and remove operator from the config"
    )
    """What the report suggests if the operator has no webhook."""

    def uses(self, placeholder: str) -> bool:
        """Return whether `resource` has this placeholder."""
        return f'"${placeholder}"' in json.dumps(self.resource)

    def has_number(self, number: int) -> bool:
        """Return whether some field of `resource` has this whole number as its value."""
        return bool(re.search(rf'": "?{number}"?[,}}]', json.dumps(_body(self.resource))))

    @model_validator(mode="after")
    def _invalid_differs(self) -> Self:
        if _body(overlay(self.resource, self.invalid)) == _body(self.resource):
            raise ValueError("the key invalid must change a value in the resource's spec, for the webhook to reject")
        return self

    @model_validator(mode="after")
    def _one_proof(self) -> Self:
        if bool(self.child_label) == bool(self.ready):
            raise ValueError("give either childLabel, if the resource runs $podSpec or $command, or else ready")
        if self.ready and "status" in self.resource:
            raise ValueError("remove status from the resource: only a status that the operator writes proves anything")
        if self.needs_accelerators and not (self.ready and self.uses("nodeSelector")):
            raise ValueError(
                "needsAccelerators requires ready, and a resource that uses $nodeSelector, "
                "which keeps its pods on the reserved node"
            )
        return self
