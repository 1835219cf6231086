"""Measures a command from outside: its time, its memory, and what the API server counted."""

import contextlib
import re
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from aiconform.kube.client import Cluster
from tests.support import COMMAND, LabHandle, Result, environment

FLOW = {
    "apiVersion": "flowcontrol.apiserver.k8s.io/v1",
    "kind": "FlowSchema",
    "metadata": {"name": "bench"},
    "spec": {
        "matchingPrecedence": 2,
        "priorityLevelConfiguration": {"name": "global-default"},
        "rules": [
            {
                "subjects": [{"kind": "ServiceAccount", "serviceAccount": {"namespace": "default", "name": "bench"}}],
                "nonResourceRules": [{"verbs": ["*"], "nonResourceURLs": ["*"]}],
                "resourceRules": [
                    {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"], "clusterScope": True}
                ],
            }
        ],
    },
}
# Reading a log is exempt from flow control, and nothing else in the lab reads logs.
COUNTED = r'(?m)^apiserver_(?:flowcontrol_dispatched_requests_total\{flow_schema="bench"|request_total\{.*subresource="log").* (\S+)$'  # noqa: E501


@dataclass
class Measurement:
    result: Result
    seconds: float
    first_object: float | None
    megabytes: float  # the sum of the processes' resident sizes, which counts what they share once for each
    shared_out: float  # the same with shared pages divided among them
    requests: int


def _family(pid):
    yield pid
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in children.read_text().split():
            yield from _family(child)


def _memory(pid):
    with contextlib.suppress(OSError):  # a process ended meanwhile
        text = "".join(Path(f"/proc/{member}/smaps_rollup").read_text() for member in _family(pid))
        return [sum(map(int, re.findall(rf"(?m)^{key}: +(\d+)", text))) * 1024 / 1e6 for key in ("Rss", "Pss")]
    return [0, 0]


class Bench:
    def __init__(self, lab, folder):
        self.lab, self.folder = lab, folder
        self.cluster = Cluster.connect(Path(lab.status("kubeconfig")), retry_seconds=60)
        lab.kubectl("create", "serviceaccount", "bench")
        lab.kubectl(
            "create", "clusterrolebinding", "bench", "--clusterrole=cluster-admin", "--serviceaccount=default:bench"
        )
        lab.apply(FLOW)
        self.config = lab.status("config")

    def _requests(self):
        return round(sum(map(float, re.findall(COUNTED, self.cluster.text("/metrics")))))

    def _note_first_namespace(self, seen):
        if next(self.cluster.watch("/api/v1/namespaces", labelSelector="aiconform.io/run"), None):
            seen.append(time.monotonic())

    def measure(self, verb, *arguments, every=0.5):
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        kubeconfig = self.lab.kubeconfig_of("bench", folder / "kubeconfig")
        options = ["--kubeconfig", kubeconfig, "--config", self.config, *["-o", folder / "out"] * (verb == "run")]
        before, created, peaks = self._requests(), [], [0, 0]
        if verb == "run":
            threading.Thread(target=self._note_first_namespace, args=(created,), daemon=True).start()
        began = time.monotonic()
        with (folder / "output").open("w") as log:
            process = subprocess.Popen([COMMAND, verb, *arguments, *options], stdout=log, stderr=log, env=environment())
        while process.returncode is None:
            peaks = list(map(max, peaks, _memory(process.pid)))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(every)
        seconds = time.monotonic() - began
        result = Result(process.returncode, (folder / "output").read_text(), folder / "out")
        first = created[0] - began if created else None
        return Measurement(result, seconds, first, *peaks, self._requests() - before)


@contextlib.contextmanager
def bench(*options):
    """A lab of its own. The reports stay in reports/bench."""
    lab, folder = LabHandle("bench", None), Path("reports/bench")
    folder.mkdir(parents=True, exist_ok=True)
    lab("down")
    try:
        lab("up", *options)
        yield Bench(lab, folder)
    finally:
        lab("down")


def row(measure, value, target="", holds=None):
    print(f"{measure:<62} {value:>12}  {target}{'' if holds is None else ': met' if holds else ': MISSED'}", flush=True)
