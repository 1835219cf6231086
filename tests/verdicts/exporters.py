"""Exporters on the fake cluster, and helpers for the accelerator_metrics tests.

Each exporter's output goes through the probe's own filter.
"""

from aiconform.kube.objects import host_port
from aiconform.probes.pods import SIGNAL
from manifests.probe import fetch
from tests.fake_cluster import monitoring, objects

REQUIREMENT = "accelerator_metrics"
REFUSED = {"status": 0, "body": "<urlopen error [Errno 111] Connection refused>"}
BLOCKED = {"status": 0, "body": "<urlopen error timed out>"}
OLD = {"DCGM_FI_DEV_GPU_UTIL": 0, "DCGM_FI_DEV_FB_USED": 512}
NEW = {"DCGM_FI_DEV_GPU_UTIL_RATIO": 0.04, "DCGM_FI_DEV_FB_USED_BYTES": 2**29}
ACME = {"acme_busy": 3, "acme_memory": 512}
UTIL = "DCGM_FI_DEV_GPU_UTIL"
RATIO = "DCGM_FI_DEV_GPU_UTIL_RATIO"
MEMORY = "DCGM_FI_DEV_FB_USED"


def series(values, **labels):
    text = ",".join(f'{key}="{value}"' for key, value in labels.items())
    return "".join(f"{name}{{{text}}} {value}\n" for name, value in values.items())


def page(values=OLD, gpus=(0, 1), node="gpu-1", label="UUID"):
    return "".join(series(values, gpu=index, **{label: objects.uuid(node, index)}) for index in gpus)


class Network:
    """What each URL serves: metrics text, a whole response, or a function that returns either."""

    def __init__(self, fake):
        self.fake = fake
        self.served = {}
        self.asked = set()
        fake.kubelet.programs["fetch"] = self._fetch
        fake.kubelet.programs["load"] = lambda container: {"signal": _signal(container.pod)}

    def _fetch(self, container):
        args = container.args
        self.asked |= set(args["urls"].values())
        return {key: self._reply(url, args["keep"]) for key, url in args["urls"].items()}

    def _reply(self, url, keep):
        served = self.served.get(url, REFUSED)
        served = served() if callable(served) else served
        if isinstance(served, dict):
            return served
        return {"status": 200, "url": url, **fetch.summarise(served.splitlines(), keep)}

    def serve(self, address, port, served):
        self.served[f"http://{host_port(address, port)}/metrics"] = served

    def add_pod(self, served, name="gpu-operator/dcgm-exporter-a", *, node="gpu-1", port=9400, declared=None):
        """Add an exporter that listens on `port`, and return its address. `declared` has its ports by name."""
        namespace, _, name = name.partition("/")
        pod = self.fake.add_tenant(node, name=name, namespace=namespace)
        ports = [{"name": key, "containerPort": number} for key, number in (declared or {}).items()]
        pod["spec"]["containers"][0]["ports"] = ports
        self.fake.clock.sleep(1)
        self.serve(pod["status"]["podIP"], port, served)
        return pod["status"]["podIP"]

    def add_pods(self, *pages):
        for letter, served in zip("abc", pages, strict=False):
            self.add_pod(served, f"{letter}/dcgm-exporter-{letter}")

    def is_loaded(self):
        return any(_signal(pod) == "on" for pod in self.fake.cluster.all("Pod", "loader"))

    def following(self, idle, busy, name="DCGM_FI_DEV_GPU_UTIL", *, lag=0, gpus=(0, 1), memory=512):
        """Return a function that serves metrics in which GPU 0 follows the suite's load, `lag` seconds late."""
        history = []

        def served():
            now = self.fake.clock.now
            history.append((now, self.is_loaded()))
            was_loaded = next((loaded for when, loaded in reversed(history) if when <= now - lag), False)
            values = {index: busy if was_loaded and index == 0 else idle for index in gpus}
            return "".join(page({name: values[index], "DCGM_FI_DEV_FB_USED": memory}, [index]) for index in gpus)

        return served


def _signal(pod):
    return pod["metadata"].get("annotations", {}).get(SIGNAL, "")


def devices(fake):
    return fake.scenario(REQUIREMENT, "Every device")


def values(fake):
    return fake.scenario(REQUIREMENT, "Values are sane")


def load(fake):
    return fake.scenario(REQUIREMENT, "Load on a device")


def extras(fake):
    return fake.scenario(REQUIREMENT, "Temperature")


def findings(verdict):
    return "\n".join(verdict.journal.scenario.findings)


def doctor(fake):
    return monitoring.doctor(fake, REQUIREMENT)
