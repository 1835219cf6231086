"""Judges whether a node autoscaler removes the node that it added, once that node is idle."""

from aiconform.checks.scheduling.pool_watch import PoolWatch
from aiconform.errors import Inconclusive
from aiconform.kube import node_state
from aiconform.kube.objects import name_of
from aiconform.kube.wait import NotYet, Timeout
from aiconform.providers.node_autoscalers import Autoscaler

RESTARTING = "Restarting"  # the reason of a wait for a node to stay switched off


def require_removed(watch: PoolWatch, autoscaler: Autoscaler, new_node: str) -> None:
    """Require that the new node is removed or switched off. An old one may go for other reasons."""
    pool = watch.pool

    def shrunk() -> None:
        if new_node in pool.reclaimed:
            raise Inconclusive(
                f"scale-down could not be judged: the cloud took back node {new_node} before the autoscaler "
                f"removed it (taint {node_state.TERMINATION_TAINT}). Run again, or name a pool without spot nodes"
            )
        if new_node in pool.members or len(pool.members) > len(pool.before):
            if ours := watch.record_tenants():
                watch.note_hindrance(
                    f"the suite's pod {name_of(ours[0])} ran on the new node. Run this requirement alone"
                )
            raise NotYet(f"the pool has {len(pool.members)} node(s), and had {len(pool.before)} at the start")
        for name in filter(pool.may_be_restarting, pool.stopped.keys() - pool.before):
            raise NotYet(f"{name} is NotReady, and may only be restarting", reason=RESTARTING)

    timeouts = watch.workspace.timeouts
    what = f"the autoscaler to remove the new node {new_node}"
    try:
        try:
            watch.wait(what, shrunk, timeouts.scale_down + autoscaler.idle_seconds())
        except Timeout as error:
            if error.reason != RESTARTING:
                raise
            watch.wait(what, shrunk, timeouts.pod_start + timeouts.grace)  # it went off in time; see if it stays so
    except Timeout as error:
        if cause := _why_not_judged(watch, autoscaler):
            raise Inconclusive(f"scale-down could not be judged: {cause} ({error})") from error
        raise watch.failure_unless_contended(f"the node pool did not shrink after its pods ended: {error}") from error
    for name in sorted(pool.stopped.keys() - pool.before):
        watch.workspace.observe(f"node {name} was switched off, and its Node object remains NotReady")
    watch.workspace.observe(f"node pool {pool.settings.pool} is back to {len(pool.before)} node(s)")


def _why_not_judged(watch: PoolWatch, autoscaler: Autoscaler) -> str | None:
    """Return why a new node that stayed does not show a fault of the autoscaler, and what to do."""
    pool = watch.pool
    if gone := sorted(pool.before - pool.members.keys()):
        return (
            f"the old node(s) {', '.join(gone)} left the pool and the new node(s) {', '.join(pool.new)} stayed, "
            "so the pool may be at its minimum size. Run again when its nodes are stable"
        )
    if pool.new and not any(node_state.is_ready(pool.members[name]) for name in pool.new):
        return (
            f"{', '.join(pool.new)} stopped being Ready without being drained, and the cloud does not report a "
            "shutdown, so it may have crashed. Run again. If the autoscaler switches nodes off, have it cordon "
            "them first"
        )
    return watch.hindrance or autoscaler.why_node_kept()
