"""A platform's own InferencePool, with an endpoint picker that is laid out as the real ones are."""

import yaml

from tests.fake_cluster import objects
from tests.fake_cluster.gateways import API, POOLS

IMAGE = "registry.example/epp:v1.5.0"
STOCK = ("queue-scorer", "kv-cache-utilization-scorer", "prefix-cache-scorer")


def plugins(*entries, **parts):
    """The text of a picker's config. An entry is a plugin's type, or the whole plugin."""
    listed = [{"type": entry} if isinstance(entry, str) else entry for entry in entries]
    return yaml.safe_dump({"kind": "EndpointPickerConfig", "plugins": listed, **parts})


class Platform:
    """Adds pools, and makes the pod of each picker Ready once it runs."""

    def __init__(self, fake):
        self.cluster = fake.cluster
        for kind in ("Role", "RoleBinding"):
            self.cluster.serve("rbac.authorization.k8s.io/v1", kind)
        self.restarts = 0
        self.cluster.controllers.append(self._probe)

    def _probe(self):
        for pod in self.cluster.all("Pod", "-picker-"):
            if pod["status"]["phase"] == "Running":
                objects.set_condition(pod, "Ready", str(self.restarts < 2))
                pod["status"]["containerStatuses"][0]["restartCount"] = self.restarts

    def add(self, api_version, kind, name, **parts):
        return self.cluster.add(objects.new(api_version, kind, name, "models", **parts))

    def add_pool(self, name="llama", config=None, flags=(), beside=(), **container):
        """As in the Helm charts, the config is in a ConfigMap. `beside` are further containers."""
        picker = f"{name}-epp"
        labels = {"inferencepool": picker}
        main = {
            "name": "epp",
            "image": IMAGE,
            "args": ["--pool-name", name, "--pool-namespace", "models", "--config-file", "/config/p.yaml", *flags],
            "ports": [{"name": "grpc", "containerPort": 9102, "hostPort": 9102}],
            "resources": {"requests": {"cpu": "4", "memory": "8Gi"}},
            "readinessProbe": {"grpc": {"port": 9003}, "initialDelaySeconds": 30},
            "volumeMounts": [{"name": "tls", "mountPath": "/tls"}, {"name": "config", "mountPath": "/config"}],
        }
        volumes = [{"name": "tls", "secret": {"secretName": "tls"}}, {"name": "config", "configMap": {"name": picker}}]
        pod = {"containers": [*beside, main | container], "volumes": volumes, "imagePullSecrets": [{"name": "pull"}]}
        self.add("v1", "ConfigMap", picker, data={"p.yaml": config or plugins(*STOCK)})
        template = {"metadata": {"labels": labels}, "spec": pod}
        self.add("apps/v1", "Deployment", picker, spec={"replicas": 0, "template": template})
        ports = [{"port": 9090}, {"name": "grpc", "port": 9100, "targetPort": "grpc", "appProtocol": "http2"}]
        self.add("v1", "Service", picker, spec={"selector": labels, "ports": ports})
        reference = {"name": picker, "port": {"number": 9100}, "failureMode": "FailOpen"}
        return self.add(POOLS, "InferencePool", name, spec={"endpointPickerRef": reference})

    def add_route(self, pool, class_name, **gateway_spec):
        """Routes to a pool through a new Gateway, which it returns."""
        name = f"{pool}-{class_name}"
        backend = {"group": POOLS.partition("/")[0], "kind": "InferencePool", "name": pool}
        spec = {"parentRefs": [{"name": name}], "hostnames": [], "rules": [{"backendRefs": [backend]}]}
        self.add(API, "HTTPRoute", name, spec=spec)
        listeners = [{"name": "http", "protocol": "HTTP", "port": 80}]
        spec = {"gatewayClassName": class_name, "listeners": listeners} | gateway_spec
        gateway = self.add(API, "Gateway", name, spec=spec)
        self.cluster.reconcile()
        return gateway
