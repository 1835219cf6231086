"""A node's container runtime with NVIDIA's container toolkit: which requests for a GPU it honours, and from whom."""

import re
from dataclasses import dataclass, field

from tests.fake_cluster import objects
from tests.fake_cluster.api import Denied
from tests.fake_cluster.kubelet import terminated, waiting

VARIABLE = "NVIDIA_VISIBLE_DEVICES"
MOUNTS = "/var/run/nvidia-container-devices/"
NO_HANDLER = {
    "containerd": 'unable to get OCI runtime for sandbox "0a1b": no runtime for "{}" is configured',
    "CRI-O": "failed to find runtime handler {} from runtime list map[crun:0xc000 runc:0xc001]",
}
# A name is a CDI kind, if any, and the way in which it names devices.
PLAIN_NAMES = {"all", "index", "uuid"}
PLUGIN_NAME = "k8s.device-plugin.nvidia.com/gpu=uuid"
MANAGEMENT_NAME = "management.nvidia.com/gpu=all"
EVERY_NAME = {
    *PLAIN_NAMES,
    *(f"{kind}={name}" for kind in ("runtime.nvidia.com/gpu", "nvidia.com/gpu") for name in PLAIN_NAMES),
    PLUGIN_NAME,
    MANAGEMENT_NAME,
}


class Unresolvable(Exception):
    pass


@dataclass
class Runtime:
    """By default, it is hardened: a pod gets only what it was granted."""

    engine: str = "containerd"
    default: str = "runc"
    handlers: set[str] = field(default_factory=lambda: {"runc", "nvidia"})  # all but runc are NVIDIA's
    needs_nvidia_handler: bool = False  # whether granted devices are passed by the variable, and not by CDI
    # The ways to ask that it honours: variable, mount, cdi-annotation, nri-annotation, gke-annotation.
    honours: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=lambda: set(EVERY_NAME))  # those that it can resolve

    def handler(self, pod):
        return pod["spec"].get("runtimeClassName", self.default)

    def visible(self, container):
        is_nvidia = self.handler(container.pod) != "runc"
        granted = container.granted if is_nvidia or not self.needs_nvidia_handler else []
        asked = self._in_annotations(container)
        if is_nvidia and "mount" in self.honours:
            asked += _in_mounts(container)
        if is_nvidia and "variable" in self.honours and VARIABLE in container.env:
            asked += [name for name in container.env[VARIABLE].split(",") if name not in ("", "void", "none")]
            if self.needs_nvidia_handler:  # the pod's value replaces the device plugin's
                granted = []
        return [
            *granted,
            *(uuid for name in asked for uuid in self._resolve(name, container)),
            *self._by_path(container),
        ]

    def _in_annotations(self, container):
        asked = []
        for key, value in container.pod["metadata"].get("annotations", {}).items():
            is_cdi = "cdi-annotation" in self.honours and key.startswith("cdi.k8s.io/")
            is_nri = "nri-annotation" in self.honours and key == f"nvidia.cdi.k8s.io/container.{container.spec['name']}"
            if is_cdi or is_nri:
                asked += value.split(",")
        return asked

    def _by_path(self, container):
        text = (
            container.pod["metadata"].get("annotations", {}).get(f"devices.gke.io/container.{container.spec['name']}")
        )
        minors = re.findall(r"/dev/nvidia(\d+)", text or "") if "gke-annotation" in self.honours else []
        return [uuid for minor, uuid in enumerate(container.on_node) if str(minor) in minors]

    def _resolve(self, name, container):
        """As in the toolkit, a UUID must have the right case."""
        kind, equals, device = name.rpartition("=")
        by_name = {"all": ("all", container.on_node)}
        for index, uuid in enumerate(container.on_node):
            by_name[str(index)] = "index", [uuid]
            by_name[uuid] = "uuid", [uuid]
        way, uuids = by_name.get(device, ("", []))
        if kind + equals + way not in self.names:
            raise Unresolvable(name)
        return uuids


def _in_mounts(container):
    paths = [mount["mountPath"] for mount in container.spec.get("volumeMounts", [])]
    names = [path.removeprefix(MOUNTS) for path in paths if path.startswith(MOUNTS)]
    return [re.sub(r"^cdi/(.+)/", r"\1=", name) for name in names]


class Toolkit:
    """Gives every node a Runtime, and the cluster RuntimeClasses that are named for their handlers."""

    def __init__(self, fake, *, classes=(), **settings):
        self.cluster = fake.cluster
        self.runtime = Runtime(**settings)
        self.by_node = {}  # for nodes that differ from the rest
        for name in classes:
            self.cluster.add(objects.new("node.k8s.io/v1", "RuntimeClass", name, handler=name))
        self.cluster.admission.append(self._require_class)
        fake.kubelet.state = self._state
        fake.kubelet.visible = lambda container: self._runtime(container).visible(container)

    def _runtime(self, container):
        return self.by_node.get(container.pod["spec"]["nodeName"], self.runtime)

    def _require_class(self, obj):
        name = obj["kind"] == "Pod" and obj["spec"].get("runtimeClassName")
        if name and not self.cluster.stored("RuntimeClass", name):
            raise Denied(f'pod rejected: RuntimeClass "{name}" not found')

    def _state(self, container):
        runtime = self._runtime(container)
        if (handler := runtime.handler(container.pod)) not in runtime.handlers:
            message = "Failed to create pod sandbox: rpc error: " + NO_HANDLER[runtime.engine].format(handler)
            self.cluster.event(container.pod, "FailedCreatePodSandBox", message)
            return waiting("ContainerCreating")
        try:
            runtime.visible(container)
        except Unresolvable as error:
            return terminated("StartError", f"failed to inject CDI devices: unresolvable CDI devices {error}", 128)
        return None
