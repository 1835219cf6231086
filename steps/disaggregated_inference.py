from pytest_bdd import given, parsers, then, when

from aiconform.checks.networking.prefill_decode import KEY, TOKENS, PrefillDecode
from aiconform.errors import Inconclusive, SkipWithFinding, require
from aiconform.framework.workspace import Workspace
from aiconform.kube.objects import Json
from aiconform.probes.pods import Probes
from aiconform.runner.leases import Accelerators

Served = tuple[Json, dict[str, dict[str, float]]]


@given("the vendor's deployment with separate prefill and decode instances", target_fixture="deployment")
def their_deployment(workspace: Workspace, accelerators: Accelerators) -> PrefillDecode:
    deployment = PrefillDecode(workspace)
    accelerators.lock("the vendor's deployment")  # a replica that comes or goes would spoil the counts
    deployment.instances()
    return deployment


@when("one request is sent while the deployment is idle", target_fixture="served")
def one_request(probes: Probes, deployment: PrefillDecode) -> Served:
    usage, rises = deployment.request(probes)
    if usage["completion_tokens"] < TOKENS / 2:
        raise Inconclusive(f"the answer had {usage['completion_tokens']} tokens, too few to tell the phases apart")
    return usage, rises


@then("the prefill instances count its prompt, and do not generate its answer")
def prefill_reads(served: Served) -> None:
    usage, prefill = served[0], served[1]["prefill"]
    said = f"prefill counted {prefill['prompt']:g} of the prompt's {usage['prompt_tokens']} tokens"
    require(prefill["prompt"] >= usage["prompt_tokens"] / 2, f"the request did not pass through prefill: {said}")
    said = f"it generated {prefill['generated']:g} tokens, and the answer has {usage['completion_tokens']}"
    require(prefill["generated"] < usage["completion_tokens"] / 2, f"prefill does the work of decode: {said}")


@then("the decode instances generate its answer")
def decode_generates(served: Served) -> None:
    generated, length = served[1]["decode"]["generated"], served[0]["completion_tokens"]
    require(generated >= length / 2, f"decode generated {generated:g} of the answer's {length} tokens")


@then("where they count the prompt that they were handed, they were handed it")
def decode_is_handed(workspace: Workspace, served: Served) -> None:
    if (handed := served[1]["decode"].get("transferred")) is None:
        workspace.observe("decode has no counter of transferred tokens, so it may have read the prompt again")
    require(handed != 0, "decode was handed none of the prompt, so it did the work of prefill again")


@given("the suite may scale it")
def may_scale(accelerators: Accelerators, deployment: PrefillDecode) -> None:
    if not deployment.settings.may_scale:
        raise SkipWithFinding(f"the suite changes the deployment only if {KEY}.mayScale is set")
    accelerators.lease_all(bool)  # the new replica takes a device wherever it finds one


@then(parsers.parse("{phase} gains a replica while {other} stays as it is"))
def grows_alone(deployment: PrefillDecode, phase: str, other: str) -> None:
    replicas, pods = deployment.replicas(other), set(deployment.pods(other))
    with deployment.grown(phase):
        deployment.require_unchanged(other, replicas, pods)
