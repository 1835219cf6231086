"""The client and the pod cache over real HTTP, against a server that fails. Their waits pass on the fake clock."""

import threading
from unittest import mock

import pytest

from aiconform.config import Config
from aiconform.errors import Inconclusive
from aiconform.framework.labels import RUN_LABEL
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.informer import TRUSTED_SECONDS, Informer
from aiconform.runner import cleanup
from tests.mishaps.server import DROP, LOSE_REPLY, NAMESPACES, RetryAfter, Watch

RETRY_SECONDS = 30
PODS = f"{NAMESPACES}/default/pods"


@pytest.fixture
def cluster(kubeconfig, clock):
    return Cluster.connect(kubeconfig, retry_seconds=RETRY_SECONDS)


def script(server, *fates):
    """Give the next requests these fates, and the later ones their usual answers."""
    remaining = list(fates)
    server.decide = lambda request: remaining.pop(0) if remaining else None


@pytest.mark.parametrize("fate", [429, 500, 502, 503, 504, DROP])
def test_a_transient_failure_is_retried_and_remembered(server, cluster, fate):
    script(server, fate, fate)
    assert cluster.get("/version") == {"gitVersion": "v1.34.0"}
    assert len(server.requests) == 3
    assert cluster.outages.last().what.startswith("GET /version failed")


@pytest.mark.parametrize("status", [429, 503])
def test_a_retry_waits_as_long_as_retry_after_asks(server, cluster, clock, status):
    script(server, RetryAfter(status, "7"))
    assert cluster.get("/version") == {"gitVersion": "v1.34.0"}
    assert (len(server.requests), clock.elapsed) == (2, 7)


@pytest.mark.parametrize("is_back", [True, False])
def test_a_long_retry_after_ends_in_one_last_attempt_within_the_retry_timeout(server, cluster, clock, is_back):
    busy = RetryAfter(429, "3600")
    script(server, busy, None if is_back else busy)
    if is_back:
        assert cluster.get("/version") == {"gitVersion": "v1.34.0"}
    else:
        with pytest.raises(ApiError, match="HTTP 429"):
            cluster.get("/version")
    assert len(server.requests) == 2
    assert RETRY_SECONDS - 1 < clock.elapsed <= RETRY_SECONDS


@pytest.mark.parametrize(
    ("status", "value"),
    [(500, "7"), (429, "0"), (429, "-7"), (429, ""), (429, "nan"), (503, "Wed, 21 Oct 2099 07:28:00 GMT")],
)
def test_any_other_retry_after_gets_the_usual_backoff(server, cluster, clock, status, value):
    script(server, RetryAfter(status, value))
    assert cluster.get("/version") == {"gitVersion": "v1.34.0"}
    assert 0.1 < clock.elapsed < 1


@pytest.mark.parametrize("status", [400, 401, 403, 422])
def test_a_client_error_is_not_retried(server, cluster, status):
    script(server, status)
    with pytest.raises(ApiError, match=f"HTTP {status}"):
        cluster.get("/version")
    assert cluster.outages.last().what == ""


def test_a_server_that_has_just_restarted_may_refuse_everyone_at_first(server, cluster):
    script(server, DROP, 401, 403)
    assert cluster.get("/version") == {"gitVersion": "v1.34.0"}


def test_a_create_whose_reply_is_lost_returns_the_object_that_it_made(server, cluster):
    script(server, LOSE_REPLY)
    assert [cluster.create(PODS, {"metadata": {"name": "a"}})] == server.within(PODS)


def test_a_long_outage_is_waited_out_once_and_not_for_each_request(server, cluster, clock):
    server.decide = lambda request: DROP
    for _ in range(5):
        with pytest.raises(ApiError):
            cluster.get("/version")
    assert RETRY_SECONDS / 2 < clock.elapsed <= RETRY_SECONDS
    script(server, None, 503)  # once it is back, requests are retried again
    assert cluster.get("/api") == cluster.get("/api") == {}


def pod(version, **spec):
    return {"metadata": {"name": "a", "uid": "1", "resourceVersion": str(version)}, "spec": spec}


@pytest.fixture
def follow(server):
    """Yield a function that starts a cache whose watch gets the given answer."""
    clusters = []

    def start(cluster, answer):
        clusters.append(cluster)
        server.decide = lambda request: answer if "watch" in request.query else None
        return Informer(cluster, PODS, RUN_LABEL).start()

    yield start
    for cluster in clusters:  # only a 403 ends a cache's thread
        cluster.watch = mock.Mock(side_effect=ApiError("WATCH", 403, "the test is over"))


def until(condition):
    """Wait in real time for the cache's thread."""
    for _ in range(6000):
        if condition():
            return
        threading.Event().wait(0.01)
    pytest.fail("the cache's thread did not get there")


def test_a_watch_that_hangs_hides_a_change_only_briefly(server, follow, kubeconfig, monkeypatch):
    assert TRUSTED_SECONDS <= 5
    monkeypatch.setattr("aiconform.kube.informer.TRUSTED_SECONDS", 3600)
    server.objects[f"{PODS}/a"] = pod(1)
    cluster = Cluster.connect(kubeconfig, retry_seconds=0)
    cache = follow(cluster, Watch([{"type": "ADDED", "object": pod(2)}], hangs=True))
    until(lambda: cache.find(pod(1)) == pod(2))  # which only the watch has reported
    server.objects[f"{PODS}/a"] = pod(3, nodeName="n")
    assert cache.find(pod(1)) == pod(2)
    monkeypatch.setattr("aiconform.kube.informer.TRUSTED_SECONDS", 0)
    assert cache.find(pod(1)) == pod(3, nodeName="n")


EXPIRED = {"type": "ERROR", "object": {"kind": "Status", "code": 410, "reason": "Expired", "metadata": {}}}


@pytest.mark.parametrize("fate", [403, 500, DROP, Watch([EXPIRED])], ids=["forbidden", "error", "dropped", "expired"])
def test_with_no_watch_every_look_asks_the_server(server, cluster, follow, fate):
    cache = follow(cluster, fate)
    until(lambda: server.requests)
    for version in (1, 2):
        server.objects[f"{PODS}/a"] = pod(version)
        assert cache.find(pod(1)) == pod(version)
    del server.objects[f"{PODS}/a"]
    assert cache.find(pod(1)) is None


@pytest.mark.parametrize(
    ("kind", "message", "is_waited_for"),
    [
        ("NamespaceFinalizersRemaining", "finalizers remaining: example.com/never in 1 resource instances", True),
        ("NamespaceDeletionDiscoveryFailure", "Discovery failed for some groups: down.example/v1", False),
    ],
)
def test_a_namespace_that_will_not_go_is_named_with_the_cause(server, cluster, clock, kind, message, is_waited_for):
    status = {"conditions": [{"type": kind, "status": "True", "message": message}]}
    server.objects[f"{NAMESPACES}/stuck"] = {
        "metadata": {"name": "stuck", "labels": {RUN_LABEL: "r"}},
        "status": status,
    }
    server.decide = lambda request: (200, {}) if request.method == "DELETE" else None
    with pytest.raises(Inconclusive, match=rf"still terminating: stuck \({message}\)"):
        cleanup.clean_up_run(cluster, "r", 20, Config())
    assert (clock.elapsed >= 20) == is_waited_for


@pytest.mark.parametrize("status", [200, 403])
def test_events_are_deleted_once_while_the_namespace_terminates(server, cluster, clock, status):
    path = f"{NAMESPACES}/ours"
    server.objects[path] = {"metadata": {"name": "ours", "labels": {RUN_LABEL: "r"}}}

    def decide(request):
        if clock.elapsed >= 5:
            server.objects.pop(path, None)
        if request.method == "DELETE":
            return (status if request.path.endswith("/events") else 200), {}
        return None

    server.decide = decide
    cleanup.clean_up_run(cluster, "r", 20, Config())
    deleted = [request.path for request in server.requests if request.method == "DELETE"]
    assert deleted == [path, f"{path}/pods", f"{path}/events"]
    assert 5 <= clock.elapsed < 5.5
