"""Everything that `aiconform doctor` has to say of a cluster."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from aiconform import rbac
from aiconform.checks.advice import Advice
from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.registry import REQUIREMENTS, readiness
from aiconform.config import Config, images
from aiconform.doctor.starter_config import MIRROR, NAMESPACE
from aiconform.errors import Inconclusive
from aiconform.framework.journal import Journal
from aiconform.framework.workspace import ReadOnlyWorkspace
from aiconform.inventory.pools import AllocationMode, NodeDevices
from aiconform.kube.client import Cluster
from aiconform.kube.permissions import Permission, missing
from aiconform.probes.pods import RUNTIME_CLASSES
from aiconform.report.model import Scenario
from aiconform.runner.selection import Selected


@dataclass(frozen=True)
class Checkup:
    accelerators: list[str]
    requirements: dict[Selected, Readiness]
    missing: list[str]
    costs: list[str]
    advice: list[Advice]

    @property
    def is_ready(self) -> bool:
        """By the rule of a run's exit status: all that decides is ready, and something would be judged."""
        deciding = [result for entry, result in self.requirements.items() if entry.deciding]
        judged = [result for entry, result in self.requirements.items() if not entry.waiver and not result.problems]
        return bool(deciding and judged) and not any(result.problems for result in deciding)


def _accelerators(preflight: Preflight, mode: AllocationMode) -> Iterator[str]:
    try:
        inventory = preflight.inventory(mode)
    except Inconclusive as error:
        yield f"{mode}: unknown ({error})"
        return
    kinds: dict[tuple[str, str], list[NodeDevices]] = defaultdict(list)
    for pool in inventory.pools:
        kinds[pool.request, pool.accelerator.name + ", simulated" * pool.accelerator.simulated].append(pool)
    for (request, name), same in kinds.items():
        free, total = sum(pool.free for pool in same), sum(pool.total for pool in same)
        yield f"{mode}: {request} ({name}), {free} of {total} free on {len(same)} node(s)"
    notes = [f"{len(inventory.uncounted)} more node(s)"] * bool(inventory.uncounted) + inventory.unusable[:3]
    notes += [f"not a known accelerator: {name}" for name in sorted(set(inventory.unknown))]
    yield from (f"{mode}: {note}" for note in notes or ["none"] * (not kinds))


def _costs(config: Config, tried: dict[str, Readiness], permissions: Sequence[Permission]) -> Iterator[str]:
    requirements = [REQUIREMENTS[name] for name in tried]
    if any(requirement.uses_run_namespace for requirement in requirements):
        own = "create the namespace aiconform-<run id>, and one more for each product that needs labels on its own"
        yield f"create its objects in the namespace {config.namespace}" if config.namespace else own
    if any(requirement.holds_accelerators for requirement in requirements):
        yield "hold some of the free accelerators above, and at times all of a node's"
    yield from dict.fromkeys(cost for requirement in requirements for cost in requirement.costs(config))
    if outside := [r.title for r in permissions if "create" in r.verbs and not r.in_namespace and r.group]:
        yield f"create, where it needs them, outside its namespace: {', '.join(outside)}"
    pulled = [images.probe(config)]
    for requirement in requirements:
        found = (provider for provider in requirement.providers if provider.KEY in tried[requirement.id].product_keys)
        pulled += [image for provider in found for image in provider.images(config)]
    yield f"pull {' and '.join(dict.fromkeys(image.name for image in pulled))}"


def _lacking(cluster: Cluster, config: Config, permissions: Sequence[Permission]) -> dict[Permission, str]:
    verbs: dict[Permission, list[str]] = defaultdict(list)
    for verb, permission in missing(cluster, permissions, config.namespace):
        verbs[permission].append(verb)
    homes = {permission: config.namespace if permission.in_namespace else permission.home for permission in verbs}
    places = {permission: f"in namespace {home}" if home else "cluster-wide" for permission, home in homes.items()}
    return {
        permission: f"{', '.join(lacked)} {permission.title} {places[permission]}"
        for permission, lacked in verbs.items()
    }


def _common_problems(preflight: Preflight) -> Iterator[str]:
    """Those of the config that keep every pod from starting."""
    cluster, config = preflight.cluster, preflight.config
    named = {f"the namespace {config.namespace}": f"/api/v1/namespaces/{config.namespace}"} if config.namespace else {}
    for name in filter(None, (config.probe.runtime_class, config.probe.default_runtime_class)):
        named[f"the RuntimeClass {name}"] = f"{RUNTIME_CLASSES}/{name}"
    for home, name in (entry for entry in images.pull_secrets(config) if entry[0]):
        named[f"the Secret {home}/{name}"] = f"/api/v1/namespaces/{home}/secrets/{name}"
    for title, path in named.items():
        try:
            if not cluster.find(path):
                yield f"the config names {title}, and there is none. Create it"
        except Inconclusive as error:
            yield str(error)


def take(cluster: Cluster, config: Config, selected: Sequence[Selected], scratch: Path) -> Checkup:
    journal = Journal(scratch / "journal", Scenario(name="doctor"))
    journal.begin_step("look")
    preflight = Preflight(ReadOnlyWorkspace(cluster, config, "doctor", "doctor", journal))
    wanted = {entry.id for entry in selected if not entry.waiver}
    permissions = [r for r in rbac.needed(cluster, config) if wanted & set(r.requirements or wanted)]
    lacking, common = _lacking(cluster, config, permissions), list(_common_problems(preflight))

    results = {entry: Readiness() if entry.waiver else readiness(preflight, entry.id) for entry in selected}
    for entry, result in results.items():
        if entry.id in wanted:
            own = [text for r, text in lacking.items() if not r.optional and entry.id in (r.requirements or wanted)]
            more = f" (and {len(own) - 1} more, under missing permissions)" * (len(own) > 1)
            result.problems += common + [f"you may not {text}{more}" for text in own[:1]]
    tried = {entry.id: result for entry, result in results.items() if result.found}  # ready or not
    choices = [choice for result in tried.values() for choice in result.choices]
    return Checkup(
        accelerators=[line for mode in AllocationMode for line in _accelerators(preflight, mode)],
        requirements=results,
        missing=list(dict.fromkeys(text + " (optional)" * permission.optional for permission, text in lacking.items())),
        costs=list(_costs(config, tried, permissions)) if tried else [],
        advice=[*(entry for result in results.values() for entry in result.advice), *choices, NAMESPACE, MIRROR],
    )
