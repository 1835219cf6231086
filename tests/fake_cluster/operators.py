"""An operator with a webhook. It is healthy, and each attribute that a test changes breaks it in one way."""

import copy
import hashlib
from typing import ClassVar

from aiconform.documents import overlay
from aiconform.kube.limits import container_lists
from aiconform.kube.objects import name_of
from tests.fake_cluster import objects
from tests.fake_cluster.api import Denied
from tests.fake_cluster.kubelet import terminated

API = "acme.example/v1"
HOME = "operator-system"
CHILD_LABEL = "acme.example/model"
OWN_POD = {"containers": [{"name": "server", "image": "acme.example/server"}]}
DESCRIBED = {"name": "Acme", "namespace": HOME, "podLabels": {"app": "acme"}, "invalid": {"spec": {"replicas": 0}}}
BY_PROGRAM = DESCRIBED | {
    "resource": {"apiVersion": API, "kind": "Model", "spec": {"replicas": 1, "pod": "$podSpec"}},
    "childLabel": CHILD_LABEL,
}
BY_STATUS = DESCRIBED | {
    "resource": {"apiVersion": API, "kind": "Model", "spec": {"replicas": 1, "nodeSelector": "$nodeSelector"}},
    "ready": {"condition": "Ready", "seconds": 60},
}


def denial(webhook, message):
    return Denied(f'admission webhook "{webhook}" denied the request: {message}')


def add_webhook(fake, name, api_version, kind, service):
    """Registers a validating webhook, and returns its entry."""
    rule = {"apiGroups": [api_version.split("/")[0]], "resources": [f"{kind.lower()}s"], "operations": ["CREATE"]}
    entry = {"name": name, "rules": [rule], "clientConfig": {"service": {"namespace": HOME, "name": service}}}
    version = "admissionregistration.k8s.io/v1"
    fake.cluster.add(objects.new(version, "ValidatingWebhookConfiguration", f"{service}-{name}", webhooks=[entry]))
    return entry


class FakeOperator:
    """Gives each of its resources one pod, through a Deployment unless `through` is None."""

    api_version = API
    kind = "Model"
    labels = DESCRIBED["podLabels"]
    child_label = CHILD_LABEL

    def __init__(self, fake, described=None, *, has_webhook=True, has_pods=True):
        self.fake = fake
        self.cluster = cluster = fake.cluster
        self.acts = True
        self.creates = True
        self.repairs = True
        self.owns = True
        self.validates = True
        self.through = "Deployment"
        self.replicas = 1  # of its Deployment
        self.own_pod = copy.deepcopy(OWN_POD)  # for a resource that has no pod spec
        self.pods_get_ready = True
        self.status = lambda resource, pods: self.usual_status(resource, pods)
        self.webhook_name = f"v{self.kind.lower()}.example"
        self._served = set()
        cluster.serve(self.api_version, self.kind)
        name = self.kind.lower()
        if has_pods:
            self.pod = cluster.add(objects.pod(name, HOME, "cpu-1", {}, self.labels))
            objects.set_condition(self.pod, "Ready", "True")
        cluster.add(objects.new("v1", "Service", name, HOME, spec={"selector": self.labels}))
        if has_webhook:
            self.webhook = add_webhook(fake, self.webhook_name, self.api_version, self.kind, name)
            cluster.admission.append(self._admit)
        cluster.controllers.append(self)
        fake.kubelet.output = self._output
        if described:
            fake.configure(operator=described)

    @staticmethod
    def _output(container):
        """The test program's output. Its last argument is the nonce, also inside a script."""
        words = " ".join([*container.spec.get("command", []), *container.spec.get("args", [])]).split()
        return hashlib.sha256(words[-1].encode()).hexdigest() if words else ""

    def problem(self, resource):
        return None if resource["spec"]["replicas"] else "replicas must be 1 or more"

    def _admit(self, obj):
        if obj["kind"] == self.kind and self.validates and (problem := self.problem(obj)):
            raise denial(self.webhook_name, problem)

    def template(self, resource):
        spec = resource["spec"]
        own = self.own_pod | {"nodeSelector": spec.get("nodeSelector", {})}
        return {"metadata": {}, "spec": spec.get("pod", own)}

    def usual_status(self, resource, pods):
        is_up = any(pod["status"]["phase"] in ("Running", "Succeeded") for pod in pods)
        condition = {"type": "Ready", "status": str(is_up), "observedGeneration": resource["metadata"]["generation"]}
        return {"conditions": [condition], "state": "Ready" if is_up else "Pending"}

    def __call__(self):
        for resource in self.cluster.all(self.kind) if self.acts else []:
            name = name_of(resource)
            is_due = self.creates and (self.repairs or name not in self._served)
            if is_due and not self.cluster.stored(self.through or "Pod", name, resource["metadata"]["namespace"]):
                self._served.add(name)
                self._create_child(resource)
            pods = self.cluster.all("Pod", f"^{name}")
            for pod in pods:
                is_ready = self.pods_get_ready and pod["status"]["phase"] == "Running"
                objects.set_condition(pod, "Ready", str(is_ready))
            resource["status"] = self.status(resource, pods)

    def _create_child(self, resource):
        name = name_of(resource)
        template = overlay(copy.deepcopy(self.template(resource)), {"metadata": {"labels": {self.child_label: name}}})
        child = {"apiVersion": "v1", "kind": "Pod"} | template
        if self.through:
            spec = {"replicas": self.replicas, "template": template}
            child = {"apiVersion": "apps/v1", "kind": self.through, "spec": spec}
        owners = [objects.owner_reference(resource)] if self.owns else []
        metadata = {"name": name, "namespace": resource["metadata"]["namespace"], "ownerReferences": owners}
        self.cluster.add(overlay(child, {"metadata": metadata}))


class FakeKServe(FakeOperator):
    api_version = "serving.kserve.io/v1beta1"
    kind = "InferenceService"
    labels: ClassVar = {"control-plane": "kserve-controller-manager"}
    child_label = "serving.kserve.io/inferenceservice"

    def problem(self, resource):
        predictor = resource["spec"]["predictor"]
        is_invalid = predictor["minReplicas"] > predictor["maxReplicas"]
        return "'MinReplicas' cannot be greater than MaxReplicas" if is_invalid else None

    def template(self, resource):
        predictor = resource["spec"]["predictor"]
        return {"metadata": {key: predictor[key] for key in ("labels", "annotations")}, "spec": predictor}


class FakeKubeRay(FakeOperator):
    """It starts only the worker."""

    api_version = "ray.io/v1"
    kind = "RayCluster"
    labels: ClassVar = {"app.kubernetes.io/component": "kuberay-operator"}
    child_label = "ray.io/cluster"

    def problem(self, resource):
        return "worker group names must be unique" if len(resource["spec"]["workerGroupSpecs"]) > 1 else None

    def template(self, resource):
        return resource["spec"]["workerGroupSpecs"][0]["template"]

    def usual_status(self, resource, pods):
        return {"state": super().usual_status(resource, pods)["state"].lower()}


class FakeTrainer(FakeOperator):
    """It validates as Trainer 2.0 and 2.1 do, which skip more than later releases."""

    api_version = "trainer.kubeflow.org/v1alpha1"
    kind = "TrainJob"
    labels: ClassVar = {"app.kubernetes.io/name": "kubeflow-trainer", "app.kubernetes.io/component": "manager"}
    child_label = "jobset.sigs.k8s.io/jobset-name"

    def __init__(self, fake, **options):
        super().__init__(fake, **options)
        fake.cluster.serve(self.api_version, "TrainingRuntime")
        fake.kubelet.state = lambda container: terminated() if "pass" in container.spec.get("command", []) else None

    def runtime(self, job):
        return self.cluster.stored("TrainingRuntime", job["spec"]["runtimeRef"]["name"], job["metadata"]["namespace"])

    def problem(self, resource):
        if not (runtime := self.runtime(resource)):
            return "specified trainingRuntime must be created before the TrainJob is created"
        trainer = resource["spec"]["trainer"]
        is_checked = "torch" in runtime["spec"]["mlPolicy"] and "numProcPerNode" in trainer
        if is_checked and any(entry["name"] == "PET_NNODES" for entry in trainer.get("env", [])):
            return "must not have reserved envs, invalid envs configured: [PET_NNODES]"
        return None

    def template(self, resource):
        (container,) = next(container_lists(self.runtime(resource)))
        command = resource["spec"]["trainer"].get("command", container["command"])
        return {"metadata": {}, "spec": {"containers": [container | {"command": command}]}}

    def usual_status(self, resource, pods):
        is_complete = pods and all(pod["status"]["phase"] == "Succeeded" for pod in pods)
        return {"conditions": [{"type": "Complete", "status": "True"}]} if is_complete else {}
