"""Operators that are judged by their resource's status and children, and the ways in which that could be fooled."""

import pytest

from aiconform import rbac
from aiconform.checks.registry import REQUIREMENTS
from aiconform.documents import overlay
from aiconform.kube.objects import name_of
from tests.fake_cluster import GPU, Denied, objects
from tests.fake_cluster.kubelet import terminated, waiting
from tests.fake_cluster.operators import BY_STATUS, OWN_POD, FakeOperator
from tests.verdicts.test_doctor_warnings import examine
from tests.verdicts.test_robust_controller import DELETED, HEALTHY, ID, RECONCILED, REPAIRED, WEBHOOK, problem

BY_FIELD = {"ready": {"field": "status.state", "values": ["Ready", "Done"], "seconds": 60}}
READY = {"conditions": [{"type": "Ready", "status": "True"}], "state": "Ready"}
either_form = pytest.mark.parametrize("form", [{}, BY_FIELD], ids=["condition", "field"])
either_child = pytest.mark.parametrize("through", ["Deployment", None])


def install(fake, changes=None, **faults):
    operator = FakeOperator(fake, BY_STATUS | (changes or {}))
    vars(operator).update(faults)
    return operator


def always_ready(resource, pods):
    return READY


def add_crd(fake, status_schema):
    version = "apiextensions.k8s.io/v1"
    fake.cluster.serve(version, "CustomResourceDefinition", namespaced=False)
    versions = [{"name": "v1", "schema": {"openAPIV3Schema": {"properties": {"status": status_schema}}}}]
    fake.cluster.add(
        objects.new(version, "CustomResourceDefinition", "models.acme.example", spec={"versions": versions})
    )


@either_form
@either_child
def test_a_healthy_operator_passes_and_the_report_says_that_the_proof_is_weaker(fake, form, through):
    install(fake, form, through=through)
    add_crd(fake, {"properties": {"state": {"default": "Pending"}}})
    verdicts = fake.scenarios(ID)
    for verdict in verdicts.values():
        verdict.assert_passed()
    (finding,) = verdicts[RECONCILED].journal.scenario.findings
    assert "This proof is weaker" in finding
    verdicts[REPAIRED].assert_passed(f"deleted {through or 'Pod'} ")
    assert not examine(fake, ID).problems


@either_form
@pytest.mark.parametrize(
    ("fault", "state"),
    [("creates", "owns no new pod"), ("owns", "owns no new pod"), ("pods_get_ready", "no pod of it is ready")],
)
def test_a_status_alone_proves_nothing(fake, form, fault, state):
    install(fake, form, status=always_ready, **{fault: False})
    fake.scenario(ID, RECONCILED).assert_inconclusive(state)


@either_form
def test_pods_alone_prove_nothing_and_the_reason_shows_the_status(fake, form):
    install(fake, form, status=lambda resource, pods: {"phase": "Serving", "conditions": "none", "state": ["Ready"]})
    fake.scenario(ID, RECONCILED).assert_inconclusive("does not have .*phase: Serving.*operator.ready")


def test_the_status_of_a_resource_with_no_pod_is_shown_as_json(fake):
    install(fake, creates=False, status=lambda resource, pods: {"ready": False, "message": "größer"})
    fake.scenario(ID, RECONCILED).assert_inconclusive("its status is {ready: false, message: größer}")


def test_a_running_pod_that_is_not_ready_is_described_as_that(fake):
    install(fake, pods_get_ready=False)
    fake.scenario(ID, RECONCILED).assert_inconclusive(r"is Running but not Ready, after 0 restart")


def test_an_owner_of_the_same_name_and_another_uid_does_not_count(fake):
    install(fake)

    def disown():
        fake.cluster.one("Deployment")["metadata"]["ownerReferences"][0]["uid"] = "an earlier resource"

    fake.before_step("does its work", disown)
    fake.scenario(ID, RECONCILED).assert_inconclusive("owns no new pod")


def test_a_pod_that_was_there_before_does_not_count_once_it_is_adopted(fake):
    fake.configure(namespace="given")
    fake.cluster.add(objects.new("v1", "Namespace", "given"))
    install(fake, creates=False, status=always_ready)
    pod = fake.add_tenant("cpu-1", namespace="given")
    objects.set_condition(pod, "Ready", "True")

    def adopt():
        pod["metadata"]["ownerReferences"] = [objects.owner_reference(fake.cluster.one("Model"))]

    fake.before_step("does its work", adopt)
    fake.scenario(ID, RECONCILED).assert_inconclusive("owns no new pod")


@either_form
def test_a_status_that_admission_wrote_proves_nothing(fake, form):
    install(fake, form)
    fake.cluster.admission.append(lambda obj: obj["kind"] == "Model" and obj.update(status=READY))
    fake.scenario(ID, RECONCILED).assert_inconclusive("as it was created")


@pytest.mark.parametrize(
    ("form", "schema"),
    [
        (BY_FIELD, {"properties": {"state": {"default": "Ready"}}}),
        (BY_FIELD, {"default": READY}),
        ({}, {"properties": {"conditions": {"default": READY["conditions"]}}}),
    ],
)
def test_a_default_of_the_schema_proves_nothing(fake, form, schema):
    install(fake, form)
    add_crd(fake, schema)
    fake.scenario(ID, RECONCILED).assert_inconclusive("as a default")
    assert "as a default" in problem(fake)


def test_a_crd_that_may_not_be_read_gives_a_finding(fake):
    install(fake)
    fake.cluster.fail("GET", "/customresourcedefinitions/", 403)
    assert "may not read the CRD" in fake.scenario(ID, RECONCILED).assert_passed().journal.scenario.findings[0]


@pytest.mark.parametrize(
    "stale",
    [READY | {"observedGeneration": 1}, {"conditions": [READY["conditions"][0] | {"observedGeneration": 1}]}],
    ids=["status", "condition"],
)
@pytest.mark.parametrize("is_spec_changed", [True, False])
def test_a_status_must_be_for_the_current_spec(fake, stale, is_spec_changed):
    install(fake, status=lambda resource, pods: stale)

    def raise_generation():
        resource = fake.cluster.one("Model")
        resource["metadata"]["generation"] = 2  # without a status subresource, writing the status does this too
        if is_spec_changed:
            resource["spec"]["replicas"] = 2

    fake.before_step("does its work", raise_generation)
    verdict = fake.scenario(ID, RECONCILED)
    if is_spec_changed:
        verdict.assert_inconclusive("status is for generation 1")
    else:
        verdict.assert_passed()


def test_a_slow_resource_gets_its_own_time(fake):
    install(fake, {"ready": {"condition": "Ready", "seconds": 600}})
    fake.kubelet.start_seconds = 200
    fake.scenario(ID, REPAIRED).assert_passed()


@pytest.mark.parametrize(
    ("cause", "reason"),
    [("idle", "If it does not watch namespace"), ("image", "ImagePullBackOff"), ("policy", "admission denied a pod")],
)
def test_a_definite_obstacle_ends_the_long_wait(fake, cause, reason):
    install(fake, {"ready": {"condition": "Ready"}}, acts=cause != "idle")

    def deny(obj):
        if cause == "policy" and obj["kind"] == "Pod":
            raise Denied('pods "x" is forbidden: violates PodSecurity')

    fake.cluster.admission.append(deny)
    fake.kubelet.state = lambda container: waiting("ImagePullBackOff") if "server" in container.spec["image"] else None
    began = fake.clock.now
    fake.scenario(ID, RECONCILED).assert_inconclusive(reason)
    assert fake.clock.now - began < 60


def test_an_owner_that_may_not_be_read_is_named(fake):
    install(fake)
    fake.cluster.fail("GET", "/deployments/", 403)
    fake.scenario(ID, RECONCILED).assert_inconclusive("a Deployment was not read")


@either_child
def test_an_operator_that_stays_ready_and_does_not_repair_fails(fake, through):
    install(fake, through=through, repairs=False, status=always_ready)
    fake.scenario(ID, REPAIRED).assert_failed("did not replace the deleted")


def test_a_pod_that_terminates_slowly_is_not_the_operators_failure(fake):
    install(fake, through=None).own_pod["terminationGracePeriodSeconds"] = 120
    fake.cluster.termination_seconds = 100
    fake.scenario(ID, REPAIRED).assert_passed()
    fake.scenario(ID, DELETED).assert_passed()


def test_children_that_outlive_the_resource_fail(fake):
    install(fake)
    fake.before_step("resource is deleted", lambda: fake.cluster.one("Deployment")["metadata"].pop("ownerReferences"))
    fake.scenario(ID, DELETED).assert_failed("left behind")


def test_a_job_passes_and_its_repair_is_skipped(fake):
    install(fake, through=None).own_pod["restartPolicy"] = "Never"
    fake.kubelet.state = lambda container: terminated() if "server" in container.spec["image"] else None
    fake.scenario(ID, RECONCILED).assert_passed()
    fake.scenario(ID, REPAIRED).assert_skipped("run to completion")
    fake.scenario(ID, DELETED).assert_passed()


@pytest.mark.parametrize(
    ("mistake", "title", "reason"),
    [
        ({"podLabels": {"app": "typo"}}, HEALTHY, "correct operator.namespace and operator.podLabels"),
        ({"invalid": {"spec": {"replicas": 2}}}, WEBHOOK, "accepted an invalid Model.*Set operator.invalid"),
        (
            {"resource": {"spec": {"replicas": 0}}, "invalid": {"spec": {"replicas": -1}}},
            WEBHOOK,
            "Correct operator.resource",
        ),
    ],
)
def test_a_mistake_in_the_config_is_inconclusive(fake, mistake, title, reason):
    install(fake, overlay(BY_STATUS, mistake))
    fake.scenario(ID, title).assert_inconclusive(reason)


def test_a_resource_that_needs_accelerators_runs_on_the_leased_node_until_the_lease_ends(fake):
    for name in ("gpu-1", "gpu-2"):
        fake.add_node(name, gpus=2)
    install(fake, {"needsAccelerators": True}).own_pod["containers"][0]["resources"] = {"limits": {GPU: "1"}}
    fake.cluster.termination_seconds = 15
    verdict = fake.scenario(ID, RECONCILED).assert_passed("reserved 2 of 2 accelerator")
    (pod,) = (obj for obj in fake.cluster.created if obj["kind"] == "Pod" and "work" in obj["metadata"]["name"])
    assert [pod["spec"]["nodeSelector"]["kubernetes.io/hostname"]] == verdict.journal.scenario.nodes
    assert not fake.cluster.all("Pod", "work")
    assert "reserved" not in fake.scenario(ID, WEBHOOK).assert_passed().observed


def test_doctor_tells_what_such_a_resource_needs_and_costs(fake):
    install(fake, {"needsAccelerators": True})
    config = fake.run.config
    assert "no known accelerator" in problem(fake)
    fake.scenario(ID, RECONCILED).assert_inconclusive("no known accelerator")
    create, reserve = REQUIREMENTS[ID].costs(config)
    assert "create the Model of operator.resource three times" in create
    assert "all the free accelerators of one node" in reserve
    needed = {permission.title for permission in rbac.needed(fake.cluster, config) if ID in permission.requirements}
    assert {
        "customresourcedefinitions.apiextensions.k8s.io models.acme.example",
        "resourceslices.resource.k8s.io",
    } <= needed


def add_child(fake, kind, name, **pod_spec):
    """Adds a Deployment or a Pod that the resource owns, beside the one that the operator creates."""
    resource = fake.cluster.one("Model")
    spec = {"containers": [{"name": "helper", "image": "acme.example/helper"}], **pod_spec}
    if kind == "Deployment":
        spec = {"replicas": 1, "template": {"spec": spec}}
    version = "v1" if kind == "Pod" else "apps/v1"
    child = objects.new(version, kind, f"{name_of(resource)}-{name}", resource["metadata"]["namespace"], spec=spec)
    child["metadata"]["ownerReferences"] = [objects.owner_reference(resource)]
    return fake.cluster.add(child)


@pytest.mark.parametrize("repairs", [True, False])
def test_a_new_pod_of_another_child_is_not_a_repair(fake, repairs):
    install(fake, repairs=repairs, status=always_ready)
    fake.when(lambda: fake.cluster.all("Pod", "work"), lambda: add_child(fake, "Deployment", "z"))
    fake.before_step("a new pod", lambda: fake.cluster.one("Deployment", "-z")["spec"].update(replicas=2))
    verdict = fake.scenario(ID, REPAIRED)
    if repairs:
        verdict.assert_passed()
    else:
        verdict.assert_failed("did not replace the deleted")


@either_child
def test_a_pod_that_runs_to_completion_does_not_replace_a_server(fake, through):
    install(fake, through=through, repairs=False, status=always_ready)
    fake.before_step("a new pod", lambda: add_child(fake, "Pod", "download", restartPolicy="Never", **OWN_POD))
    fake.scenario(ID, REPAIRED).assert_inconclusive("no replacement is ready and meant to keep running")


@either_child
def test_a_new_pod_that_the_resource_does_not_own_is_not_a_repair(fake, through):
    install(fake, through=through, repairs=False, status=always_ready)
    fake.before_step("a new pod", lambda: add_child(fake, "Pod", "z", **OWN_POD)["metadata"].pop("ownerReferences"))
    fake.scenario(ID, REPAIRED).assert_failed("did not replace the deleted")


@pytest.mark.parametrize("repairs", [True, False])
@pytest.mark.parametrize(
    ("through", "kind", "container"),
    [
        ("Deployment", "Pod", {}),
        ("Deployment", "Deployment", {"name": "helper"}),
        (None, "Pod", {"name": "helper"}),
        (None, "Pod", {"image": "acme.example/helper"}),
    ],
)
def test_a_new_child_that_is_unlike_the_deleted_one_is_not_a_repair(fake, repairs, through, kind, container):
    install(fake, through=through, repairs=repairs, status=always_ready)
    containers = [OWN_POD["containers"][0] | container]
    fake.before_step("a new pod", lambda: add_child(fake, kind, "z", containers=containers))
    verdict = fake.scenario(ID, REPAIRED)
    if repairs:
        verdict.assert_passed()
    else:
        verdict.assert_inconclusive(r"-z\S* does not count, since its containers or the kinds of its owners differ")


def test_a_pod_that_came_just_before_the_deletion_is_not_a_repair(fake):
    install(fake, through=None, repairs=False, status=always_ready)
    fake.before_step("is deleted", lambda: add_child(fake, "Pod", "z", **OWN_POD))
    fake.scenario(ID, REPAIRED).assert_failed("did not replace the deleted")


def test_a_replacement_may_have_another_name(fake):
    install(fake, through=None, repairs=False)
    fake.before_step("a new pod", lambda: add_child(fake, "Pod", "z", **OWN_POD))
    fake.scenario(ID, REPAIRED).assert_passed()


def test_a_pod_that_was_ready_and_then_failed_proves_nothing(fake):
    def status(resource, pods):
        return READY if any(pod["status"]["phase"] == "Failed" for pod in pods) else {"state": "Running"}

    def crash():
        fake.kubelet.state = lambda container: (
            terminated("Error", exit_code=1) if "server" in container.spec["image"] else None
        )

    install(fake, through=None, status=status).own_pod["restartPolicy"] = "Never"
    fake.before_step("does its work", lambda: fake.clock.after(10, crash))
    fake.scenario(ID, RECONCILED).assert_inconclusive("is Failed")


def test_a_deployment_that_was_there_before_is_neither_proof_nor_deleted(fake):
    install(fake, creates=False, status=always_ready)

    def adopt():
        add_child(fake, "Deployment", "shared")["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z"

    def stamp(obj):
        if obj["kind"] == "Model":
            obj["metadata"]["creationTimestamp"] = "2026-01-02T00:00:00Z"

    fake.cluster.admission.append(stamp)
    fake.when(lambda: fake.cluster.all("Model"), adopt)
    fake.scenario(ID, REPAIRED).assert_inconclusive("owns no new pod")
    assert not [path for method, path in fake.cluster.requests if method == "DELETE" and "/deployments/" in path]
