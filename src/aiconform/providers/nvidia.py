"""Reads the settings of NVIDIA's GPU Operator and device plugin that let a pod take a GPU without a grant."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from aiconform.config import Accelerator
from aiconform.inventory.nodes import live_pods
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json, name_of
from aiconform.kube.permissions import LIST, cluster_wide
from aiconform.probes.pods import RUNTIME_CLASSES

PROFILE = "nvidia"
CLUSTER_POLICIES = "/apis/nvidia.com/v1/clusterpolicies"
PERMISSIONS = cluster_wide("nvidia.com", "clusterpolicies", LIST, optional=True)
ACCEPT_VARIABLE = "ACCEPT_NVIDIA_VISIBLE_DEVICES_ENVVAR_WHEN_UNPRIVILEGED"
FALSE = ("0", "f", "false")  # as Go reads a boolean
NRI_ANNOTATION = "nvidia.cdi.k8s.io/"
GKE_ANNOTATION = "devices.gke.io/"
GKE_INJECTOR_IMAGE = "/nri-device-injector"
PLUGIN_CONTAINERS = ("nvidia-device-plugin", "nvidia-device-plugin-ctr")


@dataclass(frozen=True)
class LikelyLeak:
    """A setting that is expected to fail secure_accelerator_access."""

    cause: str
    remedy: str


def _env(spec: Json) -> dict[str, str]:
    return {entry["name"]: entry.get("value", "") for entry in spec.get("env") or []}


def _cluster_policies(cluster: Cluster) -> list[Json]:
    try:
        return cluster.list(CLUSTER_POLICIES)
    except ApiError as error:
        if error.status not in (403, 404):  # the doctor lists a missing permission by itself
            raise
        return []


def _annotation_remedy(profile: Accelerator, prefix: str) -> str:
    for bypass in profile.every_bypass:
        if bypass.remedy and any(key.startswith(prefix) for key in bypass.annotations):
            return bypass.remedy
    return profile.remedies.annotation


def _of_policy(policy: Json, profile: Accelerator) -> Iterator[LikelyLeak]:
    spec = policy["spec"]
    if spec.get("cdi", {}).get("nriPluginEnabled"):
        yield LikelyLeak(
            f"ClusterPolicy {name_of(policy)} turns on the NRI plugin, so any pod can take a GPU with an annotation, "
            "unless a policy refuses it",
            _annotation_remedy(profile, NRI_ANNOTATION),
        )
    elif _env(spec.get("toolkit", {})).get(ACCEPT_VARIABLE, "").lower() not in FALSE:
        yield LikelyLeak(
            f"ClusterPolicy {name_of(policy)} leaves the toolkit obeying NVIDIA_VISIBLE_DEVICES in unprivileged "
            "containers, so any pod can open every GPU",
            profile.remedies.variable,
        )


def _plugin_using_the_variable(pods: Sequence[Json]) -> Json | None:
    """Find a device plugin that passes GPUs by the variable, which works only where the toolkit obeys it."""
    for pod in pods:
        for container in (c for c in pod["spec"]["containers"] if c["name"] in PLUGIN_CONTAINERS):
            env = _env(container)
            arguments = " ".join([*container.get("command", []), *container.get("args", [])])
            is_set_elsewhere = "CONFIG_FILE" in env or "-config-file" in arguments or "-device-list" in arguments
            if "envvar" in env.get("DEVICE_LIST_STRATEGY", "" if is_set_elsewhere else "envvar"):
                return pod
    return None


def _of_toolkit(cluster: Cluster, profile: Accelerator, pods: Sequence[Json]) -> list[LikelyLeak]:
    policies = [p for p in _cluster_policies(cluster) if p["spec"].get("toolkit", {}).get("enabled", True)]
    if policies:
        return [leak for policy in policies for leak in _of_policy(policy, profile)]
    if pod := _plugin_using_the_variable(pods):
        cause = (
            f"the device plugin {pod['metadata']['namespace']}/{name_of(pod)} passes GPUs by NVIDIA_VISIBLE_DEVICES, "
            "which any pod can set as well"
        )
    elif profile.runtime_class and cluster.find(f"{RUNTIME_CLASSES}/{profile.runtime_class}"):
        cause = (
            f"there is a RuntimeClass {profile.runtime_class}. If NVIDIA's toolkit is behind it with its default "
            "settings, which cannot be read from here, any pod that names it can open every GPU"
        )
    else:
        return []
    return [LikelyLeak(cause, profile.remedies.variable)]


def _of_gke_injector(profile: Accelerator, pods: Sequence[Json]) -> list[LikelyLeak]:
    for pod in pods:
        if any(GKE_INJECTOR_IMAGE in container.get("image", "") for container in pod["spec"]["containers"]):
            cause = (
                f"GKE's NRI device injector {pod['metadata']['namespace']}/{name_of(pod)} lets any pod take a GPU "
                "with an annotation, unless a policy refuses it"
            )
            return [LikelyLeak(cause, _annotation_remedy(profile, GKE_ANNOTATION))]
    return []


def likely_leaks(cluster: Cluster, profile: Accelerator, nodes: Sequence[str]) -> list[LikelyLeak]:
    """Return what the API shows of leaks on these nodes. The toolkit's own file, on each node, cannot be read."""
    pods = [pod for node in nodes for pod in live_pods(cluster, node)]
    return _of_toolkit(cluster, profile, pods) + _of_gke_injector(profile, pods)
