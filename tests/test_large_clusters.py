"""What the doctor and a run read of a large cluster, and what a run keeps of it."""

import json
import threading
from collections import Counter

import pytest

from aiconform.config import Config
from aiconform.inventory import detection, survey
from aiconform.inventory.pools import AllocationMode
from aiconform.kube import list_cache
from aiconform.kube.client import ApiError
from tests.fake_cluster import objects
from tests.snapshots.support import SAME, examine, replay

NODES = "/api/v1/nodes"
PLUGIN = AllocationMode.PLUGIN
MOST = Config().probe.max_nodes
MANY = detection.MANY_NODES + 10


@pytest.fixture
def gets(fake):
    """The path and query of each GET. The user may do everything."""
    seen = []
    send = fake.cluster._send_once

    def noting(method, path, query=None, *rest, **options):
        if path.endswith("subjectaccessreviews"):
            return json.dumps({"status": {"allowed": True}}).encode()
        seen.append((path, {key: value for key, value in (query or {}).items() if value and key != "limit"}))
        return send(method, path, query, *rest, **options)

    fake.cluster._send_once = noting
    return seen


def add_full(fake, numbers, *, gpus=2, **options):
    """Add nodes on which tenants have all of the device plugin's devices."""
    for number in numbers:
        name = f"gpu-{number:03}"
        fake.add_node(name, gpus=gpus, **options)
        fake.cluster.add(objects.pod(f"on-{name}", "tenant", name, {objects.GPU: str(gpus)}, None))


def inventories(fake):
    return {mode: detection.detect(fake.cluster, Config(), mode) for mode in AllocationMode}


def test_the_doctor_lists_each_collection_once_and_counts_every_full_node(fake, gets):
    add_full(fake, range(60), dra_gpus=2)
    printed = examine(fake.cluster, "--all").stdout
    assert "0 of 120 free on 60 node(s)" in printed
    assert "device plugin: 52 more" not in printed
    assert "Warning: secure_accelerator_access may fail" in printed
    whole = Counter(path.rpartition("/")[2] for path, query in gets if not query)
    assert [whole[plural] for plural in ("nodes", "resourceslices", "resourceclaims", "deviceclasses")] == [1] * 4
    of_all_pods = [query for path, query in gets if query.get("fieldSelector", "").startswith("status.phase")]
    assert len(of_all_pods) == 1


def test_the_doctors_requests_do_not_grow_with_the_nodes(fake, gets):
    counts = []
    for numbers in (range(40), range(40, 80)):
        add_full(fake, numbers, dra_gpus=2)
        gets.clear()
        examine(fake.cluster, "--all")
        counts.append(len(gets))
    assert counts[0] == counts[1]


def test_a_snapshot_of_many_full_nodes_replays(fake, gets, tmp_path):
    add_full(fake, range(40), dra_gpus=2)
    live = examine(fake.cluster, "--save-snapshot", tmp_path / "saved.json")
    assert SAME in " ".join(live.stderr.split())
    assert replay(tmp_path / "saved.json").stdout == live.stdout


@pytest.mark.parametrize(("count", "version"), [(3, None), (MANY, "0")])
def test_only_a_large_cluster_has_one_nodes_pods_read_from_the_watch_cache(fake, gets, count, version):
    add_full(fake, range(count))
    pool = detection.detect(fake.cluster, Config(), PLUGIN).pools[0]
    for _, query in gets:
        is_of_one_node = "spec.nodeName" in query.get("fieldSelector", "")
        assert query.get("resourceVersion") == (version if is_of_one_node else None)
    gets.clear()
    detection.recount(fake.cluster, Config(), pool)  # verdicts depend on this one
    assert {query.get("resourceVersion") for _, query in gets} == {None}


def test_a_run_keeps_a_few_full_pools_of_each_sort_and_the_free_ones_behind_them(fake):
    add_full(fake, range(30))
    add_full(fake, [30], gpus=4)
    add_full(fake, [31], labels={"nvidia.com/gpu.count": "1"})
    fake.add_node("spare", gpus=2)
    found = detection.detect(fake.cluster, Config(), PLUGIN)
    first = [f"gpu-{number:03}" for number in range(MOST)]
    assert [pool.node for pool in found.pools] == [*first, "gpu-030", "gpu-031", "spare"]
    assert found.uncounted == found.full == {f"gpu-{number:03}" for number in range(MOST, 30)}


def test_nodes_with_both_modes_are_found_behind_both_samples_whether_full_or_free(fake):
    add_full(fake, range(MOST))
    for number in range(MOST):
        fake.add_node(f"only-dra-{number}", dra_gpus=2)
    add_full(fake, range(MOST, 30), dra_gpus=2)
    for number in range(MOST):
        fake.add_node(f"only-plugin-{number}", gpus=2)
    fake.add_node("spare", gpus=2, dra_gpus=2)
    both = survey.take(fake.cluster, Config(), inventories(fake)).offered_in_both_modes()
    free = {pools[0].node: [pool.free for pool in pools] for pools in both}
    assert free == {"spare": [2, 2]} | {f"gpu-{number:03}": [0, 2] for number in range(MOST, 2 * MOST)}


def test_a_cached_list_gives_copies_and_is_forgotten_after_its_block(fake):
    with list_cache.used_by(fake.cluster):
        fake.cluster.list(NODES)[0]["metadata"].clear()
        fake.add_node("new")
        assert [node["metadata"]["name"] for node in fake.cluster.list(NODES)] == ["cpu-1"]
        assert len(fake.cluster.list(NODES, fieldSelector="metadata.name=new")) == 1
    assert len(fake.cluster.list(NODES)) == 2


def test_a_list_that_failed_or_was_left_early_is_not_cached(fake):
    with list_cache.used_by(fake.cluster):
        fake.cluster.fail("GET", NODES, 403, times=1)
        with pytest.raises(ApiError):
            fake.cluster.list(NODES)
        next(fake.cluster.each(NODES))
        fake.add_node("new")
        assert len(fake.cluster.list(NODES)) == 2


def test_another_thread_does_not_get_cached_lists(fake):
    seen = []
    with list_cache.used_by(fake.cluster):
        fake.cluster.list(NODES)
        fake.add_node("new")
        thread = threading.Thread(target=lambda: seen.extend(fake.cluster.list(NODES)))
        thread.start()
        thread.join()
    assert len(seen) == 2
