"""The way of a kind user, on a lab of its own with nothing in it: the image, the add-ons, and the in-cluster flow."""

import functools
import json
import os
import re
import shlex
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml

from aiconform.cli import run_options
from aiconform.config import Config, images
from aiconform.documents import overlay
from aiconform.incluster import store
from aiconform.kube.limits import container_lists
from aiconform.lab.layout import MANIFESTS
from aiconform.report import folder as report_folder
from aiconform.report.model import Report
from aiconform.runner.extensions.files import Files
from tests.extensions.support import EXAMPLE, config_file, with_failing_check
from tests.in_process import invoke
from tests.lab import imaging
from tests.lab.scenarios import EACH_MUST, GANG_WAITS, NODE_SCALING, assert_passed
from tests.support import ROOT, LabHandle, Result, environment, eventually

pytestmark = [pytest.mark.lab, pytest.mark.install]
IMAGE = images.runner(Config()).name
SHORT = "driver_runtime_management"  # the requirement that is quickest to pass whole
ACCOUNT = "--as=system:serviceaccount:aiconform:aiconform"


class Laptop:
    def __init__(self, lab, folder):
        self.lab = lab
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

    def invoke(self, *arguments, check=False):
        return invoke(*arguments, env=self.env, check=check)

    def config_with(self, path, **timeouts):
        settings = yaml.safe_load(self.env["AICONFORM_CONFIG"].read_text())
        path.write_text(yaml.safe_dump(overlay(settings, {"timeouts": timeouts})))
        return path

    def begin_run(self, *options):
        """Start `make run IN_CLUSTER=1`, and return once a scenario has made a pod."""
        launcher = self.begin("run", "IN_CLUSTER=1", f"ARGS={shlex.join(map(str, options))}")
        eventually(lambda: self.lab.our_pods() or launcher.poll() is not None, 180)
        assert launcher.returncode is None, launcher.communicate()[0]
        return launcher

    def begin_endless_run(self, folder):
        config = self.config_with(folder / "endless.yaml", quiet=3600, gang=3600)
        return self.begin_run("--scenario", GANG_WAITS, "--config", config, "-o", folder / "out")


@pytest.fixture(scope="module")
def kind(tmp_path_factory):
    """A bare lab with the images and the add-ons, as `make kind-addons` leaves a kind cluster."""
    folder = tmp_path_factory.mktemp("kind")
    lab = LabHandle("bare", tmp_path_factory)
    invoke("lab", "down", env=lab.env, check=True)
    block_devices = set(Path("/sys/block").iterdir())
    try:
        lab("up", "--bare")
        assert lab.kubectl("get", "pods,resourceslices,crds", "-A", "-o", "name") == ""
        with tempfile.TemporaryDirectory(dir=lab.layout.state) as name:
            scratch = Path(name)
            archives = [imaging.suite_image(scratch, IMAGE, "[lab]")]
            pods = container_lists(list(yaml.safe_load_all((ROOT / "deploy/kind/addons.yaml").read_text())))
            archives += [
                imaging.program_image(scratch, c["name"], c["image"]) for (c,) in pods if c["image"] != "$image"
            ]
            for archive in archives:
                invoke("lab", "load", archive, env=lab.env, check=True)
        where = ("--kubeconfig", lab.status("kubeconfig"), "--context", "aiconform-lab")
        for _ in range(2):
            invoke("lab", "addons", *where, "--image", IMAGE, "--write-config", folder / "kind.yaml", check=True)
        timeouts = (MANIFESTS / "quick-timeouts.yaml").read_text()
        (folder / "config.yaml").write_text((folder / "kind.yaml").read_text() + timeouts)
        yield Laptop(lab, folder)
    finally:
        # The lab's end would kill the driver before it removes its devices.
        lab.kubectl("delete", "daemonset", "-n", "lab-system", "sim-driver", "--cascade=foreground", check=False)
        invoke("lab", "down", env=lab.env, check=True)
    assert set(Path("/sys/block").iterdir()) == block_devices


@pytest.fixture
def before_setup(kind):
    kind.invoke("cleanup", "--all", check=True)
    return kind


@pytest.fixture
def laptop(kind):
    """After `setup`, with no run going, and with the `restricted` Pod Security level on the namespace."""
    if kind.lab.our_pods():
        kind.invoke("cleanup", check=True)
    kind.invoke("setup", check=True)
    kind.lab.kubectl("label", "namespace", "aiconform", "pod-security.kubernetes.io/enforce=restricted")
    return kind


def files(folder):
    """Return the report's files. The run's options are not part of it."""
    paths = [path for path in folder.rglob("*.*") if path.name != run_options.FILE]
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def test_before_setup_each_command_says_what_to_do(before_setup):
    laptop = before_setup
    assert "run `make setup`" in laptop.make("run", "IN_CLUSTER=1", status=2)
    assert "start one with `make run IN_CLUSTER=1`" in laptop.make("report", status=2)


def test_setup_grants_little_and_can_be_repeated(before_setup):
    laptop = before_setup
    printed = laptop.invoke("setup", "--dry-run", check=True).stdout
    assert "aiconform" not in laptop.lab.kubectl("get", "namespaces,clusterroles")
    assert "kind: ClusterRole" in printed
    assert not re.search(r"\*|cluster-admin|secrets|escalate|impersonate", printed)
    assert laptop.make("setup") == laptop.invoke("setup", check=True).stdout
    for allowed, question in [
        ("yes", "create pods -n aiconform"),
        ("no", "create pods -n default"),
        ("no", "create namespaces"),
        ("no", "get secrets -n aiconform"),
        ("no", "patch nodes"),
        ("no", "create rolebindings -n aiconform"),
    ]:
        assert laptop.lab.kubectl("auth", "can-i", ACCOUNT, *question.split(), check=False).strip() == allowed, question


def test_a_run_of_every_add_on_survives_the_laptop_and_its_report_is_downloaded(laptop, tmp_path):
    launcher = laptop.begin_run(*(f"--scenario={text}" for text in [*EACH_MUST, NODE_SCALING, "kubeflow_katib/"]))
    os.killpg(launcher.pid, signal.SIGKILL)
    assert "Started Job" in launcher.communicate()[0]
    second = laptop.invoke("run", "--in-cluster")
    assert (second.returncode, "is still going" in second.stderr) == (2, True), second.stderr

    # It ran in part, so its status is 3, which make turns into 2.
    result = Result(3, laptop.make("report", f"ARGS=-o {tmp_path / 'whole'}", status=2), tmp_path / "whole")
    assert_passed(result, *EACH_MUST)
    assert result.verdicts()["cluster_autoscaling"] == "not-applicable"
    assert result.verdicts()["kubeflow_katib"] == "not-offered"
    assert "Katib is not installed" in result.output
    assert "Exit status 3" in result.output
    assert result.report["simulated"]
    report_folder.write(Report.model_validate(result.report), tmp_path / "rebuilt")
    assert files(result.folder) == files(tmp_path / "rebuilt")
    assert laptop.lab.kubectl("get", "all,configmaps,gateways", "-A", "-l", "aiconform.io/run", "-o", "name") == ""

    # As when its node is removed.
    laptop.lab.kubectl("delete", "pods", "-n", "aiconform", "--all")
    assert laptop.invoke("download", "-o", tmp_path / "again").returncode == 3
    assert files(tmp_path / "again") == files(result.folder)


def test_the_image_is_not_root_and_has_no_installer(laptop):
    program = (
        "import os, shutil; print(os.getuid(), os.path.exists('/source'), os.path.exists('/opt/aiconform/bin/pip'))"
    )
    laptop.lab.kubectl(
        "run", "look", f"--image={IMAGE}", "--restart=Never", "--command", "--", "python3", "-c", program
    )
    assert eventually(lambda: laptop.lab.kubectl("logs", "look", check=False)).split() == ["65532", "False", "False"]


def test_following_a_run_gives_its_options_and_its_exit_status(laptop, tmp_path):
    known = tmp_path / "known.yaml"
    entries = [
        {"requirement": name, "reason": "a", "until": "2999-01-01"} for name in ("x-shared-memory", "x-too-small")
    ]
    known.write_text(yaml.safe_dump(entries))
    acme = with_failing_check(EXAMPLE, tmp_path / "acme")
    configs = f"--config {laptop.env['AICONFORM_CONFIG']} --config {config_file(tmp_path, acme)}"
    options = f"-r {SHORT} --profile extensions --strict --label kind --known-failures {known} {configs} -o {tmp_path}"
    output = laptop.make("run", "IN_CLUSTER=1", f"ARGS={options}")
    result = Result(0, output, tmp_path)
    assert result.verdicts() == {SHORT: "passed", "x-shared-memory": "passed", "x-too-small": "failed"}
    assert (result.report["strict"], result.report["label"]) == (True, "kind")
    assert [extension["digest"] for extension in result.report["extensions"]] == [Files.read(acme).digest]
    assert "the known failure is stale" in result.requirement("x-shared-memory")["findings"][-1]
    assert "Exit status 0" in output


def test_an_image_that_will_not_pull_is_named_and_no_earlier_report_stands_in(laptop, tmp_path):
    earlier = tmp_path / "earlier"
    earlier.mkdir()
    (earlier / "report.json").write_text("{}")
    config = laptop.config_with(tmp_path / "c", grace=0.1)
    options = f"ARGS=-o {earlier} --config {config}"
    said = laptop.make("run", "IN_CLUSTER=1", "IMAGE=127.0.0.1:1/absent:1", options, status=2)
    assert not list(earlier.iterdir())
    assert "left no report" in laptop.invoke("download").stderr
    assert "the image 127.0.0.1:1/absent:1 will not pull. Build it with `make image`" in said


def test_a_run_that_is_stopped_keeps_its_report(laptop, tmp_path):
    launcher = laptop.begin_endless_run(tmp_path)
    os.killpg(launcher.pid, signal.SIGINT)
    assert "The run continues in the cluster" in launcher.communicate()[0]
    assert "Stopping Job" in laptop.invoke("cleanup", check=True).stdout
    assert laptop.invoke("download", "-o", tmp_path / "stopped").returncode == 3
    assert json.loads((tmp_path / "stopped/report.json").read_text())["interrupted"]
    assert laptop.lab.kubectl("get", "all", "-A", "-l", "aiconform.io/run", "-o", "name") == ""


def test_a_report_larger_than_a_config_map_is_stored_whole_or_not_at_all(laptop, tmp_path):
    (tmp_path / "report.json").write_bytes(data := os.urandom(2_000_000))
    cluster = laptop.lab.connect()
    store.put(cluster, "aiconform", "large", tmp_path)
    assert store.get(cluster, "aiconform", "large").read("report.json") == data
    laptop.lab.kubectl("delete", "configmap", "-n", "aiconform", "aiconform-large-report-1")
    assert store.get(cluster, "aiconform", "large") is None


def test_the_plugin_runs_in_a_pod_as_sonobuoy_would_start_it(laptop, tmp_path):
    plugin = yaml.safe_load((ROOT / "deploy/sonobuoy.yaml").read_text())
    mounts = [{"name": name, "mountPath": f"/tmp/sonobuoy/{name}"} for name in ("results", "config")]
    own = plugin["spec"] | {"env": [{"name": "SONOBUOY_RESULTS_DIR", "value": "/tmp/sonobuoy/results"}]}
    own |= {"args": [*own["args"], "-r", SHORT], "volumeMounts": own["volumeMounts"] + mounts}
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
    config = laptop.config_with(tmp_path / "c", sweep=0.01)
    lab.kubectl("create", "configmap", "c", f"--from-file=aiconform.yaml={config}")
    lab.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "plugin"}, "spec": spec})
    summary = yaml.safe_load(eventually(lambda: lab.kubectl("logs", "plugin", "-c", "worker", check=False), 180))
    whole, status = summary["items"]
    assert re.fullmatch(rf"{SHORT} \(\w+\): passed", whole["name"])
    assert (whole["status"], status["name"], status["status"]) == ("passed", "exit status 0", "passed")


def test_cleanup_removes_everything_even_during_a_run_and_can_be_repeated(laptop, tmp_path):
    launcher = laptop.begin_endless_run(tmp_path)
    assert "Removing namespace aiconform and everything in it" in laptop.make("cleanup")
    launcher.communicate(timeout=60)
    assert launcher.returncode
    assert "aiconform" not in laptop.lab.kubectl("get", "namespaces,clusterroles,clusterrolebindings", "-o", "name")
    assert "Nothing to remove" in laptop.invoke("cleanup", "--all", check=True).stdout
