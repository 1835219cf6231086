"""KubeRay. The work is a Ray task, which a worker hands in after joining the head by the operator's own command."""

import shlex

from aiconform.config import images
from aiconform.documents import overlay
from aiconform.kube.objects import Json
from aiconform.probes.scheduling import USER
from aiconform.providers.operators.base import Operator, template
from aiconform.suite import MANIFESTS, manifest

RAY_USER = 1000


class KubeRay(Operator):
    KEY, NAME, API = "kuberay", "KubeRay", ("ray.io", "RayCluster", ("v1",))
    POD_SELECTOR, CHILD_LABEL = "app.kubernetes.io/component=kuberay-operator", "ray.io/cluster"
    REFUSAL = "worker group names must be unique"
    webhook_advice = "Set ENABLE_WEBHOOKS=true, as its overlay default-with-webhooks does; its Helm chart has none"

    def resource(self, name: str, pod_spec: Json, *, valid: bool = True) -> Json:
        probe = pod_spec["containers"][0]
        container = manifest("kuberay/container", image=images.ray(self.workspace.config).qualified)
        user = {"securityContext": {"runAsUser": RAY_USER}} if pod_spec["securityContext"]["runAsUser"] == USER else {}
        ray = overlay(pod_spec | {"containers": [container]}, user)
        driver = shlex.join(["python", "-c", (MANIFESTS / "kuberay/driver.py").read_text(), *probe["command"]])
        script = f'eval "${{KUBERAY_GEN_RAY_START_CMD/--block/}}" && exec {driver}'
        worker = manifest("kuberay/worker-group", template=template(ray, command=["bash", "-c"], args=[script]))
        worker["template"]["metadata"]["annotations"] = {"ray.io/overwrite-container-cmd": "true"}
        return manifest("kuberay/cluster", name=name, head=template(ray), workers=[worker] * (1 if valid else 2))
