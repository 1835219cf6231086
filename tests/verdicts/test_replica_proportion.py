"""An autoscaler must read the real value of its metric, and start as many replicas as that needs."""

import itertools

import pytest

from tests.fake_cluster.add_ons import PodAutoscaler
from tests.fake_cluster.kubelet import waiting
from tests.verdicts.exporters import findings


@pytest.fixture
def autoscaler(fake):
    return PodAutoscaler(fake)


def judge(fake):
    return fake.scenario("pod_autoscaling", "in proportion")


def test_three_replicas_for_the_load_pass_without_a_finding(fake, autoscaler):
    assert not findings(judge(fake).assert_passed(r"3 replica\(s\) at a queue depth of 2300; .* read \[771.333\]"))


def test_an_autoscaler_that_reads_only_the_first_pod_passes(fake, autoscaler):
    def first_only():
        autoscaler.distort = lambda value: value if value > 7 else 0

    fake.before_step("the load becomes", first_only)
    judge(fake).assert_passed(r"3 replica\(s\)")


def test_an_autoscaler_that_adds_one_replica_at_a_time_passes(fake, autoscaler):
    autoscaler.decide = lambda wanted, current: min(wanted, 1 + int(fake.clock.elapsed // 8))
    judge(fake).assert_passed(r"(?s)2 replica\(s\).*3 replica\(s\)")


@pytest.mark.parametrize("scrapes", [2, 4, 9])
def test_pods_that_are_scraped_several_times_pass_with_a_finding(fake, autoscaler, scrapes):
    autoscaler.distort = lambda value: value * scrapes
    assert f"reads {scrapes} times the real" in findings(judge(fake).assert_passed(r"3 replica\(s\)"))


def scrape_late(fake, autoscaler, scrapes):
    fake.before_step("settles", lambda: setattr(autoscaler, "distort", lambda value: value * scrapes))


def test_a_second_scrape_job_that_starts_late_passes(fake, autoscaler):
    scrape_late(fake, autoscaler, 2)
    assert "reads 2 times" in findings(judge(fake).assert_passed(r"5 replica\(s\)"))


def test_late_scrapes_that_call_for_the_maximum_are_inconclusive(fake, autoscaler):
    scrape_late(fake, autoscaler, 4)
    judge(fake).assert_inconclusive("counts the load 4 times")


@pytest.mark.parametrize(
    "distort",
    [lambda v: v * 1.5, lambda v: v / 2, lambda v: v * 1.1, lambda v: v * 30, lambda v: v + 1, lambda v: min(v, 1500)],
    ids=["1.5 times", "half", "a tenth more", "30 times", "offset", "capped"],
)
def test_a_reading_that_is_not_the_real_value_fails(fake, autoscaler, distort):
    autoscaler.distort = distort
    judge(fake).assert_failed("reading is not the value that the pods report").assert_remedy("adapter's rule")


def test_a_metric_that_the_config_names_may_be_converted(fake, autoscaler):
    fake.configure(podAutoscaling={"metric": "depth_in_halves"})
    autoscaler.distort = lambda value: value / 2
    judge(fake).assert_inconclusive("whose rule may convert the value")


@pytest.mark.parametrize("replicas", [8, 4, 2], ids=["the maximum", "one too many", "one too few"])
def test_another_number_of_replicas_fails(fake, autoscaler, replicas):
    autoscaler.decide = lambda wanted, current: replicas if wanted > 1 else 1
    judge(fake).assert_failed(rf"to settle at 3 replicas.* has {replicas} replica\(s\)")


def test_replicas_that_never_settle_fail(fake, autoscaler):
    sizes = itertools.cycle([4, 3])

    def change():
        size = next(sizes)
        autoscaler.decide = lambda wanted, current: size
        fake.clock.after(2, change)

    fake.before_step("settles", change)
    judge(fake).assert_failed("to settle at 3 replicas")


def test_an_overshoot_that_is_corrected_is_a_finding(fake, autoscaler):
    def overshoot():
        autoscaler.decide = lambda wanted, current: 8
        fake.clock.after(5, lambda: setattr(autoscaler, "decide", lambda wanted, current: wanted))

    fake.before_step("settles", overshoot)
    assert "scaled to 8 replicas before it settled at 3" in findings(judge(fake).assert_passed())


def test_new_replicas_that_do_not_start_are_inconclusive(fake, autoscaler):
    fake.kubelet.state = lambda container: None if container.pod_name.endswith("-0") else waiting("ImagePullBackOff")
    judge(fake).assert_inconclusive("will not pull")
