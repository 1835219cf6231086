"""Everything that `aiconform doctor` has to say of a cluster."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from aiconform import rbac
from aiconform.config import Config, images
from aiconform.doctor import advice
from aiconform.doctor.advice import Advice
from aiconform.doctor.readiness import Examination, Readiness
from aiconform.errors import Inconclusive
from aiconform.framework.journal import Journal
from aiconform.framework.workspace import Onlooker
from aiconform.inventory.pools import Mode, Pool
from aiconform.kube.client import Cluster
from aiconform.probes.pods import RUNTIME_CLASSES
from aiconform.rbac import Right
from aiconform.report.model import Scenario
from aiconform.runner.selection import Selected

HOLD_DEVICES = {"dra_support", "secure_accelerator_access", "gang_scheduling", "pod_autoscaling", "accelerator_metrics"}
HOLD_DEVICES |= {"driver_runtime_management", "gpu_sharing", "virtualized_accelerator", "dra_partitionable_devices"}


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


def _accelerators(examination: Examination, mode: Mode) -> Iterator[str]:
    try:
        inventory = examination.inventory(mode)
    except Inconclusive as error:
        yield f"{mode}: unknown ({error})"
        return
    kinds: dict[tuple[str, str], list[Pool]] = defaultdict(list)
    for pool in inventory.pools:
        kinds[pool.request, pool.accelerator.name + ", simulated" * pool.accelerator.simulated].append(pool)
    for (request, name), same in kinds.items():
        free, total = sum(pool.free for pool in same), sum(pool.total for pool in same)
        yield f"{mode}: {request} ({name}), {free} of {total} free on {len(same)} node(s)"
    notes = [f"{len(inventory.uncounted)} more node(s)"] * bool(inventory.uncounted) + inventory.unusable[:3]
    notes += [f"not a known accelerator: {name}" for name in sorted(set(inventory.unknown))]
    yield from (f"{mode}: {note}" for note in notes or ["none"] * (not kinds))


def _costs(config: Config, tried: dict[str, Readiness], rights: Sequence[Right]) -> Iterator[str]:
    if tried.keys() - {"kubeflow_katib", "kubeflow_training"}:
        own = "create the namespace aiconform-<run id>, and one more for each product that needs labels on its own"
        yield f"create its objects in the namespace {config.namespace}" if config.namespace else own
    if tried.keys() & {"kubeflow_katib", "kubeflow_training"}:
        yield f"run Kubeflow jobs in the namespace {config.kubeflow.namespace}, creating it if need be"
    if tried.keys() & HOLD_DEVICES:
        yield "hold some of the free accelerators above, and at times all of a node's"
    gateways = {"ai_inference": config.gateway, "advanced_inference_ingress": config.inference_ingress.gateway}
    if any(name in tried and not (own or config.gateway).existing for name, own in gateways.items()):
        yield "create a Gateway, which may create a load balancer; gateway.existing avoids that"
    if "high_performance_networking" in tried:
        yield "hold two network devices, which a driver may take out of their nodes meanwhile"
    if "composable_devices" in tried and config.composable.attach:
        yield "attach up to two composable devices at a time, and detach them"
    if "disaggregated_inference" in tried and (theirs := config.disaggregated_inference):
        yield f"send two requests to {theirs.url}" + ", and add a replica to each phase for a while" * theirs.may_scale
    if "cluster_autoscaling" in tried and config.cluster_autoscaling:
        yield f"fill the pool {config.cluster_autoscaling.pool} and add a node to it, until its autoscaler removes one"
    if outside := [r.title for r in rights if "create" in r.verbs and not r.in_namespace and r.group]:
        yield f"create, where it needs them, outside its namespace: {', '.join(outside)}"
    has_ray = "robust_controller" in tried and "kuberay" in tried["robust_controller"].product_keys
    yield f"pull {' and '.join([images.probe(config).name, *[images.ray(config).name] * has_ray])}"


def _lacking(cluster: Cluster, config: Config, rights: Sequence[Right]) -> dict[Right, str]:
    verbs: dict[Right, list[str]] = defaultdict(list)
    for verb, right in rbac.missing(cluster, rights, config.namespace):
        verbs[right].append(verb)
    homes = {right: config.namespace if right.in_namespace else right.home for right in verbs}
    places = {right: f"in namespace {home}" if home else "cluster-wide" for right, home in homes.items()}
    return {right: f"{', '.join(lacked)} {right.title} {places[right]}" for right, lacked in verbs.items()}


def _common_problems(examination: Examination) -> Iterator[str]:
    """Those of the config that keep every pod from starting."""
    cluster, config = examination.cluster, examination.config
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


def _choices(tried: dict[str, Readiness], config: Config) -> Iterator[Advice]:
    if "ai_inference" in tried and not config.gateway.existing:
        classes = tried["ai_inference"].gateway_classes
        why = (
            f"The class of the Gateway to create ({', '.join(classes)}). Or use yours, with `existing: namespace/name`."
        )
        yield Advice(why, {"gateway": {"className": classes[0]}})
    yield from (advice.NAMESPACE, advice.MIRROR)


def take(cluster: Cluster, config: Config, selected: Sequence[Selected], scratch: Path) -> Checkup:
    journal = Journal(scratch / "journal", Scenario(name="doctor"))
    journal.begin_step("look")
    examination = Examination(Onlooker(cluster, config, "doctor", "doctor", journal))
    wanted = {entry.id for entry in selected if not entry.waiver}
    rights = [r for r in rbac.needed(cluster, config) if wanted & set(r.requirements or wanted)]
    lacking, common = _lacking(cluster, config, rights), list(_common_problems(examination))

    results = {entry: Readiness() if entry.waiver else examination.of(entry.id) for entry in selected}
    for entry, result in results.items():
        if entry.id in wanted:
            own = [text for r, text in lacking.items() if not r.optional and entry.id in (r.requirements or wanted)]
            more = f" (and {len(own) - 1} more, under missing permissions)" * (len(own) > 1)
            result.problems += common + [f"you may not {text}{more}" for text in own[:1]]
    tried = {entry.id: result for entry, result in results.items() if result.found}  # ready or not
    return Checkup(
        accelerators=[line for mode in Mode for line in _accelerators(examination, mode)],
        requirements=results,
        missing=list(dict.fromkeys(text + " (optional)" * right.optional for right, text in lacking.items())),
        costs=list(_costs(config, tried, rights)) if tried else [],
        advice=[*(entry for result in results.values() for entry in result.advice), *_choices(tried, config)],
    )
