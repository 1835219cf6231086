"""Wrong outcomes that `make mutate` found on the lab."""

from tests.fake_cluster.operators import BY_PROGRAM, FakeOperator
from tests.verdicts.test_mutations import policy


def test_a_priority_class_that_was_changed_in_a_template_does_not_fail_the_operator(fake):
    FakeOperator(fake, BY_PROGRAM).creates = False  # as when the class does not exist, and its pods are rejected
    policy(fake, "Model", lambda spec: spec["pod"].update(priorityClassName="missing"))
    fake.scenario("robust_controller", "is reconciled").assert_inconclusive("priorityClassName was changed")
