"""Gateway controllers. The lab's own Traefik is beside them, and its class comes last by name."""

import contextlib
import re

import yaml

from aiconform.suite import ROOT
from tests.interop.breakage import having, named, reconfigured, stopped
from tests.interop.checks.base import DEPLOYMENTS, ENVOY, ISTIO, PICKER, Check, add, healthy, sooner

API = "gateway.networking.k8s.io/v1"
HOME = "envoy-gateway-system"
PROXY = {"group": "gateway.envoyproxy.io", "kind": "EnvoyProxy", "namespace": HOME, "name": "interop"}
CONTROLLER = "gateway.envoyproxy.io/gatewayclass-controller"


def _accepted(*objects):
    """Adds the objects, and waits until a controller has accepted the last."""

    @contextlib.contextmanager
    def setup(lab):
        with having(*objects)(lab):
            last = objects[-1]
            lab.kubectl("wait", last["kind"], last["metadata"]["name"], "--for=condition=Accepted", "--timeout=60s")
            yield

    return setup


def envoy_class(**proxy):
    """Envoy Gateway's chart makes no GatewayClass. `proxy` is the spec of this one's EnvoyProxy."""
    metadata = {"namespace": HOME, "name": PROXY["name"]}
    settings = {"apiVersion": f"{PROXY['group']}/v1alpha1", "kind": PROXY["kind"], "metadata": metadata, "spec": proxy}
    spec = {"controllerName": CONTROLLER, "parametersRef": PROXY}
    return _accepted(settings, {"apiVersion": API, "kind": "GatewayClass", "metadata": {"name": "envoy"}, "spec": spec})


# These proxies start after the Gateway is made. Traefik is running already.
PATIENT = {"timeouts": {"gateway": 120, "route": 120}}
STOCK, MERGED = envoy_class(), envoy_class(mergeGateways=True)
ABSENT_IMAGE = {"envoyDeployment": {"container": {"image": "127.0.0.1:1/envoy:1"}}}
NO_PROXY = envoy_class(provider={"type": "Kubernetes", "kubernetes": ABSENT_IMAGE})
THEIR_GATEWAY = _accepted(
    {
        "apiVersion": API,
        "kind": "Gateway",
        "metadata": {"name": "theirs"},
        "spec": {"gatewayClassName": "envoy", "listeners": [{"name": "http", "protocol": "HTTP", "port": 80}]},
    }
)
NO_ENDPOINTS = rf"Service {HOME}/\S+ has no ready endpoints, and pod \S+ is in (ErrImagePull|ImagePullBackOff)"
HTTPS = {"certificate": "lab-system/tls"}  # the stand-ins' will do, since the client does not verify it
ONLY_ENVOY = {"className": "envoy"}
NEXT_CLASS = "istio|traefik"
add(
    ENVOY,
    "ai_inference",
    PATIENT,
    Check("healthy", [STOCK], "passed", gateway_class="envoy"),
    Check("merged", [MERGED], "passed", gateway_class="envoy"),
    Check("merged with their Gateway on the same port", [MERGED, THEIR_GATEWAY], "passed", gateway_class="envoy"),
    Check("HTTPS", [STOCK], "passed", config={"gateway": HTTPS}, gateway_class="envoy"),
    Check(
        "a mistyped certificate",
        [STOCK],
        "inconclusive",
        r"InvalidCertificateRef.*Check gateway\.certificate",
        {"gateway": ONLY_ENVOY | {"certificate": "typo"}},
        gateway_class="envoy",
    ),
    Check("no proxy", [NO_PROXY], "inconclusive", NO_ENDPOINTS, {"gateway": ONLY_ENVOY}, gateway_class="envoy"),
    Check(
        "no proxy beside a working class",
        [NO_PROXY],
        "passed",
        f"GatewayClass envoy was passed over: .*{NO_ENDPOINTS}",
        gateway_class=NEXT_CLASS,
    ),
    Check(
        "controller stopped",
        [STOCK, stopped(DEPLOYMENTS[ENVOY])],
        "failed",
        "did not reconcile the Gateway",
        {"gateway": ONLY_ENVOY} | sooner(gateway=15),
        gateway_class="envoy",
    ),
    Check(
        "controller stopped beside a working class",
        [STOCK, stopped(DEPLOYMENTS[ENVOY])],
        "passed",
        f"GatewayClass envoy was passed over: {CONTROLLER} did not act",
        gateway_class=NEXT_CLASS,
    ),
)
add(
    ISTIO,
    "ai_inference",
    PATIENT,
    healthy(gateway_class="istio"),
    Check("HTTPS", [], "passed", config={"gateway": HTTPS}, gateway_class="istio"),
    Check(
        "controller stopped beside a working class",
        [stopped(DEPLOYMENTS[ISTIO])],
        "passed",
        "GatewayClass istio was passed over: istio.io/gateway-controller did not act",
        gateway_class="traefik",
    ),
)


@contextlib.contextmanager
def their_route(lab):
    """Routes to the pool of the picker's chart, through a Gateway of the class `envoy`."""
    pool, _ = named(lab, "inferencepool", DEPLOYMENTS[PICKER].removesuffix("-epp"))
    metadata = {"name": "theirs", "namespace": pool["metadata"]["namespace"]}
    backend = {"group": "inference.networking.k8s.io", "kind": "InferencePool", "name": pool["metadata"]["name"]}
    gateway = {"gatewayClassName": "envoy", "listeners": [{"name": "http", "protocol": "HTTP", "port": 80}]}
    route = {"parentRefs": [{"name": "theirs"}], "rules": [{"backendRefs": [backend]}]}
    with having(
        {"apiVersion": API, "kind": "Gateway", "metadata": metadata, "spec": gateway},
        {"apiVersion": API, "kind": "HTTPRoute", "metadata": metadata, "spec": route},
    )(lab):
        lab.kubectl("wait", "-n", metadata["namespace"], "gateway/theirs", "--for=condition=Accepted", "--timeout=60s")
        yield


def with_plugins(*types):
    """Has the chart's picker choose a server with only these plugins."""

    def edit(text):
        config = yaml.safe_load(text)
        config["plugins"] = [{"type": each} for each in types]
        config["schedulingProfiles"] = [{"name": "default", "plugins": [{"pluginRef": each} for each in types]}]
        return yaml.safe_dump(config)

    return reconfigured(DEPLOYMENTS[PICKER], edit, DEPLOYMENTS[PICKER])


def documented_picker():
    """Return the example config of the docs, so that it is the very one that is run."""
    page = (ROOT / "docs/reference/inference-gateways.md").read_text()
    (example,) = re.findall(r"```yaml\n(inferenceIngress:.*?)```", page, re.DOTALL)
    return yaml.safe_load(example)


LOAD = "Traffic follows the load that the servers advertise"
QUEUE = "Traffic avoids a long queue when the KV caches are alike"
CACHE = "Traffic avoids a full KV cache when the queues are alike"
PREFIX = "A conversation returns to the server that has its prefix cached"
THEIR_POOL = [STOCK, their_route]
NO_FINDING = r"\A5 of 5 scenarios passed\Z"
add(
    PICKER,
    "advanced_inference_ingress",
    {"timeouts": {"gateway": 120, "route": 40}},
    Check("healthy", THEIR_POOL, "passed", NO_FINDING, gateway_class="envoy"),
    Check("the documented config", [STOCK], "passed", NO_FINDING, documented_picker(), gateway_class="envoy"),
    Check(
        "random",
        [*THEIR_POOL, with_plugins("random-picker")],
        "failed",
        "does not follow the load .* the plugins random-picker",
        breaks=(LOAD, QUEUE, CACHE, PREFIX),
        gateway_class="envoy",
    ),
    Check(
        "only the queue",
        [*THEIR_POOL, with_plugins("queue-scorer")],
        "passed",
        r"(?s)\A(?!.*the queue length).*does not follow the KV cache usage",
        gateway_class="envoy",
    ),
    Check(
        "only the cache",
        [*THEIR_POOL, with_plugins("kv-cache-utilization-scorer")],
        "passed",
        r"(?s)\A(?!.*the KV cache usage).*does not follow the queue length",
        gateway_class="envoy",
    ),
)
