"""ai_service_metrics on each kind of monitoring system: found with no config, broken, and out of reach."""

import pytest

from aiconform.config import Config
from aiconform.providers import monitoring
from aiconform.providers.monitoring import query, remote_write
from aiconform.runner import leftovers
from tests.fake_cluster import Denied, objects
from tests.fake_cluster.harness import RUN_ID
from tests.fake_cluster.monitoring import INSTANCE, NAME, VM, doctor, selects

REQUIREMENT = "ai_service_metrics"
UNDISCOVERED = "has no request counter"
TO_VMSINGLE = [{"url": "http://vmsingle-main.vm.svc.cluster.local.:8428/api/v1/write"}]
TEAM = {"matchLabels": {"team": "ml"}}
WORKSPACE = "https://aps-workspaces.eu-west-1.amazonaws.com/workspaces/ws-1234"


def judge(fake, product=""):
    return fake.scenario(REQUIREMENT, "A counter", product=product)


def never(pod):
    return False


def test_kube_prometheus_stack_passes_every_scenario(fake, stack):
    release = {"matchLabels": {"release": "kube-prometheus-stack"}}
    stack.prometheus(selectors={"podMonitorSelector": release, "podMonitorNamespaceSelector": {}})
    for verdict in fake.scenarios(REQUIREMENT).values():
        verdict.assert_passed()
    assert not doctor(fake, REQUIREMENT).problems


def vmsingle(stack, is_scraped):
    stack.stores[stack.add_service("vm", "vmsingle-main", 8428, {NAME: "vmsingle", INSTANCE: "main"})] = is_scraped


def vmagent(stack, **options):
    vmsingle(stack, stack.victoria_metrics(**{"selectAllByDefault": True, "remoteWrite": TO_VMSINGLE} | options))


@pytest.mark.parametrize(
    ("spec", "reads"),
    [
        ({"selectAllByDefault": True}, ("VMPodScrape", {}, {})),
        ({"selectAllByDefault": True, "podScrapeSelector": TEAM, "daemonSetMode": True}, ("VMPodScrape", TEAM, "vm")),
        ({"podScrapeSelector": {}}, ("VMPodScrape", {}, "vm")),
        ({"podScrapeNamespaceSelector": TEAM}, ("VMPodScrape", {}, TEAM)),
        ({"podScrapeSelector": TEAM, "podScrapeNamespaceSelector": {}}, ("VMPodScrape", TEAM, {})),
        ({"serviceScrapeSelector": TEAM}, ("VMServiceScrape", TEAM, "vm")),
    ],
)
def test_a_vmagent_gets_an_object_that_it_selects(fake, stack, spec, reads):
    vmsingle(stack, stack.victoria_metrics(reads, remoteWrite=TO_VMSINGLE, **spec))
    verdict = judge(fake).assert_passed()
    assert verdict.journal.scenario.product == "VictoriaMetrics (VMAgent vm/main)"
    assert all(url.endswith("&latency_offset=1ms") for url in stack.queries)
    assert not doctor(fake, REQUIREMENT).problems


def test_a_vmcluster_is_queried_at_vmselect_for_the_agents_tenant(fake, stack):
    for cluster in ("other", "big"):
        vminsert = stack.add_service("vm", f"vminsert-{cluster}", 8480, {NAME: "vminsert", INSTANCE: cluster})
        vmselect = stack.add_service("vm", f"vmselect-{cluster}", 8481, {NAME: "vmselect", INSTANCE: cluster})
    destinations = [{"url": f"{vminsert}/insert/7:2/prometheus/api/v1/write"}]
    is_scraped = stack.victoria_metrics(selectAllByDefault=True, remoteWrite=destinations)
    stack.stores[f"{vmselect}/select/7:2/prometheus"] = is_scraped
    judge(fake).assert_passed()


def test_a_vmsingle_that_scrapes_by_itself_needs_no_agent(fake, stack):
    flags = {"http.pathPrefix": "/vm/"}
    is_scraped = stack.victoria_metrics(kind="VMSingle", ingestOnlyMode=False, selectAllByDefault=True, extraArgs=flags)
    vmsingle(stack, never)
    stack.stores["http://vmsingle-main.vm.svc:8428/vm"] = is_scraped
    judge(fake).assert_passed()


def test_victoria_metrics_that_miscounts_or_scrapes_nothing_fails(fake, stack):
    vmagent(stack)
    stack.distort = lambda sample: sample.value // 2
    judge(fake).assert_failed("the request counter should be 37")
    stack.stores = dict.fromkeys(stack.stores, never)
    judge(fake).assert_failed(UNDISCOVERED)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"selectAllByDefault": False}, "selects no VMPodScrape .* Set its spec.selectAllByDefault"),
        ({"is_running": False}, "no controller is behind it: VMPodScrape .* has no status"),
        ({"ingestOnlyMode": True}, "there is no VMAgent that scrapes"),
        ({"kind": "VMSingle"}, "there is no VMAgent that scrapes"),
        ({"remoteWrite": [{"url": "https://vm.example/api/v1/write"}]}, "is an agent, .* Set monitoring.url"),
        (
            {"podScrapeSelector": {}, "ignoreNamespaceSelectors": True, "daemonSetMode": True},
            "only pods in namespace vm",
        ),
    ],
)
def test_victoria_metrics_that_cannot_be_tested_is_inconclusive(fake, stack, options, reason):
    vmagent(stack, **options)
    judge(fake).assert_inconclusive(reason)
    problems = doctor(fake, REQUIREMENT).problems
    assert bool(problems) == options.get("is_running", True)  # only a run shows that the operator does not act


@pytest.mark.parametrize("name", ["vm/vmagents?x=", "../../../../api/v1/namespaces/vm#", ".."])
def test_a_selector_that_names_no_possible_namespace_reaches_no_request(fake, stack, name):
    selector = {"matchLabels": {"kubernetes.io/metadata.name": name}}
    vmagent(stack, podScrapeNamespaceSelector=selector, daemonSetMode=True)
    paths = []
    answer = fake.cluster._answer
    fake.cluster._answer = lambda method, path, *rest: paths.append(path) or answer(method, path, *rest)
    verdict = judge(fake)
    assert not [path for path in paths if name in path]
    verdict.assert_inconclusive("selects no VMPodScrape")


def test_vmagents_that_may_not_be_listed_are_inconclusive(fake, stack):
    vmagent(stack)
    fake.cluster.fail("GET", "/vmagents$", 403, "forbidden")
    judge(fake).assert_inconclusive("VMAgent and VMSingle objects cannot be listed")


def test_series_missing_from_one_of_several_stores_do_not_fail(fake, stack):
    vmagent(stack, remoteWrite=[*TO_VMSINGLE, {"url": "https://elsewhere.example/write"}])
    judge(fake).assert_passed()
    stack.stores = dict.fromkeys(stack.stores, never)
    judge(fake).assert_inconclusive("had to guess that the series reach http://vmsingle-main.vm.svc:8428")


def test_cleanup_finds_the_operators_copy_of_a_podmonitor(fake, stack):
    vmagent(stack)
    fake.cluster.add(objects.new(VM, "VMPodScrape", "copy", "monitoring", {"aiconform.io/run": RUN_ID}))
    fake.cluster.add(objects.new(VM, "VMPodScrape", "theirs", "monitoring"))
    found, _ = leftovers.objects_outside_namespaces(fake.cluster, RUN_ID, [])
    assert [each.title for each in found] == ["VMPodScrape.operator.victoriametrics.com copy in namespace monitoring"]


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("http://store:9090/api/v1/write", "http://store.obs.svc:9090"),
        ("http://store.obs:9090/prom/api/v1/write", "http://store.obs.svc:9090/prom"),
        ("http://store.obs.svc/api/v1/write", "http://store.obs.svc:80"),
        (f"{WORKSPACE}/api/v1/remote_write", WORKSPACE),
        ("http://store.obs.example/api/v1/write", ""),
        ("http://store.obs.svc:9090/api/v1/push", ""),
        ("http://store.obs.svc:9090/a b/api/v1/write", ""),
        ("http://user:secret@store.obs.svc:9090/api/v1/write", ""),
        ("http://store.obs.svc:8480/insert/0/prometheus/api/v1/write", ""),
        ("http://relay.obs.svc:8429/api/v1/write", ""),
        ("http://absent.obs.svc:9090/api/v1/write", ""),
        ("http://[broken", ""),
        ("http://store.obs.svc:99999/api/v1/write", ""),
        ("https://aps-workspaces.eu-west-1.amazonaws.com.example/workspaces/ws-1/api/v1/remote_write", ""),
    ],
)
def test_the_query_url_follows_from_remote_write_only_where_that_is_sound(fake, stack, url, expected):
    stack.add_service("obs", "store", 9090, {NAME: "prometheus"})
    stack.add_service("obs", "relay", 8429, {NAME: "vmagent"})
    assert remote_write.query_url(fake.cluster, [{"url": url}], "obs") == expected


def test_an_agent_that_writes_to_amazon_is_queried_there_from_the_runner(fake, stack):
    destinations = [{"url": f"{WORKSPACE}/api/v1/remote_write", "sigv4": {"region": "eu-west-1"}}]
    stack.stores[WORKSPACE] = stack.prometheus(kind="PrometheusAgent", remoteWrite=destinations)
    judge(fake).assert_passed()
    assert not [obj for obj in fake.cluster.created if "watcher" in obj["metadata"]["name"]]
    stack.stores[WORKSPACE] = never
    judge(fake).assert_failed(UNDISCOVERED)


@pytest.mark.parametrize("path", ["/api/v1/remote_write", "/api/v1/remote_write/", "/remote_write", "/api/v1/query"])
def test_an_amazon_url_with_an_api_path_is_told_the_workspaces_url(fake, stack, path):
    fake.configure(monitoring={"url": WORKSPACE + path})
    result = doctor(fake, REQUIREMENT)
    assert f"ends in {path.rstrip('/')}" in result.problems[0]
    assert result.advice[0].lines == {"monitoring": {"url": WORKSPACE}}
    judge(fake).assert_inconclusive(f"Set it to {WORKSPACE}$")


@pytest.mark.parametrize("url", [WORKSPACE, f"{WORKSPACE}/"])
def test_the_url_of_an_amazon_workspace_is_ready(fake, stack, monkeypatch, url):
    monkeypatch.setattr(query, "authorisation", lambda url, settings: {})
    fake.configure(monitoring={"url": url})
    assert not doctor(fake, REQUIREMENT).problems


def plain_prometheus(stack, is_scraped):
    labels = {NAME: "prometheus", "app.kubernetes.io/component": "server"}
    stack.add_pod("obs", "server", labels)
    stack.stores[stack.add_service("obs", "chart-server", 80, labels, targetPort=9090)] = is_scraped


def is_annotated(obj):
    return obj["metadata"].get("annotations", {}).get("prometheus.io/scrape") == "true"


def test_a_prometheus_that_scrapes_only_annotated_services_passes(fake, stack):
    def is_scraped(pod):
        annotated = filter(is_annotated, fake.cluster.all("Service"))
        return any(selects({"matchLabels": service["spec"]["selector"]}, pod) for service in annotated)

    plain_prometheus(stack, is_scraped)
    judge(fake).assert_passed()


def test_annotated_pods_are_enough_where_services_are_refused(fake, stack):
    def no_services(obj):
        if obj["kind"] == "Service":
            raise Denied("no Services here")

    plain_prometheus(stack, is_annotated)
    fake.cluster.admission.append(no_services)
    judge(fake).assert_passed("only the pods have prometheus.io annotations: .*no Services here")


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (WORKSPACE, True),
        ("http://store.obs.svc:9090", False),
        ("https://store.obs.svc:9091", False),
        ("https://store.obs.svc.cluster.local", False),
        ("https://10.0.0.7:9091", False),
        ("https://[fd00::7]:9091", False),
    ],
)
def test_a_service_or_pod_that_a_provider_finds_is_queried_from_a_pod(url, expected):
    assert query.is_outside(url, Config().monitoring) == expected


def test_a_plain_prometheus_without_rbac_is_not_failed(fake, stack):
    plain_prometheus(stack, never)
    fake.configure(use={"monitoring": "annotations"})
    judge(fake).assert_failed(UNDISCOVERED)
    stack.denied["obs:default"] = {"pods"}
    judge(fake).assert_inconclusive("ServiceAccount obs:default has no RBAC permission to list pods")


@pytest.fixture
def gke(fake, stack):
    def operator():
        for monitor in fake.cluster.all("PodMonitoring"):
            objects.set_condition(monitor, "ConfigurationCreateSuccess", "True")

    fake.cluster.serve("monitoring.googleapis.com/v1", "PodMonitoring")
    fake.cluster.controllers.append(operator)
    fake.cluster.one("Node")["spec"]["providerID"] = "gce://acme-ml/us-central1-a/cpu-1"
    url = "https://monitoring.googleapis.com/v1/projects/acme-ml/location/global/prometheus"
    stack.stores[url] = lambda pod: bool(fake.cluster.all("PodMonitoring"))
    return url


def test_googles_prometheus_needs_only_a_token(fake, stack, gke, monkeypatch):
    fake.configure(monitoring={"tokenEnv": "GCP_TOKEN"})
    monkeypatch.delenv("GCP_TOKEN", raising=False)
    assert "GCP_TOKEN, which is not set" in doctor(fake, REQUIREMENT).problems[0]
    monkeypatch.setenv("GCP_TOKEN", "t")
    assert not doctor(fake, REQUIREMENT).problems
    judge(fake).assert_passed()
    stack.stores[gke] = never
    judge(fake).assert_inconclusive(f"had to guess that the series reach {gke}")


def test_googles_prometheus_without_a_token_says_how_to_get_one(fake, gke):
    judge(fake).assert_inconclusive("monitoring.tokenEnv .*gcloud auth print-access-token")


@pytest.mark.parametrize("has_other_crds", [True, False])
def test_azures_prometheus_gets_a_snippet_with_its_own_form_of_url(fake, has_other_crds):
    fake.cluster.serve("azmonitoring.coreos.com/v1", "PodMonitor")
    if has_other_crds:
        fake.cluster.serve("monitoring.coreos.com/v1", "PodMonitor")
    (advice,) = doctor(fake, REQUIREMENT).advice
    settings = Config.model_validate(advice.lines).monitoring
    assert (settings.url, settings.token_env) == ("https://NAME.REGION.prometheus.monitor.azure.com", "AZURE_TOKEN")
    assert "az account get-access-token" in advice.why


def test_openshifts_platform_prometheus_is_tried_last(fake):
    version = "monitoring.coreos.com/v1"
    for kind in ("PodMonitor", "Prometheus"):
        fake.cluster.serve(version, kind)
    for namespace in ("openshift-monitoring", "team"):
        fake.cluster.add(objects.new(version, "Prometheus", "main", namespace, spec={}))
    names = [product.name for product in monitoring.installed(fake.cluster, Config())]
    assert names == ["Prometheus Operator (team/main)", "Prometheus Operator (openshift-monitoring/main)"]


def test_prometheus_objects_that_may_not_be_listed_are_inconclusive(fake, stack):
    stack.prometheus()
    fake.cluster.fail("GET", "/prometheuses", 403)
    judge(fake).assert_inconclusive("Prometheus objects cannot be listed")


def test_a_cluster_with_no_monitoring_has_no_product(fake):
    assert monitoring.installed(fake.cluster, Config()) == []
    judge(fake).assert_inconclusive("no monitoring system was found")
    assert "url" in doctor(fake, REQUIREMENT).advice[0].lines["monitoring"]
