"""Adapters that know the queue depth under different names."""

import pytest

from aiconform import rbac
from aiconform.config import Config
from tests.fake_cluster import objects
from tests.fake_cluster.metrics_adapters import Adapter

OURS = "aiconform_queue_depth"
UPSTREAMS = "ai_conformance_hpa_queue_depth"
IN_CLOUD_MONITORING = "prometheus.googleapis.com|aiconform_queue_depth|gauge"


@pytest.fixture(autouse=True)
def node(fake):
    fake.add_node("gpu-1", gpus=2)


def judge(fake):
    return fake.scenario("pod_autoscaling")


@pytest.mark.parametrize("api", ["custom", "external"])
@pytest.mark.parametrize("name", [OURS, UPSTREAMS])
def test_either_default_name_is_enough(fake, api, name):
    Adapter(fake, {name: name}, api=api)
    judge(fake).assert_passed(f"the {api} metrics API serves {name}")


def test_a_scrape_job_written_for_the_upstream_suite_finds_the_pods(fake):
    def is_scraped(pod):
        (container,) = fake.kubelet.containers(pod)
        ports = {port["name"]: port["containerPort"] for port in container.spec["ports"]}
        is_selected = pod["metadata"]["labels"].get("ai-conformance.kubernetes.io/hpa-metric-source") == "true"
        return is_selected and ports == {"http": container.args["port"], "metrics": container.args["metrics_port"]}

    Adapter(fake, {UPSTREAMS: UPSTREAMS}).is_scraped = is_scraped
    judge(fake).assert_passed()


def test_a_frozen_value_under_the_upstream_name_fails(fake):
    Adapter(fake, {UPSTREAMS: UPSTREAMS}).distort = lambda value: 1
    judge(fake).assert_failed("does not follow the custom metric")


@pytest.mark.parametrize(
    ("settings", "rules"),
    [
        ({"gauge": "vllm:num_requests_waiting"}, {"vllm:num_requests_waiting": "vllm:num_requests_waiting"}),
        ({"gauge": "queue_length", "metric": "waiting"}, {"waiting": "queue_length"}),
        ({"gauge": OURS}, {OURS: OURS}),
        ({"metric": "waiting"}, {"waiting": OURS}),
        ({"metric": "waiting"}, {"waiting": UPSTREAMS}),
    ],
)
def test_the_config_names_the_gauge_and_the_exposed_metric(fake, settings, rules):
    Adapter(fake, rules)
    fake.configure(podAutoscaling=settings)
    judge(fake).assert_passed(f"serves {next(iter(rules))}")


def test_a_metric_that_the_config_names_is_the_only_one_tried(fake):
    Adapter(fake, {OURS: OURS})
    fake.configure(podAutoscaling={"metric": "waiting"})
    judge(fake).assert_inconclusive("waiting for the metric waiting to appear")


def test_rules_for_other_series_are_inconclusive_and_the_setting_is_named(fake):
    Adapter(fake, {"gpu_utilization": "DCGM_FI_DEV_GPU_UTIL"})
    judge(fake).assert_inconclusive(f"exposes {OURS} or {UPSTREAMS}. .* set podAutoscaling.gauge")


def test_a_role_from_an_earlier_setup_still_works(fake):
    Adapter(fake, {OURS: OURS}).is_scraped = lambda pod: fake.clock.now > began + 8
    began = fake.clock.now
    fake.cluster.fail("GET", UPSTREAMS, 403, "forbidden")
    judge(fake).assert_passed(f"serves {OURS}")


def test_a_name_that_may_not_be_read_is_mentioned(fake):
    Adapter(fake, {UPSTREAMS: UPSTREAMS})
    fake.cluster.fail("GET", UPSTREAMS, 403, "forbidden")
    judge(fake).assert_inconclusive(f"Not every name could be tried: .*{UPSTREAMS}.*forbidden")


@pytest.mark.parametrize("gauge", ["a b", "a{b}", "1a", "é", "a\n", "aiconform_tokens_sum"])
def test_a_gauge_that_cannot_be_served_is_refused(gauge):
    with pytest.raises(ValueError, match="gauge"):
        Config.model_validate({"podAutoscaling": {"gauge": gauge}})


def stackdriver(fake, api="custom"):
    """GKE: only pods that a PodMonitoring selects reach Cloud Monitoring."""

    def set_status():
        for monitor in fake.cluster.all("PodMonitoring"):
            objects.set_condition(monitor, "ConfigurationCreateSuccess", "True", "", "")

    def is_scraped(pod):
        selectors = [monitor["spec"]["selector"]["matchLabels"] for monitor in fake.cluster.all("PodMonitoring")]
        return any(labels.items() <= pod["metadata"]["labels"].items() for labels in selectors)

    fake.cluster.serve("monitoring.googleapis.com/v1", "PodMonitoring")
    fake.cluster.controllers.append(set_status)
    service = "custom-metrics-stackdriver-adapter"
    adapter = Adapter(fake, {IN_CLOUD_MONITORING: OURS}, api=api, service=service, label_prefix="metric.labels.")
    adapter.is_scraped = is_scraped
    return adapter


@pytest.mark.parametrize("api", ["custom", "external"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"podAutoscaling": {"metric": IN_CLOUD_MONITORING}},
        {"monitoring": {"pod": {"metadata": {"labels": {"a": "b"}}}}},
    ],
)
def test_stackdrivers_adapter_passes_with_one_podmonitoring(fake, api, settings):
    stackdriver(fake, api)
    fake.configure(**settings)
    verdict = judge(fake).assert_passed(f"the {api} metrics API serves prometheus.googleapis.com")
    assert verdict.journal.scenario.product == "Custom Metrics Stackdriver Adapter"
    assert [obj["kind"] for obj in fake.cluster.created].count("PodMonitoring") == 1


def test_stackdrivers_adapter_with_a_frozen_value_fails(fake):
    stackdriver(fake).distort = lambda value: 1
    judge(fake).assert_failed("does not follow the custom metric")


def test_stackdrivers_adapter_without_access_gets_its_own_advice(fake):
    stackdriver(fake).rules = {}
    judge(fake).assert_inconclusive("roles/monitoring.viewer")


def test_setup_grants_each_name_that_is_tried(fake):
    stackdriver(fake)
    granted = {permission.resource for permission in rbac.needed(fake.cluster, Config())}
    assert {f"pods/{name}" for name in (OURS, UPSTREAMS, IN_CLOUD_MONITORING)} <= granted


@pytest.mark.parametrize("api", ["custom", "external"])
def test_no_device_is_held_while_the_adapter_learns_of_the_metric(fake, api):
    fake.configure(timeouts={"discovery": 400})
    adapter = Adapter(fake, {}, api=api)
    fake.clock.after(300, lambda: adapter.rules.update({OURS: OURS}))
    verdict = judge(fake).assert_passed(f"(?s)serves {OURS}.*reserved .*trial is gone.*serves {OURS}")
    assert 0 < verdict.journal.scenario.accelerator_seconds < 60


def test_a_metric_that_is_never_served_costs_no_lease(fake):
    Adapter(fake, {})
    verdict = judge(fake).assert_inconclusive("the metric is not served")
    assert "reserved" not in verdict.observed


def test_the_series_of_the_pod_without_an_accelerator_do_not_stand_in_for_the_deployments(fake, monkeypatch):
    adapter = Adapter(fake, {OURS: OURS}, api="external")
    adapter.is_scraped = lambda pod: "trial" in pod["metadata"]["name"]
    values = adapter._values
    last = {}  # a monitoring system returns a deleted pod's last value for minutes

    def with_lookback(*query):
        last[query] = values(*query) or last.get(query, [])
        return last[query]

    monkeypatch.setattr(adapter, "_values", with_lookback)
    judge(fake).assert_inconclusive("the metric is not served")
