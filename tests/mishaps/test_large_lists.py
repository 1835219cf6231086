"""The client over real HTTP, with lists in protobuf and gzip."""

import gc
import gzip
import json
import weakref
from pathlib import Path

import pytest

from aiconform.inventory.nodes import Usage
from aiconform.kube import connection, kubeconfig, protobuf
from aiconform.kube.client import ApiError, Cluster
from tests.mishaps.server import Handler

PODS = "/api/v1/pods"
GPU = "nvidia.com/gpu"


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def field(number, *parts):
    if isinstance(parts[0], int):
        return varint(number << 3) + varint(parts[0])
    data = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return varint(number << 3 | 2) + varint(len(data)) + data


def response(*parts):
    return b"k8s\0" + field(1, field(1, "v1")) + field(2, *parts) + field(3, "") + field(4, "")


def container(number, gpus, *rest):
    return field(number, field(1, "c"), field(8, field(1, field(1, GPU), field(2, field(1, gpus)))), *rest)


def pod(*spec):
    return field(2, field(1, field(1, "é" * 100), field(3, "team")), field(2, field(10, "gpu-1"), *spec))


def page(*pods, token=""):
    return response(field(1, field(2, "7"), field(3, token)), *pods)


@pytest.fixture
def cluster(kubeconfig):
    return Cluster.connect(kubeconfig, retry_seconds=0)


@pytest.fixture
def answer(server, monkeypatch):
    """Give the next requests these bodies."""

    def reply(handler, status, documents):
        body = documents[0]
        handler.send_response_only(status)
        if handler.headers["Accept-Encoding"] == "gzip":
            body = gzip.compress(body)
            handler.send_header("Content-Encoding", "gzip")
        handler.send_header("Content-Length", str(len(body)))
        handler.end_headers()
        handler.wfile.write(body)

    def script(*bodies, status=200):
        remaining = list(bodies)
        server.decide = lambda _: (status, remaining.pop(0))

    monkeypatch.setattr(Handler, "reply", reply)
    return script


def test_devices_in_use_are_counted_over_pages_in_protobuf(server, cluster, answer):
    with_sidecar = pod(container(2, "1"), container(20, "2", field(24, "Always")), container(20, "2"))
    answer(page(with_sidecar, pod(field(2, field(1, "plain"))), token="next"), page(pod(container(2, "1k"))))
    assert Usage(cluster, "").of("gpu-1", GPU) == 1003
    assert [request.query.get("continue") for request in server.requests] == [None, "next"]
    assert server.requests[0].headers["Accept"] == "application/vnd.kubernetes.protobuf, application/json"


@pytest.mark.parametrize("priority", [0, -10, 2_000_001_000])
def test_a_priority_is_read_among_fields_of_every_other_type(cluster, answer, priority):
    others = [
        field(3000, 5),
        field(300, bytes(20_000)),
        varint(301 << 3 | 1) + b"\xff" * 8,
        varint(302 << 3 | 5) + b"\xff" * 4,
    ]
    answer(page(pod(*others, field(25, priority))))
    assert list(cluster.each_with(protobuf.POD_PRIORITY, PODS)) == [
        {"metadata": {"name": "é" * 100, "namespace": "team"}, "spec": {"nodeName": "gpu-1", "priority": priority}}
    ]


def test_a_page_from_kube_apiserver_is_read():
    data = Path(__file__).with_name("pod-list.pb").read_bytes()  # from Kubernetes 1.34.3, with limit=1
    found = protobuf.page_of(data, protobuf.POD_LIMITS)
    assert found["metadata"]["continue"].startswith("eyJ")
    assert found["items"][0]["spec"] == {
        "nodeName": "n1",
        "containers": [{"resources": {"limits": {"cpu": "1", GPU: "1"}}}, {"resources": {}}],
        "initContainers": [
            {"resources": {"limits": {"cpu": "1", GPU: "2"}}, "restartPolicy": "Always"},
            {"resources": {"limits": {"cpu": "1", GPU: "1k"}}},
        ],
    }
    assert protobuf.page_of(data, protobuf.POD_PRIORITY)["items"] == [
        {"metadata": {"name": "a", "namespace": "default"}, "spec": {"nodeName": "n1", "priority": -10}}
    ]


def test_an_empty_list_has_no_items(cluster, answer):
    answer(page())
    assert not list(cluster.each_with(protobuf.POD_LIMITS, PODS))


def test_a_server_may_answer_in_json(cluster, answer):
    answer(json.dumps({"metadata": {}, "items": [{"spec": {}}]}).encode())
    assert list(cluster.each_with(protobuf.POD_LIMITS, PODS)) == [{"spec": {}}]


def test_an_error_in_protobuf_keeps_its_status_and_message(cluster, answer):
    answer(response(field(2, "Failure"), field(3, "pods is forbidden"), field(6, 403)), status=403)
    with pytest.raises(ApiError, match=r"failed: pods is forbidden \(HTTP 403\)"):
        list(cluster.each_with(protobuf.POD_LIMITS, PODS))


def test_a_page_that_is_cut_short_is_never_taken_for_fewer_pods(cluster, answer):
    whole = page(pod(container(2, "1")), pod(container(2, "1")))
    for length in range(len(whole) - 4):  # the last four bytes come after the list
        with pytest.raises(ValueError, match="cut short"):
            protobuf.page_of(whole[:length], protobuf.POD_LIMITS)
    answer(whole[:-20])
    with pytest.raises(ApiError, match="the response cannot be read"):
        list(cluster.each_with(protobuf.POD_LIMITS, PODS))


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"server": "https://cluster.invalid"}, True),
        ({"server": "https://cluster.invalid", "disable-compression": True}, False),
        ({"server": "https://127.0.0.1:6443"}, False),
        ({"server": "https://[::1]:6443"}, False),
        ({"server": "https://localhost:6443", "proxy-url": "socks5://localhost:1080"}, True),
    ],
)
def test_compression_is_for_a_server_on_another_machine(entry, expected):
    assert connection.wants_compression(kubeconfig.Server.model_validate(entry)) is expected


def test_a_list_is_read_from_gzip(server, kubeconfig, answer, monkeypatch):
    monkeypatch.setattr(connection, "wants_compression", lambda _: True)
    answer(json.dumps({"metadata": {}, "items": [{"spec": {}}]}).encode())
    assert Cluster.connect(kubeconfig, retry_seconds=0).list(PODS) == [{"spec": {}}]
    assert server.requests[0].headers["Accept-Encoding"] == "gzip"


def test_an_api_error_does_not_keep_its_callers_data_until_a_garbage_collection(cluster):
    def look():
        data = set()
        assert not cluster.find("/api/v1/nodes/absent")
        return weakref.ref(data)

    gc.disable()
    try:
        assert look()() is None
    finally:
        gc.enable()
