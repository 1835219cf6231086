"""What the nodes of a pool must do for a pass, and when the autoscaler is not to blame."""

import pytest

from aiconform.framework.labels import RUN_LABEL
from tests.fake_cluster import POOL_LABEL, Denied, objects
from tests.fake_cluster.add_ons import NO_EVICTION, NodeAutoscaler


def judge(fake):
    return fake.scenario("cluster_autoscaling")


def remove_node(fake, name):
    fake.cluster.remove(fake.cluster.one("Node", name))


@pytest.mark.parametrize(("nodes", "gpus", "dra"), [(0, 1, False), (2, 2, False), (1, 1, True)])
def test_a_pool_that_grows_and_shrinks_passes(fake, nodes, gpus, dra):
    NodeAutoscaler(fake, nodes=nodes, gpus=gpus, dra=dra)
    judge(fake).assert_passed(
        rf"(?s)with-device-{nodes * gpus} is Unschedulable.*new node new-\d.*back to {nodes} node"
    )


@pytest.mark.parametrize("minimum", [0, 1])
def test_later_scenarios_still_have_the_node_that_was_there_before(fake, minimum):
    autoscaler = NodeAutoscaler(fake, nodes=1, dra=True)
    autoscaler.minimum = minimum
    judge(fake).assert_passed()
    fake.clock.sleep(10 * autoscaler.idle_seconds)
    assert autoscaler.members() == ["old-1"]
    fake.scenario("dra_support", "opens the very device").assert_passed("on old-1")


def test_an_old_node_is_kept_by_a_pod_of_the_run_that_no_autoscaler_may_evict(fake):
    NodeAutoscaler(fake, nodes=1)
    judge(fake).assert_passed()
    keeper = fake.cluster.one("Pod")
    assert keeper["spec"]["nodeName"] == "old-1"
    assert keeper["metadata"]["labels"][RUN_LABEL] == fake.run.id
    assert keeper["metadata"]["annotations"] == {
        "karpenter.sh/do-not-disrupt": "true",
        "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    }
    assert [container.granted for container in fake.kubelet.containers(keeper)] == [[]]


def test_an_old_node_with_another_kind_of_accelerator_is_kept_too(fake):
    autoscaler = NodeAutoscaler(fake)
    fake.add_node("old-dra", dra_gpus=1, labels={POOL_LABEL: autoscaler.POOL})
    judge(fake).assert_passed()
    assert autoscaler.members() == ["old-dra"]


def test_old_nodes_beyond_those_that_the_run_counts_are_kept_too(fake):
    autoscaler = NodeAutoscaler(fake, nodes=3)
    fake.configure(probe={"maxNodes": 1})
    judge(fake).assert_passed()
    assert autoscaler.members() == ["old-1", "old-2", "old-3"]


def test_the_config_can_meet_a_policy_against_pods_that_cannot_be_evicted(fake):
    def policy(obj):
        if NO_EVICTION.keys() & obj["metadata"].get("annotations", {}).keys():
            raise Denied("pods must be evictable")

    NodeAutoscaler(fake, nodes=1)
    fake.cluster.admission.append(policy)
    fake.configure(probe={"annotations": dict.fromkeys(NO_EVICTION, "")})
    judge(fake).assert_passed("created pod s1-keep-node-0")


def test_a_policy_against_the_pod_that_keeps_an_old_node_does_not_stop_the_scenario(fake):
    def policy(obj):
        if "keep-node" in obj["metadata"]["name"]:
            raise Denied("pods here must request an accelerator")

    autoscaler = NodeAutoscaler(fake, nodes=1)
    autoscaler.shrinks = False
    fake.cluster.admission.append(policy)
    fake.before_step("the pool shrinks", lambda: remove_node(fake, "new"))
    judge(fake).assert_passed(
        "could not create a pod to keep .* from removing the existing node old-1: .* must request an accelerator"
    )


def test_an_old_node_that_is_lost_does_not_pass_a_pool_that_never_shrinks(fake):
    NodeAutoscaler(fake, nodes=1).shrinks = False
    fake.before_step("the pool shrinks", lambda: remove_node(fake, "old-1"))
    judge(fake).assert_inconclusive("old-1 left the pool and the new .* new-2 stayed")


def test_an_autoscaler_that_removes_the_old_node_instead_is_not_failed(fake):
    NodeAutoscaler(fake, nodes=1).evicts = True
    judge(fake).assert_inconclusive(
        "old-1 left the pool and the new .* new-2 stayed, so the pool may be at its minimum size"
    )


def test_a_pool_that_does_not_grow_fails(fake):
    NodeAutoscaler(fake, nodes=1).grows = False
    judge(fake).assert_failed("the node pool example.com/pool=gpus did not grow for a pending pod: .* new nodes: none")


@pytest.mark.parametrize("nodes", [0, 1])
def test_a_pool_that_does_not_shrink_fails(fake, nodes):
    NodeAutoscaler(fake, nodes=nodes).shrinks = False
    judge(fake).assert_failed(
        rf"did not shrink after its pods ended: .* pool has {nodes + 1} node\(s\), and had {nodes}"
    )


def test_a_new_node_whose_device_cannot_be_opened_fails(fake):
    NodeAutoscaler(fake)
    fake.kubelet.visible = lambda container: []
    judge(fake).assert_failed("an allocated accelerator cannot be opened")


def test_a_cloud_that_is_out_of_stock_is_inconclusive(fake):
    NodeAutoscaler(fake).grows = False
    fake.before_step("a new node", lambda: fake.cluster.event(fake.cluster.one("Pod"), "FailedScaleUp", "out of stock"))
    judge(fake).assert_inconclusive("the autoscaler cannot add a node: FailedScaleUp: out of stock")


def test_a_device_that_comes_free_on_an_old_node_shows_no_growth(fake):
    NodeAutoscaler(fake, nodes=1).grows = False
    tenant = fake.add_tenant("old-1", gpus=1)
    fake.before_step("a new node", lambda: fake.cluster.remove(tenant))
    judge(fake).assert_inconclusive("capacity became free on the existing node old-1")


def test_a_pod_that_a_policy_sends_to_a_device_that_comes_free_in_another_pool_shows_no_growth(fake):
    def overwrite(obj):
        if obj["kind"] == "Pod":
            obj["spec"]["nodeSelector"] = {"kubernetes.io/hostname": "gpu-1"}

    NodeAutoscaler(fake).grows = False
    fake.add_node("gpu-1", gpus=1)
    tenant = fake.add_tenant("gpu-1", gpus=1)
    fake.cluster.admission.append(overwrite)
    fake.before_step("a new node", lambda: fake.cluster.remove(tenant))
    judge(fake).assert_inconclusive("capacity became free on the existing node gpu-1|nodeSelector")


def test_a_new_node_outside_the_pool_shows_no_growth(fake):
    def join_elsewhere():
        fake.add_node("other-1", gpus=1)
        fake.scheduler.bind(fake.cluster.one("Pod"), "other-1")

    NodeAutoscaler(fake).grows = False
    fake.before_step("a new node", join_elsewhere)
    judge(fake).assert_inconclusive("other-1, which is not in node pool gpus")


def test_a_node_that_joined_before_the_pod_was_created_shows_no_growth(fake):
    autoscaler = NodeAutoscaler(fake)
    autoscaler.grows = False
    fake.before_step("pods request", lambda: fake.add_tenant(autoscaler.add("new"), gpus=1, name="theirs"))
    fake.before_step("a new node", lambda: fake.cluster.remove(fake.cluster.one("Pod", "theirs")))
    judge(fake).assert_inconclusive("new-1, which joined the pool before that pod was created")


@pytest.mark.parametrize(
    ("created", "event", "is_passed"), [("00:01", "", False), ("00:01", "TriggeredScaleUp", True), ("00:09", "", True)]
)
def test_a_node_for_which_a_tenant_waited_too_counts_only_on_the_autoscalers_word(fake, created, event, is_passed):
    def share(name):
        fake.cluster.one("Node", name)["metadata"]["creationTimestamp"] = "2026-01-01T00:00:05Z"
        if event:
            fake.cluster.event(fake.cluster.one("Pod"), event, "pod triggered scale-up", "Normal")
        fake.add_tenant(name, name="theirs")["metadata"]["creationTimestamp"] = f"2026-01-01T00:{created}Z"

    NodeAutoscaler(fake).on_growth = share
    fake.before_step("that pod is deleted", lambda: fake.cluster.remove(fake.cluster.one("Pod", "theirs")))
    if is_passed:
        judge(fake).assert_passed()
    else:
        judge(fake).assert_inconclusive("may have been added for pod theirs")


def grow_by(fake, extra, use=lambda name: None):
    autoscaler = NodeAutoscaler(fake)
    autoscaler.on_growth = lambda name: [use(autoscaler.add("extra")) for _ in range(extra)]


def test_a_pool_that_adds_several_nodes_for_one_pod_fails(fake):
    grow_by(fake, 2)
    judge(fake).assert_failed("one more node was needed, but the pool also added extra-2, extra-3, which ran nothing")


def test_one_node_too_many_is_a_finding(fake):
    grow_by(fake, 1)
    (finding,) = judge(fake).assert_passed().journal.scenario.findings
    assert "also added extra-2" in finding


def test_nodes_that_the_pool_adds_for_tenants_are_no_surplus(fake):
    tenants = []
    grow_by(fake, 3, lambda name: tenants.append(fake.add_tenant(name, gpus=1)))
    fake.before_step("that pod is deleted", lambda: list(map(fake.cluster.remove, tenants)))
    assert not judge(fake).assert_passed().journal.scenario.findings


def remove_in_use(fake, taint):
    def drain():
        node = fake.cluster.one("Node", "new-1")
        node["spec"]["taints"] = objects.node("", {}, {}, [taint] if taint else [])["spec"]["taints"]
        fake.clock.after(2, lambda: fake.cluster.remove(node))

    NodeAutoscaler(fake)
    fake.before_step("the new node stays", drain)


def test_an_autoscaler_that_removes_a_node_in_use_fails(fake):
    remove_in_use(fake, "ToBeDeletedByClusterAutoscaler")
    judge(fake).assert_failed(r"removed node new-1 while pod \S+ was using its accelerator")


@pytest.mark.parametrize("taint", ["", "karpenter.sh/disrupted"])
def test_a_node_that_is_lost_while_in_use_is_not_taken_for_a_scale_down(fake, taint):
    remove_in_use(fake, taint)
    judge(fake).assert_inconclusive("stopped or was deleted during the scenario")


def test_a_tenant_that_keeps_the_new_node_is_inconclusive(fake):
    NodeAutoscaler(fake)
    fake.before_step("that pod is deleted", lambda: fake.add_tenant("new-1"))
    judge(fake).assert_inconclusive("other workloads moved onto new-1")


def test_a_daemon_on_the_new_node_is_no_excuse(fake):
    def add_daemon():
        fake.add_tenant("new-1")["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "uid": "agent"}]

    NodeAutoscaler(fake).shrinks = False
    fake.before_step("that pod is deleted", add_daemon)
    judge(fake).assert_failed("did not shrink")


def test_another_accelerator_pool_that_grows_for_nothing_fails(fake):
    NodeAutoscaler(fake).on_growth = lambda name: fake.add_node("other-1", gpus=1)
    judge(fake).assert_failed("another accelerator pool added nodes that had nothing to run: other-1")


def test_another_accelerator_pool_may_grow_for_a_tenant(fake):
    def grow_for_tenant(name):
        fake.add_node("other-1", gpus=1)
        fake.add_tenant("other-1", gpus=1)

    NodeAutoscaler(fake).on_growth = grow_for_tenant
    judge(fake).assert_passed()


def test_a_new_node_of_unknown_purpose_is_inconclusive(fake):
    NodeAutoscaler(fake).on_growth = lambda name: fake.add_node("other-1")
    judge(fake).assert_inconclusive("other-1 joined another node pool")


def test_no_node_is_added_unless_the_config_names_a_pool(fake):
    fake.add_node("gpu-1", gpus=1)
    judge(fake).assert_inconclusive("opt-in. Name the pool under clusterAutoscaling")
    assert not [path for method, path in fake.cluster.requests if method != "GET"]
