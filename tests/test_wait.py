import time
from types import SimpleNamespace

import pytest

from aiconform.errors import Inconclusive
from aiconform.kube.client import ApiError
from aiconform.kube.outages import Outages
from aiconform.kube.wait import NotYet, Timeout, quiet_window, wait_for


def sequence(*states):
    remaining = list(states)

    def check():
        state = remaining.pop(0) if len(remaining) > 1 else remaining[0]
        if isinstance(state, Exception):
            raise state
        return state

    return check


def test_a_missed_deadline_gives_the_last_state():
    with pytest.raises(Timeout, match=r"timed out after 0\.3 s waiting for rain; last state: cloud"):
        wait_for("rain", sequence(NotYet("sun"), NotYet("cloud")), 0.3)


def test_an_api_error_voids_the_wait():
    with pytest.raises(ApiError):
        wait_for("x", sequence(NotYet("a"), ApiError("GET /", 500, "oops"), "done"), 5)


def test_a_bad_state_that_lasts_fails_fast():
    began = time.monotonic()
    with pytest.raises(Inconclusive, match="will not pull"):
        wait_for("x", sequence(NotYet("back-off", Inconclusive("will not pull"))), 60, grace=0.2)
    assert time.monotonic() - began < 5


def test_a_bad_state_may_heal_within_the_grace_period():
    assert wait_for("x", sequence(NotYet("back-off", Inconclusive("no")), "done"), 60, grace=30) == "done"


def with_outages(times):
    """A server that recovers from an outage during each of the first checks."""
    cluster, checks = SimpleNamespace(outages=Outages(), retry_seconds=0), []

    def check():
        if len(checks) < times:
            time.sleep(0.1)
            cluster.outages.record("HTTP 429", time.monotonic() - 0.01, is_general=True)
        checks.append(time.monotonic())
        raise NotYet("nothing")

    return cluster, check, checks


def test_a_deadline_starts_again_after_an_outage():
    cluster, check, checks = with_outages(1)
    with pytest.raises(Timeout):
        wait_for("x", check, 0.08, cluster=cluster)
    assert checks[-1] - cluster.outages.last().ended >= 0.08


def test_an_endless_outage_is_not_a_timeout():
    cluster, check, _ = with_outages(100)
    with pytest.raises(Inconclusive, match=r"the API server kept failing .* HTTP 429") as raised:
        wait_for("x", check, 0.05, cluster=cluster)
    assert not isinstance(raised.value, Timeout)


@pytest.mark.parametrize(("is_general", "is_heard"), [(True, True), (False, False)])
def test_a_quiet_window_outlasts_the_back_off_after_an_outage_that_another_worker_met(tmp_path, is_general, is_heard):
    is_over = quiet_window(SimpleNamespace(outages=Outages(tmp_path)), 0)
    assert is_over()
    Outages(tmp_path).record("refused", time.monotonic() - 5, is_general=is_general)
    assert is_over() != is_heard


def test_a_later_blip_does_not_cut_the_back_off_short():
    (outages := Outages()).record("refused", time.monotonic() - 5, is_general=True)
    outages.record("HTTP 429", time.monotonic(), is_general=True)
    assert outages.last().settled > time.monotonic() + 15
