"""Keeps the suite's pods from preempting anyone else's.

Each pod gets a PriorityClass that never preempts. Where it cannot have one, it stays off the nodes that run pods of
a lower priority.
"""

import contextlib
import copy
import json
from collections.abc import Iterator

from aiconform.documents import overlay
from aiconform.errors import Inconclusive
from aiconform.framework import pod_settings
from aiconform.framework.labels import RUN_LABEL
from aiconform.framework.namespace import AdmissionDenied, post
from aiconform.framework.workspace import Workspace
from aiconform.inventory.nodes import NOT_FINISHED, list_nodes
from aiconform.kube import node_selectors, protobuf
from aiconform.kube.client import ApiError
from aiconform.kube.objects import Json, name_of, requests_accelerator
from aiconform.kube.permissions import MANAGE, cluster_wide
from aiconform.kube.wait import NotYet
from aiconform.suite import manifest

KIND = ("scheduling.k8s.io", "PriorityClass")
PERMISSIONS = cluster_wide("scheduling.k8s.io", "priorityclasses", MANAGE, optional=True)
PRIORITY_CLASSES = "/apis/scheduling.k8s.io/v1/priorityclasses"
UNKNOWN_CLASS = "no PriorityClass with name"  # admission's cache may lag behind a class that was just created
MOST_EXCLUDED_NODES = 200  # each is a line in the pod's affinity
REMEDY = (
    "Let aiconform create PriorityClasses and use them, or set probe.priorityClass in the config to an existing "
    "class with `preemptionPolicy: Never`."
)
OPERATOR_REMEDY = (
    "If the config describes the operator, put $priorityClassName where its resource takes a PriorityClass for its "
    "pods. Otherwise run when no pod of a lower priority is running."
)


def _class_name(workspace: Workspace) -> str | None:
    """Return the config's PriorityClass, or create the run's own. Return None if that is not allowed."""

    def create() -> str | None:
        wanted = manifest("priority-class", name=f"aiconform-{workspace.run_id}")
        metadata = {"labels": {RUN_LABEL: workspace.run_id}, "ownerReferences": [workspace.run_namespace.as_owner()]}
        wanted = pod_settings.applied(workspace.config.probe, overlay(wanted, {"metadata": metadata}))
        try:
            return name_of(post(workspace.cluster, PRIORITY_CLASSES, wanted))
        except AdmissionDenied:
            return None

    return workspace.config.probe.priority_class or workspace.share("the PriorityClass", create)


def _with_class(pod: Json, name: str | None) -> Json:
    return dict(overlay(pod, {"spec": {"priorityClassName": name}})) if name else pod


def _dry_run(workspace: Workspace, pod: Json, name: str | None) -> Json:
    spec = workspace.dry_run(copy.deepcopy(_with_class(pod, name)))["spec"]
    return {"class": name, "priority": spec.get("priority", 0), "policy": spec.get("preemptionPolicy")}


def _try_class(workspace: Workspace, pod: Json, name: str | None) -> Json:
    """Return the class to give such a pod, and the priority and preemptionPolicy that admission then gives it."""
    is_configured = bool(workspace.config.probe.priority_class)

    def admitted(class_name: str | None) -> Json:
        try:
            return _dry_run(workspace, pod, class_name)
        except AdmissionDenied as denial:
            if class_name and UNKNOWN_CLASS in denial.cluster_message and not is_configured:
                raise NotYet(denial.cluster_message) from denial
            raise

    if is_configured:
        return admitted(name)
    if name:
        with contextlib.suppress(AdmissionDenied):  # a policy may allow only some classes
            what = f"the API server to know PriorityClass {name}"
            return workspace.wait(what, lambda: admitted(name), workspace.timeouts.api)
    return admitted(None)


def _lower_pods(workspace: Workspace, priority: int, fields: str) -> Iterator[tuple[str, str]]:
    """Yield the node and a description of each running pod that a pod of this priority could preempt."""
    selectors = {"fieldSelector": fields, "labelSelector": f"!{RUN_LABEL}"}
    for pod in workspace.cluster.each_with(protobuf.POD_PRIORITY, "/api/v1/pods", **selectors):
        theirs = pod["spec"].get("priority", 0)
        if theirs < priority and pod["spec"].get("nodeName"):
            yield pod["spec"]["nodeName"], f"pod {pod['metadata']['namespace']}/{name_of(pod)} of priority {theirs}"


def nodes_at_risk(workspace: Workspace, priority: int) -> dict[str, str]:
    """Return each node that runs a pod below this priority, with one such pod. It is read once per run."""
    key = f"the pods below priority {priority}"
    return dict(workspace.share(key, lambda: dict(_lower_pods(workspace, priority, NOT_FINISHED))))


def could_preempt(who: str, priority: int, node: str, victim: str) -> Inconclusive:
    """Return the error for a pod that is not started, because it could evict `victim`."""
    return Inconclusive(
        f"{who} was not started: it would have priority {priority} and no PriorityClass that forbids preemption, "
        f"so it could evict {victim} from node {node}",
        remedy=REMEDY,
    )


def _away_from_lower_pods(workspace: Workspace, pod: Json, priority: int) -> Json:
    """Return the pod, limited to nodes where it has nothing to preempt. Raise Inconclusive if there are none."""
    if pinned := node_selectors.pinned_nodes(pod["spec"]):
        for name in sorted(pinned):
            for node, victim in _lower_pods(workspace, priority, f"spec.nodeName={name},{NOT_FINISHED}"):
                raise could_preempt("the suite's pod", priority, node, victim)
        return pod
    victims = nodes_at_risk(workspace, priority)
    labels = (
        {name_of(node): node["metadata"].get("labels", {}) for node in list_nodes(workspace.cluster)} if victims else {}
    )
    selected = {node for node in labels if node_selectors.selects(pod["spec"], node, labels[node])}
    at_risk = selected & victims.keys()
    if not at_risk:
        return pod
    # An accelerator pod with no node is there to make an autoscaler act, and Karpenter ignores one that names nodes.
    if at_risk == selected or len(at_risk) > MOST_EXCLUDED_NODES or requests_accelerator(pod):
        raise could_preempt("the suite's pod", priority, min(at_risk), victims[min(at_risk)])
    return dict(overlay(pod, {"spec": {"affinity": node_selectors.excluding(pod["spec"], at_risk)}}))


def _by_class(workspace: Workspace, name: str | None) -> Json:
    """Return what a pod gets from this class, or from the default one. This is for when no dry run is admitted."""
    if name == f"aiconform-{workspace.run_id}":
        return {"class": name, "priority": 0, "policy": "Never"}
    try:
        classes = workspace.cluster.list(PRIORITY_CLASSES)
    except ApiError as error:
        if error.status != 403:
            raise
        return {"class": name, "priority": 0, "policy": "Never" if name else None}
    if name and name not in map(name_of, classes):  # no pod that names it is admitted
        return {"class": name, "priority": 0, "policy": "Never"}
    found = next((one for one in classes if name_of(one) == name or (not name and one.get("globalDefault"))), {})
    return {"class": name, "priority": found.get("value", 0), "policy": found.get("preemptionPolicy")}


def _admitted(workspace: Workspace, pod: Json) -> Json:
    """Do the same as `_try_class`, once per run for all pods that are alike."""
    name = _class_name(workspace)
    # What a policy that assigns priorities may go by.
    traits = requests_accelerator(pod), pod["spec"].get("schedulerName"), sorted(pod["metadata"].get("labels", {}))
    key = f"the priority of pods in {workspace.namespace} like {traits}"
    try:
        return dict(workspace.share(key, lambda: _try_class(workspace, pod, name)))
    except AdmissionDenied:  # its creation will say why, unless its workload adds what the policy asks for
        return _by_class(workspace, name)


def _admitted_with(workspace: Workspace, pod: Json, name: str | None) -> Json:
    """Return the priority and preemptionPolicy that a controller's pod gets if it names this class, or none."""
    spec = {key: value for key, value in pod["spec"].items() if key != "priorityClassName"}
    try:
        return _dry_run(workspace, pod | {"spec": spec}, name)
    except AdmissionDenied:  # the controller's own pods may still be admitted
        return _by_class(workspace, name)


def require_carried_over(workspace: Workspace, pod: Json, objects: list[Json]) -> None:
    """Raise Inconclusive if an operator's pods could preempt, because `objects` lack what protects others from `pod`.

    Without its class, such pods get the cluster's default priority. They may run on any node, unless they have its
    affinity or it selects its node by name.
    """
    spec = pod["spec"]
    text = json.dumps(objects)

    def is_carried_over(field: str) -> bool:
        return field in spec and json.dumps(spec[field]) in text

    ours = _admitted(workspace, pod)
    theirs = ours if is_carried_over("priorityClassName") else _admitted_with(workspace, pod, None)
    priority = theirs["priority"]
    if theirs["policy"] == "Never":
        return
    if ours["policy"] != "Never" and priority <= ours["priority"] and is_carried_over("affinity"):
        return
    victims = nodes_at_risk(workspace, priority)
    pinned = node_selectors.pinned_nodes(spec) if is_carried_over("nodeSelector") else set()
    for node in sorted(victims.keys() & (pinned or victims.keys())):
        error = could_preempt("the operator's pod", priority, node, victims[node])
        raise Inconclusive(str(error), remedy=OPERATOR_REMEDY)


def nodes_to_avoid(workspace: Workspace, pod: Json) -> set[str]:
    """Return the nodes on which a pod like this one could preempt another."""
    admitted = _admitted(workspace, pod)
    return set() if admitted["policy"] == "Never" else set(nodes_at_risk(workspace, admitted["priority"]))


def unable_to_preempt(workspace: Workspace, pod: Json) -> Json:
    """Return the pod, changed so that the scheduler evicts no other pod for it."""
    admitted = _admitted(workspace, pod)
    pod = _with_class(pod, admitted["class"])
    return pod if admitted["policy"] == "Never" else _away_from_lower_pods(workspace, pod, admitted["priority"])


def workload_unable_to_preempt(workspace: Workspace, workload: Json) -> Json:
    """Do the same for the pods of a Deployment or Job, if admission gives its template another class."""
    template = workload["spec"]["template"]
    try:
        stored = workspace.dry_run(copy.deepcopy(workload))
    except AdmissionDenied:  # its creation will say why
        return workload
    name = stored["spec"]["template"]["spec"].get("priorityClassName")
    if name == template["spec"].get("priorityClassName"):
        return workload
    pod = overlay(template, {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name_of(workload)}})
    admitted = _admitted_with(workspace, pod, name)
    if admitted["policy"] == "Never":
        return workload
    spec = _away_from_lower_pods(workspace, pod, admitted["priority"])["spec"]
    return dict(overlay(workload, {"spec": {"template": {"spec": spec}}}))
