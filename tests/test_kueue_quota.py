"""Kueue updates a ClusterQueue's usage some time after a Workload has gone."""

from types import SimpleNamespace

from aiconform.config import Config
from aiconform.kube.wait import wait_for
from aiconform.providers.gang import Kueue

GPU = "nvidia.com/gpu"


def unused_of_ten(used):
    """Return the unused quota that the suite reads, where `used()` gives the usage that the queue shows now."""

    def read(_):
        quota = {"flavors": [{"resources": [{"name": GPU, "nominalQuota": "10"}]}]}
        usage = {"resources": [{"name": GPU, "total": str(used())}]}
        return {"spec": {"resourceGroups": [quota]}, "status": {"flavorsReservation": [usage]}}

    workspace = SimpleNamespace(read=read, wait=wait_for, timeouts=Config().timeouts)
    return Kueue._settled_unused(SimpleNamespace(workspace=workspace, _queue={}), GPU)


def test_the_usage_of_the_last_scenario_is_not_taken_for_a_tenants(clock):
    assert unused_of_ten(lambda: 9 if clock.elapsed < 2 else 1 if clock.elapsed < 4 else 0) == 10


def test_a_queue_that_never_settles_gives_its_latest_figure(clock):
    shown = []

    def used():
        shown.append(len(shown) % 3)
        return shown[-1]

    assert unused_of_ten(used) == 10 - shown[-1]
    assert clock.elapsed >= Config().timeouts.controller
