"""Tracks how the cluster changed a scenario's objects, and where its pods ran, so that what ran is what is judged."""

import re
import threading
from dataclasses import dataclass

from aiconform.config import Probe
from aiconform.documents import overlay
from aiconform.framework.journal import Journal
from aiconform.framework.mutation_rules import PLACEMENT, Effect, effect_of
from aiconform.kube import node_selectors
from aiconform.kube.client import Cluster
from aiconform.kube.differences import Difference, differences
from aiconform.kube.objects import Json, is_true, name_of

_WORKLOADS = (("apps/v1", "Deployment"), ("batch/v1", "Job"))  # their controllers copy the template unchanged
_SELECTING = re.compile(r"^spec\.(nodeSelector|affinity\.nodeAffinity\.required)")
# What a controller rightly writes into an object that already exists.
_CONTROLLED = re.compile(r"^metadata\.|^spec\.(replicas|suspend)$")
# Where a webhook may put a credential.
_FREE_TEXT = re.compile(r"\b(command|args|annotations|data|url|triggers\[\w+\]$|env\[(?!\w+_VISIBLE_DEVICES))")


def is_workload(obj: Json) -> bool:
    """Return whether an object is a Deployment or a Job of Kubernetes itself."""
    return (obj.get("apiVersion"), obj["kind"]) in _WORKLOADS


@dataclass(frozen=True)
class Mutation:
    """A change that the cluster made to one object, and what it means for the outcome."""

    title: str  # the object's kind and name
    change: str
    effect: Effect

    def __str__(self) -> str:
        return f"{self.title}: {self.change}"


@dataclass(frozen=True)
class _UnscheduledPod:
    """The spec of a pod as it was sent and as it was stored, and how their placement fields differ."""

    title: str
    sent: Json
    stored: Json
    placement: list[Difference]


class Mutations:
    """One scenario's record of the differences between what it sent, and what the cluster stored and ran."""

    def __init__(self, cluster: Cluster, settings: Probe, journal: Journal) -> None:
        self._cluster = cluster
        self._journal = journal
        # They are there to satisfy a policy, which may then give them another value.
        self._configured = {*settings.labels, *settings.annotations}
        self._found: list[Mutation] = []
        self._shown: set[tuple[str, str]] = set()  # each kind and change that is in the evidence
        # By UID, each object other than a pod as it was sent, and how it differed from that when it was last read.
        self._sent: dict[str, tuple[Json, list[Difference]]] = {}
        self._generations: dict[str, int] = {}  # by UID, that of the latest patch
        self._lock = threading.Lock()
        self._templates: dict[str, Json] = {}  # by the name of a Deployment or Job, the pod template that was sent
        self._pods: set[str] = set()  # the UIDs of the pods that have been compared
        self._unscheduled: dict[str, _UnscheduledPod] = {}  # by UID

    def created(self, sent: Json, stored: Json) -> None:
        """Compare an object with the API server's response to its creation."""
        if sent["kind"] == "Pod":
            self._created_pod(sent, stored)
        elif sent["kind"] != "Secret":  # its values must not reach the evidence
            found = differences(sent, stored)
            self._record(stored, found)
            if not stored.get("immutable"):
                self._sent[stored["metadata"]["uid"]] = sent, found
        if is_workload(sent):
            self._templates[name_of(stored)] = sent["spec"]["template"]

    def require_fields(self, fields: Json, stored: Json) -> None:
        """Compare only these fields: those of a patch, or those that a controller was asked to give an object."""
        self._record(stored, [found for found in differences(fields, stored) if not found.is_added])
        uid = stored["metadata"]["uid"]
        generation = stored["metadata"].get("generation", 0)
        with self._lock:  # the responses to concurrent patches come in any order, and the last one stored counts
            if generation >= self._generations.get(uid, 0):
                self._generations[uid] = generation
                sent = overlay(self._sent[uid][0], fields) if uid in self._sent else fields
                self._sent[uid] = sent, differences(sent, stored)

    def seen(self, obj: Json) -> None:
        """Compare an object that was just read: a pod with its template and its node, any other with what was sent."""
        uid = obj["metadata"].get("uid", "")
        if obj.get("kind") == "Pod":
            self._seen_pod(uid, obj)
        elif uid in self._sent:  # whatever its generation, since a Service or an HPA may have none
            sent, known = self._sent[uid]
            found = differences(sent, obj)
            self._record(obj, [one for one in found if one not in known and not _CONTROLLED.search(one.field)])
            self._sent[uid] = sent, found

    def is_worth_reading(self, obj: Json) -> bool:
        """Return whether another read of an object could show a change."""
        uid = obj["metadata"].get("uid")
        return uid in self._sent or uid in self._unscheduled

    @property
    def has_workloads(self) -> bool:
        """Whether controllers create pods from the scenario's templates."""
        return bool(self._templates)

    def _created_pod(self, sent: Json, stored: Json) -> None:
        # After a lost response, the pod was read later, and may have been released and scheduled by then.
        is_bound = is_true(stored.get("status", {}), "PodScheduled")
        self._compare_pod(sent, _without_node(stored) if is_bound else stored)
        if not is_bound and stored["metadata"].get("generation", 1) == 1:
            for one in differences(sent, stored):
                if one.field.startswith("spec.schedulingGates") and not one.is_added:  # its controller never holds it
                    self._found.append(Mutation(f"Pod {name_of(stored)}", str(one), Effect.ATTEMPT))
        self.seen(stored)

    def _seen_pod(self, uid: str, pod: Json) -> None:
        owners = [name for name in self._templates if name_of(pod).startswith(f"{name}-")]
        if uid not in self._pods and owners and pod["metadata"].get("ownerReferences"):
            self._compare_pod(self._templates[max(owners, key=len)], _without_node(pod))
        if not (unscheduled := self._unscheduled.get(uid)):
            return
        gates = unscheduled.stored.get("schedulingGates", [])
        if any(gate not in gates for gate in pod["spec"].get("schedulingGates", [])):
            return  # a gate cannot be added to a pod, so this is an older copy from the cache
        if pod["spec"] != unscheduled.stored:  # a controller may narrow its nodes, and then remove a scheduling gate
            self._compare_placement(_without_released_gates(unscheduled, pod["spec"]), pod)
        if node := pod["spec"].get("nodeName"):
            self._check_node(self._unscheduled[uid], node)
            del self._unscheduled[uid]

    def _compare_pod(self, sent: Json, stored: Json) -> None:
        self._pods.add(stored["metadata"]["uid"])
        self._record(stored, [one for one in differences(sent, stored) if not PLACEMENT.search(one.field)])
        self._compare_placement(sent["spec"], stored)

    def _compare_placement(self, sent_spec: Json, stored: Json) -> None:
        found = [one for one in differences({"spec": sent_spec}, stored) if PLACEMENT.search(one.field)]
        placement = [one for one in found if self._effect(one, stored) is not Effect.DEFAULT]
        self._record(stored, placement, is_placement=True)
        title = f"Pod {name_of(stored)}"
        self._unscheduled[stored["metadata"]["uid"]] = _UnscheduledPod(title, sent_spec, stored["spec"], placement)

    def _labels_of(self, node: str) -> dict[str, str]:
        found = self._cluster.find(f"/api/v1/nodes/{node}")
        return dict(found["metadata"].get("labels", {})) if found else {}

    def _check_node(self, pod: _UnscheduledPod, node: str) -> None:
        """Record it if a pod got a node that it did not ask for. If it got a right one, it does not matter how."""
        pinned = node_selectors.pinned_nodes(pod.sent)
        if pinned and node not in pinned:
            change = f"it ran on {node} instead of {' or '.join(sorted(pinned))}"
        elif not pinned and pod.placement and not node_selectors.selects(pod.sent, node, self._labels_of(node)):
            change = f"it ran on {node}, which it did not select"
        else:
            return
        self._journal.observe(f"{pod.title}: {change}")
        if causes := [one for one in pod.placement if _SELECTING.search(one.field)]:
            change += f", after {causes[0]}"
        self._found.append(Mutation(pod.title, change, Effect.ATTEMPT))

    def _kept_pending(self, pod: _UnscheduledPod) -> Mutation | None:
        """Return the change that may be why a pod never got a node, or None."""
        pinned = node_selectors.pinned_nodes(pod.sent)
        narrowing = [one for one in pod.placement if not _cannot_keep_pending(one)]
        selecting = [one for one in narrowing if _SELECTING.search(one.field)]
        if selecting and pinned:
            if not all(node_selectors.selects(pod.stored, node, self._labels_of(node)) for node in pinned):
                return Mutation(pod.title, f"{selecting[0]}, which excludes its node", Effect.ATTEMPT)
            narrowing = [one for one in narrowing if one not in selecting]
        if altered := [one for one in narrowing if not one.is_added]:
            return Mutation(pod.title, str(altered[0]), Effect.ATTEMPT)
        return Mutation(pod.title, str(narrowing[0]), Effect.PRECONDITION) if narrowing else None

    def _effect(self, difference: Difference, stored: Json) -> Effect:
        key = re.search(r"metadata\.(?:labels|annotations)[.\[](.+?)\]?$", difference.field)
        if key and key[1] in self._configured:
            return Effect.HARMLESS
        return effect_of(difference, stored, self._journal.entry.requirement)

    def _record(self, stored: Json, found: list[Difference], *, is_placement: bool = False) -> None:
        """Keep the differences that affect the outcome, and put each new one in the evidence.

        A pod's placement is only shown, since it is judged by the node that the pod gets.
        """
        kind = stored["kind"]
        title = f"{kind} {name_of(stored)}"
        added: list[str] = []
        changes: list[str] = []
        for difference in found:
            effect = self._effect(difference, stored)
            if effect is Effect.DEFAULT:
                continue
            if effect is not Effect.HARMLESS and not is_placement:
                self._found.append(Mutation(title, _described(difference), effect))
            # What a webhook injects may hold a credential, so a harmless addition is shown without its value.
            is_value_hidden = difference.is_added and effect is Effect.HARMLESS and not is_placement
            text = difference.field if is_value_hidden else _described(difference)
            if (kind, text) not in self._shown:
                self._shown.add((kind, text))
                (added if is_value_hidden else changes).append(text)
        if added:
            changes.append(f"it gained {', '.join(added)}")
        if changes:
            self._journal.observe(f"the cluster changed {title}: {'; '.join(changes)}")

    def affecting_outcome(self) -> list[Mutation]:
        """Return the changes that are not harmless, once the scenario has ended."""
        return [*self._found, *filter(None, map(self._kept_pending, self._unscheduled.values()))]


def _without_released_gates(pod: _UnscheduledPod, spec: Json) -> Json:
    """Return the spec that was sent, less the scheduling gates that were stored and that a controller has removed."""
    sent, before, now = (one.get("schedulingGates", []) for one in (pod.sent, pod.stored, spec))
    return pod.sent | {"schedulingGates": [gate for gate in sent if gate in now or gate not in before]}


def _described(difference: Difference) -> str:
    """Describe a difference, without a new value that may be a credential."""
    if difference.stored is None or not _FREE_TEXT.search(difference.field):
        return str(difference)
    return f"{difference.field} was {'added' if difference.is_added else 'changed'}"


def _without_node(pod: Json) -> Json:
    """Return a pod as it was before the scheduler gave it a node."""
    return pod | {"spec": {key: value for key, value in pod["spec"].items() if key != "nodeName"}}


def _cannot_keep_pending(difference: Difference) -> bool:
    """Return whether a change to a pod's placement is a preference, or lets the pod run on more nodes."""
    if ".preferredDuringScheduling" in difference.field:
        return True
    if difference.field.startswith("spec.topologySpreadConstraints"):
        return "DoNotSchedule" not in str(difference.stored)
    return difference.is_added and difference.field.startswith("spec.tolerations")
