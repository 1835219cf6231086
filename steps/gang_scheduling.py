"""The steps of features/gang_scheduling.feature."""

from pytest_bdd import given, then, when

from aiconform.checks.scheduling import gang_capacity
from aiconform.checks.scheduling.gang import GangCheck, count_with_accelerator
from aiconform.checks.scheduling.gang_workloads import Gang
from aiconform.errors import Skip
from aiconform.framework.workspace import Workspace
from aiconform.inventory.pools import AllocationMode
from aiconform.providers import gang
from aiconform.providers.gang.base import SIZE, GangScheduler
from aiconform.runner import node_pairs, unleased
from aiconform.runner.leases import Accelerators
from aiconform.runner.needs import Candidates, UpTo


@given("a gang scheduler", target_fixture="scheduler")
def a_gang_scheduler(workspace: Workspace) -> GangScheduler:
    scheduler = gang.find(workspace)
    scheduler.prepare()
    return scheduler


@given("a gang scheduler that admits by quota", target_fixture="scheduler")
def with_quota(workspace: Workspace) -> GangScheduler:
    scheduler = gang.find(workspace)
    if not scheduler.has_quota:
        raise Skip("this scenario is about quota, and this gang scheduler is limited only by the nodes' own capacity")
    scheduler.prepare()
    return scheduler


@given("a gang scheduler that looks at the nodes' capacity", target_fixture="scheduler")
def with_node_capacity(workspace: Workspace) -> GangScheduler:
    scheduler = gang.find(workspace)
    if scheduler.is_quota_only:
        raise Skip("this gang scheduler admits by quota alone; the scenario about a lack of devices reports on that")
    scheduler.prepare()
    return scheduler


def _lock_queue(accelerators: Accelerators, scheduler: GangScheduler) -> None:
    if scheduler.has_quota and scheduler.existing_queue:
        accelerators.lock(f"queue {scheduler.existing_queue}")


def _need(size: int = SIZE, *, whole_node: bool = False) -> UpTo:
    most = SIZE if size == SIZE else 1  # in a larger gang, it is enough that the last worker needs a device
    return UpTo(most, whole_node=whole_node, prefer=lambda pool: pool.free == pool.total)


def _uses_devices(scheduler: GangScheduler, found: Candidates, size: int = SIZE) -> bool:
    """Return whether a gang on any of these pools needs a lease: for its workers, or for blocker pods."""
    counts = [count_with_accelerator(scheduler, pool, found.count or pool.free, size) for pool in found.pools]
    return any(counts) or not scheduler.has_quota


def _on_one_node(accelerators: Accelerators, scheduler: GangScheduler, need: UpTo, size: int = SIZE) -> GangCheck:
    """Lease the accelerators for a gang, unless it uses none."""
    found = need.candidates(accelerators.inventory)
    uses_devices = _uses_devices(scheduler, found, size)
    _lock_queue(accelerators, scheduler)
    node = accelerators.acquire(need) if uses_devices else unleased.on_one_of(accelerators, found.pools)
    return GangCheck(node, scheduler, size).start()


def _workers(
    accelerators: Accelerators, scheduler: GangScheduler, missing: int, whole_node: bool = False, size: int = SIZE
) -> GangCheck:
    """Leave capacity for all but `missing` of a gang's workers."""
    need = _need(size, whole_node=whole_node or not scheduler.has_quota)
    workers = _on_one_node(accelerators, scheduler, need, size)
    workers.set_capacity(workers.need - missing)
    return workers


def _on_two_nodes(accelerators: Accelerators, scheduler: GangScheduler, *, all_of_second: bool) -> GangCheck:
    """Lease accelerators on two nodes, unless the gang uses none, and give it all the quota that it needs."""
    pools = node_pairs.choose(accelerators)
    uses_devices = _uses_devices(scheduler, Candidates(list(pools), SIZE))
    if uses_devices and all_of_second:
        gang_capacity.skip_unless_fillable(scheduler, pools[1:])
    _lock_queue(accelerators, scheduler)
    if uses_devices:
        first, second = node_pairs.lease_two(accelerators, all_of_second=all_of_second)
    else:
        first, second = (unleased.on_one_of(accelerators, [pool]) for pool in pools)
    workers = GangCheck(second, scheduler, first_node=first).start()
    if scheduler.has_quota:
        workers.set_capacity(workers.need)
    return workers


@given("capacity for at least 2 workers", target_fixture="workers")
def enough_room(accelerators: Accelerators, scheduler: GangScheduler) -> GangCheck:
    pools = _need().candidates(accelerators.inventory).pools
    # Two schedulers that work on one node at once can allocate the same DRA device, so such a node is not shared.
    if scheduler.has_quota or any(pool.mode is AllocationMode.DRA or pool.backed_by_dra for pool in pools):
        return room_for_all(accelerators, scheduler)
    return _on_one_node(accelerators, scheduler, _need())


@given("capacity for 2 workers", target_fixture="workers")
def room_for_all(accelerators: Accelerators, scheduler: GangScheduler) -> GangCheck:
    return _workers(accelerators, scheduler, missing=0)


@given("capacity for only 1 of 2 workers", target_fixture="workers")
def room_for_one(accelerators: Accelerators, scheduler: GangScheduler) -> GangCheck:
    return _workers(accelerators, scheduler, missing=1)


@given("capacity for only 2 of 3 workers", target_fixture="workers")
def room_for_two(accelerators: Accelerators, scheduler: GangScheduler) -> GangCheck:
    return _workers(accelerators, scheduler, missing=1, size=3)


@given("capacity for 1 worker on each of two nodes", target_fixture="workers")
def room_on_both_nodes(accelerators: Accelerators, scheduler: GangScheduler) -> GangCheck:
    return _on_two_nodes(accelerators, scheduler, all_of_second=False)


@given("capacity for 1 worker on one node, and none on a second", target_fixture="workers")
def room_on_one_node(accelerators: Accelerators, scheduler: GangScheduler) -> GangCheck:
    workers = _on_two_nodes(accelerators, scheduler, all_of_second=True)
    gang_capacity.take_devices(workers, leaving=0)
    return workers


@given("quota for 2 workers, on a node that has real capacity for only 1", target_fixture="workers")
def short_of_devices(accelerators: Accelerators, scheduler: GangScheduler) -> GangCheck:
    found = _need(whole_node=True).candidates(accelerators.inventory)
    if _uses_devices(scheduler, found):
        gang_capacity.skip_unless_fillable(scheduler, found.pools)
    workers = _workers(accelerators, scheduler, missing=0, whole_node=True)
    gang_capacity.take_devices(workers, leaving=workers.need - 1)
    return workers


@given("quota for 2 workers, but devices for only 1", target_fixture="workers")
def more_quota_than_devices(accelerators: Accelerators, scheduler: GangScheduler) -> GangCheck:
    workers = _workers(accelerators, scheduler, missing=0, whole_node=True)
    if not workers.workers_with_accelerator:
        raise Skip(
            "this scenario needs workers that request accelerators, and on this cluster the gang runs without any"
        )
    workers.leave_free(workers.need - 1)
    return workers


@given("a control run in which 1 of the same 2 workers is scheduled when they are not a gang")
@given("a control run in which 2 of the same 3 workers are scheduled when they are not a gang")
def control(workers: GangCheck) -> None:
    """Show that one worker fits, so that only gang logic can explain a gang with no scheduled worker."""
    workers.require_partly_scheduled(*workers.submit("loose", together=False))


@when("a gang of 2 workers is submitted", target_fixture="gangs")
@when("a gang of 3 workers is submitted", target_fixture="gangs")
def submit(workers: GangCheck) -> list[Gang]:
    return workers.submit("gang")


@when("two gangs of 2 workers are submitted, a worker of each in turn", target_fixture="gangs")
def submit_two(workers: GangCheck) -> list[Gang]:
    return workers.submit("red", "blue")


@then("no worker is scheduled, and the gang scheduler says why")
def held_back(workers: GangCheck, gangs: list[Gang]) -> None:
    workers.require_none_scheduled(*gangs)


@then("no worker keeps an accelerator while it waits for the other")
def holds_nothing(workers: GangCheck, gangs: list[Gang]) -> None:
    gang_capacity.require_nothing_held(workers, *gangs)


@when("capacity is freed for the second worker")
@when("capacity is freed for the last worker")
def make_room(workers: GangCheck) -> None:
    workers.set_capacity(workers.need)


@then("both workers start and reach each other")
@then("all workers start and reach each other")
@then("both gangs finish, and neither stays placed in part")
@then("both gangs finish, and neither stays scheduled in part")
def finish(workers: GangCheck, gangs: list[Gang]) -> None:
    workers.require_finished(*gangs)


@then("the workers ran on different nodes")
def spans_nodes(workers: GangCheck, gangs: list[Gang]) -> None:
    workers.require_on_both_nodes(*gangs)
