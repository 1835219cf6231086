"""The products to try for each requirement that products differ in."""

from collections.abc import Callable, Sequence
from typing import Any

from aiconform.config import Config
from aiconform.kube.client import Cluster
from aiconform.providers import gang, kubeflow, monitoring, node_autoscalers, operators, pod_autoscalers
from aiconform.providers.base import Found

INSTALLED: dict[str, Callable[[Cluster, Config], Sequence[Found[Any]]]] = {
    "gang_scheduling": gang.installed,
    "cluster_autoscaling": node_autoscalers.installed,
    "pod_autoscaling": pod_autoscalers.installed,
    "ai_service_metrics": monitoring.installed,
    "robust_controller": operators.installed,
    "kubeflow_katib": kubeflow.tuners,
    "kubeflow_training": kubeflow.trainers,
}
# By group, the kinds that providers create outside the namespaces of a run.
OUTSIDE = {
    "kueue.x-k8s.io": ("ClusterQueue", "ResourceFlavor"),
    "scheduling.volcano.sh": ("Queue",),
    "scheduling.run.ai": ("Queue",),
    "monitoring.coreos.com": ("PodMonitor", "ServiceMonitor"),
    "kubeflow.org": ("Experiment", "TFJob", "PyTorchJob"),
    "cro.hpsys.ibm.ie.com": ("ComposabilityRequest",),
    "trainer.kubeflow.org": ("TrainJob", "TrainingRuntime"),
}
