"""Chooses one of the platform's endpoint pickers, and works out what a copy of it needs. It only reads."""

import functools
import posixpath
from dataclasses import dataclass, field

from aiconform.checks.networking import gateway_classes
from aiconform.checks.networking.picker_search import FoundPicker, Search, reference_of
from aiconform.errors import Inconclusive
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, name_of
from aiconform.kube.permissions import version_of
from aiconform.providers import endpoint_picker
from aiconform.providers.endpoint_picker import NotCopyable

ISTIO = "networking.istio.io"
# These say how a gateway connects to a picker.
DESTINATION_RULES = (ISTIO, "destinationrules")
TLS_POLICIES = (gateway_classes.GROUP, "backendtlspolicies")
ADVICE = (
    "List the objects that run a picker under inferenceIngress.picker, "
    "or name a pool whose picker can be copied in inferenceIngress.copyPickerFrom"
)


@dataclass
class PickerCopy:
    """How to run a copy of one of the platform's pickers. It is plain data, which a run's scenarios share."""

    source: str
    container: Json  # the values for manifests/endpoint-picker/container.yaml
    port: Json  # of its Service
    plugins: list[str] | None
    scores_load: bool
    changes: list[str]
    doubts: list[str]  # why the copy might ignore load, on a platform that is right
    pool_annotations: dict[str, str]
    destination_rule: Json | None
    class_names: list[str]  # of the Gateways that route to the pool; the first is the one to use
    gateway_labels: dict[str, str] = field(default_factory=dict)
    gateway_doubts: list[str] = field(default_factory=list)  # how a new Gateway differs from the platform's

    def __str__(self) -> str:
        plugins = f"the plugins {' '.join(self.plugins)}" if self.plugins else "its default plugins"
        rule = " and its DestinationRule" if self.destination_rule else ""
        return f"a copy of {self.source}{rule}: image {self.container['image']}, port {self.port['port']}, {plugins}"


def _read_file(cluster: Cluster, found: FoundPicker, container: Json, path: str) -> str:
    """Return a file that the container mounts from a ConfigMap."""
    volumes = {each["name"]: each for each in found.pod_spec.get("volumes", [])}
    for mount in container.get("volumeMounts", []):
        source = volumes[mount["name"]].get("configMap")
        inside = posixpath.relpath(posixpath.join("/", path), posixpath.join("/", mount["mountPath"]))
        if not source or inside.startswith(".."):
            continue
        file = posixpath.normpath(posixpath.join(mount.get("subPath", ""), inside))
        key = next((item["key"] for item in source.get("items", []) if item["path"] == file), file)
        config_map = cluster.find(f"/api/v1/namespaces/{found.namespace}/configmaps/{source['name']}") or {}
        if key in config_map.get("data", {}):
            return str(config_map["data"][key])
    raise NotCopyable(f"its config file {path} is not in a ConfigMap")


def _beside(cluster: Cluster, found: FoundPicker, group: str, plural: str) -> list[Json]:
    """Return the objects of a resource in the picker's namespace, if the cluster serves it."""
    version = version_of(cluster, group, plural)
    objects = cluster.list(f"/apis/{version}/namespaces/{found.namespace}/{plural}") if version else []
    return [obj | {"apiVersion": version} for obj in objects]


def _destination_rule(cluster: Cluster, found: FoundPicker) -> Json | None:
    """Return a template like the picker's DestinationRule, which does not verify the copy's own certificate."""
    host = f"{name_of(found.service)}.{found.namespace}.svc."
    for rule in _beside(cluster, found, *DESTINATION_RULES):
        written = f"{rule.get('spec', {}).get('host', '')}."
        if written.startswith(host) or host.startswith(written):
            policy = rule["spec"].get("trafficPolicy", {})
            by_port = policy.get("portLevelSettings", [])
            policy = next((each for each in by_port if each.get("port") == {"number": found.port["port"]}), policy)
            tls = policy.get("tls")
            if tls and tls.get("mode") in ("SIMPLE", "MUTUAL"):
                tls = {"mode": "SIMPLE", "insecureSkipVerify": True}
            spec = {"host": "$picker", "trafficPolicy": {"tls": tls, "connectionPool": policy.get("connectionPool")}}
            return {"apiVersion": rule["apiVersion"], "kind": "DestinationRule", "spec": spec}
    return None


def _require_no_tls_policy(cluster: Cluster, found: FoundPicker) -> None:
    for policy in _beside(cluster, found, *TLS_POLICIES):
        targets = [(each.get("kind"), each.get("name")) for each in policy["spec"].get("targetRefs", [])]
        if ("Service", name_of(found.service)) in targets:
            raise NotCopyable(f"BackendTLSPolicy {name_of(policy)} verifies its certificate, which is not copied")


def _starting_with(prefix: str, entries: dict[str, str] | None) -> dict[str, str]:
    return {key: value for key, value in (entries or {}).items() if key.startswith(prefix)}


def _plan(cluster: Cluster, found: FoundPicker) -> PickerCopy:
    container = next(filter(endpoint_picker.is_picker, found.pod_spec["containers"]), None)
    if not container:
        raise NotCopyable("no container has the flag --pool-name, so it is not a picker that aiconform knows")
    adapted = endpoint_picker.adapt(container, functools.partial(_read_file, cluster, found, container))
    _require_no_tls_policy(cluster, found)
    # KServe runs a tokenizer beside every picker. A config that uses one was refused above.
    others = [*found.pod_spec.get("initContainers", []), *found.pod_spec["containers"]]
    left_out = [f"its container {each['name']} is left out" for each in others if each != container]
    copy = PickerCopy(
        source=str(found),
        container=adapted.container,
        port={key: found.port.get(key) for key in ("name", "port", "targetPort", "appProtocol")},
        plugins=adapted.plugins,
        scores_load=adapted.scores_load,
        changes=adapted.changes,
        doubts=adapted.doubts + left_out,
        pool_annotations=_starting_with("aigateway.envoyproxy.io/", found.pool["metadata"].get("annotations")),
        destination_rule=_destination_rule(cluster, found),
        class_names=[gateway["spec"]["gatewayClassName"] for gateway in found.gateways],
    )
    if found.gateways:
        gateway = found.gateways[0]
        copy.gateway_labels = _starting_with("istio.io/", gateway["metadata"].get("labels"))
        if (gateway["spec"].get("infrastructure") or {}).get("parametersRef"):
            copy.gateway_doubts.append(
                f"The platform's Gateway {reference_of(gateway)} has infrastructure.parametersRef, which was not "
                "copied. To test that Gateway, name it in inferenceIngress.gateway.existing"
            )
    return copy


def choose(cluster: Cluster, search: Search) -> PickerCopy:
    """Return the plan for the picker that is likeliest to pass, since the requirement asks only for one that does.

    Raise Inconclusive if that one cannot be copied.
    """
    copies = []
    refusals = []
    for found in search.pickers:
        try:
            copies.append(_plan(cluster, found))
        except Inconclusive as error:
            refusals.append(f"{found} cannot be copied: {error}")
    if scoring := [copy for copy in copies if copy.scores_load]:
        chosen = min(scoring, key=lambda copy: (not copy.class_names, bool(copy.doubts)))
    elif refusals:
        raise Inconclusive(
            f"{refusals[0]}. {ADVICE}. If the gateway has a picker of its own, set inferenceIngress.builtInPicker"
        )
    else:  # the platform can fail only if none of its pickers leaves a doubt
        chosen = next((copy for copy in copies if copy.doubts), copies[0])
        chosen.doubts += [f"another picker may score the load, and {line}" for line in search.dead_ends[:1]]
    if chosen.class_names:
        used = [gateway["spec"]["gatewayClassName"] for found in search.pickers for gateway in found.gateways]
        chosen.class_names = list(dict.fromkeys(chosen.class_names + used))
    return chosen
