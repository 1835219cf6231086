"""Other users' pods, of several priorities, which a run must leave alone."""

import contextlib

from aiconform.kube.objects import name_of
from aiconform.lab.layout import PAUSE_IMAGE
from tests.lab.lockdowns import provide
from tests.support import LAB_OPTIONS, eventually

NAMESPACE = "tenants"
PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
DEFAULT_PRIORITY = 1000
# Each tenant's priority, its node, and whether it has an accelerator. A pod of the default priority could preempt
# one on either node.
TENANTS = [(-10, "node-1", True), (0, "node-2", True), (-1000, "node-2", False), (2000, "node-1", False)]


def priority_class(value):
    head = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": f"priority{value}"}}
    return head | {"value": value, "globalDefault": value == DEFAULT_PRIORITY}


def pod(priority, node, limits):
    container = {"name": "job", "image": PAUSE_IMAGE, "resources": {"limits": limits}}
    spec = {
        "priorityClassName": f"priority{priority}",
        "nodeSelector": {"kubernetes.io/hostname": node},
        "terminationGracePeriodSeconds": 0,
        "containers": [container],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"job{priority}"}, "spec": spec}


@contextlib.contextmanager
def of_every_priority(lab):
    """Yield a function that returns the names of the tenants' pods that are no longer running."""
    classes = [priority_class(value) for value in (DEFAULT_PRIORITY, *(tenant[0] for tenant in TENANTS))]
    device = {} if "--one-accelerator" in LAB_OPTIONS else {lab.settings()["accelerators"][0]["resources"][0]: "1"}
    pods = [pod(priority, node, device if has_device else {}) for priority, node, has_device in TENANTS]

    def not_running():
        running = lab.cluster.list(PODS, fieldSelector="status.phase=Running")
        staying = {name_of(one) for one in running if "deletionTimestamp" not in one["metadata"]}
        return sorted(set(map(name_of, pods)) - staying)

    lab.apply(*classes)
    try:
        provide(lab, NAMESPACE, *pods)
        eventually(lambda: not not_running())
        yield not_running
    finally:
        lab.cluster.delete(PODS)
        lab.kubectl("delete", "priorityclass", *map(name_of, classes))
        lab.kubectl("delete", "namespace", NAMESPACE, "--wait=false")
        eventually(lambda: not lab.cluster.list(PODS))
