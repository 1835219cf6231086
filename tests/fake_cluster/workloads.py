"""The Deployment and Job controllers. A Deployment owns its pods directly."""

import copy
import itertools

from tests.fake_cluster import objects
from tests.fake_cluster.api import Denied


class Workloads:
    def __init__(self, cluster):
        self.cluster = cluster
        self._numbers = itertools.count()

    def __call__(self):
        for deployment in self.cluster.all("Deployment"):
            self.scale(deployment, deployment["spec"]["template"], deployment["spec"]["replicas"])
        for job in self.cluster.all("Job"):
            self.scale(job, job["spec"]["template"], 0 if job["spec"].get("suspend") else job["spec"]["parallelism"])

    def pods_of(self, owner):
        reference = objects.owner_reference(owner)
        pods = (pod for pod in self.cluster.all("Pod") if reference in pod["metadata"].get("ownerReferences", []))
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def scale(self, owner, template, count):
        """Creates or deletes pods until the owner has `count`. Admission may deny them."""
        pods = self.pods_of(owner)
        for pod in pods[count:]:
            self.cluster.terminate(pod)
        for _ in range(count - len(pods)):
            pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {}} | copy.deepcopy(template)
            pod["metadata"] |= {
                "name": f"{owner['metadata']['name']}-{next(self._numbers)}",
                "namespace": owner["metadata"]["namespace"],
                "ownerReferences": [objects.owner_reference(owner)],
            }
            try:
                self.cluster.add(self.cluster.admit(pod))
            except Denied as error:
                self.cluster.event(owner, "FailedCreate", f"Error creating: {error}")
                objects.set_condition(owner, "ReplicaFailure", "True", "FailedCreate", str(error))
