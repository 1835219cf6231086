"""Scenarios share the pod that reads metrics, and judge nothing that it read before they began."""

import pytest

from aiconform.kube.objects import name_of
from aiconform.probes.pods import SIGNAL, Probes
from aiconform.probes.url_poller import AWAKE_SECONDS, OLDEST_REPLY_SECONDS, UrlPoller
from tests.fake_cluster import Denied, objects
from tests.fake_cluster.harness import RUN_ID
from tests.fake_cluster.monitoring import Stack
from tests.verdicts.exporters import Network, devices, load, page, values

URLS = {"page": "http://10.0.0.9/metrics"}


def watchers(fake):
    return [name_of(obj) for obj in fake.cluster.created if obj["kind"] == "Pod" and "watcher" in name_of(obj)]


@pytest.fixture
def network(fake):
    network = Network(fake)
    for node in ("gpu-1", "gpu-2"):
        fake.add_node(node, gpus=2)
    network.add_pod(network.following(0, 100))
    network.add_pod(page(node="gpu-2"), "gpu-operator/dcgm-exporter-b", node="gpu-2")
    return network


def test_one_pod_scrapes_for_scenarios_on_one_node_and_on_all(fake, network):
    for scenario in (load, devices, values):
        scenario(fake).assert_passed(f"pod watcher-{RUN_ID}, which the run's scenarios share, reads http://")
    assert len(watchers(fake)) == 1


def test_a_scenario_starts_its_own_pod_if_the_shared_one_is_gone(fake, network):
    devices(fake).assert_passed()
    fake.cluster.remove(fake.cluster.one("Pod", "watcher"))
    values(fake).assert_passed()
    assert watchers(fake) == [f"watcher-{RUN_ID}", "s2-watcher"]


def test_an_exporter_that_has_moved_is_scraped_at_its_new_address(fake, network):
    devices(fake).assert_passed()
    fake.cluster.remove(fake.cluster.one("Pod", "dcgm-exporter-b"))
    network.add_pod(page(node="gpu-2", gpus=[0]), "gpu-operator/dcgm-exporter-c", node="gpu-2")
    devices(fake).assert_inconclusive("on gpu-2, the exporter reports 1 device")


def test_no_pod_outlives_its_scenario_under_a_quota(fake, network):
    spec = {"hard": {"pods": "5"}}
    fake.cluster.add(objects.new("v1", "ResourceQuota", "few", f"aiconform-{RUN_ID}", spec=spec, status=spec))
    devices(fake).assert_passed()
    assert watchers(fake) == ["s1-watcher"]


def test_one_pod_queries_for_all_the_scenarios_of_a_monitoring_system(fake):
    Stack(fake).prometheus()
    for verdict in fake.scenarios("ai_service_metrics").values():
        verdict.assert_passed()
    assert watchers(fake) == [f"query-watcher-{RUN_ID}"]


def signal_of(fake):
    return fake.cluster.one("Pod", "watcher")["metadata"].get("annotations", {}).get(SIGNAL, "")


def join(fake, then):
    """Start the shared pod in one scenario, and call `then` with the poller of a later one."""
    fake.judge(lambda workspace: UrlPoller(Probes(workspace), URLS).share("watcher").latest()).assert_passed()
    fake.clock.sleep(60)
    began = fake.clock.now
    fake.judge(lambda workspace: then(UrlPoller(Probes(workspace), URLS).share("watcher"))).assert_passed()
    return fake.clock.now - began


@pytest.mark.parametrize(("lag", "least"), [(0, 0), (5, 5), (1000, OLDEST_REPLY_SECONDS)])
def test_a_later_scenario_waits_for_a_new_response(fake, lag, least):
    def fetch(container):
        has_arrived = fake.clock.now >= float(signal_of(fake) or 0) + lag - 0.01
        return {"page": {"status": 200, "body": "", "signal": signal_of(fake) if has_arrived else ""}}

    fake.kubelet.programs["fetch"] = fetch
    assert least - 0.1 <= join(fake, UrlPoller.wait_until_current) < least + 3


def test_a_scenario_that_reads_keeps_the_pod_awake_with_few_requests(fake):
    signals = set()

    def read_for_a_minute(poller):
        for _ in range(60):
            poller.latest()
            signals.add(signal_of(fake))
            assert fake.clock.now - float(signal_of(fake)) < AWAKE_SECONDS
            fake.clock.sleep(1)

    fake.kubelet.programs["fetch"] = lambda container: {"page": {"status": 200, "body": ""}}
    join(fake, read_for_a_minute)
    assert len(signals) <= 7


def test_a_policy_against_changing_pods_does_not_stop_a_scenario_that_only_reads(fake, network, monkeypatch):
    answer = fake.cluster._answer

    def forbid(method, path, query, body):
        if method == "PATCH":
            raise Denied("pods are immutable")
        return answer(method, path, query, body)

    monkeypatch.setattr(fake.cluster, "_answer", forbid)
    devices(fake).assert_passed()
    assert not signal_of(fake)
