"""Gateways as real products set them up, the config's overlay, HTTPS, refusals, and endpoint pickers."""

import json

import pytest
from pydantic import ValidationError

from aiconform import rbac
from aiconform.config import Config
from aiconform.errors import CapabilityAbsent
from tests.fake_cluster import objects
from tests.fake_cluster.gateways import REFUSED, GatewayApi
from tests.verdicts.test_gateway_classes import AZURE, CLOUD, GKE, LONG, by_model, split

ENVOY = "gateway.envoyproxy.io/gatewayclass-controller"
OWNER = "gateway.envoyproxy.io/owning-gateway"
TRAEFIK = "traefik.io/gateway-controller"
AZURE_ANNOTATIONS = {"alb.networking.azure.io/alb-namespace": "alb", "alb.networking.azure.io/alb-name": "shared"}
EXISTING = {"existing": "infra/own"}


@pytest.fixture
def api(fake):
    return GatewayApi(fake)


def created(fake, kind):
    return [obj for obj in fake.cluster.created if obj["kind"] == kind]


def add_envoy(api, *, merged, **behaviour):
    def labels(gateway):
        if merged:
            return {f"{OWNER}class": "eg"}
        return {f"{OWNER}-{key}": gateway["metadata"][key] for key in ("name", "namespace")}

    place = {"service_labels": labels, "service_namespace": lambda gateway: "envoy-gateway-system"}
    return api.add_class("eg", ENVOY, programmed="AddressNotAssigned", **place | behaviour)


@pytest.mark.parametrize("merged", [False, True])
def test_envoy_gateway_passes_with_no_load_balancer(fake, api, merged):
    add_envoy(api, merged=merged)
    split(fake).assert_passed(r"through 10\.96\.0\.\d+:80, host s1-0000aaaa.inference-0000aaaa.aiconform.example")
    assert api.created[0]["spec"]["listeners"][0]["hostname"] == "*.inference-0000aaaa.aiconform.example"


def test_a_missing_load_balancer_does_not_excuse_a_proxy_that_routes_nothing(fake, api):
    add_envoy(api, merged=True, error="HTTP 404")
    split(fake).assert_failed(r"HTTP 404. The Gateway reports Programmed=False \(AddressNotAssigned")


@pytest.mark.parametrize("proxy", ["no pod", "CrashLoopBackOff", "ContainerCreating"])
def test_a_proxy_that_never_starts_is_named(fake, api, proxy):
    add_envoy(api, merged=True, proxy=proxy, published="10.1.1.1")
    verdict = split(fake).assert_inconclusive("Service envoy-gateway-system/proxy-.* has no ready endpoints")
    assert "gateway.address" not in verdict.reason


def test_a_service_with_no_selector_needs_no_endpoints(fake, api):
    api.add_class("cilium")

    def drop_endpoints():
        for endpoints in fake.cluster.all("EndpointSlice"):
            endpoints["endpoints"] = []
        for service in fake.cluster.all("Service", "^proxy-"):
            service["spec"].pop("selector", None)

    fake.cluster.controllers.append(drop_endpoints)
    split(fake).assert_passed()


def add_rke2(api, **behaviour):
    place = {
        "service_labels": lambda gateway: {"app.kubernetes.io/name": "rke2-traefik"},
        "service_namespace": lambda gateway: "kube-system",
    }
    return api.add_class("traefik", TRAEFIK, service_port=80, **place | behaviour)


def test_rke2s_traefik_is_reached_through_its_service(fake, api):
    add_rke2(api)
    split(fake).assert_passed(r"through 10\.96\.0\.\d+:80")
    assert api.created[0]["spec"]["listeners"][0]["port"] == 8000


@pytest.mark.parametrize("node_reply", ["", "HTTP 404"])
def test_a_published_address_is_tried_on_the_services_port_and_never_blamed_alone(fake, api, node_reply):
    add_rke2(api, published="192.0.2.1")
    api.strangers = {f"10.96.0.{number}:80": REFUSED for number in range(100)} | {"192.0.2.1:80": node_reply}
    if node_reply:
        split(fake).assert_inconclusive("cannot be reached from a pod")
    else:
        split(fake).assert_passed("through 192.0.2.1:80")


@pytest.fixture
def aws(fake, api):
    def has_ip_targets(route):
        specs = [each["spec"] for each in fake.cluster.all("TargetGroupConfiguration")]
        ready = {s["targetReference"]["name"] for s in specs if s["defaultConfiguration"]["targetType"] == "ip"}
        return all(backend["name"] in ready for rule in route["spec"]["rules"] for backend in rule["backendRefs"])

    fake.cluster.serve("gateway.k8s.aws/v1beta1", "TargetGroupConfiguration")
    return api.add_class("alb", "gateway.k8s.aws/alb", serves=has_ip_targets, **CLOUD)


@pytest.mark.parametrize("settings", [{}, EXISTING])
def test_aws_gets_ip_targets_before_the_route(fake, aws, settings):
    aws.add_gateway()
    fake.configure(gateway=settings)
    split(fake).assert_passed()
    kinds = [obj["kind"] for obj in fake.cluster.created]
    assert kinds[: kinds.index("HTTPRoute")].count("TargetGroupConfiguration") == 3
    assert "targetgroupconfigurations" in [each.resource for each in rbac.needed(fake.cluster, fake.run.config)]


def test_aws_without_the_permission_passes_only_if_its_defaults_do(fake, aws):
    fake.cluster.fail("POST", "/targetgroupconfigurations$", 403, "forbidden")
    split(fake).assert_inconclusive("may need a TargetGroupConfiguration, which could not be created: forbidden")
    aws.serves = lambda route: True
    split(fake).assert_passed()


def test_a_cloud_balancer_that_breaks_after_it_is_accepted_is_quoted_as_it_is_now(fake, api):
    cloud = api.add_class("gke-l7-rilb", GKE, error="HTTP 503", **CLOUD)
    fake.before_step("requests are sent", lambda: setattr(cloud, "programmed", "Invalid"))
    split(fake).assert_inconclusive(r"HTTP 503. The Gateway reports Programmed=False \(Invalid")


def test_a_cloud_balancer_that_is_programmed_and_routes_nothing_fails(fake, api):
    api.add_class("gke-l7-rilb", GKE, error="HTTP 503", **CLOUD)
    split(fake).assert_failed("HTTP 503. The Gateway reports Programmed=True")


def test_a_cloud_balancer_with_no_address_does_not_get_the_advice_to_set_one(fake, api):
    api.add_class("gke-l7-rilb", GKE, proxy=None, programmed="Invalid")
    assert "gateway.address" not in split(fake).assert_inconclusive(r"Programmed=False \(Invalid.*subnets").reason


def test_programmed_is_not_required_and_does_not_excuse_a_wrong_split(fake, api):
    cloud = api.add_class("gke-l7-rilb", GKE, programmed="Pending", **CLOUD)
    split(fake).assert_passed()
    cloud.honours_weights = False
    split(fake).assert_failed("does not split traffic")


def test_azure_gets_the_annotations_of_a_gateway_that_works(fake, api):
    api.add_class("azure-alb-external", AZURE, **CLOUD).add_gateway(annotations=AZURE_ANNOTATIONS | {"team": "web"})
    split(fake).assert_passed()
    assert api.created[0]["metadata"]["annotations"] == AZURE_ANNOTATIONS


def test_the_overlay_is_merged_and_the_runs_label_stays(fake, api):
    api.add_class("azure-alb-external", AZURE, **CLOUD)
    infrastructure = {"parametersRef": {"group": "", "kind": "ConfigMap", "name": "options"}}
    metadata = {"annotations": AZURE_ANNOTATIONS, "labels": {"team": "ml"}}
    spec = {"infrastructure": infrastructure, "listeners": [{"hostname": "*.ml.example"}]}
    fake.configure(gateway={"overlay": {"metadata": metadata, "spec": spec}})
    split(fake).assert_passed("host s1-0000aaaa.ml.example")
    (gateway,) = api.created
    assert gateway["metadata"]["labels"] == {"team": "ml", "aiconform.io/run": "0000aaaa"}
    assert gateway["metadata"]["annotations"] == AZURE_ANNOTATIONS
    assert gateway["spec"]["infrastructure"] == infrastructure


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        *(
            ({"overlay": {"metadata": {key: "x"}}}, f"unknown key '{key}'")
            for key in ("name", "namespace", "finalizers", "ownerReferences")
        ),
        ({"overlay": {"kind": "Pod"}}, "unknown key 'kind'"),
        ({"overlay": {"metadata": {"labels": {"aiconform.io/run": "x"}}}}, "cleanup relies on"),
        ({"overlay": {"spec": {"infrastructure": {"labels": {"aiconform.io/role": "x"}}}}}, "cleanup relies on"),
        ({"overlay": {"spec": {"gatewayClassName": "x"}}}, "set className"),
        *(({"overlay": {"spec": {"listeners": each}}}, "with one entry") for each in ([], [{}, {}], {}, ["a"])),
        ({"overlay": {"spec": {"listeners": [{"protocol": "TCP"}]}}}, "HTTP or HTTPS"),
        ({"overlay": {"spec": {"listeners": [{"protocol": "HTTP"}]}}, "certificate": "a"}, "needs an HTTPS listener"),
        (EXISTING | {"overlay": {}}, "that aiconform creates"),
        (EXISTING | {"certificate": "a"}, "that aiconform creates"),
        ({"certificate": "../a"}, "should match pattern"),
    ],
)
def test_a_bad_overlay_is_refused(settings, error):
    with pytest.raises(ValidationError, match=error):
        Config.model_validate({"gateway": settings})


@pytest.mark.parametrize(
    ("hostname", "host"), [("*.ml.example", "s1-0000aaaa.ml.example"), ("api.ml.example", "api.ml.example")]
)
def test_an_existing_gateway_with_only_https(fake, api, hostname, host):
    controller = api.add_class("a")
    controller.add_gateway({"protocol": "HTTPS", "port": 443, "hostname": hostname})
    fake.configure(gateway=EXISTING)
    split(fake).assert_passed(f"TLS with the server name {host}; the Gateway's certificate was not verified")
    controller.honours_weights = False
    split(fake).assert_failed("does not split traffic")


@pytest.mark.parametrize(
    ("http", "port"),
    [
        ({}, 80),
        ({"allowedRoutes": {"namespaces": {"from": "Same"}}}, 443),
        ({"allowedRoutes": {"namespaces": {"from": "Selector"}}}, 443),
        ({"allowedRoutes": {"kinds": [{"kind": "GRPCRoute"}]}}, 443),
    ],
)
def test_http_is_preferred_if_it_takes_the_route(fake, api, http, port):
    api.add_class("a").add_gateway({"protocol": "HTTPS", "port": 443}, http)
    fake.configure(gateway=EXISTING)
    split(fake).assert_passed(rf"through [\d.]+:{port},")


def test_a_gateway_that_is_closed_to_other_namespaces_gets_no_route(fake, api):
    api.add_class("a").add_gateway({"allowedRoutes": {"namespaces": {"from": "Same"}}})
    fake.configure(gateway=EXISTING)
    split(fake).assert_inconclusive("does not allow routes from other namespaces")
    assert not created(fake, "HTTPRoute")


def test_a_certificate_is_copied_and_stays_out_of_the_evidence(fake, api):
    data = {"tls.crt": "Y2VydA==", "tls.key": "c2VjcmV0"}
    fake.cluster.add(objects.new("v1", "Secret", "wildcard", "infra", data=data | {"other": "eA=="}))
    api.add_class("a")
    fake.configure(gateway={"certificate": "infra/wildcard"})
    verdict = split(fake).assert_passed(r"(?s)used TLS.*:443,")
    copy = created(fake, "Secret")[-1]
    assert (copy["data"], copy["metadata"]["labels"]) == (data, {"aiconform.io/run": "0000aaaa"})
    assert api.created[0]["spec"]["listeners"][0]["tls"]["certificateRefs"] == [{"name": copy["metadata"]["name"]}]
    stored = [verdict.journal.entry.model_dump_json(), *(path.read_text() for path in fake.run.folder.iterdir())]
    assert data["tls.key"] not in json.dumps(stored)
    assert {"secrets wildcard", "secrets"} <= {each.title for each in rbac.needed(fake.cluster, fake.run.config)}


@pytest.mark.parametrize(
    ("name", "reason"),
    [("infra/none", "no such Secret"), ("none", r"InvalidCertificateRef.*Check gateway\.certificate")],
)
def test_a_missing_certificate_is_inconclusive(fake, api, name, reason):
    api.add_class("a", listener_resolved="InvalidCertificateRef")
    fake.configure(gateway={"certificate": name})
    split(fake).assert_inconclusive(reason)


@pytest.mark.parametrize("accepted", [True, None, "Pending"])
def test_a_definite_refusal_ends_the_wait(fake, api, accepted):
    fake.configure(timeouts={"route": LONG})
    api.add_class("a", route_accepted=accepted)
    assert isinstance(by_model(fake).assert_failed(r"ResolvedRefs=False \(InvalidKind").error, CapabilityAbsent)
    assert fake.clock.elapsed < LONG / 20


def test_a_brief_refusal_is_waited_out(fake, api):
    controller = api.add_class("a")
    fake.clock.after(3, lambda: setattr(controller, "has_pools", True))
    by_model(fake).assert_passed()


def test_a_refusal_of_an_earlier_generation_is_not_this_ones(fake, api):
    controller = api.add_class("a")

    def leave_stale_refusal():
        controller.route_accepted = "UnsupportedValue"
        fake.cluster.reconcile()
        controller.runs = False
        fake.clock.after(15, lambda: vars(controller).update(runs=True, route_accepted=True))

    fake.before_step("weights are changed", leave_stale_refusal)
    fake.scenario("ai_inference", "status follows").assert_passed("generation 2")


def test_any_other_refusal_fails_once_the_deadline_has_passed(fake, api):
    api.add_class("a", resolved="BackendNotFound")
    split(fake).assert_failed(r"rejected a valid HTTPRoute: ResolvedRefs=False \(BackendNotFound")
    assert fake.clock.elapsed >= 20


def with_picker(fake, api, *templates):
    for kind in ("Role", "RoleBinding"):
        fake.cluster.serve("rbac.authorization.k8s.io/v1", kind)
    fake.cluster.serve("rbac.authorization.k8s.io/v1", "ClusterRole", namespaced=False)
    api.add_class("a", has_pools=True)
    fake.configure(inferenceIngress={"picker": list(templates)})
    return fake.scenario("advanced_inference_ingress", "follows the load").assert_passed()


def template(kind, name=None, **parts):
    version = "rbac.authorization.k8s.io/v1" if "Role" in kind else "v1"
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **parts}


def test_a_picker_can_have_several_objects_of_a_kind(fake, api):
    roles = [("Role", "pods"), ("Role", "pools"), ("ClusterRole", "reviews")]
    subjects = [{"kind": "ServiceAccount", "name": "epp"}]
    with_picker(
        fake,
        api,
        template("ServiceAccount", "epp"),
        *(template(kind, name, rules=[name]) for kind, name in roles),
        *(
            template("RoleBinding", name, roleRef={"kind": kind, "name": name}, subjects=subjects)
            for kind, name in roles
        ),
    )
    rules = {obj["metadata"]["name"]: obj["rules"] for obj in created(fake, "Role") + created(fake, "ClusterRole")}
    bindings = created(fake, "RoleBinding")
    assert [rules[binding["roleRef"]["name"]] for binding in bindings] == [["pods"], ["pools"], ["reviews"]]
    account = created(fake, "ServiceAccount")[-1]["metadata"]["name"]
    assert {binding["subjects"][0]["name"] for binding in bindings} == {account}


def test_the_placeholder_still_names_the_first_of_each_kind_and_other_names_stay(fake, api):
    volumes = [{"name": name, "configMap": {"name": name}} for name in ("$picker", "second", "the-platforms")]
    with_picker(
        fake,
        api,
        template("ConfigMap", "first"),
        template("ConfigMap", "second"),
        template("Service", spec={"volumes": volumes}),
    )
    picker = created(fake, "InferencePool")[0]["spec"]["endpointPickerRef"]["name"]
    service = created(fake, "Service")[-1]
    assert service["metadata"]["name"] == picker
    assert [obj["metadata"]["name"] for obj in created(fake, "ConfigMap")[-2:]] == [picker, f"{picker}-2"]
    assert [(volume["name"], volume["configMap"]["name"]) for volume in service["spec"]["volumes"]] == [
        (picker, picker),
        ("second", f"{picker}-2"),
        ("the-platforms", "the-platforms"),
    ]


def test_a_pickers_secret_stays_out_of_the_evidence(fake, api):
    verdict = with_picker(fake, api, template("Secret", data={"tls.key": "c2VjcmV0"}, stringData={"token": "hunter22"}))
    assert created(fake, "Secret")[-1]["stringData"] == {"token": "hunter22"}
    stored = verdict.journal.entry.model_dump_json()
    assert "tls.key" in stored
    assert "c2VjcmV0" not in stored
    assert "hunter22" not in stored


@pytest.mark.parametrize("by", ["the overlay", "admission", "nothing"])
@pytest.mark.parametrize("allowed", [{"namespaces": {"from": "Selector"}}, {"kinds": [{"kind": "GRPCRoute"}]}])
def test_a_listener_that_was_closed_to_the_route_is_not_the_controllers_fault(fake, api, by, allowed):
    def close(obj):
        if obj["kind"] == "Gateway" and by == "admission":
            obj["spec"]["listeners"][0]["allowedRoutes"] |= allowed

    fake.cluster.admission.append(close)
    if by == "the overlay":
        fake.configure(gateway={"overlay": {"spec": {"listeners": [{"allowedRoutes": allowed}]}}})
    api.add_class("a", route_accepted="NotAllowedByListeners")
    if by == "nothing":
        split(fake).assert_failed("rejected a valid HTTPRoute")
    else:
        split(fake).assert_inconclusive("gateway.overlay or an admission policy changed its listener's allowedRoutes")


@pytest.mark.parametrize(("slow", "key"), [("accepted", "gateway"), ("route_accepted", "route")])
def test_the_advice_names_the_timeout_that_ran_out(fake, api, slow, key):
    api.add_class("gke-l7-rilb", GKE, programmed="Pending", **CLOUD | {slow: "Pending"})
    split(fake).assert_inconclusive(f"raise timeouts.{key}")
