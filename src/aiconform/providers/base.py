"""The base class of all providers, and the functions that detect products and choose one for a scenario."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, Self, TypeVar

from pydantic.alias_generators import to_snake

from aiconform import config
from aiconform.config.base import Section
from aiconform.config.images import Image
from aiconform.errors import Inconclusive, NoController
from aiconform.framework.workspace import Workspace
from aiconform.kube import discovery, pod_lookup
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json
from aiconform.kube.permissions import Permission
from aiconform.kube.wait import Timeout
from aiconform.report.model import EXTENSION_PREFIX

T = TypeVar("T")


class ProviderSettings(Section):
    """The config keys of one built-in product, which are under `products.<key>`."""

    @classmethod
    def read(cls, settings: config.Config, key: str) -> Self:
        """Return the settings of the product that has this key."""
        return cls.model_validate(settings.products.of(key))


class Provider:
    """An adapter for one product. The config, RBAC, `setup` and cleanup all follow what it declares here."""

    KEY: ClassVar[str]  # its name in the config, under `use` and `products`
    NAME: ClassVar[str]  # its name in reports
    API: ClassVar[tuple[str, str, Sequence[str]]]  # the group, kind and known versions by which it is detected
    Settings: ClassVar[type[ProviderSettings] | None] = None
    PERMISSIONS: ClassVar[Sequence[Permission]] = ()
    # The group and kind of what it creates outside the run's own namespaces, where cleanup has to look.
    CLUSTER_KINDS: ClassVar[Sequence[tuple[str, str]]] = ()
    NAMESPACE_LABELS: ClassVar[Mapping[str, str]] = {}  # it ignores a namespace that lacks these
    POD_SELECTOR: ClassVar[str] = ""  # matches its own pods, as its manifests and its chart label them
    IS_STAND_IN: ClassVar[bool] = False  # makes the reports say that this is not a real product
    IS_FROM_EXTENSION: ClassVar[bool] = False  # set when it is loaded

    def __new__(cls, workspace: Workspace, *_: object, **__: object) -> Self:
        if cls.IS_FROM_EXTENSION:  # here, since a subclass need not call __init__
            workspace.journal.record_extension_provider(cls.NAME)
        return super().__new__(cls)

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.name = self.NAME

    @classmethod
    def is_installed(cls, cluster: Cluster) -> bool:
        """Return whether the cluster serves the product's API. Its controller may still be missing."""
        return bool(discovery.served(cluster, *cls.API))

    @classmethod
    def permissions(cls, settings: config.Config) -> Sequence[Permission]:
        """Return the RBAC permissions that it needs. Override this if they depend on the config."""
        return cls.PERMISSIONS

    @classmethod
    def images(cls, settings: config.Config) -> Sequence[Image]:
        """Return the images that its workloads need besides the probe's."""
        return ()

    @classmethod
    def setup_labels(cls, cluster: Cluster, settings: config.Config) -> Mapping[str, str]:
        """Return the labels that it needs, on this cluster, on the one namespace that `setup` creates."""
        return cls.NAMESPACE_LABELS if cls.NAMESPACE_LABELS and cls.is_installed(cluster) else {}

    @property
    def api_version(self) -> str:
        """The group and version of `API` that the cluster serves."""
        return str(discovery.served(self.workspace.cluster, *self.API))

    def own_pods(self) -> list[Json]:
        """Return some of the product's own pods, whose images the report shows. A managed cloud may hide them."""
        return pod_lookup.matching(self.workspace.cluster, [self.POD_SELECTOR])

    def require_api(self) -> None:
        """Raise Inconclusive unless the APIs that the product needs answer. It creates nothing."""

    def await_controller(self, what: str, check: Callable[[], T]) -> T:
        """Wait for the first action of the product's controller, and raise NoController on a timeout.

        Managed clouds hide their controllers' pods, so only an action shows that one runs.
        """
        try:
            return self.workspace.wait(what, check, self.workspace.timeouts.controller)
        except Timeout as error:
            raise NoController(self.name, str(error)) from error

    @contextlib.contextmanager
    def no_controller_if_webhook_down(self) -> Iterator[None]:
        """Turn a failed call to the product's own admission webhook into NoController."""
        try:
            yield
        except ApiError as error:
            service_name = to_snake(self.KEY.removeprefix(EXTENSION_PREFIX)).replace(
                "_", "-"
            )  # part of its Service's name
            if error.status >= 500 and "webhook" in error.message and service_name in error.message:
                raise NoController(self.name, error.message) from error
            raise


P = TypeVar("P", bound=Provider)


@dataclass(frozen=True)
class Installation(Generic[T]):
    """A product that a cluster has. `make` builds its provider for one scenario."""

    key: str
    name: str
    make: Callable[[Workspace], T]
    stand_in: bool = False


def detect(cluster: Cluster, providers: Sequence[type[P]], only: str | None) -> list[Installation[P]]:
    """Return the products that are installed. With `only`, look just for the one that has that key."""
    return [
        Installation(provider.KEY, provider.NAME, provider, provider.IS_STAND_IN)
        for provider in providers
        if only in (None, provider.KEY) and provider.is_installed(cluster)
    ]


def from_config(settings: config.Product, kind: str, make: Callable[[Workspace], T]) -> Installation[T]:
    """Return the product that a section of the config describes."""
    name = settings.name if settings.is_named else f"the {kind} in the config"
    return Installation("described", name, make, settings.stand_in)


def to_try(
    own: Installation[T] | None, only: str | None, detected: Callable[[], list[Installation[T]]]
) -> list[Installation[T]]:
    """Return the products to test, given `own`, which the config describes, and `only`, which it names under `use`.

    The config overrides detection, but a stand-in never keeps a real product from being tested.
    """
    if not own or only:
        return detected()
    return [*detected(), own] if own.stand_in else [own]


def choose(workspace: Workspace, found: Sequence[Installation[P]], only: str | None, absent: Exception) -> P:
    """Return the provider of the product that this scenario was started for, or under plain pytest the first.

    If there is none, raise `absent`, or Inconclusive if the config names the product `only`.
    """
    scenario = workspace.journal.scenario
    product = next((each for each in found if scenario.product in ("", each.name)), None)
    if not product:
        if only:
            raise Inconclusive(
                f"the config names {only} under use, and it is not installed. Install it, or remove it from the config"
            )
        raise absent
    scenario.product = product.name
    workspace.journal.record_product(product.name, product.stand_in)
    provider = product.make(workspace)
    provider.require_api()
    return provider
