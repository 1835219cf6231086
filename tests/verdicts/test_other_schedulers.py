"""Clusters whose admission hands pods to another scheduler, or gives them a RuntimeClass."""

import pytest

from tests.fake_cluster import Denied, nvidia, objects
from tests.fake_cluster.kubelet import waiting
from tests.fake_cluster.toolkit import NO_HANDLER

ONE_TOO_MANY = "secure_accelerator_access", "One holder too many waits (device plugin)"
FIXED = "gpu_sharing", "Fixed partitions"
ON_DEMAND = "gpu_sharing", "Partitions that are made on demand"
OWN_WORDS = "request is waiting for cluster resources become available"
PLATFORMS = {
    ONE_TOO_MANY: lambda fake: fake.add_node("gpu-1", gpus=2),
    FIXED: nvidia.fixed_mig,
}
with_hand_over = pytest.mark.parametrize("scenario", PLATFORMS, ids=lambda scenario: scenario[1])


def take_all_pods(fake, message=OWN_WORDS):
    def assign(obj):
        if obj["kind"] == "Pod":
            obj["spec"]["schedulerName"] = "other"

    def reword():
        for pod in fake.scheduler.pending():
            if pod["status"].get("conditions"):
                objects.set_condition(pod, "PodScheduled", "False", "Unschedulable", message)

    fake.cluster.admission.append(assign)
    fake.cluster.controllers.append(reword)


@with_hand_over
@pytest.mark.parametrize("message", [OWN_WORDS, ""])
def test_a_refusal_in_the_schedulers_own_words_passes(fake, scenario, message):
    PLATFORMS[scenario](fake)
    take_all_pods(fake, message)
    fake.scenario(*scenario).assert_passed("to the scheduler other, which does schedule a pod with no accelerator")


def test_so_does_that_of_a_claim(fake):
    nvidia.dynamic_mig(fake)
    take_all_pods(fake)
    fake.scenario(*ON_DEMAND).assert_passed("to the scheduler other")


@with_hand_over
def test_a_refusal_that_outlasts_the_hand_over_is_not_passed(fake, scenario):
    PLATFORMS[scenario](fake)
    take_all_pods(fake)
    fake.scheduler.refuses = lambda pod: OWN_WORDS if "too-many" in pod["metadata"]["name"] else None
    fake.scenario(*scenario).assert_inconclusive("still refuses the pod now that a device is free")


def test_a_node_with_no_room_for_any_pod_is_not_passed(fake):
    """The hand-over alone would succeed here, because it also frees a pod's place."""

    def is_full(_):
        return OWN_WORDS if sum("nodeName" in pod["spec"] for pod in fake.cluster.all("Pod")) >= 2 else None

    fake.add_node("gpu-1", gpus=2)
    take_all_pods(fake)
    fake.scheduler.overcommits = True
    fake.scheduler.refuses = is_full
    fake.scenario(*ONE_TOO_MANY).assert_inconclusive("also refuses a pod that requests none")


def test_a_scheduler_that_overcommits_still_fails(fake):
    fake.add_node("gpu-1", gpus=2)
    take_all_pods(fake)
    fake.before_step("one more pod", lambda: setattr(fake.scheduler, "overcommits", True))
    fake.scenario(*ONE_TOO_MANY).assert_failed("one pod too many was started")


def is_worker(pod):
    return pod["kind"] == "Pod" and objects.GPU in pod["spec"]["containers"][0]["resources"]["limits"]


def judge_kai(fake):
    fake.add_node("gpu-1", gpus=2)
    fake.cluster.serve("scheduling.run.ai/v2alpha2", "PodGroup")
    fake.cluster.serve("scheduling.run.ai/v2", "Queue", namespaced=False)
    return fake.scenario("gang_scheduling", "A gang that has room starts", product="KAI")


@pytest.mark.parametrize("configured", [None, "nvidia"])
def test_a_missing_class_is_put_down_to_kai_unless_the_config_names_it(fake, configured):
    def reject(obj):
        if is_worker(obj):
            raise Denied('pods "x" is forbidden: pod rejected: RuntimeClass "nvidia" not found')

    fake.configure(probe={"runtimeClass": configured})
    fake.cluster.admission.append(reject)
    verdict = judge_kai(fake).assert_inconclusive('RuntimeClass "nvidia" not found')
    assert ("admission.gpuPodRuntimeClassName" in verdict.error.remedy) == (not configured)


def test_a_class_with_no_handler_is_put_down_to_kai(fake):
    def state(container):
        if not is_worker(container.pod):
            return None
        fake.cluster.event(container.pod, "FailedCreatePodSandBox", NO_HANDLER["CRI-O"].format("nvidia"))
        return waiting("ContainerCreating")

    fake.kubelet.state = state
    judge_kai(fake).assert_inconclusive("did not start").assert_remedy("admission.gpuPodRuntimeClassName")


def test_a_gang_scheduler_whose_pods_another_takes_is_not_judged(fake):
    take_all_pods(fake)
    judge_kai(fake).assert_inconclusive("from kai-scheduler to other, so KAI cannot be tested")


@pytest.mark.parametrize("is_other", [True, False])
@pytest.mark.parametrize(
    ("title", "refused"), [("Disjoint", "beside"), ("the whole device waits", "pending"), ("never overdrawn", "crowd")]
)
def test_a_free_partition_that_is_refused_fails_only_if_the_scheduler_blames_the_claim(fake, title, refused, is_other):
    nvidia.dynamic_mig(fake)
    if is_other:
        take_all_pods(fake)
    fake.scheduler.refuses = lambda pod: "cannot allocate all claims" if refused in pod["metadata"]["name"] else None
    verdict = fake.scenario("dra_partitionable_devices", title)
    if is_other:
        verdict.assert_inconclusive("the cause is unknown")
    else:
        verdict.assert_failed("scheduled|Unschedulable")
