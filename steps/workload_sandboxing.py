"""Steps of features/workload_sandboxing.feature."""

from pytest_bdd import given, parsers, then, when

from aiconform.checks.security import sandbox_leaks, sandboxes
from aiconform.checks.security.sandboxes import Sandbox
from aiconform.kube.objects import Json
from aiconform.probes.pods import Probes


@given("a pod can be run on a kernel other than its node's", target_fixture="sandbox")
@then("a pod can be run on a kernel other than its node's", target_fixture="sandbox")
def has_a_sandbox(probes: Probes) -> Sandbox:
    return sandboxes.find(probes)


@then("the same is true on the other sampled nodes that offer this sandbox")
def other_nodes_too(sandbox: Sandbox) -> None:
    sandbox.require_own_kernel_on_other_nodes()


@when(
    "a sandboxed pod searches for the host's data and for markers that other pods on its node have created",
    target_fixture="search",
)
def searches(sandbox: Sandbox) -> Json:
    return sandbox.search_for_leaks()


@then(parsers.parse("it finds no {things} but its own"))
def finds_nothing(sandbox: Sandbox, search: Json, things: str) -> None:
    sandbox_leaks.require_none(sandbox, [search, *sandbox.search_other_nodes()], things)
