"""Runs a random search with Katib, and checks its result against what the trials printed."""

import math
from typing import Self

from aiconform.checks.operators import reconcile
from aiconform.checks.operators.job import KATIBS_COLLECTOR, KubeflowJob, describe_phases
from aiconform.errors import Inconclusive, Violation, require
from aiconform.framework.labels import ROLE
from aiconform.kube.objects import Json, flow_yaml, name_of
from aiconform.probes.pods import Probes
from aiconform.providers.operators.katib import Katib
from aiconform.suite import MANIFESTS

TRIAL_LABEL = "batch.kubernetes.io/job-name"  # a trial's Job has the trial's name


class RandomSearch:
    """A Katib Experiment in which each trial gets a random parameter x, and prints it with a score."""

    experiment: KubeflowJob
    _space: Json  # the minimum and maximum of x

    def __init__(self, probes: Probes, katib: Katib, trials: int) -> None:
        self.workspace = probes.workspace
        self.trials = trials
        self._probes = probes
        self._katib = katib

    def start(self) -> Self:
        """Create the Experiment."""
        katib = self._katib
        self.workspace.run_namespace.require_labels(katib.name, katib.NAMESPACE_LABELS)
        program = (MANIFESTS / "kubeflow/trial.py").read_text()
        with reconcile.fail_if_webhook_down(katib):  # building a pod takes a dry run, which Katib's webhook sees
            pod = self._probes.plain_pod("trial", ["python3", "-c", program, self.workspace.nonce])
            reconcile.require_admissible(self._probes, pod)
        wanted = katib.resource("random-search", pod["spec"], trials=self.trials)
        self._space = wanted["spec"]["parameters"][0]["feasibleSpace"]
        self.experiment = KubeflowJob(self._probes, katib, wanted).start()
        return self

    def require_trial_count_reached(self) -> None:
        """Require that the Experiment succeeds because it has run its maximum number of trials."""
        try:
            with self.experiment.unless_pods_deleted():
                reason = self.experiment.await_reported_success().get("reason")
        except Violation as error:
            error.remedy = error.remedy or self._collector_remedy()
            raise
        require(
            reason == "ExperimentMaxTrialsReached",
            f"the Katib Experiment should have succeeded by running all of its trials (ExperimentMaxTrialsReached), "
            f"but its reason is {reason}",
        )

    def require_succeeded_trials(self) -> None:
        """Require that every trial succeeded, by the status and by its pod. Failed trials count to the maximum too."""
        experiment = self.experiment
        counts = {key: value for key, value in experiment.status().items() if key.startswith("trial")}
        pods = experiment.pods()
        succeeded = [pod for pod in pods if pod["status"].get("phase") == "Succeeded"]
        seen = describe_phases(pods) or "it has no pod"
        # These are not raised by `require`, because an evicted or deleted pod would explain them.
        with experiment.unless_pods_deleted():
            if counts.get("trialsSucceeded") != self.trials:
                reconcile.await_start(self._probes, experiment.resource)  # Inconclusive if the cluster stopped a pod
                with reconcile.unless_blocked(self._katib, experiment.resource):
                    raise Violation(
                        f"not all {self.trials} trials succeeded; the Katib Experiment's status reports "
                        f"{flow_yaml(counts)}, and {seen}",
                        remedy=self._collector_remedy(),
                    )
            if len(succeeded) < self.trials:
                raise Violation(f"Katib reports that {self.trials} trials succeeded, but {len(succeeded)} did: {seen}")

    def require_best_trial(self) -> None:
        """Require that the Experiment's best trial agrees with the logs of the trials' pods."""

        def printed() -> dict[str, Json]:
            return {
                pod["metadata"]["labels"][TRIAL_LABEL]: self.experiment.answer(pod) for pod in self.experiment.pods()
            }

        what = "each Katib trial's pod to print its score"
        answers = self.workspace.wait(what, printed, self.workspace.timeouts.reconcile)
        if len(answers) < self.trials:
            raise Inconclusive(
                f"only {len(answers)} of the {self.trials} Katib trials still have a pod, so the best trial cannot be "
                "checked against their logs. Does something delete finished pods?"
            )
        require(
            len(answers) == self.trials, f"Katib ran {len(answers)} trials, but the Experiment asks for {self.trials}"
        )
        for trial, answer in answers.items():
            self.workspace.observe(f"trial {trial} printed x={answer['x']} score={answer['score']}")
        check_best(self.experiment.status().get("currentOptimalTrial", {}), answers, self._space)

    def _collector_remedy(self) -> str:
        """Return what to do if a trial's metrics collector is missing or has failed."""
        # The webhook that adds the collector also adds the Experiment's label, so that cannot select the pods.
        for pod in self.workspace.pods(f"{ROLE}=trial"):
            if not reconcile.container_with_nonce(self.workspace, pod):
                continue
            if all(container["name"] != KATIBS_COLLECTOR for container in pod["spec"]["containers"]):
                return (
                    f"Pod {name_of(pod)} has no metrics collector. Check that the webhook "
                    "mutator.pod.katib.kubeflow.org is installed, and selects the namespace."
                )
            for status in pod["status"].get("containerStatuses", []):
                if status["name"] == KATIBS_COLLECTOR and status["state"].get("terminated", {}).get("exitCode"):
                    return (
                        f"The metrics collector of pod {name_of(pod)} failed. Check that katib-db-manager and its "
                        "database are running."
                    )
        return ""


def _is_close(reported: str | None, printed: float) -> bool:
    """Return whether a value in Katib's status is a number, and equals the printed one but for rounding."""
    try:
        return math.isclose(float(reported or "nan"), printed)
    except ValueError:
        return False


def check_best(best: Json, answers: dict[str, Json], space: Json) -> None:
    """Require that the trials searched `space`, and that `best` reports the one that printed the highest score."""
    tried = [answer["x"] for answer in answers.values()]
    require(
        all(float(space["min"]) <= x <= float(space["max"]) for x in tried),
        f"Katib gave its trials the parameter values {flow_yaml(tried)}, "
        f"and at least one is outside of the search space {flow_yaml(space)}",
    )
    require(len(set(tried)) > 1, f"Katib did no search: it gave every trial the same parameter value, x={tried[0]}")

    name = best.get("bestTrialName")
    top_score = max(answer["score"] for answer in answers.values())
    require(
        name in answers and answers[name]["score"] == top_score,
        f"Katib reports the best trial as {name}, but that trial did not print the highest score, {top_score}",
    )

    metrics = best.get("observation", {}).get("metrics", [])
    score = next((metric.get("max") for metric in metrics if metric["name"] == "score"), None)
    x = next((entry["value"] for entry in best.get("parameterAssignments", []) if entry["name"] == "x"), None)
    printed = answers[str(name)]
    require(
        _is_close(score, top_score) and _is_close(x, printed["x"]),
        f"Katib reports the best trial with x={x} and score={score}, but that trial printed {flow_yaml(printed)}",
    )
