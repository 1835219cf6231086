"""What autoscalers and clouds do to nodes, and the objects by which the real autoscalers show themselves."""

from datetime import UTC, datetime

from tests.fake_cluster import objects

NODE_POOL = "karpenter.sh/nodepool"
SHUTDOWN = "node.cloudprovider.kubernetes.io/shutdown"
TO_BE_DELETED = "ToBeDeletedByClusterAutoscaler"
DISRUPTED = "karpenter.sh/disrupted"


def taint(node, key, effect="NoSchedule"):
    if all(each["key"] != key for each in node["spec"]["taints"]):
        node["spec"]["taints"].append({"key": key, "effect": effect})


def crash(node):
    objects.set_condition(node, "Ready", "Unknown")
    taint(node, "node.kubernetes.io/unreachable")


def switch_off(node):
    crash(node)
    taint(node, SHUTDOWN)


def switch_on(node):
    objects.set_condition(node, "Ready", "True")
    node["spec"]["taints"] = []


def add_node_pool(fake, name="gpus", *, template=None, **disruption):
    """Installs Karpenter's API, with a NodePool that is Ready."""
    fake.cluster.serve("karpenter.sh/v1", "NodePool", namespaced=False)
    spec = {"template": template or {}, "disruption": {"consolidateAfter": "0s", **disruption}}
    pool = objects.new("karpenter.sh/v1", "NodePool", name, spec=spec)
    objects.set_condition(pool, "Ready", "True")
    return fake.cluster.add(pool)


def add_cluster_autoscaler_status(fake, *groups):
    text = "nodeGroups:\n" + "".join(f"- name: {name}\n" for name in groups)
    status = objects.new("v1", "ConfigMap", "cluster-autoscaler-status", "kube-system", data={"status": text})
    now = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S.%f +0000 UTC")
    status["metadata"]["annotations"] = {"cluster-autoscaler.kubernetes.io/last-updated": now}
    fake.cluster.add(status)
