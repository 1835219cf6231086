"""The steps of features/robust_controller.feature."""

from datetime import UTC, datetime, timedelta

from pytest_bdd import given, then, when

from aiconform.checks.operators import validation
from aiconform.checks.operators.custom_resource import OperatorWorkload
from aiconform.checks.operators.robust_controller import advice_without_webhooks
from aiconform.checks.operators.status_workload import StatusWorkload
from aiconform.errors import Inconclusive
from aiconform.kube.objects import Json, is_true, name_of
from aiconform.probes.pods import Probes
from aiconform.providers import operators
from aiconform.runner.leases import Accelerators
from aiconform.runner.needs import UpTo

RECENTLY = timedelta(minutes=10)
TOO_MANY_RESTARTS = 3


@given("an AI operator", target_fixture="work")
def an_operator(probes: Probes) -> OperatorWorkload:
    operator = operators.find(probes.workspace)
    work = OperatorWorkload(probes, operator)
    if isinstance(operator, operators.Configured) and operator.settings.ready:
        work = StatusWorkload(probes, operator, operator.settings.ready)
    work.start().require_controller()
    return work


def _one_node(work: StatusWorkload) -> UpTo:
    """Return the need for all of one node's accelerators, since only the operator knows how many its pods take."""
    return UpTo(1, whole_node=True, prefer=lambda pool: pool.request in str(work.resource))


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
    work.require_pods()

    def live_pods() -> list[Json]:  # an evicted pod stays listed after it has been replaced
        return [pod for pod in work.operator.pods() if pod["status"]["phase"] not in ("Succeeded", "Failed")]

    def unhealthy(pods: list[Json]) -> str | None:
        if not pods:
            return "all of the operator's pods have terminated"
        return next(filter(None, map(_health_problem, pods)), None)

    what = "the operator's pods to be ready and not restarting"
    pods = work.workspace.expect(what, live_pods, unhealthy, work.workspace.timeouts.reconcile)
    work.workspace.observe(f"the operator's pods are ready: {', '.join(map(name_of, pods))}")


@when("a custom resource is created")
def submit(work: OperatorWorkload, accelerators: Accelerators) -> None:
    if isinstance(work, StatusWorkload) and work.settings.needs_accelerators:
        work.place_on(accelerators.acquire(_one_node(work)).pool)
        accelerators.afterwards.callback(work.await_release)
    work.submit()


@then("a pod of that resource does its work")
@then("a new pod does that work")
def prints_proof(work: OperatorWorkload) -> None:
    work.require_output()


@then("the resource's own status reports that it is ready, is running or has succeeded")
def reports_status(work: OperatorWorkload) -> None:
    work.require_status()


@then("as many pods do that work as the resource asks for")
def has_worker_count(work: OperatorWorkload) -> None:
    work.require_worker_count()


@given("the operator has an admission webhook for its custom resource", target_fixture="own")
def has_webhook(work: OperatorWorkload, accelerators: Accelerators) -> list[str]:
    work.require_pods()
    own = work.own_webhooks()
    if not own:
        kind = work.resource["kind"]
        raise Inconclusive(
            f"the operator is installed without webhooks for {kind}, so its validation cannot be tested. "
            f"{advice_without_webhooks(work.operator)}"
        )
    work.workspace.observe(f"the operator's admission webhooks: {', '.join(own)}")
    if isinstance(work, StatusWorkload) and work.settings.needs_accelerators:
        # A webhook may look at the selected nodes. A dry run takes no device, so it needs no lease.
        work.place_on(_one_node(work).candidates(accelerators.inventory).pools[0])
    return own


@then("a valid resource is accepted")
def good_is_accepted(work: OperatorWorkload, own: list[str]) -> None:
    validation.require_accepts_valid(work, own)


@then("a resource that fits the schema and is invalid is rejected by that webhook")
def bad_is_refused(work: OperatorWorkload, own: list[str]) -> None:
    validation.require_rejects_invalid(work, own)


@given("a custom resource whose pod does its work")
def at_work(work: OperatorWorkload, accelerators: Accelerators) -> None:
    submit(work, accelerators)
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
