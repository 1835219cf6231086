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


@when("such a pod searches beside neighbours that can find their own marks", target_fixture="search")
def searches(sandbox: Sandbox) -> Json:
    return sandbox.look_around()


@then(parsers.parse("it finds no {things} but its own"))
def finds_nothing(sandbox: Sandbox, search: Json, things: str) -> None:
    found = search["found"][things] + search["found"]["sockets"] * (things == "processes")
    require(not found, f"a pod under {sandboxes.title(sandbox.runtime)} sees {things} of others: {', '.join(found)}")
    if not search["finished"]:
        raise Inconclusive("the pod sees more files than the probe searches")
