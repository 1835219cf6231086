"""Reads what is installed on the cluster at the end of a run. What cannot be read is noted, and changes no verdict."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from aiconform.checks.networking import gateway_products
from aiconform.checks.observability import exporters
from aiconform.checks.registry import REQUIREMENTS
from aiconform.errors import Inconclusive, UsageError
from aiconform.framework.journal import Journal
from aiconform.framework.workspace import ReadOnlyWorkspace
from aiconform.inventory import node_software, nodes
from aiconform.inventory.profiles import profiles
from aiconform.kube import dra, list_cache, pod_lookup
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json, label_selector, name_of
from aiconform.report.model import Requirement, Scenario
from aiconform.report.platform import ContainerImage, Platform, Product
from aiconform.runner.context import Run

RETRY_SECONDS = 3  # the report waits for these requests
_VERSION_TAG = re.compile(r"[^@]*:([^:/@]*\d+\.\d+[^:/@]*)(@.*)?")
# The tag of such an image is not the version of the program that is mounted into it.
_BASE_IMAGE = re.compile(r"(.*/)?(alpine|busybox|debian|golang|node|python|ubuntu):")


@dataclass(frozen=True)
class _Found:
    """A product, and how to get some of its pods."""

    name: str
    pods: Callable[[], Sequence[Json]] = list


def _version(pod: Json) -> str:
    """Return the version in the main container's image tag. The label comes second: a chart sets it for any image."""
    metadata = pod["metadata"]
    default = metadata.get("annotations", {}).get("kubectl.kubernetes.io/default-container")
    containers = pod["spec"]["containers"]
    main = next((container for container in containers if container["name"] == default), containers[0])
    image = main.get("image", "")
    tagged = None if _BASE_IMAGE.match(image) else _VERSION_TAG.fullmatch(image)
    return str(tagged[1] if tagged else metadata.get("labels", {}).get("app.kubernetes.io/version", ""))


def _images(pod: Json) -> Iterator[tuple[str, str]]:
    pulled = {each["name"]: each.get("imageID", "") for each in pod.get("status", {}).get("containerStatuses", [])}
    for container in pod["spec"]["containers"]:
        yield container.get("image", ""), pulled.get(container["name"], "").partition("@")[2]


def _offers_devices(pod: Json) -> bool:
    """Return whether a pod has the host folders of a device plugin or a DRA driver. A CSI driver has no CDI folder."""
    folders = {volume.get("hostPath", {}).get("path", "").rstrip("/") for volume in pod["spec"].get("volumes", [])}
    names = {folder.rpartition("/")[2] for folder in folders}
    return "device-plugins" in names or names >= {"plugins_registry", "cdi"}


class Collector:
    """Builds a run's `platform`. If it is stopped early, `result` has what was read until then."""

    def __init__(self, run: Run, requirements: Sequence[Requirement]) -> None:
        self._run = run
        self._config = run.config
        self._requirements = [requirement for requirement in requirements if requirement.scenarios]
        self._platform = Platform()
        self._is_unreachable = False
        self._is_finished = False
        self._sample_nodes: list[str] = []
        self._pods: dict[str, list[Json]] = {}  # by product
        self._tested: dict[str, set[str]] = {}  # by product, the ids of the requirements
        self.node_names: set[str] = set()

    @functools.cached_property
    def _cluster(self) -> Cluster:
        return self._run.connect()

    def _try(self, what: str, read: Callable[[], object]) -> None:
        if self._is_unreachable:
            self._platform.unread.append(f"{what}: the API server did not answer")
            return
        try:
            read()
        except ApiError as error:  # its text is left out, since it may name the user or a node
            self._is_unreachable = not error.status
            causes = {0: "the API server did not answer", 403: "no RBAC permission"}
            self._platform.unread.append(f"{what}: {causes.get(error.status, f'HTTP {error.status}')}")
        except UsageError:
            self._is_unreachable = True
            self._platform.unread.append(f"{what}: the kubeconfig's credentials stopped working")
        except Inconclusive:  # it is not installed, which its scenarios report
            pass
        except Exception as error:  # an object that nobody foresaw must not cost the run its report
            self._platform.unread.append(f"{what}: aiconform itself failed ({type(error).__name__})")

    def collect(self) -> None:
        known = profiles(self._config)
        listed: list[Json] = []
        annotations = node_software.version_annotations(known)

        def read_nodes() -> None:
            try:
                listed.extend(list(nodes.list_nodes(self._cluster, annotations)))
            finally:  # only this list gets the usual patience, since a submission masks the nodes by it
                self._cluster.retry_seconds = min(self._config.timeouts.api, RETRY_SECONDS)

        self._try("the nodes", read_nodes)
        self.node_names = set(map(name_of, listed))
        self._platform.nodes = node_software.software(listed)

        accelerators = node_software.Accelerators(known, listed)
        self._try("the device plugins' accelerators", accelerators.add_extended_resources)
        self._try("the ResourceSlices", lambda: accelerators.add_slices(self._slices()))
        self._platform.accelerators = accelerators.models()
        self._sample_nodes = accelerators.sample_nodes(self._config.probe.max_nodes)

        for requirement in self._requirements:
            self._try(f"the products of {requirement.id}", functools.partial(self._add_products, requirement))
        self._try("the device plugins and DRA drivers", self._add_device_drivers)
        self._is_finished = True

    def _slices(self) -> Iterator[Json]:
        if version := dra.served_version(self._cluster):
            yield from dra.each(self._cluster, version, "resourceslices")

    def _add_device_drivers(self) -> None:
        for node in self._sample_nodes:
            # The API server's cache has an index by node.
            pods = self._cluster.each("/api/v1/pods", fieldSelector=f"spec.nodeName={node}", resourceVersion="0")
            for pod in filter(_offers_devices, pods):
                for owner in pod["metadata"].get("ownerReferences", []):
                    if owner["kind"] == "DaemonSet":
                        self._pods.setdefault(owner["name"], []).append(pod)

    def _add_products(self, requirement: Requirement) -> None:
        def read(product: _Found) -> None:
            self._pods[product.name] += product.pods()

        for product in self._products_of(requirement):
            self._tested.setdefault(product.name, set()).add(requirement.id)
            self._pods.setdefault(product.name, [])
            self._try(f"the pods of {product.name}", functools.partial(read, product))

    def _products_of(self, requirement: Requirement) -> Iterator[_Found]:
        """Yield the products that a requirement's scenarios used."""
        cluster = self._cluster
        config = self._config
        if requirement.products and (installed := REQUIREMENTS[requirement.id].installed):
            journal = Journal(self._run.folder / "platform", Scenario(name="platform"))
            journal.begin_step("look")
            workspace = ReadOnlyWorkspace(cluster, config, self._run.id, "platform", journal)
            tried = {attempt.name for attempt in requirement.products}
            for product in installed(cluster, config):
                if product.name in tried:
                    yield _Found(product.name, product.make(workspace).own_pods)
        applied = [obj for each in requirement.scenarios for step in each.steps for obj in step.applied]
        for name, selectors in gateway_products.behind(cluster, applied).items():
            yield _Found(name, functools.partial(pod_lookup.matching, cluster, selectors))
        if requirement.id == "accelerator_metrics" and self._sample_nodes:
            with list_cache.used_by(cluster):  # so that the API server's cache answers for one node's pods
                running = exporters.instances(cluster, config, self._sample_nodes)
            for exporter, owner in running.values():
                yield _Found(exporter.name, functools.partial(list, [owner] if "containers" in owner["spec"] else []))
        if requirement.id == "disaggregated_inference" and (serving := config.disaggregated_inference):
            for phase in (serving.prefill, serving.decode):
                selectors = [label_selector(phase.pod_labels)]
                name = serving.name if serving.is_named else "the disaggregated deployment in the config"
                yield _Found(name, functools.partial(pod_lookup.matching, cluster, selectors, serving.namespace))

    def result(self) -> Platform:
        """Return the platform. A product that a scenario named is listed even if nothing more is known of it."""
        pods = dict(self._pods)
        tested = {name: set(ids) for name, ids in dict(self._tested).items()}
        stand_ins: set[str] = set()
        for requirement in self._requirements:
            stand_ins.update(name for scenario in requirement.all_scenarios for name in scenario.stand_ins)
            for scenario in requirement.all_scenarios:
                for name in filter(None, (scenario.product, *scenario.stand_ins)):
                    tested.setdefault(name, set()).add(requirement.id)
        products = []
        for name in sorted(pods.keys() | tested.keys()):
            own = pods.get(name, [])
            images = sorted({image for pod in own for image in _images(pod)})
            products.append(
                Product(
                    name=name,
                    version=", ".join(sorted(set(map(_version, own)) - {""})),
                    images=[ContainerImage(name=image, digest=digest) for image, digest in images],
                    stand_in=name in stand_ins,
                    requirements=sorted(tested.get(name, [])),
                )
            )
        unread = set(self._platform.unread)
        if not self._is_finished:
            unread.add("the rest: the run was interrupted")
        return self._platform.model_copy(update={"products": products, "unread": sorted(unread)})
