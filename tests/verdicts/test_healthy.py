"""A healthy platform passes the scenarios that need nothing but accelerators."""

import pytest

from aiconform.report.model import Outcome
from tests.fake_cluster.harness import titles


@pytest.mark.parametrize("title", titles("dra_support"))
def test_dra_support(fake, title):
    fake.add_node("gpu-1", dra_gpus=2)
    fake.scenario("dra_support", title).assert_passed()


@pytest.mark.parametrize("offer", ["gpus", "dra_gpus"])
def test_secure_accelerator_access(fake, offer):
    fake.add_node("gpu-1", **{offer: 2})
    verdicts = [fake.scenario("secure_accelerator_access", title) for title in titles("secure_accelerator_access")]
    assert [v.reason for v in verdicts if v.outcome not in (Outcome.PASSED, Outcome.SKIPPED)] == []
    assert sum(verdict.outcome is Outcome.PASSED for verdict in verdicts) >= 6
