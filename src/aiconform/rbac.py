"""The rights that a run needs on one cluster, and which of them a user lacks."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import yaml

from aiconform import suite
from aiconform.config import Config, images
from aiconform.documents import fill
from aiconform.kube import discovery
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json
from aiconform.probes.model_server import QUEUE_DEPTH

OWN = ("get", "list", "create", "delete")
REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


@dataclass(frozen=True)
class Right:
    group: str
    resource: str
    verbs: tuple[str, ...]
    in_namespace: bool  # the run's own; otherwise everywhere, or in `home`
    requirements: tuple[str, ...] = ()  # none for all
    optional: bool = False
    name: str = ""
    home: str = ""

    @property
    def title(self) -> str:
        return f"{self.resource}{'.' * bool(self.group)}{self.group}{f' {self.name}' if self.name else ''}"


def version_of(cluster: Cluster, group: str, plural: str) -> str | None:
    """The apiVersion that serves a resource."""
    versions = (f"{group}/{version}" for version in discovery.groups(cluster).get(group, []))
    served = (v for v in versions if any(r["name"] == plural for r in discovery.resources(cluster, v).values()))
    return next(served, None) if group else "v1"


def _is_served(cluster: Cluster, group: str, plural: str) -> bool:
    try:
        # A metrics API has a resource only while the metric is there.
        return group in discovery.groups(cluster) if "metrics" in group else bool(version_of(cluster, group, plural))
    except ApiError:  # it is there, and broken
        return True


def _listed(cluster: Cluster, config: Config) -> Iterator[Right]:
    metric = config.pod_autoscaling.metric or QUEUE_DEPTH
    table = yaml.safe_load((suite.DEPLOY / "permissions.yaml").read_text())
    for scope, rules in fill(table, {"metric": metric, "podMetric": f"pods/{metric}"}).items():
        for rule in (rule for rule in rules if "with" not in rule or rule["with"] in discovery.groups(cluster)):
            details = (
                tuple(rule["verbs"]),
                scope == "namespace",
                tuple(rule.get("for", ())),
                rule.get("optional", False),
            )
            for resource in (r for r in rule["resources"] if _is_served(cluster, rule["group"], r)):
                yield Right(rule["group"], resource, *details, name=rule.get("names", [""])[0])


def described(cluster: Cluster, config: Config) -> Iterator[Right]:
    gang, operator = config.gang, config.operator
    templates: list[tuple[object, Sequence[str], Sequence[str]]] = [
        (gang and gang.group, OWN, ["gang_scheduling"]),
        (gang and gang.queue, [*OWN, "patch"], ["gang_scheduling"]),
        (operator and operator.resource, OWN, ["robust_controller"]),
        *((obj, OWN, ["ai_service_metrics", "pod_autoscaling"]) for obj in config.monitoring.objects),
        *((obj, OWN, ["advanced_inference_ingress"]) for obj in config.inference_ingress.picker),
    ]
    for obj, verbs, requirements in templates:
        if isinstance(obj, dict):
            group, kind = obj["apiVersion"].rpartition("/")[0], obj["kind"]
            core: dict[str, Json] = {kind: {"name": f"{kind.lower()}s", "namespaced": True}}
            if found := (discovery.resources(cluster, obj["apiVersion"]) if group else core).get(kind):
                home = obj.get("metadata", {}).get("namespace", "$namespace") if found["namespaced"] else ""
                is_inside = home == "$namespace"
                yield Right(
                    group, found["name"], tuple(verbs), is_inside, tuple(requirements), home=home * (not is_inside)
                )


def _scaled(cluster: Cluster, config: Config) -> Iterator[Right]:
    if (theirs := config.disaggregated_inference) and theirs.may_scale:
        for workload in filter(None, (theirs.prefill.workload, theirs.decode.workload)):
            if kind := discovery.resources(cluster, workload.api_version).get(workload.kind):
                what = workload.api_version.partition("/")[0], f"{kind['name']}/scale", ("get", "patch")
                yield Right(*what, False, ("disaggregated_inference",), name=workload.name, home=theirs.namespace)


def needed(cluster: Cluster, config: Config) -> list[Right]:
    rights = [*_listed(cluster, config), *described(cluster, config), *_scaled(cluster, config)]
    if copied := [(home, name) for home, name in images.pull_secrets(config) if home not in ("", config.namespace)]:
        rights += [Right("", "secrets", ("get",), False, name=name, home=home) for home, name in copied]
        rights.append(Right("", "secrets", OWN, True))
    return rights if config.namespace else [Right("", "namespaces", OWN, False), *rights]


def missing(cluster: Cluster, rights: Sequence[Right], namespace: str | None) -> list[tuple[str, Right]]:
    """Each verb that the server says is not allowed. A review is a question, and stores nothing."""

    def allows(**attributes: str) -> bool:
        review = {"metadata": {}, "spec": {"resourceAttributes": attributes}}
        return bool(cluster.create(REVIEWS, review)["status"]["allowed"])

    def lacks(question: tuple[str, Right]) -> bool:
        verb, right = question
        resource, _, subresource = right.resource.partition("/")
        where = (namespace or "") if right.in_namespace else right.home
        return not allows(
            verb=verb, group=right.group, resource=resource, subresource=subresource, name=right.name, namespace=where
        )

    if allows(verb="*", group="*", resource="*"):
        return []
    questions = [(verb, right) for right in rights for verb in right.verbs]
    with ThreadPoolExecutor(8) as pool:
        return [question for question, lacked in zip(questions, pool.map(lacks, questions), strict=True) if lacked]
