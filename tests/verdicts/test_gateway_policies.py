"""A NetworkPolicy excuses a gateway only for traffic that it may have dropped."""

import pytest

from tests.fake_cluster import objects
from tests.fake_cluster.gateways import GatewayApi
from tests.verdicts.exporters import findings
from tests.verdicts.test_gateway_classes import split
from tests.verdicts.test_gateway_products import add_envoy, template

NAMESPACE = "aiconform-0000aaaa"
SAME_NAMESPACE = {"from": [{"podSelector": {}}]}
FROM_ENVOY = {"from": [{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "envoy-gateway-system"}}}]}


@pytest.fixture
def api(fake):
    return GatewayApi(fake)


def admit(fake, *rules, namespace=NAMESPACE):
    spec = {"podSelector": {}, "policyTypes": ["Ingress"], "ingress": list(rules)}
    fake.cluster.add(objects.new("networking.k8s.io/v1", "NetworkPolicy", "isolate", namespace, spec=spec))


@pytest.mark.parametrize("error", ["HTTP 503", "HTTP 504", "no connection (Connection refused)"])
def test_a_policy_that_keeps_the_proxy_out_is_named(fake, api, error):
    add_envoy(api, merged=False, error=error)
    admit(fake, SAME_NAMESPACE)
    verdict = split(fake).assert_inconclusive("isolate may block ingress from the Gateway's proxy to the model servers")
    verdict.assert_remedy("envoy-gateway-system")


def test_a_policy_that_admits_the_proxy_excuses_nothing(fake, api):
    add_envoy(api, merged=False, error="HTTP 503")
    admit(fake, SAME_NAMESPACE, FROM_ENVOY)
    split(fake).assert_failed("HTTP 503")


@pytest.mark.parametrize(
    "fault", [{"error": "HTTP 404"}, {"error": "a server that this run did not start"}, {"honours_weights": False}]
)
def test_no_policy_explains_a_wrong_reply(fake, api, fault):
    add_envoy(api, merged=False, **fault)
    admit(fake, SAME_NAMESPACE)
    split(fake).assert_failed("do not reach its backends|does not split")


def test_a_policy_that_keeps_the_client_from_the_proxy_is_named(fake, api):
    add_envoy(api, merged=False, error="no connection (Connection refused)")
    admit(fake, namespace="envoy-gateway-system")
    split(fake).assert_inconclusive("may block ingress from the client pod to the Gateway's proxy on port 80")


def test_a_policy_between_the_suites_own_pods_is_named(fake, api):
    api.add_class("a")
    admit(fake)
    fake.kubelet.programs["traffic"] = lambda container: {"direct": "timed out"}
    split(fake).assert_inconclusive("may block ingress from the client pod to the model servers on port 8080")


def test_a_class_whose_proxy_the_policy_admits_is_tried_next(fake, api):
    add_envoy(api, merged=False, error="HTTP 503")
    api.add_class("in-the-namespace")
    admit(fake, SAME_NAMESPACE)
    assert "isolate may block" in findings(split(fake).assert_passed())


@pytest.mark.parametrize("picker", [{"builtInPicker": True}, {"picker": [template("ConfigMap")]}])
@pytest.mark.parametrize("is_blocked", [False, True])
def test_a_picker_that_may_not_read_the_load_is_not_failed(fake, api, picker, is_blocked):
    api.add_class("a", has_pools=True)
    fake.configure(inferenceIngress=picker)
    even = {"first": 100, "second": 100, "last": 100}
    fake.kubelet.programs["infer"] = lambda _: {"counts": [even], "extra": [{}], "unknown_models": {}}
    admit(fake, FROM_ENVOY if is_blocked else {})
    verdict = fake.scenario("advanced_inference_ingress", "follows the load")
    if is_blocked:
        verdict.assert_inconclusive("may block ingress from the endpoint picker to the model servers")
    else:
        verdict.assert_failed("does not follow the load")
