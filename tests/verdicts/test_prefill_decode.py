"""disaggregated_inference: how much of the work each phase must do, and that a new replica must last."""

import pytest

from tests.fake_cluster import objects

ID = "disaggregated_inference"
USAGE = {"prompt_tokens": 800, "completion_tokens": 32}


def add_pod(fake, phase, name=None):
    pod = fake.add_tenant("cpu-1", name=name or phase, namespace="edge", labels={"role": phase})
    objects.set_condition(pod, "Ready", "True")
    return pod


@pytest.fixture(autouse=True)
def deployment(fake):
    settings = {"namespace": "edge", "url": "http://router", "model": "m", "mayScale": True}
    for phase in ("prefill", "decode"):
        add_pod(fake, phase)
        workload = {"apiVersion": "apps/v1", "kind": "Deployment", "name": phase}
        settings[phase] = {"podLabels": {"role": phase}, "workload": workload}
    fake.configure(disaggregatedInference=settings)


@pytest.mark.parametrize(
    ("prefill", "decode", "outcome", "text"),
    [
        ({}, {}, "passed", "increased by"),
        ({}, {"transferred": 512}, "passed", "increased by"),
        ({"prompt": 480}, {}, "failed", "prefill pods counted 480 of the prompt's 800 tokens"),
        ({"generated": 15}, {}, "failed", "prefill pods generated 15 tokens"),
        ({}, {"generated": 17}, "failed", "decode pods generated 17 of the answer's 32"),
        ({}, {"transferred": 16}, "failed", "received only 16 of the prompt's 800 tokens"),
        ({}, {"transferred": -9000}, "inconclusive", "counter of pod decode fell"),
    ],
)
def test_each_phase_must_do_most_of_its_work(fake, prefill, decode, outcome, text):
    rises = {
        "prefill": {"prompt": 800, "generated": 1} | prefill,
        "decode": {"prompt": 800, "generated": 31, "transferred": 800} | decode,
    }
    fake.kubelet.programs["phases"] = lambda _: {"usage": USAGE, "rises": rises}
    getattr(fake.scenario(ID, "One request passes"), f"assert_{outcome}")(text)


@pytest.mark.parametrize("lasts", [True, False])
def test_a_new_replica_must_last(fake, monkeypatch, lasts):
    replicas = {"prefill": 1, "decode": 1}
    get = fake.cluster.get

    def scale(phase, count):
        replicas[phase] = count
        if count > 1:
            add_pod(fake, phase, f"{phase}-new")
        elif pod := fake.cluster.stored("Pod", f"{phase}-new", "edge"):
            pod["metadata"]["labels"] = {}

    def read(path, **query):
        return {"spec": {"replicas": replicas[path.split("/")[-2]]}} if path.endswith("/scale") else get(path, **query)

    def patch(path, change):
        scale(phase := path.split("/")[-2], change["spec"]["replicas"])
        if not lasts:
            fake.clock.after(2, lambda: scale(phase, 1))

    monkeypatch.setattr(fake.cluster, "get", read)
    monkeypatch.setattr(fake.cluster, "patch", patch)
    verdict = fake.scenario(ID, "scale independently")
    if lasts:
        verdict.assert_passed("decode scaled up from 1 to 2")
    else:
        verdict.assert_inconclusive("the prefill workload did not keep its new replica")
