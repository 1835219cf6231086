"""Finds settings of NVIDIA's GPU Operator and device plugin that let a pod open a GPU without requesting one."""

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
FALSE = ("0", "f", "false")  # the values that Go's strconv.ParseBool reads as false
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
    """Return the GPU Operator's ClusterPolicies, or none if they are not served or may not be listed."""
    try:
        return cluster.list(CLUSTER_POLICIES)
    except ApiError as error:
        if error.status not in (403, 404):  # the doctor reports a missing RBAC permission separately
            raise
        return []


def _annotation_remedy(profile: Accelerator, prefix: str) -> str:
    """Return the profile's remedy for the bypass that uses annotations with this prefix."""
    for bypass in profile.every_bypass:
        if bypass.remedy and any(key.startswith(prefix) for key in bypass.annotations):
            return bypass.remedy
    return profile.remedies.annotation


def _cluster_policy_leaks(policy: Json, profile: Accelerator) -> Iterator[LikelyLeak]:
    spec = policy["spec"]
    if spec.get("cdi", {}).get("nriPluginEnabled"):
        yield LikelyLeak(
            f"ClusterPolicy {name_of(policy)} turns on the NRI plugin, so any pod can get a GPU without requesting "
            "one by setting an annotation, unless an admission policy rejects that annotation",
            _annotation_remedy(profile, NRI_ANNOTATION),
        )
    elif _env(spec.get("toolkit", {})).get(ACCEPT_VARIABLE, "").lower() not in FALSE:
        yield LikelyLeak(
            f"ClusterPolicy {name_of(policy)} lets the NVIDIA Container Toolkit accept NVIDIA_VISIBLE_DEVICES from "
            "unprivileged containers, so any pod can open every GPU by setting that variable",
            profile.remedies.variable,
        )


def _plugin_using_the_variable(pods: Sequence[Json]) -> Json | None:
    """Return a device plugin pod that passes GPUs by NVIDIA_VISIBLE_DEVICES, which the toolkit must then accept."""
    for pod in pods:
        for container in pod["spec"]["containers"]:
            if container["name"] not in PLUGIN_CONTAINERS:
                continue
            env = _env(container)
            arguments = " ".join([*container.get("command", []), *container.get("args", [])])
            is_set_elsewhere = "CONFIG_FILE" in env or "-config-file" in arguments or "-device-list" in arguments
            default_strategy = "" if is_set_elsewhere else "envvar"
            if "envvar" in env.get("DEVICE_LIST_STRATEGY", default_strategy):
                return pod
    return None


def _toolkit_leaks(cluster: Cluster, profile: Accelerator, pods: Sequence[Json]) -> list[LikelyLeak]:
    """Return the toolkit's likely leaks, judged by the ClusterPolicy, the device plugin or the RuntimeClass."""
    policies = [
        policy for policy in _cluster_policies(cluster) if policy["spec"].get("toolkit", {}).get("enabled", True)
    ]
    if policies:
        return [leak for policy in policies for leak in _cluster_policy_leaks(policy, profile)]
    if pod := _plugin_using_the_variable(pods):
        cause = (
            f"the device plugin {pod['metadata']['namespace']}/{name_of(pod)} passes GPUs by NVIDIA_VISIBLE_DEVICES, "
            "so any other pod can get a GPU by setting that variable too"
        )
    elif profile.runtime_class and cluster.find(f"{RUNTIME_CLASSES}/{profile.runtime_class}"):
        cause = (
            f"RuntimeClass {profile.runtime_class} exists. If it uses the NVIDIA Container Toolkit with its default "
            "settings, any pod that names it can open every GPU. Those settings cannot be read through the API"
        )
    else:
        return []
    return [LikelyLeak(cause, profile.remedies.variable)]


def _gke_injector_leaks(profile: Accelerator, pods: Sequence[Json]) -> list[LikelyLeak]:
    for pod in pods:
        if any(GKE_INJECTOR_IMAGE in container.get("image", "") for container in pod["spec"]["containers"]):
            cause = (
                f"GKE's NRI device injector {pod['metadata']['namespace']}/{name_of(pod)} lets any pod get a GPU "
                "without requesting one by setting an annotation, unless an admission policy rejects that annotation"
            )
            return [LikelyLeak(cause, _annotation_remedy(profile, GKE_ANNOTATION))]
    return []


def likely_leaks(cluster: Cluster, profile: Accelerator, nodes: Sequence[str]) -> list[LikelyLeak]:
    """Return the likely leaks on these nodes that the API shows. The toolkit's config.toml cannot be read."""
    pods = [pod for node in nodes for pod in live_pods(cluster, node)]
    return _toolkit_leaks(cluster, profile, pods) + _gke_injector_leaks(profile, pods)
