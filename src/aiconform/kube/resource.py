"""Builds the API paths of a Kubernetes resource."""

from dataclasses import dataclass
from typing import Self
from urllib.parse import quote


def _segment(name: str) -> str:
    """Keep a name within one segment of a path. It may come from an object's spec, where nothing validates it."""
    return quote(name, safe=":@")


@dataclass(frozen=True)
class Resource:
    """A group, a version and a plural, like client-go's GroupVersionResource. The core group is ""."""

    group: str
    version: str
    plural: str

    @classmethod
    def of(cls, api_version: str, plural: str) -> Self:
        """Return the resource with this plural in an apiVersion, such as "v1" or "batch/v1"."""
        group, _, version = api_version.rpartition("/")
        return cls(group, version, plural)

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    def collection(self, namespace: str | None = None) -> str:
        """Return the path to list or create at. With no namespace, it is the cluster-wide path."""
        root = "/api/v1" if self.api_version == "v1" else f"/apis/{self.api_version}"
        scope = f"/namespaces/{_segment(namespace)}" if namespace else ""
        return f"{root}{scope}/{self.plural}"

    def path(self, name: str, namespace: str | None = None) -> str:
        """Return the path of one object."""
        return f"{self.collection(namespace)}/{_segment(name)}"
