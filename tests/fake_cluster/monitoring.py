"""Monitoring systems that scrape the probe's real metrics page, and the authoriser that they depend on."""

import json
from collections import defaultdict
from urllib.parse import parse_qs, urlsplit

from aiconform.checks.preflight import Preflight
from aiconform.checks.registry import readiness
from aiconform.framework.workspace import ReadOnlyWorkspace
from tests.fake_cluster import objects
from tests.fake_cluster.metrics_adapters import model_servers, samples
from tests.fake_cluster.selectors import matches_labels

COREOS = "monitoring.coreos.com/v1"
VM = "operator.victoriametrics.com/v1beta1"
NAME = "app.kubernetes.io/name"
INSTANCE = "app.kubernetes.io/instance"
TIMED_OUT = {"status": 0, "body": "<urlopen error timed out>"}
EVERYWHERE = {"podMonitorSelector": {}, "podMonitorNamespaceSelector": {}}


def selects(selector, obj):
    terms = [f"{key}={value}" for key, value in selector.get("matchLabels", {}).items()]
    for term in selector.get("matchExpressions", []):
        terms.append(f"{term['key']} {term['operator'].lower()} ({','.join(term['values'])})")
    return matches_labels(obj, ",".join(terms))


def doctor(fake, requirement):
    found = []

    def examine(workspace):
        read_only = ReadOnlyWorkspace(workspace.cluster, workspace.config, "doctor", "doctor", workspace.journal)
        found.append(readiness(Preflight(read_only), requirement))

    fake.judge(examine)
    return found[0]


class Stack:
    """A cluster's monitoring. `stores` has, for each query URL, the function that says which pods it has series of."""

    def __init__(self, fake):
        self.fake = fake
        self.cluster = fake.cluster
        self.stores = {}
        self.queries = []
        self.distort = lambda sample: sample.value
        self.denied = defaultdict(set)  # by namespace:name of a ServiceAccount, the resources that it may not list
        self.reviews = []
        self.drops_requests = False
        self._served = defaultdict(dict)  # by a server's address, then by the client
        fake.kubelet.programs["send"] = self._send
        fake.kubelet.programs["fetch"] = lambda container: {
            key: self.query(url) for key, url in container.args["urls"].items()
        }
        self.cluster.serve("authorization.k8s.io/v1", "SubjectAccessReview", namespaced=False)
        answer = self.cluster._answer
        self.cluster._answer = lambda method, path, query, body: (
            self._review(body["spec"]) if path.endswith("/subjectaccessreviews") else answer(method, path, query, body)
        )

    def _review(self, spec):
        self.reviews.append(spec)
        denied = self.denied[spec["user"].removeprefix("system:serviceaccount:")]
        return {"status": {"allowed": spec["resourceAttributes"]["resource"] not in denied}}

    def _send(self, container):
        requests = container.args["requests"]
        if self.drops_requests:
            return {"replies": ["timed out"] * len(requests)}
        self._served[container.args["ip"]][container.pod_name] = requests
        return {"replies": ["model"] * len(requests)}

    def query(self, url, settings=None):
        """Answers a query, from a pod or in place of the runner's `fetch`."""
        self.queries.append(url)
        has_series = self.stores.get(url.partition("/api/v1/query")[0])
        if not has_series:
            return TIMED_OUT
        name = parse_qs(urlsplit(url).query)["query"][0].partition("{")[0]
        result = []
        for pod in filter(has_series, model_servers(self.fake)):
            served = [request for sent in self._served[pod["status"]["podIP"]].values() for request in sent]
            for sample in samples(self.fake, pod, served):
                if sample.name == name:
                    result.append({"metric": sample.labels, "value": [0, str(self.distort(sample))]})
        return {"status": 200, "body": json.dumps({"data": {"result": result}})}

    def add_pod(self, namespace, name, labels, **container):
        pod = self.fake.add_tenant("cpu-1", name=name, namespace=namespace, labels=labels)
        pod["spec"]["containers"][0] |= container
        self.fake.clock.sleep(1)
        objects.set_condition(pod, "Ready", "True")
        return pod

    def add_service(self, namespace, name, port, labels, **port_fields):
        spec = {"selector": labels, "ports": [{"name": "http", "port": port} | port_fields]}
        self.cluster.add(objects.new("v1", "Service", name, namespace, labels, spec=spec))
        return f"http://{name}.{namespace}.svc:{port}"

    def add_policy(self, namespace, name, **spec):
        spec = {"podSelector": {}, "policyTypes": ["Ingress"]} | spec
        self.cluster.add(objects.new("networking.k8s.io/v1", "NetworkPolicy", name, namespace, spec=spec))

    def _scraper(self, account, selections):
        """`selections` has a monitor's kind, its selector, and a namespace or a namespace selector."""

        def is_scraped(pod):
            for kind, selector, namespaces in selections:
                needed = {"pods"} if "Pod" in kind else {"pods", "services", "endpoints", "endpointslices"}
                for monitor in self.cluster.all(kind) if not needed & self.denied[account] else ():
                    home = monitor["metadata"]["namespace"]
                    if isinstance(namespaces, str):
                        is_read = home == namespaces
                    else:
                        is_read = selects(namespaces, self.cluster.stored("Namespace", home))
                    targets = monitor["spec"]["namespaceSelector"]["matchNames"]
                    is_target = pod["metadata"]["namespace"] in targets and selects(monitor["spec"]["selector"], pod)
                    if is_read and selects(selector, monitor) and is_target:
                        return True
            return False

        return is_scraped

    def prometheus(self, name="k8s", namespace="monitoring", kind="Prometheus", selectors=EVERYWHERE, **spec):
        """Adds a Prometheus with its pod and operator. Returns the function that says which pods it scrapes."""
        for served in ("PodMonitor", "ServiceMonitor", kind):
            self.cluster.serve(COREOS, served)
        spec |= selectors | {"serviceAccountName": f"prometheus-{name}"}
        self.cluster.add(objects.new(COREOS, kind, name, namespace, spec=spec))
        self.add_pod(namespace, "operator", {NAME: "prometheus-operator"})
        app = "prometheus" if kind == "Prometheus" else "prometheus-agent"
        labels = {NAME: app, "operator.prometheus.io/name": name}
        pod = self.add_pod(namespace, f"prometheus-{name}-0", labels)
        selections = [
            (f"{each.title()}Monitor", selector, spec.get(f"{each}MonitorNamespaceSelector", namespace))
            for each in ("pod", "service")
            if (selector := spec.get(f"{each}MonitorSelector")) is not None
        ]
        is_scraped = self._scraper(f"{namespace}:prometheus-{name}", selections)
        for url in (
            f"http://{pod['status']['podIP']}:9090",
            self.add_service(namespace, f"prometheus-{name}", 9090, labels),
        ):
            self.stores[url] = is_scraped
        return is_scraped

    def victoria_metrics(self, reads=("VMPodScrape", {}, {}), kind="VMAgent", is_running=True, **spec):
        """Adds a collector in namespace vm that really `reads` these objects. Returns which pods it scrapes."""
        for served in ("VMPodScrape", "VMServiceScrape", "VMAgent", "VMSingle"):
            self.cluster.serve(VM, served)
        self.cluster.add(objects.new(VM, kind, "main", "vm", spec=spec))
        self.add_pod("vm", f"{kind.lower()}-main-0", {NAME: kind.lower(), INSTANCE: "main"})

        def operator():
            for scrape in self.cluster.all("VMPodScrape") + self.cluster.all("VMServiceScrape"):
                scrape.setdefault("status", {"updateStatus": "operational"})

        if is_running:
            self.cluster.controllers.append(operator)
        return self._scraper(f"vm:{kind.lower()}-main", [reads] if is_running else [])
