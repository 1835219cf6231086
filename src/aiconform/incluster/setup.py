"""The namespace and the permissions that the Job runs with. The Job creates no namespace, so it needs few."""

from collections import defaultdict
from collections.abc import Sequence

from aiconform import rbac
from aiconform.config import Config, images
from aiconform.errors import Inconclusive, UsageError
from aiconform.framework.labels import SETUP_LABEL
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json, name_of, path_of
from aiconform.kube.permissions import Permission
from aiconform.kube.wait import wait_for
from aiconform.probes import scheduling
from aiconform.providers import kubeflow, registry
from aiconform.providers.kubeflow_profile import Profile
from aiconform.runner.leftovers import LeftoverObject, profiles
from aiconform.suite import deployment, manifest

DEFAULT_NAMESPACE = "aiconform"
RBAC = "rbac.authorization.k8s.io/v1"
# The Role goes last, since the rest is found by it.
IN_A_NAMESPACE = (
    ("apis/batch/v1", "jobs"),
    *(("api/v1", plural) for plural in ("configmaps", "secrets", "serviceaccounts")),
    *((f"apis/{RBAC}", plural) for plural in ("rolebindings", "roles")),
)


def for_job(config: Config) -> Config:
    """Return the config as the Job sees it: its namespace is provided, and the pull secrets are already there."""
    namespace = config.namespace or DEFAULT_NAMESPACE
    names = [name if home in ("", namespace) else f"{home}-{name}" for home, name in images.pull_secrets(config)]
    changes = {
        "namespace": namespace,
        "kubeflow": config.kubeflow.model_copy(
            update={"namespace": config.kubeflow.namespace}
        ),  # so that it is written out
        "images": config.images.model_copy(update={"pull_secrets": names}),
    }
    return config.model_copy(update=changes)


def _rules(permissions: Sequence[Permission]) -> list[Json]:
    merged: dict[tuple[str, tuple[str, ...], str], list[str]] = defaultdict(list)
    for permission in permissions:
        merged[permission.group, permission.verbs, permission.name].append(permission.resource)
    return [
        {"apiGroups": [group], "resources": sorted(set(resources)), "verbs": list(verbs)}
        | ({"resourceNames": [name]} if name else {})
        for (group, verbs, name), resources in sorted(merged.items())
    ]


def _profile(cluster: Cluster, config: Config) -> Profile | None:
    """Return the Profile of the Kubeflow tests, if the cluster serves Profiles."""
    inside = for_job(config)
    return Profile.on(cluster, inside, {SETUP_LABEL: str(inside.namespace)})


def wanted(cluster: Cluster, config: Config) -> list[Json]:
    """Return the objects that `setup` applies. A namespace or Profile that it did not create is used as it is."""
    profile = _profile(cluster, config)
    others = _all_but_profile(cluster, config, has_profiles=bool(profile))
    if profile and profile.name != for_job(config).namespace and profile.is_ours_to_apply():
        return [profile.wanted, *others]
    return others


def _all_but_profile(cluster: Cluster, config: Config, *, has_profiles: bool) -> list[Json]:
    inside = for_job(config)
    namespace = str(inside.namespace)
    permissions = rbac.needed(cluster, inside)
    workplaces = {namespace: registry.setup_labels(cluster, config)}
    if has_profiles or kubeflow.tuners(cluster, config) or kubeflow.trainers(cluster, config):
        workplaces.setdefault(config.kubeflow.namespace, dict(kubeflow.NAMESPACE_LABELS))
    values = {
        "name": "aiconform" if namespace == DEFAULT_NAMESPACE else f"aiconform-{namespace}",
        "namespace": namespace,
        "clusterRules": _rules(
            [permission for permission in permissions if not permission.in_namespace and not permission.home]
        ),
    }

    def grants(home: str) -> list[Json]:
        granted = [
            permission
            for permission in permissions
            if permission.home == home or (permission.in_namespace and home in workplaces)
        ]
        return deployment("rbac", workplace=home, rules=_rules(granted), **values)

    objects: list[Json] = []
    for workplace, labels in workplaces.items():
        existing = cluster.find(f"/api/v1/namespaces/{workplace}")
        is_from_profile = has_profiles and workplace != namespace
        if not is_from_profile and (not existing or _is_ours(existing)):
            objects.append(
                manifest("namespace", name=workplace) | {"metadata": {"name": workplace, "labels": dict(labels)}}
            )
        objects += grants(workplace)
        for name, copy in scheduling.pull_secrets(cluster, config, namespace):
            if not copy and workplace != namespace:
                copy = scheduling.copy_secret(cluster, namespace, name, name)
            if copy:
                objects.append(copy | {"metadata": copy["metadata"] | {"namespace": workplace}})
    objects += [obj for home in sorted({permission.home for permission in permissions} - {""}) for obj in grants(home)]
    for obj in objects:
        obj["metadata"].setdefault("labels", {})[SETUP_LABEL] = namespace
    return list({path_of(obj): obj for obj in objects}.values())


def _is_ours(obj: Json) -> bool:
    return SETUP_LABEL in obj["metadata"].get("labels", {})


def apply(cluster: Cluster, objects: Sequence[Json]) -> None:
    """Apply the objects, unless one would replace something that `setup` did not create."""
    for obj in objects:
        existing = cluster.find(path_of(obj))
        if existing and not _is_ours(existing):
            raise UsageError(
                f"there is a {obj['kind']} {name_of(obj)} that `aiconform setup` did not create. Rename or delete it"
            )
        if existing and "deletionTimestamp" in existing["metadata"]:
            raise UsageError(f"the {obj['kind']} {name_of(obj)} is still being deleted; try again in a moment")
    for obj in objects:
        cluster.apply(path_of(obj), obj)


def install(cluster: Cluster, config: Config) -> tuple[list[Json], Inconclusive | None]:
    """Apply what `wanted` returns. Return the applied objects, and why the Kubeflow tests were left out, if they were.

    A Profile that cannot be had must not keep the Job from testing everything else.
    """
    profile = _profile(cluster, config)
    others = _all_but_profile(cluster, config, has_profiles=bool(profile))
    if not profile:
        apply(cluster, others)
        return others, None
    try:
        profile.update_quota()
        stored = profile.provide(wait_for, config.timeouts.controller)
    except Inconclusive as problem:
        if profile.name != for_job(config).namespace:
            others = [obj for obj in others if obj["metadata"].get("namespace") != profile.name]
        apply(cluster, others)
        return others, problem
    apply(cluster, others)
    return [profile.wanted, *others] if profile.is_ours(stored) else others, None


def workplaces(cluster: Cluster, namespace: str | None) -> dict[str, str]:
    """Map each namespace that a setup granted permissions in to its Job's namespace. None means every setup."""
    selector = f"{SETUP_LABEL}={namespace}" if namespace else SETUP_LABEL
    found = cluster.list(f"/apis/{RBAC}/roles", labelSelector=selector)
    return {role["metadata"]["namespace"]: role["metadata"]["labels"][SETUP_LABEL] for role in found}


def made(cluster: Cluster, namespace: str | None) -> tuple[list[str], list[LeftoverObject], list[ApiError]]:
    """Return the namespaces and other objects of one setup or of all, with Jobs and reports, and any RBAC errors."""
    selector = f"{SETUP_LABEL}={namespace}" if namespace else SETUP_LABEL
    errors = []

    def listed(path: str) -> list[Json]:
        try:
            return cluster.list(path, labelSelector=selector)
        except ApiError as error:
            if error.status != 403:
                raise
            errors.append(error)
            return []

    namespaces = list(map(name_of, listed("/api/v1/namespaces")))
    homes = {role["metadata"]["namespace"] for role in listed(f"/apis/{RBAC}/roles")} | {namespace or DEFAULT_NAMESPACE}
    kinds = {f"/apis/{RBAC}/{plural}": "" for plural in ("clusterrolebindings", "clusterroles")}
    for home in homes - set(namespaces):
        kinds |= {f"/{api}/namespaces/{home}/{plural}": f" in namespace {home}" for api, plural in IN_A_NAMESPACE}
    others = [
        LeftoverObject(f"{path.rpartition('/')[2]}/{name_of(obj)}{where}", f"{path}/{name_of(obj)}")
        for path, where in kinds.items()
        for obj in listed(path)
    ]
    try:
        others += profiles(cluster, selector)
    except ApiError as error:
        if error.status != 403:
            raise
        errors.append(error)
    return namespaces, others, errors
