"""prometheus-adapter, or any other adapter behind the custom or the external metrics API."""

import functools

from aiconform.config import Config
from aiconform.errors import NoController
from aiconform.framework.labels import ROLE, role_of
from aiconform.framework.workspace import Workspace
from aiconform.kube import discovery
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json, name_of
from aiconform.kube.permissions import LIST, Permission, cluster_wide, in_namespace
from aiconform.kube.wait import NotYet
from aiconform.probes.model_server import QUEUE_DEPTH
from aiconform.providers.pod_autoscalers.base import Scaler
from aiconform.suite import manifest

VERSIONS = {"custom": ("v1beta2", "v1beta1"), "external": ("v1beta1",)}


def backends(cluster: Cluster, config: Config) -> dict[str, str]:
    """By apiVersion, the Service behind each metrics API. KEDA's serves only its own objects, and is left out."""
    found = {}
    for api in [config.pod_autoscaling.api] if config.pod_autoscaling.api else VERSIONS:
        group = f"{api}.metrics.k8s.io"
        if version := next((v for v in VERSIONS[api] if v in discovery.groups(cluster).get(group, [])), None):
            try:
                spec = cluster.get(f"/apis/apiregistration.k8s.io/v1/apiservices/{version}.{group}")["spec"]
            except ApiError:  # only the name is lost
                spec = {}
            if "keda" not in (service := (spec.get("service") or {}).get("name", "")):
                found[f"{group}/{version}"] = service
    return found


def title(services: dict[str, str]) -> str:
    return "prometheus-adapter" if any("prometheus-adapter" in s for s in services.values()) else MetricsApis.NAME


class MetricsApis(Scaler):
    """Whichever of the custom and the external metrics API comes to have the workload's metric."""

    KEY = "adapter"
    NAME = "the metrics adapter"

    @classmethod
    def permissions(cls, settings: Config) -> list[Permission]:
        metric = settings.pod_autoscaling.metric or QUEUE_DEPTH
        return [
            *in_namespace("custom.metrics.k8s.io", f"pods/{metric}", ["get"]),
            *in_namespace("external.metrics.k8s.io", metric, LIST),
            *cluster_wide("apiregistration.k8s.io", "apiservices", ["get"], optional=True),  # to name the adapter
        ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.metric = workspace.config.pod_autoscaling.metric or QUEUE_DEPTH

    @functools.cached_property
    def served(self) -> dict[str, str]:
        """The path of each metrics API that answers, under "custom" or "external"."""
        cluster = self.workspace.cluster
        services = backends(cluster, self.workspace.config)
        served = {}
        errors = []
        for version in services:
            try:
                cluster.get(f"/apis/{version}")
                served[version.partition(".")[0]] = f"/apis/{version}"
            except ApiError as error:  # the other one may still do
                errors.append(error)
        if not served:
            raise NoController(title(services), str(errors[0])) if errors[0].status == 503 else errors[0]
        return served

    def require_api(self) -> None:
        _ = self.served

    def _api_with_metric(self, role: str) -> str:
        reads = {
            "custom": (f"pods/*/{self.metric}", f"{ROLE}={role}"),
            "external": (self.metric, f"nonce={self.workspace.nonce}"),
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
        role = role_of(deployment)
        what = f"{self.metric} in the {' or '.join(self.served)} metrics API"
        api = self.workspace.wait(what, lambda: self._api_with_metric(role), self.workspace.timeouts.discovery)
        self.workspace.observe(f"the {api} metrics API has {self.metric}")
        source: Json = {
            "metric": {"name": self.metric},
            "target": {"type": "AverageValue", "averageValue": str(target)},
        }
        if api == "external":
            source["metric"]["selector"] = {"matchLabels": {"nonce": self.workspace.nonce}}
        metric = {"type": "External", "external": source} if api == "external" else {"type": "Pods", "pods": source}
        return self.workspace.create(manifest("autoscaler", deployment=name_of(deployment), most=most, metric=metric))
