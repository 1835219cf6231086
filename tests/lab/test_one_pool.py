"""Runs on labs whose only accelerators are in the autoscaled pool. Each test starts a lab of its own."""

import contextlib
from datetime import datetime, timedelta

import pytest

from aiconform.lab.layout import GROUP_LABEL, POOL
from tests.in_process import invoke
from tests.support import LabHandle

pytestmark = [pytest.mark.lab, pytest.mark.install]
AUTOSCALING = "cluster_autoscaling"
OTHERS = ("dra_support", "accelerator_metrics")


@contextlib.contextmanager
def lab_with(option, folders):
    lab = LabHandle("one-pool", folders)
    lab("down")
    try:
        lab("up", option)
        yield lab
    finally:
        lab("down")


def pool_nodes(lab):
    nodes = lab.cluster.list("/api/v1/nodes", labelSelector=f"{GROUP_LABEL}={POOL}")
    return [node["metadata"]["name"] for node in nodes]


def nodes_used(result, requirement):
    return {node for scenario in result.scenarios(requirement).values() for node in scenario["nodes"]}


def times(scenario):
    started = datetime.fromisoformat(scenario["started"])
    return started, started + timedelta(seconds=scenario["seconds"])


def test_from_zero_everything_runs_on_the_one_node_that_comes_and_goes(tmp_path_factory):
    with lab_with("--from-zero", tmp_path_factory) as lab:
        assert pool_nodes(lab) == []
        doctor = invoke("doctor", "--lab", env=lab.env, check=True)
        assert "have the node pool on-demand add one node" in " ".join(doctor.stdout.split())
        result = lab.run(AUTOSCALING, *OTHERS)
        assert result.status == 0, result.output
        assert pool_nodes(lab) == []
        (node,) = nodes_used(result, AUTOSCALING)
        assert nodes_used(result, "dra_support") == {node}


def test_with_one_pool_the_rest_runs_on_the_old_node_before_the_new_one_has_gone(tmp_path_factory):
    with lab_with("--one-pool", tmp_path_factory) as lab:
        (old,) = pool_nodes(lab)
        result = lab.run(AUTOSCALING, *OTHERS)
        assert result.status == 0, result.output
        assert pool_nodes(lab) == [old]
        assert nodes_used(result, "dra_support") == {old}
        ((_, autoscaling_ended),) = map(times, result.scenarios(AUTOSCALING).values())
        with_devices = [each for each in result.scenarios("dra_support").values() if each["acceleratorSeconds"]]
        others = [*with_devices, *result.scenarios("accelerator_metrics").values()]
        assert min(times(each)[1] for each in others if each["acceleratorSeconds"]) < autoscaling_ended
