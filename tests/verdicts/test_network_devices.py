"""high_performance_networking with DeviceClasses that select only some of a driver's devices."""

import pytest

from tests.fake_cluster import objects
from tests.fake_cluster.scheduler import claims_of, results_of
from tests.verdicts.test_doctor_warnings import examine
from tests.verdicts.test_dra_support import add_class
from tests.verdicts.test_preemption import forbid_classes, tenant

ID = "high_performance_networking"
FOUND = "found by its attributes"
DRIVER = 'device.driver == "dra.net"'
RAIL = 'device.attributes["dra.net"]["rail"]'


def mac(node, name):
    return f"02:{node}:{name}"


@pytest.fixture(autouse=True)
def nodes(fake):
    """Each node has its own interface, and RDMA devices on the rails a, b, b and c."""
    for node in ("n1", "n2"):
        fake.add_node(node)
        published = objects.resource_slice(node, 0)
        published["spec"]["driver"] = "dra.net"
        for name, rail in {"eth0": "b", "a0": "a", "b0": "b", "b1": "b", "c0": "c"}.items():
            attributes = {
                "mac": {"string": mac(node, name)},
                "rail": {"string": rail},
                "rdma": {"bool": name != "eth0"},
            }
            published["spec"]["devices"].append({"name": name, "attributes": attributes})
        fake.cluster.add(published)

    def link(container):
        results = [result for claim in claims_of(fake.cluster, container.pod).values() for result in results_of(claim)]
        added = {
            f"net-{r['device']}": {"mac": mac(r["pool"], r["device"]), "addresses": ["192.0.2.1"]} for r in results
        }
        exchange = {"peer": "192.0.2.1", "over": "net1", "counted": [2**18, 2**18]}
        return {"interfaces": {"eth0": {"mac": "02:pod", "addresses": []}} | added} | exchange

    fake.kubelet.programs["link"] = link


def requested(fake):
    """The MAC addresses that claims selected by, and whether any claim left the choice to the scheduler."""
    claims = [str(obj["spec"]) for obj in fake.cluster.created if obj["kind"] == "ResourceClaim"]
    names = {name for name in ("eth0", "a0", "b0", "b1", "c0") for claim in claims if f':{name}"' in claim}
    return names, any("mac" not in claim for claim in claims)


def test_a_class_of_the_whole_driver_costs_no_extra_pod(fake):
    add_class(fake, "all", DRIVER)
    for verdict in fake.scenarios(ID).values():
        verdict.assert_passed()
    assert requested(fake) == ({"a0", "c0"}, False)


def test_only_devices_of_the_class_are_requested(fake):
    add_class(fake, "rail-b", DRIVER, f'{RAIL} == "b"')
    for verdict in fake.scenarios(ID).values():
        verdict.assert_passed("from DeviceClass rail-b, the scheduler chose dra.net/n1/b0 and dra.net/n1/b1")
    assert requested(fake) == ({"b0", "b1"}, True)
    assert "only a run can tell" in examine(fake, ID).found[0]


def test_the_next_class_is_tried(fake):
    add_class(fake, "empty", DRIVER, f'{RAIL} == "z"')
    add_class(fake, "rail-a", DRIVER, f'{RAIL} == "a"', "true")
    fake.scenario(ID, FOUND).assert_passed(
        "from DeviceClass rail-a, the scheduler chose dra.net/n1/a0 and dra.net/n2/a0"
    )


@pytest.mark.parametrize("selector", [f'{RAIL} == "z"', 'device.attributes["dra.net"]["mac"] == "02:n1:a0"'])
def test_a_class_with_fewer_than_two_devices_is_named(fake, selector):
    add_class(fake, "narrow", DRIVER, selector)
    fake.scenario(ID, FOUND).assert_inconclusive("DeviceClass narrow: .*cannot allocate all claims.*deviceClass")


@pytest.mark.parametrize("selectors", [[DRIVER], [DRIVER, f'{RAIL} == "a" || {RAIL} == "c"']])
def test_a_selector_that_is_ignored_still_fails(fake, selectors):
    def ignore_the_mac(obj):
        if obj["kind"] == "ResourceClaim" and "mac" in str(obj["spec"]):
            del obj["spec"]["devices"]["requests"][0]["exactly"]["selectors"]

    add_class(fake, "some", *selectors)
    fake.cluster.admission.append(ignore_the_mac)
    fake.scenario(ID, FOUND).assert_failed("selector matches network device dra.net/n./c0, but it was allocated")


def test_a_device_that_a_rule_taints_is_left_out(fake):
    add_class(fake, "all", DRIVER)
    spec = {"deviceSelector": {"device": "c0"}, "taint": {"key": "bad", "effect": "NoSchedule"}}
    fake.cluster.add(objects.new(objects.DRA, "DeviceTaintRule", "bad", spec=spec))
    fake.scenario(ID, FOUND).assert_passed("dra.net/n2/b1 is free")


def test_the_node_selector_for_pods_without_devices_does_not_apply(fake):
    add_class(fake, "all", DRIVER)
    fake.configure(probe={"nodeSelector": {"kubernetes.io/hostname": "cpu-1"}})
    fake.scenario(ID, FOUND).assert_passed()


def change_interfaces(fake, pod, change):
    link = fake.kubelet.programs["link"]

    def changed(container):
        result = link(container)
        if container.pod_name.endswith(pod):
            change(result["interfaces"], container.pod["spec"]["nodeName"])
        return result

    fake.kubelet.programs["link"] = changed


@pytest.mark.parametrize(("title", "pod"), [(FOUND, "chooser"), ("Two pods", "listener"), ("Two pods", "caller")])
def test_a_pod_must_not_get_its_nodes_other_devices(fake, title, pod):
    add_class(fake, "all", DRIVER)

    def add_all(interfaces, node):
        interfaces |= {f"net-{name}": {"mac": mac(node, name), "addresses": ["192.0.2.1"]} for name in ("a0", "b0")}

    change_interfaces(fake, pod, add_all)
    fake.scenario(ID, title).assert_failed("also got the interfaces of dra.net/n./(a0|b0)")


@pytest.mark.parametrize("pod", ["listener", "caller"])
def test_each_pod_of_an_exchange_must_have_its_own_device(fake, pod):
    add_class(fake, "all", DRIVER)
    change_interfaces(fake, pod, lambda interfaces, _: interfaces[max(interfaces)].update(mac="02:other"))
    fake.scenario(ID, "Two pods").assert_failed("the pod that requested it got an interface with 02:other")


@pytest.mark.parametrize("selectors", [[], [f'{RAIL} == "b"']], ids=["whole driver", "some devices"])
def test_without_a_priority_class_no_pod_is_sent_to_the_node_of_a_lower_tenant(fake, selectors):
    add_class(fake, "nics", DRIVER, *selectors)
    fake.cluster.stored("Node", "cpu-1")["metadata"]["labels"]["role"] = "tests"
    fake.configure(probe={"nodeSelector": {"role": "tests"}})
    forbid_classes(fake)
    for node in ("n1", "n2"):
        tenant(fake, node, -10, gpus=0)
    fake.scenario(ID, FOUND).assert_inconclusive("could evict")
