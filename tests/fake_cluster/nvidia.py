"""Nodes as NVIDIA's device plugin, GPU Feature Discovery, DRA driver and HAMi describe them."""

import json

from tests.fake_cluster import objects
from tests.fake_cluster.objects import DRIVER, GPU
from tests.fake_cluster.scheduler import extended_resources

MIG = "nvidia.com/mig-1g.10gb"
MIG_CLASS = "mig.nvidia.com"
HAMI_MEMORY = "nvidia.com/gpumem"


def discovered(resource, count, replicas=1, strategy="time-slicing", product="NVIDIA-A100-SXM4-80GB"):
    """The labels that GPU Feature Discovery gives a resource."""
    return {
        f"{resource}.count": str(count),
        f"{resource}.product": product,
        f"{resource}.replicas": str(replicas),
        f"{resource}.sharing-strategy": strategy if replicas > 1 else "none",
    }


def _add(fake, name, gpus, resources, labels):
    node = fake.add_node(name, resources=resources, labels=labels, taints=[GPU])
    fake.kubelet.devices[name] = [objects.uuid(name, index) for index in range(gpus)]
    return node


def _partitions(fake, name, gpu, count):
    uuids = [f"MIG-{name}-{gpu}-{index}" for index in range(count)]
    fake.kubelet.parents |= dict.fromkeys(uuids, objects.uuid(name, gpu))
    return uuids


def whole(fake, name="gpu-1", gpus=2):
    return _add(fake, name, gpus, {GPU: gpus}, discovered(GPU, gpus))


def time_sliced(fake, name="gpu-1", gpus=1, replicas=3, *, labels=None, resource=GPU, strategy="time-slicing"):
    """`labels` replace those of GPU Feature Discovery."""
    labels = discovered(GPU, gpus, replicas, strategy) if labels is None else labels
    return _add(fake, name, gpus, {resource: gpus * replicas}, labels)


def hami(fake, name="gpu-1", gpus=1, slots=3, *, as_json=True, refusal="1/1 CardTimeSlicingExhausted"):
    """Without a memory limit, a pod gets all of a GPU's memory, and the GPU takes no other."""
    node = _add(fake, name, gpus, {GPU: gpus * slots}, discovered(GPU, gpus))
    uuids = fake.kubelet.devices[name]
    devices = [{"id": uuid, "count": slots, "devmem": 81920, "devcore": 100, "health": True} for uuid in uuids]
    legacy = "".join(f"{uuid},{slots},81920,100,NVIDIA-A100,0,true:" for uuid in uuids)
    node["metadata"]["annotations"] = {"hami.io/node-nvidia-register": json.dumps(devices) if as_json else legacy}
    fake.kubelet.behind[name, HAMI_MEMORY] = []
    fake.scheduler.own_resources |= {GPU, HAMI_MEMORY}

    def refuses(pod):
        """HAMi's extender counts slots and memory, so the scheduler's usual words never appear."""
        placed = [other for other in fake.cluster.all("Pod") if other["spec"].get("nodeName") == name]
        wanted = [extended_resources(other) for other in [pod, *placed] if objects.is_live(other)]
        if sum(entry[GPU] for entry in wanted) > gpus * slots:
            return f"0/2 nodes are available: 1 {refusal}."
        if sum(entry[GPU] * entry.get(HAMI_MEMORY, 81920) for entry in wanted) > gpus * 81920:
            return f"0/2 nodes are available: 1 {gpus}/{gpus} CardInsufficientMemory."
        return None

    def webhook(obj):
        if obj["kind"] == "Pod" and extended_resources(obj)[GPU]:
            obj["spec"]["schedulerName"] = "hami-scheduler"

    fake.scheduler.refuses = refuses
    fake.cluster.admission.append(webhook)
    return node


def fixed_mig(fake, name="gpu-1", partitions=3, replicas=1, *, whole_gpus=0):
    """The strategy `mixed`: the first GPU is partitioned, and any others are offered whole."""
    gpus = 1 + whole_gpus
    labels = discovered(GPU, gpus) | discovered(MIG, partitions, replicas) | {"nvidia.com/mig.strategy": "mixed"}
    node = _add(fake, name, gpus, {MIG: partitions * replicas, GPU: whole_gpus}, labels)
    fake.kubelet.behind[name, MIG] = _partitions(fake, name, 0, partitions)
    fake.kubelet.behind[name, GPU] = fake.kubelet.devices[name][1:]
    return node


def single_mig(fake, name="gpu-1", partitions=3, replicas=1):
    """The strategy `single`: partitions take over the resource and the labels of whole GPUs."""
    labels = discovered(GPU, partitions, replicas, product="NVIDIA-A100-SXM4-80GB-MIG-1g.10gb")
    node = _add(fake, name, 1, {GPU: partitions * replicas}, labels | {"nvidia.com/mig.strategy": "single"})
    fake.kubelet.behind[name, GPU] = _partitions(fake, name, 0, partitions)
    return node


def _device(name, **attributes):
    return {"name": name, "attributes": {key: {"string": value} for key, value in attributes.items()}}


def publish(fake, name, devices, counter_sets=()):
    """Adds the DRA driver's slices for a node, and its DeviceClasses."""
    parts = [{"devices": devices}, *([{"sharedCounters": list(counter_sets)}] if counter_sets else [])]
    pool = {"name": name, "generation": 1, "resourceSliceCount": len(parts)}
    for number, part in enumerate(parts):
        spec = {"driver": DRIVER, "nodeName": name, "pool": pool} | part
        fake.cluster.add(objects.new(objects.DRA, "ResourceSlice", f"{name}-{number}", spec=spec))
    for class_name, kind in ((DRIVER, "gpu"), (MIG_CLASS, "mig")):
        expression = f'device.driver == "{DRIVER}" && device.attributes["{DRIVER}"]["type"] == "{kind}"'
        spec = {"selectors": [{"cel": {"expression": expression}}]}
        fake.cluster.add(objects.new(objects.DRA, "DeviceClass", class_name, spec=spec))


def gpu_devices(name, indexes):
    return [_device(f"gpu-{index}", type="gpu", uuid=objects.uuid(name, index)) for index in indexes]


def dra(fake, name="gpu-1", gpus=2, *, extended_resource=False, **device_fields):
    node = _add(fake, name, gpus, {}, {})
    publish(fake, name, [device | device_fields for device in gpu_devices(name, range(gpus))])
    if extended_resource:
        fake.cluster.stored("DeviceClass", DRIVER)["spec"]["extendedResourceName"] = GPU
    return node


def consumable(fake, name="gpu-1", gpus=1):
    """A claim that names no amount gets all of the memory."""
    policy = {"default": "80Gi", "validRange": {"min": "1Gi", "step": "1Gi"}}
    capacity = {"memory": {"value": "80Gi", "requestPolicy": policy}}
    return dra(fake, name, gpus, allowMultipleAllocations=True, capacity=capacity)


def dra_fixed_mig(fake, name="gpu-1", partitions=3):
    node = _add(fake, name, 1, {}, {})
    uuids = _partitions(fake, name, 0, partitions)
    parent = objects.uuid(name, 0)
    publish(fake, name, [_device(uuid.lower(), type="mig", uuid=uuid, parentUUID=parent) for uuid in uuids])
    return node


def dynamic_mig(fake, name="gpu-1", gpus=1, *, extended_resource=False):
    """Each GPU is offered whole, in halves and in quarters. A partition has no UUID until it is made."""

    def memory_slices(first, count):
        return {f"memory-slice-{index}": {"value": "1"} for index in range(first, first + count)}

    node = _add(fake, name, gpus, {}, {})
    devices = []
    for index, gpu in enumerate(gpu_devices(name, range(gpus))):
        parent = objects.uuid(name, index)
        for size, first in ((4, 0), (2, 0), (2, 2), (1, 0), (1, 1), (1, 2), (1, 3)):
            part = _device(f"gpu-{index}-mig-{size}g-{first}", type="mig", profile=f"{size}g", parentUUID=parent)
            fake.kubelet.parents[f"MIG-{part['name']}"] = parent
            consumes = [{"counterSet": f"gpu-{index}", "counters": memory_slices(first, size)}]
            devices.append((gpu if size == 4 else part) | {"consumesCounters": consumes})
    publish(fake, name, devices, [{"name": f"gpu-{index}", "counters": memory_slices(0, 4)} for index in range(gpus)])
    if extended_resource:
        fake.cluster.stored("DeviceClass", DRIVER)["spec"]["extendedResourceName"] = GPU
    return node


def both_modes(fake, name="gpu-1", *, by_plugin, by_dra, labelled=True):
    """The device plugin and the DRA driver each offer the GPUs of these indexes."""
    gpus = len({*by_plugin, *by_dra})
    node = _add(fake, name, gpus, {GPU: len(by_plugin)}, discovered(GPU, gpus) if labelled else {})
    fake.kubelet.behind[name, GPU] = [objects.uuid(name, index) for index in by_plugin]
    publish(fake, name, gpu_devices(name, by_dra))
    return node


def taint_rule(fake, effect="NoSchedule", **selector):
    spec = {"deviceSelector": selector, "taint": {"key": "example.com/maintenance", "effect": effect}}
    return fake.cluster.add(objects.new(objects.DRA, "DeviceTaintRule", "maintenance", spec=spec))


def tenant_claim(fake, **amounts):
    """Starts someone else's pod with a claim on these amounts of a GPU's capacity."""
    request = {"name": "gpu", "exactly": {"deviceClassName": DRIVER, "capacity": {"requests": amounts}}}
    fake.cluster.add(
        objects.new(objects.DRA, "ResourceClaim", "gpu", "tenant", spec={"devices": {"requests": [request]}})
    )
    pod = objects.pod("tenant", "tenant", "", {}, {})
    pod["spec"] |= {
        "resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}],
        "tolerations": [{"operator": "Exists"}],
    }
    fake.cluster.add(pod)
    fake.cluster.reconcile()
