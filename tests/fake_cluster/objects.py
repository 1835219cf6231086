"""Builds the objects that a platform has before the suite comes."""

GPU = "nvidia.com/gpu"
DRIVER = "gpu.nvidia.com"
POOL_LABEL = "example.com/pool"
DRA = "resource.k8s.io/v1"


def new(api_version, kind, name, namespace=None, labels=None, **parts):
    metadata = {"name": name, "labels": dict(labels or {})}
    if namespace:
        metadata["namespace"] = namespace
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **parts}


def node(name, resources, labels, taints):
    capacity = {"cpu": "8", "memory": "32Gi", "pods": "110"} | {key: str(value) for key, value in resources.items()}
    return new(
        "v1",
        "Node",
        name,
        labels={"kubernetes.io/os": "linux", "kubernetes.io/hostname": name} | labels,
        spec={"taints": [{"key": key, "effect": "NoSchedule"} for key in taints]},
        status={
            "capacity": capacity,
            "allocatable": dict(capacity),
            "conditions": [{"type": "Ready", "status": "True"}],
            "nodeInfo": {"osImage": "Linux", "containerRuntimeVersion": "containerd://2.1.0"},
        },
    )


def uuid(node_name, index):
    return f"GPU-{node_name}-{index}"


def resource_slice(node_name, count):
    devices = [
        {"name": f"gpu-{index}", "attributes": {"type": {"string": "gpu"}, "uuid": {"string": uuid(node_name, index)}}}
        for index in range(count)
    ]
    pool = {"name": node_name, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": DRIVER, "nodeName": node_name, "pool": pool, "devices": devices}
    return new(DRA, "ResourceSlice", f"{node_name}-gpus", spec=spec)


def device_class(name=DRIVER):
    return new(DRA, "DeviceClass", name, spec={"selectors": [{"cel": {"expression": f'device.driver == "{DRIVER}"'}}]})


def pod(name, namespace, node_name, limits, labels):
    container = {"name": "main", "image": "example", "resources": {"limits": limits}}
    return new("v1", "Pod", name, namespace, labels, spec={"nodeName": node_name, "containers": [container]})


def set_condition(obj, kind, status, reason="", message=""):
    others = [entry for entry in obj.setdefault("status", {}).get("conditions", []) if entry["type"] != kind]
    obj["status"]["conditions"] = [*others, {"type": kind, "status": status, "reason": reason, "message": message}]


def is_live(pod):
    return pod["status"]["phase"] not in ("Succeeded", "Failed")


def owner_reference(owner):
    metadata = owner["metadata"]
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"]}
