"""The Karpenter node autoscaler."""

import re
from datetime import timedelta

from aiconform.config import ClusterAutoscaling
from aiconform.errors import Inconclusive, NoController
from aiconform.inventory.profiles import profiles
from aiconform.kube.objects import Json, condition, describe_condition, name_of
from aiconform.kube.permissions import LIST, cluster_wide
from aiconform.providers.node_autoscalers import karpenter_budgets as budgets
from aiconform.providers.node_autoscalers import pool_labels, refusals
from aiconform.providers.node_autoscalers.base import Autoscaler

POOL_LABEL = pool_labels.KARPENTER
SECONDS = budgets.SECONDS
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
LAUNCH_ERRORS = ("InsufficientCapacityError", "NodeClassNotReady")
USUAL_SCALE_UP = timedelta(minutes=5)  # from the start of the scenario until its new node is empty again
USUAL_REMOVAL = timedelta(minutes=10)  # from when a budget allows it until an accelerator machine has terminated


def _template(pool: Json) -> Json:
    return dict(pool["spec"].get("template", {}))


class Karpenter(Autoscaler):
    """Karpenter, whose pools are NodePool objects."""

    KEY = "karpenter"
    NAME = "Karpenter"
    POD_SELECTOR = "app.kubernetes.io/name=karpenter"
    API = ("karpenter.sh", "NodePool", ("v1",))
    PERMISSIONS = (
        *cluster_wide("karpenter.sh", "nodepools", LIST),
        *cluster_wide("", "events", LIST, only_with="karpenter.sh"),
    )
    _pool: Json | None = None

    def _pools(self) -> list[Json]:
        return self.workspace.cluster.list(f"/apis/{self.api_version}/nodepools")

    def pools(self) -> list[str]:
        return list(map(name_of, self._pools()))

    def accelerator_pool(self) -> tuple[str, str] | None:
        """Return a NodePool that can grow, and that has an accelerator's taint or asks for a GPU or accelerator."""
        known = {key for profile in profiles(self.workspace.config) for key in profile.taints}
        for pool in self._pools():
            spec = _template(pool).get("spec", {})
            is_tainted = any(taint["key"] in known for taint in spec.get("taints", []))
            wanted = [
                each["key"] for each in spec.get("requirements", []) if each["operator"] in ("In", "Gt", "Exists")
            ]
            if "replicas" not in pool["spec"] and (is_tainted or re.search("gpu|accelerator", " ".join(wanted))):
                return POOL_LABEL, name_of(pool)
        return None

    def _find_pool(self, settings: ClusterAutoscaling) -> Json | None:
        """Return the NodePool that the config names: by its name, or by a label that it alone gives its nodes."""
        if settings.label == POOL_LABEL:
            return next((each for each in self._pools() if name_of(each) == settings.pool), None)
        labelled = [
            each
            for each in self._pools()
            if _template(each).get("metadata", {}).get("labels", {}).get(settings.label) == settings.pool
        ]
        return labelled[0] if len(labelled) == 1 else None

    def check(self, settings: ClusterAutoscaling) -> None:
        pool = self._find_pool(settings)
        if not pool:
            if settings.label != POOL_LABEL:  # the pool may be another autoscaler's
                return
            raise Inconclusive(
                f"there is no NodePool {settings.pool}; there are: {', '.join(self.pools()) or 'none'}. "
                "Correct clusterAutoscaling.pool in the config"
            )
        ready = condition(pool.get("status", {}), "Ready")
        if not ready:
            raise NoController(self.name, f"NodePool {name_of(pool)} has no status")
        if ready["status"] != "True":
            raise Inconclusive(f"Karpenter NodePool {name_of(pool)} cannot add nodes: {describe_condition(ready)}")
        self._pool = pool
        self._require_removal_allowed(pool)

    def _require_removal_allowed(self, pool: Json) -> None:
        """Raise Inconclusive if the NodePool would keep the new node, which would cost money and prove nothing."""
        setting = None
        if pool["spec"].get("disruption", {}).get("consolidateAfter") == "Never":
            setting = "consolidateAfter: Never"
        elif "replicas" in pool["spec"]:
            setting = "replicas"
        elif _template(pool).get("metadata", {}).get("annotations", {}).get(DO_NOT_DISRUPT) == "true":
            setting = f"the annotation {DO_NOT_DISRUPT} in its template"
        if setting:
            raise Inconclusive(
                f"NodePool {name_of(pool)} is set to keep its nodes (by {setting}), so scale-down cannot be tested. "
                "Set clusterAutoscaling.pool to a NodePool that removes empty nodes"
            )
        start = self.workspace.cluster.now() + USUAL_SCALE_UP + timedelta(seconds=self.idle_seconds())
        end = start + timedelta(seconds=self.workspace.timeouts.scale_down)
        if budget := budgets.forbidding_throughout(pool, start, end):
            raise Inconclusive(f"scale-down cannot be tested: {self._about_budget(pool, budget)}")

    def _about_budget(self, pool: Json, budget: Json) -> str:
        otherwise = "run outside those hours" if budget.get("schedule") else "name another NodePool"
        return (
            f"a disruption budget of NodePool {name_of(pool)} forbids removing an empty node "
            f"({budgets.describe(budget)}). Limit it to reasons other than Empty, or {otherwise}"
        )

    def taints(self) -> list[Json]:
        return list(_template(self._pool).get("spec", {}).get("taints", [])) if self._pool else []

    def capacity_error(self, events: list[str], is_pool_seen: bool) -> str | None:
        """Also search the NodeClaim's events. Karpenter reports a cloud's lack of capacity there, and deletes it."""
        if on_pod := super().capacity_error(events, is_pool_seen):
            return on_pod
        for claim in re.findall(r"nodeclaim/([\w.-]+)", " ".join(filter(refusals.is_attempt, events))):
            selector = f"involvedObject.kind=NodeClaim,involvedObject.name={claim}"
            for event in self.workspace.cluster.list("/api/v1/events", fieldSelector=selector):
                if event.get("reason") in LAUNCH_ERRORS:
                    return str(event["message"])
        return None

    def idle_seconds(self) -> float:
        """Return the NodePool's `consolidateAfter`, in seconds."""
        after = self._pool["spec"].get("disruption", {}).get("consolidateAfter", "") if self._pool else ""
        return budgets.seconds_in(after)

    def why_node_kept(self) -> str | None:
        settings = self.workspace.config.cluster_autoscaling
        pool = self._find_pool(settings) if settings else None
        now = self.workspace.cluster.now()
        if pool and (budget := budgets.forbidding_at_times(pool, now - USUAL_REMOVAL, now)):
            return self._about_budget(pool, budget)
        return None
