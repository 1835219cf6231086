"""What a sandboxed pod may see of its node and its neighbours, on each node that offers the sandbox."""

import pytest

from aiconform.documents import overlay
from aiconform.report.model import Outcome
from tests.fake_cluster.toolkit import Runtime, Toolkit
from tests.verdicts.test_preemption import forbid_classes, tenant

SANDBOX = "workload_sandboxing"
NODES = {"cpu-1": "192.0.2.1", "cpu-2": "192.0.2.2"}


class Kata:
    """Two nodes with a sandbox. `differs` is given a container, and returns changes to its probe's answer."""

    def __init__(self, fake, differs=lambda container: {}):
        self.differs = differs
        self.toolkit = Toolkit(fake, classes=["kata"], handlers={"runc", "kata"})
        fake.add_node("cpu-2")
        for name, address in NODES.items():
            status = fake.cluster.stored("Node", name)["status"]
            status["addresses"] = [{"type": "InternalIP", "address": address}, {"type": "Hostname", "address": name}]
            status["nodeInfo"] |= {"kernelVersion": "6.8.0", "bootID": name}
        fake.kubelet.programs["sandbox"] = self.answer

    def answer(self, container):
        found = {"processes": [], "memory": [], "files": [], "network": []}
        if "plant" in container.args:
            found = {"processes": ["own"], "memory": ["own"], "files": ["own"], "network": ["loopback", "abstract"]}
        healthy = {
            "release": "6.1.0",
            "banner": "Linux version 6.1.0",
            "boot": container.pod["metadata"]["uid"],
            "listener": {"port": 47113, "abstract": container.pod_name},
            "found": found,
            "devices": {"memory": [], "files": []},
            "finished": True,
            "interfaces": ["lo", "eth0", "tunl0", "dummy0"],
            "addresses": ["127.0.0.1", "::1", container.pod["status"]["podIP"]],
            "mounts": {"/": "virtiofs", "/dev": "tmpfs", "/marks": "virtiofs", "/run/secrets": "virtiofs"},
        }
        return overlay(healthy, self.differs(container))


def on(node, changes):
    """Changes what the searching pod on one node reports."""

    def differs(container):
        is_searcher = "seek" in container.args and "plant" not in container.args
        return changes if is_searcher and container.pod["spec"]["nodeName"] == node else {}

    return differs


def test_a_good_sandbox_passes_on_both_nodes_and_leaves_no_pod_on_the_second(fake):
    Kata(fake)
    verdicts = fake.scenarios(SANDBOX)
    assert {verdict.outcome for verdict in verdicts.values()} == {Outcome.PASSED}
    assert "on node cpu-2 too" in verdicts["A sandboxed pod has a kernel of its own"].observed
    assert {pod["spec"]["nodeName"] for pod in fake.cluster.all("Pod")} == {"cpu-1"}


@pytest.mark.parametrize("node", NODES)
def test_a_sandbox_with_its_nodes_address_fails(fake, node):
    Kata(fake, on(node, {"addresses": [NODES[node]]}))
    fake.scenario(SANDBOX, "the network").assert_failed(f"on {node}, .* the address {NODES[node]} of node {node}")


def test_an_address_that_only_begins_like_the_nodes_passes(fake):
    Kata(fake, on("cpu-1", {"addresses": ["192.0.2.10"]}))
    fake.scenario(SANDBOX, "the network").assert_passed("the addresses 192.0.2.10")


def test_a_sandbox_with_a_neighbours_address_fails(fake):
    def every_pods_address(container):
        return {"addresses": [pod["status"].get("podIP", "::1") for pod in fake.cluster.all("Pod")]}

    Kata(fake, every_pods_address)
    fake.scenario(SANDBOX, "the network").assert_failed(r"the address \S+ of pod \S*neighbour")


@pytest.mark.parametrize("name", ["cni0", "cali0123456789a", "cilium_host", "veth1a2b3c4d"])
def test_a_sandbox_with_an_interface_of_the_host_fails(fake, name):
    Kata(fake, on("cpu-1", {"interfaces": ["lo", "eth0", name]}))
    fake.scenario(SANDBOX, "the network").assert_failed(f"the interface {name}")


def test_a_neighbours_loopback_fails_only_the_network_scenario(fake):
    Kata(fake, on("cpu-1", {"found": {"network": ["a listener on 127.0.0.1:47113"]}}))
    fake.scenario(SANDBOX, "the network").assert_failed("a listener on 127.0.0.1:47113")
    fake.scenario(SANDBOX, "the processes").assert_passed()


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"found": {"network": ["loopback"]}}, "could not find even its own network"),
        ({"addresses": ["127.0.0.1"]}, "could not list its own interfaces"),
        ({"interfaces": []}, "could not list its own interfaces"),
    ],
)
def test_a_probe_that_cannot_see_its_own_network_is_not_passed(fake, changes, reason):
    Kata(fake, lambda container: changes if "plant" in container.args or "found" not in changes else {})
    fake.scenario(SANDBOX, "the network").assert_inconclusive(reason)


@pytest.mark.parametrize(("things", "path"), [("memory", "/dev/mem"), ("files", "/dev/sda")])
def test_a_raw_device_that_a_root_pod_might_use_is_not_passed(fake, things, path):
    Kata(fake, on("cpu-2", {"devices": {things: [path]}}))
    fake.scenario(SANDBOX, f"the {things}").assert_inconclusive(f"on cpu-2 has the device file {path}")


def test_a_folder_that_nothing_accounts_for_is_not_passed(fake):
    Kata(fake, on("cpu-1", {"mounts": {"/marks-of-host": "virtiofs"}}))
    fake.scenario(SANDBOX, "the files").assert_inconclusive("mounted at /marks-of-host, .*sandbox.allowedMounts")


def test_a_folder_that_the_config_allows_passes(fake):
    fake.configure(sandbox={"allowedMounts": ["/var/run/agent"]})
    Kata(fake, on("cpu-1", {"mounts": {"/run/agent": "9p"}}))
    fake.scenario(SANDBOX, "the files").assert_passed()


def test_a_handler_that_is_runc_on_the_second_node_fails(fake):
    Kata(fake, on("cpu-2", {"boot": "cpu-2"}))
    fake.scenario(SANDBOX, "kernel of its own").assert_failed("runs on the kernel of its node, cpu-2")


def test_a_node_without_the_handler_is_no_failure(fake):
    Kata(fake).toolkit.by_node["cpu-2"] = Runtime()
    fake.scenario(SANDBOX, "kernel of its own").assert_passed("node cpu-2 has no handler")


def test_a_node_with_no_room_for_the_pod_is_named_in_a_finding(fake):
    Kata(fake)
    fake.scheduler.refuses = lambda pod: "Too many pods" if "cpu-2" in str(pod["spec"].get("affinity")) else None
    verdict = fake.scenario(SANDBOX, "kernel of its own").assert_passed()
    assert "the sandbox was not tested on node cpu-2" in verdict.journal.scenario.findings[0]


def test_without_a_priority_class_no_pod_is_sent_to_the_node_of_a_lower_tenant(fake):
    Kata(fake)
    forbid_classes(fake)
    tenant(fake, "cpu-2", -10, gpus=0)
    (finding,) = fake.scenario(SANDBOX, "a kernel of its own").assert_passed().journal.scenario.findings
    assert "not tested on node cpu-2" in finding
    assert "could evict" in finding
