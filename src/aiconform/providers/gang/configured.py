"""A gang scheduler that the config describes."""

import functools
from itertools import chain

from aiconform.config import Gang
from aiconform.documents import fill, overlay
from aiconform.framework.events import events_of
from aiconform.framework.workspace import Workspace
from aiconform.kube import pod_lookup
from aiconform.kube.objects import Json, name_of
from aiconform.providers.gang.base import GangScheduler


class Configured(GangScheduler):
    """A gang scheduler that is driven by the templates in the config's `gang` section."""

    KEY = "described"
    NAME = "the gang scheduler"

    def __init__(self, workspace: Workspace, settings: Gang) -> None:
        super().__init__(workspace)
        self.settings = settings
        self.has_quota = bool(settings.queue)
        self.is_quota_only = self.has_quota and settings.quota_only
        self._queue: Json | None = None
        self._groups: dict[str, Json] = {}

    @functools.cached_property
    def values(self) -> Json:
        """The placeholders that are the same for every gang."""
        values: Json = {"namespace": self.workspace.namespace, "queue": None}
        if self.settings.queue:
            values["queue"] = self.workspace.name_for(fill(self.settings.queue, values), "queue")
        return values

    def require_api(self) -> None:
        _ = self.values  # to name the queue, it looks up the queue's kind in the API

    def own_pods(self) -> list[Json]:
        """Return the pods that are named after the scheduler, or after the first word of its objects' API group."""
        settings = self.settings
        names = [overlay(settings.pod, settings.member).get("spec", {}).get("schedulerName") or ""]
        names += [str(each["apiVersion"]).partition(".")[0] for each in (settings.group, settings.queue) if each]
        return pod_lookup.matching(self.workspace.cluster, pod_lookup.by_app_name(*map(str, names)))

    def may_evict(self, pod: Json) -> bool:
        """Return whether the pod belongs to the same scheduler, since nothing is known of how that one preempts."""
        scheduler = overlay(self.settings.pod, self.settings.member).get("spec", {}).get("schedulerName")
        return scheduler not in (None, "default-scheduler") and pod["spec"].get("schedulerName") == scheduler

    def set_quota(self, resource: str, devices: int) -> None:
        values = self.values | {"resource": resource, "devices": devices}
        queue = overlay(fill(self.settings.queue, values), {"metadata": {"name": "queue"}})
        if self._queue:
            self._queue = self.workspace.patch_spec(self._queue, queue["spec"])
        else:
            self._queue = self.workspace.create(queue)

    def create_pod_group(self, name: str, size: int | None) -> Json:
        values = self.values | {"gang": f"{self.workspace.prefix}-{name}", "size": size}
        values["sizeText"] = str(size) if size else None
        if size and self.settings.group:
            values["gang"] = self.workspace.name_for(fill(self.settings.group, values), name)
            group = overlay(fill(self.settings.group, values), {"metadata": {"name": name}})
            self._groups[name] = self.workspace.create(group)
        return dict(fill(overlay(self.settings.pod, self.settings.member if size else {}), values))

    def why_waiting(self, name: str, pods: list[Json]) -> str | None:
        """Return the first status text or event, of the pods or their group, that matches `gang.noRoom`."""
        objects = list(pods)
        if name in self._groups:
            objects.append(self.workspace.read(self._groups[name]))
        statuses = (text for obj in objects for text in _strings_in(obj.get("status")))
        # A generator, so that events are fetched only if no status matches.
        events = (event for obj in objects for event in events_of(self.workspace, name_of(obj)))
        return next(filter(self.settings.no_room.search, chain(statuses, events)), None)


def _strings_in(value: object) -> list[str]:
    """Return every string value in a JSON document, at any depth."""
    if isinstance(value, str):
        return [value]
    if isinstance(value, dict):
        return _strings_in(list(value.values()))
    if isinstance(value, list):
        return [text for child in value for text in _strings_in(child)]
    return []
