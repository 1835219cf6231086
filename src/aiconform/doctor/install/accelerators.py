"""Decides whether a cluster lacks the software for its accelerators, or their exporter. Only NVIDIA's has recipes."""

from aiconform.checks.observability import exporters
from aiconform.checks.preflight import Readiness
from aiconform.doctor.install.recipes import catalogue
from aiconform.doctor.install.site import ByHand, Site, Step
from aiconform.doctor.snapshot.replay import NotInSnapshot
from aiconform.errors import Inconclusive
from aiconform.inventory import from_zero
from aiconform.inventory.nodes import HOSTNAME
from aiconform.kube import discovery
from aiconform.kube.client import ApiError
from aiconform.kube.objects import Json, name_of
from aiconform.probes.pods import RUNTIME_CLASSES
from aiconform.providers import nvidia

GPU_LABEL = "feature.node.kubernetes.io/pci-10de.present=true"
GPU_TAINT = "nvidia.com/gpu"  # the GPU Operator tolerates it by default
# Kubernetes and the autoscalers set these for a while, to keep pods off a node.
PASSING_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "ToBeDeleted", "karpenter.sh/")


def _labels(node: Json) -> dict[str, str]:
    return dict(node["metadata"].get("labels", {}))


def _nvidia_labels(node: Json) -> set[str]:
    """Return the keys of a node's labels that show an NVIDIA GPU."""
    labels = _labels(node)
    return {key for key, start in catalogue().nvidia_labels.items() if labels.get(key, "").startswith(start)}


def _tolerations(gpu_nodes: list[Json]) -> list[Json]:
    """Return tolerations for these nodes' taints, or none if the chart's own are enough."""
    taints = (taint for node in gpu_nodes for taint in node["spec"].get("taints") or [])
    keys = {taint["key"] for taint in taints if not taint["key"].startswith(PASSING_TAINTS)} | {GPU_TAINT}
    return [{"key": key, "operator": "Exists"} for key in sorted(keys)] if len(keys) > 1 else []


def _require_no_dra_driver(site: Site) -> None:
    """Raise ByHand if NVIDIA's DRA driver is there and publishes nothing. A plugin beside it would share its GPUs."""
    for entry in site.dra_objects("deviceclasses"):
        if name_of(entry).endswith(".nvidia.com"):
            raise ByHand(
                f"The DeviceClass {name_of(entry)} exists, but no GPU is offered. Read the logs of NVIDIA's DRA driver"
            )


def driver(site: Site, _: Readiness) -> list[Step]:
    """Return the steps for the GPU Operator, if nodes have NVIDIA GPUs and nothing offers an accelerator."""
    if site.offering:
        return []
    found = site.inventories
    is_offered = any(each.with_fractions or each.all_unusable for each in found)
    if is_offered or from_zero.starts_from_zero(site.config, found):
        return []
    if gpu_nodes := list(filter(_nvidia_labels, site.nodes)):
        _require_no_dra_driver(site)
        has_discovery = site.serves("nfd.k8s-sigs.io")
        return site.install("gpuOperator", hasNodeFeatureDiscovery=has_discovery, tolerations=_tolerations(gpu_nodes))
    if unknown := [name for each in found for name in each.unknown]:
        raise ByHand(
            f"The cluster offers no accelerator that aiconform knows. If one of these is yours, run `aiconform init` "
            f"to describe it: {', '.join(dict.fromkeys(unknown))}. Otherwise, add an accelerator node"
        )
    raise ByHand(
        "No script can add an accelerator node. Add one, and install its vendor's device plugin or DRA driver. "
        f"If a node has an NVIDIA GPU, give it the label {GPU_LABEL} and print the script again, "
        f"to get the GPU Operator. {from_zero.ADVICE}"
    )


def _selecting(site: Site, names: set[str]) -> Json:
    """Return a node selector requirement for these nodes: by a GPU label if they share one, so that new nodes match."""
    chosen = [node for node in site.nodes if name_of(node) in names]
    shared = (key for key in catalogue().nvidia_labels if all(key in _nvidia_labels(node) for node in chosen))
    key = next(shared, HOSTNAME)
    return {"key": key, "operator": "In", "values": sorted({_labels(node).get(key, name_of(node)) for node in chosen})}


def _has_exporter(site: Site, names: list[str]) -> bool:
    try:
        return any(each.serves(nvidia.PROFILE) for each in exporters.endpoints(site.cluster, site.config, names))
    except (ApiError, NotInSnapshot):
        raise
    except Inconclusive:  # there is none
        return False


def exporter(site: Site, result: Readiness) -> list[Step]:
    """Return the steps for dcgm-exporter, if NVIDIA GPUs are offered and none of their nodes has an exporter."""
    if result.found:
        return []
    names = [name for name, profile in site.offering.items() if name and profile.name == nvidia.PROFILE]
    is_described = any(each.accelerator in (None, nvidia.PROFILE) for each in site.config.exporters)
    if not names or is_described or _has_exporter(site, names[: site.config.probe.max_nodes]):
        return []
    if discovery.served(site.cluster, "nvidia.com", "ClusterPolicy"):
        raise ByHand("The GPU Operator manages dcgm-exporter. Set dcgmExporter.enabled=true in its Helm values")
    runtime_class = site.offering[names[0]].runtime_class
    if runtime_class and not site.cluster.find(f"{RUNTIME_CLASSES}/{runtime_class}"):
        runtime_class = None
    return site.install("dcgmExporter", gpuNodes=_selecting(site, set(names)), runtimeClass=runtime_class)
