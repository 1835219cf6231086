"""The steps of features/pod_autoscaling.feature."""

from pytest_bdd import given, parsers, then, when

from aiconform.checks.scheduling.hpa import MAX_REPLICAS, AutoscaledDeployment
from aiconform.framework.workspace import Workspace
from aiconform.providers import pod_autoscalers
from aiconform.runner.leases import Accelerators
from aiconform.runner.needs import UpTo


@given(
    parsers.parse(
        "an autoscaled model server on an accelerator, with a queue depth of {depth:d} and a target of {target:d}"
    ),
    target_fixture="replicas",
)
def autoscaled_server(
    workspace: Workspace, accelerators: Accelerators, depth: int, target: int
) -> AutoscaledDeployment:
    scaler = pod_autoscalers.find(workspace)
    return AutoscaledDeployment(accelerators.acquire(UpTo(MAX_REPLICAS)), scaler, depth, target).start()


@then("the model server stays at 1 replica")
def stays(replicas: AutoscaledDeployment) -> None:
    replicas.require_no_scaling()


@when(parsers.parse("the queue depth becomes {depth:d}"))
def set_depth(replicas: AutoscaledDeployment, depth: int) -> None:
    replicas.set_depth(depth)


@then(parsers.re(r"the model server scales to (?P<count>\d+) replicas?"), converters={"count": int})
def scales(replicas: AutoscaledDeployment, count: int) -> None:
    replicas.require_scaled(count)
