"""The verdict on whether each node's exporter reports load and memory use for the right device."""

import pytest

from aiconform.probes.pods import SIGNAL
from tests.fake_cluster import nvidia, objects
from tests.verdicts.exporters import BLOCKED, MEMORY, RATIO, REQUIREMENT, UTIL, Network, findings, load, page, values

CONTEXT = 400  # MiB
NODES = ("gpu-1", "gpu-2", "gpu-3")


@pytest.fixture
def network(fake):
    fake.configure(timeouts={"metric": 4, "grace": 1, "release": 4})
    return Network(fake)


def each_node(fake):
    return fake.scenario(REQUIREMENT, "On each node")


def true_values(fake, node):
    """Return the utilisation and the MiB in use of each device, from what the suite's pods are doing."""
    devices = fake.kubelet.devices[node]
    busy = [0] * len(devices)
    used = [0] * len(devices)
    for pod in fake.cluster.all("Pod", "loader"):
        (container,) = fake.kubelet.containers(pod)
        for index in (devices.index(uuid) for uuid in container.granted if uuid in devices):
            used[index] += CONTEXT
            if pod["metadata"].get("annotations", {}).get(SIGNAL) == "on":
                busy[index] = 100
                used[index] += container.args["memory"] // 2**20
    return busy, used


def exporter(fake, node="gpu-1", busy=list, used=list, refresh=0, first=None):
    """Return an exporter whose values go through `busy` and `used`. It serves `first` until it refreshes."""
    cache = {"until": None, "page": first}

    def served():
        now = fake.clock.now
        if cache["until"] is None:
            cache["until"] = now + refresh if first else now
        if now >= cache["until"]:
            true_busy, true_used = true_values(fake, node)
            pairs = enumerate(zip(busy(true_busy), used(true_used), strict=True))
            cache["page"] = "".join(page({UTIL: a, MEMORY: b}, [index], node) for index, (a, b) in pairs)
            cache["until"] = now + refresh
        return cache["page"]

    return served


def add_node(fake, network, node="gpu-1", gpus=2, **options):
    nvidia.whole(fake, node, gpus=gpus)
    network.add_pod(exporter(fake, node, **options), f"gpu-operator/dcgm-exporter-{node}", node=node)


def each(change):
    return lambda values: list(map(change, values))


def all_get(summary):
    return lambda values: [summary(values)] * len(values)


def frozen_once(index):
    """The values stop changing once the device with this index has had its highest."""
    frozen = []

    def change(values):
        if not frozen and values[index] in (100, CONTEXT + 1024):
            frozen.extend(values)
        return frozen or values

    return change


def test_every_node_is_loaded_on_two_devices(fake, network):
    for node in NODES:
        add_node(fake, network, node, gpus=4)
    verdict = each_node(fake).assert_passed()
    for device in (f"{node}-{index}" for node in NODES for index in (0, 1)):
        assert f"{device} is 100% busy" in verdict.observed
        assert f"{device} on {device[:-2]} has 1424 MiB in use" in verdict.observed
    assert not findings(verdict)


@pytest.mark.parametrize(
    "stale", [None, {UTIL: 0, MEMORY: 0}, {UTIL: 0, MEMORY: 70000}, {UTIL: 100, MEMORY: CONTEXT + 1024}], ids=str
)
def test_nodes_share_the_wait_for_a_slow_exporter_that_still_shows_an_earlier_user(fake, stale):
    network = Network(fake)
    fake.configure(timeouts={"metric": 70})
    for node in NODES:
        add_node(fake, network, node, refresh=30, first=stale and page(stale, node=node))
    began = fake.clock.now
    each_node(fake).assert_passed()
    assert fake.clock.now - began < 150


@pytest.mark.parametrize(
    "used",
    [each(lambda mib: mib + 600), each(lambda mib: mib * 2**20 / 10**6), each(lambda mib: mib + 2 * (mib > CONTEXT))],
    ids=["reserved memory", "MB", "page tables"],
)
def test_memory_need_not_be_exact(fake, network, used):
    add_node(fake, network, used=used)
    each_node(fake).assert_passed()


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"busy": all_get(max)}, "idle device GPU-gpu-2-1 .* reports 100%. Its neighbour GPU-gpu-2-0 is under load"),
        ({"busy": all_get(lambda busy: sum(busy) / 2)}, "idle device GPU-gpu-2-1 .* reports 50%"),
        ({"busy": all_get(lambda busy: busy[0])}, "idle device GPU-gpu-2-1"),
        ({"busy": each(lambda _: 0)}, "on gpu-2, of the loaded device GPU-gpu-2-0 .* reports 0%"),
        ({"busy": reversed}, "loaded device GPU-gpu-2-0"),
        ({"busy": lambda busy: [busy[0], 0]}, "loaded device GPU-gpu-2-1"),
        ({"busy": frozen_once(1)}, "idle device GPU-gpu-2-1 .* reports 100%$"),
        ({"used": each(lambda _: 0)}, "to rise by the 1024 MiB .* reports 0 MiB"),
        ({"used": each(lambda _: 81920)}, "to rise .* reports 81920 MiB, and reported 81920 MiB before"),
        ({"used": each(lambda mib: 81920 - mib)}, "to fall by the 1024 MiB"),
        ({"used": each(lambda mib: mib * 0.8)}, "to fall by the 1024 MiB"),
        ({"used": each(lambda mib: mib * 1.2)}, "to fall by the 1024 MiB"),
        ({"used": each(lambda mib: mib / 1024)}, "to rise"),
        ({"used": reversed}, "GPU-gpu-2-0 on gpu-2 to rise"),
        ({"used": all_get(max)}, "GPU-gpu-2-. on gpu-2 to (rise|fall)"),
        ({"used": all_get(sum)}, "GPU-gpu-2-. on gpu-2 to (rise|fall)"),
        ({"used": frozen_once(1)}, "GPU-gpu-2-1 on gpu-2 to fall"),
    ],
)
def test_a_wrong_exporter_on_one_node_fails(fake, network, fault, reason):
    for node in NODES:
        add_node(fake, network, node, **fault if node == "gpu-2" else {})
    each_node(fake).assert_failed(reason)


@pytest.mark.parametrize("fault", [{"busy": all_get(max)}, {"used": each(lambda _: 0)}], ids=list)
def test_a_good_exporter_is_enough_beside_a_wrong_one(fake, network, fault):
    nvidia.whole(fake, gpus=2)
    network.add_pods(exporter(fake, **fault), exporter(fake, refresh=1.5))
    each_node(fake).assert_passed()


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"busy": all_get(max)}, {"used": each(lambda _: 0)}),
        ({"busy": lambda busy: [busy[0], 0]}, {"busy": lambda busy: [0, busy[1]]}),
    ],
)
def test_two_wrong_exporters_do_not_pass_together(fake, network, one, other):
    nvidia.whole(fake, gpus=2)
    network.add_pods(exporter(fake, **one), exporter(fake, **other))
    each_node(fake).assert_failed("timed out")


def test_an_exporter_that_cannot_be_read_may_be_the_good_one(fake, network):
    nvidia.whole(fake, gpus=2)
    network.add_pods(exporter(fake, used=each(lambda _: 0)), BLOCKED)
    each_node(fake).assert_inconclusive("to rise .* Another exporter may be correct")


def test_a_percentage_of_one_is_idle_on_both_devices(fake, network):
    nvidia.whole(fake, gpus=2)
    served = exporter(fake, busy=each(lambda percent: percent or 1))
    network.add_pod(lambda: served().replace(UTIL, RATIO))
    each_node(fake).assert_passed()


def test_a_node_with_one_device_is_judged_without_a_finding(fake, network):
    add_node(fake, network, gpus=1)
    assert not findings(each_node(fake).assert_passed("has 400 MiB in use"))


def test_a_tenants_busy_device_is_not_taken_for_the_neighbour(fake, network):
    add_node(fake, network, busy=lambda busy: [100, busy[1]], used=lambda used: [70000, used[1]])
    fake.add_tenant("gpu-1", gpus=1)
    assert "only one of its devices is free" in findings(each_node(fake).assert_passed())


def test_a_node_that_tenants_fill_is_named(fake, network):
    for node in NODES[:2]:
        add_node(fake, network, node)
    fake.add_tenant("gpu-2", gpus=2)
    assert "not tested on gpu-2: other workloads are using all" in findings(each_node(fake).assert_passed())


def test_with_no_free_device_it_is_inconclusive(fake, network):
    add_node(fake, network)
    fake.add_tenant("gpu-1", gpus=2)
    each_node(fake).assert_inconclusive("Free at least one")


@pytest.mark.parametrize("shape", [nvidia.time_sliced, nvidia.hami, nvidia.consumable])
def test_a_shared_device_is_judged_alone(fake, network, shape):
    shape(fake)
    address = network.add_pod(exporter(fake))
    assert "pods may share its devices" in findings(each_node(fake).assert_passed("has 1424 MiB in use"))
    network.serve(address, 9400, exporter(fake, used=each(lambda _: 0)))
    each_node(fake).assert_failed("to rise")


def test_two_slots_of_one_device_are_not_neighbours(fake, network):
    nvidia.time_sliced(fake, labels={})
    network.add_pod(exporter(fake))
    assert "two pods were given the same device" in findings(each_node(fake).assert_passed())


def test_no_memory_is_taken_from_a_tenant_that_may_share_the_device(fake, network):
    nvidia.time_sliced(fake, labels={})
    fake.add_tenant("gpu-1", gpus=1)
    network.add_pod(exporter(fake))
    assert "may share the device, and need its memory" in findings(each_node(fake).assert_passed())
    loaders = [pod for pod in fake.cluster.created if pod["kind"] == "Pod" and "loader" in pod["metadata"]["name"]]
    assert [fake.kubelet.containers(pod)[0].args["memory"] for pod in loaders] == [0]


def test_a_capped_share_leaves_out_only_its_own_node(fake, network):
    nvidia.time_sliced(fake, strategy="mps")
    network.add_pod(exporter(fake, busy=each(lambda percent: percent / 4)))
    add_node(fake, network, "gpu-2", used=each(lambda _: 0))
    verdict = each_node(fake).assert_failed("on gpu-2 to rise")
    assert "on gpu-1, whether metrics follow load" in findings(verdict)


def test_memory_that_cannot_be_allocated_is_a_finding(fake, network):
    add_node(fake, network, used=each(lambda _: 0))
    answer = fake.kubelet.programs["load"]
    fake.kubelet.programs["load"] = lambda container: answer(container) | {"no_memory": "CUDA error 2"}
    assert "could not allocate 1024 MiB (CUDA error 2)" in findings(each_node(fake).assert_passed())


def test_a_real_device_that_is_loaded_by_reading_has_no_memory_test(fake, network):
    fake.configure(accelerators=[{"name": "nvidia", "load": "read"}])
    add_node(fake, network, used=each(lambda _: 0))
    assert "no way to allocate memory" in findings(each_node(fake).assert_passed())


@pytest.mark.parametrize("shape", [nvidia.fixed_mig, nvidia.single_mig])
def test_partitions_are_not_loaded(fake, network, shape):
    shape(fake)
    network.add_pod(page())
    each_node(fake).assert_skipped("MIG")


@pytest.mark.parametrize("last_node", [{}, {"busy": each(lambda _: 0)}], ids=["good", "frozen"])
def test_under_a_quota_the_nodes_take_turns_and_each_is_judged(fake, network, last_node):
    fake.configure(namespace="team")
    fake.cluster.add(objects.new("v1", "Namespace", "team"))
    fake.cluster.add(objects.new("v1", "ServiceAccount", "default", "team"))
    fake.cluster.add(objects.new("v1", "ResourceQuota", "q", "team", spec={"hard": {"requests.cpu": "1"}}))
    add_node(fake, network)
    add_node(fake, network, "gpu-2", **last_node)
    at_once = []
    fake.cluster.controllers.append(lambda: at_once.append(len(fake.cluster.all("Pod", "loader"))))
    if last_node:
        each_node(fake).assert_failed("on gpu-2")
    else:
        each_node(fake).assert_passed("gpu-2-1 is 100% busy")
    assert max(at_once) == 2


def test_the_test_plans_load_scenario_asks_nothing_of_memory(fake, network):
    add_node(fake, network, used=each(lambda _: 0))
    load(fake).assert_passed()


def test_a_series_may_be_repeated_only_with_the_same_value(fake, network):
    nvidia.whole(fake, gpus=2)
    address = network.add_pod(page() + page())
    values(fake).assert_passed()
    network.serve(address, 9400, page() + page({UTIL: 80}, [1]))
    values(fake).assert_failed("GPU-gpu-1-1 has the same series more than once")


@pytest.mark.parametrize("has_other_node", [True, False])
def test_the_autoscaled_pool_is_loaded_only_if_there_is_no_other_node(fake, network, has_other_node):
    fake.configure(clusterAutoscaling={"label": objects.POOL_LABEL, "pool": "gpus", "resource": objects.GPU})
    add_node(fake, network, "gpu-2")
    fake.cluster.stored("Node", "gpu-2")["metadata"]["labels"][objects.POOL_LABEL] = "gpus"
    if has_other_node:
        add_node(fake, network)
    verdict = each_node(fake).assert_passed()
    assert ("gpu-2-0 is 100% busy" in verdict.observed) != has_other_node
    assert ("on gpu-2: it is in the node pool" in str(verdict.journal.scenario.findings)) == has_other_node
