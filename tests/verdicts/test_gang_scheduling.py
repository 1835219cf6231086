"""Gang schedulers that keep a gang together, that do not, and that cannot be judged."""

import pytest

from tests.fake_cluster import Denied, objects
from tests.fake_cluster.add_ons import GANG_LABEL, GangScheduler
from tests.fake_cluster.harness import RUN_ID
from tests.fake_cluster.kubelet import waiting

STARTS = "A gang that has room starts"
WAITS = "A gang waits whole until there is room"
COMPETE = "Two gangs that compete"
OVER_QUOTA = "its quota exceeds the real capacity"
either_kind = pytest.mark.parametrize("quota", [True, False], ids=["quota", "capacity"])


def install(fake, *, quota=True, **offer):
    fake.add_node("gpu-1", **offer or {"gpus": 2})
    return GangScheduler(fake, quota=quota)


def judge(fake, title):
    return fake.scenario("gang_scheduling", title)


@either_kind
@pytest.mark.parametrize("offer", [{"gpus": 3}, {"gpus": 1}, {"dra_gpus": 2}], ids=str)
def test_a_scheduler_that_admits_gangs_whole_passes(fake, quota, offer):
    install(fake, quota=quota, **offer)
    judge(fake, WAITS).assert_passed(
        "(?s)one control pod is pending.*no worker is scheduled, and .* reports: .*no room.*all 2 workers reached"
    )
    judge(fake, COMPETE).assert_passed("all 4 workers reached")


@either_kind
def test_a_scheduler_that_admits_pods_one_by_one_fails(fake, quota):
    install(fake, quota=quota).knows_gangs = False
    judge(fake, STARTS).assert_passed()
    judge(fake, WAITS).assert_failed(
        "1 of 2 workers were scheduled although there is capacity for only one"
    ).assert_remedy("gang scheduling turned on")
    judge(fake, COMPETE).assert_failed("a gang stays scheduled in part.*: gang 'red' has 1 of 2 .* 'blue' has 1 of 2")


def test_a_worker_that_is_scheduled_late_is_seen_though_the_cache_lags(fake):
    scheduler = install(fake)

    def give_way_later():
        fake.cluster.cache_lag = 60
        fake.clock.after(fake.run.config.timeouts.quiet - 1, lambda: setattr(scheduler, "knows_gangs", False))

    fake.before_step("no worker is scheduled", give_way_later)
    judge(fake, WAITS).assert_failed("1 of 2 workers were scheduled")


@either_kind
def test_a_scheduler_that_never_admits_a_gang_fails(fake, quota):
    install(fake, quota=quota).admits_gangs = False
    judge(fake, STARTS).assert_failed(
        "a gang that has enough capacity does not start: .* gang 'gang' has 0 of 2 workers scheduled"
    )


def test_a_quota_above_the_capacity_splits_a_gang(fake):
    install(fake)
    judge(fake, OVER_QUOTA).assert_failed("1 of 2 workers were scheduled")


def test_a_scheduler_without_quota_skips_the_scenario_about_it(fake):
    install(fake, quota=False)
    judge(fake, OVER_QUOTA).assert_skipped("the nodes' own capacity")


def test_a_worker_that_is_deleted_fails(fake):
    install(fake)
    fake.before_step("no worker is scheduled", lambda: fake.cluster.remove(fake.cluster.one("Pod", "gang-1")))
    judge(fake, WAITS).assert_failed("a worker pod of gang 'gang' was deleted")


@pytest.mark.parametrize("title", [STARTS, COMPETE])
def test_a_janitor_of_finished_pods_changes_no_outcome(fake, title):
    def janitor():
        for pod in fake.cluster.all("Pod"):
            if pod["status"]["phase"] == "Succeeded":
                fake.cluster.remove(pod)

    install(fake)
    fake.cluster.controllers.append(janitor)
    judge(fake, title).assert_passed("have exited")


def test_a_scheduler_that_keeps_the_quota_of_a_finished_gang_fails(fake):
    def has_finished():
        return any(pod["status"]["phase"] == "Succeeded" for pod in fake.cluster.all("Pod"))

    scheduler = install(fake)
    fake.cluster.controllers.insert(-1, lambda: has_finished() and setattr(scheduler, "admits_gangs", False))
    judge(fake, COMPETE).assert_failed("does not start: .* gang 'blue' has 0 of 2")


def test_a_gang_that_waits_for_no_stated_reason_is_not_passed(fake):
    install(fake).explains = False
    judge(fake, WAITS).assert_inconclusive("has not reported a lack of capacity")


def test_a_scheduler_that_does_not_run_is_inconclusive(fake):
    fake.cluster.controllers.remove(install(fake))
    judge(fake, WAITS).assert_inconclusive(
        "0 of 2 are scheduled, although there is capacity for 1. Is the scheduler running"
    )


def test_a_quota_that_limits_nothing_is_inconclusive(fake):
    def ungate(obj):
        obj.get("spec", {}).pop("schedulingGates", None)

    install(fake)
    fake.cluster.admission.append(ungate)
    judge(fake, WAITS).assert_inconclusive("all control pods were scheduled, so the suite could not limit capacity")


def test_workers_that_cannot_reach_each_other_are_inconclusive(fake):
    install(fake).hears_peer = False
    judge(fake, STARTS).assert_inconclusive("^timed out .* has received nothing from the other worker$")


def deny_all_traffic(fake):
    spec = {"podSelector": {}, "policyTypes": ["Ingress"]}
    fake.cluster.add(objects.new("networking.k8s.io/v1", "NetworkPolicy", "deny", f"aiconform-{RUN_ID}", spec=spec))


@pytest.mark.parametrize("title", [STARTS, COMPETE])
def test_a_network_policy_that_keeps_workers_apart_is_named(fake, title):
    install(fake).hears_peer = False
    deny_all_traffic(fake)
    verdict = judge(fake, title).assert_inconclusive(r"NetworkPolicy \S+/deny may block ingress from pod \S+-1 to pod")
    verdict.assert_remedy('"port": 8080')


def test_a_network_policy_does_not_excuse_a_scheduler(fake):
    install(fake).admits_gangs = False
    deny_all_traffic(fake)
    judge(fake, STARTS).assert_failed("a gang that has enough capacity does not start")


@pytest.mark.parametrize(
    ("quota", "reason"),
    [(True, "admitted by quota, but a worker is Unschedulable"), (False, "other workloads took nvidia.com/gpu")],
)
def test_a_tenant_that_takes_a_device_is_inconclusive(fake, quota, reason):
    install(fake, quota=quota)
    fake.before_step("is submitted", lambda: fake.add_tenant("gpu-1", gpus=1))
    judge(fake, STARTS).assert_inconclusive(reason)


def test_an_image_that_will_not_pull_is_inconclusive(fake):
    install(fake)
    fake.kubelet.state = lambda container: waiting("ImagePullBackOff")
    judge(fake, COMPETE).assert_inconclusive("will not pull")


def test_a_webhook_that_denies_the_workers_is_inconclusive(fake):
    def deny(obj):
        if GANG_LABEL in obj["metadata"]["labels"]:
            raise Denied("no such queue")

    install(fake)
    fake.cluster.admission.append(deny)
    judge(fake, STARTS).assert_inconclusive("failed to create Pod .*: the API server rejected it: no such queue")


def test_a_cluster_with_no_gang_scheduler_is_inconclusive(fake):
    fake.add_node("gpu-1", gpus=2)
    judge(fake, STARTS).assert_inconclusive("no gang scheduler was found")


def test_a_blocker_that_is_evicted_is_not_the_schedulers_fault(fake):
    install(fake, quota=False)
    fake.before_step("a gang of 2 workers is", lambda: fake.cluster.remove(fake.cluster.all("Pod", "blocker")[0]))
    judge(fake, WAITS).assert_inconclusive("blocker-0 stopped or was deleted")
