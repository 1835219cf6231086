"""Finds the namespace and the API path of an object, from its kind."""

from aiconform.errors import Inconclusive
from aiconform.framework.namespace import RunNamespace
from aiconform.kube import discovery
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, core_resource
from aiconform.kube.resource import Resource


class ObjectPaths:
    """Locates the objects of one scenario. One that names no namespace is in the scenario's."""

    def __init__(self, cluster: Cluster, run_namespace: RunNamespace) -> None:
        self._cluster = cluster
        self._run_namespace = run_namespace

    def _discover(self, obj: Json) -> Json:
        """Return the discovery entry of an object's kind, which has its plural and whether it is namespaced."""
        version = obj["apiVersion"]
        kind = obj["kind"]
        if "/" not in version:
            return core_resource(kind)
        found = discovery.resources(self._cluster, version).get(kind)
        if not found:
            raise Inconclusive(
                f"the cluster does not serve {kind} in {version}. Install the CRD or add-on that provides it"
            )
        return found

    def plural(self, obj: Json) -> str:
        return str(self._discover(obj)["name"])

    def namespace_of(self, obj: Json) -> str | None:
        """Return an object's namespace, or None if its kind is cluster-scoped."""
        if not self._discover(obj)["namespaced"]:
            return None
        namespace: str | None = obj.get("metadata", {}).get("namespace", self._run_namespace.name)
        return namespace

    def collection(self, obj: Json) -> str:
        """Return the path at which an object is created."""
        return Resource.of(obj["apiVersion"], self.plural(obj)).collection(self.namespace_of(obj))
