"""Implements `run --keep`: chooses the scenarios whose objects stay in the cluster, and records them.

To the other scenarios, a kept one is a scenario that never ends: it keeps its leases, which cover every pod that it
can cause. So its pending pods, its HPA and its load can reach nobody else's devices.
If another scenario cannot run without those, the kept one gives way, and a failure runs again at the end. Only where
the run has a single accelerator, or a single added node, does a failure stay and stop the other scenario.
"""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel

from aiconform.checks.registry import REQUIREMENTS
from aiconform.checks.requirement import Start
from aiconform.errors import Inconclusive, UsageError, Violation, remedy_of
from aiconform.framework.journal import Entry, Journal
from aiconform.framework.workspace import Workspace
from aiconform.inventory.pools import AllocationMode, Inventory
from aiconform.kube.objects import Json
from aiconform.kube.wait import NotYet, wait_for
from aiconform.report.model import Outcome
from aiconform.runner import first_node
from aiconform.runner.context import Run
from aiconform.runner.lease_requests import Keep, NotRun

SUPPORTING_KINDS = ("ConfigMap", "Secret")  # the probe program and the pull secrets, which say nothing of a failure
KINDS_WITHOUT_PODS = (*SUPPORTING_KINDS, "Service", "ResourceClaimTemplate")
REPEAT = "r"  # starts the prefix of a scenario that runs again, in place of the usual "s"


class KeptScenario(BaseModel):
    """A scenario whose objects were left in the cluster when it ended."""

    prefix: str
    title: str
    outcome: Outcome
    namespace: str
    own: list[str]  # the paths of its objects, the oldest first
    shared: list[str]  # the paths of those that other scenarios use too
    nodes: list[str]
    has_pending_pod: bool  # one that has no node
    gives_way: bool  # its objects are deleted if another scenario cannot run beside them
    is_deleted: bool = False  # it has given way

    @property
    def is_repeat(self) -> bool:
        return self.prefix.startswith(REPEAT)


class _NotRunRecord(BaseModel):
    """A scenario that kept objects stopped."""

    title: str
    reason: str


def _save(path: Path, record: BaseModel) -> None:
    path.with_suffix(".saving").write_text(record.model_dump_json(), "utf-8")
    path.with_suffix(".saving").replace(path)


def scenarios(run: Run) -> list[KeptScenario]:
    """Return the scenarios that were kept, also those whose objects have since been deleted."""
    found = [KeptScenario.model_validate_json(path.read_bytes()) for path in run.folder.glob("*.kept")]
    return sorted(found, key=lambda scenario: scenario.title)


def in_cluster(run: Run) -> list[KeptScenario]:
    """Return the scenarios whose objects are still kept."""
    return [scenario for scenario in scenarios(run) if not scenario.is_deleted]


def not_run(run: Run) -> list[str]:
    """Return the titles of the scenarios that could not run beside the kept objects."""
    paths = [path for path in run.folder.glob("*.not-run") if not path.name.startswith(REPEAT)]
    return sorted(_NotRunRecord.model_validate_json(path.read_bytes()).title for path in paths)


def begin_repeat(path: Path) -> Path:
    """Return the journal file for a scenario's second attempt, given that of its first, which alone is reported."""
    entry = Entry.model_validate_json(path.read_bytes())
    notice = (
        f"Running {entry.requirement}/{entry.scenario.name} again if its accelerators are free, only to keep its "
        "objects. Those of its first attempt were deleted, because another scenario needed the accelerators."
    )
    if notice not in entry.notices:
        entry.notices.append(notice)
        entry.save(path)
    return path.with_name(REPEAT + path.name[1:])


def _has_several_products(run: Run, journal: Journal) -> bool:
    return len(run.detected_products().get(journal.entry.requirement, ())) > 1


def title_of(run: Run, journal: Journal) -> str:
    """Return a scenario's title, as the terminal shows it and --scenario takes it."""
    title = f"{journal.entry.requirement}/{journal.scenario.name}"
    return f"{title} [{journal.scenario.product}]" if _has_several_products(run, journal) else title


def record_not_run(run: Run, journal: Journal, error: NotRun) -> None:
    _save(journal.path.with_suffix(".not-run"), _NotRunRecord(title=title_of(run, journal), reason=str(error)))


def allow_for_kept_objects(run: Run, workspace: Workspace, error: BaseException | None) -> BaseException | None:
    """Return the error that a scenario ends with, given what other scenarios have kept."""
    record = workspace.journal.path.with_suffix(".not-run")
    if record.exists() and not isinstance(error, Violation):  # a step may have caught NotRun, and gone on to pass
        return NotRun(_NotRunRecord.model_validate_json(record.read_bytes()).reason)
    is_beside_kept = any(scenario.namespace == workspace.namespace for scenario in in_cluster(run))
    if isinstance(error, Inconclusive) and is_beside_kept and workspace.own:
        with contextlib.suppress(Inconclusive, UsageError):
            if workspace.has_quota():
                advice = "Objects that --keep left use some of the namespace's ResourceQuota, so try without --keep."
                error.remedy = f"{remedy_of(error)} {advice}".strip()
    return error


def _may_use_devices(obj: Json) -> bool:
    """Return whether an object has a device, waits for one, or may create a pod that does."""
    if obj["kind"] != "Pod":
        return obj["kind"] not in KINDS_WITHOUT_PODS
    spec = obj["spec"]
    containers = [*spec["containers"], *spec.get("initContainers", [])]
    limits = [name for container in containers for name in container.get("resources", {}).get("limits", {})]
    return bool(spec.get("resourceClaims")) or any("/" in name for name in limits)


def _existing(workspace: Workspace, paths: Iterable[str]) -> dict[str, Json]:
    found = {path: workspace.cluster.find(path) for path in paths}
    return {path: obj for path, obj in found.items() if obj and "deletionTimestamp" not in obj["metadata"]}


def _is_wanted(journal: Journal) -> bool:
    """Return whether a scenario went wrong in a way that its objects may explain."""
    if not journal.entry.finished or journal.scenario.absent or journal.path.with_suffix(".not-run").exists():
        return False
    if journal.path.name.startswith(REPEAT):
        return journal.scenario.outcome is Outcome.FAILED
    return journal.scenario.outcome in (Outcome.FAILED, Outcome.INCONCLUSIVE)


def _can_repeat(run: Run, journal: Journal) -> bool:
    """Return whether a failure may give way and run again at the end.

    On a single accelerator every failure would have to. An added node is gone by then, and another costs money.
    """
    requirement = REQUIREMENTS.get(journal.entry.requirement)
    if journal.path.name.startswith(REPEAT) or run.has(first_node.NAME):
        return False
    if requirement and requirement.start is Start.FIRST:
        return False
    read = [run.once(mode.name, Inventory, Inventory) for mode in AllocationMode if run.has(mode.name)]
    return max((sum(pool.free for pool in inventory.pools) for inventory in read), default=0) != 1


def keep_or_close(run: Run, workspace: Workspace) -> bool:
    """Record an ended scenario's objects as kept if they should be, and otherwise delete them.

    Return whether its leases must last until the run ends.
    """
    journal = workspace.journal
    own: dict[str, Json] = {}
    shared: dict[str, Json] = {}
    if run.keep and _is_wanted(journal):
        try:
            shared = _existing(workspace, workspace.shared)
            own = _existing(workspace, workspace.outside | workspace.own)
        except (Inconclusive, UsageError) as error:
            shared = {}
            journal.announce(f"Could not keep the objects of {title_of(run, journal)}: {error}")
    if not own and all(obj["kind"] in SUPPORTING_KINDS for obj in shared.values()):
        workspace.close()
        return False

    objects = (own | shared).values()
    pod_nodes = {obj["spec"].get("nodeName") for obj in objects if obj["kind"] == "Pod"}
    is_failure = journal.scenario.outcome is Outcome.FAILED
    repeats = is_failure and _can_repeat(run, journal)
    # Only a failure that is sure to decide its requirement's verdict is worth the results of other scenarios.
    is_deciding = is_failure and journal.scenario.counts_at(run.strictness) and not _has_several_products(run, journal)
    record = KeptScenario(
        prefix=workspace.prefix,
        title=title_of(run, journal),
        outcome=journal.scenario.outcome,
        namespace=workspace.namespace,
        own=list(own),
        shared=list(shared),
        nodes=sorted(filter(None, {*pod_nodes, *workspace.nodes.values()})),
        has_pending_pod=None in pod_nodes,
        gives_way=repeats or not (is_deciding or workspace.prefix.startswith(REPEAT)),
    )
    _save(run.folder / f"{record.prefix}.kept", record)
    if not workspace.has_lock and not any(map(_may_use_devices, objects)):
        return False
    run.broker.keep(Keep(record.prefix, record.title, record.gives_way, repeats))
    journal.count_accelerators(-journal.entry.holding)
    return True


def give_way(run: Run, prefix: str) -> None:
    """Delete a kept scenario's own objects, and wait until their pods are gone."""
    path = run.folder / f"{prefix}.kept"
    record = KeptScenario.model_validate_json(path.read_bytes())
    _save(path, record.model_copy(update={"is_deleted": True}))

    def gone() -> None:
        for own in record.own:
            if cluster.find(own):
                raise NotYet(f"{own} still exists")

    with contextlib.suppress(Inconclusive, UsageError):  # the run's cleanup deletes what is left
        cluster = run.connect()
        for own in reversed(record.own):
            with contextlib.suppress(Inconclusive):  # one failed delete must not stop the rest
                cluster.delete(own, children_first="/pods/" not in own)
        wait_for("the kept objects to be deleted", gone, run.config.timeouts.release)


def clear_node(run: Run, journal: Journal, node: str) -> None:
    """Have kept pods leave a node that must become idle, or raise NotRun if they are to stay."""
    there = [scenario for scenario in in_cluster(run) if node in scenario.nodes]
    if staying := [scenario.title for scenario in there if not scenario.gives_way]:
        error = NotRun.beside(staying, f"node {node} to be idle")
        record_not_run(run, journal, error)
        raise error
    for scenario in there:
        give_way(run, scenario.prefix)
