"""Wrong outcomes that `make mutate` found on the lab."""

import pytest

from tests.fake_cluster.operators import BY_PROGRAM, FakeOperator
from tests.verdicts.test_gang_scheduling import STARTS, WAITS, install
from tests.verdicts.test_mutations import policy


def test_a_priority_class_that_was_changed_in_a_template_does_not_fail_the_operator(fake):
    FakeOperator(fake, BY_PROGRAM).creates = False  # as when the class does not exist, and its pods are rejected
    policy(fake, "Model", lambda spec: spec["pod"].update(priorityClassName="missing"))
    fake.scenario("robust_controller", "is reconciled").assert_inconclusive("priorityClassName was changed")


@pytest.mark.parametrize(
    ("kind", "change", "title", "reason"),
    [
        ("Gang", {"size": 1}, STARTS, "spec.size was changed from 2 to 1"),
        ("Queue", {"devices": 1}, "holds nothing while one of them is full", "spec.devices was changed from 2 to 1"),
    ],
)
def test_a_gang_or_queue_of_another_size_is_no_pass(fake, kind, change, title, reason):
    fake.add_node("gpu-2", gpus=2)
    install(fake).checks_nodes_of = lambda pods: pods
    policy(fake, kind, lambda spec: spec.update(change))
    fake.scenario("gang_scheduling", title).assert_inconclusive(reason)


@pytest.mark.parametrize(("name", "title"), [("gang-0", STARTS), ("gang-0", WAITS), ("loose-0", WAITS)])
def test_a_worker_that_gets_past_the_gang_scheduler_neither_passes_nor_fails_it(fake, name, title):
    def remove_gates(obj):
        if obj["kind"] == "Pod" and obj["metadata"]["name"].endswith(name):
            del obj["spec"]["schedulingGates"]

    install(fake)
    fake.cluster.admission.append(remove_gates)
    fake.scenario("gang_scheduling", title).assert_inconclusive(r"spec.schedulingGates\[.*\] was removed")
