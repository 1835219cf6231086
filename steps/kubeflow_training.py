"""The steps of features/kubeflow_training.feature."""

from pytest_bdd import given, parsers, then, when

from aiconform.checks.operators.kubeflow_user import act_as_profile_user, unless_over_quota
from aiconform.checks.operators.training_job import TrainingJob
from aiconform.errors import Skip
from aiconform.framework.workspace import Workspace
from aiconform.probes.pods import Probes
from aiconform.providers import kubeflow
from aiconform.providers.kubeflow import Training
from aiconform.providers.operators.training_operator import TrainingOperator


@given("Kubeflow's training operator", target_fixture="trainer")
def a_trainer(workspace: Workspace) -> Training:
    return kubeflow.find_trainer(workspace)


@given("Kubeflow's training operator, in a release that has TensorFlow jobs", target_fixture="trainer")
def with_tensorflow(workspace: Workspace) -> Training:
    trainer = kubeflow.find_trainer(workspace)
    if not isinstance(trainer, TrainingOperator):
        raise Skip(f"{trainer.name} has no separate TensorFlow job to test; it uses one kind of job for all frameworks")
    return trainer


@when(parsers.parse("a {framework} job of {size:d} replicas is submitted"), target_fixture="job")
def submit(probes: Probes, trainer: Training, framework: str, size: int) -> TrainingJob:
    is_tensorflow = framework == "TensorFlow"
    act_as_profile_user(probes.workspace, trainer, "TFJob" if is_tensorflow else trainer.API[1])
    with unless_over_quota(probes.workspace):
        return TrainingJob(probes, trainer, size, tensorflow=is_tensorflow).start()


@then("its replicas connect to each other, using the addresses that the operator gives them")
def meet(job: TrainingJob) -> None:
    with unless_over_quota(job.workspace):
        job.require_replicas_connect()


@then("the job completes")
def completes(job: TrainingJob) -> None:
    with unless_over_quota(job.workspace):
        job.submission.await_success()
