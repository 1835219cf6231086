"""Which network policies excuse traffic that did not arrive, and whether the advised policy lets it through."""

import json

import pytest

from aiconform.errors import ObservedViolation, Violation
from aiconform.framework.labels import RUN_LABEL
from aiconform.framework.network_policies import NAME_LABEL, Connection, Peer, inconclusive_if_blocked
from tests.fake_cluster import objects
from tests.fake_cluster.harness import RUN_ID

OURS = f"aiconform-{RUN_ID}"
PROXY = Peer("the proxy", "edge", {"app": "proxy"})
EDGE = {"matchLabels": {NAME_LABEL: "edge"}}
EVERYONE = {"namespaces": {}}
EGRESS = ["Egress"]


@pytest.fixture(autouse=True)
def pods(fake):
    fake.cluster.add(objects.new("v1", "Namespace", OURS))
    fake.cluster.add(objects.new("v1", "Namespace", "edge", labels={"team": "network"}))
    fake.add_tenant("cpu-1", name="proxy", namespace="edge", labels={"app": "proxy"})
    fake.add_tenant("cpu-1", name="dns", namespace="kube-system", labels={"k8s-app": "kube-dns"})
    server = fake.add_tenant("cpu-1", name="model", namespace=OURS, labels={RUN_LABEL: RUN_ID})
    server["spec"]["containers"][0]["ports"] = [{"name": "http", "containerPort": 8080}]


def add(fake, api_version, kind, name, namespace, spec):
    fake.cluster.serve(api_version, kind, namespaced=bool(namespace))
    fake.cluster.add(objects.new(api_version, kind, name, namespace, spec=spec))


def policy(fake, name="guard", namespace=OURS, **spec):
    add(fake, "networking.k8s.io/v1", "NetworkPolicy", name, namespace, {"podSelector": {}} | spec)


def judge(fake, client=PROXY, error=Violation, **options):
    def scenario(workspace):
        server = Peer.of(fake.cluster.one("Pod", "model"))
        with inconclusive_if_blocked(workspace, Connection(client, server, 8080, **options)):
            raise error("nothing arrived")

    return fake.judge(scenario)


def assert_excused(verdict, is_excused):
    if is_excused:
        verdict.assert_inconclusive("guard may block .*: nothing arrived$")
    else:
        verdict.assert_failed("^nothing arrived$")


def apply_remedy(fake, verdict):
    remedy = verdict.error.remedy
    document = json.loads(remedy[remedy.index("{") :])
    for item in document.get("items", [document]):
        item["metadata"].setdefault("namespace", OURS)
        fake.cluster.add(item)


def allow(*peers, **rule):
    return {"ingress": [{"from": list(peers)} | rule]}


@pytest.mark.parametrize(
    ("spec", "is_excused"),
    [
        ({}, True),
        (allow({"podSelector": {}}), True),
        (allow({"namespaceSelector": EDGE, "podSelector": {"matchLabels": {"app": "other"}}}), True),
        (allow({"namespaceSelector": EDGE}, ports=[{"port": 80}]), True),
        (allow(ports=[{"port": 8080, "protocol": "UDP"}]), True),
        (allow(ports=[{"port": "metrics"}]), True),
        (allow({"ipBlock": {"cidr": "10.0.0.0/8", "except": ["10.0.0.0/16"]}}), True),
        ({"namespace": "edge", "policyTypes": EGRESS}, True),
        ({"podSelector": {"matchLabels": {"app": "database"}}}, False),
        ({"podSelector": {"matchExpressions": [{"key": RUN_LABEL, "operator": "DoesNotExist"}]}}, False),
        ({"policyTypes": EGRESS}, False),
        ({"namespace": "edge"}, False),
        ({"namespace": "edge", "policyTypes": EGRESS, "podSelector": {"matchLabels": {"role": "controller"}}}, False),
        ({"namespace": "elsewhere"}, False),
        ({"ingress": [{}]}, False),
        (allow({"namespaceSelector": {"matchLabels": {"team": "network"}}}, ports=[{"port": "http"}]), False),
        (allow({"namespaceSelector": {}}, ports=[{"port": 8000, "endPort": 9000}]), False),
        (allow({"ipBlock": {"cidr": "10.0.0.0/8"}}), False),
    ],
    ids=str,
)
def test_only_a_policy_that_may_be_the_cause_excuses_a_failure(fake, spec, is_excused):
    policy(fake, **spec)
    verdict = judge(fake)
    assert_excused(verdict, is_excused)
    if is_excused:
        apply_remedy(fake, verdict)
        assert_excused(judge(fake), False)


def test_every_block_is_named_and_allowed_at_once(fake):
    policy(fake)
    policy(fake, namespace="edge", policyTypes=EGRESS)
    verdict = judge(fake, uses_dns=True).assert_inconclusive(
        f"^NetworkPolicy {OURS}/guard may block ingress from the proxy to pod model on port 8080; "
        "NetworkPolicy edge/guard may block egress .* 8080; .* to the cluster's DNS on port 53"
    )
    apply_remedy(fake, verdict.assert_remedy("set namespace in the config"))
    assert_excused(judge(fake, uses_dns=True), False)


def test_dns_matters_only_to_a_client_that_uses_it(fake):
    policy(fake, namespace="edge", policyTypes=EGRESS, egress=[{"ports": [{"port": 8080}]}])
    assert_excused(judge(fake), False)
    assert_excused(judge(fake, uses_dns=True), True)


def test_the_advised_policy_isolates_no_further_pod(fake):
    policy(fake, namespace="edge", policyTypes=EGRESS, podSelector={"matchLabels": {"app": "proxy"}})
    judge(fake, Peer("a proxy", "edge")).assert_remedy('"spec": {"podSelector": {"matchLabels": {"app": "proxy"}}')


@pytest.mark.parametrize(
    ("client", "spec", "is_excused"),
    [
        (Peer("a balancer"), allow({"namespaceSelector": {}}), True),
        (Peer("a balancer"), allow(ports=[{"port": 8080}]), False),
        (Peer("a balancer"), {"namespace": "edge", "policyTypes": EGRESS}, False),
        (Peer("a proxy", "edge"), allow({"namespaceSelector": EDGE}), False),
        (Peer("a proxy", "edge"), allow({"namespaceSelector": EDGE, "podSelector": {"matchLabels": {"a": "b"}}}), True),
        (Peer("a proxy", labels={"app": "proxy"}), allow({"namespaceSelector": EDGE}), False),
    ],
)
def test_a_peer_of_which_little_is_known(fake, client, spec, is_excused):
    policy(fake, **spec)
    verdict = judge(fake, client)
    assert_excused(verdict, is_excused)
    if is_excused:
        apply_remedy(fake, verdict)
        assert_excused(judge(fake, client), False)


def test_traffic_that_arrived_and_was_wrong_is_not_excused(fake):
    policy(fake)
    assert_excused(judge(fake, error=ObservedViolation), False)


def test_policies_of_the_namespace_that_cannot_be_read_are_not_ruled_out(fake):
    fake.cluster.fail("GET", "networkpolicies", 403, "forbidden")
    judge(fake).assert_inconclusive("could not be ruled out .*forbidden").assert_remedy("list networkpolicies")


def test_other_policies_that_cannot_be_read_are_a_finding(fake):
    fake.cluster.fail("GET", "edge/networkpolicies|namespaces/edge$", 403, "forbidden")
    (finding,) = judge(fake).assert_failed("nothing arrived").journal.scenario.findings
    assert finding.endswith("networkpolicies.networking.k8s.io in namespace edge")


def admin_rule(action, peer=EVERYONE, **rule):
    return {"action": action, "from": [peer]} | rule


def tcp(number):
    return [{"tcp": {"destinationPort": {"number": number}}}]


@pytest.mark.parametrize(
    ("spec", "is_excused"),
    [
        ({"ingress": [admin_rule("Deny")]}, True),
        ({"ingress": [admin_rule("Deny", protocols=tcp(8080))]}, True),
        ({"ingress": [admin_rule("Deny")], "tier": "Baseline"}, True),
        ({"ingress": [admin_rule("Deny", protocols=tcp(22))]}, False),
        ({"ingress": [admin_rule("Deny", ports=[{"portRange": {"start": 1, "end": 1024}}])]}, False),
        ({"ingress": [admin_rule("Accept", {"namespaces": EDGE}), admin_rule("Deny")]}, False),
        ({"ingress": [admin_rule("Pass"), admin_rule("Deny")]}, False),
        ({"ingress": [admin_rule("Deny")], "subject": {"namespaces": EDGE}}, False),
    ],
    ids=str,
)
def test_an_administrators_policy(fake, spec, is_excused):
    spec = {"tier": "Admin", "priority": 1, "subject": EVERYONE} | spec
    add(fake, "policy.networking.k8s.io/v1alpha2", "ClusterNetworkPolicy", "guard", None, spec)
    assert_excused(judge(fake), is_excused)
    policy(fake, "open", ingress=[{}])
    verdict = judge(fake)
    assert_excused(verdict, is_excused and spec["tier"] == "Admin")
    assert "{" not in verdict.error.remedy


def from_namespace(name):
    return {"fromEndpoints": [{"matchLabels": {"k8s:io.kubernetes.pod.namespace": name}}]}


@pytest.mark.parametrize(
    ("spec", "is_excused"),
    [
        ({"ingress": [{}]}, True),
        ({"ingress": [from_namespace("other")]}, True),
        ({"ingress": [{"fromEntities": ["all"]}], "ingressDeny": [from_namespace("edge")]}, True),
        ({"ingress": [from_namespace("edge") | {"toPorts": [{"ports": [{"port": "80"}]}]}]}, True),
        ({"ingress": [from_namespace("edge") | {"toPorts": [{"ports": [{"port": "8080"}]}]}]}, False),
        ({"ingress": [{"fromEntities": ["cluster"]}]}, False),
        ({"ingress": [{}], "endpointSelector": {"matchLabels": {"app": "database"}}}, False),
        ({"egressDeny": [{"toCIDR": ["192.0.2.0/24"]}], "enableDefaultDeny": {"egress": False}}, False),
    ],
    ids=str,
)
def test_a_cilium_policy(fake, spec, is_excused):
    add(fake, "cilium.io/v2", "CiliumClusterwideNetworkPolicy", "guard", None, {"endpointSelector": {}} | spec)
    assert_excused(judge(fake), is_excused)


def calico_allow(**rule):
    return {"ingress": [{"action": "Allow"} | rule, {"action": "Deny"}]}


@pytest.mark.parametrize(
    ("spec", "is_excused"),
    [
        ({"selector": "all()"}, True),
        ({"namespaceSelector": "has(projectcalico.org/name) && projectcalico.org/name not in {'kube-system'}"}, True),
        ({"selector": "!(has(a) || has(b))"}, True),
        (calico_allow(source={"selector": "app == 'other'"}), True),
        (calico_allow(protocol="TCP", destination={"ports": [22, "80:90"]}), True),
        (calico_allow(source={"selector": "app == 'proxy'"}, protocol="TCP", destination={"ports": [8080]}), False),
        ({"selector": "has(host-endpoint) || role == 'database'"}, False),
        ({"namespaceSelector": 'projectcalico.org/name == "calico-system"'}, False),
    ],
    ids=str,
)
def test_a_calico_policy(fake, spec, is_excused):
    add(fake, "crd.projectcalico.org/v1", "GlobalNetworkPolicy", "guard", None, spec)
    assert_excused(judge(fake), is_excused)


@pytest.mark.parametrize(
    ("status", "outcome", "is_named"), [(0, "inconclusive", True), (404, "inconclusive", False), (503, "failed", False)]
)
def test_a_policy_is_named_only_if_the_prefill_and_decode_pods_do_not_answer(fake, status, outcome, is_named):
    phases = {phase: {"podLabels": {"role": phase}} for phase in ("prefill", "decode")}
    for phase, settings in phases.items():
        pod = fake.add_tenant("cpu-1", name=phase, namespace="edge", labels=settings["podLabels"])
        objects.set_condition(pod, "Ready", "True")
    fake.configure(disaggregatedInference={"namespace": "edge", "url": "http://router", "model": "m", **phases})
    policy(fake, namespace="edge")
    reply = {"status": status, "url": "http://router/v1/completions", "error": "no completion"}
    fake.kubelet.programs["phases"] = lambda _: reply

    verdict = fake.scenario("disaggregated_inference", "One request passes")
    getattr(verdict, f"assert_{outcome}")("no completion")
    assert ("guard may block ingress from pod" in str(verdict.error)) is is_named
