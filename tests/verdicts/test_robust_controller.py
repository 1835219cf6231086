"""Operators that run the suite's program: healthy ones, broken ones, and those that cannot be judged."""

import itertools

import pytest

from aiconform.providers.operators.examples import EXAMPLES
from aiconform.report.model import Outcome, Scenario
from aiconform.runner.selection import Selected
from aiconform.runner.verdicts import judge_products
from tests.fake_cluster import objects
from tests.fake_cluster.harness import titles
from tests.fake_cluster.operators import (
    BY_PROGRAM,
    FakeKServe,
    FakeKubeRay,
    FakeOperator,
    FakeTrainer,
    add_webhook,
    denial,
)
from tests.verdicts.test_doctor_warnings import examine

ID = "robust_controller"
HEALTHY, RECONCILED, WEBHOOK, REPAIRED, DELETED = titles(ID)
INSTALLERS = [lambda fake: FakeOperator(fake, BY_PROGRAM), FakeKServe, FakeKubeRay, FakeTrainer]
any_operator = pytest.mark.parametrize("install", INSTALLERS, ids=["described", "KServe", "KubeRay", "Trainer"])


def problem(fake):
    (found,) = examine(fake, ID).problems
    return found


def created(fake, kind):
    return next(obj for obj in reversed(fake.cluster.created) if obj["kind"] == kind)


@any_operator
def test_a_healthy_operator_passes_without_a_finding(fake, install):
    install(fake)
    for verdict in fake.scenarios(ID).values():
        assert not verdict.assert_passed().journal.scenario.findings
    assert not examine(fake, ID).problems


@any_operator
@pytest.mark.parametrize(
    ("fault", "title", "reason"),
    [
        ("creates", RECONCILED, "did not reconcile the resource"),
        ("validates", WEBHOOK, "accepted an invalid"),
        ("repairs", REPAIRED, "has no new pod"),
        ("owns", DELETED, "were left behind"),
    ],
)
def test_a_broken_operator_fails(fake, install, fault, title, reason):
    setattr(install(fake), fault, False)
    fake.scenario(ID, title).assert_failed(reason)


def test_a_pod_that_prints_something_else_fails(fake):
    FakeKServe(fake)
    fake.kubelet.output = lambda container: str(container.spec.get("command"))
    fake.scenario(ID, RECONCILED).assert_failed("did not run the program")


def add_other_webhook(fake, operator, refuses, name="other.example"):
    """Adds a webhook that answers before the operator's. `refuses` returns its message, or nothing."""

    def admit(obj):
        if obj["kind"] == operator.kind and (message := refuses(obj)):
            raise denial(name, message)

    add_webhook(fake, name, operator.api_version, operator.kind, "other")
    fake.cluster.admission.insert(0, admit)


@pytest.mark.parametrize("stale_answers", [(), (0, 1, 2), (2,)], ids=["fresh", "slow cache", "one slow replica"])
def test_trainer_passes_beside_kueue_which_always_answers_first(fake, stale_answers):
    trainer = FakeTrainer(fake)
    count = itertools.count()

    def kueue(job):
        is_unknown = next(count) in stale_answers or not trainer.runtime(job)
        return f"runtime '{job['spec']['runtimeRef']['name']}' not found" if is_unknown else None

    add_other_webhook(fake, trainer, kueue, "vtrainjob.kb.io")
    fake.scenario(ID, WEBHOOK).assert_passed("must not have reserved envs")


def test_a_webhook_that_often_answers_first_does_not_hide_the_operators(fake):
    operator = FakeOperator(fake, BY_PROGRAM)
    count = itertools.count()
    add_other_webhook(fake, operator, lambda obj: operator.problem(obj) if next(count) < 8 else None)
    fake.scenario(ID, WEBHOOK).assert_passed("vmodel.example")


@any_operator
def test_another_webhooks_refusal_never_passes_and_the_advice_names_no_missing_key(fake, install):
    operator = install(fake)
    operator.validates = False
    add_other_webhook(fake, operator, operator.problem)
    verdict = fake.scenario(ID, WEBHOOK).assert_inconclusive("rejected by another webhook, other.example")
    assert ("operator.invalid" in verdict.reason) == (operator.kind == "Model")


def test_a_webhook_of_the_same_name_is_told_apart_by_its_message(fake):
    ray = FakeKubeRay(fake)
    add_other_webhook(fake, ray, lambda obj: ray.problem(obj) and "too many pod sets", ray.webhook_name)
    fake.scenario(ID, WEBHOOK).assert_inconclusive("both have one of that name")


def test_an_invalid_resource_that_admission_repaired_proves_nothing(fake):
    FakeTrainer(fake)
    fake.cluster.admission.insert(0, lambda obj: obj.get("spec", {}).get("trainer", {}).pop("env", None))
    fake.scenario(ID, WEBHOOK).assert_inconclusive("admission changed the invalid TrainJob")


@pytest.mark.parametrize(("operation", "outcome"), [("In", Outcome.INCONCLUSIVE), ("NotIn", Outcome.FAILED)])
def test_a_webhook_is_not_blamed_for_a_namespace_that_it_does_not_select(fake, operation, outcome):
    operator = FakeOperator(fake, BY_PROGRAM)
    term = {"key": "kubernetes.io/metadata.name", "operator": operation, "values": ["jobs"]}
    operator.webhook["namespaceSelector"] = {"matchExpressions": [term]}
    operator.validates = False
    assert fake.scenario(ID, WEBHOOK).outcome is outcome
    assert ["leaves out namespace" in text for text in examine(fake, ID).problems] == [True] * (operation == "In")


@pytest.mark.parametrize(("labels", "outcome"), [({}, Outcome.INCONCLUSIVE), ({"checked": "yes"}, Outcome.FAILED)])
def test_a_webhook_is_not_blamed_for_an_object_that_it_does_not_select(fake, labels, outcome):
    operator = FakeKServe(fake)
    operator.webhook["objectSelector"] = {"matchLabels": {"checked": "yes"}}
    operator.validates = False
    fake.configure(probe={"labels": labels})
    assert fake.scenario(ID, WEBHOOK).outcome is outcome


def test_kuberay_without_webhooks_is_inconclusive_and_the_advice_leads_with_trainer(fake):
    FakeKubeRay(fake, has_webhook=False)
    fake.scenario(ID, WEBHOOK).assert_inconclusive("cannot be tested. The easiest fix is to install Kubeflow Trainer")
    assert "RayCluster. The easiest fix is to install Kubeflow Trainer" in problem(fake)


@pytest.mark.parametrize("lacking", [{"has_webhook": False}, {"has_pods": False}], ids=str)
def test_a_good_operator_decides_beside_one_that_cannot_be_judged(fake, lacking):
    FakeKubeRay(fake, **lacking)
    FakeTrainer(fake)

    def scenario(title, product):
        verdict = fake.scenario(ID, title, product=product)
        return Scenario(name=title, product=product, outcome=verdict.outcome, reason=verdict.reason)

    tried = {name: [scenario(title, name) for title in titles(ID)] for name in ("KubeRay", "Kubeflow Trainer")}
    requirement = judge_products(Selected(ID, "MUST", True), tried, (), False)
    assert requirement.reason == "Kubeflow Trainer: 5 of 5 scenarios passed"
    assert not examine(fake, ID).problems


def test_an_operator_whose_pods_are_hidden_is_tested_as_far_as_it_can_be(fake):
    FakeKubeRay(fake, has_pods=False)
    for title, verdict in fake.scenarios(ID).items():
        if title in (HEALTHY, WEBHOOK):
            verdict.assert_inconclusive("pods were not found.*products.kuberay.podLabels.*Kubeflow Trainer")
        else:
            verdict.assert_passed()
    assert "If the platform hides them" in problem(fake)


def test_a_default_status_is_no_sign_of_a_controller(fake):
    FakeKServe(fake, has_pods=False).acts = False
    fake.cluster.admission.append(lambda obj: obj["kind"] == "InferenceService" and obj.update(status={"state": "New"}))
    fake.scenario(ID, RECONCILED).assert_inconclusive("no controller is behind it")


def test_a_wrong_child_label_is_the_configs_fault(fake):
    FakeOperator(fake, BY_PROGRAM | {"childLabel": "acme.example/typo"})
    fake.scenario(ID, RECONCILED).assert_inconclusive("Correct operator.childLabel")


def test_a_resource_that_cannot_run_the_program_is_the_configs_fault(fake):
    FakeOperator(fake, BY_PROGRAM | {"resource": BY_PROGRAM["resource"] | {"spec": {"replicas": 1}}})
    fake.scenario(ID, RECONCILED).assert_inconclusive(r"neither \$podSpec nor \$command.*operator.ready")
    assert "operator.ready" in problem(fake)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.file)
def test_an_operator_that_is_not_built_in_is_recognised_and_its_example_named(fake, example):
    fake.cluster.serve(f"{example.group}/v1", example.kind)
    fake.scenario(ID, HEALTHY).assert_inconclusive(f"{example.name}.*deploy/operators/{example.file}")
    assert f"deploy/operators/{example.file}" in problem(fake)


def test_the_inference_service_is_cluster_local_and_its_pod_can_restart(fake):
    FakeKServe(fake)
    fake.scenario(ID, RECONCILED).assert_passed()
    service = created(fake, "InferenceService")
    assert service["metadata"]["labels"]["networking.kserve.io/visibility"] == "cluster-local"
    assert service["metadata"]["annotations"]["serving.kserve.io/deploymentMode"] == "RawDeployment"
    assert "restartPolicy" not in service["spec"]["predictor"]


def test_in_knative_mode_the_pod_has_no_field_that_needs_a_feature_flag(fake):
    FakeKServe(fake)
    fake.cluster.serve("serving.knative.dev/v1", "Service", plural="knativeservices")
    fake.configure(products={"kserve": {"deploymentMode": "Knative"}})
    fake.scenario(ID, RECONCILED).assert_passed()
    service = created(fake, "InferenceService")
    predictor = service["spec"]["predictor"]
    assert service["metadata"]["labels"]["networking.knative.dev/visibility"] == "cluster-local"
    assert not predictor.keys() & {"nodeSelector", "tolerations", "securityContext", "terminationGracePeriodSeconds"}
    context = predictor["containers"][0]["securityContext"]
    assert (context["runAsNonRoot"], context["seccompProfile"]) == (True, {"type": "RuntimeDefault"})


def test_knative_mode_without_knative_is_the_configs_fault(fake):
    FakeKServe(fake)
    fake.configure(products={"kserve": {"deploymentMode": "Knative"}})
    fake.scenario(ID, RECONCILED).assert_inconclusive("Knative Serving is not installed")
    assert "Knative Serving is not installed" in problem(fake)


@pytest.mark.parametrize(("policy", "outcome"), [(True, Outcome.INCONCLUSIVE), (False, Outcome.FAILED)])
def test_a_ray_worker_that_a_policy_keeps_from_the_head_is_not_the_operators_failure(fake, policy, outcome):
    ray = FakeKubeRay(fake)
    fake.kubelet.output = lambda container: "waiting for the head"

    def add_head():
        metadata = fake.cluster.one("RayCluster")["metadata"]
        namespace = metadata["namespace"]
        fake.cluster.add(objects.pod("head", namespace, "cpu-1", {}, {ray.child_label: metadata["name"]}))
        if policy:
            spec = {"podSelector": {}, "policyTypes": ["Ingress"]}
            fake.cluster.add(objects.new("networking.k8s.io/v1", "NetworkPolicy", "deny-all", namespace, spec=spec))

    fake.before_step("does its work", add_head)
    verdict = fake.scenario(ID, RECONCILED)
    assert (verdict.outcome, "deny-all" in verdict.reason) == (outcome, policy)


def test_a_stopped_katib_is_named_though_its_webhook_for_pods_is_the_first_to_fail(fake):
    fake.cluster.serve("kubeflow.org/v1beta1", "Experiment")
    fake.cluster.fail("POST", "/pods$", 500, 'failed calling webhook "mutator.pod.katib.kubeflow.org": no endpoints')
    for verdict in fake.scenarios(ID).values():
        verdict.assert_inconclusive("Katib is installed, but no controller is behind it")
