"""A scenario is judged by the nodes that its pods really got, whatever steered them there."""

from aiconform.kube.node_selectors import REQUIRED
from aiconform.report.model import Outcome
from tests.fake_cluster import GPU, POOL_LABEL
from tests.fake_cluster.add_ons import NodeAutoscaler
from tests.verdicts.test_mutations import ACCESS, NOTHING, policy


def steer_to(node):
    """Return a policy that appends an affinity term. Terms are alternatives, so the pod may then run on `node`."""

    def change(spec):
        if terms := spec.get("affinity", {}).get("nodeAffinity", {}).get(REQUIRED):
            terms["nodeSelectorTerms"].append(
                {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
            )

    return change


def leak_on(fake, node):
    fake.kubelet.visible = lambda one: one.on_node if one.pod["spec"]["nodeName"] == node else one.granted


def test_a_pod_that_is_steered_off_a_leaking_node_is_no_pass(fake):
    fake.add_node("gpu-1", gpus=2)
    fake.add_node("gpu-2", gpus=2)
    leak_on(fake, "gpu-2")
    policy(fake, "Pod", steer_to("gpu-1"))
    fake.scenario(ACCESS, NOTHING).assert_inconclusive("ran on gpu-1 instead of gpu-2, after .*nodeSelectorTerms")


def test_a_scheduler_that_ignores_the_pin_is_no_pass(fake):
    fake.add_node("gpu-1", gpus=2)
    leak_on(fake, "gpu-1")
    by_the_rules = fake.scheduler.why_not
    fake.scheduler.why_not = lambda pod, node: (
        by_the_rules(pod, node) if GPU in str(pod["spec"]["containers"]) else None
    )
    fake.scenario(ACCESS, NOTHING).assert_inconclusive("ran on cpu-1 instead of gpu-1")


def test_a_leak_fails_whatever_else_was_changed(fake):
    fake.add_node("gpu-1", gpus=2)
    fake.add_node("gpu-2", gpus=2)
    leak_on(fake, "gpu-1")
    policy(fake, "Pod", steer_to("gpu-1"))
    fake.scenario(ACCESS, NOTHING).assert_failed("was allocated no accelerator, but can open")


def test_steering_does_not_fail_healthy_dra(fake):
    leased = fake.add_node("gpu-1", dra_gpus=2)
    fake.add_node("gpu-2", dra_gpus=2)
    fake.judge(lambda accelerators: accelerators.every_pool())
    fake.cluster.remove(leased)
    fake.cluster.add(leased)  # the run still leases gpu-1 first, and the scheduler now tries gpu-2 first
    policy(fake, "Pod", steer_to("gpu-2"))
    verdicts = fake.scenarios("dra_support")
    assert [title for title, verdict in verdicts.items() if verdict.outcome is Outcome.FAILED] == []
    verdicts["A container opens the very device allocated to its claim"].assert_inconclusive("ran on gpu-2 instead")


def test_an_overwritten_node_selector_hides_no_autoscaler_that_never_grows(fake):
    autoscaler = NodeAutoscaler(fake)
    fake.cluster.controllers.remove(autoscaler)
    fake.add_node("gpu-1", gpus=1, labels={"team": "ml"})
    tenant = fake.add_tenant("gpu-1", gpus=1)
    policy(fake, "Pod", lambda spec: spec.update(nodeSelector={"team": "ml"}))
    fake.before_step("a new node joins", lambda: fake.cluster.remove(tenant))
    fake.scenario("cluster_autoscaling").assert_inconclusive("ran on gpu-1, which it did not select, after .*nodeSel")


def test_a_pod_that_is_kept_out_of_the_pool_does_not_fail_the_autoscaler(fake):
    autoscaler = NodeAutoscaler(fake)
    fake.cluster.controllers.remove(autoscaler)
    policy(fake, "Pod", lambda spec: spec["nodeSelector"].update({POOL_LABEL: "another"}))
    fake.scenario("cluster_autoscaling").assert_inconclusive('nodeSelector.* was changed from .* to "another"')


def test_a_node_that_admission_assigns_is_no_pass(fake):
    fake.add_node("gpu-1", gpus=2)
    policy(fake, "Pod", lambda spec: spec.update(nodeName="gpu-1"))
    fake.scenario(ACCESS, NOTHING).assert_inconclusive("spec.nodeName was added")


def test_a_pod_that_was_scheduled_while_its_response_was_lost_is_unchanged(fake, monkeypatch):
    def create_and_read_later(collection, obj, *, dry_run=False, create=fake.cluster.create):
        created = create(collection, obj, dry_run=dry_run)
        return created if dry_run else fake.cluster.get(f"{collection}/{obj['metadata']['name']}")

    fake.add_node("gpu-1", gpus=2)
    monkeypatch.setattr(fake.cluster, "create", create_and_read_later)
    assert "the cluster changed" not in fake.scenario(ACCESS, NOTHING).assert_passed().observed


def test_a_cordoned_node_is_named_in_a_finding(fake):
    fake.add_node("gpu-1", gpus=2)
    fake.add_node("gpu-2", gpus=2)["spec"]["unschedulable"] = True
    leak_on(fake, "gpu-2")
    (finding,) = fake.scenario(ACCESS, NOTHING).assert_passed().journal.scenario.findings
    assert "were not tested" in finding
    assert "gpu-2 is cordoned" in finding


def gate_then(fake, change):
    """Give each new pod a scheduling gate, as Kueue does. Then call `change` with its spec, and remove the gate."""

    def release():
        for pod in fake.cluster.all("Pod"):
            if pod["spec"].pop("schedulingGates", None):
                change(pod["spec"])

    policy(fake, "Pod", lambda spec: spec.update(schedulingGates=[{"name": "kueue.x-k8s.io/admission"}]))
    fake.cluster.controllers.insert(0, release)


def test_a_gate_that_was_removed_excuses_no_autoscaler_that_never_grows(fake):
    fake.cluster.controllers.remove(NodeAutoscaler(fake))
    gate_then(fake, lambda spec: None)
    fake.scenario("cluster_autoscaling").assert_failed("")


def test_a_selector_that_is_added_behind_a_gate_does_not_fail_the_autoscaler(fake):
    fake.cluster.controllers.remove(NodeAutoscaler(fake))
    gate_then(fake, lambda spec: spec["nodeSelector"].update(flavor="spot"))
    fake.scenario("cluster_autoscaling").assert_inconclusive("nodeSelector.flavor was added")
