"""An operator that the config describes."""

from aiconform import config
from aiconform.documents import fill, overlay
from aiconform.framework.workspace import Workspace
from aiconform.kube.objects import Json, label_selector, name_of
from aiconform.providers.operators.base import Operator


class Configured(Operator):
    """An operator that is driven by the templates in the config's `operator` section."""

    KEY = "described"
    NAME = "the operator"

    def __init__(self, workspace: Workspace, settings: config.Operator) -> None:
        super().__init__(workspace)
        self.name = settings.name if settings.is_named else self.NAME
        self.settings = settings
        self.webhook_advice = settings.webhook_advice

    def pods(self) -> list[Json]:
        path = f"/api/v1/namespaces/{self.settings.namespace}/pods"
        return self.workspace.cluster.list(path, labelSelector=label_selector(self.settings.pod_labels))

    @property
    def labels_key(self) -> str:
        return "operator.podLabels"

    @property
    def other_webhook_advice(self) -> str:
        return "Set operator.invalid in the config to a change that only the operator's webhook rejects"

    def kind(self) -> Json:
        return {key: self.settings.resource[key] for key in ("apiVersion", "kind")}

    def resource(self, name: str, pod_spec: Json, *, valid: bool = True) -> Json:
        container = pod_spec["containers"][0]
        values = {"podSpec": pod_spec, "image": container["image"], "command": container["command"]}
        template = overlay(self.settings.resource, {} if valid else self.settings.invalid)
        return dict(overlay(fill(template, values), {"metadata": {"name": name}}))

    def children(self, resource: Json) -> str:
        return f"{self.settings.child_label}={name_of(resource)}"
