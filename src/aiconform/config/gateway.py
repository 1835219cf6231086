"""The config's section for the Gateway that the tests use."""

from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from aiconform.config.base import Name, Section


class Gateway(Section):
    """Which Gateway the tests use, or how they create one."""

    class_name: Name | None = None
    """The GatewayClass of the Gateway that aiconform creates. Default: an accepted class, preferably one that is in
    use."""
    existing: Annotated[str, StringConstraints(pattern=r"^[a-z0-9-]+/[a-z0-9][a-z0-9.-]*$")] | None = None
    """A Gateway to use instead of creating one, as `namespace/name`. It must accept routes from other
    namespaces."""
    port: int | None = Field(default=None, ge=1, le=65535)
    """The HTTP listener's port. Default: the port in use for the class, 8000 for Traefik, or 80."""
    address: Annotated[str, StringConstraints(pattern=r"^[\w.:\[\]-]+:\d+$")] | None = None
    """The `host:port` at which a pod reaches the Gateway. Default: its Service, or its published address."""

    @model_validator(mode="after")
    def _class_or_existing(self) -> Self:
        if self.class_name and self.existing:
            raise ValueError("set className (to create a Gateway) or existing (to use one of yours), not both")
        if self.address and not 0 < int(self.address.rpartition(":")[2]) < 65536:
            raise ValueError("the port of address must be from 1 to 65535")
        return self
