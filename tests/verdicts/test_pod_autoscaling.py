"""Replicas that follow their metric, that do not, and that cannot be judged."""

import re

import pytest

from tests.fake_cluster import Denied, objects
from tests.fake_cluster.add_ons import PodAutoscaler


@pytest.fixture
def autoscaler(fake):
    fake.add_node("gpu-1", gpus=2)
    return PodAutoscaler(fake)


def judge(fake):
    return fake.scenario("pod_autoscaling", "up and down")


@pytest.mark.parametrize("offer", ["gpus", "dra_gpus"])
def test_replicas_that_follow_the_metric_pass(fake, offer):
    fake.add_node("gpu-1", **{offer: 2})
    PodAutoscaler(fake)
    judge(fake).assert_passed(r"(?s)2 replica\(s\) at a queue depth of 47.*GPU-gpu-1-1.*1 replica\(s\) at")


def test_with_one_device_only_the_decision_is_judged(fake):
    fake.add_node("gpu-1", gpus=1)
    PodAutoscaler(fake)
    judge(fake).assert_passed("2 replicas outnumber the devices")


@pytest.mark.parametrize(
    ("decide", "reason"),
    [
        (
            lambda wanted, current: 1,
            r"does not follow the custom metric: .* scaled to 2 .* 1 replica\(s\) at a queue depth of 47",
        ),
        (max, r"does not follow the custom metric: .* scaled to 1 .* 2 replica\(s\) at a queue depth of 1"),
        (lambda wanted, current: 2, "was scaled while its metric was below the target"),
    ],
    ids=["never up", "never down", "always up"],
)
def test_replicas_that_do_not_follow_the_metric_fail(fake, autoscaler, decide, reason):
    autoscaler.decide = decide
    judge(fake).assert_failed(reason)


def test_an_autoscaler_that_no_controller_acts_on_says_so(fake, autoscaler):
    fake.cluster.controllers.remove(autoscaler)
    judge(fake).assert_failed("no controller has acted on it").assert_remedy("kube-controller-manager")


def test_an_autoscaler_that_cannot_read_a_served_metric_fails(fake, autoscaler):
    autoscaler.error = "no metrics returned from custom metrics API"
    judge(fake).assert_failed("read nothing for that metric, and reports ScalingActive=False .*no metrics returned")


def test_a_metrics_api_that_is_down_is_inconclusive(fake, autoscaler):
    error = "the server is currently unable to handle the request"
    fake.before_step("queue depth becomes 47", lambda: setattr(autoscaler, "error", error))
    judge(fake).assert_inconclusive("the metrics API was down")


def test_a_metric_that_no_adapter_exposes_is_inconclusive(fake, autoscaler):
    autoscaler.has_metric = False
    judge(fake).assert_inconclusive("the metric is not served. Check that the monitoring system scrapes")


def test_a_second_replica_that_opens_no_device_fails(fake, autoscaler):
    fake.kubelet.visible = lambda container: [uuid for uuid in container.granted if uuid.endswith("-0")]
    judge(fake).assert_failed("a replica that the autoscaler added cannot open .* sees no accelerator device file")


def test_a_first_replica_that_opens_no_device_is_inconclusive(fake, autoscaler):
    fake.kubelet.visible = lambda container: []
    judge(fake).assert_inconclusive("the control pod could not open its accelerator")


@pytest.mark.parametrize("seconds", [0.45, 1, 2.5])
@pytest.mark.parametrize(("step", "replicas"), [("scales to 2", 1), ("scales to 1", 2)])
def test_replicas_that_flap_back_fail(fake, autoscaler, seconds, step, replicas):
    def flap():
        autoscaler.decide = lambda wanted, current: replicas

    fake.before_step(step, lambda: fake.clock.after(seconds, flap))
    judge(fake).assert_failed(f"does not follow the custom metric: .* scaled to {3 - replicas} replica")


def go_back(fake, autoscaler, times):
    """For one second in every three, the autoscaler reads the old, low value."""

    def set_stale(is_stale):
        autoscaler.decide = lambda wanted, current: 1 if is_stale else wanted

    def begin():
        for turn in range(times):
            fake.clock.after(3 * turn + 1, lambda: set_stale(True))
            fake.clock.after(3 * turn + 2, lambda: set_stale(False))

    fake.before_step("scales to 2", begin)


def test_replicas_that_keep_flapping_fail(fake, autoscaler):
    go_back(fake, autoscaler, 20)
    judge(fake).assert_failed("scaled to 2 replica.* and then back, although its metric had not changed")


def test_one_stale_reading_is_a_finding(fake, autoscaler):
    go_back(fake, autoscaler, 1)
    (finding,) = judge(fake).assert_passed().journal.scenario.findings
    assert "and then back" in finding


def test_a_second_replica_that_admission_denies_is_inconclusive(fake, autoscaler):
    def one_pod_only(obj):
        if obj["kind"] == "Pod" and fake.cluster.all("Pod"):
            raise Denied("one pod for each tenant")

    fake.cluster.admission.append(one_pod_only)
    judge(fake).assert_inconclusive(
        "failed to create Pod for .*: the API server rejected it: .*one pod for each tenant"
    )


def test_a_node_that_stops_being_ready_excuses_the_autoscaler(fake, autoscaler):
    def fail_node():
        fake.cluster.one("Node", "gpu-1")["status"]["conditions"][0]["status"] = "Unknown"

    autoscaler.decide = lambda wanted, current: 1
    fake.before_step("scales to 2", fail_node)
    judge(fake).assert_inconclusive(
        "node gpu-1 was cordoned or stopped being Ready, which may have caused this failure: "
        "the HorizontalPodAutoscaler"
    )


def test_a_cluster_with_no_metrics_api_is_inconclusive(fake):
    fake.add_node("gpu-1", gpus=2)
    judge(fake).assert_inconclusive("no custom or external metrics API is served")


def test_a_raised_minimum_in_the_autoscaler_that_keda_creates_is_no_failure(fake):
    def keda():
        for scaled in fake.cluster.all("ScaledObject"):
            if "status" not in scaled:
                scaled["status"] = {"hpaName": "keda-hpa", "externalMetricNames": ["s0-metric-api-depth"]}
                namespace = scaled["metadata"]["namespace"]
                spec = {"minReplicas": 2, "maxReplicas": 2}
                fake.cluster.add(
                    objects.new("autoscaling/v2", "HorizontalPodAutoscaler", "keda-hpa", namespace, spec=spec)
                )
                fake.cluster.one("Deployment")["spec"]["replicas"] = 2

    fake.add_node("gpu-1", gpus=2)
    fake.cluster.serve("keda.sh/v1alpha1", "ScaledObject")
    fake.cluster.controllers.append(keda)
    fake.cluster.handlers["s0-metric-api-depth"] = lambda path, query: {"items": []}
    judge(fake).assert_inconclusive("keda-hpa: spec.minReplicas was changed from 1 to 2.* was scaled while")


@pytest.mark.parametrize("title", ["up and down", "proportion"])
def test_a_pass_does_not_quote_the_reading_from_before_the_change(fake, autoscaler, title):
    """The real controller scales the Deployment first, and writes its status afterwards."""
    held = {}

    def write_status_late():
        for hpa in fake.cluster.all("HorizontalPodAutoscaler"):
            replicas = fake.cluster.one("Deployment")["spec"]["replicas"]
            if held.get("desiredReplicas", replicas) == replicas or fake.clock.now > held.setdefault(
                "due", fake.clock.now + 2
            ):
                held.clear()
                held.update(hpa.get("status", {}), desiredReplicas=replicas)
            hpa["status"] = dict(held)

    fake.cluster.controllers.append(write_status_late)
    observed = fake.scenario("pod_autoscaling", title).assert_passed(r"depth of (47|2300)\n").observed
    assert not re.search(r"depth of (47; .*\[1\]|1; .*\[47\]|2300; .*\[7\])", observed)
