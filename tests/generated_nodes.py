"""NVIDIA nodes made at random, each with the truth about its hardware beside what the API shows of it."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from types import SimpleNamespace

from aiconform.config import Config
from aiconform.inventory import detection, survey
from aiconform.inventory.pools import AllocationMode

GPU, DRIVER, MIG_CLASS = "nvidia.com/gpu", "gpu.nvidia.com", "mig.nvidia.com"
HAMI = "hami.io/node-nvidia-register"


@dataclass
class Node:
    labels: dict = field(default_factory=dict)
    annotations: dict = field(default_factory=dict)
    resources: dict = field(default_factory=dict)
    devices: list = field(default_factory=list)
    extended_resource: str = ""  # of the DeviceClass for whole GPUs
    objects: dict = field(default_factory=dict)  # more that the API lists, by plural
    # The truth.
    gpus: int = 0
    series: list = field(default_factory=list)  # of a complete exporter: UUID, or UUID/instance
    gpus_behind: dict = field(default_factory=lambda: defaultdict(set))  # by resource or DeviceClass

    def cluster(self):
        amounts = {name: str(amount) for name, amount in self.resources.items()}
        status = {"conditions": [{"type": "Ready", "status": "True"}], "capacity": amounts, "allocatable": amounts}
        metadata = {"name": "n", "labels": self.labels, "annotations": self.annotations}
        spec = {"driver": DRIVER, "nodeName": "n", "pool": {"name": "n", "generation": 1}, "devices": self.devices}
        lists = self.objects | {
            "nodes": [{"metadata": metadata, "spec": {}, "status": status}],
            "resourceslices": [{"spec": spec}],
            "deviceclasses": [
                {"metadata": {"name": DRIVER}, "spec": {"extendedResourceName": self.extended_resource}},
                {"metadata": {"name": MIG_CLASS}, "spec": {}},
            ],
        }

        def listed(path, **_):
            return lists.get(path.rpartition("/")[2], [])

        def listed_with(_, path, **query):
            return listed(path, **query)

        return SimpleNamespace(list=listed, each=listed, each_with=listed_with, find=lambda _: {"resources": []})

    def inventories(self):
        return {mode: detection.detect(self.cluster(), Config(), mode) for mode in AllocationMode}

    def survey(self):
        return survey.take(self.cluster(), Config(), self.inventories())

    def hardware(self):
        (found,) = self.survey().hardware
        return found


def device(name, counters=None, **attributes):
    entry = {"name": name, "attributes": {key: {"string": value} for key, value in attributes.items()}}
    if counters:
        entry["consumesCounters"] = [{"counterSet": counters, "counters": {}}]
    return entry


def _offer_by_plugin(node, chance, cut, has_labels):
    """`cut` gives, by UUID, the profiles of a GPU's MIG partitions."""
    is_single = all(cut.values()) and chance.random() < 0.5  # the MIG strategy that names partitions nvidia.com/gpu
    behind = defaultdict(list)
    for uuid, partitions in cut.items():
        for resource in [GPU if is_single else f"nvidia.com/mig-{name}" for name in partitions] or [GPU]:
            behind[resource].append(uuid)
    if is_single:
        node.labels[f"{GPU}.product"] = "NVIDIA-A100-MIG-1g.10gb"
    for resource, uuids in behind.items():
        sharing = chance.choice(["none", "none", "time-slicing", "mps", "hami"])
        if sharing == "hami" and any(cut.values()):
            sharing = "none"
        replicas = 1 if sharing == "none" else chance.randint(2, 10)
        if sharing == "hami":
            as_json = json.dumps([{"id": uuid, "count": replicas, "health": True} for uuid in uuids])
            as_text = "".join(f"{uuid},{replicas},24000,100,NVIDIA-A10,0,true:" for uuid in uuids)
            node.annotations[HAMI] = chance.choice([as_json, as_text])
        if has_labels:
            node.labels[f"{resource}.replicas"] = str(1 if sharing == "hami" else replicas)
            node.labels[f"{resource}.sharing-strategy"] = "none" if sharing == "hami" else sharing
            if resource != GPU or is_single:
                node.labels[f"{resource}.count"] = str(len(uuids))
        is_renamed = sharing in ("time-slicing", "mps") and chance.random() < 0.3
        name = f"{resource}.shared" if is_renamed else resource
        node.resources[name] = len(uuids) * replicas
        node.gpus_behind[name] = set(uuids)


def _offer_by_dra(node, chance, cut):
    for uuid, partitions in cut.items():
        for number in range(len(partitions)):
            node.devices.append(device(f"{uuid}-{number}", type="mig", uuid=f"MIG-{uuid}-{number}", parentUUID=uuid))
        node.gpus_behind[MIG_CLASS if partitions else DRIVER].add(uuid)
    is_dynamic = not any(cut.values()) and chance.random() < 0.5
    for uuid in (uuid for uuid, partitions in cut.items() if not partitions):
        node.devices.append(device(uuid, uuid if is_dynamic else None, type="gpu", uuid=uuid))
        if is_dynamic:
            node.devices += [
                device(f"{uuid}-{n}", uuid, type="mig", parentUUID=uuid) for n in range(chance.randint(1, 9))
            ]
            node.gpus_behind[MIG_CLASS].add(uuid)
    if GPU not in node.resources and chance.random() < 0.5:
        node.extended_resource = GPU
        node.gpus_behind[GPU] = node.gpus_behind[DRIVER]


def generate(chance):
    node = Node(gpus=chance.choice([1, 1, 2, 3, 4, 8]))
    mig_share = chance.choice([0, 0, 0.5, 1])
    cut = {
        f"GPU-{index}": chance.choices(
            ["1g.10gb", "2g.20gb"], k=chance.randint(1, 4) if chance.random() < mig_share else 0
        )
        for index in range(node.gpus)
    }
    for uuid, partitions in cut.items():
        node.series += [f"{uuid}/{number}" for number in range(len(partitions))] or [uuid]
    has_labels = chance.random() < 0.7
    if has_labels:
        node.labels[f"{GPU}.count"] = str(node.gpus)
    modes = chance.choice(["plugin", "plugin", "DRA", "both", "split"])
    first = dict(list(cut.items())[: (node.gpus + 1) // 2]) if modes == "split" else cut
    rest = {uuid: cut[uuid] for uuid in cut if uuid not in first} if modes == "split" else cut
    if modes != "DRA":
        _offer_by_plugin(node, chance, first, has_labels)
    if modes != "plugin":
        _offer_by_dra(node, chance, rest)
    return node
