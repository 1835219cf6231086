"""Finds the pods that a custom resource owns, directly or through other objects, by their owner references."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from aiconform.errors import Inconclusive
from aiconform.framework.workspace import Workspace
from aiconform.kube.client import ApiError
from aiconform.kube.objects import Json

MAX_DEPTH = 8  # owner references can form a cycle
CLOCK_SKEW = timedelta(minutes=1)  # between API servers


def uid_of(obj: Json) -> str:
    return str(obj["metadata"]["uid"])


def group_of(obj: Json) -> str:
    """Return the API group of an object or of an owner reference."""
    return str(obj["apiVersion"].rpartition("/")[0])


def _is_older(obj: Json, resource: Json) -> bool:
    own, other = (each["metadata"].get("creationTimestamp") for each in (obj, resource))
    return bool(own and other and datetime.fromisoformat(own) + CLOCK_SKEW < datetime.fromisoformat(other))


@dataclass(frozen=True)
class OwnedPod:
    """A pod, and the objects between it and the custom resource, the nearest first."""

    pod: Json
    owners: list[Json]

    def highest_outside(self, group: str) -> Json:
        """Return the pod's highest owner below the kinds of an API group, or else the pod itself."""
        child = self.pod
        for owner in self.owners:
            if group_of(owner) == group:
                break
            child = owner
        return child

    def is_like(self, other: "OwnedPod") -> bool:
        """Return whether two pods have the same containers, and belong to the resource through the same kinds.

        Names and labels are left out, since those of a replacement often have a new suffix or hash.
        """
        return self._shape() == other._shape()

    def _shape(self) -> tuple[list[tuple[str, str]], dict[str, str]]:
        kinds = [(group_of(owner), owner["kind"]) for owner in self.owners]
        return kinds, {container["name"]: container["image"] for container in self.pod["spec"]["containers"]}


class Ownership:
    """Follows owner references in a scenario's namespace. Build it before the resource is created."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._earlier = {uid_of(pod) for pod in workspace.pods("")}  # adopting one of these is not creating it
        self._owners: dict[str, Json] = {}  # by UID
        self.unreadable: dict[str, str] = {}  # by the kind of an owner, why it could not be read

    def pods_of(self, resource: Json) -> list[OwnedPod]:
        """Return the resource's pods that are not terminating. Names and labels do not count, only UIDs."""
        pods = (pod for pod in self._workspace.pods("") if uid_of(pod) not in self._earlier)
        chains = ((pod, self._chain(pod, uid_of(resource), MAX_DEPTH)) for pod in pods)
        owned = (OwnedPod(pod, owners) for pod, owners in chains if owners is not None)
        # An owner that the resource only adopted is the platform's, so it proves nothing and must not be deleted.
        return [each for each in owned if not any(_is_older(owner, resource) for owner in each.owners)]

    def _chain(self, obj: Json, uid: str, depth: int) -> list[Json] | None:
        """Return the owners between an object and the one with this UID, or None if that does not own it."""
        references = obj["metadata"].get("ownerReferences", [])
        if any(reference["uid"] == uid for reference in references):
            return []
        for reference in references if depth else []:
            owner = self._read(reference)
            if owner and (rest := self._chain(owner, uid, depth - 1)) is not None:
                return [owner, *rest]
        return None

    def _read(self, reference: Json) -> Json | None:
        if reference["uid"] in self._owners:
            return self._owners[reference["uid"]]
        try:
            # An owner reference has the apiVersion, kind and name, which is enough to read the object.
            owner = self._workspace.find(reference | {"metadata": reference})
        except Inconclusive as error:
            if isinstance(error, ApiError) and error.status != 403:
                raise
            self.unreadable[reference["kind"]] = str(error)
            return None
        if not owner or uid_of(owner) != reference["uid"]:
            return None
        if owner["metadata"].get("ownerReferences"):  # one with none may yet be adopted
            self._owners[reference["uid"]] = owner
        return owner
