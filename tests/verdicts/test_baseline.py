"""The baseline scenarios ask of a product what the CNCF's test plan does, and no more."""

import pytest

from aiconform.runner import features
from tests.fake_cluster.add_ons import GangScheduler

GANG = "gang_scheduling"
BASELINE = [spec.name for spec in features.by_requirement()[GANG].scenarios if spec.baseline]
either_kind = pytest.mark.parametrize("quota", [True, False], ids=["quota", "capacity"])


@either_kind
def test_a_gang_scheduler_that_never_retries_meets_the_plan(fake, quota):
    fake.add_node("gpu-1", gpus=2)
    scheduler = GangScheduler(fake, quota=quota)
    fake.before_step("capacity is freed", lambda: setattr(scheduler, "admits_gangs", False))
    for name in BASELINE:
        fake.scenario(GANG, name).assert_passed()
    fake.scenario(GANG, "A gang waits whole until").assert_failed("a gang that has enough capacity does not start")


@either_kind
@pytest.mark.parametrize("ability", ["knows_gangs", "admits_gangs"])
def test_a_gang_scheduler_that_breaks_either_case_of_the_plan_fails_it(fake, quota, ability):
    fake.add_node("gpu-1", gpus=2)
    setattr(GangScheduler(fake, quota=quota), ability, False)
    assert "failed" in [fake.scenario(GANG, name).outcome for name in BASELINE]
