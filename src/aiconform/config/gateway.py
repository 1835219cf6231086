"""The config's section for the Gateway that the tests use."""

from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from aiconform.config.base import Name, Patch, Section

OWN_LABELS = "aiconform.io/"


class GatewayMetadata(Section):
    """Labels and annotations for the Gateway. Its name, namespace and owners cannot be set, so cleanup finds it."""

    labels: dict[str, str] = {}
    """Labels to add."""
    annotations: dict[str, str] = {}
    """Annotations to add."""


class GatewayOverlay(Section):
    """What to merge into the Gateway that aiconform creates."""

    metadata: GatewayMetadata = GatewayMetadata()
    """Its labels and annotations."""
    spec: Patch = {}
    """Fields of its spec, such as `infrastructure` and `addresses`. `listeners` may have one entry, which is merged
    into aiconform's listener."""

    @property
    def listener(self) -> Patch:
        """What to merge into the listener."""
        listeners = self.spec.get("listeners")
        return listeners[0] if isinstance(listeners, list) and listeners and isinstance(listeners[0], dict) else {}

    @model_validator(mode="after")
    def _keeps_the_gateway_usable(self) -> Self:
        if "gatewayClassName" in self.spec:
            raise ValueError("spec.gatewayClassName cannot be set here; set className beside the overlay")
        if self.spec.get("listeners", [self.listener]) != [self.listener]:
            raise ValueError("spec.listeners must be a list with one entry, which is merged into aiconform's listener")
        if self.listener.get("protocol", "HTTP") not in ("HTTP", "HTTPS"):
            raise ValueError("the protocol of the listener must be HTTP or HTTPS")
        labels = list(self.metadata.labels)
        infrastructure = self.spec.get("infrastructure")
        if isinstance(infrastructure, dict) and isinstance(inherited := infrastructure.get("labels"), dict):
            labels += inherited
        if reserved := [key for key in labels if key.startswith(OWN_LABELS)]:
            raise ValueError(f"the label {reserved[0]} cannot be set: cleanup relies on the labels under {OWN_LABELS}")
        return self


class Gateway(Section):
    """Which Gateway the tests use, or how they create one."""

    class_name: Name | None = None
    """The GatewayClass of the Gateway that aiconform creates. Default: the first accepted class that carries
    traffic, trying those in the cluster before a cloud's."""
    existing: Annotated[str, StringConstraints(pattern=r"^[a-z0-9-]+/[a-z0-9][a-z0-9.-]*$")] | None = None
    """A Gateway to use instead of creating one, as `namespace/name`. It must accept routes from other
    namespaces."""
    port: int | None = Field(default=None, ge=1, le=65535)
    """The listener's port. Default: the port in use for the class, 8000 or 8443 for Traefik, or else 80 or 443."""
    address: Annotated[str, StringConstraints(pattern=r"^[\w.:\[\]-]+:\d+$")] | None = None
    """The `host:port` at which a pod reaches the Gateway. Default: its Service, or its published address."""
    certificate: Annotated[str, StringConstraints(pattern=r"^([a-z0-9-]+/)?[a-z0-9][a-z0-9.-]*$")] | None = None
    """A TLS Secret, which makes the listener of the Gateway that aiconform creates HTTPS. One given as
    `namespace/name` is copied to the run's namespace; a bare name must already be there."""
    overlay: GatewayOverlay | None = None
    """Merged into the Gateway that aiconform creates."""

    @model_validator(mode="after")
    def _class_or_existing(self) -> Self:
        if self.class_name and self.existing:
            raise ValueError("set className (to create a Gateway) or existing (to use one of yours), not both")
        if self.existing and (self.overlay or self.certificate):
            raise ValueError(
                "overlay and certificate are for a Gateway that aiconform creates; remove them or existing"
            )
        if self.certificate and self.overlay and self.overlay.listener.get("protocol") == "HTTP":
            raise ValueError("certificate needs an HTTPS listener, and the overlay sets the protocol HTTP")
        if self.address and not 0 < int(self.address.rpartition(":")[2]) < 65536:
            raise ValueError("the port of address must be from 1 to 65535")
        return self
