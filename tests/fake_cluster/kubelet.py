"""Every node's kubelet, device plugin and runtime, and the probe program that runs under them."""

import json
import re
from collections import Counter
from dataclasses import dataclass

from aiconform.probes.pods import SIGNAL
from tests.fake_cluster import objects
from tests.fake_cluster.api import Denied
from tests.fake_cluster.scheduler import claims_of, extended_resource_claim, results_of

STARTED = "2026-01-01T00:00:00Z"


@dataclass
class Container:
    """What a test's hooks are told of a container."""

    pod: dict
    spec: dict
    granted: list[str]  # the UUIDs of its own devices
    on_node: list[str]  # those of all the node's

    @property
    def pod_name(self):
        return self.pod["metadata"]["name"]

    @property
    def env(self):
        return {entry["name"]: entry.get("value") for entry in self.spec.get("env", [])}

    @property
    def verb(self):
        """The probe's verb, or None if it runs something else."""
        command = self.spec.get("command", [])
        return command[-2] if command[-4:-2] == ["-m", "probe"] else None

    @property
    def args(self):
        return json.loads(self.spec["command"][-1])


def waiting(reason, message=""):
    return {"waiting": {"reason": reason, "message": message}}


def terminated(reason="Completed", message="", exit_code=0):
    return {"terminated": {"reason": reason, "message": message, "exitCode": exit_code, "startedAt": STARTED}}


def _signal(container):
    return {"signal": container.pod["metadata"].get("annotations", {}).get(SIGNAL, "")}


class Kubelet:
    def __init__(self, cluster):
        self.cluster = cluster
        self.devices = {}  # by node, the UUIDs of its devices
        self.behind = {}  # by node and resource, the UUIDs that its plugin hands out, if not those of all the devices
        self.parents = {}  # by the UUID of a partition, that of its device
        self.start_seconds = 0.3
        # Each hook is given a Container.
        self.state = lambda container: None  # `waiting(...)` or `terminated(...)`, or None for the usual
        self.visible = lambda container: container.granted  # UUIDs that it opens, or whole entries of the answer
        self.unmatched = lambda container: []  # the paths of its device files that the profile does not name
        self.output = lambda container: None  # its whole log, or None for the probe's answer
        # By the probe's verb: its answer, or None while it has none.
        self.programs = {"inspect": lambda container: {}, "serve": _signal, "watch": self._watch}
        self._bound_at = {}  # by pod UID
        self._granted = {}  # by pod UID, then by container
        cluster.handlers[r"/pods/[^/]+/log$"] = self._log

    def __call__(self):
        for pod in self.cluster.all("Pod"):
            if pod["spec"].get("nodeName") and objects.is_live(pod):
                self._sync(pod)

    def containers(self, pod):
        granted = self._granted.get(pod["metadata"]["uid"], {})
        on_node = self.devices.get(pod["spec"].get("nodeName"), [])
        specs = [*pod["spec"]["containers"], *pod["spec"].get("initContainers", [])]
        return [Container(pod, spec, granted.get(spec["name"], []), on_node) for spec in specs]

    def reject(self, pod, reason, message):
        """Fails a pod before it starts, as the kubelet's admission does."""
        pod["status"] = {"phase": "Failed", "reason": reason, "message": message}

    def _sync(self, pod):
        uid = pod["metadata"]["uid"]
        if uid not in self._bound_at:
            self._bound_at[uid] = self.cluster.clock.now
            self._grant(pod)
        is_due = self.cluster.clock.now >= self._bound_at[uid] + self.start_seconds
        statuses = []
        for container in self.containers(pod):
            state = waiting("ContainerCreating")
            if is_due:
                state = self.state(container) or {"running": {"startedAt": STARTED}}
            spec = container.spec
            statuses.append({"name": spec["name"], "image": spec.get("image"), "restartCount": 0, "state": state})
        main = len(pod["spec"]["containers"])
        if statuses[main:]:
            pod["status"]["initContainerStatuses"] = statuses[main:]
        del statuses[main:]
        states = [status["state"] for status in statuses]
        if all("terminated" in state for state in states):
            phase = "Failed" if any(state["terminated"]["exitCode"] for state in states) else "Succeeded"
        else:
            phase = "Pending" if any("waiting" in state for state in states) else "Running"
        pod["status"] |= {"phase": phase, "containerStatuses": statuses, "podIP": f"10.0.0.{uid.partition('-')[2]}"}

    def _grant(self, pod):
        """A device plugin hands out the least used devices, so more slots than devices are time-slicing."""
        live = [other for other in self.cluster.all("Pod") if objects.is_live(other)]
        # A plugin knows nothing of what DRA has handed out.
        others = [
            container for other in live if not claims_of(self.cluster, other) for container in self.containers(other)
        ]
        users = Counter(uuid for container in others for uuid in container.granted)
        by_dra = results_of(extended_resource_claim(self.cluster, pod))
        claims = claims_of(self.cluster, pod)
        granted = self._granted[pod["metadata"]["uid"]] = {}
        for container in self.containers(pod):
            resources = container.spec.get("resources", {})
            uuids = [self._uuid_of(result) for result in by_dra if result["request"] == container.spec["name"]]
            for name, amount in resources.get("limits", {}).items():
                if "/" in name and not by_dra:
                    offered = self.behind.get((pod["spec"]["nodeName"], name), container.on_node)
                    uuids += sorted(offered, key=users.__getitem__)[: int(amount)]
            for claim in resources.get("claims", []):
                uuids += map(self._uuid_of, results_of(claims[claim["name"]]))
            users.update(uuids)
            granted[container.spec["name"]] = uuids

    def _uuid_of(self, result):
        for spec in (entry["spec"] for entry in self.cluster.all("ResourceSlice")):
            for device in spec.get("devices", []):
                if (spec["pool"]["name"], device["name"]) == (result["pool"], result["device"]):
                    return device["attributes"].get("uuid", {}).get("string", f"MIG-{device['name']}")
        return result["device"]

    def _log(self, path, query):
        namespace, name = re.search(r"/namespaces/([^/]+)/pods/([^/]+)", path).groups()
        if not (pod := self.cluster.stored("Pod", name, namespace)):
            raise Denied(f'pods "{name}" not found', 404)
        containers = self.containers(pod)
        container = next(c for c in containers if query.get("container") in (None, c.spec["name"]))
        statuses = [*pod["status"].get("containerStatuses", []), *pod["status"].get("initContainerStatuses", [])]
        states = {status["name"]: status["state"] for status in statuses}
        if "waiting" in states.get(container.spec["name"], waiting("")):
            raise Denied(f'container "{container.spec["name"]}" in pod "{name}" is waiting to start', 400)
        if (text := self.output(container)) is not None:
            return text
        if not container.verb or (answer := self.programs[container.verb](container)) is None:
            return ""
        if "device_paths" in container.args:
            answer = {"device_files": self._device_nodes(container), "unmatched": self.unmatched(container)} | answer
        return f"aiconform {container.args['run']} {json.dumps(answer)}\n"

    def _watch(self, container):
        return {"views": [{"device_files": self._device_nodes(container)}], "restarted": True}

    def _device_nodes(self, container):
        """A partition has no device file of its own: it is opened through its parent's."""
        visible = self.visible(container)
        by_device = {}
        for uuid in dict.fromkeys(entry for entry in visible if isinstance(entry, str)):
            by_device.setdefault(self.parents.get(uuid, uuid), []).append(uuid)
        nodes = [entry for entry in visible if isinstance(entry, dict)]
        for device, identities in by_device.items():
            minor = [*container.on_node, device].index(device)
            nodes.append({"path": f"/dev/nvidia{minor}", "state": "open", "minor": minor, "identities": identities})
        return nodes
