"""Gateway controllers, their proxies, and the answers of the probe's clients that send requests through them."""

from collections import Counter

from tests.fake_cluster import objects
from tests.fake_cluster.kubelet import waiting

API = "gateway.networking.k8s.io/v1"
POOLS = "inference.networking.k8s.io/v1"
NAME_LABEL = "gateway.networking.k8s.io/gateway-name"
REFUSED = "no connection (Connection refused)"


def conditions(obj, **by_type):
    """Each value is True, or the reason why the condition is False."""
    return [
        {
            "type": kind,
            "status": str(value is True),
            "reason": kind if value is True else value,
            "observedGeneration": obj["metadata"]["generation"],
        }
        for kind, value in by_type.items()
        if value is not None
    ]


class GatewayApi:
    """The CRDs, and the network between a client pod and the proxies."""

    def __init__(self, fake):
        self.fake = fake
        self.cluster = fake.cluster
        self.controllers = []
        self.strangers = {}  # by address, what a server that is no proxy of ours replies
        self.most_at_once = 0  # of the run's Gateways
        self.cluster.serve(API, "GatewayClass", namespaced=False)
        self.cluster.serve(API, "Gateway")
        self.cluster.serve(API, "HTTPRoute")
        self.cluster.serve(POOLS, "InferencePool")
        self.cluster.serve("discovery.k8s.io/v1", "EndpointSlice")
        self.cluster.controllers.append(self._count)
        fake.kubelet.programs |= {"traffic": self._answer, "infer": self._answer, "payloads": self._answer}
        self._began = {}

    def add_class(self, name, controller="example.com/gateway", **behaviour):
        self.controllers.append(Controller(self, name, controller, behaviour))
        return self.controllers[-1]

    def ours(self, gateways):
        return [gateway for gateway in gateways if "aiconform.io/run" in gateway["metadata"].get("labels", {})]

    @property
    def created(self):
        """The Gateways that the run created, in order."""
        return self.ours(obj for obj in self.cluster.created if obj["kind"] == "Gateway")

    @property
    def tried(self):
        return [gateway["spec"]["gatewayClassName"] for gateway in self.created]

    @property
    def left(self):
        return [gateway["spec"]["gatewayClassName"] for gateway in self.ours(self.cluster.all("Gateway"))]

    def _count(self):
        self.most_at_once = max(self.most_at_once, len(self.left))

    def _answer(self, container):
        args = container.args
        route = next(r for r in self.cluster.all("HTTPRoute") if args["host"] in r["spec"]["hostnames"])
        gateway = self.cluster.one("Gateway", f"^{route['spec']['parentRefs'][0]['name']}$")
        controller = next(c for c in self.controllers if c.name == gateway["spec"]["gatewayClassName"])
        replies = [controller.error_at(address, gateway, route, args) for address in args["addresses"]]
        if all(replies):  # the client keeps trying until its deadline
            began = self._began.setdefault(container.pod["metadata"]["uid"], self.fake.clock.now)
            if self.fake.clock.now < began + args["settle_seconds"]:
                return None
            key = "unreachable" if set(replies) == {REFUSED} else "unrouted"
            return {key: "; ".join(replies), "replies": replies}
        batches = args["batches"]
        found = {"address": args["addresses"][replies.index("")], "extra": [{} for _ in batches]}
        if container.verb == "payloads":
            answers = [{"server": server, "delay": 0} for server in args["direct"]]
            return found | {"controls": answers, "results": answers * 2}
        if container.verb == "infer":
            counts = [{args["models"][batch["model"]][0]: batch["count"]} for batch in batches]
            return found | {"counts": counts, "unknown_models": {}}
        return found | {"counts": [controller.split(route, args["path"], batch) for batch in batches]}


class Controller:
    """One GatewayClass. By default each Gateway gets a working proxy behind a Service with the standard label."""

    runs = True
    accepted = True  # each condition is True, the reason why it is False, or None while it is not set
    programmed = True
    route_accepted = True
    resolved = True
    listener_resolved = True
    has_pools = False
    proxy = "ready"  # or "no pod", or the reason why its container is waiting; None for no Service at all
    service_port = None  # by default the listener's
    published = None  # the address in the Gateway's status
    error = ""  # the reply to every request
    honours_weights = True
    features = ()

    def __init__(self, api, name, controller, behaviour):
        assert all(hasattr(self, key) for key in behaviour), behaviour
        vars(self).update(behaviour)
        self.api = api
        self.cluster = api.cluster
        self.name = name
        gateway_class = self.cluster.add(objects.new(API, "GatewayClass", name, spec={"controllerName": controller}))
        gateway_class["status"] = {
            "conditions": conditions(gateway_class, Accepted=True),
            "supportedFeatures": list(self.features),
        }
        self.cluster.controllers.append(self)

    def service_labels(self, gateway):
        return {NAME_LABEL: gateway["metadata"]["name"]}

    def service_namespace(self, gateway):
        return gateway["metadata"]["namespace"]

    def serves(self, route):
        return True

    def add_gateway(self, *listeners, annotations=None):
        """Adds the platform's own Gateway, infra/own."""
        defaults = {"protocol": "HTTP", "port": 80, "allowedRoutes": {"namespaces": {"from": "All"}}}
        listed = [defaults | {"name": f"listener-{at}"} | each for at, each in enumerate(listeners or [{}])]
        gateway = objects.new(API, "Gateway", "own", "infra", spec={"gatewayClassName": self.name, "listeners": listed})
        gateway["metadata"]["annotations"] = annotations or {}
        self.cluster.add(gateway)
        self.cluster.reconcile()
        return gateway

    def __call__(self):
        for gateway in self.cluster.all("Gateway"):
            if self.runs and gateway["spec"]["gatewayClassName"] == self.name:
                self._sync(gateway)

    def _sync(self, gateway):
        listener_conditions = conditions(gateway, ResolvedRefs=self.listener_resolved)
        gateway["status"] = {
            "conditions": conditions(gateway, Accepted=self.accepted, Programmed=self.programmed),
            "addresses": [{"value": self.published}] if self.published else [],
            "listeners": [
                {"name": each["name"], "conditions": listener_conditions} for each in gateway["spec"]["listeners"]
            ],
        }
        if self.proxy:
            self._sync_proxy(gateway)
        for route in self.cluster.all("HTTPRoute"):
            parent = route["spec"]["parentRefs"][0]
            if parent["name"] == gateway["metadata"]["name"]:
                is_refused = route["spec"]["rules"][0]["backendRefs"][0]["kind"] != "Service" and not self.has_pools
                resolved = "InvalidKind" if is_refused else self.resolved
                found = conditions(route, Accepted=self.route_accepted, ResolvedRefs=resolved)
                route["status"] = {"parents": [{"parentRef": parent, "conditions": found}]}

    def _sync_proxy(self, gateway):
        name = f"proxy-{gateway['metadata']['name']}"
        namespace = self.service_namespace(gateway)
        if not self.cluster.stored("Service", name, namespace):
            ports = [
                {"name": each["name"], "port": self.service_port or each["port"], "targetPort": each["name"]}
                for each in gateway["spec"]["listeners"]
            ]
            spec = {"selector": {"app": name}, "ports": ports}
            self.cluster.add(objects.new("v1", "Service", name, namespace, self.service_labels(gateway), spec=spec))
            labels = {"kubernetes.io/service-name": name}
            self.cluster.add(objects.new("discovery.k8s.io/v1", "EndpointSlice", name, namespace, labels))
            if self.proxy != "no pod":
                self.cluster.add(objects.pod(name, namespace, "cpu-1", {}, {"app": name}))
        self.cluster.stored("EndpointSlice", name, namespace).update(
            ports=[{"name": each["name"], "port": each["port"]} for each in gateway["spec"]["listeners"]],
            endpoints=[] if self.proxy == "no pod" else [{"conditions": {"ready": self.proxy == "ready"}}],
        )
        if self.proxy != "ready" and (pod := self.cluster.stored("Pod", name, namespace)):
            pod["status"]["containerStatuses"] = [{"name": "main", "state": waiting(self.proxy)}]

    def error_at(self, address, gateway, route, args):
        """What goes wrong with a request to this address, or ""."""
        if address in self.api.strangers:
            return self.api.strangers[address]
        section = route["spec"]["parentRefs"][0]["sectionName"]
        listener = next(each for each in gateway["spec"]["listeners"] if each["name"] == section)
        services = self.cluster.all("Service", f"^proxy-{gateway['metadata']['name']}$")
        hosts = [self.published, *(service["spec"]["clusterIP"] for service in services)]
        is_right = address in [f"{host}:{self.service_port or listener['port']}" for host in hosts]
        if not is_right or self.proxy not in ("ready", None) or args["tls"] != (listener["protocol"] == "HTTPS"):
            return REFUSED
        return self.error or ("" if self.serves(route) else "HTTP 503")

    def split(self, route, path, batch):
        def matches(rule):
            (match,) = rule["matches"]
            headers = {header["name"].lower(): header["value"] for header in match.get("headers", [])}
            sent = {name.lower(): value for name, value in batch["headers"].items()}
            return match["path"]["value"] == path and headers.items() <= sent.items()

        backends = next(filter(matches, route["spec"]["rules"]))["backendRefs"]
        weights = Counter({each["name"].partition("-")[0]: each["weight"] for each in backends})
        if not self.honours_weights:
            weights = Counter(dict.fromkeys(weights, 1))
        counts = {server: batch["count"] * weight // weights.total() for server, weight in weights.items() if weight}
        counts[next(iter(counts))] += batch["count"] - sum(counts.values())
        return counts
