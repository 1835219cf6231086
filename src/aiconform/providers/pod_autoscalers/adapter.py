"""prometheus-adapter, or any other adapter behind the custom or the external metrics API."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

from aiconform.config import Config
from aiconform.errors import Inconclusive, NoController
from aiconform.framework.labels import ROLE, role_of
from aiconform.framework.network_policies import Connection, Peer, explained
from aiconform.framework.workspace import Workspace
from aiconform.kube import discovery
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json, label_selector, name_of
from aiconform.kube.permissions import LIST, Permission, cluster_wide, in_namespace
from aiconform.kube.wait import NotYet, Timeout
from aiconform.probes.model_server import PORT, gauges
from aiconform.probes.pods import Probes
from aiconform.providers import monitoring
from aiconform.providers.monitoring import services as service_lookup
from aiconform.providers.pod_autoscalers import stackdriver
from aiconform.providers.pod_autoscalers.base import Scaler
from aiconform.suite import manifest

VERSIONS = {"custom": ("v1beta2", "v1beta1"), "external": ("v1beta1",)}


def _service_of(cluster: Cluster, api_version: str) -> Json:
    """Return the name and namespace of the Service behind an API, or nothing if they cannot be read."""
    group, _, version = api_version.partition("/")
    try:
        return (
            cluster.get(f"/apis/apiregistration.k8s.io/v1/apiservices/{version}.{group}")["spec"].get("service") or {}
        )
    except ApiError:  # the API can still be used without them
        return {}


def _pods_behind(cluster: Cluster, api_version: str) -> list[Json]:
    """Return the pods that serve an API."""
    if not (reference := _service_of(cluster, api_version)):
        return []
    path = f"/api/v1/namespaces/{reference.get('namespace')}/services/{reference.get('name')}"
    return service_lookup.pods_of(cluster, cluster.get(path))


def _prometheus_url(cluster: Cluster, api_version: str) -> str:
    """Return the URL that prometheus-adapter queries, if that adapter is behind an API. Otherwise return ""."""
    with contextlib.suppress(ApiError):
        for pod in _pods_behind(cluster, api_version):
            for argument in (
                argument for container in pod["spec"]["containers"] for argument in container.get("args", [])
            ):
                if argument.startswith("--prometheus-url="):
                    return str(argument.partition("=")[2])
    return ""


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
        service = _service_of(cluster, f"{group}/{version}").get("name", "")
        if "keda" not in service:
            found[f"{group}/{version}"] = service
    return found


def title(services: dict[str, str]) -> str:
    """Return the adapter's name for reports, given the result of `backends`."""
    if any("prometheus-adapter" in service for service in services.values()):
        return "prometheus-adapter"
    if any(map(stackdriver.is_adapter, services.values())):
        return stackdriver.NAME
    return MetricsApis.NAME


def metric_names(config: Config, *, for_stackdriver: bool = False) -> list[str]:
    """Return the names under which the adapter may expose the queue depth, in the order in which they are tried."""
    if metric := config.pod_autoscaling.metric:
        return [metric]
    return [stackdriver.metric_name(gauges(config)[0])] if for_stackdriver else gauges(config)


def _to_read(metrics: Sequence[str], **options: Any) -> list[Permission]:
    """Declare the permissions to read these metrics from both metrics APIs."""
    return [
        *in_namespace("custom.metrics.k8s.io", " ".join(f"pods/{metric}" for metric in metrics), ["get"], **options),
        *in_namespace("external.metrics.k8s.io", " ".join(metrics), LIST, **options),
    ]


class MetricsApis(Scaler):
    """A metrics adapter. The test uses the custom or the external metrics API, whichever serves the metric first."""

    KEY = "adapter"
    NAME = "the metrics adapter"

    @classmethod
    def permissions(cls, settings: Config) -> list[Permission]:
        first, *others = metric_names(settings)
        on_gke = [name for name in metric_names(settings, for_stackdriver=True) if name != first]
        return [
            *_to_read([first]),
            *_to_read(others, optional=True),
            *_to_read(on_gke, optional=True, only_with=stackdriver.COLLECTOR_GROUP),
            *cluster_wide("apiregistration.k8s.io", "apiservices", ["get"], optional=True),  # to name the adapter
        ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.metric = metric_names(workspace.config)[0]  # until `attach` has found the one that is served

    @functools.cached_property
    def _services(self) -> dict[str, str]:
        return backends(self.workspace.cluster, self.workspace.config)

    def own_pods(self) -> list[Json]:
        return [pod for version in self._services for pod in _pods_behind(self.workspace.cluster, version)]

    @functools.cached_property
    def served(self) -> dict[str, str]:
        """The path of each metrics API that answers, under "custom" or "external"."""
        cluster = self.workspace.cluster
        services = self._services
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

    def _is_stackdriver(self, api: str) -> bool:
        return stackdriver.is_adapter(self._services[self.served[api].removeprefix("/apis/")])

    @functools.cached_property
    def _monitoring(self) -> monitoring.Monitoring:
        urls = {_prometheus_url(self.workspace.cluster, version) for version in self._services}
        return monitoring.behind_adapter(self.workspace, urls.pop() if len(urls) == 1 else "")

    def rbac_problem(self) -> str:
        return self._monitoring.rbac_problem()

    def expose(self, probes: Probes, role: str) -> Json:
        self._monitoring.require_rbac()
        pod_patch = self._monitoring.expose(role)
        if any(map(self._is_stackdriver, self.served)):
            stackdriver.ensure_collected(self.workspace, role)
        return pod_patch

    def _names(self, api: str) -> list[str]:
        return metric_names(self.workspace.config, for_stackdriver=self._is_stackdriver(api))

    def _external_selector(self, nonce: str) -> dict[str, str]:
        prefix = stackdriver.LABEL_PREFIX if self._is_stackdriver("external") else ""
        return {f"{prefix}nonce": nonce}

    def _has_values(self, api: str, metric: str, role: str, nonce: str) -> bool:
        base = f"{self.served[api]}/namespaces/{self.workspace.namespace}"
        if api == "custom":
            path = f"{base}/pods/*/{metric}"
            labels = {ROLE: role}
        else:
            path = f"{base}/{metric}"
            labels = self._external_selector(nonce)
        return bool(self.workspace.cluster.get(path, labelSelector=label_selector(labels)).get("items"))

    def _find_metric(self, role: str, nonce: str) -> tuple[str, str]:
        """Return the API, "custom" or "external", and the name under which it has the metric. Or raise NotYet."""
        candidates = [(api, metric) for api in self.served for metric in self._names(api)]
        errors = []
        for api, metric in candidates:
            try:
                if self._has_values(api, metric, role, nonce):
                    return api, metric
            except ApiError as error:
                if error.status != 404:  # 404 only means that the metric is not there yet
                    errors.append(error)
        if len(errors) == len(candidates):
            raise errors[0]
        if any(map(self._is_stackdriver, self.served)):
            advice = stackdriver.ADVICE
        else:
            advice = (
                "Check that the monitoring system scrapes the suite's pods, and that the metrics adapter has a rule "
                f"that exposes {self._all_names}. If its rules cover only other series, set podAutoscaling.gauge "
                "to one of them; if it renames the series, set podAutoscaling.metric"
            )
        unread = f". Not every name could be tried: {errors[0]}" if errors else ""
        raise NotYet(f"the metric is not served. {advice}{unread}")

    @property
    def _all_names(self) -> str:
        return " or ".join(dict.fromkeys(metric for api in self.served for metric in self._names(api)))

    def _await_served(self, server: Json, role: str, nonce: str) -> str:
        """Wait until an API has the metric of a pod or a Deployment. Return "custom" or "external"."""
        workspace = self.workspace
        what = f"the metric {self._all_names} to appear in the {' or '.join(self.served)} metrics API"
        try:
            api, self.metric = workspace.wait(
                what, lambda: self._find_metric(role, nonce), workspace.timeouts.discovery
            )
        except Timeout as error:
            if problem := self._monitoring.possible_rbac_problem():
                raise Inconclusive(f"{error}. A possible cause: {problem}") from error
            scrapes = [Connection(peer, Peer.of(server), PORT) for peer in self._monitoring.scrapers()]
            raise explained(workspace, error, *scrapes) from None
        workspace.observe(f"the {api} metrics API serves {self.metric}")
        return api

    def await_metric(self, pod: Json, nonce: str) -> None:
        self._await_served(pod, pod["metadata"]["labels"][ROLE], nonce)

    def attach(self, deployment: Json, target: int, most: int) -> Json:
        workspace = self.workspace
        api = self._await_served(deployment, role_of(deployment), workspace.nonce)
        source: Json = {
            "metric": {"name": self.metric},
            "target": {"type": "AverageValue", "averageValue": str(target)},
        }
        if api == "external":
            source["metric"]["selector"] = {"matchLabels": self._external_selector(workspace.nonce)}
            metric = {"type": "External", "external": source}
        else:
            metric = {"type": "Pods", "pods": source}
        return workspace.create(manifest("autoscaler", deployment=name_of(deployment), most=most, metric=metric))
