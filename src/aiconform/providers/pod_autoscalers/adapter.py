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
    """Return the name of the Service behind each metrics API, by apiVersion.

    KEDA's is left out, because it serves metrics only for its own ScaledObjects.
    """
    found = {}
    for api in [config.pod_autoscaling.api] if config.pod_autoscaling.api else VERSIONS:
        group = f"{api}.metrics.k8s.io"
        version = next((each for each in VERSIONS[api] if each in discovery.groups(cluster).get(group, [])), None)
        if not version:
            continue
        try:
            spec = cluster.get(f"/apis/apiregistration.k8s.io/v1/apiservices/{version}.{group}")["spec"]
        except ApiError:  # the API can still be used without the name of its Service
            spec = {}
        service = (spec.get("service") or {}).get("name", "")
        if "keda" not in service:
            found[f"{group}/{version}"] = service
    return found


def title(services: dict[str, str]) -> str:
    """Return the adapter's name for reports, given the result of `backends`."""
    if any("prometheus-adapter" in service for service in services.values()):
        return "prometheus-adapter"
    return MetricsApis.NAME


class MetricsApis(Scaler):
    """A metrics adapter. The test uses the custom or the external metrics API, whichever serves the metric first."""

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
            except ApiError as error:  # the other API may still answer
                errors.append(error)
        if served:
            return served
        if errors[0].status == 503:
            raise NoController(title(services), str(errors[0]))
        raise errors[0]

    def require_api(self) -> None:
        _ = self.served

    def _api_with_metric(self, role: str) -> str:
        """Return "custom" or "external", for the API that serves the metric. Raise NotYet if neither does."""
        queries = {
            "custom": (f"pods/*/{self.metric}", f"{ROLE}={role}"),
            "external": (self.metric, f"nonce={self.workspace.nonce}"),
        }
        errors = []
        for api, base in self.served.items():
            path, selector = queries[api]
            try:
                url = f"{base}/namespaces/{self.workspace.namespace}/{path}"
                if self.workspace.cluster.get(url, labelSelector=selector).get("items"):
                    return api
            except ApiError as error:
                if error.status != 404:  # 404 only means that the metric is not there yet
                    errors.append(error)
        if len(errors) == len(self.served):
            raise errors[0]
        raise NotYet(
            "the metric is not served. Check that the monitoring system scrapes the suite's pods, "
            f"and that the metrics adapter has a rule that exposes {self.metric}"
        )

    def attach(self, deployment: Json, target: int, most: int) -> Json:
        role = role_of(deployment)
        what = f"the metric {self.metric} to appear in the {' or '.join(self.served)} metrics API"
        api = self.workspace.wait(what, lambda: self._api_with_metric(role), self.workspace.timeouts.discovery)
        self.workspace.observe(f"the {api} metrics API serves {self.metric}")
        source: Json = {
            "metric": {"name": self.metric},
            "target": {"type": "AverageValue", "averageValue": str(target)},
        }
        if api == "external":
            source["metric"]["selector"] = {"matchLabels": {"nonce": self.workspace.nonce}}
            metric = {"type": "External", "external": source}
        else:
            metric = {"type": "Pods", "pods": source}
        return self.workspace.create(manifest("autoscaler", deployment=name_of(deployment), most=most, metric=metric))
