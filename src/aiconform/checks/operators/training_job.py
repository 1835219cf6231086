"""Checks that the replicas of a distributed training job find each other through the operator's settings."""

import itertools
from typing import Self

from aiconform.checks.operators import reconcile
from aiconform.checks.operators.job import KubeflowJob, describe_phases, reports_success
from aiconform.errors import Inconclusive, Violation, require
from aiconform.framework.network_policies import Connection, Peer, inconclusive_if_blocked
from aiconform.kube.objects import Json, flow_yaml, name_of
from aiconform.kube.wait import NotYet, Timeout
from aiconform.probes.pods import DidNotStart, Probes
from aiconform.providers.kubeflow import Training
from aiconform.providers.operators.training_operator import TrainingOperator
from aiconform.suite import MANIFESTS

WAITS_FOR_MASTER = "init-pytorch"  # the Training Operator adds this init container to each PyTorch worker


class TrainingJob:
    """A training job whose replicas know of each other only from the environment variables that the operator sets."""

    submission: KubeflowJob

    def __init__(self, probes: Probes, operator: Training, size: int, *, tensorflow: bool = False) -> None:
        self.probes = probes
        self.workspace = probes.workspace
        self.size = size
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

    def require_replicas_connect(self) -> None:
        """Require that the operator creates every replica, gives each its own rank, and that they connect."""
        with self.submission.unless_pods_deleted():
            self._require_replicas_connect()

    def _require_replicas_connect(self) -> None:
        submission = self.submission
        workspace = self.workspace
        title = reconcile.title_of(submission.resource)

        def created() -> list[Json]:
            status = submission.status()
            pods = submission.pods()
            if len(pods) < self.size and reports_success(status):
                state = f"it has completed, and has {len(pods)} of {self.size} pods"
                raise NotYet(state, Violation(f"the training operator did not create the replicas of {title}: {state}"))
            if len(pods) < self.size:
                raise NotYet(f"it has {len(pods)} of {self.size} pods; its status is {flow_yaml(status or 'empty')}")
            return pods

        def answers() -> dict[str, Json]:
            if reports_success(submission.status()):
                submission.require_pods_agree()
            return {name_of(pod): submission.answer(pod) for pod in pods}

        def connected() -> dict[str, Json]:
            latest = answers()
            for name, answer in latest.items():
                require(
                    "unset" not in answer,
                    f"the operator did not give pod {name} the environment variables that it needs to find the other "
                    f"replicas, such as TF_CONFIG or MASTER_ADDR: {flow_yaml(answer.get('unset'))}",
                )
                if "met" not in answer:
                    raise NotYet(f"pod {name} {answer['waiting']}")
            return latest

        pods = reconcile.wait_reconciled(
            self.probes,
            submission.resource,
            f"{title} to have a pod for each replica",
            created,
            otherwise="the training operator did not create the replicas",
        )
        self._await_start()
        first = workspace.wait(f"each replica of {title} to print its rank", answers, workspace.timeouts.reconcile)
        self._require_distinct_ranks(first)
        pairs = itertools.permutations(map(Peer.of, pods), 2)
        with inconclusive_if_blocked(workspace, *(Connection(*pair, None, uses_dns=True) for pair in pairs)):
            try:
                what = f"the replicas of {title} to connect to each other"
                final = workspace.wait(what, connected, workspace.timeouts.reconcile)
            except Timeout as error:
                reconcile.await_start(self.probes, submission.resource)  # a quota may have denied a Service
                if failed := [pod for pod in submission.pods() if pod["status"].get("phase") == "Failed"]:
                    raise Inconclusive(  # a pod that has ended has no DNS record, through no fault of the operator
                        f"a replica of {title} ended before it could connect: {describe_phases(failed)}. See its log"
                    ) from error
                if any(answer.get("unresolved") for answer in answers().values()):
                    raise Violation(
                        f"a replica's host name, as the operator set it, does not resolve in DNS: {error}"
                    ) from error
                raise
        for name, answer in final.items():
            workspace.observe(
                f"pod {name} has rank {answer['rank']}, and connected to the ranks {flow_yaml(answer['met'])} "
                f"through {answer['source']}"
            )

    def _await_start(self) -> None:
        """Wait until the replicas have started, and explain it if a worker is still waiting for its master."""
        try:
            reconcile.await_start(self.probes, self.submission.resource)
        except (Timeout, DidNotStart) as error:
            for pod in self.submission.pods():
                states = {one["name"]: one["state"] for one in pod["status"].get("initContainerStatuses", [])}
                state = states.get(WAITS_FOR_MASTER, {})
                if "running" in state or state.get("terminated", {}).get("exitCode"):
                    raise Inconclusive(
                        f"pod {name_of(pod)} did not get past the init container {WAITS_FOR_MASTER}, which waits for "
                        f"the master's host name to resolve: {error}",
                        remedy="Check that the master is running, that the job has its Services, and cluster DNS.",
                    ) from error
            raise

    def _require_distinct_ranks(self, answers: dict[str, Json]) -> None:
        """Require that the ranks count up from 0, and that each replica was given the job's size."""
        given = sorted((answer["rank"], answer["size"]) for answer in answers.values() if "rank" in answer)
        if len(given) < self.size:  # a replica has no settings at all, which the next wait reports
            return
        expected = [(rank, self.size) for rank in range(self.size)]
        require(
            given == expected,
            f"the training operator gave the job's replicas the wrong (rank, world size) pairs: {flow_yaml(given)}; "
            f"expected {flow_yaml(expected)}",
        )
