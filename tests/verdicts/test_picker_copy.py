"""With no config, the suite finds the platform's endpoint picker and runs a copy, or says why it cannot."""

import copy
import itertools

import pytest
import yaml
from pydantic import ValidationError

from aiconform import rbac
from aiconform.checks.registry import REQUIREMENTS
from aiconform.config import Config
from tests.fake_cluster.gateways import API, GatewayApi
from tests.fake_cluster.kubelet import waiting
from tests.fake_cluster.pickers import IMAGE, STOCK, Platform, plugins

INGRESS = "advanced_inference_ingress"
ISTIO = "networking.istio.io/v1"
EVEN = {"counts": [{"first": 100, "second": 100, "last": 100}], "extra": [{}], "unknown_models": {}}
SET_IT = "inferenceIngress.picker, or name a pool .* inferenceIngress.copyPickerFrom"


@pytest.fixture
def api(fake):
    api = GatewayApi(fake)
    api.add_class("a", has_pools=True)
    return api


@pytest.fixture
def platform(fake, api):
    return Platform(fake)


def load(fake):
    return fake.scenario(INGRESS, "follows the load")


def spread_evenly(fake):
    fake.kubelet.programs["infer"] = lambda _: EVEN
    return load(fake)


def ours(fake, kind):
    made = [obj for obj in fake.cluster.created if obj["kind"] == kind]
    return [obj for obj in made if "aiconform.io/run" in obj["metadata"].get("labels", {})]


def copied_container(fake):
    (container,) = ours(fake, "Deployment")[0]["spec"]["template"]["spec"]["containers"]
    return container


def copied_config(fake):
    args = copied_container(fake)["args"]
    return yaml.safe_load(args[args.index("--config-text") + 1])


def test_the_charts_picker_is_copied_for_the_suites_pool(fake, platform):
    flags = ["--zap-encoder", "json", "--tracing=true", "--ha-enable-leader-election", "--secure-serving=false"]
    platform.add_pool(flags=flags)
    theirs = copy.deepcopy([obj for obj in fake.cluster.created if obj["metadata"].get("namespace") == "models"])
    verdict = load(fake).assert_passed(
        rf"InferencePool models/llama \(Deployment llama-epp\): image {IMAGE}, port 9100"
    )
    assert "--ha-enable-leader-election is left out" in verdict.observed

    (pool,), (service,), (account,) = (ours(fake, kind) for kind in ("InferencePool", "Service", "ServiceAccount"))
    name, namespace = service["metadata"]["name"], pool["metadata"]["namespace"]
    # With FailOpen, a picker that is down would look like one that ignores load.
    assert pool["spec"]["endpointPickerRef"] == {"name": name, "port": {"number": 9100}}
    assert service["spec"]["ports"] == [{"name": "grpc", "port": 9100, "targetPort": "grpc", "appProtocol": "http2"}]
    container = copied_container(fake)
    assert container["args"][:4] == ["--pool-name", pool["metadata"]["name"], "--pool-namespace", namespace]
    assert container["args"][6:] == ["--tracing=false", "--zap-encoder", "json", "--secure-serving=false"]
    assert copied_config(fake) == yaml.safe_load(plugins(*STOCK))
    assert container["ports"] == [{"name": "grpc", "containerPort": 9102}]
    assert container["resources"]["requests"]["cpu"] == "50m"
    pod = ours(fake, "Deployment")[0]["spec"]["template"]["spec"]
    assert pod["serviceAccountName"] == account["metadata"]["name"]
    assert not pod.keys() & {"volumes", "imagePullSecrets"}
    rules = {(*rule["resources"], *rule["verbs"]) for rule in ours(fake, "Role")[0]["rules"]}
    assert rules == {("pods", "get", "list", "watch"), ("inferencepools", "get", "list", "watch")}
    for before in theirs:
        now = fake.cluster.stored(before["kind"], before["metadata"]["name"], "models")
        assert (now.get("spec"), now.get("data")) == (before.get("spec"), before.get("data"))


def test_kserves_picker_is_copied_without_its_tokenizer_certificate_or_token(fake, platform):
    source = {"type": "metrics-data-source", "parameters": {"scheme": "https"}}
    command = ["/app/epp", "--pool-name", "x", "", "--cert-path=/tls", "--model-server-metrics-scheme=https"]
    token = {"name": "HF_TOKEN", "valueFrom": {"secretKeyRef": {"name": "hf", "key": "token"}}}
    of_pod = {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    platform.add_pool(
        command=command,
        args=["--config-text", plugins(*STOCK, "no-hit-lru-scorer", source)],
        env=[token, of_pod, {"name": "API_KEY", "value": "hunter22"}],
        beside=[{"name": "tokenizer", "image": "tokenizer"}],
    )
    verdict = load(fake).assert_passed("its container tokenizer is left out")
    container = copied_container(fake)
    assert (container["command"], container["env"], container["args"][6:]) == (["/app/epp"], [of_pod], [])
    assert copied_config(fake)["plugins"][-1]["parameters"] == {"scheme": "http"}
    assert "hunter22" not in verdict.journal.entry.model_dump_json()
    assert not ours(fake, "Secret")


# Written out, `*i` is a list of 9 ** 8 values.
ALIASES = "a: &a x\n" + "".join(f"{new}: &{new} [{f'*{old},' * 9}]\n" for old, new in itertools.pairwise("abcdefghi"))


def extractor(**parameters):
    return plugins(*STOCK, {"type": "core-metrics-extractor", "parameters": parameters})


@pytest.mark.parametrize(
    ("layout", "reason"),
    [
        ({"flags": ["--api-key=hunter22"]}, "does not know its flag --api-key\\."),
        ({"flags": ["--v", "1", "hunter22"]}, "an argument that belongs to no flag"),
        ({"flags": ["--total-queued-requests-metric", "sglang:num_queue_reqs"]}, "the metric sglang:num_queue_reqs"),
        ({"config": extractor(defaultEngine="sglang")}, "the metrics of sglang"),
        ({"config": extractor(engineConfigs=[{"name": "vllm", "kvUsageSpec": "own"}])}, "the metric own"),
        ({"config": plugins(*STOCK, "token-producer")}, "the plugin token-producer"),
        ({"config": plugins(*STOCK, schedulingProfiles=[{}, {}])}, "as for prefill and decode"),
        ({"config": plugins(*STOCK, featureGates=["flowControl"])}, "the feature gate flowControl"),
        ({"config": plugins({"type": STOCK[2], "parameters": {"mode": "cache_tracking"}})}, "KV cache events"),
        ({"config": "plugins: ["}, "not an EndpointPickerConfig"),
        ({"config": "- queue-scorer"}, "not an EndpointPickerConfig"),
        ({"config": "plugins: [{type: 2026-13-45}]"}, "not an EndpointPickerConfig"),
        ({"config": "[" * 5000}, "not an EndpointPickerConfig"),
        (
            {"config": f"{ALIASES}plugins: [{{type: queue-scorer, parameters: {{a: *i}}}}]"},
            "not an EndpointPickerConfig",
        ),
        ({"config": extractor(engineConfigs=1)}, "not an EndpointPickerConfig"),
        ({"args": ["--pool-name=x", "--config-file=/tls/p.yaml"]}, "/tls/p.yaml is not in a ConfigMap"),
        ({"args": ["--pool-name=x", "--config-file=/config/none"]}, "/config/none is not in a ConfigMap"),
        ({"command": ["sh", "-c", "epp --pool-name x"], "args": []}, "not a picker that aiconform knows"),
    ],
)
def test_a_picker_that_cannot_be_copied_is_inconclusive_and_nothing_is_created(fake, platform, layout, reason):
    platform.add_pool(**layout)
    verdict = spread_evenly(fake).assert_inconclusive(f"models/llama .* cannot be copied: .*{reason}.*{SET_IT}")
    assert "inferenceIngress.builtInPicker" in verdict.reason
    assert "hunter22" not in verdict.journal.entry.model_dump_json()
    assert not ours(fake, "Gateway")


@pytest.mark.parametrize(
    ("mount", "items", "path"),
    [
        ({"mountPath": "/etc/epp.yaml", "subPath": "p.yaml"}, [], "/etc/epp.yaml"),
        ({"mountPath": "/config/"}, [{"key": "p.yaml", "path": "in/side"}], "/config/in/side"),
    ],
)
def test_the_config_is_found_however_it_is_mounted(fake, platform, mount, items, path):
    platform.add_pool(args=["-pool-name=x", f"-config-file={path}"], volumeMounts=[{"name": "config"} | mount])
    volumes = fake.cluster.one("Deployment", "llama")["spec"]["template"]["spec"]["volumes"]
    volumes[1]["configMap"]["items"] = items
    load(fake).assert_passed("the plugins queue-scorer kv-cache-utilization-scorer prefix-cache-scorer")


@pytest.mark.parametrize("config", [plugins("random-picker"), plugins(*STOCK, "random-picker"), plugins(*STOCK)])
def test_a_faithful_copy_behind_which_traffic_ignores_load_fails(fake, platform, config):
    platform.add_pool(config=config)
    spread_evenly(fake).assert_failed("does not follow the load .* a copy of the endpoint picker of .*models/llama")


ONLY_PREFIX = plugins(*STOCK, schedulingProfiles=[{"plugins": [{"pluginRef": "prefix-cache-scorer"}]}])


@pytest.mark.parametrize(
    ("layout", "doubt"),
    [
        ({"beside": [{"name": "agent", "image": "agent"}]}, "its container agent is left out"),
        ({"env": [{"name": "ENABLE_SCORER", "value": "1"}]}, "its variable ENABLE_SCORER is left out"),
        ({"envFrom": [{"secretRef": {"name": "settings"}}]}, "its envFrom is left out"),
        ({"config": ONLY_PREFIX}, "it chooses only by prefix-cache-scorer"),
        # For a queue of 40, load-aware-scorer gives 0.34 against an idle server's 0.5. With the first picker the
        # idle one gets 42% of the requests, and with the second, whose scores are 0, 0.5 and 1, it gets a third.
        ({"config": plugins("load-aware-scorer", "weighted-random-picker")}, "its weighted-random-picker spreads"),
        ({"config": plugins("load-aware-scorer", "no-hit-lru-scorer")}, "its no-hit-lru-scorer spreads"),
    ],
)
def test_a_copy_that_leaves_a_doubt_cannot_fail(fake, platform, layout, doubt):
    platform.add_pool(**layout)
    spread_evenly(fake).assert_inconclusive(f"does not follow the load .*{doubt}.*{SET_IT}")


def test_a_copy_that_restarted_cannot_fail(fake, platform):
    platform.add_pool()
    platform.restarts = 1
    spread_evenly(fake).assert_inconclusive("restarted or is not ready")


def test_a_copy_that_keeps_stopping_is_reported_with_its_log(fake, platform):
    platform.add_pool()
    platform.restarts = 2
    fake.kubelet.output = lambda container: "unknown plugin\n" if container.spec["name"] == "picker" else None
    load(fake).assert_inconclusive("did not start: container picker keeps stopping, and its log ends: unknown plugin")


def test_a_private_image_is_inconclusive(fake, platform):
    platform.add_pool()
    fake.kubelet.state = lambda container: waiting("ImagePullBackOff") if container.spec["image"] == IMAGE else None
    load(fake).assert_inconclusive(f"{IMAGE} will not pull .* set images.pullSecrets")


def test_a_gateway_that_cannot_reach_the_copy_is_inconclusive(fake, api, platform):
    platform.add_pool()
    api.controllers[0].error = "HTTP 500"
    load(fake).assert_inconclusive(f"HTTP 500.*may need more to reach the copy.*{SET_IT}")


def test_the_picker_that_scores_load_is_the_one_that_is_copied(fake, platform):
    platform.add_pool("a-random", plugins("random-picker"))
    platform.add_pool("b-unknown", flags=["--new"])
    platform.add_pool("c-stock")
    load(fake).assert_passed("InferencePool models/c-stock")


@pytest.mark.parametrize("other", ["cannot be copied", "selects the pods of no Deployment"])
def test_a_random_picker_does_not_fail_a_platform_that_has_another(fake, platform, other):
    platform.add_pool("a-random", plugins("random-picker"))
    platform.add_pool("b", flags=["--new"])
    if "no Deployment" in other:
        fake.cluster.one("Service", "^b-epp")["spec"]["selector"] = {"app": "a-stateful-set"}
    spread_evenly(fake).assert_inconclusive(other)


def test_a_picker_that_is_declared_and_not_used_does_not_count(fake, platform):
    profile = {"plugins": [{"pluginRef": "queue-scorer"}, {"pluginRef": "max-score-picker"}]}
    platform.add_pool("a-random", plugins("random-picker"))
    platform.add_pool("b", plugins("queue-scorer", "max-score-picker", "random-picker", schedulingProfiles=[profile]))
    load(fake).assert_passed("InferencePool models/b .* the plugins queue-scorer max-score-picker\n")


def test_a_deployment_with_no_replicas_does_not_stand_for_the_one_that_serves(fake, platform):
    platform.add_pool()
    serving = copy.deepcopy(fake.cluster.one("Deployment", "llama")["spec"]) | {"replicas": 1}
    serving["template"]["spec"]["containers"][0]["args"] = ["--pool-name=x", "--config-text", plugins("random-picker")]
    platform.add("apps/v1", "Deployment", "llama-new", spec=serving)
    spread_evenly(fake).assert_failed(r"\(Deployment llama-new\).* the plugins random-picker")


def test_the_headers_of_a_readiness_probe_are_not_copied(fake, platform):
    request = {"port": 9090, "path": "/ready"}
    platform.add_pool(readinessProbe={"httpGet": request | {"httpHeaders": [{"name": "X-Team", "value": "hunter22"}]}})
    assert "hunter22" not in load(fake).assert_passed().journal.entry.model_dump_json()
    assert copied_container(fake)["readinessProbe"]["httpGet"] == request


def test_a_destination_rule_with_no_spec_is_passed_over(fake, platform):
    fake.cluster.serve(ISTIO, "DestinationRule")
    platform.add_pool()
    platform.add(ISTIO, "DestinationRule", "empty").pop("spec", None)
    load(fake).assert_passed()


def test_a_pool_that_leads_nowhere_is_named_when_there_is_no_picker(fake, platform):
    platform.add_pool()["spec"]["endpointPickerRef"]["name"] = "gone"
    spread_evenly(fake).assert_inconclusive("none was found to copy.*models/llama .* there is no Service gone")


@pytest.mark.parametrize("settings", [{"builtInPicker": True}, {"picker": [{"apiVersion": "v1", "kind": "ConfigMap"}]}])
def test_the_configs_picker_wins(fake, platform, settings):
    platform.add_pool(flags=["--unknown"])
    fake.configure(inferenceIngress=settings)
    load(fake).assert_passed()
    assert not ours(fake, "Deployment")
    with pytest.raises(ValidationError, match="copyPickerFrom cannot be combined"):
        Config.model_validate({"inferenceIngress": settings | {"copyPickerFrom": "models/llama"}})


@pytest.mark.parametrize("name", ["second", "typo"])
def test_the_config_can_name_the_pool(fake, platform, name):
    platform.add_pool("first")
    platform.add_pool("second")
    fake.configure(inferenceIngress={"copyPickerFrom": f"models/{name}"})
    if name == "typo":
        load(fake).assert_inconclusive("no InferencePool models/typo .* Check inferenceIngress.copyPickerFrom")
    else:
        load(fake).assert_passed("InferencePool models/second")


@pytest.mark.parametrize(
    ("config", "used"),
    [
        ({}, "b"),
        ({"gateway": {"className": "a"}}, "a"),
        ({"inferenceIngress": {"gateway": {"className": "a"}}}, "a"),
    ],
)
def test_the_class_is_the_one_that_routes_to_the_pool_unless_the_config_names_one(fake, api, platform, config, used):
    api.add_class("b", has_pools=True)
    platform.add_pool()
    platform.add_route("llama", "b")["metadata"]["labels"] = {"istio.io/rev": "new", "team": "theirs"}
    fake.configure(**config)
    spread_evenly(fake).assert_failed("does not follow the load")
    assert api.tried == [used]
    labels = api.created[0]["metadata"]["labels"]
    assert labels.keys() - {"aiconform.io/run"} == ({"istio.io/rev"} if used == "b" else set())


@pytest.mark.parametrize("behaviour", [{"has_pools": False}, {"has_pools": True, "runs": False}])
def test_a_class_that_does_not_serve_the_platforms_own_route_is_not_learned(fake, api, platform, behaviour):
    api.add_class("b", **behaviour)
    platform.add_pool()
    platform.add_route("llama", "b")
    load(fake).assert_passed("every scenario uses GatewayClass a")


def test_a_gateway_whose_parameters_were_not_copied_cannot_fail(fake, platform):
    platform.add_pool()
    platform.add_route("llama", "a", infrastructure={"parametersRef": {"name": "settings"}})
    spread_evenly(fake).assert_inconclusive("models/llama-a has .*parametersRef.*inferenceIngress.gateway.existing")


def test_one_of_two_classes_that_route_to_pools_cannot_fail(fake, api, platform):
    api.add_class("b", has_pools=True)
    platform.add_pool()
    platform.add_route("llama", "a")
    platform.add_route("llama", "b")
    spread_evenly(fake).assert_inconclusive(r"Other GatewayClasses were not tested \(b\)")


@pytest.mark.parametrize("host", ["llama-epp", "llama-epp.models.svc.cluster.local", "llama-epp-2", "llama-epp.other"])
def test_the_pickers_destination_rule_is_copied_without_its_certificates(fake, platform, host):
    fake.cluster.serve(ISTIO, "DestinationRule")
    platform.add_pool()["metadata"]["annotations"] = {"aigateway.envoyproxy.io/allow-mode-override": "true", "a": "b"}
    policy = {"tls": {"mode": "SIMPLE", "credentialName": "ca"}, "connectionPool": {"tcp": {"maxConnections": 9}}}
    platform.add(ISTIO, "DestinationRule", "rule", spec={"host": host, "trafficPolicy": policy})
    load(fake).assert_passed()
    (pool,) = ours(fake, "InferencePool")
    assert pool["metadata"]["annotations"] == {"aigateway.envoyproxy.io/allow-mode-override": "true"}
    insecure = policy | {"tls": {"mode": "SIMPLE", "insecureSkipVerify": True}}
    wanted = {"host": pool["spec"]["endpointPickerRef"]["name"], "trafficPolicy": insecure}
    is_the_pickers = host in ("llama-epp", "llama-epp.models.svc.cluster.local")
    assert [rule["spec"] for rule in ours(fake, "DestinationRule")] == ([wanted] if is_the_pickers else [])


def test_a_picker_whose_certificate_is_verified_is_not_copied(fake, platform):
    fake.cluster.serve(API, "BackendTLSPolicy")
    platform.add_pool()
    platform.add(API, "BackendTLSPolicy", "tls", spec={"targetRefs": [{"kind": "Service", "name": "llama-epp"}]})
    load(fake).assert_inconclusive("BackendTLSPolicy tls verifies its certificate")


@pytest.mark.parametrize("settings", [{}, {"copyPickerFrom": "models/llama"}])
def test_the_doctor_says_that_the_image_may_be_a_tenants_unless_the_config_names_the_pool(settings):
    costs = REQUIREMENTS[INGRESS].costs(Config.model_validate({"inferenceIngress": settings}))
    (cost,) = (each for each in costs if "endpoint picker" in each)
    assert ("a tenant's image" in cost) == (not settings)


def test_the_permissions_to_copy_are_needed_only_with_a_picker_and_reach_no_further(fake, platform):
    def needed():
        return {each for each in rbac.needed(fake.cluster, Config()) if INGRESS in each.requirements}

    without = needed()
    platform.add_pool()
    added = {(each.title, each.home or each.in_namespace) for each in needed() - without}
    own = "serviceaccounts deployments.apps pods inferencepools.inference.networking.k8s.io"
    own += " roles.rbac.authorization.k8s.io rolebindings.rbac.authorization.k8s.io"
    theirs = {("deployments.apps", "models"), ("configmaps llama-epp", "models")}
    assert added == {(title, True) for title in own.split()} | theirs
