"""The scheduler: node selection, taints, extended resources and DRA claims."""

import copy
from collections import Counter

from tests.fake_cluster import objects
from tests.fake_cluster.selectors import selects_device, selects_node, tolerates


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


def results_of(claim):
    return (claim or {}).get("status", {}).get("allocation", {}).get("devices", {}).get("results", [])


class Scheduler:
    def __init__(self, cluster):
        self.cluster = cluster
        self.ignores = lambda pod: False  # such a pod gets neither a node nor a condition
        self.refuses = lambda pod: None  # a message with which to mark a pod Unschedulable, though it may fit
        self.overcommits = False  # whether it hands out devices that are in use
        self.releases_claims = True

    def __call__(self):
        if self.releases_claims:
            self._release_claims()
        for pod in self.pending():
            if self.ignores(pod) or pod["spec"].get("schedulingGates"):
                continue
            if message := self.refuses(pod) or self.schedule(pod):
                objects.set_condition(pod, "PodScheduled", "False", "Unschedulable", message)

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
            if amount > self.free(node, resource):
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

    def _allocations(self, pod, node_name):
        """For each of a pod's unallocated claims, the results that it would get on a node. None if one cannot."""
        claims = list(claims_of(self.cluster, pod).values())
        if not all(claims):
            return None
        held = [] if self.overcommits else self.cluster.all("ResourceClaim")
        taken = {(result["pool"], result["device"]) for claim in held for result in results_of(claim)}
        planned = []
        for claim in (claim for claim in claims if not results_of(claim)):
            results = []
            for request in claim["spec"]["devices"]["requests"]:
                count = request["exactly"].get("count", 1)
                chosen = list(self._free_devices(request, node_name, taken))[:count]
                if len(chosen) < count:
                    return None
                taken |= {(result["pool"], result["device"]) for result in chosen}
                results += chosen
            planned.append((claim, results))
        return planned

    def _free_devices(self, request, node_name, taken):
        device_class = self.cluster.stored("DeviceClass", request["exactly"]["deviceClassName"])
        if not device_class:
            return
        selectors = [*device_class["spec"].get("selectors", []), *request["exactly"].get("selectors", [])]
        for spec in (entry["spec"] for entry in self.cluster.all("ResourceSlice")):
            pool = spec["pool"]["name"]
            for device in spec.get("devices", []) if spec.get("nodeName") == node_name else []:
                is_free = device.get("allowMultipleAllocations") or (pool, device["name"]) not in taken
                if is_free and selects_device(selectors, spec["driver"], device):
                    yield {"request": request["name"], "driver": spec["driver"], "pool": pool, "device": device["name"]}

    def _release_claims(self):
        if not (allocated := [claim for claim in self.cluster.all("ResourceClaim") if results_of(claim)]):
            return
        pods = [pod for pod in self.cluster.all("Pod") if objects.is_live(pod)]
        used = {id(claim) for pod in pods for claim in claims_of(self.cluster, pod).values()}
        for claim in allocated:
            if id(claim) not in used:
                claim["status"] = {}
