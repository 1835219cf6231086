"""Makes the record of an extension's check, which gives it `doctor`, RBAC and cleanup as a built-in one has them."""

from collections.abc import Iterator, Mapping, Sequence
from types import ModuleType

from aiconform import yaml_file
from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.requirement import ACCELERATOR_PERMISSIONS, Requirement
from aiconform.config import Config
from aiconform.inventory.pools import AllocationMode
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json
from aiconform.kube.permissions import Permission, for_template, is_served
from aiconform.runner.extensions import scenarios
from aiconform.runner.extensions.files import MAX_BYTES, BadExtension, Files
from aiconform.runner.features import Feature


def read_manifests(files: Files) -> dict[str, Json]:
    """Return the objects under manifests/, by their paths there without the ending."""
    found = {}
    for path in files.under("manifests", ".yaml", ".yml"):
        data = yaml_file.read(files.folder / path, "manifest", MAX_BYTES).data
        if not isinstance(data, dict):
            raise BadExtension(files.folder, f"{path}: expected keys and values")
        found[path.relative_to("manifests").with_suffix("").as_posix()] = data
    return found


def checked_permissions(files: Files, owner: str, declared: object) -> list[Permission]:
    """Return the `PERMISSIONS` of a module or a provider, or raise BadExtension if they have another form."""
    if not isinstance(declared, list | tuple) or not all(isinstance(each, Permission) for each in declared):
        raise BadExtension(
            files.folder, f"PERMISSIONS in {owner} must be like [*in_namespace(...), *cluster_wide(...)]"
        )
    if any(len(verb) < 2 and verb != "*" for permission in declared for verb in permission.verbs):
        raise BadExtension(files.folder, f'PERMISSIONS in {owner} must have lists of verbs, such as ["get"]')
    return list(declared)


def _declared_permissions(files: Files, modules: Sequence[ModuleType]) -> Iterator[Permission]:
    for module in modules:
        yield from checked_permissions(files, module.__name__.partition(".")[2], vars(module).get("PERMISSIONS", []))


def _creatable(manifest: Json) -> Json | None:
    """Return what decides the permission to create a manifest's object, or None if it is only part of an object."""
    if not all(isinstance(manifest.get(key), str) and "$" not in manifest[key] for key in ("apiVersion", "kind")):
        return None
    metadata = manifest.get("metadata")
    namespace = metadata.get("namespace") if isinstance(metadata, dict) else None
    is_fixed = isinstance(namespace, str) and not namespace.startswith("$")
    return manifest | {"metadata": {"namespace": namespace} if is_fixed else {}}


def record(files: Files, feature: Feature, modules: Sequence[ModuleType], manifests: Mapping[str, Json]) -> Requirement:
    """Return the record of one feature. It may create each kind of object that is among the extension's manifests."""
    holds_accelerators = scenarios.uses_accelerators(feature, modules)
    declared = list(_declared_permissions(files, modules))

    def preflight(cluster: Preflight, result: Readiness) -> None:
        if holds_accelerators:
            cluster.usable_pools(result, *AllocationMode)
        result.found.append(f"the extension {files.name}")

    def permissions(cluster: Cluster, config: Config) -> Iterator[Permission]:
        yield from (each for each in declared if is_served(cluster, each.group, each.resource))
        for manifest in manifests.values():
            yield from for_template(cluster, _creatable(manifest))

    return Requirement(
        id=feature.requirements[0],
        preflight=preflight,
        permissions=ACCELERATOR_PERMISSIONS if holds_accelerators else (),
        config_permissions=permissions,  # cleanup looks for these outside the run's namespaces too
        holds_accelerators=holds_accelerators,
        always_deciding=scenarios.DECIDING_TAG in feature.tags,
    )
