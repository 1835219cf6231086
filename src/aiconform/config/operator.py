"""The config's section for an operator that is not built in."""

from typing import Self

from pydantic import Field, model_validator

from aiconform.config.base import Name, Patch, Product, Template, Text
from aiconform.documents import overlay


class Operator(Product):
    """An operator that is not built in, described by templates."""

    PLACEHOLDERS = ("podSpec", "image", "command")
    TEMPLATES = dict.fromkeys(("resource", "invalid"), ())
    namespace: Name
    """The namespace of the operator's own pods."""
    pod_labels: dict[str, str] = Field(min_length=1)
    """The labels of the operator's own pods."""
    resource: Template
    """A resource that runs `$podSpec`, or that runs `$command` in `$image` as its pod's first container."""
    invalid: Patch = Field(min_length=1)
    """Merged into `resource` to make one that fits the schema and that the operator's webhook rejects."""
    child_label: Text
    """The label that has the resource's name on its pods."""
    webhook_advice: Text = "Turn them on in its installation; KubeRay needs ENABLE_WEBHOOKS=true and cert-manager"
    """What the report suggests if the operator has no webhook."""

    @model_validator(mode="after")
    def _invalid_differs(self) -> Self:
        if overlay(self.resource, self.invalid).get("spec") == self.resource.get("spec"):
            raise ValueError("the key invalid must change a value in the resource's spec, for the webhook to reject")
        return self
