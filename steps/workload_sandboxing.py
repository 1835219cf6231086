"""Steps of features/workload_sandboxing.feature."""

from pytest_bdd import given, parsers, then, when

from aiconform.checks.security import sandboxes
from aiconform.checks.security.sandboxes import Sandbox
from aiconform.errors import Inconclusive, require
from aiconform.kube.objects import Json
from aiconform.probes.pods import Probes


@given("a pod can be run on a kernel other than its node's", target_fixture="sandbox")
@then("a pod can be run on a kernel other than its node's")
def has_a_sandbox(probes: Probes) -> Sandbox:
    return sandboxes.find(probes)


@when(
    "a sandboxed pod searches for the host's data and for markers that other pods on its node have created",
    target_fixture="search",
)
def searches(sandbox: Sandbox) -> Json:
    return sandbox.search_for_leaks()


@then(parsers.parse("it finds no {things} but its own"))
def finds_nothing(sandbox: Sandbox, search: Json, things: str) -> None:
    found = list(search["found"][things])
    if things == "processes":  # a reachable localhost socket belongs to another pod's process
        found += search["found"]["sockets"]
    require(
        not found,
        f"a sandboxed pod under {sandboxes.title(sandbox.runtime)} sees {things} of the host or of another pod: "
        f"{', '.join(found)}",
    )
    if not search["finished"]:
        raise Inconclusive(
            "the sandboxed pod has more files than the test can search, so it may have missed files "
            "of the host or of other pods. Check whether a webhook or the sandbox mounts a large volume into the pod"
        )
