"""A kubelet that misses a change of the signal annotation gets another change to notice."""

from aiconform.probes.pods import SIGNAL
from tests.fake_cluster import add_ons


def was_retried(container):
    return f"{SIGNAL}-retry" in container.pod["metadata"].get("annotations", {})


def test_gang_workers_that_missed_the_signal_still_exit(fake, monkeypatch):
    fake.add_node("gpu-1", gpus=3)
    add_ons.GangScheduler(fake, quota=True)
    is_told = add_ons.is_told_to_exit
    monkeypatch.setattr(add_ons, "is_told_to_exit", lambda container: is_told(container) and was_retried(container))
    fake.scenario("gang_scheduling", "A larger gang").assert_passed("have exited")
