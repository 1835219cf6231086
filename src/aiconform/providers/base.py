"""What all products have in common: being found, being chosen, and showing that their controller runs."""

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
from aiconform.kube import discovery
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.permissions import Permission
from aiconform.kube.wait import Timeout

T = TypeVar("T")


class ProviderSettings(Section):
    """The config keys of one built-in product, which stand under `products.<key>`."""

    @classmethod
    def read(cls, settings: config.Config, key: str) -> Self:
        """Return the settings of the product that has this key."""
        return cls.model_validate(settings.products.of(key))


class Provider:
    """An adapter for one product. The config, RBAC, `setup` and cleanup all follow what it declares here."""

    KEY: ClassVar[str]  # its name in the config, under `use` and `products`
    NAME: ClassVar[str]  # its name in reports
    API: ClassVar[tuple[str, str, Sequence[str]]]  # the group, kind and known versions that it is found by
    Settings: ClassVar[type[ProviderSettings] | None] = None
    PERMISSIONS: ClassVar[Sequence[Permission]] = ()
    # The group and kind of what it creates outside the run's own namespaces, where cleanup has to look.
    CLUSTER_KINDS: ClassVar[Sequence[tuple[str, str]]] = ()
    NAMESPACE_LABELS: ClassVar[Mapping[str, str]] = {}  # without which it ignores a namespace

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.name = workspace, self.NAME

    @classmethod
    def is_installed(cls, cluster: Cluster) -> bool:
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
        return str(discovery.served(self.workspace.cluster, *self.API))

    def require_api(self) -> None:
        """Raise Inconclusive unless the APIs that the product needs answer. It creates nothing."""

    def await_controller(self, what: str, check: Callable[[], T]) -> T:
        """For the first sign of life. Managed clouds hide their controllers, so only an act is one."""
        try:
            return self.workspace.wait(what, check, self.workspace.timeouts.controller)
        except Timeout as error:
            raise NoController(self.name, str(error)) from error

    @contextlib.contextmanager
    def no_controller_if_webhook_down(self) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            is_its_own = to_snake(self.KEY).replace("_", "-") in error.message  # as its Service is named
            if error.status >= 500 and "webhook" in error.message and is_its_own:
                raise NoController(self.name, error.message) from error
            raise


P = TypeVar("P", bound=Provider)


@dataclass(frozen=True)
class Installation(Generic[T]):
    key: str
    name: str
    make: Callable[[Workspace], T]
    stand_in: bool = False


def detect(cluster: Cluster, providers: Sequence[type[P]], only: str | None) -> list[Installation[P]]:
    return [Installation(p.KEY, p.NAME, p) for p in providers if only in (None, p.KEY) and p.is_installed(cluster)]


def from_config(settings: config.Product, kind: str, make: Callable[[Workspace], T]) -> Installation[T]:
    name = f"the {kind} in the config" if not settings.is_named else settings.name
    return Installation("described", name, make, settings.stand_in)


def to_try(
    own: Installation[T] | None, only: str | None, detected: Callable[[], list[Installation[T]]]
) -> list[Installation[T]]:
    """The config overrides detection, but a stand-in never keeps a real product from being tried."""
    if not own or only:
        return detected()
    return [*detected(), own] if own.stand_in else [own]


def choose(workspace: Workspace, found: Sequence[Installation[P]], only: str | None, absent: Exception) -> P:
    """The product that this scenario was started for. Under plain pytest, the first."""
    scenario = workspace.journal.scenario
    if not (product := next((p for p in found if scenario.product in ("", p.name)), None)):
        raise Inconclusive(f"the config names {only} under use, and it is not installed") if only else absent
    scenario.product = product.name
    workspace.journal.record_product(product.name, product.stand_in)
    provider = product.make(workspace)
    provider.require_api()
    return provider
