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


def _health_problem(pod: Json) -> str | None:
    """Describe why a pod is unhealthy: it is not ready, or it restarts repeatedly. Return None if it is healthy."""
    if not is_true(pod["status"], "Ready"):
        return f"pod {name_of(pod)} is {pod['status']['phase']} and not ready"
    for status in pod["status"].get("containerStatuses", []):
        ended = status.get("lastState", {}).get("terminated", {}).get("finishedAt")
        is_recent = ended and datetime.now(UTC) - datetime.fromisoformat(ended) < RECENTLY
        if is_recent and status["restartCount"] >= TOO_MANY_RESTARTS:
            return f"pod {name_of(pod)} has restarted {status['restartCount']} times, last at {ended}"
    return None


@then("the operator's pods are ready, and are not restarting repeatedly")
def healthy(work: OperatorWorkload) -> None:
    def live_pods() -> list[Json]:  # an evicted pod stays listed after it has been replaced
        return [pod for pod in work.operator.pods() if pod["status"]["phase"] not in ("Succeeded", "Failed")]

    def unhealthy(pods: list[Json]) -> str | None:
        if not pods:
            return "all of the operator's pods have terminated"
        return next(filter(None, map(_health_problem, pods)), None)

    what = "the operator's pods to be ready and not restarting"
    pods = work.workspace.expect(what, live_pods, unhealthy, work.workspace.timeouts.reconcile)
    work.workspace.observe(f"the operator's pods are ready: {', '.join(map(name_of, pods))}")


@when("a custom resource is created that asks the operator to run a test program")
def submit(work: OperatorWorkload) -> None:
    work.submit()


@then("a pod of that resource runs the program, and prints the expected result")
@then("a new pod runs the program, and prints the expected result")
def prints_proof(work: OperatorWorkload) -> None:
    work.require_output()


@given("the operator has an admission webhook for its custom resource", target_fixture="own")
def has_webhook(work: OperatorWorkload) -> list[str]:
    own = work.own_webhooks()
    if not own:
        kind = work.resource["kind"]
        raise Inconclusive(
            f"the operator is installed without webhooks for {kind}, so its validation cannot be tested. "
            f"{work.operator.webhook_advice}"
        )
    work.workspace.observe(f"the operator's admission webhooks: {', '.join(own)}")
    return own


@then("a valid resource is accepted")
def good_is_accepted(work: OperatorWorkload, own: list[str]) -> None:
    if denial := work.dry_run_denial(valid=True):
        # Only a resource from the config is known to be valid. A built-in one may not suit every release or setup.
        is_from_config = isinstance(work.operator, operators.Configured)
        if is_from_config and webhooks.denying_webhook(denial) in set(own) - set(work.foreign_webhooks()):
            raise Violation(f"the operator's admission webhook rejected a valid custom resource: {denial}")
        raise Inconclusive(
            f"the valid custom resource was rejected, so rejecting the invalid one would prove nothing about the "
            f"operator's webhook: {denial}"
        )


@then("a resource that fits the schema and is invalid is rejected by that webhook")
def bad_is_refused(work: OperatorWorkload, own: list[str]) -> None:
    denial = work.dry_run_denial(valid=False) or ""
    require(
        denial,
        f"the operator's admission webhook ({', '.join(own)}) accepted an invalid {work.resource['kind']}, "
        "which it should have rejected",
    )
    work.workspace.observe(denial)
    webhook = webhooks.denying_webhook(denial)
    if webhook not in own:
        rejected_by = f"another webhook, {webhook}" if webhook else "the schema or a policy"
        raise Inconclusive(
            f"the invalid custom resource was rejected by {rejected_by}, so the operator's own webhook was not "
            f"tested. {work.operator.other_webhook_advice}"
        )
    expected = work.operator.DENIAL_MESSAGE
    if webhook in work.foreign_webhooks() and not (expected and expected in denial):
        raise Inconclusive(
            f"a webhook named {webhook} rejected the invalid custom resource, but the operator and another product "
            "both have one of that name, so which of them did it cannot be determined"
        )


@given("a custom resource whose pod is running a test program")
def at_work(work: OperatorWorkload) -> None:
    work.submit()
    work.require_output()


@when("that pod, or the object that the operator created to run it, is deleted")
def delete_child(work: OperatorWorkload) -> None:
    work.delete_child()


@when("the custom resource is deleted")
def delete(work: OperatorWorkload) -> None:
    work.delete()


@then("the resource's pods are deleted too")
def children_go(work: OperatorWorkload) -> None:
    work.require_no_children()
