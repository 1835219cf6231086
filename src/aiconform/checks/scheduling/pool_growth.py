"""Works out whether the pool under test grew for the suite's pod, and by how much more than it had to."""

from aiconform.checks.scheduling.other_pools import workloads_on
from aiconform.checks.scheduling.pool_nodes import PoolNodes
from aiconform.errors import Inconclusive
from aiconform.framework.events import history_of
from aiconform.framework.labels import RUN_LABEL
from aiconform.framework.workspace import Workspace
from aiconform.kube.objects import Json, name_of
from aiconform.providers.node_autoscalers.refusals import REFUSAL_BY_ATTEMPT

AGAIN = "Run again when nothing else uses the node pool"


class PoolGrowth:
    """The nodes that join the pool, and what explains them."""

    def __init__(self, workspace: Workspace, pool: PoolNodes) -> None:
        self._workspace = workspace
        self._pool = pool
        self._joined_early: set[str] = set()  # the new nodes that were there before the latest pod was created
        self._used: set[str] = set()  # the new nodes on which some workload was seen
        # The new nodes that existed at one time, each time with the number of old nodes that had left.
        self._seen_together: set[tuple[frozenset[str], int]] = set()

    def before_next_pod(self) -> None:
        """Record the nodes that have joined so far, which the next pod cannot have caused."""
        self._pool.poll()
        self._joined_early = set(self._pool.new)

    def record(self) -> None:
        """Record the new nodes of the latest poll."""
        pool = self._pool
        self._used.update(self._workspace.nodes.values())
        if len(pool.new) > 1:
            unused = set(pool.new) - self._used
            self._used.update(node for node in unused if workloads_on(self._workspace.cluster, node))
            self._seen_together.add((frozenset(pool.new), len(pool.before - pool.members.keys())))

    def require_added_for(self, pod: Json, node: str) -> None:
        """Raise Inconclusive if something other than this pending pod may have brought the node."""
        workspace = self._workspace
        if node in self._joined_early:
            raise Inconclusive(
                f"the pending pod went to {node}, which joined the pool before that pod was created, so scale-up was "
                f"not tested. {AGAIN}"
            )
        if any(event.reason in REFUSAL_BY_ATTEMPT for event in history_of(workspace, name_of(pod))):
            return  # the autoscaler says that it acted for this pod
        joined_at = workspace.cluster.get(f"/api/v1/nodes/{node}")["metadata"].get("creationTimestamp", "")
        for other in workloads_on(workspace.cluster, node):
            metadata = other["metadata"]
            is_older = metadata.get("creationTimestamp", "") < joined_at
            if is_older and metadata.get("labels", {}).get(RUN_LABEL) != workspace.run_id:
                raise Inconclusive(
                    f"the new node {node} may have been added for pod {name_of(other)}, which also waited for it, and "
                    f"no autoscaler reports that it acted for the suite's pod. {AGAIN}"
                )

    def surplus(self) -> list[str]:
        """Return the most new nodes that existed at one time, ran nothing, and replaced no old node."""
        idle = (sorted(nodes - self._used)[replaced:] for nodes, replaced in self._seen_together)
        return max(idle, key=len, default=[])
