"""Checks the DRA API itself, which needs no driver and no device."""

import re

from aiconform.errors import CapabilityAbsent, require
from aiconform.framework.labels import RUN_LABEL
from aiconform.framework.workspace import Workspace
from aiconform.kube import discovery, dra
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json, flow_yaml, name_of
from aiconform.kube.resource import Resource
from aiconform.probes.pods import Probes
from aiconform.suite import manifest

KINDS = ("DeviceClass", "ResourceClaim", "ResourceClaimTemplate", "ResourceSlice")
COUNT = 2  # not the default of 1, so that a count that is dropped shows
ONLY_THE_API = (
    "no device was claimed, because the cluster has no DRA driver for accelerators. Only the DRA API was tested, "
    "which is all that the requirement asks for. To test allocation too, install your accelerator's DRA driver"
)


def required_version(cluster: Cluster) -> str:
    """Return the served version of the DRA API. Raise a Violation if it is too old, or lacks one of its kinds."""
    version = dra.served_version(cluster)
    if not version:
        raise CapabilityAbsent(
            f"the DRA API is not available: the cluster serves none of {dra.GROUP} {', '.join(dra.VERSIONS)}. "
            "Turn on Dynamic Resource Allocation"
        )
    release = cluster.get("/version")["gitVersion"]
    if tuple(map(int, re.findall(r"\d+", release)[:2])) >= (1, 34):
        require(
            version == "v1",
            f"Kubernetes {release} serves only {dra.GROUP}/{version}, not v1, which is required from 1.34 on. "
            f"Enable {dra.GROUP}/v1 in the API server",
        )
    missing = [kind for kind in KINDS if kind not in discovery.resources(cluster, f"{dra.GROUP}/{version}")]
    require(
        not missing,
        f"the cluster serves {dra.GROUP}/{version} without {', '.join(missing)}. "
        "Enable all of its resources in the API server's --runtime-config",
    )
    return version


def list_published(workspace: Workspace, version: str) -> None:
    """List the two kinds that drivers publish. The suite creates neither, since both are cluster-wide."""
    for plural in ("deviceclasses", "resourceslices"):
        try:
            workspace.cluster.get(Resource(dra.GROUP, version, plural).collection(), limit="1")
        except ApiError as error:
            if error.status != 403:
                raise
            workspace.observe(f"{plural} were not listed, for lack of an RBAC permission")
        else:
            workspace.observe(f"{plural} can be listed")


def _device_class(workspace: Workspace) -> str:
    return f"{workspace.run_id}.aiconform.example"  # it does not exist, so no device can be allocated


def _selector(workspace: Workspace) -> str:
    return dra.selector("aiconform.example", "model", workspace.nonce)


def _claim(workspace: Workspace, version: str) -> Json:
    return dra.claim(version, "stored", _device_class(workspace), COUNT, _selector(workspace))


def _require_request(workspace: Workspace, stored: Json, spec: Json) -> None:
    """Require that a claim's spec has the request of `_claim`. Admission may have added to it."""

    def is_intact(request: Json) -> bool:
        fields = request.get("exactly", request)  # v1beta1 has no `exactly`
        expressions = [selector.get("cel", {}).get("expression") for selector in fields.get("selectors", [])]
        is_same_class = fields.get("deviceClassName") == _device_class(workspace)
        return is_same_class and fields.get("count") == COUNT and _selector(workspace) in expressions

    title = f"{stored['kind']} {name_of(stored)}"
    require(
        any(map(is_intact, spec.get("devices", {}).get("requests") or [])),  # an empty list comes back as null
        f"{title} was created for {COUNT} devices of DeviceClass {_device_class(workspace)} with a selector, "
        f"but was read back as {flow_yaml(spec)}",
        remedy="Find the mutating webhook or admission policy that changes requests for devices.",
    )
    workspace.observe(f"{title} was created, and read back with its DeviceClass, count and selector")


def store_claim(workspace: Workspace, version: str) -> Json:
    """Create a ResourceClaim that selects devices by attribute, require that it is stored intact, and return it."""
    stored = workspace.read(workspace.create(_claim(workspace, version)))
    _require_request(workspace, stored, stored["spec"])
    return stored


def store_template(workspace: Workspace, version: str) -> None:
    """Do the same as `store_claim` with a ResourceClaimTemplate."""
    claim = _claim(workspace, version)
    labels = {RUN_LABEL: workspace.run_id}
    template = manifest("claim-template", version=claim["apiVersion"], name="each", spec=claim["spec"], labels=labels)
    stored = workspace.read(workspace.create(template))
    _require_request(workspace, stored, stored["spec"]["spec"])


def require_pod_keeps_claim(probes: Probes, claim: Json) -> None:
    """Require, in a dry run, that a pod can name a claim.

    With the feature gate off, the API server can still serve the DRA API, and silently drops these fields of a pod.
    """
    pod = probes.plain_pod(f"{name_of(claim)}-user", ["true"])
    pod["spec"]["resourceClaims"] = [{"name": "device", "resourceClaimName": name_of(claim)}]
    pod["spec"]["containers"][0]["resources"]["claims"] = [{"name": "device"}]
    spec = probes.workspace.dry_run(pod)["spec"]
    in_pod = [entry.get("resourceClaimName") for entry in spec.get("resourceClaims", [])]
    in_containers = [
        entry["name"] for one in spec["containers"] for entry in one.get("resources", {}).get("claims", [])
    ]
    require(
        name_of(claim) in in_pod and "device" in in_containers,
        f"the API server dropped a pod's reference to ResourceClaim {name_of(claim)}, so no pod can claim a device",
        remedy="Turn on the feature gate DynamicResourceAllocation in the API server, scheduler, controller manager "
        "and kubelets. If it is on, find the mutating webhook or admission policy that removes claims from pods.",
    )
    probes.workspace.observe(f"in a dry run, a pod kept its reference to ResourceClaim {name_of(claim)}")
