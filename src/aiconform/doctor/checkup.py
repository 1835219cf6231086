"""Gathers what `aiconform doctor` reports: accelerators, readiness, missing RBAC permissions and costs."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from aiconform import rbac
from aiconform.checklist import LEVELS
from aiconform.checks.advice import Advice
from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.registry import REQUIREMENTS, not_applicable_warnings, readiness
from aiconform.config import Config, images
from aiconform.doctor.snapshot.reader import Reader
from aiconform.doctor.snapshot.replay import NotInSnapshot
from aiconform.doctor.starter_config import MIRROR, NAMESPACE
from aiconform.errors import Inconclusive
from aiconform.framework.journal import Journal
from aiconform.framework.workspace import ReadOnlyWorkspace
from aiconform.inventory.pools import AllocationMode, NodeDevices
from aiconform.kube import list_cache
from aiconform.kube.client import Cluster
from aiconform.kube.permissions import Permission, missing
from aiconform.probes.pods import RUNTIME_CLASSES
from aiconform.report.model import Scenario
from aiconform.runner.selection import Selected

ONE_NODE_RUN = "roughly 10 to 20 minutes for the MUST requirements"  # see docs/reference/performance.md


@dataclass(frozen=True)
class Checkup:
    """The doctor's result for one cluster."""

    accelerators: list[str]
    requirements: dict[Selected, Readiness]
    missing: list[str]  # RBAC permissions
    costs: list[str]
    advice: list[Advice]

    @property
    def is_ready(self) -> bool:
        """Whether a run could exit with 0: each deciding requirement is ready, and at least one would be tested."""
        deciding = [result for entry, result in self.requirements.items() if entry.deciding]
        judged = [result for entry, result in self.requirements.items() if not entry.waiver and not result.problems]
        return bool(deciding and judged) and not any(result.problems for result in deciding)


def _accelerators(preflight: Preflight, mode: AllocationMode) -> list[str]:
    """Describe what the cluster offers in one allocation mode."""
    try:
        inventory = preflight.inventory(mode)
    except Inconclusive as error:
        return [f"unknown ({error})"]
    by_kind: dict[str, list[NodeDevices]] = defaultdict(list)
    for pool in inventory.pools:
        profile = f"{pool.accelerator.name}, simulated" if pool.accelerator.simulated else pool.accelerator.name
        by_kind[f"{pool.request} ({profile})"].append(pool)
    lines = []
    for kind, pools in by_kind.items():
        free = sum(pool.free for pool in pools)
        total = sum(pool.total for pool in pools)
        lines.append(f"{kind}, {free} of {total} free on {len(pools)} node(s)")
    if inventory.uncounted:
        lines.append(f"{len(inventory.uncounted)} more node(s) were not counted, because of probe.maxNodes")
    lines += inventory.unusable[:3]
    lines += [f"not a known accelerator: {name}" for name in sorted(inventory.unknown)]
    return lines or ["none"]


def _costs(preflight: Preflight, tried: dict[str, Readiness], permissions: Sequence[Permission]) -> Iterator[str]:
    """Yield what a run would do to the cluster, as endings of the sentence "A run will"."""
    config = preflight.config
    requirements = [REQUIREMENTS[name] for name in tried]
    if any(requirement.uses_run_namespace for requirement in requirements):
        own = "create the namespace aiconform-<run id>, and one more for each product that needs namespace labels"
        yield f"create its objects in the namespace {config.namespace}" if config.namespace else own
    needs_node = any(
        each.holds_accelerators or each.inspects_accelerator_nodes or each.config_needs_accelerators(config)
        for each in requirements
    )
    if needs_node and (settings := config.cluster_autoscaling) and preflight.starts_from_zero:
        yield (
            f"have the node pool {settings.pool} add one node, since the cluster has no accelerator node, and test "
            f"everything on it. You pay for that node for the whole run ({ONE_NODE_RUN}), and then until its "
            "autoscaler removes it (Cluster Autoscaler waits 10 minutes by default)"
        )
    elif any(requirement.holds_accelerators for requirement in requirements):
        yield "allocate some of the free accelerators above, and at times all of those on one node"
    yield from dict.fromkeys(cost for requirement in requirements for cost in requirement.costs(config))
    stored = [each for each in permissions if each.group not in ("", "authorization.k8s.io")]  # a review stores nothing
    if outside := [each.title for each in stored if "create" in each.verbs and not each.in_namespace]:
        yield f"create these outside its namespace, if it needs them: {', '.join(outside)}"
    pulled = [images.probe(config)]
    if needs_node or "cluster_autoscaling" in tried or "composable_devices" in tried:
        pulled += images.of_accelerators(config)
    for requirement in requirements:
        found = (provider for provider in requirement.providers if provider.KEY in tried[requirement.id].product_keys)
        pulled += [image for provider in found for image in provider.images(config)]
    yield f"pull {' and '.join(dict.fromkeys(image.name for image in pulled))}"


def _missing_permissions(cluster: Cluster, config: Config, needed: Sequence[Permission]) -> dict[Permission, list[str]]:
    """Return the verbs of each permission that the user lacks."""
    verbs: dict[Permission, list[str]] = defaultdict(list)
    for verb, permission in missing(cluster, needed, config.namespace):
        verbs[permission].append(verb)
    return verbs


def _target(permission: Permission, config: Config) -> str:
    """Return a text such as "pods in namespace a"."""
    namespace = config.namespace if permission.in_namespace else permission.home
    return f"{permission.title} in namespace {namespace}" if namespace else f"{permission.title} cluster-wide"


def _permission_lines(lacking: dict[Permission, list[str]], config: Config) -> Iterator[str]:
    """Yield lines such as "create, delete pods cluster-wide". A verb that several requirements need is named once."""
    is_optional: dict[str, dict[str, bool]] = defaultdict(dict)  # by target, then by verb
    for permission, verbs in lacking.items():
        known = is_optional[_target(permission, config)]
        known |= {verb: permission.optional and known.get(verb, True) for verb in verbs}
    for target, by_verb in is_optional.items():
        if required := [verb for verb, optional in by_verb.items() if not optional]:
            yield f"{', '.join(required)} {target}"
        if others := [verb for verb, optional in by_verb.items() if optional]:
            yield f"{', '.join(others)} {target} (optional)"


def _permission_problems(requirement: str, lacking: dict[Permission, list[str]], config: Config) -> list[str]:
    """Return one line if a missing permission keeps the requirement from being tested, and otherwise none."""
    needed = {
        permission: verbs
        for permission, verbs in lacking.items()
        if not permission.optional and (requirement in permission.requirements or not permission.requirements)
    }
    blocking = list(_permission_lines(needed, config))
    if not blocking:
        return []
    more = f" (and {len(blocking) - 1} more, listed under Missing permissions)" if len(blocking) > 1 else ""
    return [f"you have no RBAC permission to {blocking[0]}{more}"]


def _missing_objects(preflight: Preflight) -> Iterator[str]:
    """Yield a problem for each object that the config names, that every pod needs, and that does not exist."""
    config = preflight.config
    paths = {}
    if config.namespace:
        paths[f"the namespace {config.namespace}"] = f"/api/v1/namespaces/{config.namespace}"
    for name in filter(None, (config.probe.runtime_class, config.probe.default_runtime_class)):
        paths[f"the RuntimeClass {name}"] = f"{RUNTIME_CLASSES}/{name}"
    for namespace, name in images.pull_secrets(config):
        if namespace:
            paths[f"the Secret {namespace}/{name}"] = f"/api/v1/namespaces/{namespace}/secrets/{name}"
    for title, path in paths.items():
        try:
            if not preflight.cluster.find(path):
                yield f"the config names {title}, and it does not exist. Create it, or correct the config"
        except Inconclusive as error:
            yield str(error)


def _workspace(cluster: Cluster, config: Config, scratch: Path) -> ReadOnlyWorkspace:
    journal = Journal(scratch / "journal", Scenario(name="doctor"))
    journal.begin_step("look")
    return ReadOnlyWorkspace(cluster, config, "doctor", "doctor", journal)


def _warn_of_checklist(server_version: str, checklist: str, results: dict[Selected, Readiness]) -> None:
    """If the checklist is not that of the cluster's version, say so under the first requirement."""
    minor = re.sub(r"^v?(\d+\.\d+).*", r"\1", server_version)
    if minor == checklist or minor not in LEVELS:
        return
    warning = f"The checklist is {checklist}, but the cluster runs Kubernetes {minor}, which has its own."
    stricter = [name for name, level in LEVELS[minor].items() if level == "MUST" != LEVELS[checklist].get(name)]
    if stricter:
        warning += f" Only checklist {minor} makes {', '.join(stricter)} a MUST."
    next(iter(results.values())).warnings.append(f"{warning} To certify this cluster, leave out --checklist.")


def take(
    cluster: Cluster, config: Config, selected: Sequence[Selected], scratch: Path, checklist: str | None = None
) -> Checkup:
    """Examine the cluster for the requirements that were selected from `checklist`. It changes nothing there."""
    with list_cache.used_by(cluster):
        checkup = _take(cluster, config, selected, scratch)
    if checklist:
        _warn_of_checklist(cluster.version(), checklist, checkup.requirements)
    return checkup


def _take(cluster: Cluster, config: Config, selected: Sequence[Selected], scratch: Path) -> Checkup:
    workspace = _workspace(cluster, config, scratch)
    preflight = Preflight(workspace, cluster.check_runner) if isinstance(cluster, Reader) else Preflight(workspace)
    wanted = {entry.id for entry in selected if not entry.waiver}
    permissions: list[Permission] = []
    lacking: dict[Permission, list[str]] = {}
    unknown = []
    try:
        permissions = [each for each in rbac.needed(cluster, config) if wanted & set(each.requirements or wanted)]
        lacking = _missing_permissions(cluster, config, permissions)
    except NotInSnapshot as error:
        unknown.append(f"unknown ({error})")
    missing_objects = list(_missing_objects(preflight))

    results = {}
    for entry in selected:
        # A product may choose another namespace, which must not carry over to the next requirement.
        preflight.workspace = _workspace(cluster, config, scratch)
        if entry.waiver:
            results[entry] = Readiness(warnings=not_applicable_warnings(cluster, entry.id))
        else:
            results[entry] = readiness(preflight, entry.id)
    for entry, result in results.items():
        if entry.id in wanted:
            result.problems += missing_objects + _permission_problems(entry.id, lacking, config)
    tried = {entry.id: result for entry, result in results.items() if result.found}  # ready or not
    if first_user := next((name for name in tried if REQUIREMENTS[name].holds_accelerators), None):
        with contextlib.suppress(Inconclusive):  # the requirements report what cannot be read
            tried[first_user].warnings += preflight.profile_warnings()
    fixes = [entry for result in results.values() for entry in result.advice]
    choices = [choice for result in tried.values() for choice in result.choices]
    return Checkup(
        accelerators=[f"{mode}: {line}" for mode in AllocationMode for line in _accelerators(preflight, mode)],
        requirements=results,
        missing=[*_permission_lines(lacking, config), *unknown],
        costs=list(_costs(preflight, tried, permissions)) if tried else [],
        advice=[*fixes, *choices, NAMESPACE, MIRROR],
    )
