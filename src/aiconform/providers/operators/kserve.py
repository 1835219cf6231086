"""KServe."""

from collections.abc import Sequence
from typing import Literal

from aiconform.config import Config
from aiconform.config.operator import Ready
from aiconform.documents import overlay
from aiconform.errors import Inconclusive
from aiconform.kube import discovery
from aiconform.kube.objects import Json
from aiconform.kube.permissions import MANAGE, Permission, in_namespace
from aiconform.providers.operators.base import Operator, OperatorSettings, template
from aiconform.suite import MANIFESTS, manifest

KNATIVE = "serving.knative.dev"
PORT = 8080
# The names that the modes had first. Every release accepts them, and an old one ignores the new names.
ANNOTATION_OF = {"Standard": "RawDeployment", "Knative": "Serverless"}
# The fields of our pod that Knative accepts without a feature flag.
KNATIVE_FIELDS = ("containers", "imagePullSecrets", "enableServiceLinks", "automountServiceAccountToken")


class KServeSettings(OperatorSettings):
    """The settings of KServe."""

    deployment_mode: Literal["Standard", "Knative"] = "Standard"
    """How the InferenceService is deployed. With `Knative`, its pod gets no node selector or tolerations."""


class KServe(Operator):
    """KServe, tested with an InferenceService whose predictor is our own container, so it downloads no model.

    The invalid one has a minimum of replicas above its maximum. The Standard mode works on every installation,
    whatever its default mode is.
    """

    KEY = "kserve"
    NAME = "KServe"
    API = ("serving.kserve.io", "InferenceService", ("v1beta1",))
    Settings = KServeSettings
    PERMISSIONS = in_namespace("serving.kserve.io", "inferenceservices", MANAGE)
    POD_SELECTOR = "control-plane=kserve-controller-manager"
    CHILD_LABEL = "serving.kserve.io/inferenceservice"
    DENIAL_MESSAGE = "cannot be greater than MaxReplicas"
    running = (Ready(condition="Ready"),)
    workers = 1

    @classmethod
    def permissions(cls, settings: Config) -> Sequence[Permission]:
        if KServeSettings.read(settings, cls.KEY).deployment_mode != "Knative":
            return cls.PERMISSIONS
        # To follow a pod's owners up to the Knative Service, which is deleted to see KServe recreate it.
        owners = in_namespace(KNATIVE, "revisions configurations", ["get"])
        return [*cls.PERMISSIONS, *owners, *in_namespace(KNATIVE, "services", ["get", "delete"])]

    @property
    def _mode(self) -> str:
        return KServeSettings.read(self.workspace.config, self.KEY).deployment_mode

    def require_api(self) -> None:
        if self._mode == "Knative" and not discovery.served(self.workspace.cluster, KNATIVE, "Service"):
            raise Inconclusive(
                "products.kserve.deploymentMode is Knative, but Knative Serving is not installed. "
                "Install it, or remove that key from the config"
            )

    def resource(self, name: str, pod_spec: Json, *, valid: bool = True) -> Json:
        program = (MANIFESTS / "kserve/predictor.py").read_text()
        command = ["python3", "-c", program, str(PORT), *pod_spec["containers"][0]["command"]]
        ports = [{"containerPort": PORT, "protocol": "TCP"}]
        pod = template(pod_spec, name="kserve-container", command=command, ports=ports)
        service = manifest(
            "kserve/inference-service",
            name=name,
            mode=ANNOTATION_OF[self._mode],
            min_replicas=1 if valid else 2,
            **self.pod_metadata(),
        )
        # A Deployment's pods always restart.
        spec = {key: value for key, value in pod["spec"].items() if key != "restartPolicy"}
        return dict(overlay(service, {"spec": {"predictor": _for_knative(spec) if self._mode == "Knative" else spec}}))


def _for_knative(pod_spec: Json) -> Json:
    """Return a pod spec that Knative accepts. The pod's security context moves to its container."""
    context = {key: value for key, value in pod_spec["securityContext"].items() if key != "supplementalGroups"}
    container = overlay({"securityContext": context}, pod_spec["containers"][0])
    return {key: value for key, value in pod_spec.items() if key in KNATIVE_FIELDS} | {"containers": [container]}
