"""The differences between gateway controllers that the Gateway API does not show. They are in data/gateways.yaml."""

import functools
import re
from typing import Literal

import yaml

from aiconform.config.base import DATA, Section
from aiconform.kube.permissions import MANAGE, Permission, in_namespace

STANDARD_PORTS = {"HTTP": 80, "HTTPS": 443}


class ServiceObject(Section):
    """An object that a controller needs beside each Service that is a route's backend."""

    manifest: str
    """Its file in manifests/, with the placeholders `$name` and `$service`."""
    group: str
    plural: str


class GatewayController(Section):
    """What is known about a controller's GatewayClasses."""

    controller: str
    """The GatewayClass's `controllerName`."""
    classes: str = ".*"
    """A regular expression for the whole name of the GatewayClass."""
    cloud: Literal["internal", "public"] | None = None
    """The kind of cloud load balancer that a Gateway is. None if its proxy runs in the cluster."""
    not_for_ingress: str = ""
    """What the class is for, if not for HTTP traffic to this cluster's Services."""
    limitation: str = ""
    """Why the class cannot pass, though it is for such traffic."""
    ports: dict[str, int] = STANDARD_PORTS
    """The default port of a listener, by protocol."""
    proxy_services: list[dict[str, str]] = []
    """Sets of labels, any of which marks a Service as this Gateway's, with `$name`, `$namespace` and `$class_name`."""
    shared_services: str = ""
    """A label selector for Services that may be in front of the proxy, and may belong to another installation."""
    pods: str = ""
    """A label selector for the controller's own pods. Default: pods that are named after the GatewayClass."""
    may_merge_gateways: bool = False
    """Gateways may share one proxy, in which two listeners with the same port and host name conflict."""
    annotations: list[str] = []
    """The annotations that a Gateway needs. Their values can be copied from another Gateway of the class."""
    for_each_service: ServiceObject | None = None


@functools.cache
def known() -> list[GatewayController]:
    """Return the built-in entries."""
    return list(map(GatewayController.model_validate, yaml.safe_load((DATA / "gateways.yaml").read_text("utf-8"))))


def lookup(controller: str, class_name: str) -> GatewayController:
    """Return the entry for a GatewayClass, or the defaults if there is none."""
    matching = (entry for entry in known() if entry.controller == controller)
    found = next((entry for entry in matching if re.fullmatch(entry.classes, class_name)), None)
    return found or GatewayController(controller=controller)


def permissions() -> list[Permission]:
    """Return the RBAC permissions for controllers' own objects. They are optional, since another class may be used."""
    objects = filter(None, (entry.for_each_service for entry in known()))
    return [each for kind in objects for each in in_namespace(kind.group, kind.plural, MANAGE, optional=True)]
