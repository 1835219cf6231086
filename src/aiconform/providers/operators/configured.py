"""An operator that the config describes."""

from aiconform import config
from aiconform.documents import fill, overlay
from aiconform.errors import Inconclusive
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
        self.running = (settings.running,) if settings.running else ()
        self.workers = settings.workers

    def require_api(self) -> None:
        settings = self.settings
        if not settings.ready and not (settings.uses("podSpec") or settings.uses("command")):
            raise Inconclusive(
                "operator.resource in the config has neither $podSpec nor $command, so it cannot run the test "
                "program. Add one of them, or replace operator.childLabel by operator.ready"
            )

    def pods(self) -> list[Json]:
        path = f"/api/v1/namespaces/{self.settings.namespace}/pods"
        return self.workspace.cluster.list(path, labelSelector=label_selector(self.settings.pod_labels))

    @property
    def labels_key(self) -> str:
        return "operator.podLabels"

    @property
    def hidden_pods_advice(self) -> str:
        return f"{super().hidden_pods_advice}. Another operator is tried only if operator is removed from the config"

    @property
    def other_webhook_advice(self) -> str:
        return "Set operator.invalid in the config to a change that only the operator's webhook rejects"

    def kind(self) -> Json:
        return {key: self.settings.resource[key] for key in ("apiVersion", "kind")}

    def resource(self, name: str, pod_spec: Json, *, valid: bool = True) -> Json:
        container = pod_spec["containers"][0]
        metadata = self.pod_metadata()
        values = {
            "podSpec": pod_spec,
            "image": container["image"],
            "command": container["command"],
            "labels": metadata["labels"],
            "annotations": metadata["annotations"],
            "nodeSelector": pod_spec.get("nodeSelector"),
            "tolerations": pod_spec.get("tolerations"),
            "priorityClassName": pod_spec.get("priorityClassName"),
        }
        template = overlay(self.settings.resource, {} if valid else self.settings.invalid)
        return dict(overlay(fill(template, values), {"metadata": {"name": name}}))

    def children(self, resource: Json) -> str:
        return f"{self.settings.child_label}={name_of(resource)}"
