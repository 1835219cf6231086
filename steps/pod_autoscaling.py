from pytest_bdd import given, parsers, then, when

from aiconform.providers import scaling
from aiconform.providers.replicas import MOST, Replicas
from aiconform.providers.workspace import Workspace
from fixtures.accelerators import Accelerators


@given(
    parsers.parse(
        "an autoscaled model server on an accelerator, with a queue depth of {depth:d} and a target of {target:d}"
    ),
    target_fixture="replicas",
)
def autoscaled_server(workspace: Workspace, accelerators: Accelerators, depth: int, target: int) -> Replicas:
    scaler = scaling.find(workspace)
    return Replicas(accelerators.lease_any(MOST), scaler, depth, target).start()


@then("it stays at 1 replica")
def stays(replicas: Replicas) -> None:
    replicas.require_still()


@when(parsers.parse("the queue depth becomes {depth:d}"))
def set_depth(replicas: Replicas, depth: int) -> None:
    replicas.set_depth(depth)


@then(parsers.re(r"it scales to (?P<count>\d+) replicas?"), converters={"count": int})
def scales(replicas: Replicas, count: int) -> None:
    replicas.require_scaled(count)
