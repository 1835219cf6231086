"""When an autoscaler's events explain a missing node, and when Karpenter's settings rule the test out."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from aiconform.framework.events import last_seen
from aiconform.providers.node_autoscalers import karpenter_budgets
from tests.fake_cluster import objects
from tests.fake_cluster.add_ons import NodeAutoscaler
from tests.fake_cluster.node_changes import NODE_POOL, add_cluster_autoscaler_status, add_node_pool

TRIGGERED = ("TriggeredScaleUp", "pod triggered scale-up: [{gpus-stockholm 0->1 (max: 3)}]")
STOCK_OUT = ("FailedScaleUp", "Node scale up in zones a associated with this pod failed: GCE out of resources.")
OTHER_POOLS = "2 node(s) didn't match Pod's node affinity/selector"
SCALE_UP = 20


def not_triggered(reasons):
    return "NotTriggerScaleUp", f"pod didn't trigger scale-up: {reasons}"


def not_launched(error):
    return "FailedScheduling", f"Failed to schedule pod, {error}"


def nominated(claim):
    return "Nominated", f"Pod should schedule on: nodeclaim/{claim}"


def judge(fake):
    return fake.scenario("cluster_autoscaling")


def report(fake, *events, after=0, **fields):
    """Puts events on the pending pod, this many seconds into the wait for a node."""

    def add():
        for reason, message in events:
            for pod in fake.scheduler.pending():
                fake.cluster.event(pod, reason, message)
                fake.cluster.all("Event")[-1].update(fields)

    fake.before_step("a new node joins", lambda: fake.clock.after(after, add) if after else add())


def slow(fake, **options):
    autoscaler = NodeAutoscaler(fake, **options)
    autoscaler.boot_seconds = 15
    return autoscaler


def stuck(fake, **options):
    NodeAutoscaler(fake, **options).grows = False


def at(second):
    return f"2026-01-01T00:00:{second:02}Z"


def test_events_sort_by_their_latest_occurrence_in_either_format():
    events = [
        {},
        {"metadata": {"creationTimestamp": at(1)}, "lastTimestamp": None, "eventTime": None},
        {"metadata": {"resourceVersion": "9"}, "eventTime": "2026-01-01T00:00:02.900000Z", "series": None},
        {"metadata": {"resourceVersion": "10"}, "lastTimestamp": at(2)},
        {"firstTimestamp": at(0), "lastTimestamp": at(3), "count": 7},
        {"eventTime": at(0), "series": {"count": 2, "lastObservedTime": "2026-01-01T00:00:04.000001Z"}},
    ]
    assert all(last_seen(earlier) < last_seen(later) for earlier, later in pairwise(events))


@pytest.mark.parametrize(
    "events",
    [
        [STOCK_OUT, TRIGGERED],
        [not_triggered("1 in backoff after failed scale-up"), TRIGGERED],
        [not_launched("no instance type has the required offering"), nominated("gpus-b")],
        [TRIGGERED, STOCK_OUT],  # the event of the second attempt is rate-limited
        [TRIGGERED, not_launched("did not tolerate taint")],  # two autoscalers
        [nominated("gpus-a"), not_triggered("1 max node group size reached")],
        [("FailedScheduling", "0/1 nodes are available: 1 node(s) had untolerated taint {region: stockholm}.")],
    ],
)
def test_a_scale_up_that_is_under_way_is_awaited(fake, events):
    slow(fake)
    report(fake, *events)
    judge(fake).assert_passed()


def test_a_refusal_that_is_listed_first_and_was_repeated_last_stands(fake):
    stuck(fake)
    report(fake, not_triggered("1 in backoff after failed scale-up"), lastTimestamp=at(30), count=2)
    report(fake, TRIGGERED, lastTimestamp=at(20))
    judge(fake).assert_inconclusive("in backoff after failed scale-up")
    assert fake.clock.elapsed < SCALE_UP


def test_a_refusal_of_an_earlier_runs_pod_of_the_same_name_is_ignored(fake):
    slow(fake)
    report(fake, STOCK_OUT, involvedObject={"kind": "Pod", "name": "s1-with-device-0", "uid": "earlier"})
    judge(fake).assert_passed("pod s1-with-device-0 is Unschedulable")


def test_an_attempt_after_a_stock_out_gets_the_whole_timeout(fake):
    NodeAutoscaler(fake).boot_seconds = SCALE_UP + 7
    report(fake, TRIGGERED, STOCK_OUT)
    report(fake, ("TriggeredScaleUp", "pod triggered scale-up: [{gpus-b 0->1 (max: 3)}]"), after=12)
    judge(fake).assert_passed()


@pytest.mark.parametrize("after", [0, 3])
def test_an_overtaken_refusal_does_not_excuse_an_attempt_that_brings_no_node(fake, after):
    stuck(fake)
    report(fake, STOCK_OUT)
    report(fake, TRIGGERED, after=after)
    judge(fake).assert_failed("did not grow for a pending pod: .* latest event: TriggeredScaleUp")


def test_a_stock_out_that_lasts_until_the_deadline_is_inconclusive(fake):
    stuck(fake)
    report(fake, TRIGGERED, STOCK_OUT)
    judge(fake).assert_inconclusive("GCE out of resources. Check the cloud's quota")


@pytest.mark.parametrize(
    ("event", "advice"),
    [
        (not_triggered(f"1 cannot allocate all claims, {OTHER_POOLS}"), "Cluster .* so start the pool with one node"),
        (not_triggered("1 Insufficient nvidia.com/gpu"), "Cluster Autoscaler does not expect the accelerator"),
        (not_triggered("1 not ready for scale-up"), "Cluster .* Repair or remove the pool's NotReady nodes"),
        (not_triggered("max total nodes in cluster reached"), "Raise the autoscaler's limit .* whole cluster$"),
        (not_triggered('1 exceeded quota: "cluster-wide", resources: cpu'), "Raise the .* whole cluster$"),
        (not_triggered("1 max node group size reached"), "Raise the pool's maximum size"),
        (not_triggered("1 node(s) had untolerated taint(s)"), "If .* set probe.tolerations"),
        (not_triggered(OTHER_POOLS), "Enable autoscaling for the pool"),
        (not_triggered(""), "Enable autoscaling for the pool"),
        (not_launched("no instance type has the required offering, requirements=a"), "Check the cloud's quota"),
        (not_launched("no instance type has enough resources, requirements=a"), "Check that the pool allows"),
        (not_launched("all available instance types exceed limits for nodepool"), "Raise the pool's"),
        (not_launched("node limits have been exhausted for nodepool"), "Raise the pool's"),
        (not_launched("pod has Dynamic Resource Allocation requirements"), "Karpenter .* IGNORE_DRA_REQUESTS"),
    ],
)
def test_a_known_refusal_ends_the_wait_with_its_own_advice(fake, event, advice):
    stuck(fake)
    report(fake, event)
    verdict = judge(fake).assert_inconclusive(rf"^the autoscaler cannot add a node: .*\. {advice}")
    assert event[1].strip() in verdict.reason
    assert fake.clock.elapsed < SCALE_UP


UNKNOWN = [not_triggered("1 eclipsed"), not_launched("eclipsed"), ("NodeProvisioningDenied", "eclipsed")]


@pytest.mark.parametrize("event", UNKNOWN)
def test_an_unknown_refusal_is_quoted(fake, event):
    stuck(fake)
    report(fake, event)
    judge(fake).assert_inconclusive("eclipsed. The suite does not know this message")


@pytest.mark.parametrize("event", UNKNOWN)
def test_an_unknown_refusal_does_not_end_the_wait(fake, event):
    slow(fake)
    report(fake, event)
    judge(fake).assert_passed()


@pytest.mark.parametrize(
    ("event", "kind"),
    [
        (TRIGGERED, "Normal"),
        (("NodeRequested", "a node is on its way"), "Normal"),
        (("FailedScheduling", "0/1 nodes are available: 1 Insufficient nvidia.com/gpu."), "Warning"),
        (("PolicyViolation", "the pod has no team label"), "Warning"),
    ],
)
def test_other_events_do_not_excuse_a_pool_that_never_grows(fake, event, kind):
    stuck(fake)
    report(fake, event, type=kind)
    judge(fake).assert_failed("did not grow for a pending pod")


def test_of_two_autoscalers_the_one_that_has_the_pool_is_quoted(fake):
    stuck(fake)
    report(fake, not_triggered("1 max node group size reached"), not_launched('label "a" does not have known values'))
    judge(fake).assert_inconclusive("max node group size reached. Raise")


def test_a_pool_that_cluster_autoscaler_does_not_have(fake):
    stuck(fake)
    add_cluster_autoscaler_status(fake, "cpus", "MachineSet/machines/t4")
    report(fake, not_triggered(OTHER_POOLS))
    judge(fake).assert_inconclusive(r"none of Cluster Autoscaler's node groups \(cpus, MachineSet/machines/t4\)")
    assert fake.clock.elapsed < SCALE_UP


@pytest.mark.parametrize("is_overtaken", [False, True])
def test_only_the_latest_node_claims_error_counts(fake, is_overtaken):
    stuck(fake, label=NODE_POOL)
    add_node_pool(fake)
    claim = objects.new("karpenter.sh/v1", "NodeClaim", "gpus-a")
    fake.cluster.event(claim, "InsufficientCapacityError", "NodeClaim gpus-a event: insufficient capacity, no p5")
    report(fake, nominated("gpus-a"))
    if is_overtaken:
        report(fake, nominated("gpus-b"))
        judge(fake).assert_failed("did not grow")
    else:
        judge(fake).assert_inconclusive("no p5. Check the cloud's quota")


def test_a_karpenter_that_says_nothing_of_a_pod_with_a_claim_fails(fake):
    stuck(fake, label=NODE_POOL, dra=True)
    add_node_pool(fake)
    judge(fake).assert_failed("did not grow")


def daily_budget(starts_in_minutes, duration):
    start = datetime.now(UTC) + timedelta(minutes=starts_in_minutes)
    return {"nodes": "0", "schedule": f"{start.minute} {start.hour} * * *", "duration": duration}


def assert_nothing_created(fake):
    assert not [path for method, path in fake.cluster.requests if method != "GET"]


@pytest.mark.parametrize(
    ("budget", "words"),
    [
        (lambda: {"nodes": "0"}, r"\(nodes: 0\). Limit it to reasons other than Empty, or name another"),
        (lambda: {"nodes": "0%", "reasons": ["Drifted", "Empty"]}, "nodes: 0%"),
        (lambda: {"nodes": "0", "schedule": "@daily", "duration": "24h"}, "for 24h from each '@daily' in UTC"),
        (lambda: daily_budget(-60, "8h"), "run outside those hours"),
        (lambda: daily_budget(3, "8h"), "run outside those hours"),
    ],
)
def test_a_budget_that_forbids_removal_is_seen_before_a_node_is_added(fake, budget, words):
    NodeAutoscaler(fake, label=NODE_POOL)
    add_node_pool(fake, budgets=[{"nodes": "10%"}, budget()])
    judge(fake).assert_inconclusive(f"a disruption budget of NodePool gpus forbids removing an empty node .*{words}")
    assert_nothing_created(fake)


@pytest.mark.parametrize(
    "budget",
    [
        lambda: {"nodes": "1%"},
        lambda: {"nodes": "10"},
        lambda: {"nodes": "0", "reasons": ["Drifted", "Underutilized"]},
        lambda: daily_budget(120, "8h"),
        lambda: daily_budget(-120, "1h30m0s"),
    ],
)
def test_a_budget_that_allows_removal_is_no_excuse(fake, budget):
    NodeAutoscaler(fake, label=NODE_POOL).shrinks = False
    add_node_pool(fake, budgets=[budget()])
    judge(fake).assert_failed("did not shrink")


@pytest.mark.parametrize(
    "budget", [lambda: daily_budget(-60, "62m"), lambda: {"nodes": "0", "schedule": "a b c d e", "duration": "1h"}]
)
def test_a_budget_that_may_have_applied_during_the_wait_is_inconclusive(fake, budget):
    NodeAutoscaler(fake, label=NODE_POOL).shrinks = False
    add_node_pool(fake, budgets=[budget()])
    judge(fake).assert_inconclusive("scale-down could not be judged: a disruption budget")


@pytest.mark.parametrize(
    ("schedules", "duration", "is_forbidden"),
    [
        (["0 9 * * mon-fri"], "8h", True),
        (["0 9 ? * 6,0"], "8h", False),
        (["@hourly"], "10m", False),
        (["0 * * * *", "20 * * * *"], "20m", True),
    ],
)
def test_schedules_on_a_wednesday_morning(schedules, duration, is_forbidden):
    budgets = [{"nodes": "0", "schedule": schedule, "duration": duration} for schedule in schedules]
    start = datetime(2026, 1, 7, 10, 1, tzinfo=UTC)
    found = karpenter_budgets.forbidding_throughout(
        {"spec": {"disruption": {"budgets": budgets}}}, start, start + timedelta(minutes=30)
    )
    assert bool(found) == is_forbidden


@pytest.mark.parametrize(
    ("pool", "words"),
    [
        ({"consolidateAfter": "Never"}, r"is set to keep its nodes \(by consolidateAfter: Never"),
        ({"template": {"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}}, "by the annotation"),
        ({"template": {"spec": {"taints": [{"key": "team", "effect": "NoSchedule"}]}}}, "has the taint team; add it"),
    ],
)
def test_a_node_pool_that_cannot_be_tested_is_seen_before_a_node_is_added(fake, pool, words):
    NodeAutoscaler(fake, label=NODE_POOL)
    add_node_pool(fake, **pool)
    judge(fake).assert_inconclusive(words)
    assert_nothing_created(fake)


def test_a_node_pool_with_the_accelerators_own_taint_is_tested(fake):
    NodeAutoscaler(fake, label=NODE_POOL)
    add_node_pool(fake, template={"spec": {"taints": [{"key": objects.GPU, "effect": "NoSchedule"}]}})
    judge(fake).assert_passed()


def test_a_node_pool_is_also_found_by_a_label_of_its_template(fake):
    NodeAutoscaler(fake)
    add_node_pool(fake, "t4", template={"metadata": {"labels": {objects.POOL_LABEL: "gpus"}}}, budgets=[{"nodes": "0"}])
    judge(fake).assert_inconclusive("a disruption budget of NodePool t4")
