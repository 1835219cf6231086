"""Ways of feeding a metric to the HorizontalPodAutoscaler: what the suite needs of one, and the two metrics APIs."""

from typing import Protocol

from aiconform.errors import Inconclusive
from aiconform.kube.client import ApiError
from aiconform.kube.objects import Json, name_of
from aiconform.kube.wait import NotYet
from aiconform.providers.service import QUEUE_DEPTH, nonce_of
from aiconform.providers.workspace import Workspace
from aiconform.suite import manifest

VERSIONS = {"custom": ("v1beta2", "v1beta1"), "external": ("v1beta1",)}


class Scaler(Protocol):
    def attach(self, deployment: Json, target: int, most: int) -> Json:
        """Has the deployment scaled to `target` of the metric per pod. Returns the HorizontalPodAutoscaler."""


class MetricsApis:
    """Whichever of the custom and the external metrics API comes to have the workload's metric."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, settings = workspace, workspace.config.pod_autoscaling
        self.metric = settings.metric or QUEUE_DEPTH
        self.served: dict[str, str] = {}
        broken = []
        for api in [settings.api] if settings.api else VERSIONS:
            try:
                paths = (f"/apis/{api}.metrics.k8s.io/{version}" for version in VERSIONS[api])
                if path := next(filter(workspace.cluster.find, paths), None):
                    self.served[api] = path
            except ApiError as error:  # the other one may still do
                broken.append(error)
        if not self.served:
            advice = "Install an adapter, such as prometheus-adapter"
            raise broken[0] if broken else Inconclusive(f"no custom or external metrics API is served. {advice}")
        workspace.journal.uses(settings.name, settings.stand_in)

    def _api_with_metric(self, role: str) -> str:
        reads = {
            "custom": (f"pods/*/{self.metric}", f"aiconform.io/role={role}"),
            "external": (self.metric, f"nonce={nonce_of(self.workspace)}"),
        }
        errors = []
        for api, base in self.served.items():
            path, selector = reads[api]
            try:
                if self.workspace.cluster.get(
                    f"{base}/namespaces/{self.workspace.namespace}/{path}", labelSelector=selector
                ).get("items"):
                    return api
            except ApiError as error:
                errors += [error] * (error.status != 404)
        if len(errors) == len(self.served):
            raise errors[0]
        raise NotYet(f"no API has it. Have monitoring scrape the pods, and the adapter expose {self.metric}")

    def attach(self, deployment: Json, target: int, most: int) -> Json:
        role = deployment["spec"]["selector"]["matchLabels"]["aiconform.io/role"]
        what = f"{self.metric} in the {' or '.join(self.served)} metrics API"
        api = self.workspace.wait(what, lambda: self._api_with_metric(role), self.workspace.timeouts.discovery)
        self.workspace.observe(f"the {api} metrics API has {self.metric}")
        source: Json = {
            "metric": {"name": self.metric},
            "target": {"type": "AverageValue", "averageValue": str(target)},
        }
        if api == "external":
            source["metric"]["selector"] = {"matchLabels": {"nonce": nonce_of(self.workspace)}}
        metric = {"type": "External", "external": source} if api == "external" else {"type": "Pods", "pods": source}
        return self.workspace.create(manifest("autoscaler", deployment=name_of(deployment), most=most, metric=metric))


def find(workspace: Workspace) -> Scaler:
    return MetricsApis(workspace)
