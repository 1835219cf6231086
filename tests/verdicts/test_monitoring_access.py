"""A monitoring system that RBAC or a NetworkPolicy keeps from the test pods, beside one that is simply broken."""

import shlex

import pytest

from aiconform.providers.monitoring.google import Google
from tests.fake_cluster import Denied, objects
from tests.fake_cluster.harness import RUN_ID
from tests.fake_cluster.metrics_adapters import Adapter
from tests.fake_cluster.monitoring import COREOS, INSTANCE, NAME, doctor
from tests.verdicts import exporters

SERVICE_METRICS = "ai_service_metrics"
AUTOSCALING = "pod_autoscaling"
OURS = f"aiconform-{RUN_ID}"
ACCOUNT = "monitoring:prometheus-k8s"
URL = "http://prometheus-k8s.monitoring.svc:9090"
THANOS = "https://thanos-querier-openshift-monitoring.apps.example"
NO_RBAC = f"ServiceAccount {ACCOUNT} has no RBAC permission to list pods"
UNDISCOVERED = "has no request counter"
OWN_NAMESPACE = [{"from": [{"podSelector": {}}]}]


def judge(fake, product=""):
    return fake.scenario(SERVICE_METRICS, "A counter", product=product)


def break_scraping(stack):
    stack.stores = dict.fromkeys(stack.stores, lambda pod: False)


def started_a_pod(fake):
    return any(obj["kind"] == "Pod" and obj["metadata"]["namespace"].startswith(OURS) for obj in fake.cluster.created)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"monitoring": {"url": URL}},
        {"monitoring": {"url": "https://metrics.example"}, "use": {"monitoring": "prometheusOperator"}},
        {"monitoring": {"url": URL, "objects": [{"apiVersion": COREOS, "kind": "PodMonitor"}]}},
    ],
)
def test_a_prometheus_without_rbac_is_inconclusive_at_once_and_in_doctor(fake, stack, settings):
    stack.prometheus()
    stack.denied[ACCOUNT] = {"pods"}
    fake.configure(**settings)
    verdict = judge(fake).assert_inconclusive(f"{NO_RBAC} in a new namespace. .*--serviceaccount={ACCOUNT}$")
    assert not started_a_pod(fake)
    assert stack.reviews[-1]["resourceAttributes"] == {
        "verb": "list",
        "group": "",
        "resource": "pods",
        "namespace": OURS,
    }
    assert "system:serviceaccounts:monitoring" in stack.reviews[-1]["groups"]
    result = doctor(fake, SERVICE_METRICS)
    assert (result.problems, result.advice) == ([verdict.reason], [])


@pytest.mark.parametrize(
    ("role", "denied", "named"),
    [("Endpoints", "endpoints", "endpoints"), ("EndpointSlice", "endpointslices", "endpointslices.discovery.k8s.io")],
)
def test_a_service_monitor_needs_more_and_the_role_is_for_the_provided_namespace(fake, stack, role, denied, named):
    stack.prometheus(selectors={"serviceMonitorSelector": {}}, serviceDiscoveryRole=role)
    stack.denied[ACCOUNT] = {denied}
    fake.cluster.add(objects.new("v1", "Namespace", "mine"))
    fake.configure(namespace="mine")
    judge(fake).assert_inconclusive(f"list {named} in namespace mine. .*-n mine create role .*=pods,services,{named} ")


def test_a_role_binding_that_follows_the_namespace_is_waited_for(fake, stack):
    stack.prometheus()
    stack.denied[ACCOUNT] = {"pods"}
    fake.when(lambda: fake.cluster.all("Namespace", OURS), lambda: fake.clock.after(2, stack.denied.clear))
    judge(fake).assert_passed()


def test_without_the_right_to_ask_the_run_goes_on(fake, stack):
    stack.prometheus()
    fake.cluster.fail("POST", "subjectaccessreviews", 403, "forbidden")
    judge(fake).assert_passed()
    break_scraping(stack)
    judge(fake).assert_failed(UNDISCOVERED)


def test_a_prometheus_with_rbac_that_scrapes_nothing_fails(fake, stack):
    stack.prometheus()
    break_scraping(stack)
    judge(fake).assert_failed(UNDISCOVERED)


def test_a_url_of_another_system_is_still_tried(fake, stack):
    stack.prometheus()
    stack.denied[ACCOUNT] = {"pods"}
    stack.stores["https://metrics.example"] = lambda pod: True
    fake.configure(monitoring={"url": "https://metrics.example"})
    judge(fake).assert_passed()
    assert not doctor(fake, SERVICE_METRICS).problems
    break_scraping(stack)
    judge(fake).assert_inconclusive(f"{UNDISCOVERED}.*{NO_RBAC}")


def test_the_namespace_is_labelled_for_the_prometheus_that_has_rbac(fake, stack):
    def of_team(team):
        return {"podMonitorSelector": {}, "podMonitorNamespaceSelector": {"matchLabels": {"team": team}}}

    stack.prometheus(selectors=of_team("a"))
    stack.denied[ACCOUNT] = {"pods"}
    stack.stores["https://metrics.example"] = stack.prometheus("apps", "obs", selectors=of_team("b"))
    fake.configure(monitoring={"url": "https://metrics.example"}, use={"monitoring": "prometheusOperator"})
    judge(fake).assert_passed()


def test_a_late_role_binding_does_not_cost_a_prometheus_its_namespace_label(fake, stack):
    of_team = {"podMonitorSelector": {}, "podMonitorNamespaceSelector": {"matchLabels": {"team": "a"}}}
    stack.prometheus(selectors=of_team)
    stack.victoria_metrics(selectAllByDefault=True)  # another system, which RBAC does not keep out
    stack.denied[ACCOUNT] = {"pods"}
    fake.when(lambda: fake.cluster.all("Namespace", OURS), lambda: fake.clock.after(2, stack.denied.clear))
    fake.configure(monitoring={"url": URL})
    judge(fake).assert_passed()


ODD_TEXT = "a; echo $(id) 'b'"


def test_a_collectors_service_account_stays_one_word_in_the_commands(fake, stack):
    stack.victoria_metrics(selectAllByDefault=True, serviceAccountName=ODD_TEXT)
    stack.denied[f"vm:{ODD_TEXT}"] = {"pods"}
    commands = judge(fake).assert_inconclusive("no RBAC permission").reason.partition("there: ")[2]
    words = shlex.split(commands)
    assert words.count(f"{ODD_TEXT}-discovery") == 2
    assert words[-2:] == [f"--role={ODD_TEXT}-discovery", f"--serviceaccount=vm:{ODD_TEXT}"]


def test_a_collectors_selector_stays_one_word_in_the_command(fake, stack):
    stack.victoria_metrics(
        podScrapeNamespaceSelector={"matchLabels": {"team": ODD_TEXT}}, kind="VMSingle", ingestOnlyMode=False
    )
    stack.add_service("vm", "vmsingle-main", 8428, {NAME: "vmsingle", INSTANCE: "main"})
    fake.cluster.add(objects.new("v1", "Namespace", "mine"))
    fake.configure(namespace="mine")
    command = judge(fake).assert_inconclusive("needs a label").reason.partition("Add it with: ")[2]
    assert shlex.split(command) == ["kubectl", "label", "namespace", "mine", f"team={ODD_TEXT}"]


def test_a_vmagent_without_rbac_is_inconclusive(fake, stack):
    stack.victoria_metrics(selectAllByDefault=True)
    stack.denied["vm:vmagent-main"] = {"pods"}
    judge(fake).assert_inconclusive("VMAgent main cannot discover the test pods: its ServiceAccount vm:vmagent-main")


def openshift(fake, stack, *, user_workloads, is_genuine=True):
    def assign_users(obj):
        if obj["kind"] == "Namespace":
            obj["metadata"]["annotations"] = {"openshift.io/sa.scc.uid-range": "1000660000/10000"}

    if is_genuine:
        fake.cluster.serve("security.openshift.io/v1", "SecurityContextConstraints", namespaced=False)
        fake.cluster.admission.append(assign_users)
    label = "openshift.io/cluster-monitoring"
    own = {"podMonitorSelector": {}, "podMonitorNamespaceSelector": {"matchLabels": {label: "true"}}}
    stack.stores[THANOS] = stack.prometheus("k8s", "openshift-monitoring", selectors=own, listenLocal=True)
    stack.denied["openshift-monitoring:prometheus-k8s"] = {"pods"}
    if user_workloads:
        others = {"matchExpressions": [{"key": label, "operator": "NotIn", "values": ["true"]}]}
        selectors = {"podMonitorSelector": {}, "podMonitorNamespaceSelector": others}
        home = "openshift-user-workload-monitoring"
        stack.stores[THANOS] = stack.prometheus("user-workload", home, selectors=selectors, listenLocal=True)
    fake.cluster.serve("route.openshift.io/v1", "Route")
    spec = {"host": THANOS.removeprefix("https://")}
    fake.cluster.add(objects.new("route.openshift.io/v1", "Route", "thanos-querier", "openshift-monitoring", spec=spec))


USER_WORKLOADS = "Prometheus Operator (openshift-user-workload-monitoring/user-workload)"
ON_OPENSHIFT = [
    ({"monitoring": {"tokenEnv": "OC_TOKEN"}}, USER_WORKLOADS),
    ({"monitoring": {"tokenEnv": "OC_TOKEN", "url": THANOS}}, ""),
    ({"monitoring": {"tokenEnv": "OC_TOKEN", "url": THANOS}, "use": {"monitoring": "prometheusOperator"}}, ""),
]


@pytest.mark.parametrize("settings", [{}, *(settings for settings, _ in ON_OPENSHIFT)])
def test_openshift_without_user_workload_monitoring_is_told_to_enable_it(fake, stack, settings):
    openshift(fake, stack, user_workloads=False)
    fake.configure(**settings)
    verdict = judge(fake).assert_inconclusive("enableUserWorkload: true")
    assert not started_a_pod(fake)
    assert doctor(fake, SERVICE_METRICS).problems == [verdict.reason]


@pytest.mark.parametrize(("settings", "product"), ON_OPENSHIFT)
def test_openshift_with_user_workload_monitoring_passes(fake, stack, settings, product, monkeypatch):
    monkeypatch.setenv("OC_TOKEN", "t")
    openshift(fake, stack, user_workloads=True)
    fake.configure(**settings)
    judge(fake, product).assert_passed()
    assert not doctor(fake, SERVICE_METRICS).problems


@pytest.mark.parametrize(("settings", "product"), [ON_OPENSHIFT[0], ON_OPENSHIFT[2]])
def test_the_platform_prometheus_does_not_excuse_broken_user_workload_monitoring(fake, stack, settings, product):
    openshift(fake, stack, user_workloads=True)
    fake.configure(**settings)
    break_scraping(stack)
    judge(fake, product).assert_failed(UNDISCOVERED)


def test_openshift_without_a_token_is_told_to_give_only_that(fake, stack):
    openshift(fake, stack, user_workloads=True)
    judge(fake, USER_WORKLOADS).assert_inconclusive("needs a bearer token. Set monitoring.tokenEnv")
    result = doctor(fake, SERVICE_METRICS)
    assert "enableUserWorkload" not in result.problems[0]
    assert [advice.lines for advice in result.advice] == [{"monitoring": {"tokenEnv": "OC_TOKEN"}}]


def test_the_token_goes_to_no_route_where_anyone_may_name_a_namespace_like_openshifts(fake, stack):
    openshift(fake, stack, user_workloads=True, is_genuine=False)
    fake.configure(monitoring={"tokenEnv": "GCP_TOKEN"})
    judge(fake, USER_WORKLOADS).assert_inconclusive("Set monitoring.url")
    assert not stack.queries


def test_an_openshift_token_does_not_go_to_google(fake, stack):
    openshift(fake, stack, user_workloads=True)
    fake.cluster.serve("monitoring.googleapis.com/v1", "PodMonitoring")
    fake.cluster.one("Node")["spec"]["providerID"] = "gce://acme-ml/us-central1-a/cpu-1"
    fake.configure(monitoring={"tokenEnv": "OC_TOKEN"})
    judge(fake, Google.NAME).assert_inconclusive("no query API for .* set monitoring.url")
    assert not stack.queries


def adapter(fake, stack, url):
    fake.add_node("gpu-1", gpus=2)
    labels = {NAME: "prometheus-adapter"}
    stack.add_pod("monitoring", "adapter", labels, args=["--secure-port=6443", f"--prometheus-url={url}/"])
    stack.add_service("monitoring", "prometheus-adapter", 443, labels)
    found = Adapter(fake, {"aiconform_queue_depth": "aiconform_queue_depth"})
    found.is_scraped = lambda pod: stack.stores[url](pod)
    return found


def test_an_adapter_whose_prometheus_has_no_rbac_is_inconclusive_at_once_and_in_doctor(fake, stack):
    stack.prometheus()
    adapter(fake, stack, URL)
    stack.denied[ACCOUNT] = {"pods"}
    verdict = fake.scenario(AUTOSCALING).assert_inconclusive(f"^Prometheus k8s cannot discover .*{NO_RBAC}")
    assert not started_a_pod(fake)
    assert doctor(fake, AUTOSCALING).problems == [verdict.reason]
    stack.denied.clear()
    fake.scenario(AUTOSCALING).assert_passed()


def test_an_adapter_that_reads_victoria_metrics_passes_beside_a_prometheus_without_rbac(fake, stack):
    stack.prometheus()
    stack.denied[ACCOUNT] = {"pods"}
    url = stack.add_service("vm", "vmsingle-main", 8428, {NAME: "vmsingle"})
    stack.stores[url] = stack.victoria_metrics(selectAllByDefault=True)
    adapter(fake, stack, url)
    assert not doctor(fake, AUTOSCALING).problems
    fake.scenario(AUTOSCALING).assert_passed()
    break_scraping(stack)
    fake.scenario(AUTOSCALING).assert_inconclusive(f"the metric is not served.*A possible cause: .*{NO_RBAC}")


def test_a_policy_that_keeps_prometheus_out_is_named(fake, stack):
    stack.prometheus()
    adapter(fake, stack, URL)
    break_scraping(stack)
    stack.add_policy(OURS, "own-namespace", ingress=OWN_NAMESPACE)
    for verdict in (judge(fake), fake.scenario(AUTOSCALING)):
        verdict.assert_inconclusive("own-namespace may block ingress from Prometheus k8s to .* on port 8080")
        verdict.assert_remedy('"kubernetes.io/metadata.name": "monitoring"')


def test_a_policy_that_admits_prometheus_excuses_nothing(fake, stack):
    stack.prometheus()
    break_scraping(stack)
    prometheus = {"namespaceSelector": {}, "podSelector": {"matchLabels": {NAME: "prometheus"}}}
    stack.add_policy(OURS, "monitored", ingress=[{"from": [prometheus]}])
    judge(fake).assert_failed(UNDISCOVERED)


def test_a_policy_does_not_excuse_a_wrong_count(fake, stack):
    stack.prometheus()
    stack.distort = lambda sample: sample.value * 2
    stack.add_policy(OURS, "own-namespace", ingress=OWN_NAMESPACE)
    judge(fake).assert_failed("should be 37, but is")


@pytest.mark.parametrize("settings", [{}, {"monitoring": {"url": URL}}])
def test_a_policy_that_keeps_the_query_pod_out_is_named(fake, stack, settings):
    stack.prometheus()
    stack.stores.clear()
    fake.configure(**settings)
    assert "may block" not in judge(fake).assert_inconclusive("cannot be queried: .* timed out").reason
    selector = {"matchLabels": {NAME: "prometheus"}}
    stack.add_policy("monitoring", "prometheus-k8s", podSelector=selector, ingress=OWN_NAMESPACE)
    verdict = judge(fake).assert_inconclusive("prometheus-k8s may block ingress from aiconform's query pod .* 9090")
    verdict.assert_remedy('"namespace": "monitoring"')


def test_a_policy_that_keeps_the_client_out_is_named(fake, stack):
    stack.prometheus()
    stack.drops_requests = True
    stack.add_policy(OURS, "deny-all")
    judge(fake).assert_inconclusive("deny-all may block ingress from pod .*client.* 37 of 37 requests")


def test_a_policy_that_keeps_keda_out_is_named(fake, stack):
    def operator():
        for scaled_object in fake.cluster.all("ScaledObject"):
            scaled_object["status"] = {"hpaName": "keda-hpa", "externalMetricNames": ["s0-metric-api-depth"]}

    def no_metric(path, query):
        raise Denied("no matching metrics found", 400)

    fake.add_node("gpu-1", gpus=2)
    stack.add_pod("keda", "operator", {"app": "keda-operator"})
    fake.cluster.serve("keda.sh/v1alpha1", "ScaledObject")
    fake.cluster.controllers.append(operator)
    fake.cluster.handlers["s0-metric-api-depth"] = no_metric
    fake.scenario(AUTOSCALING).assert_inconclusive("^KEDA does not serve the metric")
    stack.add_policy(OURS, "own-namespace", ingress=OWN_NAMESPACE)
    fake.scenario(AUTOSCALING).assert_inconclusive("own-namespace may block ingress from KEDA's operator")


@pytest.fixture
def network(fake, stack):
    fake.add_node("gpu-1", gpus=2, labels={"nvidia.com/gpu.count": "2"})
    return exporters.Network(fake)


@pytest.mark.parametrize("reply", [exporters.BLOCKED, exporters.REFUSED])
@pytest.mark.parametrize("scenario", [exporters.devices, exporters.load])
def test_a_policy_that_admits_only_the_collector_to_the_exporter_is_named(fake, stack, network, reply, scenario):
    network.add_pod(reply)
    fake.cluster.one("Pod", "dcgm")["metadata"]["labels"] = {"app": "dcgm", "controller-revision-hash": "abc"}
    stack.add_policy("gpu-operator", "only-alloy", ingress=[{"from": [{"podSelector": {"matchLabels": {"a": "b"}}}]}])
    verdict = scenario(fake).assert_inconclusive("only-alloy may block ingress from aiconform's scraping pod .* 9400")
    verdict.assert_remedy('"podSelector": {"matchLabels": {"app": "dcgm"}}')


def test_a_rejected_exporter_may_be_the_complete_one(fake, stack, network):
    network.add_pods(exporters.page(gpus=[0]), exporters.REFUSED)
    exporters.devices(fake).assert_failed("reports 1 device")
    stack.add_policy("a", "deny-all")  # not enforced, since that exporter answers
    exporters.devices(fake).assert_failed("reports 1 device")
    stack.add_policy("b", "deny-all")
    exporters.devices(fake).assert_inconclusive("b/deny-all may block")


def test_a_blocked_exporter_does_not_excuse_another_node(fake, stack, network):
    fake.add_node("gpu-2", gpus=2)
    network.add_pod(exporters.page(gpus=[0]), "a/dcgm-exporter-a")
    network.add_pod(exporters.BLOCKED, "b/dcgm-exporter-b", node="gpu-2")
    stack.add_policy("b", "deny-all")
    exporters.devices(fake).assert_failed("on gpu-1, the exporter reports 1 device")
