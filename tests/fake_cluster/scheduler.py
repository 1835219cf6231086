"""The scheduler: node selection, taints, extended resources and DRA claims."""

import copy
from collections import Counter

from aiconform.kube.objects import name_of
from tests.fake_cluster import objects
from tests.fake_cluster.allocator import Allocator
from tests.fake_cluster.selectors import selects_node, tolerates


def extended_resources(pod):
    wanted = Counter()
    for container in pod["spec"]["containers"]:
        limits = container.get("resources", {}).get("limits", {})
        wanted.update({name: int(amount) for name, amount in limits.items() if "/" in name})
    return wanted


def claims_of(cluster, pod):
    """A pod's claims, by the name that its containers use. One that does not exist is None."""
    metadata = pod["metadata"]
    return {
        entry["name"]: cluster.stored(
            "ResourceClaim",
            entry.get("resourceClaimName", f"{metadata['name']}-{entry['name']}"),
            metadata["namespace"],
        )
        for entry in pod["spec"].get("resourceClaims", [])
    }


def extended_resource_claim(cluster, pod):
    name = pod["status"].get("extendedResourceClaimStatus", {}).get("resourceClaimName")
    return cluster.stored("ResourceClaim", name, pod["metadata"]["namespace"])


def results_of(claim):
    return (claim or {}).get("status", {}).get("allocation", {}).get("devices", {}).get("results", [])


class Scheduler:
    def __init__(self, cluster):
        self.cluster = cluster
        self.ignores = lambda pod: False  # such a pod gets neither a node nor a condition
        self.refuses = lambda pod: None  # a message with which to mark a pod Unschedulable, though it may fit
        self.overcommits = False  # whether it hands out devices that are in use
        self.releases_claims = True
        self.own_resources = set()  # extended resources that an extender handles, so that no node need have them

    def __call__(self):
        if self.releases_claims:
            self._release_claims()
        for pod in self.pending():
            if self.ignores(pod) or pod["spec"].get("schedulingGates"):
                continue
            if message := self.refuses(pod) or self.schedule(pod):
                objects.set_condition(pod, "PodScheduled", "False", "Unschedulable", message)
                self._preempt(pod)

    def _preempt(self, pod):
        """Evicts the pods of a lower priority from the nodes that a pending pod selects, whether or not that helps."""
        if pod["spec"].get("preemptionPolicy") == "Never":
            return
        nodes = {name_of(node) for node in self.cluster.all("Node") if selects_node(pod, node)}
        for other in self.cluster.all("Pod"):
            is_lower = other["spec"].get("priority", 0) < pod["spec"].get("priority", 0)
            if is_lower and other["spec"].get("nodeName") in nodes:
                self.cluster.terminate(other)

    def pending(self):
        return [pod for pod in self.cluster.all("Pod") if not pod["spec"].get("nodeName") and objects.is_live(pod)]

    def schedule(self, pod):
        """Binds a pod to the first node that fits. Returns why none does, if none does."""
        self._make_claims_from_templates(pod)
        reasons = Counter()
        for node in self.cluster.all("Node"):
            if not (reason := self.why_not(pod, node)):
                self.bind(pod, node["metadata"]["name"])
                return None
            reasons[reason] += 1
        listed = ", ".join(f"{count} {reason}" for reason, count in reasons.items())
        return f"0/{reasons.total()} nodes are available: {listed}."

    def why_not(self, pod, node):
        name = node["metadata"]["name"]
        if node["spec"].get("unschedulable"):
            return "node(s) were unschedulable"
        if not all(tolerates(pod, taint) for taint in node["spec"].get("taints", [])):
            return "node(s) had untolerated taint(s)"
        if not selects_node(pod, node):
            return "node(s) didn't match Pod's node affinity/selector"
        for resource, amount in extended_resources(pod).items():
            is_counted = resource not in self.own_resources and not self._class_behind(node, resource)
            if is_counted and amount > self.free(node, resource):
                return f"Insufficient {resource}"
        if self._allocations(pod, name) is None:
            return "cannot allocate all claims"
        return None

    def free(self, node, resource):
        total = int(node["status"]["allocatable"].get(resource, 0))
        if self.overcommits:
            return total
        pods = [pod for pod in self.cluster.all("Pod") if pod["spec"].get("nodeName") == node["metadata"]["name"]]
        return total - sum(extended_resources(pod)[resource] for pod in pods if objects.is_live(pod))

    def bind(self, pod, node_name):
        for claim, results in self._allocations(pod, node_name) or []:
            claim["status"] = {"allocation": {"devices": {"results": results}}}
            if "uid" not in claim["metadata"]:
                self.cluster.add(claim)
                pod["status"]["extendedResourceClaimStatus"] = {"resourceClaimName": name_of(claim)}
        pod["spec"]["nodeName"] = node_name
        objects.set_condition(pod, "PodScheduled", "True")

    def _make_claims_from_templates(self, pod):
        namespace = pod["metadata"]["namespace"]
        for entry in pod["spec"].get("resourceClaims", []):
            if "resourceClaimTemplateName" in entry and not claims_of(self.cluster, pod)[entry["name"]]:
                template = self.cluster.stored("ResourceClaimTemplate", entry["resourceClaimTemplateName"], namespace)
                name = f"{pod['metadata']['name']}-{entry['name']}"
                labels = template["spec"].get("metadata", {}).get("labels")
                spec = copy.deepcopy(template["spec"]["spec"])
                claim = objects.new(objects.DRA, "ResourceClaim", name, namespace, labels, spec=spec)
                claim["metadata"]["ownerReferences"] = [objects.owner_reference(pod)]
                self.cluster.add(claim)

    def _class_behind(self, node, resource):
        """The DeviceClass that serves an extended resource on a node whose device plugin does not."""
        if int(node["status"]["allocatable"].get(resource, 0)):
            return None
        classes = self.cluster.all("DeviceClass")
        return next((entry for entry in classes if entry["spec"].get("extendedResourceName") == resource), None)

    def _claim_for_extended_resources(self, pod, node):
        """The claim that the scheduler makes for a pod. As in Kubernetes, it has none of the pod's labels."""
        requests = [
            {"name": container["name"], "exactly": {"deviceClassName": name_of(behind), "count": int(amount)}}
            for container in pod["spec"]["containers"]
            for resource, amount in container.get("resources", {}).get("limits", {}).items()
            if "/" in resource and (behind := self._class_behind(node, resource))
        ]
        if not requests:
            return None
        name = f"{name_of(pod)}-extended-resources"
        spec = {"devices": {"requests": requests}}
        claim = objects.new(objects.DRA, "ResourceClaim", name, pod["metadata"]["namespace"], spec=spec)
        claim["metadata"]["ownerReferences"] = [objects.owner_reference(pod)]
        return claim

    def _allocations(self, pod, node_name):
        """For each of a pod's unallocated claims, the results that it would get on a node. None if one cannot."""
        claims = list(claims_of(self.cluster, pod).values())
        if not all(claims):
            return None
        if extra := self._claim_for_extended_resources(pod, self.cluster.stored("Node", node_name)):
            claims.append(extra)
        if not (claims := [claim for claim in claims if not results_of(claim)]):
            return []
        held = [] if self.overcommits else self.cluster.all("ResourceClaim")
        allocator = Allocator(self.cluster, node_name, [result for claim in held for result in results_of(claim)])
        planned = [(claim, allocator.allocate(claim)) for claim in claims]
        return planned if all(results for _, results in planned) else None

    def _release_claims(self):
        if not (allocated := [claim for claim in self.cluster.all("ResourceClaim") if results_of(claim)]):
            return
        pods = [pod for pod in self.cluster.all("Pod") if objects.is_live(pod)]
        used = {id(claim) for pod in pods for claim in claims_of(self.cluster, pod).values()}
        used |= {id(extended_resource_claim(self.cluster, pod)) for pod in pods}
        for claim in allocated:
            if id(claim) not in used:
                claim["status"] = {}
