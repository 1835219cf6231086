"""The Katib scenario, on recordings of the real Katib. Each edit changes one thing in the healthy recording."""

import copy

import pytest

from aiconform.kube.objects import name_of
from tests.fake_cluster import objects
from tests.fake_cluster.kubelet import STARTED, terminated, waiting
from tests.fake_cluster.replay import Recording, last_step

SUCCEEDS, ALL_TRIALS, BEST = "the search succeeds", "all of its trials succeeded", "reports as best"


def best(recording):
    return recording.status["currentOptimalTrial"]


def by_score(recording):
    """Return the trials' pods, from the lowest score to the highest."""
    return sorted(recording.pods, key=lambda pod: recording.answer(pod)["score"])


def count_one_as(recording, counter):
    recording.status |= {"trialsSucceeded": 2, counter: 1}


def still_running(recording):
    recording.report("Running", message="Experiment is running")


def experiment_failed(recording):
    """Katib has deleted its suggestion pod by now, which is no sign that something deletes the trials' pods."""
    recording.report("Failed", "ExperimentFailed")


def ended_for_another_reason(recording):
    recording.report("Succeeded", "ExperimentSuggestionEndReached")


def too_few_trials(recording):
    recording.never_create(by_score(recording)[0])
    recording.status |= {"trials": 2, "trialsSucceeded": 2}


def one_trial_failed(recording):
    recording.set_state(recording.pods[0], "Failed", terminated("Error", exit_code=1))
    count_one_as(recording, "trialsFailed")


def one_trial_has_no_metrics(recording):
    count_one_as(recording, "trialMetricsUnavailable")


def failed_trial_counted_as_succeeded(recording):
    recording.set_state(recording.pods[0], "Failed", terminated("Error", exit_code=1))


def running_trial_counted_as_succeeded(recording):
    recording.set_state(recording.pods[0], "Running", {"running": {"startedAt": STARTED}})


def no_trial_ran(recording):
    for pod in recording.pods:
        recording.never_create(pod)


def one_trial_too_many(recording):
    pod = by_score(recording)[0]
    extra = copy.deepcopy(pod)
    extra["metadata"] |= {"name": "random-search-extra-abcde", "uid": "extra"}
    extra["metadata"]["labels"]["batch.kubernetes.io/job-name"] = "random-search-extra"
    recording.children.append(extra)
    recording.set_answer(extra, recording.answer(pod))


def worst_trial_named_as_best(recording):
    (trial,) = [trial for trial in recording.all("Trial") if name_of(by_score(recording)[0]).startswith(name_of(trial))]
    best(recording).update(trial["spec"], bestTrialName=name_of(trial), observation=trial["status"]["observation"])


def no_best_trial(recording):
    recording.status["currentOptimalTrial"] = {"observation": {}}


def best_trial_has_no_metrics(recording):
    best(recording)["observation"] = {}


def best_trial_has_another_score(recording):
    best(recording)["observation"]["metrics"][0]["max"] = "1000000"


def best_trial_has_another_parameter(recording):
    best(recording)["parameterAssignments"][0]["value"] = "0.5"


def every_trial_has_the_same_parameter(recording):
    answer = recording.answer(by_score(recording)[-1])
    for pod in recording.pods:
        recording.set_answer(pod, answer)


def parameter_outside_the_space(recording):
    pod = by_score(recording)[0]
    recording.set_answer(pod, recording.answer(pod) | {"x": 0.95})


def finished_pod_deleted(recording):
    recording.delete(recording.pods[0])


def running_pod_deleted(recording):
    recording.delete(recording.pods[0])
    count_one_as(recording, "trialsFailed")


def trial_evicted(recording):
    one_trial_failed(recording)
    recording.pods[0]["status"] |= {"reason": "Evicted", "message": "The node was low on memory"}


def trial_out_of_memory(recording):
    recording.set_state(recording.pods[0], "Failed", terminated("OOMKilled", exit_code=137))
    count_one_as(recording, "trialsFailed")


def image_will_not_pull(recording):
    still_running(recording)
    recording.set_state(recording.pods[0], "Pending", waiting("ImagePullBackOff"))


def another_runs_nonce(recording):
    for pod in recording.pods:
        recording.set_answer(pod, recording.answer(pod), nonce="s1-11111111")


def play_edited(fake, edit):
    recording = Recording("experiment-healthy")
    edit(recording)
    return recording.play(fake)


def test_the_healthy_recording_passes(fake):
    verdict = Recording("experiment-healthy").play(fake).assert_passed(r"(?s)(trial \S+ printed x=.*){3}")
    assert "max trial count has reached" in verdict.journal.scenario.subject.status


@pytest.mark.parametrize(
    ("name", "step", "reason", "remedy"),
    [
        ("experiment-no-collector", SUCCEEDS, "does not complete.*Experiment is running", "mutator.pod.katib"),
        ("experiment-no-database", ALL_TRIALS, "not all 3 trials succeeded.*trialsFailed: 3", "katib-db-manager"),
    ],
)
def test_a_broken_recording_fails(fake, name, step, reason, remedy):
    assert step in last_step(Recording(name).play(fake).assert_failed(reason).assert_remedy(remedy))


FAILING_EDITS = [
    (still_running, SUCCEEDS, "does not complete"),
    (experiment_failed, SUCCEEDS, "Experiment random-search failed"),
    (ended_for_another_reason, SUCCEEDS, "its reason is ExperimentSuggestionEndReached"),
    (too_few_trials, ALL_TRIALS, "not all 3 trials succeeded.*trials: 2"),
    (one_trial_failed, ALL_TRIALS, "not all 3 trials succeeded.*trialsFailed: 1"),
    (one_trial_has_no_metrics, ALL_TRIALS, "not all 3 trials succeeded.*trialMetricsUnavailable: 1"),
    (failed_trial_counted_as_succeeded, ALL_TRIALS, "3 trials succeeded, but 2 did.* is Failed"),
    (running_trial_counted_as_succeeded, ALL_TRIALS, "3 trials succeeded, but 2 did.* is Running"),
    (no_trial_ran, ALL_TRIALS, "3 trials succeeded, but 0 did: it has no pod"),
    (one_trial_too_many, BEST, "ran 4 trials, but the Experiment asks for 3"),
    (worst_trial_named_as_best, BEST, "that trial did not print the highest score"),
    (no_best_trial, BEST, "reports the best trial as None"),
    (best_trial_has_no_metrics, BEST, "score=None, but that trial printed"),
    (best_trial_has_another_score, BEST, "score=1000000, but that trial printed"),
    (best_trial_has_another_parameter, BEST, "with x=0.5 and"),
    (every_trial_has_the_same_parameter, BEST, "did no search"),
    (parameter_outside_the_space, BEST, "outside of the search space"),
]


@pytest.mark.parametrize(("edit", "step", "reason"), FAILING_EDITS)
def test_an_edit_fails_its_own_step(fake, edit, step, reason):
    assert step in last_step(play_edited(fake, edit).assert_failed(reason))


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (finished_pod_deleted, "were deleted during the scenario"),
        (running_pod_deleted, "were deleted during the scenario"),
        (trial_evicted, "was evicted"),
        (trial_out_of_memory, "was OOMKilled"),
        (image_will_not_pull, "will not pull"),
        (another_runs_nonce, "has printed no result"),
    ],
)
def test_what_cannot_be_judged_is_inconclusive(fake, edit, reason):
    play_edited(fake, edit).assert_inconclusive(reason)


def test_a_pod_that_is_deleted_before_its_log_is_read_is_inconclusive(fake):
    recording = Recording("experiment-healthy")
    fake.before_step(BEST, lambda: fake.cluster.remove(recording.pods[0]))
    recording.play(fake).assert_inconclusive("only 2 of the 3 Katib trials still have a pod")


def test_trials_that_a_network_policy_keeps_from_the_database_are_inconclusive(fake):
    spec = {"podSelector": {}, "policyTypes": ["Egress"]}
    fake.cluster.add(objects.new("networking.k8s.io/v1", "NetworkPolicy", "deny", "kf-conformance", spec=spec))
    Recording("experiment-no-database").play(fake).assert_inconclusive("may block egress from .* to katib-db-manager")


def test_trials_that_tie_may_be_named_either_way(fake):
    recording = Recording("experiment-healthy")
    lowest, _, highest = by_score(recording)
    recording.set_answer(lowest, recording.answer(lowest) | {"score": recording.answer(highest)["score"]})
    recording.play(fake).assert_passed()


def test_a_stopped_controller_is_named_though_its_webhook_for_pods_is_the_first_to_fail(fake):
    fake.cluster.serve("kubeflow.org/v1beta1", "Experiment")
    fake.cluster.fail("POST", "/pods$", 500, 'failed calling webhook "mutator.pod.katib.kubeflow.org": no endpoints')
    fake.scenario("kubeflow_katib").assert_inconclusive("Katib is installed, but no controller is behind it")
