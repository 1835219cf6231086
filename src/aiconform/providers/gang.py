"""Gang schedulers: what the suite needs of one, and one that is described in the config."""

from typing import Protocol

from aiconform.config import Gang
from aiconform.documents import fill, overlay
from aiconform.errors import Inconclusive
from aiconform.kube.objects import Json, name_of
from aiconform.providers.workspace import Workspace


class GangScheduler(Protocol):
    @property
    def has_quota(self) -> bool:
        """Whether its room is a quota. If not, room is the free devices of a node."""

    def set_quota(self, resource: str, devices: int) -> None: ...

    def enrol(self, name: str, size: int | None) -> Json:
        """Declares a gang, and returns what to merge into its pods. With no size, the pods are not a gang."""

    def why_waiting(self, name: str, pods: list[Json]) -> str | None:
        """Its own words, once it has looked at the whole gang and found no room."""


class Configured:
    def __init__(self, workspace: Workspace, settings: Gang) -> None:
        self.workspace, self.settings = workspace, settings
        self.values = {
            "queue": f"{workspace.prefix}-queue" if settings.queue else None,
            "namespace": workspace.namespace,
        }
        self._queue: Json | None = None
        self._groups: dict[str, Json] = {}

    @property
    def has_quota(self) -> bool:
        return bool(self.settings.queue)

    def set_quota(self, resource: str, devices: int) -> None:
        values = self.values | {"resource": resource, "devices": devices}
        queue = overlay(fill(self.settings.queue, values), {"metadata": {"name": "queue"}})
        self._queue = self.workspace.change(self._queue, queue["spec"]) if self._queue else self.workspace.create(queue)

    def enrol(self, name: str, size: int | None) -> Json:
        values = self.values | {"gang": f"{self.workspace.prefix}-{name}", "size": size, "sizeText": str(size)}
        if size and self.settings.group:
            group = overlay(fill(self.settings.group, values), {"metadata": {"name": name}})
            self._groups[name] = self.workspace.create(group)
        return dict(fill(overlay(self.settings.pod, self.settings.member if size else {}), values))

    def why_waiting(self, name: str, pods: list[Json]) -> str | None:
        objects = [*pods, *([self.workspace.read(self._groups[name])] if name in self._groups else [])]
        said = [text for obj in objects for text in _texts(obj.get("status"))]
        said += [event for obj in objects for event in self.workspace.events(name_of(obj))]
        return next((text for text in said if self.settings.no_room.search(text)), None)


def _texts(node: object) -> list[str]:
    if isinstance(node, dict | list):
        return [text for child in (node.values() if isinstance(node, dict) else node) for text in _texts(child)]
    return [node] if isinstance(node, str) else []


def find(workspace: Workspace) -> GangScheduler:
    if not (settings := workspace.config.gang):
        raise Inconclusive("no gang scheduler is known. Install one, and describe it under gang in the config")
    workspace.journal.uses(settings.name, settings.stand_in)
    return Configured(workspace, settings)
