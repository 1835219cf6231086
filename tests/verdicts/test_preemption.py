"""No pod of the suite evicts a tenant's, whatever the priorities and the suite's RBAC permissions."""

import pytest

from aiconform.documents import overlay
from aiconform.report.model import Outcome
from aiconform.runner import leftovers
from aiconform.suite import manifest
from tests.fake_cluster import GPU, Denied
from tests.fake_cluster.add_ons import NodeAutoscaler
from tests.fake_cluster.operators import BY_STATUS, FakeOperator

ACCESS = "secure_accelerator_access"
TOO_MANY = "One holder too many waits (device plugin)"


def add_class(fake, name, value, **fields):
    head = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}}
    fake.cluster.add(head | {"value": value} | fields)


def tenant(fake, node, priority, gpus=1):
    pod = fake.add_tenant(node, gpus=gpus)
    pod["spec"]["priority"] = priority
    return pod


def is_untouched(fake, pod):
    return pod in fake.cluster.all("Pod") and "deletionTimestamp" not in pod["metadata"]


def forbid_classes(fake):
    fake.cluster.fail("POST", "priorityclasses", 403, 'cannot create resource "priorityclasses"')


def refuse_unlisted_classes(fake):
    def refuse(obj):
        if obj["kind"] == "Pod" and obj["spec"].get("priorityClassName"):
            raise Denied("admission webhook denied the request: that class is not on the list")

    fake.cluster.admission.append(refuse)


def overwrite_class(fake):
    add_class(fake, "team", 100)
    fake.cluster.admission.append(lambda obj: obj["kind"] == "Pod" and obj["spec"].update(priorityClassName="team"))


WITHOUT_OUR_CLASS = pytest.mark.parametrize("restrict", [forbid_classes, refuse_unlisted_classes, overwrite_class])


@pytest.mark.parametrize("default", [None, -100, 1000])
@pytest.mark.parametrize("priority", [-1000, -10, 0, 500])
def test_the_pod_that_is_one_too_many_evicts_nobody(fake, default, priority):
    if default:
        add_class(fake, "default", default, globalDefault=True)
    fake.add_node("gpu-1", gpus=3)
    theirs = tenant(fake, "gpu-1", priority)
    fake.scenario(ACCESS, TOO_MANY).assert_passed()
    assert is_untouched(fake, theirs)


def test_the_pod_that_makes_a_pool_grow_evicts_nobody(fake):
    NodeAutoscaler(fake, nodes=1, gpus=2)
    theirs = tenant(fake, "old-1", -10)
    fake.scenario("cluster_autoscaling").assert_passed()
    assert is_untouched(fake, theirs)


@WITHOUT_OUR_CLASS
def test_without_the_class_another_node_is_used(fake, restrict):
    restrict(fake)
    fake.add_node("gpu-1", gpus=3)
    fake.add_node("gpu-2", gpus=2)
    theirs = tenant(fake, "gpu-1", -10)
    fake.scenario(ACCESS, TOO_MANY).assert_passed("on gpu-2")
    assert is_untouched(fake, theirs)


@WITHOUT_OUR_CLASS
def test_without_the_class_or_another_node_it_is_inconclusive(fake, restrict):
    restrict(fake)
    fake.add_node("gpu-1", gpus=3)
    theirs = tenant(fake, "gpu-1", -10)
    verdict = fake.scenario(ACCESS, TOO_MANY)
    verdict.assert_inconclusive("could evict pod tenant/.* of priority -10 from node gpu-1")
    verdict.assert_remedy("probe.priorityClass")
    assert is_untouched(fake, theirs)


def test_without_the_class_a_tenant_of_the_same_priority_is_no_obstacle(fake):
    forbid_classes(fake)
    fake.add_node("gpu-1", gpus=3)
    tenant(fake, "gpu-1", 0)
    fake.scenario(ACCESS, TOO_MANY).assert_passed()


def test_without_the_class_a_tenant_that_came_during_the_run_is_seen(fake):
    forbid_classes(fake)
    fake.add_node("gpu-1", gpus=3)
    fake.before_step("one more pod", lambda: tenant(fake, "gpu-1", -10, gpus=0))
    fake.scenario(ACCESS, TOO_MANY).assert_inconclusive("could evict")


def test_without_the_class_a_pool_with_a_lower_tenant_is_not_filled(fake):
    forbid_classes(fake)
    NodeAutoscaler(fake, nodes=1, gpus=2)
    theirs = tenant(fake, "old-1", -10)
    fake.scenario("cluster_autoscaling").assert_inconclusive("could evict")
    assert is_untouched(fake, theirs)


def test_without_the_class_a_pod_with_no_accelerator_keeps_off_a_lower_tenants_node(fake):
    forbid_classes(fake)
    fake.add_node("cpu-2")
    tenant(fake, "cpu-1", -10, gpus=0)

    def start(probes):
        pod = probes.start("any", [probes.container("probe", "inspect", {})])
        probes.wait_for_result(pod)
        probes.workspace.observe(probes.workspace.read(pod)["spec"]["nodeName"])

    fake.judge(start).assert_passed("cpu-2")


@pytest.mark.parametrize(
    ("policy", "outcome"), [("Never", Outcome.PASSED), ("PreemptLowerPriority", Outcome.INCONCLUSIVE)]
)
def test_a_class_from_the_config_is_used_and_not_trusted(fake, policy, outcome):
    add_class(fake, "guest", 5, preemptionPolicy=policy)
    fake.configure(probe={"priorityClass": "guest"})
    fake.add_node("gpu-1", gpus=3)
    theirs = tenant(fake, "gpu-1", 0)
    assert fake.scenario(ACCESS, TOO_MANY).outcome is outcome
    assert is_untouched(fake, theirs)
    assert len(fake.cluster.all("PriorityClass")) == 1


def test_a_class_in_the_config_that_does_not_exist_is_named(fake):
    fake.configure(probe={"priorityClass": "gone"})
    fake.add_node("gpu-1", gpus=1)
    fake.scenario(ACCESS, TOO_MANY).assert_inconclusive("no PriorityClass with name gone")


@pytest.mark.parametrize(
    ("spec", "outcome"), [({}, Outcome.INCONCLUSIVE), ({"priorityClassName": "$priorityClassName"}, Outcome.PASSED)]
)
def test_an_operators_resource_needs_the_class_while_a_lower_tenant_runs(fake, spec, outcome):
    resource = {"apiVersion": "acme.example/v1", "kind": "Model", "spec": spec}
    FakeOperator(fake, overlay(BY_STATUS, {"resource": resource}))
    fake.add_node("gpu-1", gpus=1)
    theirs = tenant(fake, "gpu-1", -10)
    verdict = fake.scenario("robust_controller", "A resource is reconciled")
    assert verdict.outcome is outcome, verdict.reason
    assert ("the operator's pod was not started" in verdict.reason) == (outcome is Outcome.INCONCLUSIVE)
    assert is_untouched(fake, theirs)


def test_cleanup_finds_the_class(fake):
    fake.add_node("gpu-1", gpus=1)
    fake.scenario(ACCESS, TOO_MANY).assert_passed()
    found, _ = leftovers.objects_outside_namespaces(fake.cluster, fake.run.id, [])
    assert [leftover.title for leftover in found] == [f"PriorityClass.scheduling.k8s.io aiconform-{fake.run.id}"]


def configure_preempting_class(fake):
    add_class(fake, "guest", 5)
    fake.configure(probe={"priorityClass": "guest"})


@pytest.mark.parametrize("restrict", [overwrite_class, configure_preempting_class])
def test_an_operator_that_passes_on_a_class_which_preempts_evicts_nobody(fake, restrict):
    restrict(fake)
    resource = {"apiVersion": "acme.example/v1", "kind": "Model", "spec": {"priorityClassName": "$priorityClassName"}}
    FakeOperator(fake, overlay(BY_STATUS, {"resource": resource}))
    fake.add_node("cpu-2")
    fake.add_node("gpu-1", gpus=1)
    tenant(fake, "gpu-1", -10)
    fake.scenario("robust_controller", "A resource is reconciled").assert_inconclusive("operator's pod was not started")


def too_big(probes, name, extra=None):
    """Return a pod that fits on no node, so that the scheduler looks for pods to preempt."""
    return probes.pod(name, [probes.container("probe", "inspect", {}, limits={GPU: "9"})], extra=extra)


@pytest.mark.parametrize(
    "extra", [{"metadata": {"labels": {"queue": "batch"}}}, {"spec": {"schedulerName": "batch"}}], ids=str
)
def test_a_class_that_only_some_pods_get_is_seen(fake, extra):
    def steps(probes):
        probes.workspace.create(too_big(probes, "first"))
        probes.workspace.create(too_big(probes, "second", extra))

    add_class(fake, "team", 100)
    fake.cluster.admission.append(
        lambda obj: obj["kind"] == "Pod" and "batch" in str(obj) and obj["spec"].update(priorityClassName="team")
    )
    fake.add_node("gpu-1", gpus=1)
    theirs = tenant(fake, "gpu-1", 0)
    fake.judge(steps).assert_inconclusive("could evict")
    assert is_untouched(fake, theirs)


@pytest.mark.parametrize(("priority", "outcome"), [(0, Outcome.INCONCLUSIVE), (100, Outcome.PASSED)])
def test_a_class_that_a_policy_puts_in_a_jobs_template_is_seen(fake, priority, outcome):
    def steps(probes):
        probes.workspace.create(manifest("job", name="job", size=1, template=probes.template(too_big(probes, "any"))))

    add_class(fake, "team", 100)
    fake.cluster.admission.append(
        lambda obj: obj["kind"] == "Job" and obj["spec"]["template"]["spec"].update(priorityClassName="team")
    )
    fake.add_node("gpu-1", gpus=1)
    theirs = tenant(fake, "gpu-1", priority)
    assert fake.judge(steps).outcome is outcome
    assert is_untouched(fake, theirs)


def test_where_only_controllers_may_create_pods_the_default_class_counts(fake):
    def refuse_bare_pods(obj):
        if obj["kind"] == "Pod" and not obj["metadata"].get("ownerReferences"):
            raise Denied("admission webhook denied the request: a pod must have an owner")

    def steps(probes):
        probes.workspace.create(manifest("job", name="job", size=1, template=probes.template(too_big(probes, "any"))))

    forbid_classes(fake)
    add_class(fake, "default", 1000, globalDefault=True)
    fake.cluster.admission.append(refuse_bare_pods)
    fake.add_node("gpu-1", gpus=1)
    theirs = tenant(fake, "gpu-1", 0)
    fake.judge(steps).assert_inconclusive("priority 1000 .* could evict")
    assert is_untouched(fake, theirs)
