"""Runs an endpoint picker for each of a scenario's pools: the config's, or a copy of the platform's."""

import functools
from collections.abc import Iterator
from dataclasses import asdict

from aiconform.checks.networking import picker_copy, picker_objects, picker_search
from aiconform.checks.networking.picker_copy import PickerCopy
from aiconform.checks.networking.picker_search import GROUP, Search
from aiconform.config import Config
from aiconform.documents import overlay
from aiconform.errors import Inconclusive
from aiconform.framework.labels import ROLE, with_role
from aiconform.framework.network_policies import Peer
from aiconform.framework.workspace import Workspace
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, condition, is_true, label_selector, name_of
from aiconform.kube.permissions import LIST, MANAGE, Permission, cluster_wide, in_namespace, is_served
from aiconform.kube.wait import NotYet
from aiconform.probes.pods import Probes
from aiconform.suite import manifest

PICKER = "the endpoint picker"
WATCH = ("get", "list", "watch")
# What a picker watches. It watches each of the custom resources that the cluster serves, and stops if it may not.
WATCHED = (
    *in_namespace("", "pods", WATCH),
    *in_namespace(GROUP, "inferencepools", WATCH),
    *in_namespace("inference.networking.x-k8s.io", "inferenceobjectives inferencemodelrewrites", WATCH),
    *in_namespace("llm-d.ai", "inferenceobjectives inferencemodelrewrites", WATCH),
)


def _watched(cluster: Cluster) -> list[Permission]:
    return [each for each in WATCHED if is_served(cluster, each.group, each.resource)]


def search(cluster: Cluster, config: Config) -> Search:
    """Look for the platform's pickers, unless the config says which picker to use."""
    settings = config.inference_ingress
    if settings.picker or settings.built_in_picker:
        return Search()
    found = picker_search.search(cluster, settings.copy_picker_from)
    if settings.copy_picker_from and not found.pickers:
        why = found.dead_ends or [f"there is no InferencePool {settings.copy_picker_from} with an endpointPickerRef"]
        raise Inconclusive(f"{why[0]}. Check inferenceIngress.copyPickerFrom in the config")
    return found


def permissions_to_copy(cluster: Cluster, found: Search) -> Iterator[Permission]:
    """Yield the RBAC permissions to read the platform's pickers, and to run a copy of one."""
    for namespace in found.namespaces:
        yield from cluster_wide("apps", "deployments", LIST, home=namespace, optional=True)
    if not found.pickers:
        return
    served = [each for each in (picker_copy.DESTINATION_RULES, picker_copy.TLS_POLICIES) if is_served(cluster, *each)]
    for picker in found.pickers:
        for name in picker.config_maps:
            yield from cluster_wide("", "configmaps", ["get"], name=name, home=picker.namespace, optional=True)
        for group, plural in served:
            yield from cluster_wide(group, plural, LIST, home=picker.namespace, optional=True)
    yield from in_namespace("", "serviceaccounts", MANAGE)
    yield from in_namespace("rbac.authorization.k8s.io", "roles rolebindings", MANAGE)
    yield from in_namespace("apps", "deployments", MANAGE)
    yield from _watched(cluster)  # a user may grant only what they have
    if picker_copy.DESTINATION_RULES in served:
        yield from in_namespace(*picker_copy.DESTINATION_RULES, MANAGE)


def to_copy(workspace: Workspace) -> tuple[PickerCopy | None, list[str]]:
    """Return the picker to copy, or else why the platform's pools led to none. Every scenario gets the same."""

    def look() -> Json:
        found = search(workspace.cluster, workspace.config)
        if found.pickers:
            return {"copy": asdict(picker_copy.choose(workspace.cluster, found))}
        return {"dead_ends": found.dead_ends}

    shared = workspace.share("the endpoint picker to copy", look)
    return PickerCopy(**shared["copy"]) if "copy" in shared else None, shared.get("dead_ends", [])


class Pickers:
    """One scenario's endpoint pickers. It has none if the gateway has its own, or if none was found."""

    def __init__(self, probes: Probes) -> None:
        self.probes = probes
        self.workspace = probes.workspace
        self.settings = self.workspace.config.inference_ingress
        self.copy, self.dead_ends = to_copy(self.workspace)
        self.port: int = self.copy.port["port"] if self.copy else self.settings.picker_port
        self.are_run = bool(self.copy or self.settings.picker)
        self.peers: list[Peer] = []  # as network policies see them
        self._deployments: list[Json] = []

    def __str__(self) -> str:
        return f"the copy of {self.copy.source}" if self.copy else "the endpoint picker in inferenceIngress.picker"

    def record(self) -> None:
        """Put what was found, and how the copy differs from it, in the evidence."""
        for line in self.dead_ends:
            self.workspace.observe(line)
        if self.copy:
            self.workspace.observe(f"each pool gets {self.copy}")
            for line in (*self.copy.changes, *self.copy.doubts):
                self.workspace.observe(f"about the picker: {line}")

    def _name(self, model: str) -> str:
        return f"{self.workspace.prefix}-{model}-picker"

    def reference(self, model: str) -> Json | None:
        """Return the endpointPickerRef of a model's pool."""
        return {"name": self._name(model), "port": {"number": self.port}} if self.are_run else None

    def _copy_templates(self, copy: PickerCopy, name: str) -> list[Json]:
        container = manifest("endpoint-picker/container", **copy.container)
        pod = self.probes.pod("picker", [container], extra=with_role({}, name))
        del pod["spec"]["volumes"]
        running = {"restartPolicy": "Always", "serviceAccountName": name, "automountServiceAccountToken": True}
        template = self.probes.template(overlay(pod, {"spec": running}))
        rules = [
            {"apiGroups": [each.group], "resources": [each.resource], "verbs": list(each.verbs)}
            for each in _watched(self.workspace.cluster)
        ]
        objects = manifest("endpoint-picker/objects", rules=rules, port=copy.port, template=template)["items"]
        return [*objects, *filter(None, [copy.destination_rule])]

    def create(self, model: str, pool: Json) -> None:
        """Create the picker of a model's pool."""
        if not self.are_run:
            return
        workspace = self.workspace
        name = self._name(model)
        templates = self._copy_templates(self.copy, name) if self.copy else self.settings.picker
        values = {"pool": name_of(pool), "picker": name, "namespace": workspace.namespace, "selector": {ROLE: name}}
        for obj in picker_objects.build(workspace, templates, f"{model}-picker", values):
            created = workspace.create(obj)
            if obj["kind"] == "Deployment" and created["metadata"]["namespace"] == workspace.namespace:
                self._deployments.append(created)
        self.peers.append(Peer(PICKER, workspace.namespace, {ROLE: name}))

    def _pods(self, deployment: Json) -> list[Json]:
        return self.workspace.pods(label_selector(deployment["spec"]["selector"].get("matchLabels", {})))

    def _check_ready(self, deployment: Json) -> None:
        pods = self._pods(deployment)
        if any(is_true(pod["status"], "Ready") for pod in pods):
            return
        if not pods:
            failure = condition(self.workspace.read(deployment).get("status", {}), "ReplicaFailure") or {}
            raise NotYet(f"it has no pod. {failure.get('message', '')}".removesuffix(". "))
        for status in pods[0]["status"].get("containerStatuses", []):
            if status.get("restartCount", 0) > 1:
                path = f"{self.workspace.path(pods[0])}/log"
                log = self.workspace.cluster.text(path, container=status["name"], tailLines=5, limitBytes=2000)
                raise Inconclusive(f"container {status['name']} keeps stopping, and its log ends: {log.strip()}")
        self.probes.log_of_listed(pods[0], pods[0]["spec"]["containers"][0]["name"])  # it says why one has not started
        raise NotYet(f"pod {name_of(pods[0])} is running, but is not ready")

    def wait_until_ready(self) -> None:
        """Wait for each picker's pod, so that the time that its image takes to pull is not the gateway's."""
        for deployment in self._deployments:
            check = functools.partial(self._check_ready, deployment)
            try:
                what = f"Deployment {name_of(deployment)} to be ready"
                self.workspace.wait(what, check, self.workspace.timeouts.pod_start)
            except Inconclusive as error:
                advice = f". {picker_copy.ADVICE}" if self.copy else ""
                raise Inconclusive(f"{self} did not start: {error}{advice}") from error

    def doubts(self) -> Iterator[str]:
        """Yield each reason why traffic might ignore load, though the platform's own picker and gateway are right."""
        for deployment in self._deployments:
            pods = self._pods(deployment)
            statuses = [status for pod in pods for status in pod["status"].get("containerStatuses", [])]
            is_ready = any(is_true(pod["status"], "Ready") for pod in pods)
            if not is_ready or any(status.get("restartCount") for status in statuses):
                yield f"Deployment {name_of(deployment)} restarted or is not ready, and a gateway may then bypass it"
        if self.copy:
            yield from self.copy.doubts
