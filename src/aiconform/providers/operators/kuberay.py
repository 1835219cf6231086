"""The KubeRay operator."""

import itertools
import shlex

from aiconform.config import Config
from aiconform.config.base import Text
from aiconform.config.images import Image, resolve
from aiconform.config.operator import Ready
from aiconform.documents import overlay
from aiconform.framework.network_policies import Connection, Peer
from aiconform.kube.objects import Json
from aiconform.kube.permissions import MANAGE, in_namespace
from aiconform.probes.scheduling import USER
from aiconform.providers.operators.base import Operator, OperatorSettings, template
from aiconform.suite import MANIFESTS, manifest

RAY_IMAGE = "rayproject/ray:2.52.0"
RAY_USER = 1000


class KubeRaySettings(OperatorSettings):
    """The settings of KubeRay."""

    image: Text = RAY_IMAGE
    """The Ray image."""


def ray_image(config: Config) -> Image:
    """Return the image of the RayCluster's pods."""
    given = KubeRaySettings.read(config, KubeRay.KEY).image
    return resolve(config, RAY_IMAGE, given, "products.kuberay.image", "with KubeRay")


class KubeRay(Operator):
    """KubeRay, tested with a RayCluster. The invalid one has two worker groups of the same name.

    A worker joins the head with the command that the operator generates, and then submits the test's Ray task.
    """

    KEY = "kuberay"
    NAME = "KubeRay"
    API = ("ray.io", "RayCluster", ("v1",))
    Settings = KubeRaySettings
    PERMISSIONS = in_namespace("ray.io", "rayclusters", MANAGE)
    POD_SELECTOR = "app.kubernetes.io/component=kuberay-operator"
    CHILD_LABEL = "ray.io/cluster"
    DENIAL_MESSAGE = "worker group names must be unique"
    running = (Ready(condition="RayClusterProvisioned"), Ready(field="status.state", values=["ready"]))
    workers = 1
    webhook_advice = (
        "The easiest fix is to install Kubeflow Trainer too: it comes with webhooks, and one operator that passes "
        "is enough. KubeRay's Helm chart has no webhooks up to release 1.7. Its kustomize overlay "
        "default-with-webhooks has them: it sets ENABLE_WEBHOOKS=true, and needs cert-manager"
    )

    @classmethod
    def images(cls, settings: Config) -> list[Image]:
        return [ray_image(settings)]

    def resource(self, name: str, pod_spec: Json, *, valid: bool = True) -> Json:
        probe = pod_spec["containers"][0]
        container = manifest("kuberay/container", image=ray_image(self.workspace.config).qualified)
        # Run as the Ray image's own user, unless the config or the namespace has chosen one.
        is_default_user = pod_spec["securityContext"]["runAsUser"] == USER
        user = {"securityContext": {"runAsUser": RAY_USER}} if is_default_user else {}
        ray = overlay(pod_spec | {"containers": [container]}, user)
        driver = shlex.join(["python", "-c", (MANIFESTS / "kuberay/driver.py").read_text(), *probe["command"]])
        script = f'eval "${{KUBERAY_GEN_RAY_START_CMD/--block/}}" && exec {driver}'
        pod = template(ray, command=["bash", "-c"], args=[script])
        own_command = {"metadata": {"annotations": {"ray.io/overwrite-container-cmd": "true"}}}
        worker = manifest("kuberay/worker-group", template=overlay(pod, own_command))
        workers = [worker] if valid else [worker, worker]
        return manifest("kuberay/cluster", name=name, head=template(ray), workers=workers)

    def connections(self, resource: Json) -> list[Connection]:
        pods = map(Peer.of, self.workspace.pods(self.children(resource)))
        # Besides the head's port 6379, Ray's nodes connect to each other on ports that they choose.
        return [Connection(client, server, None, uses_dns=True) for client, server in itertools.permutations(pods, 2)]
