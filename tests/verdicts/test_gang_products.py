"""What the gang scenarios make of each product, and that none of them lets a gang evict a tenant."""

import pytest

from aiconform.errors import SkipWithFinding
from aiconform.providers.gang import Kubernetes
from aiconform.providers.gang.volcano import WHOLE_GANG_UNSCHEDULABLE
from aiconform.runner import features
from tests.fake_cluster import objects
from tests.fake_cluster.add_ons import GangScheduler, is_told_to_exit
from tests.fake_cluster.kubelet import terminated
from tests.fake_cluster.kueue import API, Kueue

GANG = "gang_scheduling"
STARTS = "A gang that has room starts"
LACKS_DEVICES = "has quota but lacks devices"


@pytest.mark.parametrize("offer", [{"gpus": 2}, {"gpus": 1}, {"dra_gpus": 2}], ids=str)
def test_stock_kueue_fails_nothing_that_counts_by_default_and_gives_a_finding(fake, offer):
    for name in ("gpu-1", "gpu-2"):
        fake.add_node(name, **offer)
    Kueue(fake)
    for spec in features.by_requirement()[GANG].scenarios:
        if LACKS_DEVICES in spec.name:
            verdict = fake.scenario(GANG, spec.name).assert_skipped("admits by quota alone")
            assert isinstance(verdict.error, SkipWithFinding)
        elif "one of them is full" in spec.name:
            fake.scenario(GANG, spec.name).assert_skipped("admits by quota alone")
        elif not spec.advisory:
            fake.scenario(GANG, spec.name).assert_passed("ran on gpu-1 and gpu-2" if "spans" in spec.name else "")


@pytest.mark.parametrize(("is_on", "note"), [(True, "waitForPodsReady is on"), (False, "nothing will evict the gang")])
def test_the_finding_says_whether_kueue_will_evict_the_gang(fake, is_on, note):
    fake.add_node("gpu-1", gpus=2)
    Kueue(fake).waits_for_pods = is_on
    fake.scenario(GANG, LACKS_DEVICES).assert_skipped(note)


def test_kueue_passes_where_it_counts_the_nodes_capacity(fake):
    fake.add_node("gpu-1", gpus=2)
    Kueue(fake).refuses = lambda job: 'topology "hosts" allows to fit only 1 out of 2 pod(s)'
    fake.scenario(GANG, LACKS_DEVICES).assert_passed("allows to fit only 1")


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"cohortName": "all"}, "is in a cohort"),
        ({"preemption": {"withinClusterQueue": "LowerPriority"}}, "withinClusterQueue: LowerPriority"),
        ({"preemption": {"withinClusterQueue": "LowerOrNewerEqualPriority"}}, "could preempt other workloads"),
    ],
)
def test_a_kueue_queue_that_preempts_gets_no_job(fake, spec, reason):
    fake.add_node("gpu-1", gpus=2)
    Kueue(fake)
    fake.cluster.add(objects.new(API, "ClusterQueue", "theirs", spec=spec))
    fake.configure(products={"kueue": {"queue": "theirs"}})
    fake.scenario(GANG, STARTS).assert_inconclusive(reason)
    assert not [obj for obj in fake.cluster.created if obj["kind"] in ("Job", "Workload")]


def let_workers_meet(fake):
    fake.kubelet.programs["meet"] = lambda container: {"met": True}
    fake.kubelet.state = lambda container: terminated() if is_told_to_exit(container) else None


def install_kai(fake):
    fake.cluster.serve("scheduling.run.ai/v2alpha2", "PodGroup")
    fake.cluster.serve("scheduling.run.ai/v2", "Queue", namespaced=False)
    let_workers_meet(fake)
    return "kai-scheduler"


def install_volcano(fake):
    def open_queue(obj):
        if obj["kind"] == "Queue":
            obj["status"] = {"state": "Open"}

    fake.cluster.serve("scheduling.volcano.sh/v1beta1", "PodGroup")
    fake.cluster.serve("scheduling.volcano.sh/v1beta1", "Queue", namespaced=False)
    fake.cluster.admission.append(open_queue)
    let_workers_meet(fake)
    return "volcano"


def install_described(fake):
    GangScheduler(fake, quota=True)
    fake.configure(gang={"pod": {"spec": {"schedulerName": "acme"}}})
    return "acme"


def add_tenant(fake, scheduler, gpus=1, **metadata):
    tenant = fake.add_tenant("gpu-1", gpus=gpus, name="theirs")
    tenant["spec"]["schedulerName"] = scheduler
    tenant["metadata"] |= metadata


each_evictor = pytest.mark.parametrize("install", [install_kai, install_volcano, install_described])


@each_evictor
def test_no_gang_goes_to_a_node_where_its_scheduler_could_evict_a_tenant(fake, install):
    fake.add_node("gpu-1", gpus=3)
    add_tenant(fake, install(fake))
    fake.scenario(GANG, STARTS).assert_inconclusive("could evict pod theirs from node gpu-1")
    assert not [obj for obj in fake.cluster.created if obj["metadata"]["name"].endswith("gang-0")]


@each_evictor
def test_an_idle_node_is_used_instead_unless_the_gang_needs_both(fake, install):
    fake.add_node("gpu-1", gpus=3)
    fake.add_node("gpu-2", gpus=2)
    add_tenant(fake, install(fake))
    fake.scenario(GANG, STARTS).assert_passed("on gpu-2")
    fake.scenario(GANG, "spans two nodes starts").assert_inconclusive("could evict pod theirs")


@each_evictor
def test_a_tenant_of_another_scheduler_is_in_no_danger(fake, install):
    fake.add_node("gpu-1", gpus=3)
    install(fake)
    add_tenant(fake, "default-scheduler")
    fake.scenario(GANG, STARTS).assert_passed()


def test_a_tenant_that_volcano_may_not_preempt_is_in_no_danger(fake):
    fake.add_node("gpu-1", gpus=3)
    add_tenant(fake, install_volcano(fake), annotations={"volcano.sh/preemptable": "false"})
    fake.scenario(GANG, STARTS).assert_passed()


def test_a_tenant_with_a_fraction_of_a_gpu_is_protected_from_kai(fake):
    fake.add_node("gpu-1", gpus=3)
    add_tenant(fake, install_kai(fake), gpus=0, annotations={"gpu-fraction": "0.5"})
    fake.scenario(GANG, STARTS).assert_inconclusive("could evict pod theirs")


def test_a_kai_queue_that_tenants_use_gets_no_pod(fake):
    fake.add_node("gpu-1", gpus=2)
    install_kai(fake)
    fake.cluster.add(objects.new("scheduling.run.ai/v2", "Queue", "team"))
    fake.add_tenant("cpu-1", labels={"kai.scheduler/queue": "team"}, name="theirs")
    fake.configure(products={"kai": {"queue": "team"}})
    fake.scenario(GANG, STARTS).assert_inconclusive("could evict pod theirs to make room in Queue team")
    assert [obj["metadata"]["name"] for obj in fake.cluster.created if obj["kind"] == "Pod"] == ["theirs"]


@pytest.mark.parametrize("keeps_field", [True, False])
def test_a_native_pod_group_has_the_priority_class_of_its_pods(fake, keeps_field):
    def admit(obj):
        if obj["kind"] == "Pod":
            obj["spec"].setdefault("priorityClassName", "standard")
        elif obj["kind"] == "PodGroup" and not keeps_field:
            obj["spec"].pop("priorityClassName", None)

    fake.cluster.serve("scheduling.k8s.io/v1beta1", "PodGroup")
    fake.cluster.admission.append(admit)
    fake.scheduler.ignores = lambda pod: "schedulingGroup" in pod["spec"]
    verdict = fake.judge(lambda workspace: Kubernetes(workspace).prepare()).assert_passed()
    (sent,) = (obj for obj in verdict.journal.scenario.steps[0].applied if obj["kind"] == "PodGroup")
    pod = next(obj for obj in fake.cluster.created if obj["kind"] == "Pod")
    assert sent["spec"].get("priorityClassName") == (pod["spec"]["priorityClassName"] if keeps_field else None)


@pytest.mark.parametrize(("pending", "size", "is_whole"), [(2, 2, True), (3, 3, True), (2, 3, False), (13, 3, False)])
def test_volcano_must_have_seen_every_worker(pending, size, is_whole):
    message = (
        f"1/{pending} tasks in gang unschedulable: pod group is not ready, {pending} Pending, {size} minAvailable; "
        "Pending: 1 Unschedulable"
    )
    assert bool(WHOLE_GANG_UNSCHEDULABLE.search(message)) == is_whole


INCOMPLETE = "pre-filter pod gang-0 cannot find enough sibling pods, current pods number: 1, minMember of group: 2"


def install_coscheduling(fake, *causes):
    """Has each pod of a PodGroup rejected for these causes in turn, in the words of coscheduling 0.34.7."""

    def refuses(pod):
        if "scheduling.x-k8s.io/pod-group" not in pod["metadata"]["labels"]:
            return None
        messages = [
            f"0/2 nodes are available: {cause}. no new claims to deallocate, preemption: not eligible due to "
            "preemptionPolicy=Never., PodGroup test/gang gets rejected due to Pod gang-0 is unschedulable even after "
            "PostFilter, not eligible due to preemptionPolicy=Never."
            for cause in causes
        ]
        for message in messages:
            fake.cluster.event(pod, "FailedScheduling", message)
        return messages[0]

    fake.add_node("gpu-1", gpus=2)
    fake.cluster.serve("scheduling.x-k8s.io/v1alpha1", "PodGroup")
    fake.scheduler.refuses = refuses


def test_coscheduling_is_quoted_on_the_lack_of_capacity(fake):
    install_coscheduling(fake, INCOMPLETE, "2 Insufficient nvidia.com/gpu")
    fake.scenario(GANG, "only part of a gang").assert_passed("nodes are available: 2 Insufficient nvidia.com/gpu")


@pytest.mark.parametrize(
    "cause",
    [
        INCOMPLETE,
        "podGroup test/gang failed recently",
        "pre-filter pod gang-0 cannot proceed due to gated pods in the same PodGroup",
    ],
)
def test_coscheduling_must_have_tried_the_nodes(fake, cause):
    install_coscheduling(fake, INCOMPLETE, cause)
    fake.scenario(GANG, "only part of a gang").assert_inconclusive("has not reported a lack of capacity")


@pytest.mark.parametrize("nodes", [2, 3])
def test_without_the_suites_priority_class_a_job_spans_no_node_with_a_lower_pod(fake, nodes):
    for number in range(1, nodes + 1):
        fake.add_node(f"gpu-{number}", gpus=2)
    Kueue(fake)
    fake.cluster.fail("POST", "priorityclasses", 403, 'cannot create resource "priorityclasses"')
    fake.add_tenant("gpu-2", name="theirs")["spec"]["priority"] = -10
    verdict = fake.scenario(GANG, "spans two nodes starts")
    if nodes == 2:
        verdict.assert_inconclusive("could evict pod tenant/theirs of priority -10 from node gpu-2")
    else:
        verdict.assert_passed("ran on gpu-1 and gpu-3")
