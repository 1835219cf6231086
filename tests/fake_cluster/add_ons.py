"""A node autoscaler, a gang scheduler and a pod autoscaler. Each installs itself and adds itself to the config."""

import itertools
import math
from collections import defaultdict

from aiconform.kube.conditions import unschedulable_message
from aiconform.kube.objects import name_of
from aiconform.probes.pods import SIGNAL
from tests.fake_cluster import objects
from tests.fake_cluster.kubelet import terminated
from tests.fake_cluster.scheduler import extended_resources
from tests.fake_cluster.selectors import selects_node

GANG_API = "gang.example.com/v1"
GANG_LABEL = "gang.example.com/gang"
QUEUE_LABEL = "gang.example.com/queue"
NO_ROOM = "no room for the whole gang"
NO_EVICTION = {"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
CUSTOM_METRICS = "custom.metrics.k8s.io/v1beta2"


class NodeAutoscaler:
    """Adds a node for a pending pod. Removes idle nodes, the oldest first, down to the pool's minimum."""

    POOL = "gpus"

    def __init__(self, fake, *, nodes=0, gpus=1, dra=False, label=objects.POOL_LABEL):
        self.fake = fake
        self.label = label
        self.minimum = nodes
        self.grows = True
        self.shrinks = True
        self.evicts = False  # whether it also removes a node whose pods hold no accelerator
        self.obeys_annotations = False  # whether a pod's annotation keeps it from evicting that pod
        self.idle_seconds = 5
        self.boot_seconds = 3
        self.remove = fake.cluster.remove  # is called with an idle node
        self.on_growth = lambda name: None
        self._offer = {"dra_gpus" if dra else "gpus": gpus}
        self._numbers = itertools.count(1)
        self._served = set()
        self._busy_at = {}
        request = {"deviceClass": objects.DRIVER} if dra else {"resource": objects.GPU}
        fake.configure(clusterAutoscaling={"label": label, "pool": self.POOL} | request)
        for _ in range(nodes):
            self.add("old")
        fake.cluster.controllers.append(self)

    def add(self, prefix):
        name = f"{prefix}-{next(self._numbers)}"
        self.fake.add_node(name, labels={self.label: self.POOL}, **self._offer)
        return name

    def members(self):
        nodes = self.fake.cluster.all("Node")
        return [name_of(node) for node in nodes if node["metadata"]["labels"].get(self.label) == self.POOL]

    def __call__(self):
        for pod in self.fake.scheduler.pending():
            is_ours = pod["spec"].get("nodeSelector", {}).get(self.label) == self.POOL
            if self.grows and is_ours and unschedulable_message(pod) and pod["metadata"]["uid"] not in self._served:
                self._served.add(pod["metadata"]["uid"])
                self.fake.clock.after(self.boot_seconds, lambda: self.on_growth(self.add("new")))
        now = self.fake.clock.now
        for name in self.members():
            if name not in self._busy_at or self._is_busy(name):
                self._busy_at[name] = now
        idle = [name for name in self.members() if not self._is_busy(name)]
        if self.shrinks and all(now > self._busy_at[name] + self.idle_seconds for name in idle):
            for name in idle[: max(len(self.members()) - self.minimum, 0)]:
                self.remove(self.fake.cluster.stored("Node", name))

    def _is_busy(self, name):
        pods = [pod for pod in self.fake.cluster.all("Pod") if pod["spec"].get("nodeName") == name]
        if self.obeys_annotations and any(
            pod["metadata"].get("annotations", {}).items() & NO_EVICTION.items() for pod in pods
        ):
            return True
        return any(map(extended_resources, pods)) if self.evicts else bool(pods)


class GangScheduler:
    """Takes the scheduling gates off a gang's pods once all of them fit: in a queue's quota, or else on the nodes."""

    def __init__(self, fake, *, quota):
        self.fake = fake
        self.cluster = fake.cluster
        self.knows_gangs = True  # if not, it admits pods one by one
        self.admits_gangs = True
        self.explains = True
        self.hears_peer = True
        self.quorum = lambda pods: pods  # the workers of a complete gang that must fit, and are then admitted
        # The workers whose nodes must have room. With a quota it looks at none.
        self.checks_nodes_of = lambda pods: [] if quota else pods
        self.cluster.serve(GANG_API, "Gang")
        self.cluster.serve(GANG_API, "Queue")
        self.cluster.controllers.append(self)
        fake.kubelet.programs["meet"] = lambda container: {"met": self._has_met(container.pod)}
        fake.kubelet.state = self._state
        queue = {"apiVersion": GANG_API, "kind": "Queue", "spec": {"devices": "$devices"}}
        fake.configure(
            gang={
                "queue": queue if quota else False,
                "group": {"apiVersion": GANG_API, "kind": "Gang", "spec": {"size": "$size"}},
                "pod": {
                    "metadata": {"labels": {QUEUE_LABEL: "$queue"}},
                    "spec": {"schedulingGates": [{"name": GANG_LABEL}]},
                },
                "member": {"metadata": {"labels": {GANG_LABEL: "$gang"}}},
                "noRoom": NO_ROOM,
            }
        )

    def _members(self, pod):
        gang = pod["metadata"]["labels"].get(GANG_LABEL)
        return [
            other for other in self.cluster.all("Pod") if gang and other["metadata"]["labels"].get(GANG_LABEL) == gang
        ]

    def _has_met(self, pod):
        members = self._members(pod)
        is_whole = len(members) >= 2 and all(member["status"]["phase"] != "Pending" for member in members)
        return self.hears_peer and is_whole

    def _state(self, container):
        return terminated() if is_told_to_exit(container) else None

    def __call__(self):
        waiting = defaultdict(list)
        for pod in self.cluster.all("Pod"):
            if pod["spec"].get("schedulingGates"):
                gang = pod["metadata"]["labels"].get(GANG_LABEL) if self.knows_gangs else None
                waiting[gang, None if gang else name_of(pod)].append(pod)
        for (gang, _), pods in waiting.items():
            if gang and len(pods) < self.cluster.one("Gang", f"^{gang}$")["spec"]["size"]:
                continue
            ready = self.quorum(pods)
            if self._fits(ready) and (self.admits_gangs or not gang):
                for pod in ready:
                    del pod["spec"]["schedulingGates"]
            elif gang and self.explains:
                self.cluster.event(pods[0], "Waiting", NO_ROOM)

    def _fits(self, pods):
        live = [other for other in self.cluster.all("Pod") if objects.is_live(other)]
        together = pods + [other for other in live if not other["spec"].get("schedulingGates")]
        if queue := pods[0]["metadata"]["labels"].get(QUEUE_LABEL):
            in_queue = [other for other in together if other["metadata"]["labels"].get(QUEUE_LABEL) == queue]
            if sum(map(_devices, in_queue)) > self.cluster.one("Queue", f"^{queue}$")["spec"]["devices"]:
                return False
        for node in self.cluster.all("Node"):
            total = int(node["status"]["allocatable"].get(objects.GPU, 0))
            total = total or len(self.fake.kubelet.devices.get(name_of(node), []))
            is_checked = any(_is_for(pod, node) for pod in self.checks_nodes_of(pods))
            if is_checked and sum(_devices(pod) for pod in together if _is_for(pod, node)) > total:
                return False
        return True


def is_told_to_exit(container):
    return container.verb == "meet" and SIGNAL in container.pod["metadata"].get("annotations", {})


def _is_for(pod, node):
    bound = pod["spec"].get("nodeName")
    return bound == name_of(node) if bound else selects_node(pod, node)


def _devices(pod):
    return extended_resources(pod)[objects.GPU] + len(pod["spec"].get("resourceClaims", []))


class PodAutoscaler:
    """A custom metrics API that serves what each pod was told to report, and the HorizontalPodAutoscaler."""

    def __init__(self, fake):
        self.fake = fake
        self.cluster = fake.cluster
        self.has_metric = True
        self.error = ""  # why the autoscaler cannot read the metric
        self.decide = lambda wanted, current: wanted
        self.distort = lambda value: value  # what the metrics API makes of a pod's value
        self.cluster.serve(CUSTOM_METRICS, "MetricValue")
        self.cluster.handlers[f"{CUSTOM_METRICS}/namespaces/"] = self._values
        self.cluster.controllers.append(self)
        fake.configure(
            monitoring={"url": "http://prometheus.monitoring.svc", "pod": {"metadata": {"labels": {"a": "b"}}}}
        )

    def _values(self, path, query):
        return {"items": [{"value": "1"}] if self.has_metric else []}

    def __call__(self):
        for autoscaler in self.cluster.all("HorizontalPodAutoscaler"):
            spec = autoscaler["spec"]
            deployments = self.cluster.all("Deployment", f"^{spec['scaleTargetRef']['name']}$")
            if self.error:
                objects.set_condition(autoscaler, "ScalingActive", "False", "FailedGetPodsMetric", self.error)
            elif deployments and (pods := self.fake.workloads.pods_of(deployments[0])):
                total = sum(self.distort(int(pod["metadata"]["annotations"][SIGNAL])) for pod in pods)
                target = int(spec["metrics"][0]["pods"]["target"]["averageValue"])
                wanted = min(math.ceil(total / target), spec["maxReplicas"])
                deployments[0]["spec"]["replicas"] = self.decide(wanted, deployments[0]["spec"]["replicas"])
                current = {"averageValue": f"{int(1000 * total / len(pods))}m"}
                autoscaler["status"] = {
                    "currentReplicas": len(pods),
                    "currentMetrics": [{"pods": {"current": current}}],
                }
