"""Gateway controllers. The lab's own Traefik is beside them, and its class comes last by name."""

import contextlib

from tests.interop.breakage import having, stopped
from tests.interop.checks.base import DEPLOYMENTS, ENVOY, ISTIO, Check, add, healthy, sooner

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
