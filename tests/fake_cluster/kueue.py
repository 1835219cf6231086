"""Kueue, as far as its documentation goes: it suspends a queued Job, and resumes it once its pods fit the quota."""

from collections import Counter

from aiconform.kube.objects import amount, name_of
from tests.fake_cluster import objects
from tests.fake_cluster.add_ons import is_told_to_exit
from tests.fake_cluster.kubelet import terminated

API = "kueue.x-k8s.io/v1beta2"
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"


class Kueue:
    def __init__(self, fake):
        self.fake = fake
        self.cluster = fake.cluster
        self.waits_for_pods = False
        self.refuses = lambda job: ""  # why a Job that has quota is not admitted
        for kind in ("ClusterQueue", "ResourceFlavor"):
            self.cluster.serve(API, kind, namespaced=False)
        for kind in ("LocalQueue", "Workload"):
            self.cluster.serve(API, kind)
        self.cluster.admission.append(self._suspend)
        self.cluster.controllers.append(self)
        why_not = fake.scheduler.why_not
        fake.scheduler.why_not = lambda pod, node: why_not(pod, node) or self._repels(pod, node)
        fake.kubelet.programs["meet"] = lambda container: {"met": self._has_met(container)}
        fake.kubelet.state = lambda container: terminated() if is_told_to_exit(container) else None

    def _repels(self, pod, node):
        """Adds pod anti-affinity by host name to the scheduler. Only a Job that spans nodes has it."""
        rules = pod["spec"].get("affinity", {}).get("podAntiAffinity", {})
        is_repelled = any(
            term["labelSelector"]["matchLabels"].items() <= other["metadata"]["labels"].items()
            for term in rules.get("requiredDuringSchedulingIgnoredDuringExecution", [])
            for other in self.cluster.all("Pod")
            if other["spec"].get("nodeName") == name_of(node) and objects.is_live(other)
        )
        return "node(s) didn't match pod anti-affinity rules" if is_repelled else None

    def _suspend(self, obj):
        if obj["kind"] == "Job" and QUEUE_LABEL in obj["metadata"]["labels"]:
            obj["spec"]["suspend"] = True

    def _has_met(self, container):
        owners = container.pod["metadata"]["ownerReferences"]
        peers = [pod for pod in self.cluster.all("Pod") if pod["metadata"].get("ownerReferences") == owners]
        return sum(pod["status"]["phase"] != "Pending" for pod in peers) == container.args["size"]

    def __call__(self):
        for queue in self.cluster.all("LocalQueue"):
            objects.set_condition(queue, "Active", "True")
        for job in self.cluster.all("Job"):
            workload = self._workload(job)
            if self.waits_for_pods:
                objects.set_condition(workload, "PodsReady", "False", "WaitForStart")
            if not job["spec"]["suspend"]:
                continue
            if message := self._lacks_quota(job) or self.refuses(job):
                objects.set_condition(workload, "QuotaReserved", "False", "Pending", message)
            else:
                objects.set_condition(workload, "QuotaReserved", "True")
                job["spec"]["suspend"] = False

    def _workload(self, job):
        namespace = job["metadata"]["namespace"]
        if found := self.cluster.stored("Workload", name_of(job), namespace):
            return found
        workload = objects.new(API, "Workload", name_of(job), namespace)
        workload["metadata"]["ownerReferences"] = [objects.owner_reference(job)]
        return self.cluster.add(workload)

    def _is_running(self, job):
        pods = self.fake.workloads.pods_of(job)
        return not job["spec"]["suspend"] and (not pods or any(map(objects.is_live, pods)))

    def _lacks_quota(self, job):
        local = job["metadata"]["labels"][QUEUE_LABEL]
        used = Counter()
        for other in self.cluster.all("Job"):
            if other is job or (other["metadata"]["labels"][QUEUE_LABEL] == local and self._is_running(other)):
                limits = other["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]
                size = other["spec"]["parallelism"]
                used.update({"pods": size, objects.GPU: size * int(limits.get(objects.GPU, 0))})
        name = self.cluster.one("LocalQueue", f"^{local}$")["spec"]["clusterQueue"]
        (group,) = self.cluster.stored("ClusterQueue", name)["spec"]["resourceGroups"]
        for entry in group["flavors"][0]["resources"]:
            if used[entry["name"]] > amount(entry["nominalQuota"]):
                return f"insufficient unused quota for {entry['name']}"
        return ""
