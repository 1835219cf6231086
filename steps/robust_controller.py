"""The steps of features/robust_controller.feature."""

from datetime import UTC, datetime, timedelta

from pytest_bdd import given, then, when

from aiconform.checks.operators.custom_resource import OperatorWorkload
from aiconform.errors import Inconclusive, Violation, require
from aiconform.kube import webhooks
from aiconform.kube.objects import Json, is_true, name_of
from aiconform.probes.pods import Probes
from aiconform.providers import operators

RECENTLY = timedelta(minutes=10)
TOO_MANY_RESTARTS = 3


@given("an AI operator", target_fixture="work")
def an_operator(probes: Probes) -> OperatorWorkload:
    work = OperatorWorkload(probes, operators.find(probes.workspace)).start()
    work.require_pods()
    return work


def _ailment(pod: Json) -> str | None:
    if not is_true(pod["status"], "Ready"):
        return f"pod {name_of(pod)} is {pod['status']['phase']} and not ready"
    for status in pod["status"].get("containerStatuses", []):
        ended = status.get("lastState", {}).get("terminated", {}).get("finishedAt")
        is_recent = ended and datetime.now(UTC) - datetime.fromisoformat(ended) < RECENTLY
        if is_recent and status["restartCount"] >= TOO_MANY_RESTARTS:
            return f"pod {name_of(pod)} has restarted {status['restartCount']} times, last at {ended}"
    return None


@then("its pods are ready, and are not restarting")
def healthy(work: OperatorWorkload) -> None:
    def live_pods() -> list[Json]:  # an evicted pod stays listed after it has been replaced
        return [pod for pod in work.operator.pods() if pod["status"]["phase"] not in ("Succeeded", "Failed")]

    def unhealthy(pods: list[Json]) -> str | None:
        return next(filter(None, map(_ailment, pods)), None) if pods else "all have ended"

    pods = work.workspace.expect("the operator to be healthy", live_pods, unhealthy, work.workspace.timeouts.reconcile)
    work.workspace.observe(f"ready: {', '.join(map(name_of, pods))}")


@when("one of its resources is created, with a nonce")
def submit(work: OperatorWorkload) -> None:
    work.submit()


@then("a pod of that resource prints the proof of the nonce")
@then("a new pod prints the proof of the nonce")
def prints_proof(work: OperatorWorkload) -> None:
    work.require_output()


@given("it has a webhook for its resource", target_fixture="own")
def has_webhook(work: OperatorWorkload) -> list[str]:
    if not (own := work.own_webhooks()):
        kind = work.resource["kind"]
        raise Inconclusive(f"the operator is installed without webhooks for {kind}. {work.operator.webhook_advice}")
    work.workspace.observe(f"its own webhooks: {', '.join(own)}")
    return own


@then("a good resource is accepted")
def good_is_accepted(work: OperatorWorkload, own: list[str]) -> None:
    if refusal := work.dry_run_denial(valid=True):
        # A built-in resource may not suit every release or setup of its product.
        is_described = isinstance(work.operator, operators.Configured)
        if is_described and webhooks.denying_webhook(refusal) in set(own) - set(work.foreign_webhooks()):
            raise Violation(f"the operator's webhook refuses a good resource: {refusal}")
        raise Inconclusive(f"the good resource was refused, so nothing can be shown with its twin: {refusal}")


@then("its twin, which only the schema allows, is refused by that webhook")
def bad_is_refused(work: OperatorWorkload, own: list[str]) -> None:
    refusal = work.dry_run_denial(valid=False) or ""
    require(refusal, f"the operator's webhook ({', '.join(own)}) accepted a bad resource")
    work.workspace.observe(refusal)
    if (denier := webhooks.denying_webhook(refusal)) not in own:
        by = f"another webhook, {denier}" if denier else "the schema or a policy"
        raise Inconclusive(f"the bad resource was refused by {by}, which shows nothing. Change operator.invalid")
    words = work.operator.DENIAL_MESSAGE
    if denier in work.foreign_webhooks() and not (words and words in refusal):
        raise Inconclusive(f"another product also has a webhook named {denier}, so the refusal may be that one's")


@given("one of its resources, at work")
def at_work(work: OperatorWorkload) -> None:
    work.submit()
    work.require_output()


@when("the child that runs the work is deleted")
def delete_child(work: OperatorWorkload) -> None:
    work.delete_child()


@when("the resource is deleted")
def delete(work: OperatorWorkload) -> None:
    work.delete()


@then("its pods go too")
def children_go(work: OperatorWorkload) -> None:
    work.require_no_children()
