"""Jobs that end: how many pods they ran, and what follows if something deletes each pod that has succeeded."""

import json

import pytest

from tests.fake_cluster import objects
from tests.fake_cluster.kubelet import terminated
from tests.fake_cluster.operators import FakeTrainer

TORCH = ("kubeflow_training", "A PyTorch job")
COMPLETE = {"conditions": [{"type": "Complete", "status": "True"}]}
FAILED = {"conditions": [{"type": "Failed", "status": "True"}]}


@pytest.fixture
def trainer(fake):
    """An operator whose two replicas meet and end as soon as they start."""
    trainer = FakeTrainer(fake)
    trainer.replicas = 2

    def output(container):
        answer = {"rank": int(container.pod_name[-1]) % 2, "size": 2, "met": [0], "source": "PET_MASTER_ADDR"}
        return f"aiconform {container.spec['command'][-1]} {json.dumps(answer)}\n"

    fake.kubelet.output = output
    fake.kubelet.state = lambda container: None if container.pod is trainer.pod else terminated()
    return trainer


def add_janitor(fake, trainer, status):
    """Delete succeeded pods before anything can read them. The job then has `status`, and gets no new pod."""

    def sweep():
        for pod in fake.cluster.all("Pod"):
            if pod["status"]["phase"] == "Succeeded":
                metadata = pod["metadata"]
                about = {"kind": "Pod", "name": metadata["name"], "uid": metadata["uid"]}
                event = objects.new("v1", "Event", metadata["name"], metadata["namespace"], involvedObject=about)
                fake.cluster.add(event | {"reason": "Started", "message": "Started container", "type": "Normal"})
                for deployment in fake.cluster.all("Deployment"):
                    deployment["spec"]["replicas"] = 0
                fake.cluster.terminate(pod)
                trainer.status = lambda *_: status

    fake.kubelet.start_seconds = 0
    fake.cluster.controllers.append(sweep)


def test_with_no_janitor_the_job_passes(fake, trainer):
    fake.scenario(*TORCH).assert_passed("Complete")


@pytest.mark.parametrize("status", [COMPLETE, FAILED, {}], ids=["complete", "counted as failed", "never noticed"])
def test_pods_that_are_deleted_before_they_are_read_do_not_fail_the_operator(fake, trainer, status):
    add_janitor(fake, trainer, status)
    fake.scenario(*TORCH).assert_inconclusive("were deleted during the scenario.*If something deletes finished pods")


@pytest.mark.parametrize("replicas", [0, 1])
def test_a_job_that_completes_without_its_replicas_fails(fake, trainer, replicas):
    trainer.replicas = replicas
    trainer.status = lambda *_: COMPLETE
    fake.scenario(*TORCH).assert_failed(f"did not create the replicas.* {replicas} of 2 pods")


def test_a_replica_too_many_fails(fake, trainer):
    trainer.replicas = 3
    fake.scenario(*TORCH).assert_failed("wrong .rank, world size. pairs")


def test_a_short_job_whose_pod_is_deleted_still_shows_the_operators_status(fake):
    trainer = FakeTrainer(fake)
    is_done = []

    def sweep():
        for pod in fake.cluster.all("Pod", "short"):
            if pod["status"]["phase"] == "Succeeded":
                is_done.append(True)
                fake.cluster.one("Deployment", "short")["spec"]["replicas"] = 0  # a Job would not replace it
                fake.cluster.terminate(pod)

    fake.cluster.controllers.append(sweep)
    trainer.status = lambda job, pods: COMPLETE if is_done and "short" in job["metadata"]["name"] else {}
    fake.scenario("robust_controller", "reconciled into work").assert_passed("Complete")
