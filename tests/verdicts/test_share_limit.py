"""The limit on a shared device, under a scheduler that does not say which resource a pod lacks."""

from tests.fake_cluster import nvidia
from tests.verdicts.test_other_schedulers import OWN_WORDS, take_all_pods

LIMIT = "gpu_sharing", "takes no more pods than advertised"


def test_the_limit_is_shown_by_handing_a_share_over(fake):
    nvidia.time_sliced(fake)
    take_all_pods(fake)
    fake.scenario(*LIMIT).assert_passed("sharer-2 is gone")


def test_a_refusal_that_outlasts_the_hand_over_is_not_passed(fake):
    nvidia.time_sliced(fake)
    take_all_pods(fake)
    fake.scheduler.refuses = lambda pod: OWN_WORDS if "too-many" in pod["metadata"]["name"] else None
    fake.scenario(*LIMIT).assert_inconclusive("still refuses the pod now that a device is free")
