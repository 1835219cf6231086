"""Checks a gang that is within its quota, but for which the nodes have too few devices."""

from collections.abc import Sequence

from aiconform.checks.scheduling.gang import GangCheck
from aiconform.checks.scheduling.gang_blockers import can_fill
from aiconform.checks.scheduling.gang_workloads import Gang
from aiconform.errors import Inconclusive, SkipWithFinding
from aiconform.inventory.pools import NodeDevices
from aiconform.kube.conditions import is_scheduled
from aiconform.kube.objects import Json, name_of
from aiconform.kube.wait import NotYet, Timeout, quiet_window
from aiconform.providers.gang.base import GangScheduler

REMEDY = (
    "Have the gang scheduler check the nodes' free capacity before it admits a gang, or evict a gang that does not "
    "start whole within timeouts.gang. If it admits by quota alone by design, set gang.quotaOnly in the config."
)
QUOTA_ADVICE = "Keep each queue's quota within the devices that only its workloads use"


def _not_tested(scheduler: GangScheduler) -> str:
    return f"a gang that is within its quota but lacks devices was not tested with {scheduler.name}"


def skip_unless_fillable(scheduler: GangScheduler, pools: Sequence[NodeDevices]) -> None:
    """Skip with a finding if the suite can occupy none of these pools."""
    if not any(map(can_fill, pools)):
        raise SkipWithFinding(f"{_not_tested(scheduler)}, because {pools[0]} has too many slots to occupy")


def take_devices(workers: GangCheck, leaving: int) -> None:
    """Leave only this many devices free for a gang that has its quota. If the suite cannot, that is a finding."""
    if not workers.workers_with_accelerator:
        raise SkipWithFinding(
            f"{_not_tested(workers.scheduler)}, because on this cluster the gang runs without accelerators. "
            f"A scheduler that admits by quota alone starts such a gang in part. {QUOTA_ADVICE}"
        )
    skip_unless_fillable(workers.scheduler, [workers.accelerator_pods.pool])
    workers.leave_free(leaving)


def require_nothing_held(workers: GangCheck, group: Gang) -> None:
    """Require that no worker is scheduled or, if a quota admitted the gang, that it is evicted again.

    A scheduler that admits by quota alone is not failed: it was the suite that set a quota above the capacity.
    """
    scheduler = workers.scheduler
    try:
        scheduled = workers.watch_pending(group)
    except Timeout as error:
        if scheduler.is_quota_only:  # it has no words for a lack of devices
            raise SkipWithFinding(f"the gang stayed pending, but the suite could not tell why: {error}") from error
        raise
    if not scheduled:
        return
    if not scheduler.has_quota or len(scheduled) == group.size:
        raise workers.error_for_scheduled_workers(scheduled)
    if scheduler.is_quota_only:
        workers.require_blockers_running()
        held = (
            f"{scheduler.name} admits by quota alone, so pod {name_of(scheduled[0])} holds an accelerator while the "
            "rest of its gang cannot be scheduled"
        )
        raise SkipWithFinding(". ".join(filter(None, [held, scheduler.eviction_note(group.name), QUOTA_ADVICE])))
    _require_evicted(workers, group, scheduled)


def _require_evicted(workers: GangCheck, group: Gang, scheduled: list[Json]) -> None:
    """Require that the scheduled workers are deleted, and that no others take their place at once."""
    workspace = workers.workspace
    timeouts = workspace.timeouts
    has_stayed_free = quiet_window(workspace.cluster, timeouts.quiet)
    holding = scheduled

    def evicted() -> None:
        nonlocal has_stayed_free, holding
        holding = list(filter(is_scheduled, group.remaining_pods()))
        for pod in holding:
            has_stayed_free = quiet_window(workspace.cluster, timeouts.quiet)
            state = f"pod {name_of(pod)} is {pod['status']['phase']} on node {pod['spec']['nodeName']}"
            if pod["status"]["phase"] in ("Succeeded", "Failed"):
                raise NotYet(state, Inconclusive(f"a worker ended before it could be evicted: {state}. Run again"))
            raise NotYet(state)
        if not has_stayed_free():
            raise NotYet("the workers were evicted only just now")

    what = "the gang scheduler to evict a gang that is scheduled in part"
    try:
        workspace.wait(what, evicted, timeouts.gang + timeouts.quiet)
    except Timeout as error:
        if not holding:
            raise
        detail = f", and still has its accelerator after {timeouts.gang:g} s"
        raise workers.error_for_scheduled_workers(holding, detail, REMEDY) from error
    workers.require_blockers_running()
    workspace.observe(f"pod {name_of(scheduled[0])} was scheduled alone and then evicted, which freed its accelerator")
