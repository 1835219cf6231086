"""What an operator reports in its resource's status, and how many workers it starts."""

import itertools

import pytest

from aiconform.documents import overlay
from tests.fake_cluster.kubelet import waiting
from tests.fake_cluster.operators import BY_PROGRAM, FakeKServe, FakeKubeRay, FakeOperator, FakeTrainer

ID = "robust_controller"
RECONCILED = "A resource is reconciled into work"
DESCRIBED = BY_PROGRAM | {"running": {"field": "status.state", "values": ["Ready"]}, "workers": 1}
INSTALLERS = [lambda fake: FakeOperator(fake, DESCRIBED), FakeKServe, FakeKubeRay, FakeTrainer]
any_operator = pytest.mark.parametrize("install", INSTALLERS, ids=["described", "KServe", "KubeRay", "Trainer"])


def conditions(**statuses):
    return {"conditions": [{"type": kind, "status": str(status)} for kind, status in statuses.items()]}


def asking_for(workers):
    return overlay(DESCRIBED, {"workers": workers, "resource": {"spec": {"replicas": workers}}})


def judge(fake, operator, status):
    operator.status = lambda resource, pods: status
    return fake.scenario(ID, RECONCILED)


@any_operator
def test_the_evidence_has_the_status_and_the_count(fake, install):
    install(fake)
    fake.scenario(ID, RECONCILED).assert_passed(r"(?s)(has (status.state|the condition)|Complete).*runs in 1 pod")


@any_operator
@pytest.mark.parametrize("status", [{}, {"state": "Pending"}, conditions(Ready=False)], ids=str)
def test_a_status_that_never_moves_fails(fake, install, status):
    judge(fake, install(fake), status).assert_failed("does not report the work of its pods|does not complete")


@pytest.mark.parametrize("install", [*INSTALLERS, lambda fake: FakeOperator(fake, BY_PROGRAM)])
@pytest.mark.parametrize("status", [{"phase": "Failed"}, conditions(Ready=True, Failed=True)], ids=str)
def test_a_status_of_failed_fails_while_the_work_runs(fake, install, status):
    judge(fake, install(fake), status).assert_failed("reports .*Failed.*, although its pods run the program")


def test_a_job_that_is_complete_while_it_runs_fails(fake):
    judge(fake, FakeTrainer(fake), conditions(Complete=True)).assert_failed("Complete=True, although its pods run")


def test_a_status_that_soon_turns_to_failed_fails(fake):
    operator = FakeKServe(fake)

    def fail_soon():
        then = fake.clock.now + 2
        operator.status = lambda *_: conditions(Ready=True) if fake.clock.now < then else conditions(Failed=True)

    fake.before_step("own status", fail_soon)
    fake.scenario(ID, RECONCILED).assert_failed("Failed=True")


def test_a_status_that_flaps_fails(fake):
    FakeKServe(fake).status = lambda *_: conditions(Ready=fake.clock.now % 4 < 2)
    fake.scenario(ID, RECONCILED).assert_failed("and to keep it")


def test_a_brief_error_and_a_slow_status_pass(fake):
    operator = FakeKServe(fake)
    began = fake.clock.now

    def status(resource, pods):
        age = fake.clock.now - began
        return conditions(Failed=age < 4, Ready=age > 12)

    operator.status = status
    fake.scenario(ID, RECONCILED).assert_passed("Ready=True")


def test_an_operator_that_keeps_replacing_its_pod_does_not_pass(fake):
    FakeKServe(fake).status = lambda *_: conditions(Ready=True)
    times = itertools.count(fake.clock.now + 3, 2)
    due = [next(times)]

    def replace():
        if fake.clock.now > due[0]:
            due[0] = next(times)
            for pod in fake.cluster.all("Pod", "work"):
                fake.cluster.terminate(pod)

    fake.cluster.controllers.append(replace)
    fake.scenario(ID, RECONCILED).assert_inconclusive("its pods keep changing|kept starting")


def test_a_status_that_is_right_about_an_unready_pod_is_not_blamed(fake):
    operator = FakeKServe(fake)
    operator.pods_get_ready = False
    judge(fake, operator, conditions(Ready=False)).assert_inconclusive("That may be right, since pod .* is not Ready")


@pytest.mark.parametrize(
    "status", [{"phase": "Running"}, {"state": "READY"}, {"status": "Succeeded"}, conditions(Available=True)], ids=str
)
def test_a_usual_status_needs_no_config(fake, status):
    assert not judge(fake, FakeOperator(fake, BY_PROGRAM), status).assert_passed().journal.scenario.findings


@pytest.mark.parametrize("status", [{}, {"phase": "Humming"}, {"conditions": "odd", "state": 3}], ids=str)
def test_an_unknown_status_is_a_finding(fake, status):
    (finding,) = judge(fake, FakeOperator(fake, BY_PROGRAM), status).assert_passed().journal.scenario.findings
    assert "Set operator.running" in finding


@pytest.mark.parametrize(
    ("described", "status"),
    [(BY_PROGRAM, {"phase": "Pending"}), (DESCRIBED, {"phase": "Running"}), (DESCRIBED, {"state": "Humming"})],
)
def test_a_status_that_the_config_may_describe_wrongly_is_inconclusive(fake, described, status):
    judge(fake, FakeOperator(fake, described), status).assert_inconclusive("Set operator.running")


def test_a_status_from_the_schema_is_a_finding(fake):
    operator = FakeOperator(fake, DESCRIBED)
    fake.cluster.admission.append(lambda obj: obj["kind"] == "Model" and obj.update(status={"state": "Ready"}))
    (finding,) = judge(fake, operator, {"state": "Ready"}).assert_passed().journal.scenario.findings
    assert "as it was created" in finding


@any_operator
def test_a_worker_too_many_fails(fake, install):
    install(fake).replicas = 2
    fake.scenario(ID, RECONCILED).assert_failed("exactly 1 pod.* it runs in 2 of")


def test_a_worker_too_few_fails(fake):
    FakeOperator(fake, asking_for(3)).replicas = 2
    fake.scenario(ID, RECONCILED).assert_failed(r"exactly 3 pod\(s\) \(operator.workers in the config\).* in 2 of")


def test_each_worker_must_run_the_program(fake):
    operator = FakeOperator(fake, asking_for(2))
    operator.replicas = 2
    output = fake.kubelet.output
    fake.kubelet.output = lambda container: output(container) if container.pod_name.endswith("-0") else "idle"
    fake.scenario(ID, RECONCILED).assert_failed("it runs in 1 of the resource's 2 pod")


def test_a_worker_whose_image_will_not_pull_is_not_the_operators_failure(fake):
    FakeOperator(fake, asking_for(2)).replicas = 2
    fake.kubelet.state = lambda container: waiting("ErrImagePull") if container.pod_name.endswith("-1") else None
    fake.scenario(ID, RECONCILED).assert_inconclusive("will not pull")


def test_a_repair_that_doubles_the_workers_fails(fake):
    operator = FakeKServe(fake)
    fake.before_step("is deleted", lambda: setattr(operator, "replicas", 2))
    fake.scenario(ID, "A deleted child").assert_failed("it runs in 2 of")


def test_a_count_that_the_resource_does_not_ask_for_is_the_configs_fault(fake):
    FakeOperator(fake, DESCRIBED | {"workers": 2})
    fake.scenario(ID, RECONCILED).assert_inconclusive("no field of operator.resource has the value 2")


def test_a_worker_too_many_that_prints_late_fails(fake):
    operator = FakeKServe(fake)
    fake.before_step("is deleted", lambda: setattr(operator, "replicas", 2))
    output = fake.kubelet.output
    first_read = {}

    def late(container):
        age = fake.clock.now - first_read.setdefault(container.pod["metadata"]["uid"], fake.clock.now)
        return "" if container.pod_name.endswith("-1") and age < 1.5 else output(container)

    fake.kubelet.output = late
    fake.scenario(ID, "A deleted child").assert_failed("it runs in 2 of")


def test_a_worker_too_many_that_starts_late_fails(fake):
    FakeKubeRay(fake)

    def add_a_slow_worker():
        starts = fake.clock.now + 15  # after the quiet window
        fake.kubelet.state = lambda container: (
            waiting("ContainerCreating") if container.pod_name.endswith("-1") and fake.clock.now < starts else None
        )
        for deployment in fake.cluster.all("Deployment", "work"):
            deployment["spec"]["replicas"] = 2

    fake.before_step("as many pods", add_a_slow_worker)
    fake.scenario(ID, RECONCILED).assert_failed("it runs in 2 of")


def test_a_worker_that_has_crashed_since_it_printed_does_not_count(fake):
    FakeKubeRay(fake).status = lambda *_: {"state": "ready"}
    fake.before_step("as many pods", lambda: setattr(fake.kubelet, "state", lambda _: waiting("CrashLoopBackOff")))
    fake.scenario(ID, RECONCILED).assert_inconclusive("CrashLoopBackOff")


def test_a_job_that_is_complete_without_a_pod_does_not_pass(fake):
    operator = FakeTrainer(fake)
    create_child = operator._create_child
    operator._create_child = lambda job: None if "short" in job["metadata"]["name"] else create_child(job)
    operator.status = lambda job, pods: {} if pods else conditions(Complete=True)
    fake.scenario(ID, RECONCILED).assert_inconclusive("reports success, but no pod of it was seen")


def test_a_job_that_is_complete_while_its_pod_has_not_started_fails(fake):
    FakeTrainer(fake).status = lambda job, pods: conditions(Complete=True) if "short" in job["metadata"]["name"] else {}
    fake.kubelet.state = lambda container: waiting("ContainerCreating") if "short" in container.pod_name else None
    fake.scenario(ID, RECONCILED).assert_failed("reports success, but none of its pods has succeeded")


def test_a_misspelt_condition_beside_one_that_stays_true_is_the_configs_fault(fake):
    operator = FakeOperator(fake, BY_PROGRAM | {"running": {"condition": "Startd"}})
    judge(fake, operator, conditions(Created=True, Started=True)).assert_inconclusive("Set operator.running")
