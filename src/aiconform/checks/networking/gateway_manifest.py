"""Builds the Gateway that aiconform creates, from its class and the config."""

from collections.abc import Iterator

from aiconform.checks.networking.gateway_classes import GatewayClass
from aiconform.config.gateway import Gateway as Settings
from aiconform.config.gateway import GatewayOverlay
from aiconform.documents import overlay
from aiconform.errors import Inconclusive
from aiconform.framework.workspace import Workspace
from aiconform.kube.objects import Json, name_of
from aiconform.kube.permissions import MANAGE, Permission, cluster_wide, in_namespace
from aiconform.suite import manifest


def certificate_permissions(settings: Settings, namespace: str | None) -> Iterator[Permission]:
    """Yield the RBAC permissions to copy the certificate, if it is not in the run's `namespace`."""
    home, _, name = (settings.certificate or "").rpartition("/")
    if home not in ("", namespace):
        yield from cluster_wide("", "secrets", ["get"], name=name, home=home)
        yield from in_namespace("", "secrets", MANAGE)


def require_certificate(workspace: Workspace) -> None:
    """Raise Inconclusive if the config names a certificate that a run would not find."""
    reference = workspace.config.gateway.certificate
    if not reference:
        return
    home, _, name = reference.rpartition("/")
    if not home and not workspace.config.namespace:
        raise Inconclusive(
            f"gateway.certificate in the config names {reference} with no namespace, and each run makes a new one. "
            "Give it as namespace/name"
        )
    # One in the run's own namespace is not read, so that needs no permission for Secrets.
    is_copied = home not in ("", workspace.config.namespace)
    if is_copied and not workspace.cluster.find(f"/api/v1/namespaces/{home}/secrets/{name}"):
        raise Inconclusive(f"gateway.certificate in the config names {reference}, but there is no such Secret")


def _certificate(workspace: Workspace, reference: str) -> str:
    """Return the name of the certificate's Secret in the run's namespace.

    One from another namespace is copied, because a ReferenceGrant there would have to name the run's namespace.
    """
    home, _, name = reference.rpartition("/")
    if home in ("", workspace.namespace):
        return name
    source = workspace.cluster.find(f"/api/v1/namespaces/{home}/secrets/{name}")
    data = {key: value for key, value in (source or {}).get("data", {}).items() if key in ("tls.crt", "tls.key")}
    if len(data) < 2:
        problem = "it does not have both tls.crt and tls.key" if source else "there is no such Secret"
        raise Inconclusive(f"gateway.certificate in the config names {reference}, but {problem}")
    copy = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": f"tls-{home}-{name}"}}
    return name_of(workspace.create(copy | {"type": "kubernetes.io/tls", "data": data}, shared=True, record=False))


def build(workspace: Workspace, chosen: GatewayClass, name: str) -> Json:
    """Return the Gateway to create."""
    settings = workspace.config.gateway
    extra = settings.overlay or GatewayOverlay()
    protocol = "HTTPS" if settings.certificate else str(extra.listener.get("protocol", "HTTP"))
    tls = None
    if settings.certificate:
        tls = {"mode": "Terminate", "certificateRefs": [{"name": _certificate(workspace, settings.certificate)}]}
    # Without a host name of its own, the listener could conflict with one of the platform's, and displace it.
    hostname = f"*.{workspace.shared_name(name)}.aiconform.example" if chosen.traits.may_merge_gateways else None
    gateway = manifest(
        "gateway",
        name=name,
        class_name=chosen.name,
        annotations=chosen.annotations or None,
        listener=protocol.lower(),
        protocol=protocol,
        port=settings.port or chosen.ports.get(protocol) or chosen.traits.ports[protocol],
        hostname=hostname,
        tls=tls,
    )
    listener = overlay(gateway["spec"]["listeners"][0], extra.listener)
    metadata = extra.metadata.model_dump(exclude_defaults=True)
    return dict(overlay(gateway, {"metadata": metadata, "spec": extra.spec | {"listeners": [listener]}}))
