"""The KEDA autoscaler."""

from aiconform.errors import Inconclusive
from aiconform.framework.labels import ROLE, role_of
from aiconform.framework.network_policies import Connection, Peer, explained
from aiconform.kube.client import ApiError
from aiconform.kube.objects import Json, condition, describe_condition, host_port, name_of
from aiconform.kube.permissions import LIST, MANAGE, in_namespace
from aiconform.kube.wait import NotYet
from aiconform.probes.model_server import PORT
from aiconform.providers.pod_autoscalers.base import Scaler
from aiconform.suite import manifest

OPERATOR = Peer("KEDA's operator", labels={"app": "keda-operator"})  # it reads the metric for KEDA's metrics server


class Keda(Scaler):
    """KEDA: it reads the metric from the pod itself, so it needs no monitoring system and no credentials."""

    KEY = "keda"
    NAME = "KEDA"
    POD_SELECTOR = "app=keda-operator"
    API = ("keda.sh", "ScaledObject", ("v1alpha1",))
    PERMISSIONS = (
        *in_namespace("keda.sh", "scaledobjects", MANAGE),
        *in_namespace("external.metrics.k8s.io", "s0-metric-api-depth", LIST, only_with="keda.sh"),
    )
    needs_monitoring = False

    def attach(self, deployment: Json, target: int, most: int) -> Json:
        """Create a ScaledObject, and return the HorizontalPodAutoscaler that KEDA creates for it."""
        workspace = self.workspace
        first, *_ = workspace.pods(f"{ROLE}={role_of(deployment)}")
        url = f"http://{host_port(first['status']['podIP'], PORT)}/queue"
        wanted = manifest("keda/scaled-object", deployment=name_of(deployment), most=most, url=url, target=str(target))
        with self.no_controller_if_webhook_down():
            scaled_object = workspace.create(wanted)

        def has_status() -> None:
            if not workspace.read(scaled_object).get("status"):
                raise NotYet("the ScaledObject has no status")

        def serves_metric() -> str:
            status = workspace.read(scaled_object)["status"]
            if not (status.get("hpaName") and status.get("externalMetricNames")):
                if ready := condition(status, "Ready"):
                    raise NotYet(describe_condition(ready))
                raise NotYet("the ScaledObject's status names no HorizontalPodAutoscaler or no metric")
            path = f"/apis/external.metrics.k8s.io/v1beta1/namespaces/{workspace.namespace}"
            try:
                selector = f"scaledobject.keda.sh/name={name_of(scaled_object)}"
                workspace.cluster.get(f"{path}/{status['externalMetricNames'][0]}", labelSelector=selector)
            except ApiError as error:
                advice = (
                    "Check that KEDA's metrics server is behind external.metrics.k8s.io, "
                    "and that KEDA's operator can reach the suite's pod"
                )
                raise NotYet(str(error), Inconclusive(f"KEDA does not serve the metric: {error}. {advice}")) from error
            return str(status["hpaName"])

        self.await_controller(f"KEDA to write a status to ScaledObject {name_of(scaled_object)}", has_status)
        try:
            name = workspace.wait("KEDA to serve the queue depth metric", serves_metric, workspace.timeouts.metric)
        except ApiError:
            raise
        except Inconclusive as error:
            raise explained(workspace, error, Connection(OPERATOR, Peer.of(first), PORT)) from None
        workspace.observe(f"KEDA serves the metric to HorizontalPodAutoscaler {name}")
        autoscaler = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": name}}
        if stored := workspace.find(autoscaler):  # it passes through admission too
            workspace.mutations.require_fields({"spec": {"minReplicas": 1, "maxReplicas": most}}, stored)
        return autoscaler
