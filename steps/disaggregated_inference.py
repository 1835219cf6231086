"""Steps of features/disaggregated_inference.feature."""

from pytest_bdd import given, parsers, then, when

from aiconform.checks.networking.completion_request import KEY
from aiconform.checks.networking.prefill_decode import TOKENS, PrefillDecode
from aiconform.errors import Inconclusive, SkipWithFinding, require
from aiconform.framework.workspace import Workspace
from aiconform.kube.objects import Json
from aiconform.probes.pods import Probes
from aiconform.runner.leases import Accelerators

# The token usage in a request's reply, and how much each phase's token counters increased.
Served = tuple[Json, dict[str, dict[str, float]]]
# The share of a phase's work that its own pods must do. It is not all, since prefill generates a first token.
MOST = 0.75


@given("the vendor's deployment with separate prefill and decode instances", target_fixture="deployment")
def their_deployment(workspace: Workspace, accelerators: Accelerators) -> PrefillDecode:
    deployment = PrefillDecode(workspace)
    accelerators.lock("the vendor's deployment")  # scaling it in parallel would distort the token counts
    deployment.instances()
    return deployment


def _rule_out_wrong_pods(usage: Json, increases: dict[str, dict[str, float]]) -> None:
    """Raise Inconclusive if the counters show that the config does not describe the pods that served the request."""
    prefill = increases["prefill"]
    decode = increases["decode"]
    if not any([*prefill.values(), *decode.values()]):
        raise Inconclusive(
            "the request was answered, but no prefill or decode pod counted a token of it. "
            f"Check that the url, model and headers under {KEY} lead to the pods that its podLabels select"
        )
    length = usage["completion_tokens"]
    if prefill["generated"] >= MOST * length and 0 < decode["generated"] <= (1 - MOST) * length:
        raise Inconclusive(
            f"the prefill pods generated the answer, and the decode pods only {decode['generated']:g} token(s), "
            f"as prefill does. Check whether {KEY}.prefill and {KEY}.decode are swapped"
        )


@when("one request is sent while the deployment is idle", target_fixture="served")
def one_request(probes: Probes, deployment: PrefillDecode) -> Served:
    usage, increases = deployment.request(probes)
    if usage["completion_tokens"] < TOKENS / 2:
        raise Inconclusive(
            f"the model generated only {usage['completion_tokens']} of the {TOKENS} tokens requested, which is too few "
            "to tell prefill from decode by their token counters. Use a model server that honours ignore_eos"
        )
    _rule_out_wrong_pods(usage, increases)
    return usage, increases


@then("the prefill instances process the prompt, and do not generate the answer")
def prefill_reads(served: Served) -> None:
    usage, increases = served
    prefill = increases["prefill"]
    require(
        prefill["prompt"] >= MOST * usage["prompt_tokens"],
        f"the request did not pass through prefill: the prefill pods counted {prefill['prompt']:g} of "
        f"the prompt's {usage['prompt_tokens']} tokens, and should count at least {MOST:.0%}. "
        "A missing or wrong request header can cause this, such as x-prefiller-host-port for llm-d's routing "
        f"sidecar: see {KEY}.headers",
    )
    advice = "" if increases["decode"]["generated"] else f". Check that {KEY}.url is the router's, and not prefill's"
    require(
        prefill["generated"] <= (1 - MOST) * usage["completion_tokens"],
        f"prefill does the work of decode: the prefill pods generated {prefill['generated']:g} tokens for "
        f"an answer of {usage['completion_tokens']}, and should generate at most {1 - MOST:.0%}{advice}",
    )


@then("the decode instances generate the answer")
def decode_generates(served: Served) -> None:
    usage, increases = served
    generated = increases["decode"]["generated"]
    length = usage["completion_tokens"]
    require(
        generated >= MOST * length,
        f"the decode pods generated {generated:g} of the answer's {length} tokens, "
        f"and should generate at least {MOST:.0%}",
    )


@then("the decode instances receive the processed prompt from prefill, if their metrics track such transfers")
def decode_is_handed(workspace: Workspace, served: Served) -> None:
    usage, increases = served
    transferred = increases["decode"].get("transferred")
    if transferred is None:
        workspace.observe(
            "the decode pods have no counter of tokens transferred from prefill, "
            "so whether they processed the prompt again cannot be determined"
        )
        return
    require(
        transferred != 0,
        "the decode pods received no prompt tokens from prefill (their counter of transferred tokens did not "
        "increase), so they processed the prompt again",
    )
    require(  # only half, since the cache is transferred in whole blocks
        transferred >= usage["prompt_tokens"] / 2,
        f"the decode pods received only {transferred:g} of the prompt's {usage['prompt_tokens']} tokens from prefill, "
        "and should receive at least half, so they processed most of the prompt again",
    )


@given("the config allows scaling the deployment")
def may_scale(accelerators: Accelerators, deployment: PrefillDecode) -> None:
    if not deployment.settings.may_scale:
        raise SkipWithFinding(
            f"independent scaling of prefill and decode was not tested. It is tested only if {KEY}.mayScale is set"
        )
    accelerators.lease_all(bool)  # the new replica may take any free accelerator


@then(parsers.parse("{phase} can gain a replica while {other} stays unchanged"))
def grows_alone(deployment: PrefillDecode, phase: str, other: str) -> None:
    replicas = deployment.replicas(other)
    pods = set(deployment.pods(other))
    with deployment.grown(phase):
        deployment.require_unchanged(other, replicas, pods)
