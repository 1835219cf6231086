"""The verdict on whether the monitoring system follows a gauge, and keeps each replica's values apart."""

import itertools

import pytest

from aiconform.probes.model_server import QUEUE_DEPTH, REQUESTS
from tests.fake_cluster.monitoring import Stack

REQUIREMENT = "ai_service_metrics"


@pytest.fixture
def stack(fake):
    stack = Stack(fake)
    stack.prometheus()
    return stack


def change(stack, name, function):
    stack.distort = lambda sample: function(sample) if sample.name == name else sample.value


def highest():
    seen = []
    return lambda sample: seen.append(sample.value) or max(seen)


def last_above_zero():
    seen = [0]
    return lambda sample: (sample.value and seen.append(sample.value)) or seen[-1]


def test_a_gauge_that_is_followed_passes(fake, stack):
    fake.scenario(REQUIREMENT, "A gauge").assert_passed(r"(?s)depth\[\]=1250.*depth\[\]=2.75.*depth\[\]=0")


@pytest.mark.parametrize(
    ("reported", "reason"),
    [
        (lambda sample: 0, r"should be 1250, but is \[0"),
        (lambda sample: min(sample.value, 1000), r"should be 1250, but is \[1000"),
        (lambda sample: round(sample.value), r"should be 2.75, but is \[3"),
        (highest(), r"should be 2.75, but is \[1250"),
        (last_above_zero(), r"should be 0, but is \[2.75"),
    ],
)
def test_a_gauge_that_is_not_followed_fails(fake, stack, reported, reason):
    change(stack, QUEUE_DEPTH, reported)
    fake.scenario(REQUIREMENT, "A gauge").assert_failed(reason)


def test_a_counter_that_is_added_to_itself_at_each_scrape_fails(fake, stack):
    scrapes = itertools.count()
    change(stack, REQUESTS, lambda sample: sample.value and sample.value * (1 + next(scrapes) // 2))
    fake.scenario(REQUIREMENT, "A gauge").assert_failed("the request counter should be 37")


@pytest.mark.parametrize(
    ("reported", "reason"),
    [
        (lambda sample: sample.value and 11, r"-1 should be 3, but is \[11"),
        (lambda sample: sample.value if sample.labels["server"].endswith("-2") else 0, r"-1 should be 3, but is \[0"),
    ],
    ids=["replicas are added up", "the first is no longer scraped"],
)
def test_each_replica_must_have_its_own_value(fake, stack, reported, reason):
    change(stack, QUEUE_DEPTH, reported)
    fake.scenario(REQUIREMENT, "A second replica").assert_failed(reason)
