"""Metrics adapters that serve only what their rules cover, from the page that the real probe would serve."""

import math
import re

from prometheus_client.parser import text_string_to_metric_families

from aiconform.probes.pods import SIGNAL
from manifests.probe import serve
from tests.fake_cluster import objects
from tests.fake_cluster.api import Denied
from tests.fake_cluster.selectors import matches_labels

METRIC_PATH = re.compile(r"/apis/(custom|external)\.metrics\.k8s\.io/v1beta1/namespaces/[^/]+/(?:pods/\*/)?(.+)")


def samples(fake, pod, served=()):
    """The samples on a model server's metrics page."""
    (container,) = fake.kubelet.containers(pod)
    page = serve.metrics(container.args, list(served), pod["metadata"].get("annotations", {}).get(SIGNAL))
    found = [sample for family in text_string_to_metric_families(page) for sample in family.samples]
    for sample in found:
        sample.labels["server"] = pod["metadata"]["name"]
    return found


def model_servers(fake):
    pods = [pod for pod in fake.cluster.all("Pod") if pod["status"]["phase"] == "Running"]
    return [pod for pod in pods if fake.kubelet.containers(pod)[0].verb == "serve"]


class Adapter:
    """A metrics adapter, and the HorizontalPodAutoscaler that reads it. `rules` maps exposed names to series."""

    def __init__(self, fake, rules, *, api="custom", service="prometheus-adapter", label_prefix=""):
        self.fake = fake
        self.rules = rules
        self.label_prefix = label_prefix
        self.is_scraped = lambda pod: True
        self.distort = lambda value: value
        cluster = fake.cluster
        cluster.serve(f"{api}.metrics.k8s.io/v1beta1", "MetricValue")
        cluster.serve("apiregistration.k8s.io/v1", "APIService", namespaced=False)
        spec = {"service": {"name": service, "namespace": "monitoring"}}
        cluster.add(objects.new("apiregistration.k8s.io/v1", "APIService", f"v1beta1.{api}.metrics.k8s.io", spec=spec))
        cluster.handlers[METRIC_PATH.pattern] = self._get
        cluster.controllers.append(self)

    def _values(self, api, metric, selector):
        if metric not in self.rules:
            raise Denied(f"the server could not find the metric {metric}", 404)
        if api == "external" and not selector.startswith(self.label_prefix):
            raise Denied(f"Metric label: {selector} is not allowed", 400)
        values = []
        for pod in filter(self.is_scraped, model_servers(self.fake)):
            for sample in samples(self.fake, pod):
                labelled = {"metadata": {"labels": {self.label_prefix + k: v for k, v in sample.labels.items()}}}
                if sample.name == self.rules[metric] and matches_labels(pod if api == "custom" else labelled, selector):
                    values.append(self.distort(sample.value))
        return values

    def _get(self, path, query):
        values = self._values(*METRIC_PATH.fullmatch(path).groups(), query["labelSelector"])
        return {"items": [{"value": f"{value:g}"} for value in values]}

    def __call__(self):
        for autoscaler in self.fake.cluster.all("HorizontalPodAutoscaler"):
            (metric,) = autoscaler["spec"]["metrics"]
            kind = metric["type"].lower()
            source = metric[kind]
            labels = source["metric"].get("selector", {}).get("matchLabels", {})
            selector = ",".join(map("=".join, labels.items()))
            values = self._values("custom" if kind == "pods" else kind, source["metric"]["name"], selector)
            for deployment in self.fake.cluster.all("Deployment") if values else ():
                wanted = math.ceil(sum(values) / int(source["target"]["averageValue"]))
                deployment["spec"]["replicas"] = min(wanted, autoscaler["spec"]["maxReplicas"])
                current = {"averageValue": f"{sum(values) // len(values):g}"}
                autoscaler["status"] = {"currentMetrics": [{kind: {"current": current}}]}
