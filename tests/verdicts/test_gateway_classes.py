"""Which GatewayClass is tested, what happens when it is dead, and which outcomes then fail the platform."""

import pytest

from aiconform.checks.networking import gateways
from aiconform.checks.preflight import Readiness
from aiconform.checks.registry import REQUIREMENTS
from aiconform.config import Config
from aiconform.errors import CapabilityAbsent
from tests.fake_cluster import Denied
from tests.fake_cluster.gateways import GatewayApi
from tests.verdicts.exporters import findings
from tests.verdicts.test_doctor_warnings import examine

GKE = "networking.gke.io/gateway"
AZURE = "alb.networking.azure.io/alb-controller"
INGRESS = "advanced_inference_ingress"
CLOUD = {"proxy": None, "published": "10.1.1.1"}
LONG = 600


@pytest.fixture
def api(fake):
    return GatewayApi(fake)


def split(fake):
    return fake.scenario("ai_inference", "Traffic is split")


def by_model(fake):
    return fake.scenario(INGRESS, "by model")


def ranked(fake):
    names = []
    fake.judge(lambda workspace: names.extend(gateways.candidates(workspace))).assert_passed()
    return names


def add_gke(api, **behaviour):
    names = "global-external-managed gxlb regional-external-managed rilb rilb-mc"
    added = {name: api.add_class(f"gke-l7-{name}", GKE, **CLOUD | behaviour) for name in names.split()}
    api.add_class("gke-passthrough-lb-internal-managed", "networking.gke.io/persistent-ip-controller")
    return added


def test_classes_in_the_cluster_come_first_and_public_ones_last(fake, api):
    add_gke(api)["gxlb"].add_gateway()
    api.add_class("istio", "istio.io/gateway-controller")
    api.add_class("istio-east-west", "istio.io/eastwest-controller")
    api.add_class("aws-nlb", "gateway.k8s.aws/nlb")
    assert ranked(fake) == [
        "istio",
        "gke-l7-rilb",
        "gke-l7-global-external-managed",
        "gke-l7-regional-external-managed",
    ]


def test_a_class_that_needs_no_load_balancer_comes_before_its_twin(fake, api):
    api.add_class("agentgateway")
    api.add_class("agentgateway-clusterip")
    assert ranked(fake) == ["agentgateway-clusterip", "agentgateway"]


def test_with_no_class_the_advice_is_also_to_create_one(fake, api):
    split(fake).assert_inconclusive("Install a gateway implementation, or create a GatewayClass")


def test_a_class_in_use_comes_first_on_the_port_that_it_uses(fake, api):
    api.add_class("a")
    api.add_class("b").add_gateway({"port": 8080})
    split(fake).assert_passed("every scenario uses GatewayClass b; not tried: a")
    assert api.created[0]["spec"]["listeners"][0]["port"] == 8080


@pytest.mark.parametrize("features", [[{"name": "Gateway"}, {"name": "TCPRoute"}], ["Gateway", "TCPRoute"]])
def test_a_class_that_publishes_no_http_routes_is_left_out_with_a_finding(fake, api, features):
    api.add_class("a", features=features)
    api.add_class("b", features=[{"name": "HTTPRouteMethodMatching"}])
    assert "GatewayClass a is left out, since its status.supportedFeatures" in findings(split(fake).assert_passed())
    assert api.tried == ["b"]


def test_classes_that_cannot_pass_do_not_excuse_a_failure(fake, api):
    api.add_class("broken", honours_weights=False)
    api.add_class("gke-l7-gxlb", GKE)
    api.add_class("istio-waypoint", "istio.io/mesh-controller")
    split(fake).assert_failed("does not split traffic")


def test_with_only_such_classes_nothing_is_created(fake, api):
    api.add_class("gke-l7-gxlb", GKE)
    split(fake).assert_inconclusive("no accepted GatewayClass can be tested: .* cannot split traffic by weight")
    assert api.tried == []


def test_the_config_can_name_a_class_that_is_left_out(fake, api):
    api.add_class("gke-l7-gxlb", GKE, honours_weights=False)
    api.add_class("good")
    fake.configure(gateway={"className": "gke-l7-gxlb"})
    split(fake).assert_failed("does not split traffic")


def test_a_working_first_class_is_the_only_one_that_gets_a_gateway(fake, api):
    add_gke(api)
    for verdict in fake.scenarios("ai_inference").values():
        verdict.assert_passed("every scenario uses GatewayClass gke-l7-rilb")
    assert api.tried == ["gke-l7-rilb"]


def test_a_single_class_gets_no_trial(fake, api):
    api.add_class("only")
    assert "trying" not in split(fake).assert_passed().observed


@pytest.mark.parametrize(
    ("death", "finding"),
    [
        ({"runs": False}, "did not act on Gateway"),
        ({"accepted": "InvalidParameters"}, "Accepted=False (InvalidParameters"),
        ({"proxy": "ImagePullBackOff"}, "has no ready endpoints, and pod proxy-inference-0000aaaa is in ImagePull"),
        ({"proxy": "no pod"}, "has no ready endpoints, and selects no pod"),
        ({"proxy": None, "programmed": "Invalid"}, "Programmed=False (Invalid"),
        ({"proxy": None, "programmed": "Invalid", "route_accepted": None}, "Programmed=False (Invalid"),
        ({"route_accepted": "UnsupportedValue"}, "rejected a valid HTTPRoute"),
    ],
)
def test_an_evidently_dead_class_is_passed_over_quickly_and_once(fake, api, death, finding):
    fake.configure(timeouts={"gateway": LONG, "route": LONG})
    api.add_class("a", **death)
    api.add_class("b")
    for verdict in fake.scenarios("ai_inference").values():
        verdict.assert_passed("every scenario uses GatewayClass b")
        assert "GatewayClass a was passed over" in findings(verdict)
        assert finding in findings(verdict)
    assert (api.tried, api.left, api.most_at_once) == (["a", "b"], ["b"], 1)
    assert fake.clock.elapsed < LONG / 10


def test_a_class_that_only_says_that_it_works_is_passed_over(fake, api):
    api.add_class("a", error="HTTP 404")
    api.add_class("b")
    assert "requests do not reach its backends" in findings(split(fake).assert_passed())


def test_a_class_that_a_policy_forbids_is_passed_over(fake, api):
    def forbid(obj):
        if obj["kind"] == "Gateway" and obj["spec"]["gatewayClassName"] == "a":
            raise Denied("class a is for the platform team")

    fake.cluster.admission.append(forbid)
    api.add_class("a")
    api.add_class("b")
    assert "for the platform team" in findings(split(fake).assert_passed())


@pytest.mark.parametrize(
    ("controller", "slow", "recovered"),
    [
        (GKE, {"runs": False}, {"runs": True}),
        ("example.com/gateway", {"proxy": "ContainerCreating"}, {"proxy": "ready"}),
        ("example.com/gateway", {"resolved": "BackendNotFound"}, {"resolved": True}),
    ],
)
def test_a_slow_class_is_not_taken_for_a_dead_one(fake, api, controller, slow, recovered):
    fake.configure(timeouts={"gateway": LONG, "route": LONG})
    first = api.add_class("a", controller, **slow)
    api.add_class("b", GKE)
    fake.clock.after(100, lambda: vars(first).update(recovered))
    split(fake).assert_passed()
    assert api.tried == ["a"]


def test_a_cloud_that_is_invalid_while_it_provisions_is_kept(fake, api):
    rilb = add_gke(api, published=None, programmed="Invalid")["rilb"]
    fake.clock.after(12, lambda: vars(rilb).update(CLOUD, programmed=True))
    split(fake).assert_passed()
    assert api.tried == ["gke-l7-rilb"]


def test_a_problem_that_is_not_the_classs_creates_no_more_gateways(fake, api):
    add_gke(api)
    fake.kubelet.programs["traffic"] = lambda container: {"direct": "timed out"}
    split(fake).assert_inconclusive("cannot reach the model servers directly")
    assert api.tried == ["gke-l7-rilb"]


def test_scenarios_never_move_to_another_class(fake, api):
    first = api.add_class("a")
    api.add_class("b")
    split(fake).assert_passed()
    first.error = "HTTP 503"
    fake.scenario("ai_inference", "OpenAI header").assert_inconclusive(r"HTTP 503.*not tested \(b\)")
    assert api.tried == ["a"]


def test_a_wrong_split_is_not_tried_again_on_another_class(fake, api):
    api.add_class("a", honours_weights=False)
    api.add_class("b")
    split(fake).assert_inconclusive(r"does not split traffic.*not tested \(b\). To test one, set gateway.className")


@pytest.mark.parametrize("first", [{"runs": False}, {"error": "HTTP 404"}, {"route_accepted": "UnsupportedValue"}])
def test_the_platform_fails_when_no_class_can_work(fake, api, first):
    api.add_class("a", **first)
    api.add_class("b", honours_weights=False)
    split(fake).assert_failed("does not split traffic.*GatewayClass a was passed over")


@pytest.mark.parametrize("first", [{"proxy": "ImagePullBackOff"}, {"error": "HTTP 403"}, {"accepted": "Invalid"}])
def test_it_does_not_fail_while_a_class_that_was_passed_over_might_work(fake, api, first):
    api.add_class("a", **first)
    api.add_class("b", honours_weights=False)
    split(fake).assert_inconclusive("does not split traffic.*GatewayClass a was passed over")


def test_it_does_not_fail_while_a_class_lacks_only_annotations(fake, api):
    api.add_class("azure-alb-external", AZURE)
    api.add_class("b", honours_weights=False)
    verdict = split(fake).assert_inconclusive(r"not tested \(azure-alb-external\)")
    assert "gateway.overlay.metadata.annotations" in findings(verdict)


def test_controllers_that_are_all_down_fail(fake, api):
    api.add_class("a", runs=False)
    api.add_class("b", runs=False)
    split(fake).assert_failed("did not reconcile the Gateway")


def test_an_outage_during_a_trial_is_not_held_against_the_class(fake, api):
    api.add_class("a", error="HTTP 404")
    api.add_class("b", honours_weights=False)
    fake.cluster.fail("POST", "/pods$", 503, seconds=4)
    assert "the API server was failing" in findings(split(fake).assert_inconclusive("a was passed over"))


def test_pools_move_on_and_leave_the_gateway_that_ai_inference_uses(fake, api):
    for name in "abc":
        api.add_class(name)
    api.add_class("d", has_pools=True)
    verdict = by_model(fake).assert_passed("every scenario uses GatewayClass d")
    assert findings(verdict).count("does not support InferencePool") == 3
    assert not findings(split(fake).assert_passed("every scenario uses GatewayClass a"))
    assert (api.tried, api.left, api.most_at_once) == (list("abcd"), ["a", "d"], 2)


def test_pools_with_settings_of_their_own_keep_no_other_gateway(fake, api):
    fake.configure(inferenceIngress={"gateway": {"port": 81}})
    api.add_class("a")
    api.add_class("b", has_pools=True)
    by_model(fake).assert_passed()
    assert (api.left, api.most_at_once) == (["b"], 1)


def test_both_requirements_share_a_gateway_and_a_trial(fake, api):
    api.add_class("a", runs=False)
    api.add_class("b", has_pools=True)
    api.add_class("c")
    split(fake).assert_passed()
    assert "GatewayClass a was passed over" in findings(by_model(fake).assert_passed())
    assert api.tried == ["a", "b"]


def test_pools_are_not_offered_when_every_class_refuses_them(fake, api):
    api.add_class("a")
    api.add_class("b")
    assert isinstance(by_model(fake).assert_failed("does not support InferencePool").error, CapabilityAbsent)


def test_pools_may_be_offered_by_a_class_whose_proxy_is_down(fake, api):
    api.add_class("a", has_pools=True, proxy="CrashLoopBackOff")
    api.add_class("b")
    by_model(fake).assert_inconclusive("does not support InferencePool.*CrashLoopBackOff")


def test_the_doctor_lists_the_classes_in_order_and_creates_nothing(fake, api):
    add_gke(api)
    result = Readiness()

    class Preflight:
        def __init__(self, workspace):
            self.workspace = workspace
            self.config = workspace.config

    fake.judge(lambda workspace: REQUIREMENTS["ai_inference"].preflight(Preflight(workspace), result)).assert_passed()
    assert result.found[0] == "GatewayClass gke-l7-rilb"
    assert result.warnings == ["GatewayClass gke-l7-gxlb is left out, since it cannot split traffic by weight."]
    assert {method for method, _ in fake.cluster.requests} == {"GET"}


def test_the_doctor_names_the_limitation_of_the_class_in_the_config(fake, api):
    add_gke(api)
    fake.configure(gateway={"className": "gke-l7-gxlb"})
    (problem,) = examine(fake, "ai_inference").problems
    assert "GatewayClass gke-l7-gxlb will not pass, since it cannot split traffic by weight" in problem


def test_the_doctor_accepts_another_class_of_the_same_controller(fake, api):
    add_gke(api)
    fake.configure(gateway={"className": "gke-l7-rilb"})
    assert not examine(fake, "ai_inference").problems


@pytest.mark.parametrize(
    ("settings", "gateways_named", "has_fallback"),
    [
        ({}, 2, True),
        ({"gateway": {"className": "a"}}, 1, False),
        ({"gateway": {"className": "a"}, "inferenceIngress": {"gateway": {"className": "b"}}}, 2, False),
        ({"gateway": {"existing": "a/b"}}, 0, False),
    ],
)
def test_the_doctor_announces_each_gateway_and_the_fallback(settings, gateways_named, has_fallback):
    config = Config.model_validate(settings)
    costs = {cost for name in ("ai_inference", INGRESS) for cost in REQUIREMENTS[name].costs(config)}
    assert sum(cost.startswith("create a Gateway") for cost in costs) == gateways_named
    assert (gateways.FALLBACK_COST in costs) == has_fallback


def test_a_class_that_carries_no_traffic_does_not_turn_pools_that_nothing_offers_into_a_failure(fake, api):
    api.add_class("a", error="HTTP 404")
    api.add_class("b")
    verdict = by_model(fake).assert_failed("does not support InferencePool.*GatewayClass a was passed over")
    assert isinstance(verdict.error, CapabilityAbsent)


def test_a_class_that_rejects_a_valid_pool_does_fail(fake, api):
    fake.configure(inferenceIngress={"builtInPicker": True})
    first = api.add_class("a", has_pools=True)
    api.add_class("b")
    fake.when(lambda: fake.cluster.all("InferencePool"), lambda: setattr(first, "resolved", "BackendNotFound"))
    assert not isinstance(by_model(fake).assert_failed("rejected a valid HTTPRoute").error, CapabilityAbsent)
