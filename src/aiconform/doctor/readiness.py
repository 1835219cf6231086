"""For each requirement, what a run would use and what stands in its way. It asks the providers that a run asks."""

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass, field

from aiconform.checks.accelerators import composability_request, partitions, sharing
from aiconform.checks.networking import gateways, inference_pool, prefill_decode, secondary_interfaces
from aiconform.checks.observability import exporters
from aiconform.checks.scheduling import node_autoscaling
from aiconform.checks.security import sandboxes
from aiconform.doctor import advice, isolation
from aiconform.doctor.advice import Advice
from aiconform.errors import Inconclusive, Violation
from aiconform.framework.workspace import Onlooker
from aiconform.inventory import driver_versions, nodes, pools
from aiconform.inventory.nodes import Cause
from aiconform.inventory.pools import Inventory, Mode, Pool
from aiconform.kube import dra, webhooks
from aiconform.kube.objects import is_true
from aiconform.probes.pods import Probes
from aiconform.providers import gang, kubeflow, monitoring, operators, pod_autoscalers
from aiconform.providers.nvidia import LikelyLeak
from aiconform.providers.registry import INSTALLED


@dataclass
class Readiness:
    found: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    advice: list[Advice] = field(default_factory=list)
    leaks: list[LikelyLeak] = field(default_factory=list)  # they do not keep a run from judging
    product_keys: list[str] = field(default_factory=list)  # of the products that were found
    gateway_classes: list[str] = field(default_factory=list)  # that a run would choose among


class Examination:
    def __init__(self, workspace: Onlooker) -> None:
        self.workspace, self.cluster, self.config = workspace, workspace.cluster, workspace.config
        self.inventory = functools.cache(functools.partial(pools.detect, self.cluster, self.config))

    def inventories(self) -> list[Inventory]:
        return list(map(self.inventory, Mode))

    def _usable(self, result: Readiness, *modes: Mode, everywhere: bool = False) -> list[Pool]:
        """With `everywhere`, a node that a taint keeps the suite off is in the way even if others are not."""
        found = list(map(self.inventory, modes))
        free = [pool for inventory in found for pool in inventory.pools if pool.free]
        unusable = list(dict.fromkeys(entry for inventory in found for entry in inventory.unusable_nodes))
        tainted = [entry for entry in unusable if everywhere and entry.cause is Cause.UNTOLERATED_TAINT]
        if blocking := tainted if free else unusable:
            result.advice += advice.tolerations(nodes.every(self.cluster), found)
            raise Inconclusive("; ".join(map(str, blocking[:3])))
        if not any(inventory.pools for inventory in found):
            result.advice += advice.accelerator(found)
            raise Inconclusive(
                f"no known accelerator is offered by {' or '.join(modes)}. "
                "Add an accelerator node and install its driver, or describe yours under accelerators in the config"
            )
        if not free:
            raise Inconclusive("no accelerator is free: other workloads hold them. Free one")
        return free

    def _any_product(self, result: Readiness, requirement: str, check: Callable[[], object]) -> None:
        """`check` is run for each product, or once to say that there is none. One that is ready is enough."""
        products, obstacles = INSTALLED[requirement](self.cluster, self.config), []
        result.found += [product.name + " (stand-in)" * product.stand_in for product in products]
        result.product_keys += [product.key for product in products]
        for name in [product.name for product in products] or [""]:
            self.workspace.journal.scenario.product = name
            try:
                check()
                return
            except (Inconclusive, Violation) as obstacle:
                obstacles.append(str(obstacle))
        raise Inconclusive("; ".join(obstacles))

    def dra_support(self, result: Readiness) -> None:
        if not (version := dra.served_version(self.cluster)):
            raise Inconclusive(f"{dra.GROUP} is not served. Turn on Dynamic Resource Allocation")
        result.found.append(f"{dra.GROUP}/{version}")
        result.found += sorted({pool.request for pool in self._usable(result, Mode.DRA)})

    def secure_accelerator_access(self, result: Readiness) -> None:
        result.leaks += isolation.likely_leaks(self.cluster, self.config, {mode: self.inventory(mode) for mode in Mode})
        result.found += sorted({str(pool.mode) for pool in self._usable(result, *Mode, everywhere=True)})

    def ai_inference(self, result: Readiness) -> None:
        kind = "Gateway" if self.config.gateway.existing else "GatewayClass"
        names = gateways.candidates(self.workspace)
        result.found += [f"{kind} {name}" for name in names]
        if not self.config.gateway.existing:
            result.gateway_classes = names

    def gang_scheduling(self, result: Readiness) -> None:
        self._any_product(result, "gang_scheduling", lambda: gang.find(self.workspace))
        self._usable(result, *Mode)

    def cluster_autoscaling(self, result: Readiness) -> None:
        def check() -> None:
            node_autoscaling.settings_of(self.config, node_autoscaling.pools_hint(self.workspace))
            node_autoscaling.NodeGroup(Probes(self.workspace)).start()

        if not self.config.cluster_autoscaling:
            result.advice += [advice.node_pool(self.inventories()), advice.NO_AUTOSCALER]
        self._any_product(result, "cluster_autoscaling", check)

    def pod_autoscaling(self, result: Readiness) -> None:
        self._any_product(result, "pod_autoscaling", lambda: pod_autoscalers.find(self.workspace))
        self._usable(result, *Mode)

    def accelerator_metrics(self, result: Readiness) -> None:
        usable = self._usable(result, *Mode, everywhere=True)
        sample = list(dict.fromkeys(pool.node for pool in usable))[: self.config.probe.max_nodes]
        found = exporters.endpoints(self.cluster, self.config, sample)
        places = dict.fromkeys((pool.node, pool.accelerator.name) for pool in usable if pool.node in sample)
        result.found += sorted({each.exporter.name + " (stand-in)" * each.exporter.stand_in for each in found})
        for accelerator in dict.fromkeys(name for _, name in places):
            its_nodes = [node for node, name in places if name == accelerator]
            exporters.require_one_for(accelerator, its_nodes, found)
            served = {each.node for each in found if each.serves(accelerator)}
            if bare := [node for node in its_nodes if node not in served]:
                raise Inconclusive(f"no exporter runs on {', '.join(bare)}. Let it tolerate that node's taints")

    def ai_service_metrics(self, result: Readiness) -> None:
        def check() -> None:
            monitoring.find(Probes(self.workspace)).urls()
            monitoring.query.authority(self.config.monitoring)
            monitoring.query.credentials(self.config.monitoring)

        try:
            self._any_product(result, "ai_service_metrics", check)
        except Inconclusive:
            result.advice += [advice.MONITORING] * (not self.config.monitoring.url)
            raise

    def robust_controller(self, result: Readiness) -> None:
        def check() -> None:
            pods = (operator := operators.find(self.workspace)).pods()
            if not any(is_true(pod["status"], "Ready") for pod in pods):
                raise Inconclusive(f"{operator.name} has no ready pod. Start it, or set {operator.labels_key}")
            kind = operator.kind()
            if not webhooks.own(self.cluster, pods, kind["apiVersion"].split("/")[0], self.workspace.plural(kind)):
                raise Inconclusive(f"{operator.name} has no webhooks for {kind['kind']}. {operator.webhook_advice}")

        self._any_product(result, "robust_controller", check)

    def kubeflow_katib(self, result: Readiness) -> None:
        self._any_product(result, "kubeflow_katib", lambda: kubeflow.find_tuner(self.workspace))

    def kubeflow_training(self, result: Readiness) -> None:
        self._any_product(result, "kubeflow_training", lambda: kubeflow.find_trainer(self.workspace))

    def driver_runtime_management(self, result: Readiness) -> None:
        adverts = driver_versions.advertised(self.cluster, self.config)
        result.found += sorted({where for advert in adverts for said in advert.parts.values() for where in said})[:4]
        self._usable(result, *Mode, everywhere=True)

    def workload_sandboxing(self, result: Readiness) -> None:
        candidates = sandboxes.candidates(self.workspace)
        named = [runtime for runtime in candidates if sandboxes.claims_to_be_one(self.workspace, runtime)]
        result.found += map(sandboxes.title, named)
        if not named:
            raise Inconclusive(
                "no RuntimeClass is named as a sandbox. Install gVisor or Kata, or set sandbox.runtimeClass. "
                "A run also tries the default runtime and the other classes"
            )

    def gpu_sharing(self, result: Readiness) -> None:
        result.found += sorted({pool.request for pool in sharing.strategies(self.inventories())})

    def virtualized_accelerator(self, result: Readiness) -> None:
        result.found += sorted({pool.request for pool in sharing.virtual(self.inventories())})

    def high_performance_networking(self, result: Readiness) -> None:
        offer = secondary_interfaces.offer(self.workspace)
        result.found.append(f"DeviceClass {offer.device_class}" if offer else "the pod in the config")

    def advanced_inference_ingress(self, result: Readiness) -> None:
        inference_pool.prepare(workspace := copy.copy(self.workspace))
        result.found += [f"InferencePool, by {name}" for name in gateways.candidates(workspace)]

    def disaggregated_inference(self, result: Readiness) -> None:
        instances = prefill_decode.Deployment(self.workspace).instances()
        result.found += [f"{len(pods)} {phase} pod(s)" for phase, pods in instances.items()]

    def dra_partitionable_devices(self, result: Readiness) -> None:
        result.found += sorted({table.driver for table in partitions.published(self.cluster)})
        if not any(pool.has_counters and pool.free for pool in self.inventory(Mode.DRA).with_fractions):
            raise Inconclusive(
                "none of its devices can be used. Free one, or describe it under accelerators in the config"
            )

    def composable_devices(self, result: Readiness) -> None:
        operator = composability_request.Composer(self.workspace).start()
        result.found.append(composability_request.KIND + " (stand-in)" * operator.settings.stand_in)
        operator.require_leave()
        operator.nodes()

    def of(self, requirement: str) -> Readiness:
        result = Readiness()
        if not hasattr(self, requirement):  # a checklist can name an id before the suite has scenarios for it
            result.problems.append(f"this release of aiconform cannot judge {requirement}. Upgrade it, or use --skip")
            return result
        try:
            getattr(self, requirement)(result)
        except (Inconclusive, Violation) as obstacle:
            result.problems.append(str(obstacle))
        return result
