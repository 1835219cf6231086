"""A random search by Katib, checked against what its trials printed."""

import math
from typing import Self

from aiconform.checks.operators import reconcile
from aiconform.checks.operators.job import KubeflowJob
from aiconform.errors import Inconclusive, require
from aiconform.kube.objects import Json
from aiconform.probes.pods import Probes
from aiconform.providers.operators.katib import Katib
from aiconform.suite import MANIFESTS

TRIAL_LABEL = "batch.kubernetes.io/job-name"  # a trial's Job has the trial's name


class RandomSearch:
    experiment: KubeflowJob
    _space: Json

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
        pod = self._probes.plain_pod("trial", ["python3", "-c", program, self.workspace.nonce])
        wanted = katib.resource("random-search", pod["spec"], trials=self.trials)
        self._space = wanted["spec"]["parameters"][0]["feasibleSpace"]
        with reconcile.fail_if_webhook_down(katib):
            reconcile.require_admissible(self._probes, pod)
        self.experiment = KubeflowJob(self._probes, katib, wanted).start()
        return self

    def require_trial_count_reached(self) -> None:
        reason = self.experiment.await_success().get("reason")
        require(
            reason == "ExperimentMaxTrialsReached", f"it succeeded for another reason than its trial count: {reason}"
        )

    def require_succeeded_trials(self) -> None:
        """Trials that fail count towards the trial count too."""
        counts = {key: value for key, value in self.experiment.status().items() if key.startswith("trial")}
        require(counts.get("trialsSucceeded") == self.trials, f"not all {self.trials} trials succeeded: {counts}")

    def require_best_trial(self) -> None:
        def printed() -> dict[str, Json]:
            return {
                pod["metadata"]["labels"][TRIAL_LABEL]: self.experiment.answer(pod) for pod in self.experiment.pods()
            }

        answers = self.workspace.wait("the trials' output", printed, self.workspace.timeouts.reconcile)
        if len(answers) < self.trials:
            raise Inconclusive(f"only {len(answers)} of the {self.trials} trials still have a pod to read")
        for trial, answer in answers.items():
            self.workspace.observe(f"trial {trial} printed x={answer['x']} score={answer['score']}")
        check_best(self.experiment.status().get("currentOptimalTrial", {}), answers, self._space)


def _is_close(reported: str | None, printed: float) -> bool:
    try:
        return math.isclose(float(reported or "nan"), printed)
    except ValueError:
        return False


def check_best(best: Json, answers: dict[str, Json], space: Json) -> None:
    tried = [answer["x"] for answer in answers.values()]
    require(all(float(space["min"]) <= x <= float(space["max"]) for x in tried), f"{tried} is outside of {space}")
    require(len(set(tried)) > 1, f"every trial was given x={tried[0]}, which is no search")
    name, top = best.get("bestTrialName"), max(answer["score"] for answer in answers.values())
    require(
        name in answers and answers[name]["score"] == top,
        f"the best trial is given as {name}, which did not print {top}",
    )
    score = next((m.get("max") for m in best.get("observation", {}).get("metrics", []) if m["name"] == "score"), None)
    x = next((p["value"] for p in best.get("parameterAssignments", []) if p["name"] == "x"), None)
    agrees = _is_close(score, top) and _is_close(x, answers[str(name)]["x"])
    require(agrees, f"the best trial is given with x={x} and score={score}, but printed {answers[str(name)]}")
