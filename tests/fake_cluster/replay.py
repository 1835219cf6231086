"""Plays a recording of Kubeflow's real controllers to the suite. tests/recordings/README.md says what is in one."""

import json
import re
from pathlib import Path

import yaml

from aiconform.kube.objects import name_of
from tests.fake_cluster import objects
from tests.fake_cluster.harness import RUN_ID

RECORDINGS = Path(__file__).parent.parent / "recordings"
NONCE = f"s1-{RUN_ID}"  # that of a test's first scenario
RECORDED_NONCE = re.compile(r"\bs[0-9a-f]{6}-(?P<run>[0-9a-f]{8})\b")
KATIB = "kubeflow.org/v1beta1", "Experiment Trial", {"katib.kubeflow.org/component": "controller"}
TRAINING_OPERATOR = "kubeflow.org/v1", "TFJob PyTorchJob", {"control-plane": "kubeflow-training-operator"}
TRAINER = (
    "trainer.kubeflow.org/v1alpha1",
    "TrainJob TrainingRuntime",
    {"app.kubernetes.io/name": "kubeflow-trainer", "app.kubernetes.io/component": "manager"},
)
# By the kind that the suite submits: the product's API, its controller's labels, and the scenario.
KINDS = {
    "Experiment": (*KATIB, ("kubeflow_katib", "A random search")),
    "TFJob": (*TRAINING_OPERATOR, ("kubeflow_training", "A TensorFlow job")),
    "PyTorchJob": (*TRAINING_OPERATOR, ("kubeflow_training", "A PyTorch job")),
    "TrainJob": (*TRAINER, ("kubeflow_training", "A PyTorch job")),
}


class Recording:
    """A resource, its pods, their logs and events, as a scenario last saw them. A test may edit them before `play`."""

    def __init__(self, name):
        text = (RECORDINGS / f"{name}.yaml").read_text()
        if recorded := RECORDED_NONCE.search(text):
            text = text.replace(recorded[0], NONCE).replace(recorded["run"], RUN_ID)
        document = yaml.safe_load(text)
        self.resource, *self.children = document["objects"]
        self.status = self.resource.setdefault("status", {})
        self.logs = document["logs"]  # by pod name, the lines of its first container

    def all(self, kind):
        return sorted((obj for obj in self.children if obj["kind"] == kind), key=name_of)

    @property
    def pods(self):
        return self.all("Pod")

    def report(self, kind, reason="", message=""):
        """Make this the resource's only condition."""
        self.status["conditions"] = [{"type": kind, "status": "True", "reason": reason, "message": message}]

    def set_state(self, pod, phase, state):
        """Give a pod another phase, and each of its containers this state."""
        pod["status"]["phase"] = phase
        for container in pod["status"]["containerStatuses"]:
            container["state"] = state

    def answer(self, pod):
        """Return the last result that a pod printed."""
        return json.loads([line for line in self.logs[name_of(pod)] if NONCE in line][-1].split(" ", 2)[2])

    def set_answer(self, pod, answer, nonce=NONCE):
        self.logs[name_of(pod)] = [f"aiconform {nonce} {json.dumps(answer)}"]

    def delete(self, pod):
        """The pod is gone, and its events remain."""
        self.children.remove(pod)

    def never_create(self, pod):
        """Nothing is left of the pod. An event's name starts with that of its object."""
        self.children = [obj for obj in self.children if not name_of(obj).startswith(name_of(pod))]

    def play(self, fake):
        """Run the real scenario, and return its verdict. The recording appears a second after the resource does."""
        cluster = fake.cluster
        api_version, kinds, labels, scenario = KINDS[self.resource["kind"]]
        for kind in kinds.split():
            cluster.serve(api_version, kind)
        cluster.add(objects.pod("controller", "kubeflow", "cpu-1", {}, labels))
        cluster.reconcile()
        cluster.controllers.remove(fake.kubelet)  # the pods keep their recorded status
        fake.kubelet.output = lambda container: "".join(f"{line}\n" for line in self.logs.get(container.pod_name, []))
        fake.when(lambda: cluster.all(self.resource["kind"]), lambda: fake.clock.after(1, lambda: self._show(cluster)))
        return fake.scenario(*scenario)

    def _show(self, cluster):
        submitted = cluster.one(self.resource["kind"], f"^{name_of(self.resource)}$")
        submitted["status"] = self.status
        for obj in self.children:
            recorded = obj["metadata"] | {"namespace": submitted["metadata"]["namespace"]}
            obj["metadata"] |= recorded
            cluster.add(obj)["metadata"].update(recorded)  # events refer to the recorded UID
            if obj["kind"] == "Pod":
                obj["spec"]["nodeName"] = "cpu-1"
            elif obj["kind"] == "Event" and obj["involvedObject"]["kind"] == submitted["kind"]:
                obj["involvedObject"]["uid"] = submitted["metadata"]["uid"]


def last_step(verdict):
    """Return the text of the step in which a scenario ended."""
    return verdict.journal.scenario.steps[-1].text
