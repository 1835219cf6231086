"""A distributed training job whose replicas have only the operator's settings to find each other by."""

from typing import Self

from aiconform.checks.operators import reconcile
from aiconform.checks.operators.job import KubeflowJob
from aiconform.errors import Inconclusive, Violation, require
from aiconform.kube.objects import Json, name_of
from aiconform.kube.wait import NotYet, Timeout
from aiconform.probes.pods import Probes
from aiconform.providers.kubeflow import Training
from aiconform.providers.operators.training_operator import TrainingOperator
from aiconform.suite import MANIFESTS


class TrainingJob:
    submission: KubeflowJob

    def __init__(self, probes: Probes, operator: Training, size: int, *, tensorflow: bool = False) -> None:
        self.probes, self.workspace, self.size = probes, probes.workspace, size
        self._operator = operator
        self._is_tensorflow = tensorflow

    def start(self) -> Self:
        """Create the job."""
        probes = self.probes
        operator = self._operator
        program = (MANIFESTS / "kubeflow/replica.py").read_text()
        pod = probes.plain_pod("replica", ["python3", "-c", program, self.workspace.nonce])
        with reconcile.fail_if_webhook_down(operator):
            reconcile.require_admissible(probes, pod)
            operator.prepare(pod["spec"])
        if self._is_tensorflow and isinstance(operator, TrainingOperator):
            wanted = operator.tf_job("tfjob", pod["spec"], self.size)
        else:
            wanted = operator.resource("", pod["spec"], nodes=self.size)
        wanted["metadata"]["name"] = f"{wanted['kind'].lower()}-meet"
        self.submission = KubeflowJob(probes, operator, wanted).start()
        return self

    def require_meeting(self) -> None:
        submission, workspace = self.submission, self.workspace

        def created() -> list[Json]:
            status = submission.status()
            if len(pods := submission.pods()) < self.size:
                raise NotYet(f"it has {len(pods)} of {self.size} pods; its status is {status or 'empty'}")
            return pods

        def answers() -> dict[str, Json]:
            submission.status()
            return {name_of(pod): submission.answer(pod) for pod in pods}

        def met() -> dict[str, Json]:
            for name, answer in (said := answers()).items():
                require(
                    "unset" not in answer, f"the operator gave pod {name} no usable settings: {answer.get('unset')}"
                )
                if "met" not in answer:
                    raise NotYet(f"pod {name} {answer['waiting']}")
            return said

        lacking = "the operator did not create the replicas"
        pods = reconcile.wait_reconciled(self.probes, submission.resource, "the job's pods", created, lacking)
        reconcile.await_start(self.probes, submission.resource)
        first = workspace.wait("the replicas to say their settings", answers, workspace.timeouts.reconcile)
        places = sorted((a["rank"], a["size"]) for a in first.values() if "rank" in a)
        is_whole = len(places) < self.size or places == [(rank, self.size) for rank in range(self.size)]
        require(is_whole, f"the {self.size} replicas were given these ranks and sizes: {places}")
        try:
            said = workspace.wait("the replicas to find each other", met, workspace.timeouts.reconcile)
        except Timeout as error:
            reconcile.await_start(self.probes, submission.resource)  # a quota may have refused a Service
            if any(answer.get("unresolved") for answer in answers().values()):
                raise Violation(f"an address that the operator gave does not resolve: {error}") from error
            raise Inconclusive(
                f"{error}. Does a NetworkPolicy cut pods of one namespace off from each other?"
            ) from error
        for name, answer in said.items():
            workspace.observe(f"pod {name} is rank {answer['rank']} by {answer['source']}, and met {answer['met']}")
