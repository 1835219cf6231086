"""The steps of features/pod_autoscaling.feature."""

from pytest_bdd import given, parsers, then, when

from aiconform.checks.scheduling.hpa import MAX_REPLICAS, AutoscaledDeployment, ModelServers
from aiconform.checks.scheduling.hpa_proportion import ProportionCheck
from aiconform.framework.workspace import Workspace
from aiconform.probes.pods import Probes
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
    need = UpTo(MAX_REPLICAS)
    need.candidates(accelerators.inventory)  # it raises at once if there is no accelerator to lease
    servers = ModelServers(accelerators.probes, scaler, depth)
    servers.await_metric_without_accelerator()
    return AutoscaledDeployment(accelerators.acquire(need), scaler, depth, target).start(servers)


@then("the model server stays at 1 replica")
def stays(replicas: AutoscaledDeployment) -> None:
    replicas.require_no_scaling()


@when(parsers.parse("the queue depth becomes {depth:d}"))
def set_depth(replicas: AutoscaledDeployment, depth: int) -> None:
    replicas.set_depth(depth)


@then(parsers.re(r"the model server scales to (?P<count>\d+) replicas?"), converters={"count": int})
def scales(replicas: AutoscaledDeployment, count: int) -> None:
    replicas.require_scaled(count)


@given(
    parsers.parse(
        "an autoscaled model server that may have {most:d} replicas, "
        "with a queue depth of {depth:d} and a target of {target:d}"
    ),
    target_fixture="proportion",
)
def server_with_room(probes: Probes, most: int, depth: int, target: int) -> ProportionCheck:
    scaler = pod_autoscalers.find(probes.workspace)
    return ProportionCheck(probes, scaler, idle_depth=depth, target=target, most=most).start()


@then("the autoscaler reads that queue depth")
def reads(proportion: ProportionCheck) -> None:
    proportion.require_true_reading()


@when(parsers.parse("the load becomes {load:d}"))
def set_load(proportion: ProportionCheck, load: int) -> None:
    proportion.set_load(load)


@then("the model server settles at as many replicas as that load needs")
def settles(proportion: ProportionCheck) -> None:
    proportion.require_settled()
