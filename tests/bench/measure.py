"""Measures a command from outside: its time, its memory, and what the API server counted."""

import contextlib
import re
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from aiconform import yaml_output
from aiconform.kube.client import Cluster
from tests.bench.table import NotMeasured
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
CREATED_PODS = (
    r'(?m)^apiserver_request_total\{code="201",.*dry_run="",.*,resource="pods",.*subresource="",verb="POST".* (\S+)$'
)


@dataclass
class Measurement:
    result: Result
    seconds: float
    first_object: float | None
    megabytes: float  # the sum of the processes' resident sizes, which counts what they share once for each
    shared_out: float  # the same with shared pages divided among them
    requests: int
    pods: int  # by anyone, so also by the controllers under test


def _family(pid):
    yield pid
    with contextlib.suppress(OSError):  # it ended meanwhile
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                yield from _family(child)


def _memory(pid):
    text = ""
    for member in _family(pid):
        with contextlib.suppress(OSError):
            text += Path(f"/proc/{member}/smaps_rollup").read_text()
    return [sum(map(int, re.findall(rf"(?m)^{key}: +(\d+)", text))) * 1024 / 1e6 for key in ("Rss", "Pss")]


class BenchLab(LabHandle):
    """A lab that the given `aiconform` starts and stops, which may be another commit's."""

    def __init__(self, command):
        super().__init__("bench", None)
        self.command = command

    def __call__(self, *arguments):
        argv = [self.command, "lab", *map(str, arguments)]
        done = subprocess.run(argv, capture_output=True, text=True, env=environment(**self.env))
        if done.returncode:
            raise NotMeasured(f"`aiconform lab {arguments[0]}` failed:\n{done.stdout}{done.stderr}")
        return done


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

    def _counts(self):
        """Return the API server's totals of the command's requests, and of created pods."""
        metrics = self.cluster.text("/metrics")
        return [round(sum(map(float, re.findall(pattern, metrics)))) for pattern in (COUNTED, CREATED_PODS)]

    def _note_first_namespace(self, seen):
        if next(self.cluster.watch("/api/v1/namespaces", labelSelector="aiconform.io/run"), None):
            seen.append(time.monotonic())

    def measure(self, verb, *arguments, command=None, config=None, every=0.5):
        """Run the lab's own `aiconform` with the lab's config, unless another command or config is given."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        kubeconfig = self.lab.kubeconfig_of("bench", folder / "kubeconfig")
        (folder / "config").write_text(Path(self.config).read_text() if config is None else yaml_output.dump(config))
        options = ["--kubeconfig", kubeconfig, "--config", folder / "config", *["-o", folder / "out"] * (verb == "run")]
        before, created, peaks = self._counts(), [], [0, 0]
        if verb == "run":
            threading.Thread(target=self._note_first_namespace, args=(created,), daemon=True).start()
        began = time.monotonic()
        with (folder / "output").open("w") as log:
            argv = [command or self.lab.command, verb, *arguments, *options]
            process = subprocess.Popen(argv, stdout=log, stderr=log, env=environment())
        try:
            while process.returncode is None:
                peaks = list(map(max, peaks, _memory(process.pid)))
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(every)
        finally:
            process.terminate()  # if the benchmark was interrupted
        seconds = time.monotonic() - began
        result = Result(process.returncode, (folder / "output").read_text(), folder / "out")
        first = created[0] - began if created else None
        counts = [now - then for now, then in zip(self._counts(), before, strict=True)]
        return Measurement(result, seconds, first, *peaks, *counts)


@contextlib.contextmanager
def bench(*options, command=COMMAND):
    """A lab of its own. The reports stay in reports/bench."""
    lab, folder = BenchLab(command), Path("reports/bench")
    folder.mkdir(parents=True, exist_ok=True)
    lab("down")
    try:
        lab("up", *options)
        yield Bench(lab, folder)
    finally:
        lab("down")
