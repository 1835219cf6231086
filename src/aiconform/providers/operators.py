"""AI operators: what the suite needs of one, and one that is described in the config."""

from typing import Protocol

from aiconform import config
from aiconform.documents import fill, overlay
from aiconform.errors import Inconclusive
from aiconform.kube.objects import Json, name_of
from aiconform.providers.workspace import Workspace


class Operator(Protocol):
    @property
    def webhook_advice(self) -> str:
        """How to turn its webhooks on."""

    def pods(self) -> list[Json]: ...

    def resource(self, name: str, pod_spec: Json, *, valid: bool = True) -> Json:
        """A resource that runs the pod's command. The invalid one passes the schema, and its webhook must refuse it."""

    def children(self, resource: Json) -> str:
        """The label selector of a resource's pods."""


class Configured:
    def __init__(self, workspace: Workspace, settings: config.Operator) -> None:
        self.workspace, self.settings, self.webhook_advice = workspace, settings, settings.webhook_advice

    def pods(self) -> list[Json]:
        selector = ",".join(f"{key}={value}" for key, value in self.settings.pod_labels.items())
        return self.workspace.cluster.list(f"/api/v1/namespaces/{self.settings.namespace}/pods", labelSelector=selector)

    def resource(self, name: str, pod_spec: Json, *, valid: bool = True) -> Json:
        container = pod_spec["containers"][0]
        values = {"podSpec": pod_spec, "image": container["image"], "command": container["command"]}
        template = overlay(self.settings.resource, {} if valid else self.settings.invalid)
        return dict(overlay(fill(template, values), {"metadata": {"name": name}}))

    def children(self, resource: Json) -> str:
        return f"{self.settings.child_label}={name_of(resource)}"


def find(workspace: Workspace) -> Operator:
    if not (settings := workspace.config.operator):
        raise Inconclusive("no AI operator is known. Install one, and describe it under operator in the config")
    workspace.journal.uses(settings.name, settings.stand_in)
    return Configured(workspace, settings)
