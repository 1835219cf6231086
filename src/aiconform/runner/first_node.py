"""Starts a run on a cluster with no accelerator node: one scenario adds a node, and the others wait for it."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pydantic import BaseModel

from aiconform.checks.scheduling.node_autoscaling import NodeGroup
from aiconform.errors import Inconclusive, Violation, remedy_of
from aiconform.framework.journal import Journal
from aiconform.framework.workspace import Workspace
from aiconform.inventory import detection, from_zero, nodes
from aiconform.inventory.pools import AllocationMode, Inventory
from aiconform.kube.wait import NotYet, Timeout
from aiconform.probes.pods import Probes
from aiconform.report.model import Scenario
from aiconform.runner.context import Run
from aiconform.runner.lease_requests import Grant, LeaseRequest, Slots

NAME = "first-node"
_WHAT = "the autoscaler to add the first accelerator node"
_LOCK = LeaseRequest(_WHAT, ((Slots(NAME),),), is_deferrable=False)
_UNLOCKED = LeaseRequest(_WHAT, ((Slots(NAME, count=0, overlaps=frozenset([NAME])),),))  # it takes nothing


class _Attempt(BaseModel):
    """How the run's one attempt to add the node ended."""

    node: str = ""
    error: str = ""
    remedy: str = ""


@dataclass(frozen=True)
class FirstNode:
    """One scenario's view of the first accelerator node. `cluster_autoscaling` adds it, if it is in the run."""

    run: Run
    workspace: Workspace
    ask: Callable[[LeaseRequest], Grant]

    def _starts_from_zero(self) -> bool:
        """Read the accelerators. If there are some, keep what was read as the run's inventory."""
        found = detection.in_readable_modes(
            lambda mode: detection.detect(self.workspace.cluster, self.run.config, mode)
        )
        # A mode that cannot be read may have accelerators.
        if len(found) == len(AllocationMode) and from_zero.starts_from_zero(self.run.config, found.values()):
            return True
        for mode in found:
            self.run.once(mode.name, Inventory, functools.partial(found.__getitem__, mode))
        return False

    def is_missing(self) -> bool:
        """Return whether the run needs the node, and has not yet tried to add it."""
        if not self.run.config.cluster_autoscaling or self.run.has(NAME):
            return False
        return bool(self.run.share(NAME, self._starts_from_zero))

    @contextlib.contextmanager
    def _holding(self, request: LeaseRequest) -> Iterator[None]:
        grant = self.ask(request)
        try:
            yield
        finally:
            self.run.broker.release(grant.key)

    def others_waiting(self) -> contextlib.AbstractContextManager[None]:
        """Return a block in which the caller adds the node. Unless it records the result, the next scenario tries."""
        return self._holding(_LOCK)

    def record_ready(self, node: str) -> None:
        """Tell the other scenarios which node is ready for them."""
        self.run.once(NAME, _Attempt, lambda: _Attempt(node=node))

    def record_failure(self, error: Exception) -> None:
        """Tell the other scenarios why no node came."""
        self.run.once(NAME, _Attempt, lambda: _Attempt(error=str(error), remedy=remedy_of(error)))

    def wait(self) -> None:
        """Return once the run has tried to add the node, if it needs one. Add it if no other scenario is doing so."""
        if self.is_missing():
            self.run.broker.release(self.ask(_UNLOCKED).key)
        if self.is_missing():
            with self.others_waiting():
                if self.is_missing():
                    self._add()

    def _attempt(self) -> _Attempt:
        return self.run.once(NAME, _Attempt, _Attempt) if self.run.has(NAME) else _Attempt()

    def has_failed(self) -> bool:
        return bool(self._attempt().error)

    def require(self) -> str:
        """Wait for the node and return its name, or "" if the run needs none. Raise Inconclusive if it did not come."""
        self.wait()
        if (attempt := self._attempt()).error:
            raise Inconclusive(
                f"the cluster has no accelerator node, and none could be added: {attempt.error}", remedy=attempt.remedy
            )
        return attempt.node

    def wait_until_ready(self, name: str) -> None:
        """Wait a little while the node is not ready. A new node can get the not-ready taint back for a moment."""

        def ready() -> None:
            node = self.workspace.cluster.find(f"/api/v1/nodes/{name}")
            unusable = nodes.why_unschedulable(node, [], self.run.config) if node else None
            if unusable and unusable.cause is nodes.Cause.NOT_READY:
                raise NotYet(str(unusable))

        with contextlib.suppress(Timeout):  # the scenarios then say why the node cannot be used
            self.workspace.wait(f"node {name} to be ready", ready, self.workspace.timeouts.release)

    def _add(self) -> None:
        """Add the node without judging the autoscaler. Its pods have their own workspace: they are not evidence."""
        run = self.run
        journal = Journal(run.folder / f"{NAME}.journal", Scenario(name=NAME))
        journal.begin_step(_WHAT)
        workspace = Workspace(self.workspace.cluster, run.config, run.id, f"first-{run.id}", journal, run.share)
        try:
            group = NodeGroup(Probes(workspace)).start()
            self.workspace.journal.announce(
                f"The cluster has no accelerator node. Adding one to pool {group.settings.pool}, as the config allows. "
                "The autoscaler will remove it after the run."
            )
            with self.workspace.journal.waiting(_WHAT):
                node = group.add_node_for_others()
        except (Inconclusive, Violation) as error:
            self.record_failure(error)
        else:
            self.record_ready(node)
        finally:
            workspace.close()
