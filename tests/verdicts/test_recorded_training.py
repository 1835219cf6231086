"""The training scenarios, on recordings of the real operators. Each edit changes one thing in a healthy recording."""

import pytest

from tests.fake_cluster.kubelet import STARTED, terminated, waiting
from tests.fake_cluster.replay import Recording, last_step

CONNECT, COMPLETES = "its replicas connect", "the job completes"
RUNNING = {"running": {"startedAt": STARTED}}
each_kind = pytest.mark.parametrize("kind", ["tfjob", "pytorchjob", "trainjob"])


def keep_waiting(recording, pod, **more):
    """The replica is running, and has not reached the other."""
    settings = {key: value for key, value in recording.answer(pod).items() if key != "met"}
    recording.set_answer(pod, settings | {"waiting": "cannot reach its peer"} | more)
    recording.set_state(pod, "Running", RUNNING)


def never_completes(recording):
    recording.report("Running", message="it is running")


def job_failed(recording):
    recording.report("Failed", "BackoffLimitExceeded")


def success_though_no_replica_ran(recording):
    for pod in recording.pods:
        recording.never_create(pod)


def success_with_a_replica_missing(recording):
    recording.never_create(recording.pods[1])


def running_with_a_replica_missing(recording):
    recording.never_create(recording.pods[1])
    keep_waiting(recording, recording.pods[0])
    never_completes(recording)


def success_though_the_replicas_never_met(recording):
    for pod in recording.pods:
        keep_waiting(recording, pod)


def success_though_every_replica_is_running(recording):
    for pod in recording.pods:
        recording.set_state(pod, "Running", RUNNING)


def success_though_every_replica_failed(recording):
    for pod in recording.pods:
        recording.set_state(pod, "Failed", terminated("Error", exit_code=1))


def same_rank_twice(recording):
    for pod in recording.pods:
        recording.set_answer(pod, recording.answer(pod) | {"rank": 0})


def each_replica_told_it_is_alone(recording):
    for pod in recording.pods:
        recording.set_answer(pod, recording.answer(pod) | {"size": 1, "met": []})


def replica_has_no_settings(recording):
    recording.set_answer(recording.pods[0], {"unset": "KeyError('PET_MASTER_ADDR')"})


def address_does_not_resolve(recording):
    never_completes(recording)
    for pod in recording.pods:
        keep_waiting(recording, pod, unresolved=True)


def address_is_unreachable(recording):
    never_completes(recording)
    for pod in recording.pods:
        keep_waiting(recording, pod, unresolved=False)


def replica_killed_so_its_address_is_gone(recording):
    address_does_not_resolve(recording)
    recording.set_state(recording.pods[0], "Failed", terminated("Error", exit_code=137))


def replica_out_of_memory(recording):
    job_failed(recording)
    recording.set_state(recording.pods[0], "Failed", terminated("OOMKilled", exit_code=137))


def replica_evicted_after_it_connected(recording):
    job_failed(recording)
    recording.set_state(recording.pods[0], "Failed", terminated("Error", exit_code=137))
    recording.pods[0]["status"] |= {"reason": "Evicted", "message": "The node was low on memory"}


def finished_pod_deleted(recording):
    recording.delete(recording.pods[0])


def image_will_not_pull(recording):
    never_completes(recording)
    for pod in recording.pods:
        recording.set_state(pod, "Pending", waiting("ImagePullBackOff"))


def another_runs_nonce(recording):
    for pod in recording.pods:
        recording.set_answer(pod, recording.answer(pod), nonce="s1-11111111")


def play_edited(fake, kind, edit):
    recording = Recording(f"{kind}-healthy")
    edit(recording)
    return recording.play(fake)


@pytest.mark.parametrize(
    ("kind", "source"), [("tfjob", "TF_CONFIG"), ("pytorchjob", "MASTER_ADDR"), ("trainjob", "PET_MASTER_ADDR")]
)
def test_a_healthy_recording_passes(fake, kind, source):
    verdict = Recording(f"{kind}-healthy").play(fake)
    verdict.assert_passed(rf"has rank 0, and connected to the ranks \[1\] through {source}")
    verdict.assert_passed(rf"has rank 1, and connected to the ranks \[0\] through {source}")
    assert "complete" in verdict.journal.scenario.subject.status


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("tfjob-no-services", "does not resolve in DNS.*cannot reach tfjob-meet-worker-1"),
        ("trainjob-no-jobset", "did not create the replicas.*0 of 2 pods"),
    ],
)
def test_a_broken_recording_fails(fake, name, reason):
    assert CONNECT in last_step(Recording(name).play(fake).assert_failed(reason))


@pytest.mark.parametrize("has_given_up", [False, True])
def test_a_worker_that_waits_for_its_masters_address_says_so(fake, has_given_up):
    """Its program has not run, so nothing tells a missing Service from a cluster whose DNS is down."""
    recording = Recording("pytorchjob-no-services")
    if has_given_up:
        status = recording.pods[1]["status"]
        status["phase"] = "Failed"
        status["initContainerStatuses"][0]["state"] = terminated("Error", exit_code=1)
    recording.play(fake).assert_inconclusive("worker-0 did not get past .* init-pytorch").assert_remedy("Services")


def test_an_operator_that_stops_at_the_masters_refused_service_fails(fake):
    """The real one does this in some runs, and in others goes on to create the worker."""
    recording = Recording("pytorchjob-no-services")
    recording.never_create(recording.pods[1])
    recording.play(fake).assert_failed("did not create the replicas.*it has 1 of 2 pods; its status is empty")


FAILING_EDITS = [
    (success_though_no_replica_ran, CONNECT, "it has completed, and has 0 of 2 pods"),
    (success_with_a_replica_missing, CONNECT, "it has completed, and has 1 of 2 pods"),
    (running_with_a_replica_missing, CONNECT, "did not create the replicas: timed out.* 1 of 2 pods"),
    (success_though_the_replicas_never_met, CONNECT, "reports success, but none of its pods has succeeded"),
    (success_though_every_replica_is_running, CONNECT, "none of its pods has succeeded.* is Running"),
    (success_though_every_replica_failed, CONNECT, "none of its pods has succeeded.* is Failed"),
    (same_rank_twice, CONNECT, r"wrong \(rank, world size\) pairs: \[\[0, 2\], \[0, 2\]\]"),
    (each_replica_told_it_is_alone, CONNECT, r"wrong \(rank, world size\) pairs: \[\[0, 1\], \[1, 1\]\]"),
    (replica_has_no_settings, CONNECT, "did not give pod .* the environment variables"),
    (address_does_not_resolve, CONNECT, "does not resolve in DNS"),
    (never_completes, COMPLETES, "does not complete.*it is running"),
    (job_failed, COMPLETES, "-meet failed: Failed=True"),
]


@each_kind
@pytest.mark.parametrize(("edit", "step", "reason"), FAILING_EDITS)
def test_an_edit_fails_its_own_step(fake, kind, edit, step, reason):
    assert step in last_step(play_edited(fake, kind, edit).assert_failed(reason))


@each_kind
def test_success_that_is_first_reported_in_the_last_step_needs_a_pod_that_succeeded(fake, kind):
    recording = Recording(f"{kind}-healthy")
    success = recording.status.pop("conditions")
    success_though_every_replica_is_running(recording)
    fake.before_step(COMPLETES, lambda: recording.status.update(conditions=success))
    assert COMPLETES in last_step(recording.play(fake).assert_failed("none of its pods has succeeded"))


@each_kind
@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (address_is_unreachable, "to connect to each other; last state: .* cannot reach its peer"),
        (replica_killed_so_its_address_is_gone, "ended before it could connect"),
        (replica_out_of_memory, "was OOMKilled"),
        (replica_evicted_after_it_connected, "was evicted"),
        (finished_pod_deleted, "were deleted during the scenario"),
        (image_will_not_pull, "will not pull"),
        (another_runs_nonce, "has printed no result"),
    ],
)
def test_what_cannot_be_judged_is_inconclusive(fake, kind, edit, reason):
    play_edited(fake, kind, edit).assert_inconclusive(reason)


@pytest.mark.parametrize("kind", ["tfjob", "pytorchjob"])
def test_the_training_operator_may_report_success_before_the_last_worker_ends(fake, kind):
    recording = Recording(f"{kind}-healthy")
    recording.set_state(recording.pods[1], "Running", RUNNING)
    recording.play(fake).assert_passed()
