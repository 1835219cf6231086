"""Gangs that are larger, that span nodes, or that have quota and lack devices."""

import pytest

from aiconform.errors import SkipWithFinding
from aiconform.kube.objects import name_of
from tests.fake_cluster.add_ons import GANG_LABEL, GangScheduler

NONE_SCHEDULED = "No worker is scheduled while"
LARGER = "A larger gang"
SPANS = "spans two nodes starts"
ONE_FULL = "while one of them is full"
LACKS_DEVICES = "has quota but lacks devices"
either_kind = pytest.mark.parametrize("quota", [True, False], ids=["quota", "capacity"])
each_offer = pytest.mark.parametrize("offer", [{"gpus": 3}, {"gpus": 1}, {"dra_gpus": 2}], ids=str)


def install(fake, *, quota=True, nodes=2, **offer):
    """A scheduler that looks at every node, also where it has a quota."""
    for number in range(1, nodes + 1):
        fake.add_node(f"gpu-{number}", **offer or {"gpus": 2})
    scheduler = GangScheduler(fake, quota=quota)
    scheduler.checks_nodes_of = list
    return scheduler


def judge(fake, title):
    return fake.scenario("gang_scheduling", title)


def workers(fake):
    return [pod for pod in fake.cluster.all("Pod") if GANG_LABEL in pod["metadata"]["labels"]]


@either_kind
@each_offer
def test_a_good_scheduler_passes(fake, quota, offer):
    install(fake, quota=quota, **offer)
    judge(fake, LARGER).assert_passed(r"(?s)only 2 pod\(s\) fit.*no worker is scheduled.*all 3 workers reached")
    judge(fake, SPANS).assert_passed("(?s)GPU-gpu-1-0.*GPU-gpu-2-0.*the workers ran on gpu-1 and gpu-2")
    judge(fake, ONE_FULL).assert_passed(r"(?s)0 device\(s\) of \S+ on gpu-2.*no worker is scheduled")


@either_kind
def test_a_scheduler_that_starts_any_gang_with_two_workers_fails(fake, quota):
    install(fake, quota=quota).quorum = lambda pods: pods[:2]
    judge(fake, NONE_SCHEDULED).assert_passed()
    judge(fake, LARGER).assert_failed("2 of 3 workers were scheduled although there is capacity for only 2")


def test_a_scheduler_that_gives_way_a_while_after_a_late_refusal_fails(fake):
    scheduler = install(fake)
    scheduler.explains = False

    def refuse_late():
        fake.clock.after(10, lambda: setattr(scheduler, "explains", True))
        fake.clock.after(15, lambda: setattr(scheduler, "knows_gangs", False))

    fake.before_step("no worker is scheduled", refuse_late)
    judge(fake, NONE_SCHEDULED).assert_failed("1 of 2 workers were scheduled")


@either_kind
def test_a_scheduler_that_looks_only_at_the_first_node_fails(fake, quota):
    install(fake, quota=quota).checks_nodes_of = lambda pods: pods[:1]
    judge(fake, SPANS).assert_passed()
    judge(fake, ONE_FULL).assert_failed("1 of 2 workers were scheduled .* pod .*gang-0 got a node")


def test_a_gang_that_is_never_admitted_across_nodes_fails(fake):
    install(fake).admits_gangs = False
    judge(fake, SPANS).assert_failed("a gang that has enough capacity does not start")


def test_workers_that_end_up_on_one_node_are_not_passed(fake):
    install(fake)
    fake.scheduler.why_not = lambda pod, node: None if name_of(node) == "gpu-1" else "not preferred"
    judge(fake, SPANS).assert_inconclusive("gpu-2.*gpu-1")


@pytest.mark.parametrize("title", [SPANS, ONE_FULL])
def test_one_accelerator_node_skips_the_gang_that_spans_nodes(fake, title):
    install(fake, nodes=1)
    judge(fake, title).assert_skipped("needs two usable nodes with the same kind of accelerator")


def test_a_node_that_tenants_have_filled_is_passed_over(fake):
    install(fake, nodes=3)
    fake.add_tenant("gpu-2", gpus=2)
    judge(fake, SPANS).assert_passed("ran on gpu-1 and gpu-3")


def test_one_free_node_of_two_is_a_finding(fake):
    install(fake)
    fake.add_tenant("gpu-2", gpus=2)
    verdict = judge(fake, SPANS).assert_skipped("needs a free nvidia.com/gpu on each of two nodes")
    assert isinstance(verdict.error, SkipWithFinding)


def test_a_tenant_that_fills_the_first_node_is_not_the_schedulers_fault(fake):
    install(fake, quota=False)
    fake.before_step("is submitted", lambda: fake.add_tenant("gpu-1", gpus=2))
    judge(fake, SPANS).assert_inconclusive("other workloads took nvidia.com/gpu on gpu-1")


@pytest.mark.parametrize("busy", ["gpu-1", "gpu-2"])
def test_the_node_that_is_filled_has_no_tenant(fake, busy):
    install(fake)
    fake.add_tenant(busy, gpus=1)
    verdict = judge(fake, ONE_FULL).assert_passed()
    assert f"on {busy} (device plugin) left free" not in verdict.observed


@each_offer
def test_a_quota_scheduler_that_looks_at_the_nodes_passes(fake, offer):
    install(fake, **offer)
    judge(fake, LACKS_DEVICES).assert_passed("no worker is scheduled, and the gang scheduler reports")


def trusting(fake, **options):
    install(fake, **options).checks_nodes_of = lambda pods: []


def test_a_quota_scheduler_that_holds_part_of_a_gang_for_good_fails(fake):
    trusting(fake)
    verdict = judge(fake, LACKS_DEVICES).assert_failed("1 of 2 workers .* still has its accelerator after 20 s")
    verdict.assert_remedy("gang.quotaOnly")


def after_split(fake, action):
    def is_split():
        return any("nodeName" in pod["spec"] for pod in workers(fake))

    fake.when(is_split, lambda: fake.clock.after(5, action))


@pytest.mark.parametrize("title", [LACKS_DEVICES, ONE_FULL])
def test_a_quota_scheduler_that_evicts_the_gang_again_passes(fake, title):
    trusting(fake)
    after_split(fake, lambda: [fake.cluster.terminate(pod) for pod in workers(fake)])
    judge(fake, title).assert_passed("was scheduled alone and then evicted")


def test_an_eviction_that_hands_the_device_to_the_other_worker_fails(fake):
    trusting(fake)
    after_split(fake, lambda: fake.cluster.terminate(workers(fake)[0]))
    judge(fake, LACKS_DEVICES).assert_failed("gang-1 got a node, and still has its accelerator")


def test_a_worker_that_crashes_does_not_count_as_evicted(fake):
    trusting(fake)
    after_split(fake, lambda: fake.kubelet.reject(workers(fake)[0], "Error", "crashed"))
    judge(fake, LACKS_DEVICES).assert_inconclusive("a worker ended before it could be evicted")


def test_a_scheduler_that_admits_by_quota_alone_by_design_gives_a_finding(fake):
    trusting(fake)
    fake.configure(gang={"quotaOnly": True})
    verdict = judge(fake, LACKS_DEVICES).assert_skipped("admits by quota alone, so pod .* holds an accelerator")
    assert isinstance(verdict.error, SkipWithFinding)
    judge(fake, ONE_FULL).assert_skipped("admits by quota alone")
    judge(fake, SPANS).assert_passed()
