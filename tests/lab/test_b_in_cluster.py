"""The way of a kind user, in order, on a lab with nothing in it: the image, the add-ons, and the in-cluster flow.

It has a lab of its own, and sorts early so that only one runs at a time.
"""

import functools
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import yaml

from aiconform.checklist import LEVELS
from aiconform.incluster import store
from aiconform.kube.client import Cluster
from aiconform.lab.layout import MANIFESTS
from aiconform.providers.allowance import container_lists
from aiconform.report import folder as report_folder
from aiconform.report.model import Report
from tests.lab import imaging
from tests.support import ROOT, LabHandle, Result, aiconform, environment, eventually

pytestmark = pytest.mark.lab
IMAGE = aiconform("images").stdout.split()[-1]
ACCOUNT = "--as=system:serviceaccount:aiconform:aiconform"


class Laptop:
    def __init__(self, lab, folder):
        self.lab, self.folder = lab, folder
        self.env = {"KUBECONFIG": lab.status("kubeconfig"), "AICONFORM_CONFIG": folder / "config.yaml"}

    def begin(self, *arguments):
        command = ["make", "--silent", "-C", ROOT, *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        hear_ctrl_c = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
        env = environment(**self.env)
        return subprocess.Popen(command, env=env, start_new_session=True, preexec_fn=hear_ctrl_c, **pipes)

    def make(self, *arguments, status=0):
        output = (process := self.begin(*arguments)).communicate(timeout=600)[0]
        assert process.returncode == status, output
        return output

    def await_scenarios(self):
        eventually(lambda: self.lab.kubectl("get", "pods", "-n", "aiconform", "-l", "aiconform.io/run", "-o", "name"))


@pytest.fixture(scope="module")
def laptop(tmp_path_factory):
    folder, lab, before = (
        tmp_path_factory.mktemp("kind"),
        LabHandle("bare", tmp_path_factory),
        set(Path("/sys/block").iterdir()),
    )
    (scratch := folder / "images").mkdir()
    archives = [imaging.suite_image(scratch, IMAGE, "[lab]")]
    pods = container_lists(list(yaml.safe_load_all((ROOT / "deploy/kind/addons.yaml").read_text())))
    archives += [imaging.program_image(scratch, c["name"], c["image"]) for (c,) in pods if c["image"] != "$image"]
    lab("down")
    try:
        lab("up", "--bare")
        assert lab.kubectl("get", "pods,resourceslices,crds", "-A", "-o", "name") == ""
        for archive in archives:
            lab("load", archive)
        shutil.rmtree(scratch)
        where = ("--kubeconfig", lab.status("kubeconfig"), "--context", "aiconform-lab")
        for _ in range(2):
            lab("addons", *where, "--image", IMAGE, "--write-config", folder / "kind.yaml")
        timeouts = (MANIFESTS / "quick-timeouts.yaml").read_text()
        (folder / "config.yaml").write_text((folder / "kind.yaml").read_text() + timeouts)
        yield Laptop(lab, folder)
    finally:
        # The lab's end would kill the driver before it removes its devices.
        lab.kubectl("delete", "daemonset", "-n", "lab-system", "sim-driver", "--cascade=foreground", check=False)
        lab("down")
    assert set(Path("/sys/block").iterdir()) == before


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


def test_before_setup_each_command_says_what_to_do(laptop):
    assert "run `make setup`" in laptop.make("run", "IN_CLUSTER=1", status=2)
    assert "start one with `make run IN_CLUSTER=1`" in laptop.make("report", status=2)


def test_setup_grants_little_and_can_be_repeated(laptop):
    printed = laptop.make("setup", "ARGS=--dry-run")
    assert "aiconform" not in laptop.lab.kubectl("get", "namespaces,clusterroles")
    assert "kind: ClusterRole" in printed
    assert not re.search(r"\*|cluster-admin|secrets|escalate|impersonate", printed)
    assert laptop.make("setup") == laptop.make("setup")
    for allowed, question in [
        ("yes", "create pods -n aiconform"),
        ("no", "create pods -n default"),
        ("no", "create namespaces"),
        ("no", "get secrets -n aiconform"),
        ("no", "patch nodes"),
        ("no", "create rolebindings -n aiconform"),
    ]:
        assert laptop.lab.kubectl("auth", "can-i", ACCOUNT, *question.split(), check=False).strip() == allowed, question
    laptop.lab.kubectl("label", "namespace", "aiconform", "pod-security.kubernetes.io/enforce=restricted")


def test_a_whole_run_survives_the_laptop_and_its_report_is_downloaded(laptop):
    launcher = laptop.begin("run", "IN_CLUSTER=1")
    laptop.await_scenarios()
    os.killpg(launcher.pid, signal.SIGKILL)
    assert "Started Job" in launcher.communicate()[0]
    assert "is still going" in laptop.make("run", "IN_CLUSTER=1", status=2)

    result = Result(0, laptop.make("report", f"ARGS=-o {laptop.folder / 'whole'}"), laptop.folder / "whole")
    assert result.verdicts() == dict.fromkeys(LEVELS["1.34"], "passed") | {"cluster_autoscaling": "not-applicable"}
    assert "Exit status 0" in result.output
    assert result.report["simulated"]
    report_folder.write(Report.model_validate(result.report), laptop.folder / "rebuilt")
    assert files(result.folder) == files(laptop.folder / "rebuilt")
    assert laptop.lab.kubectl("get", "all,configmaps,gateways", "-A", "-l", "aiconform.io/run", "-o", "name") == ""

    # As when its node is removed.
    laptop.lab.kubectl("delete", "pods", "-n", "aiconform", "--all")
    laptop.make("report", f"ARGS=-o {laptop.folder / 'again'}")
    assert files(laptop.folder / "again") == files(result.folder)


def test_the_image_is_not_root_and_has_no_installer(laptop):
    program = (
        "import os, shutil; print(os.getuid(), os.path.exists('/source'), os.path.exists('/opt/aiconform/bin/pip'))"
    )
    laptop.lab.kubectl(
        "run", "look", f"--image={IMAGE}", "--restart=Never", "--command", "--", "python3", "-c", program
    )
    assert eventually(lambda: laptop.lab.kubectl("logs", "look", check=False)).split() == ["65532", "False", "False"]


def test_following_a_run_gives_its_options_and_its_exit_status(laptop):
    options = ("--profile", "kubeflow", "--strict", "-o", laptop.folder / "kubeflow")
    done = aiconform("run", "--in-cluster", *options, env=laptop.env)
    result = Result(done.returncode, done.stdout + done.stderr, laptop.folder / "kubeflow")
    assert (result.status, set(result.verdicts().values()), result.report["strict"]) == (3, {"not-offered"}, True)
    assert "Katib is not installed" in result.output


def test_an_image_that_will_not_pull_is_named_and_no_earlier_report_stands_in(laptop):
    earlier = shutil.copytree(laptop.folder / "kubeflow", laptop.folder / "reused")
    said = laptop.make("run", "IN_CLUSTER=1", "IMAGE=127.0.0.1:1/absent:1", f"ARGS=-o {earlier}", status=2)
    assert not list(earlier.iterdir())
    assert "left no report" in laptop.make("report", status=2)
    assert "the image 127.0.0.1:1/absent:1 will not pull. Build it with `make image`" in said


def test_a_run_that_is_stopped_keeps_its_report(laptop):
    launcher = laptop.begin("run", "IN_CLUSTER=1")
    laptop.await_scenarios()
    os.killpg(launcher.pid, signal.SIGINT)
    assert "The run goes on in the cluster" in launcher.communicate()[0]
    assert "Stopping Job" in aiconform("cleanup", env=laptop.env, check=True).stdout
    assert aiconform("download", "-o", laptop.folder / "stopped", env=laptop.env).returncode == 3
    assert json.loads((laptop.folder / "stopped/report.json").read_text())["interrupted"]
    assert laptop.lab.kubectl("get", "all", "-A", "-l", "aiconform.io/run", "-o", "name") == ""


def test_a_report_larger_than_a_config_map_is_stored_whole_or_not_at_all(laptop, tmp_path):
    (tmp_path / "report.json").write_bytes(data := os.urandom(2_000_000))
    cluster = Cluster.connect(Path(laptop.env["KUBECONFIG"]), patience=10)
    store.put(cluster, "aiconform", "large", tmp_path)
    assert store.get(cluster, "aiconform", "large").read("report.json") == data
    laptop.lab.kubectl("delete", "configmap", "-n", "aiconform", "aiconform-large-report-1")
    assert store.get(cluster, "aiconform", "large") is None


def test_the_plugin_runs_in_a_pod_as_sonobuoy_would_start_it(laptop):
    plugin = yaml.safe_load((ROOT / "deploy/sonobuoy.yaml").read_text())
    mounts = [{"name": name, "mountPath": f"/tmp/sonobuoy/{name}"} for name in ("results", "config")]
    own = plugin["spec"] | {"env": [{"name": "SONOBUOY_RESULTS_DIR", "value": "/tmp/sonobuoy/results"}]}
    own |= {"args": [*own["args"], "-r", "dra_support"], "volumeMounts": own["volumeMounts"] + mounts}
    reader = "print(open(open('/tmp/sonobuoy/results/done').read() + '/sonobuoy_results.yaml').read())"
    worker = {
        "name": "worker",
        "image": "python:3.12-slim",
        "command": ["python3", "-c", reader],
        "volumeMounts": mounts,
    }
    volumes = [
        *plugin["extra-volumes"],
        {"name": "results", "emptyDir": {}},
        {"name": "config", "configMap": {"name": "c"}},
    ]
    spec = plugin["podSpec"] | {"initContainers": [own], "containers": [worker], "volumes": volumes}
    lab, account = laptop.lab, plugin["podSpec"]["serviceAccountName"]
    lab.kubectl("create", "serviceaccount", account)
    lab.kubectl(
        "create", "clusterrolebinding", "s", "--clusterrole=cluster-admin", f"--serviceaccount=default:{account}"
    )
    lab.kubectl("create", "configmap", "c", f"--from-file=aiconform.yaml={laptop.env['AICONFORM_CONFIG']}")
    lab.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "plugin"}, "spec": spec})
    summary = yaml.safe_load(eventually(lambda: lab.kubectl("logs", "plugin", "-c", "worker", check=False), 180))
    assert [(item["name"], item["status"]) for item in summary["items"]] == [
        ("dra_support (MUST): passed", "passed"),
        ("exit status 0", "passed"),
    ]


def test_cleanup_removes_everything_even_during_a_run_and_can_be_repeated(laptop):
    launcher = laptop.begin("run", "IN_CLUSTER=1", f"ARGS=-o {laptop.folder / 'cut'}")
    laptop.await_scenarios()
    assert "Removing namespace aiconform and all in it" in laptop.make("cleanup")
    launcher.communicate(timeout=60)
    assert launcher.returncode
    assert "aiconform" not in laptop.lab.kubectl("get", "namespaces,clusterroles,clusterrolebindings", "-o", "name")
    assert "Nothing to remove" in laptop.make("cleanup")
